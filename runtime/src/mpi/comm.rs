//! A private communicator, and the agreements that make ranks fail together.

use std::cell::Cell;
use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use mpi::traits::Communicator;
use mpi::{Rank, ffi};

use super::progress;
use super::roll_call::{Awaited, RollCall, Wait};
use super::runtime::{Owned, call, end_job, ready};
use super::shared::wait_until;
use crate::error::{Error, Result, ensure, error};
use crate::layout::digest;

/// A communicator of our own, so that our messages never meet the user's. Its errors are returned.
///
/// Every method that returns a `Result` is collective, and takes O(log ranks) steps. A public
/// call must begin with an agreement or a step, since only those notice a rank that has left it out.
pub(crate) struct Comm {
    handle: Owned<ffi::MPI_Comm>,
    rank: Rank,
    size: Rank,
    roll_call: Option<&'static RollCall>,
    /// Which of the roll call's communicators this is.
    number: u64,
    /// Collective calls from two threads would interleave differently on each rank.
    not_sync: PhantomData<Cell<()>>,
}

/// Where one rank's records fall among those of all ranks, in rank order.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub(crate) rows: Range<usize>,
    pub(crate) total: usize,
}

/// What a rank brings to an agreement, which gives all the least of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Ballot {
    first_failed: i64,
    /// These two come with their complements, whose least is the complement of the greatest.
    digest: [i64; 2],
    number: [i64; 2],
    pub(super) do_all_insist: i64,
}

impl Comm {
    pub(crate) fn duplicate(comm: &impl Communicator) -> Result<Self> {
        // SAFETY: the borrow keeps the communicator alive.
        unsafe { Self::duplicate_raw(comm.as_raw(), None) }
    }

    /// Another communicator of the same ranks.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        // SAFETY: the handle is live while MPI is running.
        unsafe { Self::duplicate_raw(self.raw(), self.roll_call) }
    }

    /// # Safety
    ///
    /// `raw` must be a live communicator, if MPI is running.
    unsafe fn duplicate_raw(raw: ffi::MPI_Comm, known: Option<&'static RollCall>) -> Result<Self> {
        ready()?;
        let mut is_inter = 0;
        // SAFETY: MPI is running, and the communicator is live.
        unsafe {
            call!(MPI_Comm_test_inter(raw, &mut is_inter))?;
            ensure!(
                is_inter == 0,
                Input,
                "an inter-communicator is not supported: `merge` it first"
            );
            let known = known.or_else(|| RollCall::find(raw));
            match known {
                Some(roll_call) => {
                    let what = "a call to make a channel, file, grid or window";
                    roll_call.comm.agree_in(known, "the call", (digest(what), &what), Ok(()), false)
                }
                None => progress::barrier(raw),
            }?;
            let comm = Self::plain_duplicate(raw)?;
            let roll_call = if known.is_some() { known } else { RollCall::start(&comm)? };
            Ok(Self { roll_call, number: roll_call.map_or(0, RollCall::next_number), ..comm })
        }
    }

    /// # Safety
    ///
    /// MPI must be running, and `raw` a live intra-communicator.
    pub(super) unsafe fn plain_duplicate(mut raw: ffi::MPI_Comm) -> Result<Self> {
        // SAFETY: passed on from the caller; nothing else frees the duplicate.
        unsafe {
            call!(MPI_Comm_dup(raw, &mut raw))?;
            Self::adopt(raw)
        }
    }

    /// Takes over a communicator that MPI has just made. Not collective.
    ///
    /// # Safety
    ///
    /// `raw` must be a live intra-communicator that nothing else frees.
    pub(crate) unsafe fn adopt(raw: ffi::MPI_Comm) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: passed on from the caller.
        unsafe {
            let handle = Owned::new(raw, ffi::MPI_Comm_free);
            call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Comm_rank(raw, &mut rank))?;
            call!(MPI_Comm_size(raw, &mut size))?;
            Ok(Self { handle, rank, size, roll_call: None, number: 0, not_sync: PhantomData })
        }
    }

    /// Leaves the freeing of the communicator to `release`, which must not wait for other ranks.
    pub(crate) fn release_with(&mut self, release: impl FnOnce(ffi::MPI_Comm) + Send + 'static) {
        self.handle.release_with(release);
        self.handle.free_early();
    }

    #[inline]
    pub(super) fn roll_call(&self) -> Option<&'static RollCall> {
        self.roll_call
    }

    /// Whether both have the same ranks in the same order, as far as their roll calls tell.
    #[cfg(feature = "parallel")]
    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        let roll_calls = [self, other].map(|comm| comm.roll_call.map(std::ptr::from_ref));
        self.size == other.size && roll_calls[0] == roll_calls[1]
    }

    /// Begins something other than an agreement that every rank does at this point. It sends nothing.
    #[inline]
    pub(crate) fn begin_step(&self) {
        self.roll_call.inspect(|roll_call| roll_call.begin_step());
    }

    /// Says that this rank may leave out steps until the next agreement, and that those who would
    /// wait for it have been told.
    pub(crate) fn excuse(&self) {
        self.roll_call.inspect(|roll_call| roll_call.excuse());
    }

    /// [`wait_until`] that fails if a rank has left out the last step, and so will never come.
    #[inline]
    pub(crate) fn wait_in_step(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        let (mut wait, mut outcome) = (Wait::default(), Ok(()));
        wait_until(self, || {
            done()
                || wait.check(self, || Awaited::Step).map_err(|error| outcome = Err(error)).is_err()
        })?;
        outcome
    }

    /// The handle, which is valid while [`ready`] succeeds.
    #[inline]
    pub(crate) fn raw(&self) -> ffi::MPI_Comm {
        self.handle.raw()
    }

    #[inline]
    pub(crate) fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> Rank {
        self.size
    }

    /// Passes `local` through if it is `Ok` on every rank. Otherwise all get the lowest rank's error.
    pub(crate) fn together<T>(&self, local: Result<T>) -> Result<T> {
        self.agree("the call", "", local)
    }

    /// [`together`](Self::together), and also an error unless `text` is the same on all ranks. That
    /// error quotes the first line that differs: "ranks disagree about `what`: rank 0 has ...".
    pub(crate) fn agree<T>(&self, what: &str, text: &str, local: Result<T>) -> Result<T> {
        self.agree_by_digest(what, digest(text), &text, local)
    }

    /// [`agree`](Self::agree) on a `digest` that stands for `text`, which is formatted only if the
    /// ranks differ.
    pub(crate) fn agree_by_digest<T>(
        &self,
        what: &str,
        digest: u64,
        text: &dyn Display,
        local: Result<T>,
    ) -> Result<T> {
        self.agree_in(self.roll_call, what, (digest, text), local, false)
    }

    /// Waits until all ranks make this call, and turns each other agreement of theirs into an error
    /// meanwhile. It is for a `Drop`, which cannot give up.
    #[cfg(feature = "parallel")]
    pub(crate) fn insist(&self, text: &str) -> Result<()> {
        loop {
            match self.agree_in(self.roll_call, "the call", (digest(text), &text), Ok(()), true) {
                Err(error) if error.kind() != crate::ErrorKind::Mpi || error.rank().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    fn agree_in<T>(
        &self,
        roll_call: Option<&RollCall>,
        what: &str,
        (digest, text): (u64, &dyn Display),
        local: Result<T>,
        insists: bool,
    ) -> Result<T> {
        let both_ways = |value: u64| [value, !value].map(u64::cast_signed);
        let ballot = Ballot {
            first_failed: if local.is_err() { self.rank } else { self.size }.into(),
            digest: both_ways(digest),
            number: both_ways(self.number),
            do_all_insist: insists.into(),
        };
        // The ranks may be in calls on different communicators, but they have the roll call's in common.
        let (common, all) = match roll_call {
            Some(roll_call) => (&roll_call.comm, roll_call.meet(ballot)?),
            None => (self, self.meet(ballot)?),
        };
        if all.first_failed < self.size.into() {
            let root = all.first_failed as Rank;
            let bytes = local.err().map(|error| error.to_bytes(root)).unwrap_or_default();
            return Err(Error::from_bytes(&common.broadcast(root, bytes)?));
        }
        let differs = |[least, not_greatest]: [i64; 2]| least != !not_greatest;
        if differs(all.number) {
            if all.do_all_insist == 1 {
                end_job("the ranks close or drop their files in different orders");
            }
            let text = text.to_string();
            let call = text.lines().next().unwrap_or("a call");
            let text = match self.number {
                0 => call.into(),
                number => format!("{call} (on their communicator number {number})"),
            };
            return Err(common.disagreement("which call comes next", &text)?);
        }
        if differs(all.digest) {
            return Err(common.disagreement(what, &text.to_string())?);
        }
        local
    }

    /// The least of the ranks' ballots. It serves this thread's channels until all have come.
    fn meet(&self, ballot: Ballot) -> Result<Ballot> {
        const LEN: i32 = (size_of::<Ballot>() / size_of::<i64>()) as i32;
        ready()?;
        let mut least = ballot;
        // SAFETY: both ballots are so many numbers, and outlive the request.
        unsafe {
            let (mine, all) = ((&raw const ballot).cast(), (&raw mut least).cast());
            let (integer, mut request) = (ffi::RSMPI_INT64_T, ffi::RSMPI_REQUEST_NULL);
            call!(MPI_Iallreduce(
                mine,
                all,
                LEN,
                integer,
                ffi::RSMPI_MIN,
                self.raw(),
                &mut request
            ))?;
            progress::wait(request, ffi::RSMPI_STATUS_IGNORE)?;
        }
        Ok(least)
    }

    #[cold]
    fn disagreement(&self, what: &str, text: &str) -> Result<Error> {
        let text_of = |rank| {
            Ok::<_, Error>(
                String::from_utf8_lossy(&self.broadcast(rank, text.into())?).into_owned(),
            )
        };
        let first = text_of(0)?;
        let [rank] = self.least([if first == text { self.size } else { self.rank }.into()])?;
        let other = text_of(rank as Rank)?;
        let same = first.lines().zip(other.lines()).take_while(|(a, b)| a == b).count();
        let [first, other] =
            [&first, &other].map(|text| text.lines().nth(same).unwrap_or("nothing there"));
        Ok(error!(
            Input,
            "ranks disagree about {what}: rank 0 has {first}, but rank {rank} has {other}"
        ))
    }

    /// Lays the ranks' `count` records end to end.
    pub(crate) fn share(&self, count: usize) -> Result<Share> {
        ready()?;
        let (count, mut end, mut total) = (count as i64, 0i64, 0i64);
        // SAFETY: each buffer holds one `i64`.
        unsafe {
            let (mine, integer, sum) =
                ((&raw const count).cast(), ffi::RSMPI_INT64_T, ffi::RSMPI_SUM);
            call!(MPI_Scan(mine, (&raw mut end).cast(), 1, integer, sum, self.raw()))?;
            call!(MPI_Allreduce(mine, (&raw mut total).cast(), 1, integer, sum, self.raw()))?;
        }
        Ok(Share { rows: (end - count) as usize..end as usize, total: total as usize })
    }

    /// The greatest `count` on any lower rank, or zero.
    #[cfg(feature = "parallel")]
    pub(crate) fn greatest_below(&self, count: usize) -> Result<usize> {
        ready()?;
        let (count, mut greatest) = (count as i64, 0_i64);
        let (mine, below) = ((&raw const count).cast(), (&raw mut greatest).cast());
        // SAFETY: each buffer holds one `i64`.
        unsafe {
            call!(MPI_Exscan(mine, below, 1, ffi::RSMPI_INT64_T, ffi::RSMPI_MAX, self.raw()))
        }?;
        Ok(if self.rank == 0 { 0 } else { greatest as usize })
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
        // SAFETY: the datatype is `i64`.
        unsafe { self.reduce(values, ffi::RSMPI_INT64_T, ffi::RSMPI_MIN) }
    }

    /// The sum of each value over all ranks, wrapping around.
    pub(crate) fn sums<const N: usize>(&self, values: [u64; N]) -> Result<[u64; N]> {
        // SAFETY: the datatype is `u64`.
        unsafe { self.reduce(values, ffi::RSMPI_UINT64_T, ffi::RSMPI_SUM) }
    }

    /// # Safety
    ///
    /// `number` must be the datatype of `T`.
    unsafe fn reduce<T: Copy, const N: usize>(
        &self,
        values: [T; N],
        number: ffi::MPI_Datatype,
        operation: ffi::MPI_Op,
    ) -> Result<[T; N]> {
        ready()?;
        let mut results = values;
        let (mine, all) = (values.as_ptr().cast(), results.as_mut_ptr().cast());
        // SAFETY: both buffers hold `N` such numbers.
        unsafe { call!(MPI_Allreduce(mine, all, N as i32, number, operation, self.raw())) }?;
        Ok(results)
    }

    /// The few `numbers` of each rank, as many on all, in rank order. It takes O(ranks) memory.
    pub(crate) fn all_gather(&self, numbers: &[usize]) -> Result<Vec<usize>> {
        ready()?;
        let mut all = vec![0; numbers.len() * self.size as usize];
        // SAFETY: `all` has room for the bytes of every rank's numbers.
        unsafe {
            let (len, byte) = (size_of_val(numbers) as i32, ffi::RSMPI_UINT8_T);
            let (mine, room) = (numbers.as_ptr().cast(), all.as_mut_ptr().cast());
            call!(MPI_Allgather(mine, len, byte, room, len, byte, self.raw()))?;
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

    /// An error unless `rank` is in the communicator. Not collective.
    #[inline]
    pub(crate) fn check_rank(&self, role: &str, rank: Rank) -> Result<()> {
        let size = self.size;
        ensure!(
            (0..size).contains(&rank),
            Input,
            "{role} {rank} is not among the {size} ranks of the communicator"
        );
        Ok(())
    }
}
