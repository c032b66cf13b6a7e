//! Calls on files that the standard library lacks.

pub(crate) use calls::*;

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod calls {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::{fs, io};

    /// Sets storage aside. A file system that cannot do so is no error; a full one is.
    pub(crate) fn allocate(file: &fs::File, start: u64, len: u64) -> io::Result<()> {
        let (mode, len) = (libc::FALLOC_FL_KEEP_SIZE, len.try_into().unwrap_or(i64::MAX));
        // SAFETY: the call takes an open file and numbers.
        let failed = unsafe { libc::fallocate(file.as_raw_fd(), mode, start as i64, len) } != 0;
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG) if failed => Err(error),
            _ => Ok(()),
        }
    }

    /// Only advice: a failure to write shows when the file is synced. No length means to the end.
    pub(crate) fn start_write_back(file: &fs::File, start: u64, len: u64) {
        let (start, len) = (start.cast_signed(), len.cast_signed());
        // SAFETY: the call takes an open file and numbers.
        unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
    }

    /// The device and the inode, by which HDF5 tells files apart.
    pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
        fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
    }

    /// An error if `ulimit -f` keeps this process from writing a file of `len` bytes.
    pub(crate) fn check_size_limit(len: u64) -> io::Result<()> {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: there is a place for the answer.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if len <= limit.rlim_cur { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
    }
}

/// Elsewhere a full disk shows when it is written to.
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod calls {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    use std::path::Path;
    use std::{fs, io};

    pub(crate) fn allocate(_: &fs::File, _: u64, _: u64) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn start_write_back(_: &fs::File, _: u64, _: u64) {}

    pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Some((0, hasher.hash_one(fs::canonicalize(path).ok()?)))
    }

    pub(crate) fn check_size_limit(_: u64) -> io::Result<()> {
        Ok(())
    }
}
