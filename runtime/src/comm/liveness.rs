//! Finding out that another rank's process is exiting.
//!
//! To ask, a rank starts an empty synchronous send on a private copy of `MPI_COMM_WORLD`. Only an
//! exiting rank receives there, so the send's completion is the answer. An exiting rank goes on
//! answering until all have joined it in a non-blocking barrier, as in the NBX algorithm.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Mutex;

use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};
use mpi::{Rank, ffi};

use super::communicator::Comm;
use super::request::Request;
use super::runtime::{call, ready};
use crate::error::Result;
use crate::records::Records;
use crate::sync::lock;

/// There is none unless h5mpi has started MPI.
static MONITOR: Mutex<Option<Monitor>> = Mutex::new(None);

pub(super) struct Monitor {
    world: Comm,
    /// At most one for each rank of the world.
    questions: BTreeMap<Rank, Request<'static>>,
    barrier: Option<Request<'static>>,
}

impl Monitor {
    pub(super) fn install(world: Comm) {
        *lock(&MONITOR) = Some(Self { world, questions: BTreeMap::new(), barrier: None });
    }

    /// From now on this rank asks no more, and answers.
    pub(super) fn take() -> Option<Self> {
        lock(&MONITOR).take()
    }

    /// Answers the other ranks, and tells whether all of them are exiting too.
    pub(super) fn have_all_ended(&mut self) -> Result<bool> {
        while let Some(question) = self.world.iprobe(None, 0)? {
            self.world.irecv_bytes(&mut [], question.source(), 0)?.wait()?;
        }
        self.questions.retain(|_, question| matches!(question.test(), Ok(None)));
        if self.questions.is_empty() && self.barrier.is_none() {
            self.barrier = Some(self.world.ibarrier()?);
        }
        self.barrier.as_mut().map_or(Ok(false), |barrier| Ok(barrier.test()?.is_some()))
    }

    fn ask(&mut self, rank: Rank) -> Result<bool> {
        let question = match self.questions.entry(rank) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(self.world.issend(Records::bytes(&[], 1), rank, 0)?)
            }
        };
        Ok(question.test()?.is_some())
    }
}

/// Whether the process of `rank` in `comm` is known to be exiting. The first call only asks.
pub(super) fn has_ended(comm: &impl AsRaw<Raw = ffi::MPI_Comm>, rank: Rank) -> bool {
    let ask = |monitor: &mut Monitor| {
        ready()?;
        let (world, mut in_world) = (SimpleCommunicator::world().group(), 0);
        // SAFETY: the communicator is live, each result has a place, and the group is freed once.
        let is_in_world = unsafe {
            let mut group = ffi::RSMPI_GROUP_EMPTY;
            call!(MPI_Comm_group(comm.as_raw(), &mut group))?;
            let world = world.as_raw();
            call!(MPI_Group_translate_ranks(group, 1, &rank, world, &mut in_world))?;
            call!(MPI_Group_free(&mut group))?;
            in_world != ffi::RSMPI_UNDEFINED
        };
        if is_in_world { monitor.ask(in_world) } else { Ok(false) }
    };
    lock(&MONITOR).as_mut().is_some_and(|monitor| ask(monitor) == Ok(true))
}

impl Comm {
    /// Whether the process of `rank` is known to be exiting. The first call sends it a message, so
    /// ask only once a wait has become long.
    pub(crate) fn has_ended(&self, rank: Rank) -> bool {
        has_ended(self.handle(), rank)
    }
}
