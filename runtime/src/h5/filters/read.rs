//! Reading filtered chunks. Each rank reads and decodes those that it needs by itself.

#![forbid(unsafe_code)]

use hdf5::Dataset;

use super::chunks::{Chunk, ChunkGrid, Overlap};
use super::dataset::FilteredDataset;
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
        let (grid, mut cache) = (ChunkGrid::new(dataset, &self.format), self.cache.borrow_mut());
        let (mut overlaps, chunk_bytes) = (grid.cut(tiles), grid.chunk_bytes);
        let mut copy = |chunk: &[u8], overlaps: &[Overlap]| {
            for (in_chunk, in_buffer) in overlaps.iter().flat_map(|overlap| grid.runs(overlap)) {
                to[in_buffer].copy_from_slice(&chunk[in_chunk]);
            }
        };
        for (number, bytes) in cache.iter() {
            copy(bytes, &overlaps.remove(number).unwrap_or_default());
        }
        let mut left = overlaps.into_iter().map(Chunk::new);
        while left.len() > 0 {
            let mut batch = Vec::from_iter(left.by_ref().take(batch_len(chunk_bytes)));
            for chunk in &mut batch {
                chunk.bytes = workers.buffer();
                grid.load(chunk)?;
            }
            workers.run(&mut batch, chunk_bytes, |chunk, context| grid.decode(chunk, context))?;
            for chunk in batch {
                copy(&chunk.bytes, &chunk.overlaps);
                if grid.is_covered(&chunk) {
                    workers.recycle(chunk.bytes);
                    continue;
                }
                // The next read is likely to want the rest.
                cache.push_back((chunk.number, chunk.bytes));
                let excess = cache.len().saturating_sub(self.cache_bytes / chunk_bytes);
                cache.drain(..excess).for_each(|(_, bytes)| workers.recycle(bytes));
            }
        }
        Ok(())
    }
}
