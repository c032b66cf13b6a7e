//! A private communicator, and the agreements that make ranks fail together.

use std::cell::Cell;
use std::fmt::Display;
use std::marker::PhantomData;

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

/// What a rank brings to an agreement, which gives all the least of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Ballot {
    first_failed: i64,
    /// These two come with their complements, whose least is the complement of the greatest.
    digest: [i64; 2],
    number: [i64; 2],
    pub(crate) do_all_insist: i64,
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
    pub(crate) unsafe fn plain_duplicate(mut raw: ffi::MPI_Comm) -> Result<Self> {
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
    pub(crate) fn roll_call(&self) -> Option<&'static RollCall> {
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
    pub(crate) fn all_ok<T>(&self, local: Result<T>) -> Result<T> {
        self.agree("the call", "", local)
    }

    /// [`all_ok`](Self::all_ok), and also an error unless `text` is the same on all ranks. That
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
            Disagreement,
            "ranks disagree about {what}: rank 0 has {first}, but rank {rank} has {other}"
        )
        .with_rank(rank as Rank))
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
