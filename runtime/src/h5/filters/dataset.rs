//! A dataset whose filters h5mpi runs itself.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use hdf5::Dataset;
use hdf5::dataset::{ChunkOpts, DatasetCreate};

use super::codecs::resize;
use super::pieces::ChunkGrid;
use super::pipeline::{Context, Pipeline};
use crate::error::{Error, Result};
use crate::h5::sys::chunk;
use crate::h5::sys::dataset::Filter;

pub(crate) struct FilteredDataset {
    pub(super) format: Arc<ChunkFormat>,
    /// Chunks that were read in part, with their numbers, oldest first.
    pub(super) cache: RefCell<VecDeque<(usize, Vec<u8>)>>,
    /// How many bytes the cache may hold. It must be 0 if the dataset can change.
    pub(crate) cache_bytes: usize,
}

/// How a chunk is stored. Threads share it.
pub(super) struct ChunkFormat {
    pub(super) pipeline: Pipeline,
    shape: Vec<usize>,
    /// The bytes of a cell that was never written.
    fill_value: Vec<u8>,
}

/// A chunk on its way to or from the file.
pub(super) struct Chunk {
    pub(super) number: usize,
    pub(super) bytes: Vec<u8>,
    /// If `bytes` are from the file, a bit for each filter that they did not go through.
    pub(super) skipped: Option<u32>,
}

impl FilteredDataset {
    /// None if HDF5 must run the filters. The dataset must hold no variable-length data.
    pub(crate) fn new(
        dataset: &Dataset,
        creation: &DatasetCreate,
        filters: &[Filter],
    ) -> Option<Self> {
        let steps = filters.iter().map(|filter| (filter.id, filter.parameters.clone()));
        let pipeline = Pipeline::new(steps.collect()).filter(|_| !filters.is_empty())?;
        let filters_edge_chunks =
            !creation.chunk_opts()?.contains(ChunkOpts::DONT_FILTER_PARTIAL_CHUNKS);
        let shape = creation.chunk().filter(|_| filters_edge_chunks)?;
        let fill_value = chunk::fill_value(creation, &dataset.dtype().ok()?);
        let bytes =
            shape.iter().try_fold(fill_value.len(), |bytes, &len| bytes.checked_mul(len))?;
        let format = Arc::new(ChunkFormat { pipeline, shape, fill_value });
        (1..=u32::MAX as usize).contains(&bytes).then(|| Self {
            format,
            cache: RefCell::default(),
            cache_bytes: 0,
        })
    }

    pub(crate) fn can_write(&self) -> bool {
        self.format.pipeline.can_encode()
    }
}

impl ChunkFormat {
    pub(super) fn grid(&self, dataset: &Dataset) -> ChunkGrid<'_> {
        ChunkGrid { shape: dataset.shape(), chunk: &self.shape, cell_size: self.fill_value.len() }
    }
}

impl Chunk {
    /// Reads the stored bytes, if the chunk was ever written.
    pub(super) fn load(&mut self, dataset: &Dataset, grid: &ChunkGrid) -> Result<()> {
        // No filter comes near doubling a chunk.
        let (start, max_len) = (grid.start_of(self.number), 2 * grid.chunk_bytes() + (64 << 10));
        let skipped = chunk::read(dataset, &start, max_len, &mut self.bytes);
        self.skipped = skipped.map_err(|error| self.blame(error, grid))?;
        Ok(())
    }

    /// Turns what was loaded into the chunk's cells. If nothing was, they have the fill value.
    pub(super) fn decode(
        &mut self,
        format: &ChunkFormat,
        grid: &ChunkGrid,
        context: &mut Context,
    ) -> Result<()> {
        let len = grid.chunk_bytes();
        let decoded = match self.skipped {
            Some(skipped) => format.pipeline.decode_exact(&mut self.bytes, skipped, len, context),
            None => resize(&mut self.bytes, len, len).map(|bytes| match &format.fill_value[..] {
                value if value.iter().all(|&byte| byte == 0) => bytes.fill(0),
                value => bytes.chunks_mut(value.len()).for_each(|cell| cell.copy_from_slice(value)),
            }),
        };
        decoded.map_err(|error| self.blame(error, grid))
    }

    fn blame(&self, error: Error, grid: &ChunkGrid) -> Error {
        let start = grid.start_of(self.number);
        error.within(format_args!("cannot read the chunk at {start:?}")).with_row(start[0])
    }
}
