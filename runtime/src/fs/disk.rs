//! What lies beneath HDF5 in one process: the journal, the snapshot, and a descriptor of its own.
//!
//! Rank 0 keeps the journal, and sees all metadata, since only it writes any. It sees the raw data of
//! a serial file too. Raw data that MPI-IO will overwrite must be saved beforehand.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::journal::Journal;
use super::ranges::span;
use super::snapshot::Snapshot;
use super::system;
use super::write_back::WriteBack;
use crate::error::{Error, Result};

/// No method is collective. A write that fails shows in [`check`](Self::check): HDF5 is not told of
/// it, because it can neither close a file after a failed write nor keep its ranks in step.
pub(crate) struct Disk {
    path: PathBuf,
    file: Arc<File>,
    uses_mpi: bool,
    /// Where the space that HDF5 has allocated ends.
    end: u64,
    journal: Option<Journal>,
    /// Takes the writes to a new file until its first commit. Of a parallel file, only raw data.
    snapshot: Option<Snapshot>,
    write_back: WriteBack,
    /// Other ranks may be reading or writing, so no metadata can wait in memory.
    is_shared: bool,
    failure: Option<Error>,
    /// All further writes are dropped.
    is_abandoned: bool,
}

impl Disk {
    pub(crate) fn new(path: PathBuf, file: Arc<File>, uses_mpi: bool) -> Self {
        Self {
            path,
            file,
            uses_mpi,
            end: 0,
            journal: None,
            snapshot: None,
            write_back: WriteBack::default(),
            is_shared: uses_mpi,
            failure: None,
            is_abandoned: false,
        }
    }

    /// Makes this process the one that keeps the journal. A new file has nothing to protect yet.
    pub(crate) fn start_journal(&mut self, superblock: u64, is_new: bool) {
        let committed_len = if is_new { 0 } else { self.end };
        self.journal = Some(Journal::new(self.file.clone(), superblock, committed_len));
    }

    /// Keeps up to `budget` bytes of the writes to a new file in memory.
    pub(crate) fn start_snapshot(&mut self, budget: usize) {
        // On NFS, only the locks that MPI-IO takes keep nodes from overwriting each other's bytes.
        if !(self.uses_mpi && system::is_on_nfs(&self.file)) {
            self.snapshot = Some(Snapshot::new(self.file.clone(), budget));
        }
    }

    /// Runs `work` if this process keeps the journal, and the file is not abandoned.
    pub(crate) fn with_journal(&mut self, work: impl FnOnce(&mut Journal) -> io::Result<()>) {
        if let Some(journal) = &mut self.journal
            && !self.is_abandoned
            && let Err(error) = work(journal)
        {
            self.fail(error);
        }
    }

    /// Runs `work` if there is a snapshot, and the file is not abandoned.
    pub(crate) fn with_snapshot<T>(
        &mut self,
        work: impl FnOnce(&mut Snapshot) -> io::Result<T>,
    ) -> Option<T> {
        let snapshot = self.snapshot.as_mut().filter(|_| !self.is_abandoned)?;
        work(snapshot).map_err(|error| self.fail(error)).ok()
    }

    fn fail(&mut self, error: io::Error) {
        self.failure = Some(error.into());
        self.abandon();
    }

    /// Keeps all further writes from the file.
    pub(crate) fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    /// An error if a write has failed.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Where the space that HDF5 has allocated ends.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// Is told by HDF5's driver that the allocated space now ends at `end`.
    pub(crate) fn set_end(&mut self, end: u64) {
        if end < self.end && self.uses_mpi {
            // Another rank may write there next.
            self.write_snapshot_if(|piece| piece.end > end);
        }
        self.end = end;
        let is_shared = self.is_shared;
        self.with_journal(|journal| {
            if is_shared {
                journal.concede_room(end);
            }
            journal.make_room(end)
        });
    }

    /// Is offered a write of HDF5's, and tells whether it has taken it. If not, HDF5's driver makes it.
    pub(crate) fn take_write(&mut self, offset: u64, bytes: &[u8], is_raw_data: bool) -> bool {
        if self.snapshot.is_some() && (is_raw_data || !self.uses_mpi) {
            self.with_snapshot(|snapshot| snapshot.push(offset, bytes));
            true
        } else if self.journal.is_some() && !self.is_shared {
            self.with_journal(|journal| journal.write(offset, bytes));
            true
        } else {
            // HDF5 empties its cache, and the other ranks wait meanwhile.
            self.with_journal(|journal| journal.save(std::iter::once(span(offset, bytes))));
            self.is_abandoned
        }
    }

    /// Brings `bytes`, which HDF5 has read at `offset`, up to date. False makes the read fail.
    pub(crate) fn update_read(&self, offset: u64, bytes: &mut [u8], is_raw_data: bool) -> bool {
        if let Some(snapshot) = &self.snapshot {
            snapshot.update(offset, bytes);
        }
        if let Some(journal) = &self.journal {
            journal.update(offset, bytes);
        }
        !(self.is_abandoned && is_raw_data)
    }

    /// Makes all writes that the snapshot holds, if any of them `is_due`.
    pub(crate) fn write_snapshot_if(&mut self, is_due: impl Fn(&Range<u64>) -> bool) {
        self.with_snapshot(|snapshot| {
            if snapshot.pieces().any(is_due) { snapshot.write_out(None) } else { Ok(()) }
        });
    }

    /// Sets storage aside for a file of `len` bytes and its journal, where the file system can.
    pub(crate) fn reserve(&mut self, len: u64) -> io::Result<()> {
        self.journal.as_mut().map_or(Ok(()), |journal| journal.reserve(len))
    }

    /// Lets all ranks overwrite `ranges` and write up to `end`. No rank may be writing meanwhile.
    pub(crate) fn save(&mut self, ranges: impl IntoIterator<Item = Range<u64>>, end: u64) {
        self.revalidate();
        self.with_journal(|journal| {
            journal.make_room(end)?;
            journal.save(ranges)
        });
    }

    /// Has an NFS client drop the pages that other nodes may have changed, which it does at any lock.
    /// It would write them back whole.
    fn revalidate(&self) {
        const UNUSED_BYTE: i64 = i64::MAX - 2;
        if self.uses_mpi
            && self.journal.is_some()
            && system::is_on_nfs(&self.file)
            && system::lock_byte(&self.file, UNUSED_BYTE).is_ok()
        {
            system::unlock_byte(&self.file, UNUSED_BYTE);
        }
    }

    /// Notes that `bytes` of raw data were written, within `span` if that is known, so that the
    /// device can start on them.
    pub(crate) fn wrote(&self, span: Option<Range<u64>>, bytes: usize) {
        if self.snapshot.is_none() {
            self.write_back.wrote(&self.file, span, bytes);
        }
    }

    /// Must come before HDF5 flushes or closes the file. The metadata that it then writes waits in
    /// memory for [`store`](Self::store), which must follow at once.
    pub(crate) fn begin_flush(&mut self) {
        self.revalidate();
        self.is_shared = false;
    }

    /// Puts all that this process wrote in storage. On rank 0 that is the commit, which makes what HDF5
    /// has flushed the state to which the file returns after a crash. The `free` ranges hold nothing.
    pub(crate) fn store(&mut self, free: &[Range<u64>]) {
        self.is_shared = self.uses_mpi;
        let direct = self.snapshot.as_ref().and_then(|_| system::open_direct(&self.path));
        self.with_snapshot(|snapshot| snapshot.write_out(direct.as_ref()));
        self.snapshot = None;
        let end = self.end;
        if self.journal.is_some() {
            self.with_journal(|journal| journal.commit(end, free));
        } else if let Err(error) = self.file.sync_data() {
            // `MPI_File_sync` would not do: in MPICH 4 and 5 it does nothing after a write by the
            // Lustre driver.
            self.fail(error);
        }
    }

    /// Takes an abandoned file back to its last commit. No rank may be writing.
    pub(crate) fn roll_back(&mut self) -> io::Result<()> {
        self.journal.take().map_or(Ok(()), Journal::roll_back)
    }
}
