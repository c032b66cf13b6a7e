//! The temporary files that killed jobs leave.
//!
//! While a new file holds nothing that was flushed, its writer names it in `NAME.h5mpi-new`, and
//! keeps a lock on that. The next job that creates `NAME` and gets the lock knows that the writer has
//! died, and removes the file. It needs no listing of the directory, which may be large.

#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::names::{leads_to, resolve, short_stem, sidecar};
use super::system;
use crate::error::{Error, ErrorKind};

/// Says that a temporary file may be removed if this process dies. Dropping it takes that back.
pub(super) struct Disposable {
    path: PathBuf,
    file: File,
}

impl Disposable {
    /// Also removes what a dead job has left. There is none while another job is creating `target`,
    /// or if the file system has no locks.
    pub(super) fn mark(target: &Path, temporary: &Path) -> Option<Self> {
        let (path, mut options) = (sidecar(target, ".h5mpi-new"), File::options());
        options.read(true).write(true).create(true);
        let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path).ok()?;
        let locked = system::lock_byte(&file, 0);
        let (mut old, name) = (String::new(), temporary.file_name()?.to_str()?);
        (&file).take(512).read_to_string(&mut old).ok()?;
        let is_ours = old.is_empty() || is_temporary_name(&old, target);
        if system::is_refused(&locked) || !is_ours || !leads_to(&path, &file) {
            return None;
        }
        let mark = Self { path, file };
        locked.ok()?;
        if !old.is_empty() {
            if old != name {
                let _ = fs::remove_file(target.with_file_name(old));
            }
            mark.file.set_len(0).ok()?;
        }
        mark.file.write_all_at(name.as_bytes(), 0).ok().map(|()| mark)
    }
}

impl Drop for Disposable {
    fn drop(&mut self) {
        if leads_to(&self.path, &self.file) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The name of a temporary file for `target`.
pub(super) fn temporary_name(target: &Path, attempt: usize) -> String {
    format!("{}.{}-{attempt}.partial", stem(target), std::process::id())
}

fn is_temporary_name(name: &str, target: &Path) -> bool {
    let numbers = || name.strip_prefix(&stem(target))?.strip_prefix('.')?.strip_suffix(".partial");
    let numbers = numbers().and_then(|numbers| numbers.split_once('-'));
    numbers.is_some_and(|pair| <[_; 2]>::from(pair).iter().all(|text| text.parse::<u64>().is_ok()))
}

fn stem(target: &Path) -> String {
    short_stem(target.file_name().unwrap_or_default().as_encoded_bytes())
}

/// If `error` says that `target` does not exist, points to the newest temporary file for it.
pub(crate) fn mention(error: Error, target: &Path) -> Error {
    let newest = || {
        let target = resolve(target).ok()?;
        let entries = fs::read_dir(target.parent()?).ok()?.flatten();
        let ours = entries
            .filter(|entry| is_temporary_name(&entry.file_name().to_string_lossy(), &target));
        ours.max_by_key(|entry| entry.metadata().and_then(|file| file.modified()).ok())
    };
    match (error.kind() == ErrorKind::NotFound).then(newest).flatten() {
        Some(entry) => error.within(format_args!(
            "a job began it as {}, which has what was flushed, but has not closed it",
            entry.path().display()
        )),
        None => error,
    }
}
