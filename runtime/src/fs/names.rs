//! Where a path leads, and the names of the files that h5mpi keeps beside it.

#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Result, error};

/// The usual limit on a file's name.
const MAX_NAME_BYTES: usize = 255;

/// The absolute path that a write to `path` would reach, so that a symbolic link stays one.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(link) => path = path.with_file_name(link),
            Err(_) => return Ok(path),
        }
    }
    Err(error!(Io, "too many levels of symbolic links"))
}

/// `target` with `suffix` added. If that name would be too long, a hash replaces its end.
pub(crate) fn sidecar(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default().as_bytes();
    if name.len() + suffix.len() <= MAX_NAME_BYTES {
        return target.with_file_name(OsStr::from_bytes(&[name, suffix.as_bytes()].concat()));
    }
    // FNV-1a, because every build of h5mpi must arrive at the same name.
    let hash = (name.iter()).fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    target.with_file_name(format!("{}.{hash:016x}{suffix}", short_stem(name)))
}

/// The start of a name, at most 200 bytes, which leaves room for a suffix.
pub(crate) fn short_stem(name: &[u8]) -> String {
    String::from_utf8_lossy(name).chars().take(50).collect()
}

/// Whether `path` still leads to the open `file`.
pub(crate) fn leads_to(path: &Path, file: &File) -> bool {
    let [named, open] = [fs::metadata(path), file.metadata()]
        .map(|data| data.ok().map(|data| (data.dev(), data.ino())));
    named.is_some() && named == open
}
