//! Making a private communicator, with which every channel, file, grid and window begins.
#![forbid(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use mpi::raw::AsRaw;
use mpi::traits::Communicator;
use mpi::{Rank, ffi};

use super::communicator::{self, Comm, departure};
use super::liveness::Monitor;
use super::request::Minimum;
use super::runtime::ready;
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
        ensure!(
            !parent.test_inter(),
            Input,
            "an inter-communicator is not supported: `merge` it first"
        );
        let (rank, size, start) = (parent.rank(), parent.size(), Instant::now());
        let mut entered = Minimum::start(parent, &proposal(parent, rank, size))?;
        while !entered.is_complete() {
            idle::run_tasks();
            teardown::poll_dropped();
            if start.elapsed() > LONG_WAIT {
                // A rank that had entered could not end before this one has joined it below.
                let mut next = (1..size.min(RANKS_ASKED + 1)).map(|step| (rank + step) % size);
                if let Some(ended) = next.find(|&next| liveness::has_ended(parent, next)) {
                    return Err(departure(ended));
                }
            }
        }
        Self::duplicate_agreed(parent, entered.wait()?)
    }

    /// Another communicator of the same ranks. Collective.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        let what = "a call to make a channel, file, grid or window";
        let digest = crate::layout::digest(what);
        ready()?;
        let proposal = proposal(self.handle(), self.rank(), self.size());
        let ((), agreed) = self.agree_and_min("the call", digest, &what, Ok(()), proposal)?;
        Self::duplicate_agreed(self.handle(), &agreed)
    }

    fn duplicate_agreed(parent: &impl AsRaw<Raw = ffi::MPI_Comm>, agreed: &[i64]) -> Result<Self> {
        let (id, have_all_dropped, are_all_monitored) = (agreed[0], agreed[1] == 1, agreed[2] == 1);
        shutdown::clean_up_when_mpi_ends();
        let comm = Self::plain_duplicate(parent)?.with_id(id);
        if !are_all_monitored {
            Monitor::install(&comm)?;
        }
        if have_all_dropped {
            teardown::run_dropped(&comm)?;
        }
        communicator::free_unused();
        Ok(comm)
    }
}

/// The numbers of which the ranks need the least: the new communicator's id, which rank 0 draws,
/// whether there is a teardown to run, and whether the rank needs no new monitor.
fn proposal(parent: &impl AsRaw<Raw = ffi::MPI_Comm>, rank: Rank, size: Rank) -> [i64; 3] {
    let id = if rank == 0 { RandomState::new().hash_one(0).cast_signed() } else { i64::MAX };
    [id, teardown::has_dropped(size).into(), (!Monitor::is_wanted(parent, size)).into()]
}
