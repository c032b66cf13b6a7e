//! Adding to a file in place, so that an append is in it whole or not at all.
//!
//! While an append is under way, the file ends in a journal that gives its length before that append.
//! The proof is thus in the file itself: a backup that is copied over it has none, and is never cut.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Result, ensure};
use crate::fs::journal;
use crate::fs::lock::{self, WriterLock};

/// Rank 0's part in adding to an existing file.
pub(super) struct Appender {
    lock: WriterLock,
    file: File,
    /// The length that the file has if nobody else has written to it.
    expected_len: Cell<u64>,
}

impl Appender {
    /// Locks the file, and cuts off any append that a killed job left incomplete.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let lock = WriterLock::acquire(path, true)?;
        let file = File::options().read(true).write(true).open(path)?;
        if let Some(len) = journal::committed_len(&file)? {
            lock.announce_flushed(len)?;
            journal::recover(&file)?;
        }
        let len = file.metadata()?.len();
        Ok(Self { lock, file, expected_len: len.into() })
    }

    /// An error if another program has ignored the lock, or could not see it.
    fn check(&self) -> Result<()> {
        self.lock.check()?;
        let (len, expected) = (self.file.metadata()?.len(), self.expected_len.get());
        // It may seem shorter, while the writes of other nodes are in their caches.
        ensure!(
            len <= expected,
            Io,
            "another program has made it {len} bytes long, not {expected}"
        );
        Ok(())
    }

    /// Announces an append that takes the file from `len` to `new_len` bytes.
    pub(super) fn begin(&self, len: u64, new_len: u64) -> Result<()> {
        self.check()?;
        let begun = journal::begin_append(&self.file, len, new_len);
        self.expected_len.set(begun.inspect_err(|_| drop(self.file.set_len(len)))?);
        Ok(())
    }

    /// Makes the file `len` bytes long, which removes the journal.
    pub(super) fn end(&self, len: u64) -> Result<()> {
        self.check()?;
        self.file.set_len(len)?;
        self.expected_len.set(len);
        Ok(())
    }

    /// Lets readers have the first `len` bytes, which all ranks have synced.
    pub(super) fn announce_flushed(&self, len: u64) -> Result<()> {
        self.check().and_then(|()| self.lock.announce_flushed(len))
    }
}

/// How many bytes of `file`, which is open at `path`, are complete and will not change.
pub(super) fn readable_len(path: &Path, file: &File) -> Result<u64> {
    let inode = file.metadata()?.ino();
    let look = || -> Result<u64> {
        let flushed = lock::holder(path)?.filter(|writer| writer.inode == inode);
        let whole = journal::committed_len(file)?.unwrap_or(file.metadata()?.len());
        Ok(flushed.map_or(whole, |writer| writer.flushed_len.min(whole)))
    };
    // A writer may begin between the look at the lock and the look at the file.
    let mut len = look()?;
    loop {
        match look()? {
            again if again == len => return Ok(len),
            again => len = again,
        }
    }
}
