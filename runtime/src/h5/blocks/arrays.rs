//! Arrays that lie apart in memory, and one after another in the rows of a transfer.

use std::ops::Range;

use crate::geometry::{Axes, Region};
use crate::grid::blocks::BlockEntry;
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut};
use crate::staging::{PackArray, Sink, Source, UnpackArray};

/// Supplies the cells of `arrays`, one array after another.
pub(crate) fn source<'a>(conversion: &'a Conversion, arrays: &'a [Cells]) -> impl Source + 'a {
    let starts = starts(arrays.iter().map(Cells::shape));
    move |positions, mut rows: RecordsMut| {
        overlaps(&starts, positions).try_for_each(|(index, own, staged)| {
            PackArray { array: &arrays[index], conversion }.pack(own, rows.slice(staged))
        })
    }
}

/// Fills `arrays`, one after another. Errors name the block by its place in `entries`.
pub(super) fn sink<'a>(
    conversion: &'a Conversion,
    mut arrays: Vec<CellsMut<'a>>,
    entries: &'a [BlockEntry],
) -> impl Sink + 'a {
    let starts = starts(arrays.iter().map(CellsMut::shape));
    move |positions, rows: Records| {
        overlaps(&starts, positions).try_for_each(|(index, own, staged)| {
            let cells = arrays[index].reborrow();
            let origin = Region::whole(cells.shape()).start;
            let unpacked =
                UnpackArray { cells, conversion, origin }.unpack(own, rows.slice(staged));
            unpacked.map_err(|error| error.within(format_args!("block {}", entries[index].id)))
        })
    }
}

/// The position at which each array begins, and then the end of the last.
fn starts(shapes: impl ExactSizeIterator<Item = Axes>) -> Vec<usize> {
    let mut starts = vec![0; shapes.len() + 1];
    for (index, shape) in shapes.enumerate() {
        starts[index + 1] = starts[index] + shape.cells();
    }
    starts
}

/// Each array that has some of `positions`: its index, and those positions counted from its own
/// start and from theirs.
fn overlaps(
    starts: &[usize],
    Range { start, end }: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let arrays = starts.partition_point(|&first| first <= start) - 1..starts.len() - 1;
    arrays.take_while(move |&index| starts[index] < end).map(move |index| {
        let first = starts[index];
        let (from, to) = (first.max(start), starts[index + 1].min(end));
        (index, from - first..to - first, from - start..to - start)
    })
}
