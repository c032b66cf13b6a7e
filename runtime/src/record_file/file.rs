//! The calls on an open record file.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use super::untyped::UntypedFile;
use crate::comm::runtime::without_unwinding;
use crate::error::Result;
use crate::grid::view::{GridView, GridViewMut};
use crate::layout::H5MpiType;
use crate::records::{Records, RecordsMut, new_vec};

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
    pub(super) untyped: UntypedFile,
    pub(super) record: PhantomData<fn(T) -> T>,
}

impl<T: H5MpiType> RecordFile<T> {
    /// Adds the records of all ranks, in rank order, after the last. A rank may have none.
    ///
    /// If it fails, the file is cut back to what it was, and a new file will not be published.
    #[doc(alias = "MPI_File_write_at")]
    pub fn append(&self, records: impl AsRef<[T]>) -> Result<()> {
        self.untyped.append(Records::of(records.as_ref()))
    }

    /// Reads an even share of the records. Each value is validated.
    pub fn read(&self) -> Result<Vec<T>> {
        self.read_rows(self.untyped.even_share())
    }

    /// [`read`](Self::read) into `records`, whose skipped fields stay as they are. The slices of
    /// all ranks, laid end to end, must have as many records as the file.
    ///
    /// After an error each field holds a valid value.
    pub fn read_into(&self, records: &mut [T]) -> Result<()> {
        self.untyped.read_share(RecordsMut::of(records))
    }

    /// [`read`](Self::read) of a range of rows. Each rank passes its own.
    #[doc(alias = "MPI_File_read_at")]
    pub fn read_rows(&self, rows: Range<usize>) -> Result<Vec<T>> {
        without_unwinding(|| new_vec(|records| self.untyped.read_rows(rows, records)))
    }

    /// [`read_into`](Self::read_into) of the rows from `first_row` on. Each rank passes its own.
    pub fn read_rows_into(&self, first_row: usize, records: &mut [T]) -> Result<()> {
        let rows = first_row..first_row.saturating_add(records.len());
        self.untyped.read_rows(rows, &mut RecordsMut::of(records))
    }

    /// Adds the interiors of all ranks after the last record, as one global array in row-major
    /// order. They must cover it, and not overlap.
    ///
    /// ```no_run
    /// use h5mpi::{Decomposition, Grid, RecordFile};
    ///
    /// let universe = h5mpi::mpi::initialize().unwrap();
    /// let plate = Decomposition::new(&universe.world(), [100, 80])?;
    /// let mut heat = Grid::filled(&plate, [1, 1], 20.0)?;
    ///
    /// let file = RecordFile::create_parallel(&universe.world(), "heat.bin")?;
    /// file.append_grid(&heat)?;
    /// file.read_grid_into(&mut heat)?;
    /// file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn append_grid<'a, const D: usize>(
        &self,
        cells: impl Into<GridView<'a, T, D>>,
    ) -> Result<()> {
        self.untyped.append_grid(cells.into().interior())
    }

    /// Fills each rank's interior from a file that is one global array, on any decomposition.
    /// Ghosts and skipped fields stay as they are.
    pub fn read_grid_into<'a, const D: usize>(
        &self,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.untyped.read_grid(None, cells.into().into_interior())
    }

    /// [`read_grid_into`](Self::read_grid_into) from a file that holds more, such as other time
    /// steps. The global array starts at `first_row`, which is the same on all ranks.
    pub fn read_grid_rows_into<'a, const D: usize>(
        &self,
        first_row: usize,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.untyped.read_grid(Some(first_row), cells.into().into_interior())
    }
}

impl<T> RecordFile<T> {
    /// The number of records in the file. Not collective.
    pub fn len(&self) -> usize {
        self.untyped.len()
    }

    /// Whether the file has no records. Not collective.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that a record takes in the file. Not collective.
    pub fn record_size(&self) -> usize {
        self.untyped.handle.record_size
    }

    /// Puts all that was written so far into storage, where it survives a crash.
    #[doc(alias = "MPI_File_sync")]
    pub fn flush(&self) -> Result<()> {
        self.untyped.call("flush", "flush", || self.untyped.flush())
    }

    /// Flushes the file, and gives a new one its name, unless a write to it has failed.
    ///
    /// A new file that is dropped instead keeps its temporary name, and the program then exits with
    /// a failure. Dropping is not collective.
    #[doc(alias = "MPI_File_close")]
    pub fn close(self) -> Result<()> {
        self.untyped.close()
    }

    /// Closes the file without keeping the changes. A new file is removed, and any earlier one stays.
    /// One that was appended to in place goes back to its last flush, which a read also makes.
    pub fn discard(self) -> Result<()> {
        self.untyped.discard()
    }
}

impl<T> fmt::Debug for RecordFile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordFile")
            .field("path", &self.untyped.path)
            .field("len", &self.len())
            .field("record_size", &self.record_size())
            .finish()
    }
}
