//! The chunks of a dataset: which cells of a transfer each has, and its way to and from the file.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::Dataset;

use super::codecs::resize;
use super::pipeline::{Context, Pipeline};
use crate::error::{Error, Result};
use crate::h5::sys::chunk;
use crate::staging::{Hyperslab, last_partial_axis, run_starts};

/// How a chunk is stored. Threads share it.
pub(super) struct ChunkFormat {
    pub(super) pipeline: Pipeline,
    pub(super) shape: Vec<usize>,
    /// The bytes of a cell that was never written.
    pub(super) fill_value: Vec<u8>,
}

/// A dataset with the shape that it has now. Its chunks are numbered in row-major order.
pub(super) struct ChunkGrid<'a> {
    dataset: &'a Dataset,
    pub(super) format: &'a ChunkFormat,
    shape: Vec<usize>,
    pub(super) cell_size: usize,
    pub(super) chunk_bytes: usize,
}

/// A chunk on its way to or from the file.
pub(super) struct Chunk {
    pub(super) number: usize,
    /// The cells that the transfer has in it. They do not overlap.
    pub(super) overlaps: Vec<Overlap>,
    pub(super) bytes: Vec<u8>,
    /// If `bytes` are from the file, a bit for each filter that they did not go through.
    skipped: Option<u32>,
}

/// The cells that one tile of a transfer has in one chunk.
pub(super) struct Overlap {
    pub(super) shape: Vec<usize>,
    /// The offsets of its first byte.
    pub(super) in_chunk: usize,
    pub(super) in_buffer: usize,
    /// The shape of the tile, which lies in the buffer in row-major order.
    pub(super) tile_shape: Vec<usize>,
}

impl<'a> ChunkGrid<'a> {
    pub(super) fn new(dataset: &'a Dataset, format: &'a ChunkFormat) -> Self {
        let cell_size = format.fill_value.len();
        let chunk_bytes = format.shape.iter().product::<usize>() * cell_size;
        Self { dataset, format, shape: dataset.shape(), cell_size, chunk_bytes }
    }

    /// The overlaps in each chunk, of `tiles` that lie one after another in a buffer. A tile has all of
    /// the axes that follow its own.
    pub(super) fn cut(&self, tiles: &[Hyperslab]) -> BTreeMap<usize, Vec<Overlap>> {
        let (mut overlaps, mut first) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for mut tile in tiles.iter().cloned() {
            tile.shape.extend(&self.shape[tile.start.len()..]);
            tile.start.resize(self.shape.len(), 0);
            if tile.len() == 0 {
                continue;
            }
            for (position, Hyperslab { start, shape }) in tile.tiles(&self.format.shape, 1) {
                let (mut number, mut cell) = (0, 0);
                for (axis, &len) in self.format.shape.iter().enumerate() {
                    number = number * self.shape[axis].div_ceil(len) + start[axis] / len;
                    cell = cell * len + start[axis] % len;
                }
                let [in_chunk, in_buffer] = [cell, first + position].map(|at| at * self.cell_size);
                let overlap =
                    Overlap { shape, in_chunk, in_buffer, tile_shape: tile.shape.clone() };
                overlaps.entry(number).or_default().push(overlap);
            }
            first += tile.len();
        }
        overlaps
    }

    /// The runs of bytes that are adjacent both in the chunk and in the buffer, in row-major order,
    /// with their place in each.
    pub(super) fn runs(
        &self,
        overlap: &Overlap,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, Range<usize>)> {
        let (shape, size) = (&overlap.shape, self.cell_size);
        let (chunk, tile) = (&self.format.shape, &overlap.tile_shape);
        let (leading, run) =
            shape.split_at(last_partial_axis(shape, chunk).max(last_partial_axis(shape, tile)));
        let len = run.iter().product::<usize>() * size;
        let bytes = move |first: usize, cell: usize| first + cell * size..first + cell * size + len;
        let starts = run_starts(leading, chunk).zip(run_starts(leading, tile));
        starts
            .map(move |cells| (bytes(overlap.in_chunk, cells.0), bytes(overlap.in_buffer, cells.1)))
    }

    /// Whether its overlaps are all the cells that the dataset has in the chunk.
    pub(super) fn is_covered(&self, chunk: &Chunk) -> bool {
        let lens = self.start_of(chunk.number).into_iter().zip(&self.shape).zip(&self.format.shape);
        let cells: usize = lens.map(|((start, len), &most)| most.min(len - start)).product();
        cells == chunk.cells()
    }

    /// Reads the stored bytes, if the chunk was ever written.
    pub(super) fn load(&self, chunk: &mut Chunk) -> Result<()> {
        // No filter comes near doubling a chunk.
        let (start, max_len) = (self.start_of(chunk.number), 2 * self.chunk_bytes + (64 << 10));
        let skipped = chunk::read(self.dataset, &start, max_len, &mut chunk.bytes);
        chunk.skipped = skipped.map_err(|error| self.unreadable(chunk, error))?;
        Ok(())
    }

    /// Turns what was loaded into the chunk's cells. If nothing was, they have the fill value.
    pub(super) fn decode(&self, chunk: &mut Chunk, context: &mut Context) -> Result<()> {
        let (ChunkFormat { pipeline, fill_value, .. }, len) = (self.format, self.chunk_bytes);
        let decoded = match chunk.skipped {
            Some(skipped) => pipeline.decode_exact(&mut chunk.bytes, skipped, len, context),
            None => resize(&mut chunk.bytes, len, len).map(|bytes| match &fill_value[..] {
                value if value.iter().all(|&byte| byte == 0) => bytes.fill(0),
                value => bytes.chunks_mut(value.len()).for_each(|cell| cell.copy_from_slice(value)),
            }),
        };
        decoded.map_err(|error| self.unreadable(chunk, error))
    }

    /// Hands HDF5 the stored form of a chunk.
    pub(super) fn write(&self, number: usize, stored: &[u8]) -> Result<()> {
        chunk::write(self.dataset, &self.start_of(number), stored)
    }

    /// The first cell of a chunk.
    fn start_of(&self, mut number: usize) -> Vec<usize> {
        let mut start = vec![0; self.shape.len()];
        for (axis, &len) in self.format.shape.iter().enumerate().rev() {
            let count = self.shape[axis].div_ceil(len);
            (start[axis], number) = (number % count * len, number / count);
        }
        start
    }

    fn unreadable(&self, chunk: &Chunk, error: Error) -> Error {
        let start = self.start_of(chunk.number);
        error.within(format_args!("cannot read the chunk at {start:?}")).with_row(start[0])
    }
}

impl Chunk {
    pub(super) fn new((number, overlaps): (usize, Vec<Overlap>)) -> Self {
        Self { number, overlaps, bytes: Vec::new(), skipped: None }
    }

    /// The number of cells in its overlaps.
    pub(super) fn cells(&self) -> usize {
        self.overlaps.iter().map(|overlap| overlap.shape.iter().product::<usize>()).sum()
    }
}
