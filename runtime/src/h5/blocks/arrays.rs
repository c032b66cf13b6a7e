//! Arrays that lie apart in memory and in ranges of one table: the cells or the metadata of blocks.

use std::ops::Range;

use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut};
use crate::staging::{PackArray, Selection, Sink, Source, UnpackArray};

/// The interior or the metadata of the block `id`, and the row of a table at which it begins.
pub(crate) struct Located<C> {
    pub(crate) id: u64,
    pub(crate) first_row: u64,
    pub(crate) cells: C,
}

/// Writes `arrays`, whose rows ascend and do not overlap. Collective.
pub(super) fn write(
    handle: &Handle,
    table: &Table,
    conversion: &Conversion,
    arrays: &[Located<Cells>],
) -> Result<()> {
    let (selection, mut source) = concatenation(conversion, arrays);
    table.write(handle, &selection, &mut source)
}

/// The rows of `arrays`, and their cells one array after another.
pub(crate) fn concatenation<'a>(
    conversion: &'a Conversion,
    arrays: &'a [Located<Cells>],
) -> (Selection, impl Source + 'a) {
    let (selection, ends) = select(arrays, Cells::shape);
    let source = move |positions, mut rows: RecordsMut| {
        overlaps(&ends, positions).try_for_each(|(index, own, staged)| {
            PackArray { array: &arrays[index].cells, conversion }.pack(own, rows.slice(staged))
        })
    };
    (selection, source)
}

/// Reads `arrays`, whose rows ascend and do not overlap. It involves no other rank.
pub(super) fn read(
    table: &Table,
    conversion: &Conversion,
    arrays: &mut [Located<CellsMut>],
) -> Result<()> {
    let (selection, ends) = select(arrays, CellsMut::shape);
    table.read(&selection, &mut |positions, rows: Records| {
        overlaps(&ends, positions).try_for_each(|(index, own, staged)| {
            let Located { id, cells, .. } = &mut arrays[index];
            let origin = Region::whole(cells.shape()).start;
            (UnpackArray { cells: cells.reborrow(), conversion, origin }
                .unpack(own, rows.slice(staged)))
            .map_err(|error| error.within(format_args!("block {id}")))
        })
    })
}

/// The rows of the arrays, and the position among them at which each array ends.
fn select<C>(arrays: &[Located<C>], shape: fn(&C) -> Axes) -> (Selection, Vec<usize>) {
    let (mut ends, mut end) = (Vec::with_capacity(arrays.len()), 0);
    let rows = arrays.iter().map(|Located { first_row, cells, .. }| {
        let len: usize = shape(cells).iter().product();
        end += len;
        ends.push(end);
        *first_row as usize..*first_row as usize + len
    });
    (Selection::ranges(rows), ends)
}

/// Each array that has some of `positions`: its index, and those positions counted from its own
/// start and from theirs.
fn overlaps(
    ends: &[usize],
    positions: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let Range { start, end } = positions;
    let arrays = (ends.partition_point(|&end| end <= start)..ends.len())
        .map(|index| (index, index.checked_sub(1).map_or(0, |before| ends[before])));
    arrays.take_while(move |&(_, first)| first < end).map(move |(index, first)| {
        let (from, to) = (first.max(start), ends[index].min(end));
        (index, from - first..to - first, from - start..to - start)
    })
}
