//! [`Halo`], and an exchange between its start and its finish.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::grid_links::{Ghosts, links};
use crate::convert::Operation;
use crate::error::{Result, ensure};
use crate::exchange::arrays::Arrays;
use crate::exchange::transport::{Action, Transport};
use crate::geometry::Axes;
use crate::grid::decomposition::Decomposition;
use crate::grid::frame::inner;
use crate::grid::partition::Partition;
use crate::grid::placement::Placement;
use crate::grid::view::{GridView, GridViewMut};
use crate::layout::{Fields, H5MpiType, Paths};
use crate::records::CellsMut;

/// A plan for exchanging ghost cells. Running it allocates nothing.
///
/// One plan serves every array with the same decomposition and ghost widths: grids, slices and
/// `ndarray` views. All ranks make the same calls in the same order, each with its share of the
/// same array, but a rank waits only for its neighbours.
///
/// ```
/// use h5mpi::{Decomposition, Ghosts, Grid, Halo};
///
/// let ring = Decomposition::builder([8]).periodic([true]).build_serial()?;
/// let mut grid = Grid::from_fn(&ring, [2], |[x]| x as f64)?;
/// let mut halo = Halo::new(&ring, &grid, Ghosts::Faces)?;
/// halo.exchange(&mut grid)?;
/// assert_eq!((grid[[-1]], grid[[8]]), (7.0, 0.0));
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// An exchange that fails on one rank fails on its neighbours too, then on theirs at the next
/// exchange, and so on. A plan that has failed gives that error from then on.
#[doc(alias = "MPI_Neighbor_alltoallw")]
pub struct Halo<T, const D: usize> {
    transport: Transport,
    partition: Arc<Partition>,
    /// The shape of an array, ghosts included.
    extent: Axes,
    widths: Axes,
    /// Column-major arrays are handled as their transposes, so that packing follows memory.
    transposed: bool,
    fields: Paths,
    cell: PhantomData<fn(T) -> T>,
}

/// An exchange that [`Halo::start`] has begun.
///
/// It borrows the array, and lends out only what the exchange leaves alone: the interior to read,
/// and the cells that no neighbour mirrors to change.
///
/// Dropping it finishes the exchange. If it is leaked instead, the plan cannot be used again.
#[must_use = "the ghosts are filled by `finish`"]
pub struct HaloInFlight<'a, T, const D: usize> {
    plan: &'a mut Halo<T, D>,
    cells: GridViewMut<'a, T, D>,
    /// What finishes the exchange, until it has run. A `Drop` cannot ask that `T` be an `H5MpiType`.
    finish: Option<fn(&mut Self) -> Result<()>>,
}

impl<T: H5MpiType, const D: usize> Halo<T, D> {
    /// Plans for arrays like `cells`, whose interior is this rank's share of `decomposition`.
    /// Collective.
    ///
    /// # Errors
    ///
    /// If the ranks disagree, the array is not the share, or a ghost is wider than the share
    /// that it mirrors.
    pub fn new<'a>(
        decomposition: &Decomposition<D>,
        cells: impl Into<GridView<'a, T, D>>,
        ghosts: Ghosts,
    ) -> Result<Self> {
        Self::with_fields(decomposition, cells, ghosts, Fields::ALL)
    }

    /// [`new`](Self::new) for some fields only. The others are neither read nor changed.
    pub fn with_fields<'a>(
        decomposition: &Decomposition<D>,
        cells: impl Into<GridView<'a, T, D>>,
        ghosts: Ghosts,
        fields: Fields<T>,
    ) -> Result<Self> {
        let (partition, fields) = (Arc::clone(decomposition.partition()), fields.paths());
        let processes = decomposition.partition().processes();
        let cells = cells.into().cells_of(&partition);
        let text =
            cells.as_ref().map(|(_, at)| format!("ghosts {:?}\n`Ghosts::{ghosts:?}`", at.ghosts));
        let (cells, at) = processes.group.agree("the halo", &text.unwrap_or_default(), cells)?;
        let column_major = cells.raw().strides[0] < cells.raw().strides[D - 1];
        let transposed = processes.group.all_have(column_major.into())? && column_major;

        let mut transport =
            Transport::new(processes.group.try_clone()?, "the halo", T::LAYOUT, fields)?;
        let links = links(&partition, at.ghosts, ghosts, transposed, transport.record_size());
        transport.connect(processes.node.as_ref(), links)?;
        let (extent, widths) = (cells.shape(), at.ghosts);
        Ok(Self { transport, partition, extent, widths, transposed, fields, cell: PhantomData })
    }

    /// Copies into each ghost the cell that it mirrors. Ghosts beyond the ends of an axis that is
    /// not periodic are left alone, for boundary conditions.
    pub fn exchange<'a>(&mut self, cells: impl Into<GridViewMut<'a, T, D>>) -> Result<()> {
        self.run(Action::Forward(self.fields), cells.into())
    }

    /// Begins an [`exchange`](Self::exchange), so that work which needs no ghosts can overlap it.
    pub fn start<'a>(
        &'a mut self,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<HaloInFlight<'a, T, D>> {
        let (action, mut cells) = (Action::Forward(self.fields), cells.into());
        self.with((&mut cells).into(), |transport, arrays| transport.start(action, arrays, false))?;
        let finish = |HaloInFlight { plan, cells, .. }: &mut HaloInFlight<'a, T, D>| {
            plan.with(cells.into(), Transport::finish)
        };
        Ok(HaloInFlight { plan: self, cells, finish: Some(finish) })
    }

    /// The reverse of an exchange: adds each ghost, field by field, to the cell that it mirrors.
    ///
    /// The ghosts keep their values. The order of the additions depends on neither timing nor
    /// which ranks share a node, so a run can be repeated bit for bit.
    ///
    /// # Errors
    ///
    /// If one of the planned fields is not made of numbers.
    pub fn add_to_owners<'a>(&mut self, cells: impl Into<GridViewMut<'a, T, D>>) -> Result<()> {
        self.run(Action::Reverse(Operation::Sum, self.fields), cells.into())
    }

    fn run(&mut self, action: Action, view: GridViewMut<T, D>) -> Result<()> {
        self.with(view, |transport, arrays| transport.run(action, arrays))
    }

    /// Gives `call` the cells as the links see them.
    #[inline]
    fn with(
        &mut self,
        view: GridViewMut<T, D>,
        call: impl FnOnce(&mut Transport, &mut Arrays) -> Result<()>,
    ) -> Result<()> {
        let shared = view.shared_on(&self.partition).filter(|_| !self.transposed).map(Arc::as_ref);
        let cells = self.check(view);
        let targets = &mut [self.transport.accept(cells)?];
        call(&mut self.transport, &mut Arrays { source: None, targets, shared })
    }

    fn check<'a>(&self, view: GridViewMut<'a, T, D>) -> Result<CellsMut<'a>> {
        let is_served = self.partition.check_serves(view.view().partition());
        let (cells, Placement { ghosts, .. }) = view.into_cells()?;
        let (Self { extent, widths, .. }, shape) = (self, cells.shape());
        ensure!(
            shape == *extent && ghosts == *widths,
            Input,
            "the halo is planned for shape {extent:?} with ghosts {widths:?} included, but the \
             array has shape {shape:?} and ghosts {ghosts:?}"
        );
        is_served?;
        Ok(if self.transposed { cells.transposed() } else { cells })
    }
}

impl<T, const D: usize> HaloInFlight<'_, T, D> {
    /// The cells that this rank owns, at their usual local positions.
    #[inline]
    pub fn interior(&self) -> GridView<'_, T, D> {
        self.cells.view().within(self.shape().map(|len| 0..len as isize))
    }

    /// The cells that are at least a ghost's width from every side, at their usual local positions.
    #[inline]
    pub fn inner_mut(&mut self) -> GridViewMut<'_, T, D> {
        self.cells.within(inner(self.shape(), self.plan.widths.to_array()))
    }

    /// Fills the ghosts. It may wait for the neighbours to reach their own `finish`.
    pub fn finish(mut self) -> Result<()> {
        self.finish.take().map_or(Ok(()), |finish| finish(&mut self))
    }

    #[inline]
    fn shape(&self) -> [usize; D] {
        std::array::from_fn(|axis| self.plan.extent[axis] - 2 * self.plan.widths[axis])
    }
}

impl<T, const D: usize> Drop for HaloInFlight<'_, T, D> {
    fn drop(&mut self) {
        if let Some(finish) = self.finish.take() {
            #[cfg(feature = "mpi")]
            crate::comm::runtime::abort_if_panicking();
            // The plan keeps an error for the next call.
            let _ = finish(self);
        }
    }
}

impl<T, const D: usize> fmt::Debug for Halo<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halo").finish_non_exhaustive()
    }
}

impl<T, const D: usize> fmt::Debug for HaloInFlight<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HaloInFlight").finish_non_exhaustive()
    }
}
