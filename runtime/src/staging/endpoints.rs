//! The memory side of a transfer. Positions count the selected rows from zero.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::error::Result;
use crate::records::{Conversion, Records, RecordsMut};

/// Supplies the rows of a write. In a one-dimensional selection they are asked for in order.
pub(crate) trait Source {
    /// Fills `rows` with the stored form of the records at `positions`.
    fn pack(&mut self, positions: Range<usize>, rows: RecordsMut) -> Result<()>;

    /// All rows, if they are in their stored form already and so need no buffer.
    fn as_rows(&self) -> Option<Records<'_>> {
        None
    }
}

/// Takes the rows of a read. In a one-dimensional selection they come in order.
pub(crate) trait Sink {
    /// Takes the stored `rows` that are at `positions`.
    fn unpack(&mut self, positions: Range<usize>, rows: Records) -> Result<()>;

    /// Room for all rows, if they are wanted in their stored form and so need no buffer.
    fn as_rows(&mut self) -> Option<RecordsMut<'_>> {
        None
    }
}

/// A slice of records as a source. Errors count rows from `first_row`.
pub(crate) struct Pack<'a> {
    pub(crate) records: Records<'a>,
    pub(crate) conversion: &'a Conversion,
    pub(crate) first_row: usize,
}

/// A slice of records as a sink. Errors count rows from `first_row`.
pub(crate) struct Unpack<'a> {
    pub(crate) records: RecordsMut<'a>,
    pub(crate) conversion: &'a Conversion,
    pub(crate) first_row: usize,
}

impl Source for Pack<'_> {
    fn pack(&mut self, positions: Range<usize>, rows: RecordsMut) -> Result<()> {
        let first_row = self.first_row + positions.start;
        self.conversion.run(self.records.slice(positions), rows, first_row)
    }

    fn as_rows(&self) -> Option<Records<'_>> {
        self.conversion.source_as_rows(self.records)
    }
}

impl Sink for Unpack<'_> {
    fn unpack(&mut self, positions: Range<usize>, rows: Records) -> Result<()> {
        let first_row = self.first_row + positions.start;
        self.conversion.run(rows, self.records.slice(positions), first_row)
    }

    fn as_rows(&mut self) -> Option<RecordsMut<'_>> {
        self.conversion.target_as_rows(self.records.reborrow())
    }
}

/// Rows that are packed already, from [`Records::bytes`].
impl Source for Records<'_> {
    fn pack(&mut self, positions: Range<usize>, rows: RecordsMut) -> Result<()> {
        Conversion::verbatim(self.element().size()).run(self.slice(positions), rows, 0)
    }

    fn as_rows(&self) -> Option<Records<'_>> {
        Some(*self)
    }
}

/// Room for rows as they are stored, from [`RecordsMut::bytes`].
impl Sink for RecordsMut<'_> {
    fn unpack(&mut self, positions: Range<usize>, rows: Records) -> Result<()> {
        Conversion::verbatim(self.element().size()).run(rows, self.slice(positions), 0)
    }

    fn as_rows(&mut self) -> Option<RecordsMut<'_>> {
        Some(self.reborrow())
    }
}

impl<F: FnMut(Range<usize>, RecordsMut) -> Result<()>> Source for F {
    fn pack(&mut self, positions: Range<usize>, rows: RecordsMut) -> Result<()> {
        self(positions, rows)
    }
}

impl<F: FnMut(Range<usize>, Records) -> Result<()>> Sink for F {
    fn unpack(&mut self, positions: Range<usize>, rows: Records) -> Result<()> {
        self(positions, rows)
    }
}
