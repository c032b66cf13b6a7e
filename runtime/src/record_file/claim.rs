//! One job at a time adds to a file, and nobody reads an append that is not complete.
//!
//! The writer keeps a note beside the file, which says how much of it is whole. Creating the note
//! shuts out other writers on any file system. A lock on it only tells whether its job still runs.
//! The file itself is never locked: MPI-IO locks it too on NFS, and would wait for us.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::comm::io::try_lock;
use crate::error::{Error, Result, ensure, error};
use crate::fs::temp_file::resolve;

const HEADING: &str = "h5mpi: inode, bytes flushed, appended and being appended:";
/// How often a writer waits a millisecond for readers to let go of the note.
const MOST_TRIES: usize = 5000;

/// The right to add to a file. In a parallel job one rank holds it.
pub(super) struct Claim {
    target: PathBuf,
    path: PathBuf,
    file: File,
    note: Cell<Note>,
}

#[derive(Clone, Copy)]
struct Note {
    inode: u64,
    /// Readers on other nodes see this much.
    flushed: u64,
    /// The end of the last append that was completed.
    whole: u64,
    /// The end of the append under way, or else `whole`.
    reserved: u64,
}

/// Another job's note, and our lock on it, which succeeds if that job has ended.
struct Found {
    file: File,
    note: Option<Note>,
    lock: io::Result<()>,
}

impl Claim {
    pub(super) fn take(target: &Path) -> Result<Self> {
        let target = resolve(target)?;
        ensure!(fs::metadata(&target)?.is_file(), Input, "it is not a regular file");
        let path = note_path(&target);
        let file = loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => settle(&target)?,
                Err(error) => return Err(at(&path, error)),
                // Until it is locked, another job may take the note for one that was left behind.
                Ok(file) if is_held(&try_lock(&file, libc::LOCK_EX)) => {}
                Ok(file) if !names(&path, &file) => {}
                Ok(file) => break file,
            }
        };
        let note = Note { inode: 0, flushed: 0, whole: 0, reserved: 0 }.into();
        let claim = Self { target, path, file, note };
        let data = fs::metadata(&claim.target)?;
        // Whoever may read the file must read the note. Some file systems have no permissions.
        let _ = fchown(&claim.file, None, Some(data.gid()));
        let _ = claim.file.set_permissions(data.permissions());
        let (inode, len) = (data.ino(), data.len());
        claim.write(Note { inode, flushed: len, whole: len, reserved: len })?;
        Ok(claim)
    }

    /// An error if another program has ignored the claim, or could not see its lock.
    pub(super) fn check(&self) -> Result<()> {
        let (Note { inode, reserved, .. }, data) = (self.note.get(), fs::metadata(&self.target));
        let Some(len) = data.ok().filter(|data| data.ino() == inode).map(|data| data.len()) else {
            return Err(error!(Io, "it was replaced or removed while it was open for writing"));
        };
        ensure!(names(&self.path, &self.file), Io, "another job has taken over the writing of it");
        // It may seem shorter, while the writes of other nodes are in their caches.
        ensure!(
            len <= reserved,
            Io,
            "another program has made it {len} bytes long, not {reserved}"
        );
        Ok(())
    }

    /// Announces an append that will make the file `len` bytes long.
    pub(super) fn reserve(&self, len: usize) -> Result<()> {
        self.check()?;
        self.write(Note { reserved: len as u64, ..self.note.get() })
    }

    /// Declares that the file is `len` bytes long, all whole.
    pub(super) fn commit(&self, len: usize) -> Result<()> {
        self.write(Note { whole: len as u64, reserved: len as u64, ..self.note.get() })
    }

    /// Declares that all that is whole is in storage. The note must be too: one that a crash had
    /// left as it was during the last append would have that append cut off.
    pub(super) fn flush(&self) -> Result<()> {
        self.check()?;
        let note = self.note.get();
        if note.flushed < note.whole {
            self.write(Note { flushed: note.whole, ..note })?;
            self.file.sync_data().map_err(|error| at(&self.path, error))?;
        }
        Ok(())
    }

    fn write(&self, note: Note) -> Result<()> {
        let Note { inode, flushed, whole, reserved } = note;
        let line = format!("{HEADING} {inode:20} {flushed:20} {whole:20} {reserved:20}\n");
        self.file.write_all_at(line.as_bytes(), 0).map_err(|error| at(&self.path, error))?;
        self.note.set(note);
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A failed append that could not be cut off is left for the next writer.
        let Note { whole, reserved, .. } = self.note.get();
        if whole == reserved && names(&self.path, &self.file) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Refuses a file that a job is adding to. If that job has ended, cuts off any append that it left
/// half done, and removes its note.
pub(super) fn settle(target: &Path) -> Result<()> {
    let target = resolve(target)?;
    let path = note_path(&target);
    let mut tries = 0;
    let found = loop {
        let Some(found) = Found::at(&path, libc::LOCK_EX)? else { return Ok(()) };
        // A lock that can be shared is only that of a reader, who soon lets go.
        let is_read = is_held(&found.lock) && try_lock(&found.file, libc::LOCK_SH).is_ok();
        if !is_read || tries == MOST_TRIES {
            break found;
        }
        drop(found);
        tries += 1;
        std::thread::sleep(Duration::from_millis(1));
    };
    ensure!(!is_held(&found.lock), Io, "it is already open for writing, in this job or another");
    let data = fs::metadata(&target).ok();
    let cut = found.note.zip(data).and_then(|(note, data)| note.torn_at(&data));
    if let Err(error) = found.lock {
        let first = cut.map_or(String::new(), |len| format!("cut the file to {len} bytes and "));
        return Err(error!(
            Io,
            "it is already open for writing, unless that job was killed, which only a lock could \
             tell ({error}): if so, {first}remove {}",
            path.display()
        ));
    }
    if names(&path, &found.file) {
        if let Some(len) = cut {
            let file = File::options().write(true).open(&target)?;
            file.set_len(len).and_then(|()| file.sync_all())?;
        }
        fs::remove_file(&path).map_err(|error| at(&path, error))?;
    }
    Ok(())
}

/// How many bytes of `file`, which is open at `target`, are complete and will not change.
pub(super) fn whole_len(target: &Path, file: &File) -> Result<u64> {
    let path = note_path(&resolve(target)?);
    let look = || {
        let (found, data) = (Found::at(&path, libc::LOCK_SH)?, file.metadata()?);
        Ok::<_, Error>(match found {
            Some(Found { note: Some(note), lock, .. }) if note.inode == data.ino() => match lock {
                Ok(()) => note.torn_at(&data).unwrap_or(data.len()),
                Err(_) => note.flushed,
            },
            _ => data.len(),
        })
    };
    // A writer may begin between the look at the note and the look at the file.
    let mut len = look()?;
    while std::mem::replace(&mut len, look()?) != len {}
    Ok(len)
}

/// Whether `path` still leads to `file`.
pub(super) fn names(path: &Path, file: &File) -> bool {
    let [named, open] = [fs::metadata(path), file.metadata()]
        .map(|data| data.ok().map(|data| (data.dev(), data.ino())));
    named.is_some() && named == open
}

impl Found {
    fn at(path: &Path, kind: i32) -> Result<Option<Self>> {
        let mut options = File::options();
        options.read(true).write(kind == libc::LOCK_EX);
        let file = match options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            // The name is too long to have a note, or the path is bad, which the caller will find.
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::ENAMETOOLONG | libc::ENOTDIR)) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(at(path, error)),
        };
        let (lock, mut text) = (try_lock(&file, kind), Vec::new());
        (&file).take(256).read_to_end(&mut text).map_err(|error| at(path, error))?;
        let note = Note::parse(&String::from_utf8_lossy(&text));
        ensure!(
            note.is_some() || text.is_empty(),
            Exists,
            "{} is in the way of h5mpi's own note: rename it",
            path.display()
        );
        Ok(Some(Self { file, note, lock }))
    }
}

impl Note {
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.strip_prefix(HEADING)?.split_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        Some(Self { inode: next()?, flushed: next()?, whole: next()?, reserved: next()? })
    }

    /// Where the append starts that the file ends in, if that was not completed.
    fn torn_at(&self, data: &fs::Metadata) -> Option<u64> {
        let is_torn = self.whole < data.len() && data.len() <= self.reserved;
        (data.ino() == self.inode && is_torn).then_some(self.whole)
    }
}

fn note_path(target: &Path) -> PathBuf {
    let mut path = target.as_os_str().to_owned();
    path.push(".appending");
    path.into()
}

fn is_held(lock: &io::Result<()>) -> bool {
    lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn at(path: &Path, error: io::Error) -> Error {
    Error::from(error).within(path.display())
}
