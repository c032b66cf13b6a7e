//! Rows as the bytes of a file: using records in place, and room for I/O to fill.

use std::ops::Range;

use super::cells::CellsMut;
use super::conversion::Conversion;
use super::element::Element;
use super::slice::{Records, RecordsMut};
use crate::convert::{Buffer, copy_runs};
use crate::error::Result;

/// Memory for rows that is reused, and is not cleared.
#[derive(Default)]
pub(crate) struct Scratch(Buffer);

/// Rows that have been read. Any variable-length data that they point to is freed with this.
pub(crate) struct Loaded<'a> {
    rows: Records<'a>,
    free: Option<Box<dyn FnOnce() + 'a>>,
}

impl Scratch {
    /// Uninitialised room for `count` rows of `size` bytes.
    pub(crate) fn room(&mut self, count: usize, size: usize) -> Result<RecordsMut<'_>> {
        self.room_for(count, Element::Bytes(size))
    }

    pub(super) fn room_for(&mut self, count: usize, element: Element) -> Result<RecordsMut<'_>> {
        if self.0.len() < count.saturating_mul(element.size()) {
            self.0 = Buffer::default();
            self.0 = Buffer::uninit(count, element.size())?;
        }
        Ok(RecordsMut::within(self.0.bytes(), count, element))
    }
}

impl<'a> Records<'a> {
    /// The bytes of rows that are nothing but bytes.
    pub(crate) fn as_bytes(self) -> &'a [u8] {
        assert!(matches!(self.element(), Element::Bytes(_)));
        // SAFETY: such rows are `byte_len` initialised bytes, borrowed for `'a`.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.byte_len()) }
    }
}

impl<'a> RecordsMut<'a> {
    /// The bytes of rows that are nothing but bytes. They are cleared if they were uninitialised.
    pub(crate) fn into_bytes(mut self) -> &'a mut [u8] {
        assert!(matches!(self.element(), Element::Bytes(_)));
        // SAFETY: the rows are `byte_len` bytes of any value, borrowed exclusively for `'a`.
        unsafe {
            if !self.is_initialized() {
                self.as_mut_ptr().write_bytes(0, self.byte_len());
            }
            std::slice::from_raw_parts_mut(self.as_mut_ptr(), self.byte_len())
        }
    }
}

impl<'a> Loaded<'a> {
    pub(crate) fn new(rows: Records<'a>, free: Option<Box<dyn FnOnce() + 'a>>) -> Self {
        Self { rows, free }
    }

    pub(crate) fn rows(&self) -> Records<'_> {
        self.rows
    }

    /// Copies the values at `range` of each column side by side into `to`, and gives those rows.
    pub(crate) fn interleave<'r>(
        columns: &'r [Self],
        range: Range<usize>,
        mut to: RecordsMut<'r>,
    ) -> Records<'r> {
        let element = Element::row(columns.iter().map(|column| column.rows.element()));
        let size = element.size();
        to.element().check_same(Element::Bytes(size));
        assert_eq!(to.len(), range.len());
        let (first, mut offset) = (to.as_mut_ptr(), 0);
        // SAFETY: the widths add up to a row of `to`, so the copies stay within it and fill it.
        // What the rows point to lives as long as `columns` is borrowed.
        unsafe {
            for column in columns.iter().map(|column| column.rows.slice(range.clone())) {
                let width = column.element().size();
                copy_runs(column.as_ptr(), width, first.add(offset), size, width, column.len());
                offset += width;
            }
            Records::from_raw(first, range.len(), element)
        }
    }
}

impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        if let Some(free) = self.free.take() {
            free();
        }
    }
}

impl Conversion {
    /// The records as they are, if they are already the rows that this would make of them.
    pub(crate) fn source_as_rows<'a>(&self, records: Records<'a>) -> Option<Records<'a>> {
        let (true, row @ Element::Bytes(size)) = (self.is_verbatim(), self.target()) else {
            return None;
        };
        self.check_source(records.element());
        // SAFETY: a plan to rows copies no padding, so all `size` bytes of each record are values.
        Some(unsafe { Records::from_raw(records.as_ptr(), records.byte_len() / size, row) })
    }

    /// The records as room for rows, if this would copy the rows to them unchecked.
    pub(crate) fn target_as_rows<'a>(&self, mut records: RecordsMut<'a>) -> Option<RecordsMut<'a>> {
        let (true, row @ Element::Bytes(_)) = (self.is_verbatim(), self.source()) else {
            return None;
        };
        self.check_target(records.element());
        // SAFETY: a verbatim plan from rows makes a valid record of any bytes.
        Some(unsafe { RecordsMut::from_raw(records.as_mut_ptr(), records.len(), row, false) })
    }
}

impl<'a> CellsMut<'a> {
    /// The cells as a slice, if they are adjacent and in row-major order.
    pub(crate) fn into_records(self) -> Option<RecordsMut<'a>> {
        let (raw, element) = (self.raw(), self.element());
        let len = raw.shape.iter().product();
        // SAFETY: the places of a packed array are `len` adjacent elements, borrowed for `'a`.
        (raw.is_packed(element.size())).then(|| unsafe {
            RecordsMut::from_raw(raw.first, len, element, self.is_initialized())
        })
    }
}
