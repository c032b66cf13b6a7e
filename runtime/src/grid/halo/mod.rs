//! Filling ghosts from their owners, and adding them back.
//!
//! `link` works out which cells go where, and `exchange` runs the whole. Cells of other ranks come
//! through `neighbours`, by `mailbox` within a node and by `message` beyond it, until `parting`.

mod exchange;
mod flight;
mod job;
mod link;
#[cfg(feature = "mpi")]
mod mailbox;
#[cfg(feature = "mpi")]
mod message;
#[cfg(feature = "mpi")]
mod neighbours;
#[cfg(feature = "mpi")]
mod parting;

use std::fmt;
use std::marker::PhantomData;

use exchange::Exchange;
pub use flight::HaloInFlight;
use job::Flow;
pub use link::Ghosts;

use super::decomposition::Decomposition;
use super::view::{GridView, GridViewMut};
use crate::error::Result;
use crate::layout::{Fields, H5MpiType};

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
pub struct Halo<T, const D: usize> {
    exchange: Exchange,
    cell: PhantomData<fn(T) -> T>,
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
        let partition = decomposition.partition();
        let part = cells.into().part_of(partition);
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        let exchange = Exchange::plan(partition, part, ghosts, T::LAYOUT, fields.paths())?;
        Ok(Self { exchange, cell: PhantomData })
    }

    /// Copies into each ghost the cell that it mirrors. Ghosts beyond the ends of an axis that is
    /// not periodic are left alone, for boundary conditions.
    pub fn exchange<'a>(&mut self, cells: impl Into<GridViewMut<'a, T, D>>) -> Result<()> {
        HaloInFlight::start(&mut self.exchange, Flow::Fill, cells.into())?.finish()
    }

    /// Begins an [`exchange`](Self::exchange), so that work which needs no ghosts can overlap it.
    pub fn start<'a>(
        &'a mut self,
        cells: impl Into<GridViewMut<'a, T, D>>,
    ) -> Result<HaloInFlight<'a, T, D>> {
        HaloInFlight::start(&mut self.exchange, Flow::Fill, cells.into())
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
        HaloInFlight::start(&mut self.exchange, Flow::Add, cells.into())?.finish()
    }
}

impl<T, const D: usize> fmt::Debug for Halo<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halo").finish_non_exhaustive()
    }
}
