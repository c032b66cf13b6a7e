//! A grid as one global array in a record file.

use crate::error::Result;
use crate::grid::part::Part;
use crate::grid::view::{GridView, GridViewMut};
use crate::layout::H5MpiType;
use crate::record_file::{Placed, RecordFile};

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
        // SAFETY: the view borrows cells of type `T`.
        unsafe { self.store.write_grid(cells.into().part().map(placed)) }
    }

    /// Fills each rank's interior from a file that is one global array, on any decomposition.
    /// Ghosts and skipped fields stay as they are.
    pub fn read_grid_into<'a, const D: usize>(
        &self,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        // SAFETY: the view borrows cells of type `T`, mutably.
        unsafe { self.store.read_grid(None, cells.into().part().map(placed)) }
    }

    /// [`read_grid_into`](Self::read_grid_into) from a file that holds more, such as other time
    /// steps. The global array starts at `first_row`, which is the same on all ranks.
    pub fn read_grid_rows_into<'a, const D: usize>(
        &self,
        first_row: usize,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        // SAFETY: the view borrows cells of type `T`, mutably.
        unsafe { self.store.read_grid(Some(first_row), cells.into().part().map(placed)) }
    }
}

fn placed(part: Part) -> Placed {
    Placed { cells: part.interior(), region: part.region, global_shape: part.global_shape }
}
