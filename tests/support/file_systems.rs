//! The behaviour of cluster file systems, and faults at exact moments, on a local disk.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::compile_shared;

/// The library to [`preload`](crate::Job::preload) for [`meddle`].
pub fn meddler() -> PathBuf {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/file_systems.c");
    compile_shared("file_systems.so", &[&source])
}

/// Chooses what the library does from now on. `file_systems.c` lists the words.
pub fn meddle(what: &str) {
    // SAFETY: only the preloaded library reads the environment, on this thread.
    unsafe { std::env::set_var("MEDDLE", what) };
}

/// The lock file of a writer of `path`.
pub fn lock_file(path: &Path) -> PathBuf {
    format!("{}.h5mpi-lock", path.display()).into()
}

/// Waits until the killed writer of `path` is dead, since a launcher may return before that.
pub fn wait_for_unlock(path: &Path) {
    let file = fs::File::options().write(true).open(lock_file(path)).expect("a lock file");
    for kind in [libc::F_WRLCK, libc::F_UNLCK] {
        // SAFETY: `flock` is all integers, and it is live during the call.
        unsafe {
            let lock = libc::flock { l_type: kind as _, ..std::mem::zeroed() };
            assert_eq!(libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &lock), 0);
        }
    }
}

/// Does `step` on rank 0, between barriers.
#[track_caller]
pub fn once<R>(world: &SimpleCommunicator, step: impl FnOnce() -> io::Result<R>) {
    world.barrier();
    if world.rank() == 0 {
        step().expect("the step on rank 0");
    }
    world.barrier();
}
