//! How an append that a kill cut short is told from data.
//!
//! While an append is under way, the file ends in a mark that gives its length before that append.
//! The proof is thus in the file itself: a backup that is copied over it has no mark, and is never
//! cut.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::error::{Result, ensure};
use crate::fs::lock::{self, WriterLock};
use crate::fs::system::check_size_limit;

const MAGIC: &[u8; 29] = b"\x89h5mpi: incomplete append\r\n\x1a\n";
/// The magic, the mark's own offset and the length before the append.
const MARK_BYTES: usize = MAGIC.len() + 16;
/// The mark has a page to itself, since NFS may write all of a page that one node has changed.
const PAGE_BYTES: u64 = 64 << 10;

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
        let len = len_before_mark(&file)?;
        if len < file.metadata()?.len() {
            lock.announce_flushed(len)?;
            file.set_len(len).and_then(|()| file.sync_all())?;
        }
        Ok(Self { lock, file, expected_len: len.into() })
    }

    /// An error if another program has ignored the lock, or could not see it.
    pub(super) fn check(&self) -> Result<()> {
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

    /// Marks an append that takes the file from `len` to `new_len` bytes.
    pub(super) fn begin(&self, len: u64, new_len: u64) -> Result<()> {
        self.check()?;
        let offset = new_len.next_multiple_of(PAGE_BYTES);
        let end = offset + MARK_BYTES as u64;
        check_size_limit(end)?;
        self.expected_len.set(end);
        let mark = [&MAGIC[..], &offset.to_le_bytes(), &len.to_le_bytes()].concat();
        self.file
            .write_all_at(&mark, offset)
            .map_err(|error| self.end(len).err().unwrap_or(error.into()))
    }

    /// Makes the file `len` bytes long, which removes the mark.
    pub(super) fn end(&self, len: u64) -> Result<()> {
        self.check()?;
        self.file.set_len(len)?;
        self.expected_len.set(len);
        Ok(())
    }

    /// Lets readers have the first `len` bytes, which all ranks have synced.
    pub(super) fn flushed(&self, len: u64) -> Result<()> {
        self.check().and_then(|()| self.lock.announce_flushed(len))
    }
}

/// How many bytes of `file`, which is open at `path`, are complete and will not change.
pub(super) fn readable_len(path: &Path, file: &File) -> Result<u64> {
    let inode = file.metadata()?.ino();
    let look = || -> Result<u64> {
        let flushed = lock::holder(path)?.filter(|writer| writer.inode == inode);
        let whole = len_before_mark(file)?;
        Ok(flushed.map_or(whole, |writer| writer.flushed_len.min(whole)))
    };
    // A writer may begin between the look at the lock and the look at the file.
    let mut len = look()?;
    while std::mem::replace(&mut len, look()?) != len {}
    Ok(len)
}

/// The length of the file, less any incomplete append.
fn len_before_mark(file: &File) -> io::Result<u64> {
    let (len, mut mark) = (file.metadata()?.len(), [0; MARK_BYTES]);
    let Some(offset) = len.checked_sub(MARK_BYTES as u64).filter(|at| at % PAGE_BYTES == 0) else {
        return Ok(len);
    };
    match file.read_exact_at(&mut mark, offset) {
        // The append has just ended.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            return Ok(file.metadata()?.len());
        }
        result => result?,
    }
    let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| mark[at + byte]));
    let (own_offset, before) = (number(MAGIC.len()), number(MAGIC.len() + 8));
    let is_mark = mark.starts_with(MAGIC) && own_offset == offset && before <= offset;
    Ok(if is_mark { before } else { len })
}
