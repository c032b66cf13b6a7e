//! Gathering, scattering and all-to-all. The ranks work out the counts among themselves.

use std::ops::Deref;

use mpi::Rank;

use super::routing::{Lists, Route, start};
use crate::channel::Channel;
use crate::channel::room::{GivenSlice, NewVec, Room};
use crate::channel::transport::wire::Outgoing;
use crate::{H5MpiType, Result};

/// Records from all ranks, end to end in rank order. It dereferences to the slice of them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shares<T> {
    records: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Shares<T> {
    /// The records that came from `rank`: none, if there is no such rank.
    pub fn share(&self, rank: Rank) -> &[T] {
        let index = usize::try_from(rank).ok().filter(|&index| index < self.ends.len());
        index.map_or(&[], |index| &self.records[start(&self.ends, index)..self.ends[index]])
    }

    /// The records of each rank in turn.
    pub fn shares(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.ends.len() as Rank).map(|rank| self.share(rank))
    }

    /// All the records.
    pub fn into_vec(self) -> Vec<T> {
        self.records
    }
}

impl<T> Deref for Shares<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.records
    }
}

impl<T> AsRef<[T]> for Shares<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: H5MpiType> Channel<T> {
    /// Gives `root` the records of all ranks, however many each has, and the others none. Collective.
    pub fn gather(&self, records: impl AsRef<[T]>, root: Rank) -> Result<Shares<T>> {
        self.route_to_new(Route::Gather(root), &[records])
    }

    /// [`gather`](Self::gather) into the root's slice of exactly the total length.
    pub fn gather_into(&self, records: impl AsRef<[T]>, root: Rank, all: &mut [T]) -> Result<()> {
        self.route_into(Route::Gather(root), &[records], all)
    }

    /// Gives every rank the records of all ranks, however many each has. Collective.
    pub fn all_gather(&self, records: impl AsRef<[T]>) -> Result<Shares<T>> {
        self.route_to_new(Route::AllGather, &[records])
    }

    /// [`all_gather`](Self::all_gather) into a slice of exactly the total length.
    pub fn all_gather_into(&self, records: impl AsRef<[T]>, all: &mut [T]) -> Result<()> {
        self.route_into(Route::AllGather, &[records], all)
    }

    /// Gives each rank its own among the `parts` of `root`, which has one for each rank, of any
    /// length. The parts of the others are ignored. Collective.
    ///
    /// ```no_run
    /// # fn deal(channel: &h5mpi::Channel<u32>, jobs: &[u32]) -> h5mpi::Result<Vec<u32>> {
    /// let parts: Vec<&[u32]> = jobs.chunks(100).collect();
    /// channel.scatter(&parts, 0)
    /// # }
    /// ```
    pub fn scatter(&self, parts: &[impl AsRef<[T]>], root: Rank) -> Result<Vec<T>> {
        self.route_to_new(Route::Scatter(root), parts).map(Shares::into_vec)
    }

    /// [`scatter`](Self::scatter) into a slice of exactly the length of this rank's part.
    pub fn scatter_into(
        &self,
        parts: &[impl AsRef<[T]>],
        root: Rank,
        share: &mut [T],
    ) -> Result<()> {
        self.route_into(Route::Scatter(root), parts, share)
    }

    /// Sends one of `parts`, of any length, to each rank, and gives what came from each. Collective.
    pub fn all_to_all(&self, parts: &[impl AsRef<[T]>]) -> Result<Shares<T>> {
        self.route_to_new(Route::AllToAll, parts)
    }

    /// [`all_to_all`](Self::all_to_all) into a slice of exactly the total length.
    pub fn all_to_all_into(&self, parts: &[impl AsRef<[T]>], incoming: &mut [T]) -> Result<()> {
        self.route_into(Route::AllToAll, parts, incoming)
    }

    fn route_to_new(&self, route: Route, parts: &[impl AsRef<[T]>]) -> Result<Shares<T>> {
        let (mut room, mut ends) = (NewVec::new(), Vec::new());
        self.route(route, parts, &mut room, Some(&mut ends))?;
        // SAFETY: success means that the room was filled.
        Ok(Shares { records: unsafe { room.finish() }, ends })
    }

    fn route_into(&self, route: Route, parts: &[impl AsRef<[T]>], records: &mut [T]) -> Result<()> {
        self.route(route, parts, &mut GivenSlice::new(records), None)
    }

    #[inline]
    fn route(
        &self,
        route: Route,
        parts: &[impl AsRef<[T]>],
        room: &mut dyn Room,
        ends: Option<&mut Vec<usize>>,
    ) -> Result<()> {
        self.collective(|link| {
            let Lists { parts: listed, ends: unwanted, .. } = &mut *self.lists.borrow_mut();
            listed.clear();
            listed.extend(parts.iter().map(|part| Outgoing::of(part.as_ref())));
            // SAFETY: the methods above borrow their parts and rooms, which are of the channel's type.
            unsafe { link.route(route, Ok(listed), room, ends.unwrap_or(unwanted)) }
        })
    }
}
