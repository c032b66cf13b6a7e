//! MPI's collectives that move a few numbers or bytes.

use bytemuck::Pod;
use mpi::{Rank, ffi};

use super::communicator::Comm;
use super::runtime::{call, ready};
use crate::error::{Result, ensure};

/// Which ranks send a part to which.
#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    Gather(Rank),
    AllGather,
    Scatter(Rank),
    AllToAll,
}

impl Pattern {
    /// How many parts `rank` sends, and how many it receives.
    #[inline]
    pub(crate) fn parts(self, rank: Rank, size: usize) -> [usize; 2] {
        let on_root = |root| if rank == root { size } else { 0 };
        match self {
            Self::Gather(root) => [1, on_root(root)],
            Self::AllGather => [1, size],
            Self::Scatter(root) => [on_root(root), 1],
            Self::AllToAll => [size; 2],
        }
    }
}

impl Comm {
    /// Moves `ours`, in parts of `len` values on all ranks, and gives the parts that came.
    pub(crate) fn move_equal<P: Pod>(
        &self,
        pattern: Pattern,
        ours: &[P],
        len: usize,
    ) -> Result<Vec<P>> {
        ready()?;
        let [sent, received] = pattern.parts(self.rank(), self.size() as usize);
        assert_eq!(ours.len(), sent * len);
        let (mut theirs, len) = (vec![P::zeroed(); received * len], (len * size_of::<P>()) as i32);
        let (from, to, comm) = (ours.as_ptr().cast(), theirs.as_mut_ptr().cast(), self.raw());
        // SAFETY: each list has `len` bytes for each part that the pattern gives this rank.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            match pattern {
                Pattern::Gather(at) => call!(MPI_Gather(from, len, byte, to, len, byte, at, comm)),
                Pattern::AllGather => call!(MPI_Allgather(from, len, byte, to, len, byte, comm)),
                Pattern::Scatter(at) => {
                    call!(MPI_Scatter(from, len, byte, to, len, byte, at, comm))
                }
                Pattern::AllToAll => call!(MPI_Alltoall(from, len, byte, to, len, byte, comm)),
            }
        }?;
        Ok(theirs)
    }

    /// The few `numbers` of each rank, as many on all, in rank order. It takes O(ranks) memory.
    pub(crate) fn all_gather(&self, numbers: &[usize]) -> Result<Vec<usize>> {
        self.move_equal(Pattern::AllGather, numbers, numbers.len())
    }

    /// [`all_gather`](Self::all_gather) of lists that differ in length.
    pub(crate) fn all_gather_varying(&self, mut numbers: Vec<u64>) -> Result<Vec<u64>> {
        let counts = self.all_gather(&[numbers.len()])?;
        let total: usize = counts.iter().sum();
        ensure!(total <= i32::MAX as usize, Limit, "cannot gather {total} numbers");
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
