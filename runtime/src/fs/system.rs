//! System calls on files that the standard library lacks.
//!
//! Where a system has no such call, advice is dropped, and a full disk shows when it is written to.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::Path;

fn check(code: c_int) -> io::Result<()> {
    if code < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Sets storage aside. A file system that cannot do so is no error; a full one is.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn allocate(file: &File, start: u64, len: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let (start, len) = (start.cast_signed(), len.try_into().unwrap_or(i64::MAX));
        let mode = libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the descriptor is open, and the call takes no pointer.
        if let Err(error) = check(unsafe { libc::fallocate(file.as_raw_fd(), mode, start, len) })
            && matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG))
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Only advice: a failure to write shows when the file is synced. No length means to the end.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn start_write_back(file: &File, start: u64, len: u64) {
    #[cfg(target_os = "linux")]
    {
        let (start, len) = (start.cast_signed(), len.cast_signed());
        // SAFETY: the descriptor is open, and the call takes no pointer.
        unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

/// Opens a file for writes that go past the system's cache, if that is possible.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn open_direct(path: &Path) -> Option<File> {
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::fs::OpenOptionsExt;
        File::options().write(true).custom_flags(libc::O_DIRECT).open(path).ok()
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Whether `file` lies on NFS, whose clients may write back whole pages of which they changed a part.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn is_on_nfs(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and `statfs` is a struct of numbers, live and writable.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut system) == 0
            && system.f_type as u32 == libc::NFS_SUPER_MAGIC as u32
    }
    #[cfg(not(target_os = "linux"))]
    false
}

/// One `pread` into bytes that need not be initialised. Gives how many it has filled.
pub(crate) fn read_at(file: &File, offset: u64, to: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    let (file, len) = (file.as_raw_fd(), to.len().min(1 << 30));
    // SAFETY: the call writes at most `len` bytes, which `to` has.
    let filled = unsafe { libc::pread(file, to.as_mut_ptr().cast(), len, offset.cast_signed()) };
    filled.try_into().map_err(|_| io::Error::last_os_error())
}

/// An error if `ulimit -f` keeps this process from writing a file of `len` bytes.
pub(crate) fn check_size_limit(len: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is live and writable.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if len <= limit.rlim_cur { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
}

/// `flock` without waiting.
pub(crate) fn flock(file: &File, operation: c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    check(unsafe { libc::flock(file.as_raw_fd(), operation | libc::LOCK_NB) })
}

/// Takes a write lock on one byte, without waiting. It belongs to the open file and not to the
/// process, so it also keeps out other threads, and closing another descriptor does not drop it.
pub(crate) fn lock_byte(file: &File, offset: i64) -> io::Result<()> {
    match byte_lock(file, libc::F_OFD_SETLK, libc::F_WRLCK as _, offset) {
        // POSIX allows either code for a lock that is held.
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
            Err(io::ErrorKind::WouldBlock.into())
        }
        result => result.map(drop),
    }
}

/// Closing the file is not enough while a child that has yet to `exec` shares it.
pub(crate) fn unlock_byte(file: &File, offset: i64) {
    let _ = byte_lock(file, libc::F_OFD_SETLK, libc::F_UNLCK as _, offset);
}

/// Whether any lock covers this byte, including one that was taken through `file`.
pub(crate) fn is_byte_locked(file: &File, offset: i64) -> io::Result<bool> {
    let found = byte_lock(file, libc::F_GETLK, libc::F_WRLCK as _, offset)?;
    Ok(found != libc::F_UNLCK as libc::c_short)
}

fn byte_lock(
    file: &File,
    command: c_int,
    kind: libc::c_short,
    offset: i64,
) -> io::Result<libc::c_short> {
    // SAFETY: `flock` is all integers, and it is live and writable during the call.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (kind, offset, 1);
        check(libc::fcntl(file.as_raw_fd(), command, &raw mut lock)).map(|()| lock.l_type)
    }
}

/// Whether the process with this id, in our own namespace, has exited.
pub(crate) fn has_exited(process: u32) -> bool {
    // In a container, an orphan may stay a zombie for good.
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    if status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n") {
        return true;
    }
    // SAFETY: signal 0 is never delivered, and the call takes no pointer.
    let result = check(unsafe { libc::kill(process.cast_signed(), 0) });
    result.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

/// Extended attributes. A file system without them has none to list.
#[cfg(target_os = "linux")]
pub(crate) mod xattr {
    use std::ffi::{CStr, CString};
    use std::os::unix::ffi::OsStrExt;

    use super::{AsRawFd, File, Path, check, io};

    /// Linux's limit on a value, and on the list of names.
    const MAX_BYTES: usize = 64 << 10;

    pub(crate) fn names(path: &Path) -> Vec<CString> {
        // SAFETY: `path` ends in a NUL, and the call writes at most `to.len()` bytes.
        let list = read(path, |path, to| unsafe {
            libc::listxattr(path.as_ptr(), to.as_mut_ptr().cast(), to.len())
        });
        let list = list.unwrap_or_default();
        let names = list.split_inclusive(|&byte| byte == 0);
        names.filter_map(|name| CString::from_vec_with_nul(name.into()).ok()).collect()
    }

    pub(crate) fn get(path: &Path, name: &CStr) -> Option<Vec<u8>> {
        // SAFETY: both strings end in a NUL, and the call writes at most `to.len()` bytes.
        read(path, |path, to| unsafe {
            libc::getxattr(path.as_ptr(), name.as_ptr(), to.as_mut_ptr().cast(), to.len())
        })
    }

    pub(crate) fn set(file: &File, name: &CStr, value: &[u8]) -> io::Result<()> {
        let (file, bytes) = (file.as_raw_fd(), value.as_ptr().cast());
        // SAFETY: `name` ends in a NUL, and the call reads `value.len()` bytes.
        check(unsafe { libc::fsetxattr(file, name.as_ptr(), bytes, value.len(), 0) })
    }

    pub(crate) fn remove(file: &File, name: &CStr) {
        // SAFETY: `name` ends in a NUL.
        unsafe { libc::fremovexattr(file.as_raw_fd(), name.as_ptr()) };
    }

    fn read(path: &Path, call: impl Fn(&CStr, &mut [u8]) -> isize) -> Option<Vec<u8>> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // Asking for the length first spares most files the buffer.
        let mut bytes = vec![0; if call(&path, &mut []) > 0 { MAX_BYTES } else { 0 }];
        let len = call(&path, &mut bytes).try_into().ok()?;
        bytes.truncate(len);
        Some(bytes)
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) mod xattr {
    use std::ffi::{CStr, CString};

    use super::{File, Path, io};

    pub(crate) fn names(_: &Path) -> Vec<CString> {
        Vec::new()
    }

    pub(crate) fn get(_: &Path, _: &CStr) -> Option<Vec<u8>> {
        None
    }

    pub(crate) fn set(_: &File, _: &CStr, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn remove(_: &File, _: &CStr) {}
}
