//! One rank's records to all.

use mpi::{Rank, ffi};

use super::call::{Call, SMALL_BYTES};
use crate::channel::handle::Channel;
use crate::channel::transport::{Link, Packer, Pieces, Unpacker};
use crate::comm::runtime::call;
use crate::records::{Destination, Records, RecordsMut, new_vec};
use crate::{H5MpiType, Result};

impl<T: H5MpiType> Channel<T> {
    /// Gives every rank the `records` of `root`. Those of the others are ignored. Collective.
    #[doc(alias = "MPI_Bcast")]
    pub fn broadcast(&self, records: impl AsRef<[T]>, root: Rank) -> Result<Vec<T>> {
        let records = Records::of_any(records.as_ref());
        self.collective(|link| new_vec(|to| broadcast(link, records, root, to)))
    }

    /// Overwrites every rank's `records` with those of `root`, which are as many. Collective.
    pub fn broadcast_into(&self, records: &mut [T], root: Rank) -> Result<()> {
        self.collective(|link| broadcast_into(link, RecordsMut::of_any(records), root))
    }
}

fn broadcast(link: &Link, records: Records, root: Rank, to: &mut dyn Destination) -> Result<()> {
    let call = Call::new("broadcast", Some(root));
    let (packer, size) = agree(link, call, Some(records).filter(|_| link.comm().rank() == root))?;
    let target = call.allocated(link, size.is_small(link), to.reserve(size.len))?;
    let unpacked = match packer {
        Some(packer) => {
            transfer(link, call, size, End::Root(packer)).map(|_| link.wire.copy(records, target))
        }
        None => transfer(link, call, size, End::Other(link.wire.unpacker(target, size.rows))),
    };
    call.finish(link, unpacked?)
}

fn broadcast_into(link: &Link, records: RecordsMut, root: Rank) -> Result<()> {
    let call = Call { len: Some(records.len()), ..Call::new("broadcast_into", Some(root)) };
    let unpacked = if link.comm().rank() == root {
        let (packer, size) = agree(link, call, Some(records.as_ref()))?;
        transfer(link, call, size, End::Root(packer.expect("the root has a packer")))
    } else {
        let (_, size) = agree(link, call, None)?;
        transfer(link, call, size, End::Other(link.wire.unpacker(records, size.rows)))
    };
    call.finish(link, unpacked?)
}

/// How many records and rows the root has.
#[derive(Clone, Copy)]
struct Size {
    len: usize,
    rows: usize,
}

impl Size {
    fn is_small(self, link: &Link) -> bool {
        link.wire.bytes(self.rows).max(self.len * link.wire.most_record_bytes) < SMALL_BYTES
    }

    /// Whether the rows travel with the agreement.
    fn is_attached(self, link: &Link) -> bool {
        Call::can_attach(link, self.rows) && self.is_small(link)
    }
}

/// Tells all ranks the size.
#[inline]
fn agree<'a>(
    link: &Link,
    call: Call,
    own: Option<Records<'a>>,
) -> Result<(Option<Packer<'a>>, Size)> {
    let local = own.map(|records| link.wire.packer(records)).transpose().map(|mut packer| {
        let Some(own) = &mut packer else { return (packer, [i64::MAX; 2]) };
        let size = Size { len: own.len(), rows: own.rows };
        if size.is_attached(link) {
            Call::attach(link, std::slice::from_mut(own));
        }
        (packer, [size.len as i64, size.rows as i64])
    });
    let (packer, [len, rows]) = call.agree(link, local)?;
    Ok((packer, Size { len: len as usize, rows: rows as usize }))
}

enum End<'a> {
    Root(Packer<'a>),
    Other(Unpacker<'a>),
}

/// The inner error is that of a value which this rank refused.
#[inline]
fn transfer(link: &Link, call: Call, size: Size, mut end: End) -> Result<Result<()>> {
    let root = call.root.expect("a broadcast has a root");
    if !size.is_attached(link) {
        broadcast_pieces(link, root, size.rows, &mut end)?;
    } else if let End::Other(unpacker) = &mut end {
        unpacker.unpack(&link.wire, 0..size.rows, call.attached(link, root));
    }
    Ok(if let End::Other(unpacker) = end { unpacker.finish() } else { Ok(()) })
}

/// One `MPI_Bcast` for each piece.
fn broadcast_pieces(link: &Link, root: Rank, rows: usize, end: &mut End) -> Result<()> {
    let wire = &link.wire;
    let first = match end {
        End::Root(packer) => packer.in_place().map(|all| all.as_ptr().cast_mut()),
        End::Other(unpacker) => unpacker.in_place().map(RecordsMut::as_mut_ptr),
    };
    let first = first.filter(|_| wire.is_verbatim());
    for (rows, _) in Pieces::contiguous(wire, rows, 0) {
        let mut buffer = link.buffer(if first.is_some() { 0 } else { rows.len() })?;
        if let (None, End::Root(packer)) = (first, &mut *end) {
            packer.pack(wire, rows.clone(), buffer.uninit(0.., wire.row));
        }
        let start =
            first.map_or(buffer.as_mut_ptr(), |first| first.wrapping_add(wire.bytes(rows.start)));
        let (bytes, comm) = (wire.bytes(rows.len()) as i32, link.comm().raw());
        // SAFETY: these rows are in the buffer or in the records, and the root's are only read.
        unsafe { call!(MPI_Bcast(start.cast(), bytes, ffi::RSMPI_UINT8_T, root, comm)) }?;
        if let (None, End::Other(unpacker)) = (first, &mut *end) {
            unpacker.unpack(wire, rows, buffer.records(0.., wire.row));
        }
    }
    Ok(())
}
