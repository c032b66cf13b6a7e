//! The calls of [`File`] that read and write grids.

use std::ops::Range;

use crate::error::Result;
use crate::grid::partition::Partition;
use crate::grid::{Axis, Decomposition, Grid, GridViewMut};
use crate::h5::file::{Call, File};
use crate::h5::grid::GridSource;
use crate::h5::grid::axes::read_axes;
use crate::h5::grid::read::{Wanted, read_grid};
use crate::h5::grid::series::append_grid;
use crate::h5::grid::source::AnyGrid;
use crate::h5::grid::write::write_grid;
use crate::h5::table::names::find;
use crate::h5::table::storage::Storage;
use crate::layout::{H5MpiType, Layout};
use crate::records::new_vec;

impl File {
    /// Writes the interior of a grid, without its ghosts, as one dataset of the global shape.
    ///
    /// The parts of the ranks must hold each cell exactly once. It is an error if `name` is taken.
    ///
    /// ```
    /// use h5mpi::{Decomposition, File, Grid, GridView};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("run.h5");
    /// let plate = Decomposition::serial([4, 6])?;
    /// let grid = Grid::from_fn(&plate, [1, 1], |[x, y]| (10 * x + y) as f64)?;
    /// let file = File::create(&path)?;
    /// file.write_grid("heat", &grid)?;
    /// file.write_grid("mask", GridView::column_major(&[true; 24], [4, 6]))?;
    /// assert_eq!(file.read_region::<f64, 2>("heat", [3..4, 1..3])?, [31.0, 32.0]);
    /// file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_grid<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        cells: impl GridSource<'a, T, D>,
    ) -> Result<()> {
        self.write_grid_with(name, cells, &Storage::new())
    }

    /// [`write_grid`](Self::write_grid) as columns, in chunks of your choice or compressed.
    pub fn write_grid_with<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        cells: impl GridSource<'a, T, D>,
        storage: &Storage,
    ) -> Result<()> {
        self.write_any_grid(name, cells.erase(), storage)
    }

    /// Adds a grid to a series along a time axis, which is begun if `name` is free.
    ///
    /// The series is a group of columns of the shape `[steps, ..]`, with the times in `name/time`. It
    /// opens in xarray. [`truncate`](Self::truncate) drops its last steps.
    ///
    /// ```
    /// use h5mpi::{Decomposition, Grid};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// let plate = Decomposition::serial([4, 6])?;
    /// for step in 0..3 {
    ///     file.append_grid("heat", 0.5 * f64::from(step), &Grid::filled(&plate, [1, 1], step)?)?;
    /// }
    /// let mut second = Grid::<i32, 2>::new(&plate, [1, 1])?;
    /// file.read_grid_step_into("heat", 1, &mut second)?;
    /// assert_eq!((second[[3, 5]], file.read::<f64>("heat/time")?[1]), (1, 0.5));
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn append_grid<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        time: f64,
        cells: impl GridSource<'a, T, D>,
    ) -> Result<()> {
        self.append_grid_with(name, time, cells, &Storage::new())
    }

    /// [`append_grid`](Self::append_grid) with the chunks of one step and the filters, which count
    /// only when the series is begun.
    pub fn append_grid_with<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        time: f64,
        cells: impl GridSource<'a, T, D>,
        storage: &Storage,
    ) -> Result<()> {
        let (grid, detail) = (cells.erase(), format!("the time {time}\n{}", storage.line()));
        let call = Call::new("append a grid to", name).of(grid.layout).leaving_rows_alone();
        self.call(call.with(&detail), |handle| append_grid(handle, name, time, grid, storage))
    }

    /// [`read_grid_into`](Self::read_grid_into) of one step of a series, counted from zero.
    pub fn read_grid_step_into<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        step: usize,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.read_cells(name, T::LAYOUT, D, Wanted::Step(cells.into().into_interior(), step))
    }

    /// The axes that a grid or a series was written with, or else the default ones.
    pub fn read_axes<const D: usize>(&self, name: &str) -> Result<[Axis; D]> {
        const { assert!(D >= 1 && D <= crate::geometry::MAX_AXES, "a grid has 1 to 4 dimensions") };
        let axes = self.call(Call::new("read the axes of", name), |handle| {
            handle.read_attributes(|| read_axes(&find(handle.raw(), name)?, D))
        })?;
        Ok(axes.try_into().expect("one for each dimension"))
    }

    /// Reads a grid onto any decomposition of its shape. The ghosts get default values.
    ///
    /// The dataset may come from any program, as rows or as columns. Cells are converted as in
    /// [`read`](Self::read).
    ///
    /// ```
    /// use h5mpi::{Decomposition, Grid};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// # file.write_grid("heat", &vec![vec![0.5; 6]; 4])?;
    /// let plate = Decomposition::serial([4, 6])?;
    /// let heat: Grid<f64, 2> = file.read_grid("heat", &plate, [1, 1])?;
    /// # assert_eq!(heat[[3, 5]], 0.5);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn read_grid<T: H5MpiType + Default, const D: usize>(
        &self,
        name: &str,
        decomposition: &Decomposition<D>,
        ghosts: [usize; D],
    ) -> Result<Grid<T, D>> {
        self.check_decomposition(name, decomposition.partition())?;
        // The decomposition may have fewer ranks than the file, which must all learn of a failure.
        let mut grid = Grid::new(decomposition, ghosts);
        let part = grid.as_mut().map_err(|error| error.clone());
        let part = part.and_then(|grid| GridViewMut::from(grid).into_interior());
        self.read_cells(name, T::LAYOUT, D, Wanted::Whole(part)).and(grid)
    }

    /// [`read_grid`](Self::read_grid) into the interior of a grid or a view, whose global shape must
    /// be the stored one. Ghosts and skipped fields stay as they are. The ranks' parts may overlap.
    ///
    /// After an error each field holds a valid value, as after [`read_into`](Self::read_into).
    pub fn read_grid_into<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        self.read_cells(name, T::LAYOUT, D, Wanted::Whole(cells.into().into_interior()))
    }

    /// Reads a box of a stored grid, in row-major order. Each rank passes its own, which may be empty.
    pub fn read_region<T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        region: [Range<usize>; D],
    ) -> Result<Vec<T>> {
        const { assert!(D >= 1 && D <= crate::geometry::MAX_AXES, "a grid has 1 to 4 dimensions") };
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        new_vec(|cells| self.read_cells(name, T::LAYOUT, D, Wanted::Region(&region, cells)))
    }

    /// [`read_grid_into`](Self::read_grid_into) of the box that begins at `start` and has the global
    /// shape of `cells`. So a region, too, can be read onto any decomposition.
    pub fn read_region_into<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        start: [usize; D],
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        let part = cells.into().into_interior();
        self.read_cells(name, T::LAYOUT, D, Wanted::BoxAt(part, start.into()))
    }

    /// Making a grid is an agreement among the file's ranks for all of them, or for none. Otherwise
    /// they would be out of step from then on.
    #[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
    fn check_decomposition(&self, name: &str, partition: &Partition) -> Result<()> {
        self.call(Call::new("read the grid", name).with(&"a new grid"), |handle| {
            #[cfg(feature = "parallel")]
            if let Some(comm) = handle.ranks().comm() {
                let is_alike =
                    partition.processes().group.comm().is_some_and(|of| of.has_ranks_of(comm));
                let text =
                    if is_alike { "one over the file's ranks" } else { "one over other ranks" };
                return comm.agree("the decomposition", text, Ok(()));
            }
            Ok(())
        })
    }

    fn write_any_grid(&self, name: &str, grid: AnyGrid, storage: &Storage) -> Result<()> {
        let call = Call::new("write the grid", name).of(grid.layout).leaving_rows_alone();
        self.call(call.with(&storage.line()), |handle| write_grid(handle, name, grid, storage))
    }

    fn read_cells(
        &self,
        name: &str,
        layout: &'static Layout,
        ndim: usize,
        to: Wanted,
    ) -> Result<()> {
        self.call(Call::new("read the grid", name).of(layout), |handle| {
            read_grid(handle, name, layout, ndim, to)
        })
    }
}
