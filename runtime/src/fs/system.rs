//! System calls on files that the standard library lacks.

use std::ffi::{c_int, c_uint};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, FlockOperation, NFS_SUPER_MAGIC};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Pid, Resource};

unsafe extern "C" {
    /// It takes an open descriptor and no pointer.
    safe fn sync_file_range(file: BorrowedFd, start: i64, len: i64, flags: c_uint) -> c_int;
}

/// Sets storage aside. A file system that cannot do so is no error; a full one is.
pub(crate) fn allocate(file: &File, start: u64, len: u64) -> io::Result<()> {
    let len = len.min(i64::MAX as u64);
    match rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, start, len) {
        Err(error @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(error.into()),
        _ => Ok(()),
    }
}

/// Only advice: a failure to write shows when the file is synced. No length means to the end.
pub(crate) fn start_write_back(file: &File, start: u64, len: u64) {
    let (start, len) = (start.cast_signed(), len.cast_signed());
    sync_file_range(file.as_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE);
}

/// Opens a file for writes that go past the system's cache, if that is possible.
pub(crate) fn open_direct(path: &Path) -> Option<File> {
    File::options().write(true).custom_flags(libc::O_DIRECT).open(path).ok()
}

/// Whether `file` lies on NFS, whose clients may write back whole pages of which they changed a part.
pub(crate) fn is_on_nfs(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type == NFS_SUPER_MAGIC)
}

/// An error if `ulimit -f` keeps this process from writing a file of `len` bytes.
pub(crate) fn check_size_limit(len: u64) -> io::Result<()> {
    match rustix::process::getrlimit(Resource::Fsize).current {
        Some(limit) if len > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// Takes a shared `flock` without waiting, as other HDF5 programs do to read a file.
pub(crate) fn lock_shared(file: &File) -> io::Result<()> {
    Ok(rustix::fs::flock(file, FlockOperation::NonBlockingLockShared)?)
}

/// Gives up any `flock`.
pub(crate) fn unlock(file: &File) {
    let _ = rustix::fs::flock(file, FlockOperation::NonBlockingUnlock);
}

/// Takes a write lock on one byte, without waiting. It belongs to the open file and not to the
/// process, so it also keeps out other threads, and closing another descriptor does not drop it.
pub(crate) fn lock_byte(file: &File, offset: i64) -> io::Result<()> {
    set_byte_lock(file, libc::F_WRLCK, offset).map_err(|error| match error.raw_os_error() {
        // POSIX allows either code for a lock that is held.
        Some(libc::EACCES) => io::ErrorKind::WouldBlock.into(),
        _ => error,
    })
}

/// Whether another holds the lock that was asked for. Any other failure means that the file system
/// has no locks: `ENOLCK` on NFS, 524 on Cray DVS.
pub(crate) fn is_refused(lock: &io::Result<()>) -> bool {
    lock.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Closing the file is not enough while a child that has yet to `exec` shares it.
pub(crate) fn unlock_byte(file: &File, offset: i64) {
    let _ = set_byte_lock(file, libc::F_UNLCK, offset);
}

/// `rustix` has only the locks that belong to a process.
fn set_byte_lock(file: &File, kind: c_int, offset: i64) -> io::Result<()> {
    let lock = libc::flock { l_type: kind as _, l_whence: 0, l_start: offset, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and the call only reads `lock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether any lock covers the first byte, including one that was taken through `file`.
pub(crate) fn is_first_byte_locked(file: &File) -> io::Result<bool> {
    let lock = Flock { length: 1, ..FlockType::WriteLock.into() };
    Ok(rustix::process::fcntl_getlk(file, &lock)?.is_some())
}

/// Whether the process with this id, in our own namespace, has exited.
pub(crate) fn has_exited(process: u32) -> bool {
    // In a container, an orphan may stay a zombie for good.
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let id = process.try_into().ok().and_then(Pid::from_raw);
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
        || id.is_some_and(|id| rustix::process::test_kill_process(id) == Err(Errno::SRCH))
}
