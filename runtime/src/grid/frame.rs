//! From local positions to places in memory.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::error::{Result, error};
use crate::geometry::Axes;

/// Which local positions exist, and how far apart their cells are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<const D: usize> {
    /// The position of the first cell: minus the ghost width, in a whole array.
    pub(crate) lowest: [isize; D],
    /// The number of cells along each axis, ghosts included.
    pub(crate) extent: [usize; D],
    /// In cells.
    pub(crate) strides: [usize; D],
}

impl<const D: usize> Frame<D> {
    /// An interior of `shape` with ghosts on both sides, with no gaps.
    #[inline(always)]
    pub(crate) fn row_major(shape: [usize; D], ghosts: [usize; D]) -> Self {
        let extent: [_; D] = std::array::from_fn(|axis| shape[axis] + 2 * ghosts[axis]);
        let strides = std::array::from_fn(|axis| extent[axis + 1..].iter().product());
        Self { lowest: ghosts.map(|width| -(width as isize)), extent, strides }
    }

    /// The number of cells from the first to the one at `position`, if there is one.
    ///
    /// A loop along the last axis vectorises only if its every exit is a bound on that axis. So a
    /// bad position on another axis empties the line, by a mask that cannot turn into a branch.
    #[inline(always)]
    pub(crate) fn offset(self, position: [isize; D]) -> Option<usize> {
        let (mut offset, mut line) = (0usize, self.extent[D - 1]);
        for axis in 0..D - 1 {
            let index = self.index(position, axis);
            // The sign is set when `index < extent`, as no extent is past `isize::MAX`.
            let inside = (index.wrapping_sub(self.extent[axis]) & !index).cast_signed();
            line &= (inside >> (isize::BITS - 1)).cast_unsigned();
            offset = offset.wrapping_add(index.wrapping_mul(self.strides[axis]));
        }
        let index = self.index(position, D - 1);
        if index < line { Some(offset + index * self.strides[D - 1]) } else { None }
    }

    /// [`offset`](Self::offset) for indexing.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn expect_offset(self, position: [isize; D]) -> usize {
        if let Some(offset) = self.offset(position) {
            return offset;
        }
        // Only numbers may reach the panic: an address would be stored on every turn of a hot loop.
        for axis in 0..D - 1 {
            if self.index(position, axis) >= self.extent[axis] {
                out_of_bounds(axis, position[axis], self.lowest[axis], self.extent[axis]);
            }
        }
        out_of_bounds(D - 1, position[D - 1], self.lowest[D - 1], self.extent[D - 1])
    }

    /// The offsets from that of `position` to the end of the last axis.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn line(self, position: [isize; D]) -> Range<usize> {
        let (start, len) = (self.expect_offset(position), self.extent[D - 1]);
        assert!(self.strides[D - 1] == 1 || len == 1, "a line needs a row-major array");
        start..start + (len - self.index(position, D - 1))
    }

    pub(crate) fn bounds(self) -> [Range<isize>; D] {
        std::array::from_fn(|axis| span(self.lowest[axis], self.extent[axis]))
    }

    #[inline(always)]
    fn index(self, position: [isize; D], axis: usize) -> usize {
        position[axis].wrapping_sub(self.lowest[axis]).cast_unsigned()
    }
}

fn span(lowest: isize, extent: usize) -> Range<isize> {
    lowest..lowest.saturating_add_unsigned(extent)
}

#[cold]
#[inline(never)]
#[track_caller]
fn out_of_bounds(axis: usize, position: isize, lowest: isize, extent: usize) -> ! {
    panic!("position {position} on axis {axis} is outside {:?}", span(lowest, extent))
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

/// The local positions in an interior that are at least a ghost's width from every side.
pub(crate) fn inner<const D: usize>(shape: [usize; D], ghosts: [usize; D]) -> [Range<isize>; D] {
    std::array::from_fn(|axis| {
        let (len, width) = (shape[axis] as isize, ghosts[axis] as isize);
        width.min(len)..(len - width).max(width.min(len))
    })
}

/// Every position in a box, in row-major order.
pub(crate) fn positions<const D: usize>(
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
