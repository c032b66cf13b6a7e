//! Collective clean-up, such as `MPI_Win_free` or `H5Fclose`, for values that ranks drop one by one.
//!
//! A drop must not wait for long: the rank may be on its way out of `main` with an error that has
//! yet to be printed. So the clean-up runs at the first of three points where all its ranks are
//! known to be: in their drops, if those come close enough in time; in the next call that makes a
//! communicator of the same ranks; or at the end of MPI.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::communicator::Comm;
use super::request::Minimum;
use super::runtime::{abort_if_panicking, ready, this_thread};
use crate::error::Result;
use crate::sync::lock;

/// Communicator ids are random but equal on all ranks, so tasks run in one order everywhere.
static PENDING: Mutex<BTreeMap<i64, Task>> = Mutex::new(BTreeMap::new());

/// Runs a collective clean-up once all ranks of a communicator have dropped this.
///
/// Dropping it also leaves the communicator. All ranks must make it, and a communicator can have
/// only one.
pub(crate) struct Teardown {
    id: i64,
}

type Close = Box<dyn FnOnce(&Comm) + Send>;
type Poll = Box<dyn FnMut(&Comm) + Send>;

struct Task {
    comm: Comm,
    patience: Duration,
    close: Close,
    poll: Poll,
    dropped: Option<Dropped>,
}

struct Dropped {
    /// Two threads that each ran some of a rank's tasks could block each other.
    thread: usize,
    /// Complete once all ranks have dropped it.
    barrier: Minimum,
    /// Whether all ranks were still in their drops when they saw the barrier complete.
    vote: Option<Minimum>,
}

impl Teardown {
    /// A drop waits for the other ranks for up to `patience`, which is the same on all. Agreements
    /// on `comm` work again while `close` runs.
    pub(crate) fn new(
        comm: &Comm,
        patience: Duration,
        close: impl FnOnce(&Comm) + Send + 'static,
    ) -> Self {
        let (close, poll) = (Box::new(close), Box::new(|_: &Comm| ()));
        let task = Task { comm: comm.alias(), patience, close, poll, dropped: None };
        let id = comm.id();
        let earlier = lock(&PENDING).insert(id, task);
        assert!(earlier.is_none(), "a communicator has one teardown");
        Self { id }
    }

    /// Has `poll` called after the drop, whenever this rank waits to make a communicator or to end
    /// MPI. It must neither wait for other ranks nor drop a `Teardown`.
    pub(crate) fn polling(self, poll: impl FnMut(&Comm) + Send + 'static) -> Self {
        if let Some(task) = lock(&PENDING).get_mut(&self.id) {
            task.poll = Box::new(poll);
        }
        self
    }

    /// Does without the clean-up, as all ranks must, because they have done it themselves.
    pub(crate) fn cancel(self) {
        drop(take(self.id));
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        // A thread that may not call MPI leaves the task for the end.
        let Some(mut task) = ready().ok().and_then(|()| take(self.id)) else { return };
        if !task.patience.is_zero() {
            abort_if_panicking();
        }
        match task.leave(task.patience) {
            Ok(true) => task.run(),
            _ => drop(lock(&PENDING).insert(self.id, task)),
        }
    }
}

fn take(id: i64) -> Option<Task> {
    lock(&PENDING).remove(&id)
}

impl Task {
    /// Tells the other ranks, and gives whether all will run the task at once.
    fn leave(&mut self, wait: Duration) -> Result<bool> {
        self.comm.leave();
        let barrier = self.comm.start_minimum(&[0])?;
        let dropped = self.dropped.insert(Dropped { thread: this_thread(), barrier, vote: None });
        if self.comm.size() == 1 || self.patience.is_zero() {
            return Ok(self.comm.size() == 1);
        }
        let deadline = Instant::now() + wait;
        while !dropped.barrier.is_complete() && Instant::now() < deadline {
            std::thread::yield_now();
        }
        let is_here = !wait.is_zero() && dropped.barrier.is_complete();
        let vote = dropped.vote.insert(self.comm.start_minimum(&[is_here.into()])?);
        Ok(is_here && vote.wait()? == [1])
    }

    fn run(self) {
        let Self { comm, close, dropped, .. } = self;
        if let Some(Dropped { barrier, vote, .. }) = dropped {
            // A failure of MPI comes again in `close`, which can report it.
            std::iter::once(barrier).chain(vote).for_each(|mut round| drop(round.wait()));
        }
        comm.reopen(|| close(&comm));
    }

    fn is_dropped_here(&self, size: i32) -> bool {
        self.comm.size() == size
            && self.dropped.as_ref().is_some_and(|dropped| dropped.thread == this_thread())
    }
}

/// Polls the tasks that this rank has dropped, and tells whether all their ranks have dropped them.
pub(super) fn poll_dropped() -> bool {
    let mut have_all = true;
    for Task { comm, poll, dropped, .. } in lock(&PENDING).values_mut() {
        if let Some(dropped) = dropped {
            poll(comm);
            have_all &= dropped.barrier.is_complete();
        }
    }
    have_all
}

/// Whether this thread has dropped a task of so many ranks.
pub(super) fn has_dropped(size: i32) -> bool {
    lock(&PENDING).values().any(|task| task.is_dropped_here(size))
}

/// Runs the tasks of exactly the ranks of `comm` that all of them have dropped. Collective.
pub(super) fn run_dropped(comm: &Comm) -> Result<()> {
    let pending = lock(&PENDING);
    let dropped = pending.iter().filter(|(_, task)| task.is_dropped_here(comm.size()));
    let ours = Vec::from_iter(dropped.map(|(&id, _)| id));
    drop(pending);
    let proposed = comm.broadcast(0, bytemuck::cast_slice(&ours).into())?;
    let proposed = Vec::from_iter(proposed.chunks(8).map(bytemuck::pod_read_unaligned::<i64>));
    let votes = Vec::from_iter(proposed.iter().map(|id| ours.binary_search(id).is_ok().into()));
    let mut votes = comm.start_minimum(&votes)?;
    let accepted = proposed.iter().zip(votes.wait()?).filter(|&(_, &vote)| vote == 1);
    accepted.filter_map(|(&id, _)| take(id)).for_each(Task::run);
    Ok(())
}

/// Counts every task as dropped, because MPI is about to end. It never waits.
pub(super) fn drop_all() {
    for task in lock(&PENDING).values_mut().filter(|task| task.dropped.is_none()) {
        let _ = task.leave(Duration::ZERO);
    }
}

/// Runs every task, in the same order on all ranks.
pub(super) fn run_all() {
    std::iter::from_fn(|| lock(&PENDING).pop_first()).for_each(|(_, task)| task.run());
}
