//! Arrays of several dimensions as sources and sinks. Positions are in row-major order.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::endpoints::{Sink, Source};
use super::selection::leading_box;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut};

/// Borrowed cells, wherever they are in memory.
pub(crate) trait Array {
    fn shape(&self) -> Axes;

    /// Converts the cells of `region` into `to`, which has no gaps along its last axis.
    fn pack_box(&self, conversion: &Conversion, region: &Region, to: CellsMut) -> Result<()>;

    /// The cells, if they are adjacent and in row-major order.
    fn as_slice(&self) -> Option<Records<'_>> {
        None
    }
}

/// An array as a source.
pub(crate) struct PackArray<'a> {
    pub(crate) array: &'a dyn Array,
    pub(crate) conversion: &'a Conversion,
}

/// An array as a sink. Errors count positions from `origin`.
pub(crate) struct UnpackArray<'a> {
    pub(crate) cells: CellsMut<'a>,
    pub(crate) conversion: &'a Conversion,
    pub(crate) origin: Axes,
}

impl Array for Cells<'_> {
    fn shape(&self) -> Axes {
        Cells::shape(self)
    }

    fn pack_box(&self, conversion: &Conversion, region: &Region, to: CellsMut) -> Result<()> {
        conversion.run_cells(self.part(region), to, region.start)
    }

    fn as_slice(&self) -> Option<Records<'_>> {
        self.as_records()
    }
}

impl Source for PackArray<'_> {
    fn pack(&mut self, positions: Range<usize>, mut rows: RecordsMut) -> Result<()> {
        each_box(self.array.shape(), positions, |region, span| {
            let to = CellsMut::row_major(rows.slice(span), region.shape);
            self.array.pack_box(self.conversion, region, to)
        })
    }

    fn as_rows(&self) -> Option<Records<'_>> {
        self.conversion.source_as_rows(self.array.as_slice()?)
    }
}

impl UnpackArray<'_> {
    /// Converts `from` into the cells of `region`.
    pub(crate) fn unpack_box(&mut self, region: &Region, from: Cells) -> Result<()> {
        self.conversion.run_cells(from, self.cells.part(region), region.shifted(self.origin).start)
    }
}

impl Sink for UnpackArray<'_> {
    fn unpack(&mut self, positions: Range<usize>, rows: Records) -> Result<()> {
        each_box(self.cells.shape(), positions, |region, span| {
            self.unpack_box(region, Cells::row_major(rows.slice(span), region.shape))
        })
    }

    fn as_rows(&mut self) -> Option<RecordsMut<'_>> {
        self.conversion.target_as_rows(self.cells.reborrow().into_records()?)
    }
}

/// Cuts a range of the row-major `positions` of `shape` into a few boxes. Each is visited with its
/// part of the range, counted from the range's start.
fn each_box(
    shape: Axes,
    positions: Range<usize>,
    mut visit: impl FnMut(&Region, Range<usize>) -> Result<()>,
) -> Result<()> {
    if positions.len() == shape.iter().product::<usize>() {
        return visit(&Region::whole(shape), 0..positions.len());
    }
    let mut done = 0;
    while done < positions.len() {
        let (mut region, left) = (Region::whole(shape), positions.start + done..positions.end);
        let count = leading_box(&shape, &left, &mut region.start, &mut region.shape);
        visit(&region, done..done + count)?;
        done += count;
    }
    Ok(())
}
