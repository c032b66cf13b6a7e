//! A new file that replaces the old one only when it is complete.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, ensure, error};

/// Leaves room for the suffix within the usual limit of 255 bytes on a file's name.
const MAX_STEM_CHARS: usize = 50;

/// A file under a temporary name beside its target. In a parallel job one rank holds it.
pub(crate) struct TempFile {
    path: PathBuf,
    target: PathBuf,
    settled: bool,
}

impl TempFile {
    /// Creates the draft, empty. Whatever is at `target` stays as it is.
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
        let stem: String = name.to_string_lossy().chars().take(MAX_STEM_CHARS).collect();
        let mut attempt = 0;
        let (path, file) = loop {
            let path =
                target.with_file_name(format!("{stem}.{}-{attempt}.partial", std::process::id()));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                file => break (path, file?),
            }
        };
        // A private file stays private, also while it is being replaced.
        #[cfg(unix)]
        if let Some(old) = old {
            use std::os::unix::fs::PermissionsExt;
            file.set_permissions(fs::Permissions::from_mode(
                old.permissions().mode() & 0o777 | 0o600,
            ))?;
        }
        Ok(Self { path, target, settled: false })
    }

    /// Where to write.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Flushes the draft to storage and renames it. Every writer must have closed it, and those on
    /// other nodes must have flushed their own part.
    pub(crate) fn publish(self) -> Result<()> {
        self.publish_after(|path| File::open(path)?.sync_all())
    }

    /// Renames the draft once `sync` has seen to it that it is in storage.
    pub(crate) fn publish_after(
        mut self,
        sync: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        self.settled = true;
        let replace = || {
            sync(&self.path)?;
            fs::rename(&self.path, &self.target)
        };
        replace().map_err(|error| {
            let (path, target) = (self.path.display(), self.target.display());
            Error::from(error).within(format_args!("cannot put {path} in the place of {target}"))
        })?;
        // This makes the new name last. Some file systems refuse, and the data is safe regardless.
        if let Some(Ok(directory)) = self.target.parent().map(File::open) {
            let _ = directory.sync_all();
        }
        Ok(())
    }

    /// Removes a draft that holds nothing of the user's.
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
