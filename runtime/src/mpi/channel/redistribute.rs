//! Sending each record to the rank that owns it.

use std::cell::Cell;

use mpi::Rank;

use super::Channel;
use super::link::Link;
use super::room::{Fresh, Room};
use super::routing::Route;
use super::wire::Records;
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
        mut owner: impl FnMut(&T) -> Rank,
    ) -> Result<Vec<T>> {
        let (link, records, mut room) = (self.link(), records.as_ref(), Fresh::new());
        link.collective(|| {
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
            let moved = unsafe { deliver(link, sorted, Records::of(records), &buckets, &mut room) };
            self.buckets.keep(buckets);
            moved
        })?;
        // SAFETY: success means that the room was filled.
        Ok(unsafe { room.finish() })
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
    records: Records,
    buckets: &[Vec<u32>],
    room: &mut dyn Room,
) -> Result<()> {
    let parts: Vec<_> = buckets.iter().map(|positions| records.picked(positions)).collect();
    // SAFETY: passed on from the caller.
    unsafe { link.route(Route::Redistribute, sorted.map(|()| &parts[..]), room) }.map(drop)
}
