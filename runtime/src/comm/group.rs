//! The processes that hold a file: one alone, or the ranks of a communicator.
#![forbid(unsafe_code)]

use std::fmt::Display;
use std::ops::Range;

#[cfg(feature = "mpi")]
use crate::comm::communicator::Comm;
use crate::error::Result;
use crate::split::even_part;

/// The agreements of `Comm`, which a lone process reaches without MPI and at no cost.
pub(crate) enum ProcessGroup {
    Alone,
    #[cfg(feature = "mpi")]
    Ranks(Comm),
}

/// Evaluates to the second expression alone, and to the third, which sees the `Comm`, on ranks.
macro_rules! either {
    ($group:expr, $alone:expr, |$comm:pat_param| $ranks:expr) => {
        match $group {
            ProcessGroup::Alone => $alone,
            #[cfg(feature = "mpi")]
            ProcessGroup::Ranks($comm) => $ranks,
        }
    };
}

#[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
impl ProcessGroup {
    pub(crate) fn is_parallel(&self) -> bool {
        either!(self, false, |_| true)
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn comm(&self) -> Option<&Comm> {
        either!(self, None, |comm| Some(comm))
    }

    pub(crate) fn rank(&self) -> usize {
        either!(self, 0, |comm| comm.rank() as usize)
    }

    pub(crate) fn size(&self) -> usize {
        either!(self, 1, |comm| comm.size() as usize)
    }

    /// This rank's part of `0..len`. Not collective.
    pub(crate) fn even_share(&self, len: usize) -> Range<usize> {
        even_part(len, self.size(), self.rank())
    }

    /// Passes `local` through if it is `Ok` on every rank. Otherwise all get the same error.
    pub(crate) fn all_ok<T>(&self, local: Result<T>) -> Result<T> {
        either!(self, local, |comm| comm.all_ok(local))
    }

    /// [`all_ok`](Self::all_ok), and also an error unless `text` is the same on all ranks.
    pub(crate) fn agree<T>(&self, what: &str, text: &dyn Display, local: Result<T>) -> Result<T> {
        either!(self, local, |comm| comm.agree(what, &text.to_string(), local))
    }

    /// Another reference to the same group. Not collective.
    pub(crate) fn alias(&self) -> Self {
        either!(self, Self::Alone, |comm| Self::Ranks(comm.alias()))
    }

    /// Another group of the same processes.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        either!(self, Ok(Self::Alone), |comm| comm.try_clone().map(Self::Ranks))
    }

    /// Whether all ranks pass the same value.
    pub(crate) fn all_have(&self, value: u64) -> Result<bool> {
        either!(self, Ok(true), |comm| comm.all_have(value))
    }

    /// Lays the ranks' `count` records end to end: this rank's rows, and the total.
    pub(crate) fn share(&self, count: usize) -> Result<(Range<usize>, usize)> {
        either!(self, Ok((0..count, count)), |comm| {
            comm.share(count).map(|share| (share.rows, share.total))
        })
    }

    /// The greatest `count` on any rank.
    pub(crate) fn greatest(&self, count: usize) -> Result<usize> {
        either!(self, Ok(count), |comm| comm.greatest(count))
    }

    /// Each of `numbers` added up over the ranks, wrapping around.
    pub(crate) fn sums<const N: usize>(&self, numbers: [u64; N]) -> Result<[u64; N]> {
        either!(self, Ok(numbers), |comm| comm.sums(numbers))
    }

    /// The sum of `count` over the lower ranks.
    pub(crate) fn sum_below(&self, count: usize) -> Result<usize> {
        either!(self, Ok(0), |comm| comm.sum_below(count))
    }

    /// [`all_ok`](Self::all_ok), and the greatest of each of up to four `numbers`, in one reduction.
    pub(crate) fn greatest_if_ok<T, const N: usize>(
        &self,
        local: Result<T>,
        numbers: [usize; N],
    ) -> Result<(T, [usize; N])> {
        either!(self, Ok((local?, numbers)), |comm| {
            let (digest, negated) =
                (crate::layout::digest(""), numbers.map(|number| !(number as i64)));
            let (value, least) = comm.agree_and_min("the call", digest, &"", local, negated)?;
            Ok((value, least.map(|number| !number as usize)))
        })
    }

    /// The few `numbers` of each rank, in rank order.
    pub(crate) fn all_gather_varying(&self, numbers: Vec<u64>) -> Result<Vec<u64>> {
        either!(self, Ok(numbers), |comm| comm.all_gather_varying(numbers))
    }

    /// Sends each list to its rank, and gives the lists that came, in the order of their senders.
    pub(crate) fn sparse_exchange<P: bytemuck::Pod>(
        &self,
        outgoing: Vec<(usize, Vec<P>)>,
    ) -> Result<Vec<(usize, Vec<P>)>> {
        either!(self, Ok(outgoing), |comm| {
            let outgoing = outgoing.into_iter().map(|(rank, values)| (rank as mpi::Rank, values));
            let incoming = comm.sparse_exchange(outgoing.collect())?.into_iter();
            Ok(incoming.map(|(rank, values)| (rank as usize, values)).collect())
        })
    }

    /// The few `bytes` that rank 0 passed.
    pub(crate) fn broadcast(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        either!(self, Ok(bytes), |comm| comm.broadcast(0, bytes))
    }

    /// On rank 0 the `values` of all ranks, and none elsewhere. An agreement must come before it.
    pub(crate) fn gather<P: bytemuck::Pod>(&self, values: Vec<P>) -> Result<Vec<P>> {
        either!(self, Ok(values), |comm| {
            let lists = comm.sparse_exchange(vec![(0, values)])?;
            Ok(lists.into_iter().flat_map(|(_, values)| values).collect())
        })
    }

    /// An error if the `rows` of two ranks overlap.
    pub(crate) fn check_apart(&self, rows: &Range<usize>) -> Result<()> {
        either!(self, Ok(()), |comm| check_apart(comm, rows))
    }
}

/// Only rows that are out of rank order are gathered.
#[cfg(feature = "mpi")]
fn check_apart(comm: &Comm, rows: &Range<usize>) -> Result<()> {
    let end_below = comm.greatest_below(if rows.is_empty() { 0 } else { rows.end })?;
    if comm.all(rows.is_empty() || end_below <= rows.start)? {
        return Ok(());
    }
    let ends = comm.all_gather(&[rows.start, rows.end])?;
    let all = ends.chunks(2).map(|ends| ends[0]..ends[1]).enumerate();
    let mut all = Vec::from_iter(all.filter(|(_, rows)| !rows.is_empty()));
    all.sort_by_key(|(_, rows)| rows.start);
    for pair in all.windows(2) {
        let ((rank, rows), (other, next)) = (&pair[0], &pair[1]);
        crate::error::ensure!(
            rows.end <= next.start,
            Input,
            "rank {rank} has the rows {rows:?} and rank {other} has {next:?}, which overlap"
        );
    }
    Ok(())
}
