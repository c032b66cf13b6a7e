//! A directory for each test.

use std::env;
use std::path::PathBuf;

use tempfile::TempDir;

/// Tells the ranks, and any other program in a job, where the test's directory is.
pub(crate) const VARIABLE: &str = "H5MPI_SCRATCH";

thread_local! {
    static DIRECTORY: TempDir = TempDir::with_prefix("h5mpi-").expect("a temporary directory");
}

/// This test's directory: empty at first, the same for the parent and all ranks of all its jobs,
/// and removed when the test ends.
pub fn scratch() -> PathBuf {
    env::var_os(VARIABLE).map_or_else(|| DIRECTORY.with(|dir| dir.path().into()), PathBuf::from)
}
