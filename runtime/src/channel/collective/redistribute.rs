//! Sending each record to the rank that owns it.

use mpi::Rank;

use super::routing::{Lists, Route};
use crate::H5MpiType;
use crate::channel::Channel;
use crate::channel::room::{NewVec, ReusedVec, Room};
use crate::channel::transport::link::Link;
use crate::channel::transport::wire::Outgoing;
use crate::convert::prefetch;
use crate::error::{Result, ensure, error};

/// So many positions are kept for the next call, which then touches no fresh memory.
const MOST_KEPT: usize = 4 << 20;

/// The owners of so many records are asked for at a time.
const TILE_LEN: usize = 128;
/// The hardware does not read ahead into the next page.
const AHEAD_BYTES: usize = 4096;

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
        let mut room = NewVec::new();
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
        let mut room = ReusedVec::new(mine);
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
            let lists = &mut *self.lists.borrow_mut();
            lists.buckets.resize(self.size() as usize, Vec::new());
            lists.buckets.iter_mut().for_each(Vec::clear);
            let sorted = check_len(records.len()).and_then(|()| {
                let mut owners = [0; TILE_LEN];
                records.chunks(TILE_LEN).enumerate().try_for_each(|(index, tile)| {
                    for (rank, record) in owners.iter_mut().zip(tile) {
                        prefetch(
                            std::ptr::from_ref(record).cast::<u8>().wrapping_add(AHEAD_BYTES),
                            1,
                        );
                        *rank = owner(record);
                    }
                    sort(&owners[..tile.len()], (index * TILE_LEN) as u32, &mut lists.buckets)
                })
            });
            // SAFETY: the buckets hold positions in the records, which are of the channel's type.
            unsafe { deliver(link, sorted, Outgoing::of(records), lists, room) }
        })
    }
}

fn check_len(len: usize) -> Result<()> {
    let most = u32::MAX as usize;
    ensure!(len < most, Limit, "{len} records are too many: pass fewer than {most} at a time");
    Ok(())
}

/// Adds the positions from `first` on to the buckets of their `owners`.
fn sort(owners: &[Rank], first: u32, buckets: &mut [Vec<u32>]) -> Result<()> {
    /// With so few buckets, each push would wait for the last one to the same bucket.
    const FEW_RANKS: usize = 4;
    let size = buckets.len();
    let is_stray = |owner: &Rank| owner.cast_unsigned() >= size as u32;
    if owners.iter().fold(false, |any, owner| any | is_stray(owner)) {
        let index = owners.iter().position(is_stray).expect("there is one");
        let (position, owner) = (first as usize + index, owners[index]);
        return Err(error!(
            Input,
            "the owner of record {position} is rank {owner}, but there are {size} ranks"
        ));
    }
    if size > FEW_RANKS {
        owners
            .iter()
            .zip(first..)
            .for_each(|(&owner, position)| buckets[owner as usize].push(position));
        return Ok(());
    }
    let mut found = [0; TILE_LEN];
    for (bucket, rank) in buckets.iter_mut().zip(0..) {
        let mut len = 0;
        for (index, &owner) in owners.iter().enumerate() {
            found[len % TILE_LEN] = first + index as u32;
            len += usize::from(owner == rank);
        }
        bucket.extend_from_slice(&found[..len]);
    }
    Ok(())
}

unsafe fn deliver(
    link: &Link,
    sorted: Result<()>,
    records: Outgoing,
    Lists { parts, ends, buckets }: &mut Lists,
    room: &mut dyn Room,
) -> Result<()> {
    parts.clear();
    parts.extend(buckets.iter().map(|positions| records.picked(positions)));
    // SAFETY: passed on from the caller.
    let moved = unsafe { link.route(Route::Redistribute, sorted.map(|()| &parts[..]), room, ends) };
    if buckets.iter().map(Vec::capacity).sum::<usize>() > MOST_KEPT {
        buckets.clear();
    }
    moved
}
