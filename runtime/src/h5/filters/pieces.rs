//! Cutting the boxes of a transfer along the grid of chunks.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use crate::staging::Hyperslab;

/// The cells of a dataset, and its chunks.
pub(super) struct ChunkGrid<'a> {
    pub(super) shape: Vec<usize>,
    pub(super) chunk: &'a [usize],
    pub(super) cell_size: usize,
}

/// The cells that one box of a transfer has in one chunk.
pub(super) struct Piece {
    pub(super) shape: Vec<usize>,
    pub(super) in_chunk: Place,
    pub(super) in_buffer: Place,
}

/// Where a box lies in some bytes. Its last axis has no gaps.
pub(super) struct Place {
    pub(super) offset: usize,
    strides: Vec<usize>,
}

impl ChunkGrid<'_> {
    pub(super) fn chunk_bytes(&self) -> usize {
        self.chunk.iter().product::<usize>() * self.cell_size
    }

    /// The first cell of a chunk. Chunks are numbered in row-major order.
    pub(super) fn start_of(&self, mut number: usize) -> Vec<usize> {
        let mut start = vec![0; self.shape.len()];
        for axis in (0..start.len()).rev() {
            let count = self.shape[axis].div_ceil(self.chunk[axis]);
            (start[axis], number) = (number % count * self.chunk[axis], number / count);
        }
        start
    }

    /// Whether the pieces, which do not overlap, are all the cells that the dataset has in a chunk.
    pub(super) fn is_covered(&self, number: usize, pieces: &[Piece]) -> bool {
        let lens = self.start_of(number).into_iter().zip(&self.shape).zip(self.chunk);
        let cells: usize = lens.map(|((start, len), &chunk)| chunk.min(len - start)).product();
        cells == pieces.iter().map(Piece::cells).sum::<usize>()
    }

    /// The pieces in each chunk, of `tiles` that lie one after another in a buffer. A tile has all of
    /// the axes that follow its own.
    pub(super) fn cut(&self, tiles: &[Hyperslab]) -> BTreeMap<usize, Vec<Piece>> {
        let (mut pieces, mut tile_offset) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for tile in tiles {
            let ranges =
                Vec::from_iter((0..self.shape.len()).map(|axis| match tile.start.get(axis) {
                    Some(&start) => start..start + tile.shape[axis],
                    None => 0..self.shape[axis],
                }));
            let tile_shape = Vec::from_iter(ranges.iter().map(Range::len));
            let first = |axis: usize| ranges[axis].start / self.chunk[axis];
            let count = |axis: usize| ranges[axis].end.div_ceil(self.chunk[axis]) - first(axis);
            for mut index in 0..(0..ranges.len()).map(count).product() {
                let mut piece = self.piece(tile_shape.clone(), 0, tile_offset);
                let (mut number, mut numbers_per_step) = (0, 1);
                for axis in (0..ranges.len()).rev() {
                    let (position, len) = (first(axis) + index % count(axis), self.chunk[axis]);
                    let start = ranges[axis].start.max(position * len);
                    piece.shape[axis] = ranges[axis].end.min((position + 1) * len) - start;
                    piece.in_chunk.advance(axis, start - position * len);
                    piece.in_buffer.advance(axis, start - ranges[axis].start);
                    number += position * numbers_per_step;
                    numbers_per_step *= self.shape[axis].div_ceil(len);
                    index /= count(axis);
                }
                pieces.entry(number).or_default().push(piece);
            }
            tile_offset += tile_shape.iter().product::<usize>() * self.cell_size;
        }
        pieces
    }

    /// A box that has no gaps in its buffer, at these offsets there and in its chunk.
    pub(super) fn piece(&self, shape: Vec<usize>, in_chunk: usize, in_buffer: usize) -> Piece {
        let in_chunk = Place::row_major(in_chunk, self.chunk, self.cell_size);
        Piece { in_chunk, in_buffer: Place::row_major(in_buffer, &shape, self.cell_size), shape }
    }
}

impl Piece {
    pub(super) fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn is_one_run(&self) -> bool {
        self.runs().0 == 0
    }

    /// The number of axes along which there are gaps, and the bytes between two gaps.
    fn runs(&self) -> (usize, usize) {
        let (mut outer, mut len) = (self.shape.len(), self.in_chunk.strides[self.shape.len() - 1]);
        while let Some(axis) = outer.checked_sub(1)
            && (self.shape[axis] == 1
                || [&self.in_chunk, &self.in_buffer].map(|place| place.strides[axis]) == [len; 2])
        {
            (outer, len) = (axis, len * self.shape[axis]);
        }
        (outer, len)
    }

    /// Visits the runs of bytes that are adjacent both in the chunk and in the buffer, in row-major
    /// order, with their place in each.
    pub(super) fn each_run(&self, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let (outer, len) = self.runs();
        for mut run in 0..self.shape[..outer].iter().product() {
            let (mut in_chunk, mut in_buffer) = (self.in_chunk.offset, self.in_buffer.offset);
            for axis in (0..outer).rev() {
                in_chunk += run % self.shape[axis] * self.in_chunk.strides[axis];
                in_buffer += run % self.shape[axis] * self.in_buffer.strides[axis];
                run /= self.shape[axis];
            }
            visit(in_chunk..in_chunk + len, in_buffer..in_buffer + len);
        }
    }
}

impl Place {
    fn row_major(offset: usize, shape: &[usize], cell_size: usize) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() * cell_size;
        Self { offset, strides: (0..shape.len()).map(stride).collect() }
    }

    fn advance(&mut self, axis: usize, cells: usize) {
        self.offset += cells * self.strides[axis];
    }
}
