//! What the operating system can do for a file that HDF5 writes.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::superblock;
use crate::fs::system;

/// Write-back starts each time so many bytes have been written.
const WRITE_BACK_BYTES: usize = 2 << 20;
/// It stays so far behind rows with gaps between them, which other ranks may yet fill.
const GAP_LAG_BYTES: u64 = 4 << 20;

/// A second way into the file. Most ranks never open it.
#[derive(Default)]
pub(crate) struct Disk {
    path: PathBuf,
    file: OnceCell<fs::File>,
    /// The file has storage up to here, as far as this process has seen to it.
    reserved: Cell<Option<u64>>,
    unsent: Cell<usize>,
    /// The length that HDF5 last flushed it with, if this process has looked.
    flushed_len: Cell<Option<u64>>,
}

impl Disk {
    /// It opens the file `at_once` if another could take its name, and so get what is meant for it.
    pub(crate) fn new(path: PathBuf, at_once: bool) -> Self {
        let disk = Self { path, ..Self::default() };
        if at_once {
            // A failure comes again at the first use.
            let _ = disk.file();
        }
        disk
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn file(&self) -> io::Result<&fs::File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = fs::File::options().read(true).write(true).open(&self.path)?;
        Ok(self.file.get_or_init(|| file))
    }

    /// Sets storage aside for a file of `len` bytes, where the file system can.
    pub(crate) fn reserve(&self, len: u64) -> io::Result<()> {
        let file = self.file()?;
        let start = match self.reserved.get() {
            Some(start) => start,
            None => file.metadata()?.len(),
        };
        self.reserved.set(Some(start.max(len)));
        if len > start { system::allocate(file, start, len - start) } else { Ok(()) }
    }

    /// Gives back the storage that lies past the end of the file, which HDF5 has just flushed.
    pub(crate) fn release(&self) -> io::Result<()> {
        self.flushed_len.set(None);
        if let (Some(_), Some(file)) = (self.reserved.take(), self.file.get()) {
            let len = file.metadata()?.len();
            file.set_len(len)?;
            self.flushed_len.set(Some(len));
        }
        Ok(())
    }

    /// Notes that `bytes` were written, within `span` if that is given. The device gets them while
    /// the next are made ready, so little is left to wait for in the end.
    pub(crate) fn wrote(&self, span: Option<Range<u64>>, bytes: usize) {
        let (start, len) = match span {
            Some(Range { start, end }) => {
                // The system caches a file in large pieces, and would write an unfinished one twice.
                let lag = if end > start + bytes as u64 { GAP_LAG_BYTES } else { 0 };
                let whole =
                    |offset: u64| (offset - offset % WRITE_BACK_BYTES as u64).saturating_sub(lag);
                match whole(end).saturating_sub(whole(start)) {
                    0 => return,
                    len => (whole(start), len),
                }
            }
            None if self.unsent.get() + bytes < WRITE_BACK_BYTES => {
                return self.unsent.set(self.unsent.get() + bytes);
            }
            None => (0, 0),
        };
        self.unsent.set(0);
        if let Ok(file) = self.file() {
            system::start_write_back(file, start, len);
        }
    }

    /// Waits until all that this node wrote is in storage.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file()?.sync_data()
    }

    /// [`sync`](Self::sync), after which HDF5's part of the file is known to span `start..end`.
    pub(crate) fn sync_with_span(&self, start: u64, end: u64) -> io::Result<()> {
        let file = self.file()?;
        if file.metadata()?.len() < end {
            file.set_len(end)?;
        }
        self.sync()?;
        superblock::set_len(file, start, end - start)
    }

    /// [`sync`](Self::sync) for a file that parallel HDF5 has flushed, which syncs it, and closed.
    /// Closing only writes the superblock again, which differs if the file has shrunk.
    pub(crate) fn sync_if_resized(&self) -> io::Result<()> {
        let len = self.file()?.metadata()?.len();
        if self.flushed_len.get() == Some(len) { Ok(()) } else { self.sync() }
    }
}
