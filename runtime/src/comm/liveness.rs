//! Finding out that another rank's process is exiting.
//!
//! To ask, a rank starts an empty synchronous send on a communicator that serves nothing else. Only
//! an exiting rank receives there, so the send's completion is the answer. An exiting rank goes on
//! answering until all have joined it in a non-blocking barrier, as in the NBX algorithm.
//!
//! That communicator is made with the first channel, file or grid of its ranks. It cannot be made
//! when MPI starts, because some ranks of the job may run programs that do not use h5mpi.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Mutex;

use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};
use mpi::{Rank, ffi};

use super::communicator::Comm;
use super::counter::Peers;
use super::idle;
use super::request::Request;
use super::runtime::{call, ready};
use crate::error::Result;
use crate::sync::lock;

/// Each lasts as long as the job, and an MPI may have room for only 2,000 communicators.
const MANY_MONITORS: usize = 32;

static MONITORS: Mutex<Vec<Monitor>> = Mutex::new(Vec::new());

pub(super) struct Monitor {
    comm: Comm,
    /// At most one for each rank.
    questions: BTreeMap<Rank, Request<'static>>,
    barrier: Option<Request<'static>>,
}

impl Monitor {
    /// Lets the ranks of `parent` ask about each other. Collective.
    pub(super) fn install(parent: &Comm) -> Result<()> {
        let comm = Comm::plain_duplicate(parent.handle())?;
        // No agreement is made on it, and so none must be pending when its barrier starts.
        comm.reopen(|| ());
        lock(&MONITORS).push(Self { comm, questions: BTreeMap::new(), barrier: None });
        Ok(())
    }

    /// Whether this rank can ask about every rank of the job.
    pub(super) fn exists_for_world() -> bool {
        let size = SimpleCommunicator::world().size();
        size == 1 || lock(&MONITORS).iter().any(|monitor| monitor.comm.size() == size)
    }

    /// Whether this rank wants a monitor for `comm`, which has `size` ranks. Once there are many, only
    /// a communicator that is larger than all of them gets one.
    pub(super) fn is_wanted(comm: &impl AsRaw<Raw = ffi::MPI_Comm>, size: Rank) -> bool {
        if size == 1 || Self::exists_for_world() {
            return false;
        }
        let monitors = lock(&MONITORS);
        !monitors.iter().any(|monitor| match monitors.len() < MANY_MONITORS {
            true => monitor.comm.is_congruent_with(comm),
            false => monitor.comm.size() >= size,
        })
    }

    /// From now on this rank asks no more, and answers.
    pub(super) fn take_all() -> Vec<Self> {
        std::mem::take(&mut lock(&MONITORS))
    }

    /// Answers the other ranks, and tells whether all of them are exiting too.
    pub(super) fn have_all_ended(&mut self) -> Result<bool> {
        while let Some(question) = self.comm.iprobe(None, 0)? {
            self.comm.irecv_bytes(&mut [], question.source(), 0)?.wait()?;
        }
        self.questions.retain(|_, question| matches!(question.test(), Ok(None)));
        if self.questions.is_empty() && self.barrier.is_none() {
            self.barrier = Some(self.comm.ibarrier()?);
        }
        self.barrier.as_mut().map_or(Ok(false), |barrier| Ok(barrier.test()?.is_some()))
    }

    /// Whether `rank` of `comm` has answered, unless it is not among this monitor's ranks.
    fn ask(&mut self, comm: ffi::MPI_Comm, rank: Rank) -> Result<Option<bool>> {
        ready()?;
        let mut here = 0;
        // SAFETY: both communicators are live, each result has a place, and each group is freed once.
        let is_member = unsafe {
            let [mut theirs, mut ours] = [ffi::RSMPI_GROUP_EMPTY; 2];
            call!(MPI_Comm_group(comm, &mut theirs))?;
            call!(MPI_Comm_group(self.comm.raw(), &mut ours))?;
            call!(MPI_Group_translate_ranks(theirs, 1, &rank, ours, &mut here))?;
            call!(MPI_Group_free(&mut theirs)).and(call!(MPI_Group_free(&mut ours)))?;
            here != ffi::RSMPI_UNDEFINED
        };
        if !is_member {
            return Ok(None);
        }
        let question = match self.questions.entry(here) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.comm.issend(&[], here, 0)?),
        };
        Ok(Some(question.test()?.is_some()))
    }
}

/// Whether the process of `rank` in `comm` is known to be exiting. The first call only asks.
pub(super) fn has_ended(comm: &impl AsRaw<Raw = ffi::MPI_Comm>, rank: Rank) -> bool {
    let answer =
        lock(&MONITORS).iter_mut().find_map(|monitor| monitor.ask(comm.as_raw(), rank).transpose());
    answer == Some(Ok(true))
}

impl Peers for Comm {
    fn has_ended(&self, rank: Rank) -> bool {
        has_ended(self.handle(), rank)
    }

    fn progress(&self) {
        /// No message has it. A probe that finds one at once need not let MPI work.
        const UNUSED_TAG: i32 = 32767;
        // A wait goes on if MPI cannot be called, because the peer may be using our memory.
        if self.iprobe(None, UNUSED_TAG).is_ok() {
            idle::run_tasks();
        }
    }

    fn own_rank(&self) -> Rank {
        self.rank()
    }
}
