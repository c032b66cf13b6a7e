//! A lock on creating MPI windows, which Open MPI 4 needs.
//!
//! It keeps the locks of a window's ranks on one node in a file that is named after the number of
//! the communicator. The parts of a split communicator have the same number, so when they create
//! windows at once, they remove each other's file, or share one.
#![forbid(unsafe_code)]

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::comm::communicator::Comm;
use crate::comm::shared::same_node;
use crate::error::Result;

/// After so long the lock is taken to be some other program's, and the ranks go on without it.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_PAUSE_MICROS: u64 = 5000;

/// Waits until no other group is creating a window on these ranks' nodes. The lock is held while the
/// result is kept. Collective.
pub(crate) fn lock_window_creation(comm: &Comm) -> Result<Option<File>> {
    let version = mpi::environment::library_version().unwrap_or_default();
    // The lock is the whole machine's, so leave it alone when the job has no other group.
    if !version.starts_with("Open MPI v4.") || comm.size() == SimpleCommunicator::world().size() {
        return Ok(None);
    }
    let (node, start) = (same_node(comm)?, Instant::now());
    let leads = node.size() > 1 && node.rank() == 0;
    loop {
        // All locks or none, since groups that each held some would wait for each other.
        let directory = leads.then(|| File::open("/dev/shm").ok()).flatten();
        let is_ours = |directory| {
            rustix::fs::flock(directory, rustix::fs::FlockOperation::NonBlockingLockExclusive)
                .is_ok()
        };
        let is_ready = directory.as_ref().is_none_or(is_ours) || start.elapsed() > PATIENCE;
        if comm.all(is_ready)? {
            return Ok(directory);
        }
        drop(directory);
        std::thread::sleep(Duration::from_micros(
            RandomState::new().hash_one(0) % MOST_PAUSE_MICROS,
        ));
    }
}
