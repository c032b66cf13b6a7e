//! How a transfer is cut into MPI messages, and the tag of each.
//!
//! A receive that is too short for its message is no mere error: Open MPI 4 writes past its end. So
//! a piece may be asked for before its header has come only if its tag determines its length. The
//! tags above 2¹⁶ are used for that: each of the user's tags has a range of them, which is widest
//! for tag 0 and halves as the tag doubles.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::wire::Wire;
use crate::channel::address::Tag;

/// MPI gets records that it takes in place in pieces of this size, far below what it can count.
const IN_PLACE_BYTES: usize = 16 << 20;
/// A piece that is packed or gathered stays in the cache.
const STAGED_BYTES: usize = 128 << 10;
/// A scope posts all pieces of a body at once, and MPI may buffer the first 64 KiB of each on both
/// sides. So these are longer.
const CONVERTED_BODY_BYTES: usize = 1 << 20;

/// The 64 tags from here on are for collective calls. Every MPI has them.
pub(crate) const COLLECTIVE_TAG: i32 = 32_704;
const RESERVED_TAGS: i32 = 64;
const FIRST_SIZED_TAG: usize = (1 << 16) + RESERVED_TAGS as usize;

/// The pieces of one transfer that have yet to be started. The first may be shorter than the rest.
#[derive(Clone, PartialEq)]
pub(crate) struct Pieces {
    rows: Range<usize>,
    piece_len: usize,
    /// That of the short piece, and that of the full ones.
    pub(crate) tags: [i32; 2],
}

impl Pieces {
    /// With one tag for all. Both ends must pass the same `is_staged`.
    pub(crate) fn with_tag(wire: &Wire, len: usize, is_staged: bool, tag: i32) -> Self {
        let is_staged = is_staged || !wire.is_verbatim();
        let piece_len = wire.fit(if is_staged { STAGED_BYTES } else { IN_PLACE_BYTES });
        Self { rows: 0..len, piece_len, tags: [tag; 2] }
    }

    /// The body of a message with one of the user's tags, on an MPI with tags up to `tag_bound`.
    pub(crate) fn of_body(wire: &Wire, len: usize, tag: Tag, tag_bound: usize) -> Self {
        let skipped = if i32::from(tag) < COLLECTIVE_TAG { 0 } else { RESERVED_TAGS };
        let mut plain = Self::with_tag(wire, len, false, i32::from(tag) + skipped);
        if !wire.is_verbatim() && !wire.is_stream() {
            plain.piece_len = wire.fit(CONVERTED_BODY_BYTES);
        }

        // The user's tags with the same number of bits share one of 17 equal ranges.
        let (bits, range_len) =
            (Tag::BITS - tag.leading_zeros(), tag_bound.saturating_sub(FIRST_SIZED_TAG) / 17);
        let least = (1 << bits) / 2;
        let lengths = range_len / 2 / least.max(1);
        if len >= lengths && wire.bytes(lengths) < STAGED_BYTES / 2 {
            return plain;
        }
        let piece_len = plain.piece_len.min(lengths);
        // The modulus is a multiple of `piece_len`, so the code determines the short piece.
        let code = if len < piece_len { len } else { len % (lengths / piece_len * piece_len) };
        let index = (usize::from(tag) - least) * lengths + code;
        let first = (FIRST_SIZED_TAG + bits as usize * range_len + 2 * index) as i32;
        Self { piece_len, tags: [first, first + 1], ..plain }
    }

    /// The greatest of the user's tags that there is room for.
    pub(crate) fn greatest_tag(tag_bound: usize) -> Tag {
        Tag::try_from(tag_bound - RESERVED_TAGS as usize).unwrap_or(Tag::MAX)
    }

    /// Whether each tag determines the length of its piece.
    pub(crate) fn are_sized(&self) -> bool {
        self.tags[0] != self.tags[1]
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
        let len = left % self.piece_len + 1;
        self.rows.start += len;
        Some((start..start + len, self.tags[usize::from(len == self.piece_len)]))
    }
}
