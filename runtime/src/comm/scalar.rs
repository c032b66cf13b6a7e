//! MPI's reductions and scans of a few numbers.

use std::ops::Range;

use mpi::Rank;
use mpi::collective::SystemOperation;
use mpi::datatype::Equivalence;
use mpi::raw::AsRaw;

use super::runtime::{call, ready};
use crate::comm::communicator::Comm;
use crate::error::Result;

/// Where one rank's records fall among those of all ranks, in rank order.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub(crate) rows: Range<usize>,
    pub(crate) total: usize,
}

/// Which results of a reduction a rank gets.
#[derive(PartialEq)]
enum Spread {
    All,
    /// Those of the lower ranks.
    Below,
    /// Its own among results for each rank.
    Scattered,
}

impl Comm {
    /// Lays the ranks' `count` records end to end.
    pub(crate) fn share(&self, count: usize) -> Result<Share> {
        let (start, [total]) = (self.sum_below(count)?, self.sums([count as u64])?);
        Ok(Share { rows: start..start + count, total: total as usize })
    }

    /// The sum of `count` over the lower ranks.
    pub(crate) fn sum_below(&self, count: usize) -> Result<usize> {
        self.exclusive_scan(count, SystemOperation::sum())
    }

    /// The greatest `count` on any lower rank, or zero.
    pub(crate) fn greatest_below(&self, count: usize) -> Result<usize> {
        self.exclusive_scan(count, SystemOperation::max())
    }

    fn exclusive_scan(&self, count: usize, operation: SystemOperation) -> Result<usize> {
        let [below] = self.reduce(Spread::Below, &[count as i64], operation)?;
        Ok(if self.rank() == 0 { 0 } else { below as usize })
    }

    /// The greatest `count` on any rank, such as the number of rounds that all must make.
    pub(crate) fn greatest(&self, count: usize) -> Result<usize> {
        Ok(!self.least([!(count as i64)])?[0] as usize)
    }

    /// Whether `holds` is true on every rank.
    pub(crate) fn all(&self, holds: bool) -> Result<bool> {
        Ok(self.least([holds.into()])? == [1])
    }

    /// Whether all ranks pass the same value.
    pub(crate) fn all_have(&self, value: u64) -> Result<bool> {
        let [least, not_greatest] = self.least([value, !value].map(u64::cast_signed))?;
        Ok(least == !not_greatest)
    }

    /// The least of each value over all ranks.
    pub(crate) fn least<const N: usize>(&self, values: [i64; N]) -> Result<[i64; N]> {
        self.reduce(Spread::All, &values, SystemOperation::min())
    }

    /// The sum of each value over all ranks, wrapping around.
    pub(crate) fn sums<const N: usize>(&self, values: [u64; N]) -> Result<[u64; N]> {
        self.reduce(Spread::All, &values, SystemOperation::sum())
    }

    /// How many ranks have this one among their `targets`. It takes O(ranks) memory.
    pub(crate) fn count_senders(&self, targets: &[Rank]) -> Result<usize> {
        let mut flags = vec![0i32; self.size() as usize];
        targets.iter().for_each(|&target| flags[target as usize] = 1);
        let [count] = self.reduce(Spread::Scattered, &flags, SystemOperation::sum())?;
        Ok(count as usize)
    }

    fn reduce<T: Copy + Default + Equivalence, const N: usize>(
        &self,
        spread: Spread,
        values: &[T],
        operation: SystemOperation,
    ) -> Result<[T; N]> {
        ready()?;
        assert_eq!(
            values.len(),
            if spread == Spread::Scattered { self.size() as usize * N } else { N }
        );
        let (mut results, number) = ([T::default(); N], T::equivalent_datatype());
        let (from, to, len) = (values.as_ptr().cast(), results.as_mut_ptr().cast(), N as i32);
        let (number, how, comm) = (number.as_raw(), operation.as_raw(), self.raw());
        // SAFETY: there are as many such numbers as the call reads, and room for the `N` that it writes.
        unsafe {
            match spread {
                Spread::All => call!(MPI_Allreduce(from, to, len, number, how, comm)),
                Spread::Below => call!(MPI_Exscan(from, to, len, number, how, comm)),
                Spread::Scattered => {
                    call!(MPI_Reduce_scatter_block(from, to, len, number, how, comm))
                }
            }
        }?;
        Ok(results)
    }
}
