//! Sets of byte ranges, without and with their bytes.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges, from the start of each to its end. Ranges that touch are joined.
#[derive(Default)]
pub(crate) struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    pub(crate) fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&other_start, &other_end)) = self.0.range(..=end).next_back()
            && other_end >= start
        {
            self.0.remove(&other_start);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.0.insert(start, end);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start)
    }

    /// The parts of `range` that are not in the set, from the last to the first.
    pub(super) fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        gaps(range.clone(), self.0.range(..range.end).rev().map(|(&start, &end)| start..end))
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        for range in ranges {
            set.insert(range);
        }
        set
    }
}

/// `taken` has disjoint ranges that start before the end of `range`, from the last to the first.
fn gaps(mut range: Range<u64>, taken: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut gaps = Vec::new();
    for taken in taken.take_while(|taken| taken.end > range.start) {
        gaps.push(taken.end..range.end);
        range.end = taken.start;
    }
    gaps.push(range);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// Writes that have not reached the file, as disjoint pieces by their offsets.
#[derive(Default)]
pub(super) struct PendingWrites {
    pieces: BTreeMap<u64, Vec<u8>>,
    bytes: usize,
}

impl PendingWrites {
    /// The memory that they take.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.before(range.end).next().is_some_and(|last| last.end > range.start)
    }

    pub(super) fn insert(&mut self, offset: u64, bytes: &[u8]) {
        const BYTES_PER_PIECE: usize = 64;
        let range = span(offset, bytes);
        for (&start, piece) in self.pieces.range_mut(..range.end).rev() {
            if !copy_overlap(offset, bytes, start, piece) {
                break;
            }
        }
        for gap in gaps(range.clone(), self.before(range.end)) {
            let piece = &bytes[(gap.start - offset) as usize..(gap.end - offset) as usize];
            self.bytes += piece.len() + BYTES_PER_PIECE;
            self.pieces.insert(gap.start, piece.to_vec());
        }
    }

    /// Brings `bytes`, which were read from the file at `offset`, up to date.
    pub(super) fn apply_to(&self, offset: u64, bytes: &mut [u8]) {
        for (&start, piece) in self.pieces.range(..span(offset, bytes).end).rev() {
            if !copy_overlap(start, piece, offset, bytes) {
                break;
            }
        }
    }

    pub(super) fn into_pieces(self) -> BTreeMap<u64, Vec<u8>> {
        self.pieces
    }

    fn before(&self, end: u64) -> impl Iterator<Item = Range<u64>> {
        self.pieces.range(..end).rev().map(|(&start, piece)| span(start, piece))
    }
}

pub(crate) fn span(offset: u64, bytes: &[u8]) -> Range<u64> {
    offset..offset + bytes.len() as u64
}

/// Copies the part that two pieces of a file have in common, and tells whether there is one.
pub(super) fn copy_overlap(from_offset: u64, from: &[u8], to_offset: u64, to: &mut [u8]) -> bool {
    let start = from_offset.max(to_offset);
    let end = span(from_offset, from).end.min(span(to_offset, to).end);
    if start < end {
        let within = |offset: u64| (start - offset) as usize..(end - offset) as usize;
        to[within(to_offset)].copy_from_slice(&from[within(from_offset)]);
    }
    start < end
}
