//! Reading a grid, or a region of one.

use std::ops::Range;

use super::staged_boxes;
#[cfg(feature = "parallel")]
use crate::comm::group::ProcessGroup;
use crate::convert::{Format, Plan};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region, Strided};
use crate::grid::part::Part;
use crate::grid::partition::Partition;
use crate::grid::{Decomposition, Grid, GridViewMut};
use crate::h5::file::{Call, File};
use crate::h5::table::Table;
use crate::h5::table::read::new_records;
use crate::h5::table::selection::Selection;
use crate::layout::{H5MpiType, Layout};

/// Given the stored shape, says which cells this rank reads and where they go.
type Choice<'a> = &'a mut dyn FnMut(Axes) -> Result<(Region, Strided)>;

impl File {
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
        let part = part.and_then(|grid| GridViewMut::from(grid).part());
        // SAFETY: the part is that of a grid of `T`, which nothing else uses.
        unsafe { self.read_part(name, T::LAYOUT, D, None, part) }.and(grid)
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
        // SAFETY: the part is that of cells of `T` that are borrowed mutably.
        unsafe { self.read_part(name, T::LAYOUT, D, None, cells.into().part()) }
    }

    /// Reads a box of a stored grid, in row-major order. Each rank passes its own, which may be empty.
    pub fn read_region<T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        region: [Range<usize>; D],
    ) -> Result<Vec<T>> {
        const { assert!(D >= 1 && D <= crate::geometry::MAX_AXES, "a grid has 1 to 4 dimensions") };
        let read = |room: &mut dyn FnMut(usize) -> Result<*mut u8>| {
            let choose = &mut |shape| {
                let region = Region::checked(&region, shape)?;
                Ok((region, Strided::packed(room(region.cells())?, region.shape, size_of::<T>())))
            };
            // SAFETY: the room is for so many records of `T`.
            unsafe { self.read_cells(name, T::LAYOUT, D, choose) }
        };
        // SAFETY: a read that succeeds has filled the room.
        Ok(unsafe { new_records(read) }?.0)
    }

    /// [`read_grid_into`](Self::read_grid_into) of the box that begins at `start` and has the global
    /// shape of `cells`. So a region, too, can be read onto any decomposition.
    pub fn read_region_into<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        start: [usize; D],
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<()> {
        // SAFETY: the part is that of cells of `T` that are borrowed mutably.
        unsafe { self.read_part(name, T::LAYOUT, D, Some(start.into()), cells.into().part()) }
    }

    /// Making a grid is an agreement among the file's ranks for all of them, or for none. Otherwise
    /// they would be out of step from then on.
    #[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
    fn check_decomposition(&self, name: &str, partition: &Partition) -> Result<()> {
        self.call(Call::new("read the grid", name).with(&"a new grid"), |handle| {
            #[cfg(feature = "parallel")]
            if let ProcessGroup::Ranks(comm) = handle.ranks() {
                let is_alike =
                    partition.communicators().is_some_and(|of| of.comm.has_ranks_of(comm));
                let text =
                    if is_alike { "one over the file's ranks" } else { "one over other ranks" };
                return comm.agree("the decomposition", text, Ok(()));
            }
            Ok(())
        })
    }

    /// # Safety
    ///
    /// The part must be one of writable cells of `layout`.
    unsafe fn read_part(
        &self,
        name: &str,
        layout: &Layout,
        axes: usize,
        start: Option<Axes>,
        part: Result<Part>,
    ) -> Result<()> {
        let choose = &mut |stored: Axes| {
            let part = part.clone()?;
            let shape = part.global_shape;
            let Some(start) = start else {
                ensure!(shape == stored, Input, "it has the shape {stored:?}, not {shape:?}");
                return Ok((part.region, part.interior()));
            };
            let range = |axis: usize| start[axis]..start[axis].saturating_add(shape[axis]);
            Region::checked(&Vec::from_iter((0..axes).map(range)), stored)?;
            Ok((part.region.shifted(start), part.interior()))
        };
        // SAFETY: passed on from the caller.
        unsafe { self.read_cells(name, layout, axes, choose) }
    }

    /// # Safety
    ///
    /// `choose` must give a region within the shape, and as many writable cells of `layout`.
    unsafe fn read_cells(
        &self,
        name: &str,
        layout: &Layout,
        axes: usize,
        choose: Choice,
    ) -> Result<()> {
        self.call(Call::new("read the grid", name).of(layout), |handle| {
            let mut prepare = || {
                let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
                let shape = table.shape();
                ensure!(
                    shape.len() == axes,
                    Input,
                    "its shape {shape:?} does not have {axes} axes"
                );
                let plan = Plan::read_records(table.format(), layout)?;
                let chosen = choose(Axes::from_fn(axes, |axis| shape[axis]))?;
                Ok((table, plan, chosen))
            };
            let (table, plan, (region, to)) = handle.ranks().all_ok(prepare())?;
            let selection = Selection::region(&region.start, &region.shape);
            if plan.is_verbatim() && to.is_packed(layout.size()) {
                // SAFETY: the cells are adjacent, in the order of the selection.
                return unsafe { table.read_records(handle, &selection, 0, &plan, to.first) };
            }
            table.read_with(handle, &selection, &mut |span, rows| {
                staged_boxes(region.shape, span, rows, plan.source_size(), |cells, staged| {
                    let origin = cells.shifted(region.start).start;
                    // SAFETY: the box is a part of the caller's cells, and its rows are staged.
                    unsafe { staged.transfer(&plan, &to.part(&cells), origin) }
                })
            })
        })
    }
}
