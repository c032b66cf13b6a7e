//! Sending each record to the rank that owns it, in a sparse exchange.
#![forbid(unsafe_code)]

use mpi::Rank;

use super::call::{Call, SMALL_BYTES};
use crate::H5MpiType;
use crate::channel::buckets::Buckets;
use crate::channel::handle::Channel;
use crate::channel::transport::{Link, transfer_all};
use crate::error::{Result, ensure, error};
use crate::prefetch::prefetch_ahead;
use crate::records::{Destination, Records, Subset, fill_vec};
use crate::split::pieces;

impl<T: H5MpiType> Channel<T> {
    /// Sends each record to the rank that `owner` names, and gives the records that this rank owns:
    /// those of rank 0 first, and each rank's in the order that it had them. Collective.
    ///
    /// `owner` is called once for each record, in order. If it panics, the job ends.
    ///
    /// # Errors
    ///
    /// If an owner is outside the communicator, every rank gets an error and no record moves. Pass
    /// the records by reference to still have them then.
    pub fn redistribute(
        &self,
        records: impl AsRef<[T]>,
        owner: impl FnMut(&T) -> Rank,
    ) -> Result<Vec<T>> {
        self.send_to_owners(records.as_ref(), owner, Vec::new())
    }

    /// [`redistribute`](Self::redistribute) that replaces the contents of `mine`, and so saves the
    /// cost of fresh memory when it is called again and again. An error leaves `mine` empty.
    pub fn redistribute_into(
        &self,
        records: impl AsRef<[T]>,
        owner: impl FnMut(&T) -> Rank,
        mine: &mut Vec<T>,
    ) -> Result<()> {
        *mine = self.send_to_owners(records.as_ref(), owner, std::mem::take(mine))?;
        Ok(())
    }

    fn send_to_owners(
        &self,
        records: &[T],
        mut owner: impl FnMut(&T) -> Rank,
        old: Vec<T>,
    ) -> Result<Vec<T>> {
        self.collective(|link| {
            let (buckets, size) = (&mut *self.buckets.borrow_mut(), self.size());
            buckets.reset(size);
            let mut owners = [0; Buckets::TILE_LEN];
            let sorted = check_len(records.len()).and_then(|()| {
                records.chunks(owners.len()).enumerate().try_for_each(|(index, tile)| {
                    for (rank, record) in owners.iter_mut().zip(tile) {
                        prefetch_ahead(record);
                        *rank = owner(record);
                    }
                    let (first, owners) = (index * Buckets::TILE_LEN, &owners[..tile.len()]);
                    check_owners(first, owners, size).map(|()| buckets.add(first as u32, owners))
                })
            });
            let parts = sorted.map(|()| buckets.parts(Records::of_any(records)));
            let (mine, ()) = fill_vec(old, |to| deliver(link, records.len(), parts, to))?;
            buckets.reset(size);
            Ok(mine)
        })
    }
}

fn check_len(len: usize) -> Result<()> {
    let most = u32::MAX as usize;
    ensure!(len < most, Limit, "{len} records are too many: pass fewer than {most} at a time");
    Ok(())
}

/// `owners` are those of the records from `first` on.
fn check_owners(first: usize, owners: &[Rank], size: Rank) -> Result<()> {
    let is_outside = |owner: &Rank| owner.cast_unsigned() >= size.cast_unsigned();
    // With no early exit, this becomes vector instructions.
    if !owners.iter().fold(false, |any, owner| any | is_outside(owner)) {
        return Ok(());
    }
    let index = owners.iter().position(is_outside).expect("there is one");
    let (row, owner) = (first + index, owners[index]);
    Err(error!(Input, "the owner of record {row} is rank {owner}, but there are {size} ranks")
        .with_row(row))
}

fn deliver(
    link: &Link,
    len: usize,
    parts: Result<Vec<(Rank, Subset)>>,
    to: &mut dyn Destination,
) -> Result<()> {
    let (call, wire, comm) = (Call::new("redistribute", None), &link.wire, link.comm());
    let local = parts.and_then(|mut parts| {
        let own = parts.extract_if(.., |(to, _)| *to == comm.rank()).last().map(|(_, own)| own);
        let sends = parts.into_iter().map(|(to, part)| Ok((to, wire.packer(part)?)));
        Ok(((own, sends.collect::<Result<Vec<_>>>()?), [!(len as i64)]))
    });
    let ((own, sends), [not_most]) = call.agree(link, local)?;

    let sizes = Vec::from_iter(sends.iter().map(|(to, packer)| (*to, [packer.len(), packer.rows])));
    let mut sizes = comm.notify(&sizes)?;
    let place = sizes.partition_point(|&(from, _)| from < comm.rank());
    sizes.splice(place..place, own.map(|own| (comm.rank(), [own.len(), 0])));
    let most_bytes =
        (!not_most as usize * wire.most_record_bytes).saturating_mul(comm.size() as usize);
    let total = sizes.iter().map(|&(_, [len, _])| len).sum();
    let mut rest = call.allocated(link, most_bytes < SMALL_BYTES, to.reserve(total))?;

    let (mut receives, mut own_target) = (Vec::new(), None);
    for (from, [len, rows]) in sizes {
        let target;
        (target, rest) = rest.split_at(len);
        match from == comm.rank() {
            true => own_target = Some(target),
            false => receives.push((from, wire.unpacker(target, rows))),
        }
    }
    // The records that stay are copied at the pace of the sends, so that the slice is read from
    // memory only once.
    let piece_len = ((64 << 10) / wire.layout.size().max(1)).max(1);
    let (mut own_pieces, mut copied) = (pieces(own.map_or(0, |own| own.len()), piece_len), Ok(()));
    let unpacked = transfer_all(link, sends, receives, true, || {
        let Some(((own, target), rows)) = own.zip(own_target.as_mut()).zip(own_pieces.next())
        else {
            return true;
        };
        copied = wire.copy(own.slice(rows.clone()), target.slice(rows));
        own_target.take_if(|_| copied.is_err()).is_some()
    })?;
    call.finish(link, copied.and(unpacked))
}
