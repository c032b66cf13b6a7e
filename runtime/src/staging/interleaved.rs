//! Two-phase output for ranks whose ranges of a one-dimensional table alternate.
//!
//! The ranks fill one window of the table after another. Each gathers one block of the window from
//! the others, and writes it as one run.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::endpoints::Source;
use super::rounds::zeroed_rows;
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::records::{Records, RecordsMut};

/// Few rows go to few ranks.
const BLOCK_BYTES: Range<usize> = 256 << 10..2 << 20;
/// A rank with more blocks than this in one window would keep the others waiting.
const MAX_BLOCKS_PER_WINDOW: usize = 4;
/// In a message, each piece begins with its first row in the block and its length.
const HEADER_BYTES: usize = size_of::<[usize; 2]>();

pub(crate) struct Interleaved<'a> {
    ranks: &'a ProcessGroup,
    /// The rows of all ranks.
    whole: Range<usize>,
    /// This rank's ranges, cut where blocks end.
    pieces: Vec<Range<usize>>,
    block_rows: usize,
    row_size: usize,
}

impl<'a> Interleaved<'a> {
    /// The ascending `ranges` of all ranks must fill one range together. There is none unless each
    /// rank's are spread over all of it. Collective.
    pub(crate) fn new(
        ranks: &'a ProcessGroup,
        ranges: &[Range<usize>],
        row_size: usize,
    ) -> Result<Option<Self>> {
        // The start is reflected, so that one maximum finds the least start and the greatest end.
        let own = ranges.first().zip(ranges.last());
        let own = own.map_or([0; 2], |(first, last)| [isize::MAX as usize - first.start, last.end]);
        let ((), [before_limit, end]) = ranks.greatest_if_ok(Ok(()), own)?;
        let whole = isize::MAX as usize - before_limit..end;
        let even = whole.len().div_ceil(ranks.size()) * row_size;
        let block_rows = even.clamp(BLOCK_BYTES.start, BLOCK_BYTES.end).div_ceil(row_size);
        let mut this = Self { ranks, whole, pieces: Vec::new(), block_rows, row_size };
        for Range { mut start, end } in ranges.iter().cloned() {
            while start < end {
                let stop = end.min(this.block(this.block_of(start)).end);
                this.pieces.push(start..stop);
                start = stop;
            }
        }
        let window = |piece: &Range<usize>| this.block_of(piece.start) / ranks.size();
        let windows = this.pieces.chunk_by(|a, b| window(a) == window(b));
        let most = windows.map(|pieces| pieces.iter().map(Range::len).sum()).max().unwrap_or(0);
        let limit = MAX_BLOCKS_PER_WINDOW * BLOCK_BYTES.end.div_ceil(row_size);
        Ok((ranks.greatest(most)? <= limit).then_some(this))
    }

    /// Packs this rank's rows, and gives `write` each of its blocks. After an error a rank goes on
    /// exchanging rows, since the others wait for them, and returns it in the end. Collective.
    pub(crate) fn gather(
        &self,
        source: &mut dyn Source,
        write: &mut dyn FnMut(Range<usize>, Records) -> Result<()>,
    ) -> Result<()> {
        let (ranks, size) = (self.ranks, self.row_size);
        let mut block = ranks.all_ok(zeroed_rows(self.block_rows.min(self.whole.len()), size))?;
        let (mut left, mut position, mut outcome) = (&self.pieces[..], 0, Ok(()));
        for first in (0..self.whole.len().div_ceil(self.block_rows)).step_by(ranks.size()) {
            let count = left.partition_point(|it| self.block_of(it.start) < first + ranks.size());
            let (window, mut outgoing) = (left.split_off(..count).unwrap_or_default(), Vec::new());
            for pieces in window.chunk_by(|a, b| self.block_of(a.start) == self.block_of(b.start)) {
                let number = self.block_of(pieces[0].start);
                let (rank, mut message) = (number - first, Vec::new());
                if rank != ranks.rank() {
                    message.reserve(pieces.iter().map(|it| HEADER_BYTES + it.len() * size).sum());
                }
                for piece in pieces {
                    let (start, len) = (piece.start - self.block(number).start, piece.len());
                    let room = match rank == ranks.rank() {
                        true => &mut block[start * size..][..len * size],
                        false => add_piece(&mut message, [start, len], size),
                    };
                    let room = RecordsMut::bytes(room, size);
                    outcome = outcome.and_then(|()| source.pack(position..position + len, room));
                    position += len;
                }
                outgoing.push((rank, message));
            }
            for (_, message) in ranks.sparse_exchange(outgoing)? {
                let mut rest = &message[..];
                while let Some(header) = rest.split_off(..HEADER_BYTES) {
                    let [start, len]: [usize; 2] = bytemuck::pod_read_unaligned(header);
                    let rows = rest.split_off(..len * size).expect("a whole piece");
                    block[start * size..][..rows.len()].copy_from_slice(rows);
                }
            }
            let own = self.block(first + ranks.rank());
            if !own.is_empty() {
                let rows = Records::bytes(&block[..own.len() * size], size);
                outcome = outcome.and_then(|()| write(own, rows));
            }
        }
        outcome
    }

    fn block_of(&self, row: usize) -> usize {
        (row - self.whole.start) / self.block_rows
    }

    fn block(&self, number: usize) -> Range<usize> {
        let start = self.whole.start + number * self.block_rows;
        start..self.whole.end.min(start + self.block_rows)
    }
}

/// Gives the room for the rows of the piece.
fn add_piece(message: &mut Vec<u8>, header @ [_, len]: [usize; 2], size: usize) -> &mut [u8] {
    message.extend(bytemuck::bytes_of(&header));
    let start = message.len();
    message.resize(start + len * size, 0);
    &mut message[start..]
}
