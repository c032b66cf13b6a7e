//! Gathering, scattering and all-to-all. The ranks work out the counts among themselves.
#![forbid(unsafe_code)]

use std::ops::Deref;

use mpi::Rank;

use super::varcount::exchange;
use crate::channel::handle::Channel;
use crate::comm::collective::Pattern;
use crate::records::{Destination, Records, RecordsMut, fill_vec};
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
        let start = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        index.map_or(&[], |index| &self.records[start(index)..self.ends[index]])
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

impl<T> IntoIterator for Shares<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.records.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Shares<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.records.iter()
    }
}

impl<T: H5MpiType> Channel<T> {
    /// Gives `root` the records of all ranks, however many each has, and the others none. Collective.
    #[doc(alias("MPI_Gather", "MPI_Gatherv"))]
    pub fn gather(&self, records: impl AsRef<[T]>, root: Rank) -> Result<Shares<T>> {
        self.move_to_new(Pattern::Gather(root), &[records])
    }

    /// [`gather`](Self::gather) into the root's slice of exactly the total length.
    pub fn gather_into(&self, records: impl AsRef<[T]>, root: Rank, all: &mut [T]) -> Result<()> {
        self.move_into(Pattern::Gather(root), &[records], all)
    }

    /// Gives every rank the records of all ranks, however many each has. Collective.
    #[doc(alias("MPI_Allgather", "MPI_Allgatherv"))]
    pub fn all_gather(&self, records: impl AsRef<[T]>) -> Result<Shares<T>> {
        self.move_to_new(Pattern::AllGather, &[records])
    }

    /// [`all_gather`](Self::all_gather) into a slice of exactly the total length.
    pub fn all_gather_into(&self, records: impl AsRef<[T]>, all: &mut [T]) -> Result<()> {
        self.move_into(Pattern::AllGather, &[records], all)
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
    #[doc(alias("MPI_Scatter", "MPI_Scatterv"))]
    pub fn scatter(&self, parts: &[impl AsRef<[T]>], root: Rank) -> Result<Vec<T>> {
        self.move_to_new(Pattern::Scatter(root), parts).map(Shares::into_vec)
    }

    /// [`scatter`](Self::scatter) into a slice of exactly the length of this rank's part.
    pub fn scatter_into(
        &self,
        parts: &[impl AsRef<[T]>],
        root: Rank,
        share: &mut [T],
    ) -> Result<()> {
        self.move_into(Pattern::Scatter(root), parts, share)
    }

    /// Sends one of `parts`, of any length, to each rank, and gives what came from each. Collective.
    #[doc(alias("MPI_Alltoall", "MPI_Alltoallv"))]
    pub fn all_to_all(&self, parts: &[impl AsRef<[T]>]) -> Result<Shares<T>> {
        self.move_to_new(Pattern::AllToAll, parts)
    }

    /// [`all_to_all`](Self::all_to_all) into a slice of exactly the total length.
    pub fn all_to_all_into(&self, parts: &[impl AsRef<[T]>], incoming: &mut [T]) -> Result<()> {
        self.move_into(Pattern::AllToAll, parts, incoming)
    }

    fn move_to_new(&self, pattern: Pattern, parts: &[impl AsRef<[T]>]) -> Result<Shares<T>> {
        let (records, mut ends) = fill_vec(Vec::new(), |to| self.move_parts(pattern, parts, to))?;
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);
        Ok(Shares { records, ends })
    }

    fn move_into(&self, pattern: Pattern, parts: &[impl AsRef<[T]>], to: &mut [T]) -> Result<()> {
        self.move_parts(pattern, parts, &mut RecordsMut::of_any(to)).map(drop)
    }

    fn move_parts(
        &self,
        pattern: Pattern,
        parts: &[impl AsRef<[T]>],
        to: &mut dyn Destination,
    ) -> Result<Vec<usize>> {
        self.collective(|link| {
            let parts = Vec::from_iter(parts.iter().map(|part| Records::of_any(part.as_ref())));
            exchange(link, pattern, &parts, to)
        })
    }
}
