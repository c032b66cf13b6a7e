//! Reading filtered chunks. Each rank reads and decodes those that it needs by itself.

#![forbid(unsafe_code)]

use hdf5::Dataset;

use super::dataset::{Chunk, FilteredDataset};
use super::pieces::Piece;
use super::threads::{Workers, batch_len};
use crate::error::Result;
use crate::staging::Hyperslab;

impl FilteredDataset {
    /// Fills `to` with the cells of `tiles`, one tile after another.
    pub(crate) fn read(
        &self,
        dataset: &Dataset,
        tiles: &[Hyperslab],
        to: &mut [u8],
        workers: &mut Workers,
    ) -> Result<()> {
        let (grid, format, mut cache) =
            (self.format.grid(dataset), &self.format, self.cache.borrow_mut());
        let (mut pieces, chunk_bytes) = (grid.cut(tiles), grid.chunk_bytes());
        let mut copy = |chunk: &[u8], pieces: &[Piece]| {
            for piece in pieces {
                piece.each_run(|in_chunk, in_buffer| {
                    to[in_buffer].copy_from_slice(&chunk[in_chunk])
                });
            }
        };
        for (number, bytes) in cache.iter() {
            copy(bytes, &pieces.remove(number).unwrap_or_default());
        }
        for batch in Vec::from_iter(pieces).chunks(batch_len(chunk_bytes)) {
            let load = |&(number, _): &(usize, _)| {
                let mut chunk = Chunk { number, bytes: workers.buffer(), skipped: None };
                chunk.load(dataset, &grid).map(|()| chunk)
            };
            let mut chunks = batch.iter().map(load).collect::<Result<Vec<_>>>()?;
            workers.run(&mut chunks, chunk_bytes, |chunk, context| {
                chunk.decode(format, &grid, context)
            })?;
            for (Chunk { number, bytes, .. }, (_, pieces)) in chunks.into_iter().zip(batch) {
                copy(&bytes, pieces);
                if grid.is_covered(number, pieces) {
                    workers.recycle(bytes);
                    continue;
                }
                // The next read is likely to want the rest.
                cache.push_back((number, bytes));
                let excess = cache.len().saturating_sub(self.cache_bytes / chunk_bytes);
                cache.drain(..excess).for_each(|(_, bytes)| workers.recycle(bytes));
            }
        }
        Ok(())
    }
}
