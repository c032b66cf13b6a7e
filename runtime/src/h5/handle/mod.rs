//! An open file: who holds it, whether all has gone well, and what must come before it is read or changed.

mod background;
mod commit;
mod in_flight;
mod open;
mod shared_reads;
mod threads;

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use self::commit::Ending;
pub(crate) use self::in_flight::ClosingFile;
use self::open::Held;
pub(crate) use self::open::Settings;
use self::shared_reads::FEW_RANKS;
use self::threads::CollectiveLock;
use crate::comm::group::ProcessGroup;
use crate::error::{Error, Result, ensure};
use crate::fs::OpenMode;
use crate::fs::disk::Disk;
use crate::fs::generation::{Freed, Generation};
use crate::fs::ranges::RangeSet;
use crate::fs::snapshot::Snapshot;
use crate::fs::system::check_size_limit;
use crate::h5::filters::{ChunkQueue, Chunks, Datasets};
use crate::h5::sys::driver::{Driver, Mode};
use crate::sync::lock;

/// Room for the metadata that comes with any change, and for its journal.
const METADATA_BYTES: usize = 192 << 10;

/// Every method that returns a `Result` is collective and fails together, unless it says otherwise.
pub(crate) struct Handle {
    /// Closed by [`close`](Self::close), and by nothing else.
    raw: ManuallyDrop<hdf5::File>,
    ranks: ProcessGroup,
    path: PathBuf,
    access: OpenMode,
    alignment: usize,
    has_threads: bool,
    is_in_background: bool,
    disk: Arc<Mutex<Disk>>,
    held: Held,
    /// Present while the filters of new tables can be left to a thread.
    chunk_queue: RefCell<Option<ChunkQueue>>,
    /// Whether there is a state to go back to. A new file has none until it is flushed.
    has_commit: Cell<bool>,
    /// The first write that was accepted and then failed. It is the same on all ranks.
    failure: OnceCell<Error>,
    /// The file holds half a change, and can only be rolled back.
    is_torn: Cell<bool>,
    /// HDF5 has failed on some rank, so its collective calls may no longer match.
    is_out_of_step: Cell<bool>,
}

impl Handle {
    pub(crate) fn open(
        ranks: ProcessGroup,
        path: &Path,
        access: OpenMode,
        settings: &Settings,
    ) -> Result<Self> {
        let call = format!("a call to {} {path:?}\n{settings}", access.verb());
        let has_threads = threads::agree_on_open(&ranks, &call)?;
        let is_in_background = settings.budget(access).is_some();
        let earlier = in_flight::finish_earlier(&ranks, path, access, is_in_background);
        let _exclusive = has_threads.then(|| CollectiveLock::acquire(&ranks)).transpose()?;
        let mut held = Held::default();
        let opened = settings.open(&ranks, (path, access), earlier, &mut held);
        if let Some(temp_file) = held.temp_file.take_if(|_| opened.is_err()) {
            temp_file.discard();
        }
        let (raw, disk) = opened?;
        let lender = disk.clone();
        let borrow_buffer = move || lock(&lender).with_snapshot(Snapshot::lend).flatten();
        Ok(Self {
            raw: ManuallyDrop::new(raw),
            ranks,
            path: path.into(),
            access,
            alignment: settings.alignment,
            has_threads,
            is_in_background,
            chunk_queue: is_in_background.then(|| ChunkQueue::new(borrow_buffer)).into(),
            disk,
            held,
            has_commit: Cell::new(access != OpenMode::Create),
            failure: OnceCell::new(),
            is_torn: Cell::new(false),
            is_out_of_step: Cell::new(false),
        })
    }

    /// Runs `open`, which reads the same metadata on all ranks and involves no other. On many ranks
    /// of a file that is only read, rank 0 reads it for all. It does not agree on errors.
    pub(crate) fn read_metadata<T>(&self, open: impl FnOnce() -> Result<T>) -> Result<T> {
        self.read_unless_freed(Freed::Anything, open)
    }

    /// [`read_metadata`](Self::read_metadata) for the values of attributes, with an agreement.
    pub(crate) fn read_attributes<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.ranks.all_ok(self.read_unless_freed(Freed::Attribute, read))
    }

    /// It is an error if a writer has freed room of this kind since the file was opened.
    fn read_unless_freed<T>(&self, kind: Freed, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = match self.access == OpenMode::Read && self.ranks.size() > FEW_RANKS {
            true => shared_reads::share(self.driver(), &self.ranks, read),
            false => read(),
        };
        self.generation().map_or(Ok(()), |generation| generation.check(kind)).and(outcome)
    }

    /// What tells a read whether it was overtaken by a writer. There is none if this is the writer.
    pub(crate) fn generation(&self) -> Option<&Arc<Generation>> {
        self.held.generation.as_ref()
    }

    /// It panics for a file that is only read, by few ranks.
    pub(crate) fn driver(&self) -> &Driver {
        self.held.driver.as_ref().expect("an interposed file")
    }

    /// HDF5's driver locks it too, so it must not be held during a call of HDF5's or of this handle's.
    pub(crate) fn disk(&self) -> MutexGuard<'_, Disk> {
        lock(&self.disk)
    }

    pub(crate) fn raw(&self) -> &hdf5::File {
        &self.raw
    }

    pub(crate) fn ranks(&self) -> &ProcessGroup {
        &self.ranks
    }

    /// The path as the user gave it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn access(&self) -> OpenMode {
        self.access
    }

    /// Must be held during a call on the file, once the ranks have agreed on it.
    pub(crate) fn exclude_other_threads(&self) -> Result<Option<CollectiveLock>> {
        self.has_threads.then(|| CollectiveLock::acquire(&self.ranks)).transpose()
    }

    /// An error unless the file may be changed. It needs no message to be the same on all ranks.
    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(
            self.access != OpenMode::Read,
            Input,
            "the file is open for reading only: use `open_rw{}` to change it",
            if self.ranks.is_parallel() { "_parallel" } else { "" }
        );
        self.failure
            .get()
            .map_or(Ok(()), |error| Err(error.clone().within("an earlier write failed")))
    }

    /// An error if a read could meet half a change. It needs no message either.
    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.is_torn.get() { self.check_writable() } else { Ok(()) }
    }

    /// The first write that has failed beneath HDF5, which is not told. Not collective.
    pub(crate) fn check_writes(&self) -> Result<()> {
        self.disk().check()
    }

    /// Records that data is lost: nothing more is written, and a new file replaces none.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error.clone());
        error
    }

    /// [`fail`](Self::fail) for a change that cannot be undone, so that the file must go back to its
    /// last flush. All ranks must call it.
    pub(crate) fn fail_torn(&self, error: Error) -> Error {
        self.is_torn.set(true);
        self.disk().abandon();
        self.fail(error)
    }

    /// Fails together on what HDF5 said when it was asked to change the file, and on any write that
    /// has failed beneath it.
    pub(crate) fn changed<T>(&self, local: Result<T>) -> Result<T> {
        self.ranks.all_ok(self.check_writes().and(local)).map_err(|error| {
            self.is_out_of_step.set(self.ranks.size() > 1);
            match self.is_out_of_step.get() || self.check_writes().is_err() {
                true => self.fail_torn(error),
                false => self.fail(error),
            }
        })
    }

    /// Fails together on a step that does not involve HDF5, and on any write that has failed. Either
    /// leaves the file torn.
    fn stored(&self, local: Result<()>) -> Result<()> {
        self.ranks.all_ok(self.check_writes().and(local)).map_err(|error| self.fail_torn(error))
    }

    /// Takes back a change that failed. The failure is what counts.
    pub(crate) fn undo(&self, undo: impl FnOnce() -> hdf5::Result<()>) {
        if !self.is_torn.get()
            && let Err(error) = self.changed(undo().map_err(Error::from))
        {
            self.fail_torn(error);
        }
    }

    /// Whether the independent writes of a parallel file can go to a snapshot. A serial file needs no
    /// help with that.
    pub(crate) fn takes_snapshots(&self) -> bool {
        self.is_in_background && !self.has_commit.get() && self.ranks.is_parallel()
    }

    /// Runs independent writes of new, unfiltered rows, which may go to the snapshot. Not collective.
    pub(crate) fn fill_independently(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.takes_snapshots() {
            return write();
        }
        self.driver().in_mode(Mode::InterposeRawWrites, write).0
    }

    /// Where the chunks of a new table can wait for a thread to run their filters.
    pub(crate) fn chunk_queue(&self) -> Option<RefMut<'_, ChunkQueue>> {
        RefMut::filter_map(self.chunk_queue.borrow_mut(), Option::as_mut).ok()
    }

    /// Must come before rows are read or changed, which may still wait in the memory of some rank.
    pub(crate) fn write_snapshots(&self) -> Result<()> {
        if let Some((datasets, chunks)) = self.take_chunks() {
            self.allocate_chunks(datasets, chunks.encode())?;
        }
        if !self.takes_snapshots() {
            return Ok(());
        }
        self.disk().with_snapshot(|snapshot| snapshot.write_out(None));
        self.stored(Ok(()))
    }

    /// [`write_snapshots`](Self::write_snapshots), after which filters run within each write.
    pub(crate) fn stop_queueing(&self) -> Result<()> {
        let written = if self.is_torn.get() { Ok(()) } else { self.write_snapshots() };
        self.chunk_queue.take();
        written
    }

    fn take_chunks(&self) -> Option<(Datasets, Chunks)> {
        self.chunk_queue()?.take()
    }

    /// Moves encoded chunks from the queue to the snapshot.
    fn allocate_chunks(&self, datasets: Datasets, encoded: Result<Chunks>) -> Result<()> {
        let allocate = || {
            let chunks = self.ranks.all_ok(encoded)?;
            let [bytes, count] = self.ranks.sums(chunks.size().map(|number| number as u64))?;
            self.reserve(bytes as usize, count as usize)?;
            let write = &|buffer| {
                self.disk().with_snapshot(|snapshot| {
                    snapshot.adopt(buffer);
                    Ok(())
                });
            };
            self.changed(datasets.allocate(&self.ranks, self.driver(), chunks, write))
        };
        allocate().map_err(|error| self.fail_torn(error))
    }

    /// Must come before room is freed that a reader may know. Not collective.
    pub(crate) fn before_freeing(&self, freed: Freed) {
        self.disk().with_journal(|journal| journal.announce(freed));
    }

    /// Whether raw data must be saved before it is overwritten, because the journal cannot see that.
    fn saves_ahead(&self) -> bool {
        self.ranks.is_parallel() && self.has_commit.get()
    }

    /// Must come before `pieces` more datasets or chunks of `bytes` in all are allocated. A full disk
    /// should show here, where no change is half made and MPI-IO cannot hang on it.
    pub(crate) fn reserve(&self, bytes: usize, pieces: usize) -> Result<()> {
        let gaps = pieces.saturating_mul(self.alignment).min(bytes);
        let more = [gaps, pieces.saturating_mul(128), METADATA_BYTES]
            .into_iter()
            .fold(bytes, usize::saturating_add);
        let end = self.disk().end();
        let len = end.saturating_add(more as u64);
        // One process needs no storage in advance for a file that a failure removes.
        let allocates = self.ranks.is_parallel() || self.has_commit.get();
        let room = check_size_limit(len)
            .and_then(|()| if allocates { self.disk().reserve(len) } else { Ok(()) })
            .map_err(|error| Error::from(error).within(format_args!("no room for {more} bytes")));
        self.ranks.all_ok(room).map_err(|error| self.fail(error))?;
        if !self.saves_ahead() && !self.takes_snapshots() {
            return Ok(());
        }
        // HDF5 may reuse space that has been freed, which the last flush or a snapshot still needs.
        self.stored(self.free_space().map(|mut free| {
            if self.saves_ahead() {
                free.push(end..len);
                self.disk().save(free, len);
            } else {
                let free = RangeSet::from_iter(free);
                self.disk().write_snapshot_if(|piece| free.overlaps(piece));
            }
        }))
    }

    /// The space before the end that HDF5 lists as free. Not collective.
    fn free_space(&self) -> Result<Vec<Range<u64>>> {
        let sections = self.raw.free_sections()?.into_iter();
        let starts = sections.map(|section| (self.held.user_block + section.addr, section.size));
        Ok(starts.map(|(start, len)| start..start + len).collect())
    }

    /// Must come before rows that exist are overwritten, or a filtered chunk that holds some. `read`
    /// must read this rank's part of them, without other ranks, which shows where they lie.
    pub(crate) fn before_overwrite(&self, read: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.saves_ahead() {
            return Ok(());
        }
        let (outcome, trace) = self.driver().in_mode(Mode::TraceRawReads, read);
        self.ranks.all_ok(outcome)?;
        let ranges = RangeSet::from_iter(trace.ranges);
        let ends = Vec::from_iter(ranges.iter().map(|range| [range.start, range.end]));
        let ends = self.ranks.gather(ends)?;
        self.disk().save(ends.iter().map(|&[start, end]| start..end), 0);
        self.stored(Ok(()))
    }
}
