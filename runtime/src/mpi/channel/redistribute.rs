//! Sending each record to the rank that owns it.

use std::cell::Cell;

use mpi::Rank;

use super::Channel;
use super::link::Link;
use super::room::{Fresh, Reused, Room};
use super::routing::Route;
use super::wire::Outgoing;
use crate::H5MpiType;
use crate::error::{Error, Result, ensure, error};

/// So many positions are kept for the next call, which then touches no fresh memory.
const MOST_KEPT: usize = 4 << 20;

/// For each rank, the positions of the records that it owns. They are empty between calls.
#[derive(Default)]
pub(super) struct Buckets(Cell<Vec<Vec<u32>>>);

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
        let mut room = Fresh::new();
        self.send_to_owners(records.as_ref(), owner, &mut room)?;
        // SAFETY: success means that the room was filled.
        Ok(unsafe { room.finish() })
    }

    /// [`redistribute`](Self::redistribute) that replaces the contents of `mine`, and so saves the
    /// cost of fresh memory when it is called again and again. An error leaves `mine` empty.
    pub fn redistribute_into(
        &self,
        records: impl AsRef<[T]>,
        owner: impl FnMut(&T) -> Rank,
        mine: &mut Vec<T>,
    ) -> Result<()> {
        let mut room = Reused::new(mine);
        self.send_to_owners(records.as_ref(), owner, &mut room)?;
        // SAFETY: success means that the room was filled.
        unsafe { room.finish() };
        Ok(())
    }

    fn send_to_owners(
        &self,
        records: &[T],
        mut owner: impl FnMut(&T) -> Rank,
        room: &mut dyn Room,
    ) -> Result<()> {
        self.collective(|link| {
            let mut buckets = self.buckets.take(self.size());
            let sorted = check_len(records.len()).and_then(|()| {
                records.iter().zip(0..).try_for_each(|(record, position)| {
                    let rank = owner(record);
                    let bucket = buckets.get_mut(rank as usize);
                    bucket
                        .map(|bucket| bucket.push(position))
                        .ok_or_else(|| stray(link, position, rank))
                })
            });
            // SAFETY: the buckets hold positions in the records, which are of the channel's type.
            let moved = unsafe { deliver(link, sorted, Outgoing::of(records), &buckets, room) };
            self.buckets.keep(buckets);
            moved
        })
    }
}

impl Buckets {
    fn take(&self, ranks: Rank) -> Vec<Vec<u32>> {
        let mut buckets = self.0.take();
        buckets.resize(ranks as usize, Vec::new());
        buckets
    }

    fn keep(&self, mut buckets: Vec<Vec<u32>>) {
        if buckets.iter().map(Vec::capacity).sum::<usize>() <= MOST_KEPT {
            buckets.iter_mut().for_each(Vec::clear);
            self.0.set(buckets);
        }
    }
}

fn check_len(len: usize) -> Result<()> {
    let most = u32::MAX as usize;
    ensure!(len < most, Limit, "{len} records are too many: pass fewer than {most} at a time");
    Ok(())
}

#[cold]
fn stray(link: &Link, position: u32, owner: Rank) -> Error {
    let size = link.comm.size();
    error!(Input, "the owner of record {position} is rank {owner}, but there are {size} ranks")
}

unsafe fn deliver(
    link: &Link,
    sorted: Result<()>,
    records: Outgoing,
    buckets: &[Vec<u32>],
    room: &mut dyn Room,
) -> Result<()> {
    let parts: Vec<_> = buckets.iter().map(|positions| records.picked(positions)).collect();
    // SAFETY: passed on from the caller.
    unsafe { link.route(Route::Redistribute, sorted.map(|()| &parts[..]), room) }.map(drop)
}
