//! Grids in files. A grid is a table of its global shape, of which each rank moves a box.

mod chunks;
mod coverage;
mod nested;
mod read;
mod write;

pub use nested::NestedView;
pub use write::GridSource;

use std::ops::Range;

use crate::error::Result;
use crate::geometry::{Axes, Region, Strided};

/// Shows `visit` the cells that a transfer has staged: those at `span` in the row-major order of
/// `shape`, adjacent from `rows` on. They come as a few boxes, each with its place in `shape`.
pub(crate) fn staged_boxes(
    shape: Axes,
    span: Range<usize>,
    rows: *mut u8,
    row_size: usize,
    mut visit: impl FnMut(Region, Strided) -> Result<()>,
) -> Result<()> {
    let (strides, mut next) = (shape.row_major_strides(1), span.start);
    while next < span.end {
        let (start, left) = (shape.position_of(next), span.end - next);
        let is_whole = |&axis: &usize| next.is_multiple_of(strides[axis]) && strides[axis] <= left;
        let outer = (0..shape.len()).find(is_whole).expect("the last axis has a stride of 1");
        let mut region = Region { start, shape };
        region.shape[..outer].fill(1);
        region.shape[outer] = (left / strides[outer]).min(shape[outer] - start[outer]);
        let first = rows.wrapping_add((next - span.start) * row_size);
        visit(region, Strided::packed(first, region.shape, row_size))?;
        next += region.cells();
    }
    Ok(())
}
