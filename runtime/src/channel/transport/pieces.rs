//! How a transfer is cut into MPI messages, and the tag of each.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::wire::Wire;

/// MPI gets records that it takes in place in pieces of this size, far below what it can count.
const IN_PLACE_BYTES: usize = 16 << 20;
/// A piece that is packed or gathered stays in the cache.
pub(crate) const STAGED_BYTES: usize = 128 << 10;

/// The pieces of one transfer that have yet to be started. The first may be shorter than the rest.
#[derive(Clone)]
pub(crate) struct Pieces {
    rows: Range<usize>,
    /// The number of rows in a full piece.
    pub(crate) full_len: usize,
    /// That of the short piece, and that of the full ones.
    pub(crate) tags: [i32; 2],
}

impl Pieces {
    pub(crate) fn new(rows: usize, full_len: usize, tags: [i32; 2]) -> Self {
        Self { rows: 0..rows, full_len, tags }
    }

    /// Of records that lie end to end, with one tag for all.
    pub(crate) fn contiguous(wire: &Wire, rows: usize, tag: i32) -> Self {
        let bytes = if wire.is_verbatim() { IN_PLACE_BYTES } else { STAGED_BYTES };
        Self::new(rows, wire.fit(bytes), [tag; 2])
    }

    /// Of records that the sender picks by position, with one tag for all.
    pub(crate) fn gathered(wire: &Wire, rows: usize, tag: i32) -> Self {
        Self::new(rows, wire.fit(STAGED_BYTES), [tag; 2])
    }

    /// The number of rows in them.
    pub(crate) fn rows(&self) -> usize {
        self.rows.len()
    }
}

impl Iterator for Pieces {
    /// The rows of a piece, and its tag.
    type Item = (Range<usize>, i32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (start, left) = (self.rows.start, self.rows.len().checked_sub(1)?);
        let len = left % self.full_len + 1;
        self.rows.start += len;
        Some((start..start + len, self.tags[usize::from(len == self.full_len)]))
    }
}
