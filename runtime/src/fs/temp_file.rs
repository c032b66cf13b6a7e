//! A new file that replaces the old one only when it is complete.

#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::names::{resolve, short_stem};
use super::{lock, permissions};
use crate::error::{Error, Result, ensure, error};

/// A file under a temporary name beside its target. In a parallel job one rank holds it.
pub(crate) struct TempFile {
    path: PathBuf,
    target: PathBuf,
    settled: bool,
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
        let name = (target.file_name())
            .filter(|name| target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()))
            .ok_or_else(|| error!(Input, "the path does not end in a file name"))?;
        lock::check_no_writer(&target)?;
        let (stem, process) = (short_stem(name.as_encoded_bytes()), std::process::id());
        // A private file stays private, also while it is being replaced.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut attempt = 0;
        let (path, file) = loop {
            let path = target.with_file_name(format!("{stem}.{process}-{attempt}.partial"));
            match File::options().write(true).create_new(true).mode(mode).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                file => break (path, file?),
            }
        };
        if old.is_some() {
            permissions::copy(&target, &file).inspect_err(|_| drop(fs::remove_file(&path)))?;
        }
        Ok(Self { path, target, settled: false })
    }

    /// Where to write.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Flushes the file to storage and renames it. Every writer must have closed it, and those on
    /// other nodes must have flushed their own part.
    pub(crate) fn publish(self) -> Result<()> {
        self.publish_after(|path| File::open(path)?.sync_all())
    }

    /// Renames the file once `sync` has seen to it that it is in storage.
    pub(crate) fn publish_after(
        mut self,
        sync: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        self.settled = true;
        let replace = || {
            sync(&self.path)?;
            lock::check_no_writer(&self.target)?;
            Ok::<_, Error>(fs::rename(&self.path, &self.target)?)
        };
        replace().map_err(|error| {
            let (path, target) = (self.path.display(), self.target.display());
            error.within(format_args!("cannot put {path} in the place of {target}"))
        })?;
        // This makes the new name last. Some file systems refuse, and the data is safe regardless.
        if let Some(Ok(directory)) = self.target.parent().map(File::open) {
            let _ = directory.sync_all();
        }
        Ok(())
    }

    /// Removes a file that holds nothing of the user's.
    pub(crate) fn discard(mut self) {
        self.settled = true;
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !self.settled {
            let (path, target) = (self.path.display(), self.target.display());
            let line = format!("h5mpi: {target} was not closed; what was written is in {path}\n");
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}
