//! The side of a test that runs under the launcher.
//!
//! A rank runs the test function from its start, passes over the jobs before its own, runs the
//! body of its own, and exits. It leaves a mark as it starts the body and another as it ends it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, process};

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::checks::PANIC_EXPECTED;

/// Which of the test's jobs this process is a rank of, counted from 0.
pub(crate) const JOB: &str = "H5MPI_JOB";
/// The directory for the marks.
pub(crate) const MARKS: &str = "H5MPI_JOB_MARKS";
pub(crate) const STARTED: &str = "started";
pub(crate) const ENDED: &str = "ended";

static IN_BODY: AtomicBool = AtomicBool::new(false);

pub(crate) enum Role {
    /// Launch the job that has this number.
    Parent(usize),
    /// This process is one of the job's ranks.
    Rank,
    /// This process is a rank of a later job.
    Bystander,
}

/// This process's part in the test's next job.
pub(crate) fn next_role() -> Role {
    thread_local!(static JOBS: Cell<usize> = const { Cell::new(0) });
    assert!(!IN_BODY.load(Ordering::Relaxed), "a rank cannot launch a job");
    let number = JOBS.replace(JOBS.get() + 1);
    match env::var(JOB) {
        Err(_) => Role::Parent(number),
        Ok(own) if own == number.to_string() => Role::Rank,
        Ok(_) => Role::Bystander,
    }
}

/// Runs a step before or between jobs in the parent only. Every rank would repeat it otherwise.
pub fn in_parent(step: impl FnOnce()) {
    if env::var_os(JOB).is_none() {
        step();
    }
}

/// Whether this is a rank that has yet to reach the body of its job.
pub(crate) fn before_body() -> bool {
    env::var_os(JOB).is_some() && !IN_BODY.load(Ordering::Relaxed)
}

pub(crate) fn run(limit: Duration, body: impl FnOnce()) -> ! {
    // SAFETY: no preconditions. The signal ends a rank that has outlived its parent and launcher.
    unsafe { libc::alarm(limit.as_secs() as u32 + 30) };
    IN_BODY.store(true, Ordering::Relaxed);
    mark(STARTED);
    if panic::catch_unwind(AssertUnwindSafe(body)).is_err() {
        end_job();
    }
    mark(ENDED);
    process::exit(0)
}

/// Starts MPI for the body. A panic ends the job before it unwinds into a collective destructor.
pub(crate) fn with_world(body: impl FnOnce(&SimpleCommunicator)) {
    let universe = h5mpi::mpi::initialize().expect("MPI has not been started");
    let world = universe.world();
    let (rank, report) = (world.rank(), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        if !PANIC_EXPECTED.get() {
            eprint!("on rank {rank}:");
            report(panic);
            end_job();
        }
    }));
    body(&world);
}

/// The launcher ends the other ranks. Exit handlers are left out, since they may wait for them.
fn end_job() -> ! {
    // SAFETY: no preconditions.
    unsafe { libc::_exit(101) }
}

fn mark(stage: &str) {
    let marks = env::var_os(MARKS).expect("the parent names a directory");
    fs::write(Path::new(&marks).join(format!("{}.{stage}", process::id())), "").expect("a mark");
}

pub(crate) fn count_marks(directory: &Path, stage: &str) -> usize {
    let entries = fs::read_dir(directory).expect("the job's directory").flatten();
    entries.filter(|entry| entry.path().extension().is_some_and(|end| end == stage)).count()
}
