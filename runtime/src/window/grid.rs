//! One-sided access to a grid, by global position.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use mpi::Rank;

use super::access::TargetPart;
use super::epoch::Epoch;
use super::fence::RawWindow;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::grid::decomposition::Decomposition;
use crate::grid::partition::Partition;
use crate::grid::view::{GridView, GridViewMut};
use crate::layout::H5MpiType;

/// A window over the interior of a grid, in place. Any rank can reach any cell by its global
/// position, and a region may span the shares of many ranks.
///
/// ```no_run
/// use h5mpi::{Decomposition, Grid, GridWindow, Operation};
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let cube = Decomposition::new(&universe.world(), [64, 64, 64])?;
/// let mut charge = Grid::filled(&cube, [1, 1, 1], 0.0)?;
///
/// GridWindow::new(&cube, &mut charge)?.fence(|epoch| {
///     epoch.accumulate([31..33, 31..33, 31..33], [0.125; 8], Operation::Sum)
/// })?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// Creating one is collective and dropping it is not. To keep it for many fences, reach the cells
/// in between through [`view`](Self::view) and [`view_mut`](Self::view_mut). The grid is borrowed
/// until the window is dropped:
///
/// ```compile_fail,E0505
/// fn free(line: &h5mpi::Decomposition<1>, mut grid: h5mpi::Grid<f64, 1>) {
///     let _window = h5mpi::GridWindow::new(line, &mut grid);
///     drop(grid);
/// }
/// ```
pub struct GridWindow<'a, T, const D: usize> {
    raw: RawWindow,
    cells: GridViewMut<'a, T, D>,
    partition: Arc<Partition>,
}

impl<'a, T: H5MpiType, const D: usize> GridWindow<'a, T, D> {
    /// A window over a `&mut Grid` or a view, whose interior is this rank's share of
    /// `decomposition`. Collective.
    pub fn new(
        decomposition: &Decomposition<D>,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<Self> {
        let (cells, partition) = (cells.into(), decomposition.partition());
        let processes = partition.processes();
        let (comm, node) = processes.ranks_for("a window over a grid")?;
        let (all, placement) =
            RawWindow::agree(&comm, T::LAYOUT, D, cells.view().cells_of(partition))?;
        let (interior, shared) = (all.part(&placement.interior()), cells.shared_on(partition));
        let raw = RawWindow::new(comm, node, T::LAYOUT, interior, shared.cloned())?;
        Ok(Self { raw, cells, partition: partition.clone() })
    }

    /// [`Window::fence`](crate::Window::fence), where a place is a range of global positions along
    /// each axis. Ghosts are not reached, and places do not wrap around a periodic axis.
    pub fn fence<'env, R>(
        &mut self,
        work: impl FnOnce(&mut Epoch<'_, 'env, T, [Range<usize>; D]>) -> Result<R>,
    ) -> Result<R> {
        let partition = &*self.partition;
        let locate = |ranges: &[_; D], _: &_, parts: &mut _| locate(partition, ranges, parts);
        Epoch::fence(&mut self.raw, self.cells.interior_mut()?, &locate, work)
    }
}

impl<T, const D: usize> GridWindow<'_, T, D> {
    /// This rank's cells.
    pub fn view(&self) -> GridView<'_, T, D> {
        self.cells.view()
    }

    /// This rank's cells, to change.
    pub fn view_mut(&mut self) -> GridViewMut<'_, T, D> {
        (&mut self.cells).into()
    }

    /// Whether all ranks reach each other's cells through shared memory.
    pub fn shares_memory(&self) -> bool {
        self.raw.shares_memory()
    }
}

/// Cuts a global region along the shares.
fn locate(
    partition: &Partition,
    ranges: &[Range<usize>],
    parts: &mut Vec<TargetPart>,
) -> Result<Axes> {
    let region = Region::checked(ranges, partition.shape)?;
    parts.extend(partition.shares_in(&region).map(|(rank, share)| {
        let common = region.intersection(&share);
        let (there, here) = (common.relative_to(share.start), common.relative_to(region.start));
        TargetPart { rank: rank as Rank, there, here }
    }));
    Ok(region.shape)
}

/// Makes the borrow last, since MPI must let go of the cells before they are freed.
impl<T, const D: usize> Drop for GridWindow<'_, T, D> {
    fn drop(&mut self) {}
}

impl<T, const D: usize> fmt::Debug for GridWindow<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GridWindow").field("cells", &self.cells).finish_non_exhaustive()
    }
}
