//! A grid as one global array in a record file.
#![forbid(unsafe_code)]

use crate::error::Result;
use crate::grid::view::{GridView, GridViewMut};
use crate::layout::H5MpiType;
use crate::record_file::RecordFile;

impl<T: H5MpiType> RecordFile<T> {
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
        self.store.write_grid(cells.into().interior())
    }

    /// Fills each rank's interior from a file that is one global array, on any decomposition.
    /// Ghosts and skipped fields stay as they are.
    pub fn read_grid_into<'a, const D: usize>(
        &self,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.store.read_grid(None, cells.into().into_interior())
    }

    /// [`read_grid_into`](Self::read_grid_into) from a file that holds more, such as other time
    /// steps. The global array starts at `first_row`, which is the same on all ranks.
    pub fn read_grid_rows_into<'a, const D: usize>(
        &self,
        first_row: usize,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.store.read_grid(Some(first_row), cells.into().into_interior())
    }
}
