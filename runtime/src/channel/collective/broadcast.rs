//! One rank's records to all.

use mpi::{Rank, ffi};

use super::call::{Call, SMALL_BYTES};
use crate::channel::handle::Channel;
use crate::channel::transport::{Destination, Link, Packer, Pieces, Unpacker, fill_vec};
use crate::comm::runtime::call;
use crate::records::{Records, RecordsMut};
use crate::{H5MpiType, Result};

impl<T: H5MpiType> Channel<T> {
    /// Gives every rank the `records` of `root`. Those of the others are ignored. Collective.
    #[doc(alias = "MPI_Bcast")]
    pub fn broadcast(&self, records: impl AsRef<[T]>, root: Rank) -> Result<Vec<T>> {
        let records = Records::of_any(records.as_ref());
        self.collective(|link| Ok(fill_vec(Vec::new(), |to| broadcast(link, records, root, to))?.0))
    }

    /// Overwrites every rank's `records` with those of `root`, which are as many. Collective.
    pub fn broadcast_into(&self, records: &mut [T], root: Rank) -> Result<()> {
        self.collective(|link| broadcast_into(link, RecordsMut::of_any(records), root))
    }
}

fn broadcast(link: &Link, records: Records, root: Rank, to: &mut dyn Destination) -> Result<()> {
    let call = Call::new("broadcast", Some(root));
    let (packer, [len, rows]) =
        agree(link, call, Some(records).filter(|_| link.comm().rank() == root))?;
    let is_small = link.wire.bytes(rows).max(len * link.wire.most_record_bytes) < SMALL_BYTES;
    let room = call.allocated(link, is_small, to.room(len))?;
    let unpacked = match packer {
        Some(packer) => {
            pieces(link, root, End::Root(packer)).map(|_| link.wire.copy(records, room))
        }
        None => pieces(link, root, End::Other(link.wire.unpacker(room, rows))),
    };
    call.finish(link, unpacked?)
}

fn broadcast_into(link: &Link, records: RecordsMut, root: Rank) -> Result<()> {
    let call = Call { len: Some(records.len()), ..Call::new("broadcast_into", Some(root)) };
    let end = if link.comm().rank() == root {
        End::Root(agree(link, call, Some(records.as_ref()))?.0.expect("the root has a packer"))
    } else {
        let (_, [_, rows]) = agree(link, call, None)?;
        End::Other(link.wire.unpacker(records, rows))
    };
    call.finish(link, pieces(link, root, end)?)
}

/// Tells all ranks how many records and rows the root has.
fn agree<'a>(
    link: &Link,
    call: Call,
    own: Option<Records<'a>>,
) -> Result<(Option<Packer<'a>>, [usize; 2])> {
    let local = own.map(|records| link.wire.packer(records)).transpose().map(|packer| {
        let sizes =
            packer.as_ref().map_or([i64::MAX; 2], |own| [own.len() as i64, own.rows as i64]);
        (packer, sizes)
    });
    call.agree(link, local).map(|(packer, sizes)| (packer, sizes.map(|size| size as usize)))
}

enum End<'a> {
    Root(Packer<'a>),
    Other(Unpacker<'a>),
}

/// One `MPI_Bcast` for each piece. The inner error is that of a value which this rank refused.
fn pieces(link: &Link, root: Rank, mut end: End) -> Result<Result<()>> {
    let wire = &link.wire;
    let (rows, first) = match &mut end {
        End::Root(packer) => (packer.rows, packer.in_place().map(|all| all.as_ptr().cast_mut())),
        End::Other(unpacker) => (unpacker.rows, unpacker.in_place().map(RecordsMut::as_mut_ptr)),
    };
    let first = first.filter(|_| wire.is_verbatim());
    for (rows, _) in Pieces::with_tag(wire, rows, false, 0) {
        let mut buffer = link.buffer(if first.is_some() { 0 } else { rows.len() })?;
        if let (None, End::Root(packer)) = (first, &mut end) {
            packer.pack(wire, rows.clone(), buffer.room(0.., wire.row));
        }
        let start =
            first.map_or(buffer.as_mut_ptr(), |first| first.wrapping_add(wire.bytes(rows.start)));
        let (bytes, comm) = (wire.bytes(rows.len()) as i32, link.comm().raw());
        // SAFETY: these rows are in the buffer or in the records, and the root's are only read.
        unsafe { call!(MPI_Bcast(start.cast(), bytes, ffi::RSMPI_UINT8_T, root, comm)) }?;
        if let (None, End::Other(unpacker)) = (first, &mut end) {
            unpacker.unpack(wire, rows, buffer.records(0.., wire.row));
        }
    }
    Ok(if let End::Other(unpacker) = end { unpacker.finish() } else { Ok(()) })
}
