//! Arrays that lie apart in memory, and in ranges of one table.

use std::ops::Range;

use crate::convert::Plan;
use crate::error::{Error, Result};
use crate::geometry::{Region, Strided};
use crate::h5::grid::staged_boxes;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::selection::Selection;

/// The interior or the metadata of one block.
pub(super) struct Piece {
    id: u64,
    first_row: usize,
    records: Strided,
}

impl Piece {
    pub(super) fn cells(id: u64, offset: u64, interior: Strided) -> Self {
        Self { id, first_row: offset as usize, records: interior }
    }

    pub(super) fn metadata(id: u64, row: u64, record: *mut u8) -> Self {
        let records = Strided::packed(record, [1].into(), 0);
        Self { id, first_row: row as usize, records }
    }

    fn len(&self) -> usize {
        self.records.shape.iter().product()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Way {
    ToFile,
    FromFile,
}

/// Collective.
///
/// # Safety
///
/// `plan` must lead that way between the table's format and the records, which are live, and
/// writable if it leads to them. The pieces' rows must be ascending, disjoint and within the table.
pub(super) unsafe fn transfer(
    way: Way,
    handle: &Handle,
    table: &Table,
    plan: &Plan,
    pieces: &[Piece],
) -> Result<()> {
    let (selection, ends) = select(pieces);
    let visit = &mut |span, rows| {
        staged_parts(pieces, &ends, span, rows, table.format().size, |records, part, staged| {
            let (from, to) = match way {
                Way::ToFile => (records.part(&part), staged),
                Way::FromFile => (staged, records.part(&part)),
            };
            // SAFETY: passed on from the caller, and the rows are staged.
            unsafe { from.transfer(plan, &to, part.start) }
        })
    };
    match way {
        Way::ToFile => table.write_with(handle, &selection, visit),
        Way::FromFile => table.read_with(handle, &selection, visit),
    }
}

/// The rows of the pieces, and the position among them at which each piece ends.
fn select(pieces: &[Piece]) -> (Selection, Vec<usize>) {
    let ends = pieces.iter().scan(0, |end, piece| {
        *end += piece.len();
        Some(*end)
    });
    let rows = pieces.iter().map(|piece| piece.first_row..piece.first_row + piece.len());
    (Selection::ranges(rows), ends.collect())
}

/// [`staged_boxes`] for each piece that has rows in `span`.
fn staged_parts(
    pieces: &[Piece],
    ends: &[usize],
    span: Range<usize>,
    rows: *mut u8,
    row_size: usize,
    mut visit: impl FnMut(&Strided, Region, Strided) -> Result<()>,
) -> Result<()> {
    let (first, mut next) = (ends.partition_point(|&end| end <= span.start), span.start);
    for (piece, &end) in pieces[first..].iter().zip(&ends[first..]) {
        if next == span.end {
            break;
        }
        let (start, stop) = (end - piece.len(), end.min(span.end));
        let rows = rows.wrapping_add((next - span.start) * row_size);
        staged_boxes(
            piece.records.shape,
            next - start..stop - start,
            rows,
            row_size,
            |part, staged| visit(&piece.records, part, staged),
        )
        .map_err(|error: Error| error.within(format_args!("block {}", piece.id)))?;
        next = stop;
    }
    Ok(())
}
