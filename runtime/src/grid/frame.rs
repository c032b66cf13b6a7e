//! From local positions to places in memory.

use std::ops::Range;

use crate::error::{Result, error};
use crate::geometry::Axes;

/// Which local positions exist, and how far apart their cells are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame<const D: usize> {
    /// The position of the first cell: minus the ghost width, in a whole array.
    pub(super) lowest: [isize; D],
    /// The number of cells along each axis, ghosts included.
    pub(super) extent: [usize; D],
    /// In cells.
    pub(super) strides: [usize; D],
}

impl<const D: usize> Frame<D> {
    /// The number of cells from the first to the one at `position`, if there is one.
    #[inline(always)]
    pub(super) fn offset(&self, position: [isize; D]) -> Option<usize> {
        let mut offset = 0;
        for (axis, position) in position.into_iter().enumerate() {
            let index = position.wrapping_sub(self.lowest[axis]) as usize;
            if index >= self.extent[axis] {
                return None;
            }
            offset += index * self.strides[axis];
        }
        Some(offset)
    }

    /// [`offset`](Self::offset) for indexing.
    #[inline(always)]
    #[track_caller]
    pub(super) fn expect_offset(&self, position: [isize; D]) -> usize {
        match self.offset(position) {
            Some(offset) => offset,
            None => {
                // Passed one by one, since an array would be stored on every turn of a hot loop.
                let at = |axis| position.get(axis).copied().unwrap_or(0);
                self.out_of_bounds(at(0), at(1), at(2), at(3))
            }
        }
    }

    /// The offsets from `position` to the end of the last axis, along which cells must be adjacent.
    #[inline(always)]
    #[track_caller]
    pub(super) fn line(&self, position: [isize; D]) -> Range<usize> {
        let start = self.expect_offset(position);
        let len = self.extent[D - 1] - position[D - 1].abs_diff(self.lowest[D - 1]);
        assert!(self.strides[D - 1] == 1 || len == 1, "a line needs a row-major array");
        start..start + len
    }

    pub(super) fn bounds(&self) -> [Range<isize>; D] {
        std::array::from_fn(|axis| {
            self.lowest[axis]..self.lowest[axis].saturating_add_unsigned(self.extent[axis])
        })
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn out_of_bounds(&self, i: isize, j: isize, k: isize, l: isize) -> ! {
        panic!("position {:?} is outside {:?}", &[i, j, k, l][..D], self.bounds())
    }
}

/// The shape of an interior with ghosts on both sides, if its cells of `size` can be addressed.
pub(crate) fn with_ghosts(shape: Axes, ghosts: Axes, size: usize) -> Result<Axes> {
    let extent = Axes::from_fn(shape.len(), |axis| {
        ghosts[axis].saturating_mul(2).saturating_add(shape[axis])
    });
    extent.checked_cells(size).map(|_| extent).map_err(|_| {
        error!(Limit, "the size of an array of shape {shape:?} with ghosts {ghosts:?} overflows")
    })
}

/// Every position in a box, in row-major order.
pub(super) fn positions<const D: usize>(
    bounds: [Range<isize>; D],
) -> impl Iterator<Item = [isize; D]> {
    let first = bounds.each_ref().map(|range| range.start);
    let first = (!bounds.iter().any(Range::is_empty)).then_some(first);
    std::iter::successors(first, move |&(mut position)| {
        for axis in (0..D).rev() {
            position[axis] += 1;
            if position[axis] < bounds[axis].end {
                return Some(position);
            }
            position[axis] = bounds[axis].start;
        }
        None
    })
}
