//! MPI's own collectives on a few numbers or bytes, for the ranks of a [`Comm`].

use std::ops::Range;

use mpi::collective::SystemOperation;
use mpi::datatype::Equivalence;
use mpi::raw::AsRaw;
use mpi::{Rank, ffi};

use super::runtime::{call, ready};
use crate::comm::communicator::Comm;
use crate::error::Result;

/// Where one rank's records fall among those of all ranks, in rank order.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub(crate) rows: Range<usize>,
    pub(crate) total: usize,
}

impl Comm {
    /// Lays the ranks' `count` records end to end.
    pub(crate) fn share(&self, count: usize) -> Result<Share> {
        let (start, [total]) = (self.sum_below(count)?, self.sums([count as u64])?);
        Ok(Share { rows: start..start + count, total: total as usize })
    }

    /// The sum of `count` over the lower ranks.
    pub(crate) fn sum_below(&self, count: usize) -> Result<usize> {
        self.exclusive_scan(count, true)
    }

    /// The greatest `count` on any lower rank, or zero.
    pub(crate) fn greatest_below(&self, count: usize) -> Result<usize> {
        self.exclusive_scan(count, false)
    }

    fn exclusive_scan(&self, count: usize, adds: bool) -> Result<usize> {
        ready()?;
        let (count, mut result) = (count as i64, 0_i64);
        let (mine, below) = ((&raw const count).cast(), (&raw mut result).cast());
        // SAFETY: each buffer holds one `i64`.
        unsafe {
            let operation = if adds { ffi::RSMPI_SUM } else { ffi::RSMPI_MAX };
            call!(MPI_Exscan(mine, below, 1, ffi::RSMPI_INT64_T, operation, self.raw()))
        }?;
        Ok(if self.rank() == 0 { 0 } else { result as usize })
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
        self.reduce(values, SystemOperation::min())
    }

    /// The sum of each value over all ranks, wrapping around.
    pub(crate) fn sums<const N: usize>(&self, values: [u64; N]) -> Result<[u64; N]> {
        self.reduce(values, SystemOperation::sum())
    }

    fn reduce<T: Copy + Equivalence, const N: usize>(
        &self,
        values: [T; N],
        operation: SystemOperation,
    ) -> Result<[T; N]> {
        ready()?;
        let number = T::equivalent_datatype();
        let mut results = values;
        let (mine, all) = (values.as_ptr().cast(), results.as_mut_ptr().cast());
        // SAFETY: both buffers hold `N` such numbers.
        unsafe {
            call!(MPI_Allreduce(
                mine,
                all,
                N as i32,
                number.as_raw(),
                operation.as_raw(),
                self.raw()
            ))
        }?;
        Ok(results)
    }

    /// The few `numbers` of each rank, as many on all, in rank order. It takes O(ranks) memory.
    pub(crate) fn all_gather(&self, numbers: &[usize]) -> Result<Vec<usize>> {
        ready()?;
        let mut all = vec![0; numbers.len() * self.size() as usize];
        // SAFETY: `all` has room for the bytes of every rank's numbers.
        unsafe {
            let (len, byte) = (size_of_val(numbers) as i32, ffi::RSMPI_UINT8_T);
            let (mine, room) = (numbers.as_ptr().cast(), all.as_mut_ptr().cast());
            call!(MPI_Allgather(mine, len, byte, room, len, byte, self.raw()))?;
        }
        Ok(all)
    }

    /// [`all_gather`](Self::all_gather) of lists that differ in length.
    pub(crate) fn all_gather_varying(&self, mut numbers: Vec<u64>) -> Result<Vec<u64>> {
        let counts = self.all_gather(&[numbers.len()])?;
        let total: usize = counts.iter().sum();
        crate::error::ensure!(total <= i32::MAX as usize, Limit, "cannot gather {total} numbers");
        let counts = Vec::from_iter(counts.into_iter().map(|count| count as i32));
        let starts = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        let (starts, mut all) = (Vec::from_iter(starts), vec![0_u64; total]);
        // An empty vector's address is not one that MPI can check.
        [&mut numbers, &mut all].into_iter().for_each(|list| list.reserve(1));
        // SAFETY: `all` has room for the count of every rank, from its start on.
        unsafe {
            let (mine, len) = (numbers.as_ptr().cast(), numbers.len() as i32);
            let (room, counts, starts) =
                (all.as_mut_ptr().cast(), counts.as_ptr(), starts.as_ptr());
            let number = ffi::RSMPI_UINT64_T;
            call!(MPI_Allgatherv(mine, len, number, room, counts, starts, number, self.raw()))?;
        }
        Ok(all)
    }

    /// How many ranks have this one among their `targets`. It takes O(ranks) memory.
    pub(crate) fn count_senders(&self, targets: &[Rank]) -> Result<usize> {
        ready()?;
        let (mut flags, mut count) = (vec![0i32; self.size() as usize], 0i32);
        targets.iter().for_each(|&target| flags[target as usize] = 1);
        let (all, own) = (flags.as_ptr().cast(), (&raw mut count).cast());
        // SAFETY: there is an `i32` for each rank, and room for one.
        unsafe {
            call!(MPI_Reduce_scatter_block(
                all,
                own,
                1,
                ffi::RSMPI_INT32_T,
                ffi::RSMPI_SUM,
                self.raw()
            ))
        }?;
        Ok(count as usize)
    }

    /// The few `bytes` that `root` passed, such as a name or a message.
    pub(crate) fn broadcast(&self, root: Rank, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        ready()?;
        let mut len = i32::try_from(bytes.len()).unwrap_or(i32::MAX);
        // SAFETY: the first buffer is one `i32`, and the second is resized to `len` bytes.
        unsafe {
            call!(MPI_Bcast((&raw mut len).cast(), 1, ffi::RSMPI_INT32_T, root, self.raw()))?;
            // An empty vector's address is 1, which Open MPI takes for `MPI_IN_PLACE`.
            bytes.reserve(1);
            bytes.resize(len as usize, 0);
            call!(MPI_Bcast(bytes.as_mut_ptr().cast(), len, ffi::RSMPI_UINT8_T, root, self.raw()))?;
        }
        Ok(bytes)
    }
}
