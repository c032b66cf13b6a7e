//! An exchange between its start and its finish.

use std::fmt;
use std::ops::Range;

use super::exchange::Exchange;
use super::job::Flow;
use crate::error::Result;
use crate::grid::frame::{Frame, inner};
use crate::grid::view::{GridView, GridViewMut};

/// An exchange that [`Halo::start`](super::Halo::start) has begun.
///
/// It borrows the array, and lends out only what is safe to touch: the interior to read, and the
/// cells that no neighbour mirrors to change.
///
/// Dropping it finishes the exchange. If it is leaked instead, the plan cannot be used again, and a
/// [`Grid`](crate::Grid) is left with no cells, since neighbours may still be reading them.
#[must_use = "the ghosts are filled by `finish`"]
pub struct HaloInFlight<'a, T, const D: usize> {
    exchange: &'a mut Exchange,
    cells: GridViewMut<'a, T, D>,
    finished: bool,
}

impl<'a, T, const D: usize> HaloInFlight<'a, T, D> {
    pub(super) fn start(
        exchange: &'a mut Exchange,
        flow: Flow,
        mut cells: GridViewMut<'a, T, D>,
    ) -> Result<Self> {
        // SAFETY: the plan was made for `T`, and the result keeps the cells borrowed. If it is
        // leaked, nothing finishes the exchange.
        unsafe { exchange.start(flow, cells.partition(), cells.part(), cells.loan.as_mut()) }?;
        Ok(Self { exchange, cells, finished: false })
    }

    /// The cells that this rank owns, at their usual local positions.
    #[inline]
    pub fn interior(&self) -> GridView<'_, T, D> {
        self.within(self.shape().map(|len| 0..len as isize))
    }

    /// The cells that are at least a ghost's width from every side, at their usual local positions.
    #[inline]
    pub fn inner_mut(&mut self) -> GridViewMut<'_, T, D> {
        let view = self.within(inner(self.shape(), self.cells.view().ghosts));
        // SAFETY: the exchange touches none of these cells, and `self` is borrowed mutably.
        unsafe { GridViewMut::from_view(view, None) }
    }

    /// Fills the ghosts. It may wait for the neighbours to reach their own `finish`.
    pub fn finish(mut self) -> Result<()> {
        self.complete()
    }

    fn complete(&mut self) -> Result<()> {
        self.finished = true;
        // SAFETY: the cells have been borrowed since the start.
        unsafe { self.exchange.finish(self.cells.loan.as_mut()) }
    }

    #[inline]
    fn shape(&self) -> [usize; D] {
        let view = self.cells.view();
        std::array::from_fn(|axis| view.frame.extent[axis] - 2 * view.ghosts[axis])
    }

    /// `bounds` must lie in the interior.
    #[inline]
    fn within(&self, bounds: [Range<isize>; D]) -> GridView<'_, T, D> {
        let view = self.cells.view();
        let lowest = bounds.each_ref().map(|range| range.start);
        let frame = Frame { lowest, extent: bounds.map(|range| range.len()), ..view.frame };
        let first = view.first.wrapping_add(view.frame.offset(lowest).unwrap_or(0));
        // SAFETY: these are some of the borrowed cells, and nobody writes them before `finish`.
        unsafe { GridView::from_raw(first, frame) }
    }
}

impl<T, const D: usize> Drop for HaloInFlight<'_, T, D> {
    fn drop(&mut self) {
        if !self.finished {
            #[cfg(feature = "mpi")]
            crate::comm::runtime::abort_if_panicking();
            // The plan keeps an error for the next call.
            let _ = self.complete();
        }
    }
}

impl<T, const D: usize> fmt::Debug for HaloInFlight<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HaloInFlight").finish_non_exhaustive()
    }
}
