//! The bytes of a file that is written: the journal beneath HDF5, and this process's own descriptor.
//!
//! Rank 0 keeps the journal, and sees all metadata, since only it writes any. It sees the raw data of
//! a serial file too. Raw data that MPI-IO will overwrite must be saved beforehand.

#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use hdf5::file::FileAccess;

use crate::error::{Error, Result};
use crate::fs::generation::Freed;
use crate::fs::journal::Journal;
use crate::fs::ranges::{RangeSet, span};
use crate::fs::snapshot::{Buffer, Snapshot};
use crate::fs::system;
use crate::fs::write_back::WriteBack;
use crate::h5::sys::driver::{Driver, Interposer};
use crate::sync::lock;

/// Is given the positions of some rows, and fills in their bytes.
pub(super) type Pack<'a> = &'a mut dyn FnMut(Range<usize>, &mut [u8]) -> Result<()>;

/// None of its methods is collective. Those that concern the journal do nothing on other ranks.
#[derive(Default)]
pub(super) struct Disk {
    path: PathBuf,
    /// Ranks other than 0 open it when they first need it.
    file: OnceCell<Arc<fs::File>>,
    /// The bytes before HDF5's own.
    user_block: u64,
    write_back: WriteBack,
    writes: Arc<Mutex<Writes>>,
    /// None if the file is only read, and by few ranks.
    driver: Option<Driver>,
}

/// What the driver shares with us.
#[derive(Default)]
struct Writes {
    journal: Option<Journal>,
    /// Takes the writes to a new file until its first commit. Of a parallel file, only raw data.
    snapshot: Option<Snapshot>,
    /// Where the space that HDF5 has allocated ends.
    end: u64,
    uses_mpi: bool,
    /// Other ranks may be reading or writing, so no metadata can wait in memory.
    is_shared: bool,
    /// HDF5 is not told of it: it can neither close a file after a failed write, nor keep its ranks
    /// in step.
    failure: Option<Error>,
    /// All further writes are dropped.
    is_abandoned: bool,
}

impl Disk {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    /// Takes over the writes to `raw`, which HDF5 has just created or opened with `list`.
    pub(super) fn attach(
        &mut self,
        raw: &hdf5::File,
        list: &FileAccess,
        user_block: u64,
        uses_mpi: bool,
    ) -> Result<()> {
        self.user_block = user_block;
        *lock(&self.writes) = Writes { uses_mpi, is_shared: uses_mpi, ..Writes::default() };
        self.driver = Some(Driver::interpose(raw, list, uses_mpi, self.writes.clone())?);
        Ok(())
    }

    pub(super) fn driver(&self) -> &Driver {
        self.driver.as_ref().expect("an interposed file")
    }

    /// Makes this process the one that keeps the journal. A new file has nothing to protect yet.
    pub(super) fn start_journal(&self, is_new: bool) -> Result<()> {
        let mut writes = lock(&self.writes);
        let committed = if is_new { 0 } else { writes.end };
        writes.journal = Some(Journal::new(self.file()?.clone(), self.user_block, committed));
        Ok(())
    }

    /// Keeps up to `budget` bytes of the writes to a new file in memory.
    pub(super) fn start_snapshot(&self, budget: usize) -> Result<()> {
        let (file, mut writes) = (self.file()?, lock(&self.writes));
        // On NFS, only the locks that MPI-IO takes keep nodes from overwriting each other's bytes.
        if !(writes.uses_mpi && system::is_on_nfs(file)) {
            writes.snapshot = Some(Snapshot::new(file.clone(), budget));
        }
        Ok(())
    }

    /// Has `pack` put `count` rows of `size` bytes for `offset` straight into the snapshot, some at a
    /// time. False if there is no snapshot that takes them.
    pub(super) fn pack_snapshot(
        &self,
        offset: u64,
        count: usize,
        size: usize,
        pack: Pack,
    ) -> Result<bool> {
        let (mut writes, mut done) = (lock(&self.writes), 0);
        while done < count {
            let Some(snapshot) = &mut writes.snapshot else { return Ok(false) };
            match snapshot.add_rows(offset + (done * size) as u64, count - done, size) {
                Ok(Some(rows)) => {
                    let positions = done..done + rows.len() / size;
                    done = positions.end;
                    // The buffer still holds an earlier file's bytes.
                    pack(positions, rows).inspect_err(|_| rows.fill(0))?;
                }
                Ok(None) => return Ok(false),
                Err(error) => {
                    writes.note(Some(Err(error)));
                    return writes.failure.clone().map_or(Ok(false), Err);
                }
            }
        }
        Ok(true)
    }

    /// A function that borrows a buffer from the snapshot, if that has one to spare.
    pub(super) fn lender(&self) -> impl Fn() -> Option<Vec<u8>> + Send + 'static {
        let writes = self.writes.clone();
        move || {
            let mut lent = None;
            lock(&writes).snapshot(|snapshot| snapshot.lend().map(|buffer| lent = buffer));
            lent
        }
    }

    /// Gives a borrowed buffer back to the snapshot, with its writes.
    pub(super) fn adopt(&self, buffer: Buffer) {
        if let Some(snapshot) = &mut lock(&self.writes).snapshot {
            snapshot.adopt(buffer);
        }
    }

    /// Must come before flushed room is freed. A failure shows in [`check`](Self::check).
    pub(super) fn announce(&self, freed: Freed) {
        lock(&self.writes).journal(|journal| journal.announce(freed));
    }

    /// Makes the writes that the snapshot holds.
    pub(super) fn write_snapshot(&self) -> Result<()> {
        lock(&self.writes).snapshot(|snapshot| snapshot.write_out(None));
        self.check()
    }

    /// [`write_snapshot`](Self::write_snapshot) if it has bytes for `space`, which may be reused.
    pub(super) fn write_snapshot_in(&self, space: &RangeSet) -> Result<()> {
        lock(&self.writes).write_snapshot_if(|piece| space.overlaps(piece));
        self.check()
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn file(&self) -> io::Result<&Arc<fs::File>> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = fs::File::options().read(true).write(true).open(&self.path)?;
        Ok(self.file.get_or_init(|| file.into()))
    }

    /// Where the space that HDF5 has allocated ends.
    pub(super) fn end(&self) -> u64 {
        lock(&self.writes).end
    }

    /// The space before the end that HDF5 lists as free.
    pub(super) fn free_space(&self, raw: &hdf5::File) -> Result<Vec<Range<u64>>> {
        let sections = raw.free_sections()?.into_iter();
        let starts = sections.map(|section| (self.user_block + section.addr, section.size));
        Ok(starts.map(|(start, len)| start..start + len).collect())
    }

    /// The first write that failed.
    pub(super) fn check(&self) -> Result<()> {
        lock(&self.writes).failure.clone().map_or(Ok(()), Err)
    }

    /// Whether HDF5 has closed the file, and so has written all that it held.
    pub(super) fn is_closed(&self) -> bool {
        self.driver.as_ref().is_none_or(Driver::is_closed)
    }

    /// Sets storage aside for a file of `len` bytes and its journal, where the file system can.
    pub(super) fn reserve(&self, len: u64) -> io::Result<()> {
        lock(&self.writes).journal.as_mut().map_or(Ok(()), |journal| journal.reserve(len))
    }

    /// Lets all ranks overwrite `ranges` and write up to `end`. No rank may be writing meanwhile.
    pub(super) fn save(&self, ranges: impl Iterator<Item = Range<u64>>, end: u64) -> Result<()> {
        self.revalidate();
        lock(&self.writes).journal(|journal| {
            journal.make_room(end)?;
            journal.save(ranges)
        });
        self.check()
    }

    /// Has an NFS client drop the pages that other nodes may have changed, which it does at any lock.
    /// It would write them back whole.
    fn revalidate(&self) {
        const UNUSED_BYTE: i64 = i64::MAX - 2;
        let writes = lock(&self.writes);
        if let Some(file) = self.file.get().filter(|_| writes.uses_mpi && writes.journal.is_some())
            && system::is_on_nfs(file)
            && system::lock_byte(file, UNUSED_BYTE).is_ok()
        {
            system::unlock_byte(file, UNUSED_BYTE);
        }
    }

    /// Notes that `bytes` of raw data were written, within `span` if that is known.
    pub(super) fn wrote(&self, span: Option<Range<u64>>, bytes: usize) {
        if lock(&self.writes).snapshot.is_none() {
            self.write_back.wrote(span, bytes, || Ok(self.file()?));
        }
    }

    /// Runs a flush or a close. Its metadata waits for the commit, which must follow at once.
    pub(super) fn collecting<T>(&self, flush: impl FnOnce() -> T) -> T {
        self.revalidate();
        let is_shared = std::mem::take(&mut lock(&self.writes).is_shared);
        let outcome = flush();
        lock(&self.writes).is_shared = is_shared;
        outcome
    }

    /// Puts all that this process wrote in storage. On rank 0 that is the commit, which makes what HDF5
    /// has flushed the state to which the file returns after a crash. The `free` ranges hold nothing.
    pub(super) fn store(&self, free: &[Range<u64>]) -> Result<()> {
        let mut writes = lock(&self.writes);
        writes.snapshot(|snapshot| snapshot.write_out(system::open_direct(&self.path).as_ref()));
        let end = writes.end;
        writes.snapshot = None;
        if writes.journal.is_none() {
            // `MPI_File_sync` is not enough: in MPICH 4 and 5 it does nothing after a write by the
            // Lustre driver.
            writes.note(Some(self.file().and_then(|file| file.sync_data())));
        }
        writes.journal(|journal| journal.commit(end, free));
        writes.failure.clone().map_or(Ok(()), Err)
    }

    /// Keeps all further writes from the file.
    pub(super) fn abandon(&self) {
        lock(&self.writes).is_abandoned = true;
    }

    /// Takes an abandoned file back to its last commit. No rank may be writing.
    pub(super) fn roll_back(&self) -> Result<()> {
        Ok(lock(&self.writes).journal.take().map_or(Ok(()), Journal::roll_back)?)
    }
}

impl Writes {
    fn journal(&mut self, work: impl FnOnce(&mut Journal) -> io::Result<()>) {
        let outcome = self.journal.as_mut().filter(|_| !self.is_abandoned).map(work);
        self.note(outcome);
    }

    fn snapshot(&mut self, work: impl FnOnce(&mut Snapshot) -> io::Result<()>) {
        let outcome = self.snapshot.as_mut().filter(|_| !self.is_abandoned).map(work);
        self.note(outcome);
    }

    fn note(&mut self, outcome: Option<io::Result<()>>) {
        if let Some(Err(error)) = outcome {
            (self.failure, self.is_abandoned) = (Some(error.into()), true);
        }
    }

    fn write_snapshot_if(&mut self, is_due: impl Fn(&Range<u64>) -> bool) {
        self.snapshot(|snapshot| {
            if snapshot.pieces().any(is_due) { snapshot.write_out(None) } else { Ok(()) }
        });
    }
}

impl Interposer for Writes {
    fn write(&mut self, offset: u64, bytes: &[u8], is_raw_data: bool) -> bool {
        if self.snapshot.is_some() && (is_raw_data || !self.uses_mpi) {
            self.snapshot(|snapshot| snapshot.push(offset, bytes));
            return true;
        }
        let is_ours = self.journal.is_some() && !self.is_shared;
        self.journal(|journal| match is_ours {
            true => journal.write(offset, bytes),
            // HDF5 empties its cache, and the other ranks wait meanwhile.
            false => journal.save(std::iter::once(span(offset, bytes))),
        });
        is_ours || self.is_abandoned
    }

    fn read(&mut self, offset: u64, bytes: &mut [u8], is_raw_data: bool) -> bool {
        self.snapshot.iter().for_each(|snapshot| snapshot.update(offset, bytes));
        self.journal.iter().for_each(|journal| journal.update(offset, bytes));
        !(self.is_abandoned && is_raw_data)
    }

    fn set_end(&mut self, end: u64) {
        if std::mem::replace(&mut self.end, end) > end && self.uses_mpi {
            // Another rank may write there next.
            self.write_snapshot_if(|piece| piece.end > end);
        }
        let is_shared = self.is_shared;
        self.journal(|journal| {
            if is_shared {
                journal.concede_room(end);
            }
            journal.make_room(end)
        });
    }
}
