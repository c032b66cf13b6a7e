//! Making a private communicator, with which every channel, file, grid and window begins.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use mpi::traits::Communicator;
use mpi::{Rank, ffi};

use super::communicator::{self, Comm, departure};
use super::request::Minimum;
use super::runtime::{call, ready};
use super::{idle, liveness, shutdown, teardown};
use crate::error::{Result, ensure};

/// After so long a wait, a rank asks whether others have ended.
const LONG_WAIT: Duration = Duration::from_millis(250);
/// It asks so many of the ranks that follow it. One would do to end the job; more get the error.
const RANKS_ASKED: Rank = 16;

impl Comm {
    /// Collective. It is an error if a rank has ended instead.
    pub(crate) fn duplicate(parent: &impl Communicator) -> Result<Self> {
        ready()?;
        let (raw, mut is_inter) = (parent.as_raw(), 0);
        // SAFETY: MPI is running, and the borrow keeps the communicator alive.
        let mut entered = unsafe {
            call!(MPI_Comm_test_inter(raw, &mut is_inter))?;
            ensure!(
                is_inter == 0,
                Input,
                "an inter-communicator is not supported: `merge` it first"
            );
            Minimum::start(raw, &proposal(parent.rank(), parent.size()))?
        };
        let (rank, size, start) = (parent.rank(), parent.size(), Instant::now());
        while !entered.is_complete() {
            idle::run_tasks();
            teardown::poll_dropped();
            if start.elapsed() > LONG_WAIT {
                // A rank that had entered could not end before this one has joined it below.
                let mut next = (1..size.min(RANKS_ASKED + 1)).map(|step| (rank + step) % size);
                // SAFETY: the borrow keeps the communicator alive.
                if let Some(ended) = next.find(|&next| unsafe { liveness::has_ended(raw, next) }) {
                    return Err(departure(ended));
                }
            }
        }
        // SAFETY: the borrow keeps the communicator alive.
        unsafe { Self::duplicate_raw(raw, entered.wait()?) }
    }

    /// Another communicator of the same ranks. Collective.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        let what = "a call to make a channel, file, grid or window";
        let (digest, proposal) = (crate::layout::digest(what), proposal(self.rank(), self.size()));
        let ((), agreed) = self.agree_and_min("the call", digest, &what, Ok(()), proposal)?;
        // SAFETY: the handle is live, since the agreement has found MPI running.
        unsafe { Self::duplicate_raw(self.raw(), &agreed) }
    }

    /// # Safety
    ///
    /// MPI must be running, and `raw` a live intra-communicator.
    unsafe fn duplicate_raw(mut raw: ffi::MPI_Comm, agreed: &[i64]) -> Result<Self> {
        let (id, have_all_dropped) = (agreed[0], agreed[1] == 1);
        shutdown::clean_up_when_mpi_ends();
        // SAFETY: the communicator is live, and nothing else frees its duplicate.
        let comm = unsafe {
            call!(MPI_Comm_dup(raw, &mut raw))?;
            Self::adopt(raw)?.with_id(id)
        };
        if have_all_dropped {
            teardown::run_dropped(&comm)?;
        }
        communicator::free_unused();
        Ok(comm)
    }
}

/// The numbers of which the ranks need the least: the new communicator's id, which rank 0 draws,
/// and whether there is a teardown to run.
fn proposal(rank: Rank, size: Rank) -> [i64; 2] {
    let id = if rank == 0 { RandomState::new().hash_one(0).cast_signed() } else { i64::MAX };
    [id, teardown::has_dropped(size).into()]
}
