//! Records that are to be sent or split.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::slice::Records;

/// All records of a slice, or those at some positions in it.
#[derive(Clone, Copy)]
pub(crate) struct Subset<'a> {
    pub(crate) records: Records<'a>,
    pub(crate) positions: Option<&'a [u32]>,
}

impl<'a> From<Records<'a>> for Subset<'a> {
    #[inline]
    fn from(records: Records<'a>) -> Self {
        Self { records, positions: None }
    }
}

impl Subset<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.positions.map_or(self.records.len(), <[u32]>::len)
    }

    #[inline]
    pub(crate) fn slice(self, rows: Range<usize>) -> Self {
        match self.positions {
            Some(positions) => Self { positions: Some(&positions[rows]), ..self },
            None => self.records.slice(rows).into(),
        }
    }
}
