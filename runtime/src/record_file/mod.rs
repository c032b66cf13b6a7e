//! Headerless files of records, through MPI-IO.
//!
//! `handle` is one rank's access to the bytes, `store` keeps the ranks in step, `claim` keeps jobs
//! apart, and `slab` turns the boxes of a grid into long runs.

mod append_mark;
mod grid;
mod grid_calls;
mod handle;
mod options;
mod rows;
mod store;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;

use mpi::traits::Communicator;

pub use options::RecordFileOptions;

use crate::comm::runtime::without_unwinding;
use crate::convert::NewRecords;
use crate::error::Result;
use crate::layout::H5MpiType;
use crate::records::{Records, RecordsMut};
use options::Settings;
use store::Store;

/// A file that holds records of one type and nothing else, written and read by all ranks at once.
///
/// The records are packed, with their fields in declared order: the bytes that `MPI_File_write`
/// gives with the faithful struct type, and that Fortran's stream access reads. Every call counts
/// in records. All but [`len`](Self::len) and its like are collective, and fail on all ranks or none.
///
/// ```no_run
/// use h5mpi::{H5MpiType, RecordFile};
///
/// #[derive(H5MpiType)]
/// struct Hit { layer: u8, energy: f64 }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let file = RecordFile::create_parallel(&universe.world(), "hits.bin")?;
/// file.append([Hit { layer: 3, energy: 0.5 }])?;
/// file.close()?;
///
/// let share: Vec<Hit> = RecordFile::open_parallel(&universe.world(), "hits.bin")?.read()?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
pub struct RecordFile<T> {
    pub(crate) store: Store,
    record: PhantomData<fn(T) -> T>,
}

impl<T: H5MpiType> RecordFile<T> {
    /// Begins a new file. It is written under a temporary name, and only [`close`](Self::close)
    /// puts it in the place of any earlier file at `path`.
    pub fn create_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create_parallel(comm, path)
    }

    /// Opens a file for reading. Its length must be a whole number of records.
    ///
    /// If a job is appending to it, it has the records that were flushed by now.
    pub fn open_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_parallel(comm, path)
    }

    /// Opens a file that exists, to read it and to append records after its last, in place.
    ///
    /// Until it is closed or dropped, other writers are refused.
    pub fn open_rw_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw_parallel(comm, path)
    }

    /// Settings for another form of record, or hints for MPI-IO, to create or open a file with.
    pub fn options() -> RecordFileOptions<T> {
        RecordFileOptions { settings: Settings::default(), record: PhantomData }
    }

    /// Adds the records of all ranks, in rank order, after the last. A rank may have none.
    ///
    /// If it fails, the file is cut back to what it was, and a new file will not be published.
    pub fn append(&self, records: impl AsRef<[T]>) -> Result<()> {
        let records = Records::of(records.as_ref());
        self.store.call("append to", "append", || self.store.write(records))
    }

    /// Reads an even share of the records. Each value is validated.
    pub fn read(&self) -> Result<Vec<T>> {
        self.read_rows(self.store.even_share())
    }

    /// [`read`](Self::read) into `records`, whose skipped fields stay as they are. The slices of
    /// all ranks, laid end to end, must have as many records as the file.
    ///
    /// After an error each field holds a valid value.
    pub fn read_into(&self, records: &mut [T]) -> Result<()> {
        let read = || self.fill(self.store.start_of_share(records.len())?, records);
        self.store.call("read", "read_into", read)
    }

    /// [`read`](Self::read) of a range of rows. Each rank passes its own.
    pub fn read_rows(&self, rows: Range<usize>) -> Result<Vec<T>> {
        let read = || {
            self.store.check_rows(&rows)?;
            let mut records = NewRecords::new(rows.len())?;
            self.store.read(rows.start, RecordsMut::uninit(records.room()))?;
            // SAFETY: a read that succeeds has filled every stored field of every record.
            Ok(without_unwinding(|| unsafe { records.finish() }))
        };
        self.store.call("read", "read_rows", || self.store.comm.all_ok(read()))
    }

    /// [`read_into`](Self::read_into) of the rows from `first_row` on. Each rank passes its own.
    pub fn read_rows_into(&self, first_row: usize, records: &mut [T]) -> Result<()> {
        self.store.call("read", "read_rows", || self.fill(first_row, records))
    }

    fn fill(&self, first_row: usize, records: &mut [T]) -> Result<()> {
        let rows = first_row..first_row.saturating_add(records.len());
        let read = |()| self.store.read(first_row, RecordsMut::of(records));
        self.store.comm.all_ok(self.store.check_rows(&rows).and_then(read))
    }
}

impl<T> RecordFile<T> {
    /// The number of records in the file. Not collective.
    pub fn len(&self) -> usize {
        self.store.len()
    }

    /// Whether the file has no records. Not collective.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that a record takes in the file. Not collective.
    pub fn record_size(&self) -> usize {
        self.store.record_size()
    }

    /// Puts all that was written so far into storage, where it survives a crash.
    pub fn flush(&self) -> Result<()> {
        self.store.call("flush", "flush", || self.store.flush())
    }

    /// Flushes the file, and gives a new one its name, unless a write to it has failed.
    ///
    /// A new file that is dropped instead keeps its temporary name, and a line on standard error
    /// says so. Dropping is not collective.
    pub fn close(self) -> Result<()> {
        self.store.close()
    }
}

impl<T> fmt::Debug for RecordFile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordFile")
            .field("path", &self.store.path())
            .field("len", &self.len())
            .field("record_size", &self.record_size())
            .finish()
    }
}
