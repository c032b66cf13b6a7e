//! A new file that replaces the old one only when it is complete.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::leftovers::{Disposable, temporary_name};
use super::names::resolve;
use super::{lock, permissions};
use crate::error::{Result, ensure, error};
use crate::exit;

/// A file under a temporary name beside its target. In a parallel job one rank holds it.
///
/// If it is dropped, the file stays, and the process says so as it exits, with a failure.
pub(crate) struct TempFile {
    path: PathBuf,
    target: PathBuf,
    disposable: Cell<Option<Disposable>>,
}

impl TempFile {
    /// Creates the file, empty. Whatever is at `target` stays as it is, and must have no writer.
    pub(crate) fn begin(target: &Path) -> Result<Self> {
        Self::create(target)
            .map_err(|error| error.within(format_args!("cannot create {}", target.display())))
    }

    fn create(target: &Path) -> Result<Self> {
        let target = resolve(target)?;
        let old = fs::metadata(&target).ok();
        ensure!(
            old.as_ref().is_none_or(fs::Metadata::is_file),
            Input,
            "it exists and is not a regular file"
        );
        // A rename would not ask.
        ensure!(
            old.as_ref().is_none_or(|old| !old.permissions().readonly()),
            Io,
            "it exists and is write-protected"
        );
        (target.file_name())
            .filter(|name| target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()))
            .ok_or_else(|| error!(Input, "the path does not end in a file name"))?;
        lock::check_no_writer(&target)?;
        // A private file stays private, also while it is being replaced.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut attempt = 0;
        let (path, file) = loop {
            let path = target.with_file_name(temporary_name(&target, attempt));
            match File::options().write(true).create_new(true).mode(mode).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                file => break (path, file?),
            }
        };
        if old.is_some() {
            permissions::copy(&target, &file).inspect_err(|_| drop(fs::remove_file(&path)))?;
        }
        let this = Self { disposable: Disposable::mark(&target, &path).into(), path, target };
        exit::fail_at_exit(this.not_closed());
        Ok(this)
    }

    /// Where to write.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Must come before the file is first flushed. From now on it outlasts a crash, and no later job
    /// removes it.
    pub(crate) fn protect(&self) {
        if self.disposable.take().is_some() {
            sync_directory(&self.path);
        }
    }

    /// Renames the file, which every writer must have put in storage.
    pub(crate) fn publish(self) -> Result<()> {
        self.take_name(|path, target| {
            lock::check_no_writer(target)?;
            Ok(fs::rename(path, target)?)
        })
    }

    /// [`publish`](Self::publish) that leaves it to a thread to free the storage of the earlier file.
    /// The system does that at the file's last close, and can take long.
    pub(crate) fn publish_without_waiting(self) -> Result<()> {
        let earlier = File::open(&self.target);
        self.publish()?;
        if let Ok(earlier) = earlier {
            let _ = std::thread::Builder::new().spawn(move || drop(earlier));
        }
        Ok(())
    }

    /// Renames a file that is in storage, or removes it if another has taken its name meanwhile.
    pub(crate) fn publish_unless_taken(self) -> Result<()> {
        self.take_name(|path, target| match fs::hard_link(path, target) {
            // Some file systems have no hard links.
            Err(_) if !target.exists() => Ok(fs::rename(path, target)?),
            _ => Ok(fs::remove_file(path)?),
        })
    }

    fn take_name(self, rename: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<()> {
        exit::cancel_failure(&self.not_closed());
        let Self { path, target, disposable } = self;
        rename(&path, &target).map_err(|error| {
            let (path, target) = (path.display(), target.display());
            error.within(format_args!("cannot put {path} in the place of {target}"))
        })?;
        drop(disposable);
        sync_directory(&target);
        Ok(())
    }

    /// Leaves the file under its temporary name, after an error that the user has been given.
    pub(crate) fn keep(self) {
        exit::cancel_failure(&self.not_closed());
        exit::report(self.not_closed());
    }

    /// Removes the file.
    pub(crate) fn discard(self) {
        exit::cancel_failure(&self.not_closed());
        let _ = fs::remove_file(&self.path);
    }

    fn not_closed(&self) -> String {
        let (target, path) = (self.target.display(), self.path.display());
        format!("{target} was not closed; what was written is in {path}")
    }
}

/// Makes the names beside `path` last. Some file systems refuse, and the data is safe regardless.
fn sync_directory(path: &Path) {
    if let Some(Ok(directory)) = path.parent().map(File::open) {
        let _ = directory.sync_all();
    }
}
