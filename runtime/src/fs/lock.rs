//! One writer at a time, for HDF5 files and record files alike.
//!
//! The writer of `NAME` creates `NAME.h5mpi-lock`, which keeps others out on any file system. An
//! `fcntl` lock on that file tells whether the writer is still alive: on GPFS these span the
//! cluster, where `flock` holds on one node only. The lock cannot be on the data file, because
//! MPI-IO locks that too on NFS, and would wait for us. Readers take no lock, so they never stop a
//! writer.

#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::names::{leads_to, resolve, sidecar};
use super::permissions;
use super::system::{self, is_refused};
use crate::error::{Error, Result, ensure, error};

const SUFFIX: &str = ".h5mpi-lock";
/// A byte of the data file that no transfer reaches.
const LAST_BYTE: i64 = i64::MAX - 1;

/// The right to change a file in place, until it is dropped. In a parallel job one rank holds it.
pub(crate) struct WriterLock {
    target: PathBuf,
    /// Keeps the inode, so that no new file can be mistaken for this one.
    data: File,
    path: PathBuf,
    file: File,
    holder: Holder,
}

/// A writer, as its lock file describes it.
#[derive(Clone, Default)]
pub(crate) struct Holder {
    /// The inode of the file that it writes.
    pub(crate) inode: u64,
    /// The length up to which that file is in storage. Only record files keep it current.
    pub(crate) flushed_len: u64,
    process: u32,
    /// The boot and the namespace within which `process` has its meaning.
    process_scope: String,
    host: String,
}

impl WriterLock {
    /// Locks an existing file, or fails at once if it has a writer. The lock of a writer that has
    /// died is taken over.
    pub(crate) fn acquire(target: &Path, uses_mpi_io: bool) -> Result<Self> {
        let target = resolve(target)?;
        ensure!(
            fs::metadata(&target)?.is_file(),
            Input,
            "it is a directory, or not a regular file"
        );
        let data = File::options().read(true).write(true).open(&target)?;
        let path = sidecar(&target, SUFFIX);
        let file = loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => remove_stale(&path)?,
                Err(error) => return Err(at(&path, error)),
                // Until it is locked, another job may take it for a stale one and remove it.
                Ok(file) if is_refused(&system::lock_byte(&file, 0)) => {}
                Ok(file) if !leads_to(&path, &file) => {}
                Ok(file) => break file,
            }
        };
        let mut lock = Self { target, data, path, file, holder: Holder::this_process() };
        // Whoever may write the file must be able to take over. Some file systems have no modes.
        let _ = permissions::copy(&lock.target, &lock.file);
        lock.lock_data_file(uses_mpi_io)?;
        let metadata = lock.data.metadata()?;
        lock.holder.inode = metadata.ino();
        lock.announce_flushed(metadata.len())?;
        lock.check().map(|()| lock)
    }

    /// Keeps out the writers that do not find our lock file.
    fn lock_data_file(&self, uses_mpi_io: bool) -> Result<()> {
        // Other HDF5 programs take a shared `flock` to read, and an exclusive one to write.
        let shared = system::lock_shared(&self.data);
        ensure!(!is_refused(&shared), Locked, "it is already open for writing, in another program");
        if matches!(system::is_first_byte_locked(&self.data), Ok(false)) {
            // This one is for a writer that comes by a hard link.
            let is_taken = is_refused(&system::lock_byte(&self.data, LAST_BYTE));
            ensure!(!is_taken, Locked, "it is already open for writing, under another name");
        } else if uses_mpi_io {
            // Here `flock` is a byte-range lock, as on NFS, and MPI-IO would wait for it.
            system::unlock(&self.data);
        }
        Ok(())
    }

    /// An error if what is written now would be lost: another program has ignored the lock, or
    /// could not see it.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            leads_to(&self.target, &self.data),
            Io,
            "it was replaced or removed while it was open for writing"
        );
        ensure!(
            leads_to(&self.path, &self.file),
            Io,
            "another job has taken over the writing of it"
        );
        Ok(())
    }

    /// Tells readers that the first `len` bytes are in storage.
    pub(crate) fn announce_flushed(&self, len: u64) -> Result<()> {
        let Holder { inode, process, process_scope, host, .. } = &self.holder;
        let line = format!("h5mpi {inode} {len:020} {process} {process_scope} {host}\n");
        self.file.write_all_at(line.as_bytes(), 0).map_err(|error| at(&self.path, error))
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        system::unlock(&self.data);
        system::unlock_byte(&self.data, LAST_BYTE);
        if leads_to(&self.path, &self.file) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The writer of `target`, unless there is none or it is known to have died.
pub(crate) fn holder(target: &Path) -> Result<Option<Holder>> {
    let Some((file, holder)) = open(&sidecar(&resolve(target)?, SUFFIX), false)? else {
        return Ok(None);
    };
    let is_alive = system::is_first_byte_locked(&file).unwrap_or_else(|_| !holder.has_died());
    Ok(is_alive.then_some(holder))
}

/// An error if `target` has a writer, whose work would be lost if the file were replaced.
pub(crate) fn check_no_writer(target: &Path) -> Result<()> {
    // A lock whose file was removed protects nothing.
    let inode = fs::metadata(target).map(|file| file.ino());
    match inode {
        Ok(inode) if holder(target)?.is_none_or(|holder| holder.inode == inode) => {
            remove_stale(&sidecar(target, SUFFIX))
        }
        _ => Ok(()),
    }
}

/// Removes the lock file at `path` if its writer has died, and is an error if it may be alive.
fn remove_stale(path: &Path) -> Result<()> {
    let Some((file, holder)) = open(path, true)? else { return Ok(()) };
    // Holding its lock keeps two jobs from both removing it, the second after the first made anew.
    match system::lock_byte(&file, 0) {
        refused if is_refused(&refused) => {
            return Err(error!(Locked, "it is already open for writing{}", holder.name()));
        }
        Err(cause) if !holder.has_died() => {
            return Err(error!(
                Locked,
                "it is already open for writing{}, and the file system has no locks to tell \
                 whether that job still runs ({cause}): if it has ended, remove {}",
                holder.name(),
                path.display()
            ));
        }
        _ => {}
    }
    if leads_to(path, &file) {
        fs::remove_file(path).map_err(|error| at(path, error))?;
    }
    Ok(())
}

fn open(path: &Path, writable: bool) -> Result<Option<(File, Holder)>> {
    let mut options = File::options();
    options.read(true).write(writable).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = match options.open(path) {
        Ok(file) => file,
        Err(error) => {
            use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
            // The caller finds out what is wrong with a bad path.
            let is_absent = matches!(error.kind(), NotFound | NotADirectory | InvalidFilename);
            return if is_absent { Ok(None) } else { Err(at(path, error)) };
        }
    };
    let mut bytes = Vec::new();
    (&file).take(512).read_to_end(&mut bytes).map_err(|error| at(path, error))?;
    let holder = Holder::parse(&String::from_utf8_lossy(&bytes));
    // It is empty until its writer has described itself, and a crash can leave it full of zeros.
    ensure!(
        holder.is_some() || bytes.iter().all(|&byte| byte == 0),
        Exists,
        "{} is in the way of h5mpi's lock file: rename it",
        path.display()
    );
    Ok(Some((file, holder.unwrap_or_default())))
}

impl Holder {
    fn this_process() -> Self {
        let read = |name| fs::read_to_string(name).ok().map(|text| text.trim().to_owned());
        let scope = read("/proc/sys/kernel/random/boot_id")
            .zip(fs::metadata("/proc/self/ns/pid").ok())
            .map(|(boot, namespace)| format!("{boot}/{}", namespace.ino()));
        Self {
            process: std::process::id(),
            process_scope: scope.unwrap_or_else(|| "?".into()),
            host: read("/proc/sys/kernel/hostname").unwrap_or_else(|| "?".into()),
            ..Self::default()
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.strip_prefix("h5mpi ")?.trim_end().splitn(5, ' ');
        Some(Self {
            inode: words.next()?.parse().ok()?,
            flushed_len: words.next()?.parse().ok()?,
            process: words.next()?.parse().ok()?,
            process_scope: words.next()?.into(),
            host: words.next().unwrap_or_default().into(),
        })
    }

    /// Without locks, this can only be shown for a process on the same node.
    fn has_died(&self) -> bool {
        self.process_scope != "?"
            && self.process_scope == Self::this_process().process_scope
            && system::has_exited(self.process)
    }

    fn name(&self) -> String {
        match self.process {
            0 => String::new(),
            process => format!(", by process {process} on {}", self.host),
        }
    }
}

fn at(path: &Path, error: io::Error) -> Error {
    Error::from(error).within(path.display())
}
