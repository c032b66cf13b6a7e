//! A dataset whose filters h5mpi runs itself.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use hdf5::Dataset;
use hdf5::dataset::{ChunkOpts, DatasetCreate};

use super::chunks::ChunkFormat;
use super::pipeline::Pipeline;
use crate::h5::sys::chunk;
use crate::h5::sys::dataset::Filter;

pub(crate) struct FilteredDataset {
    pub(super) format: Arc<ChunkFormat>,
    /// Chunks that were read in part, with their numbers, oldest first.
    pub(super) cache: RefCell<VecDeque<(usize, Vec<u8>)>>,
    /// How many bytes the cache may hold. It must be 0 if the dataset can change.
    pub(crate) cache_bytes: usize,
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
