//! Compression, and the other filters that a chunk goes through.
//!
//! HDF5 runs a filter on one thread, and its deflate cannot be replaced. So where h5mpi knows every
//! filter of a dataset, it runs them itself and hands HDF5 the stored bytes. For any other dataset
//! the same codecs are registered with HDF5.

mod chunks;
mod codecs;
mod dataset;
mod index;
mod pipeline;
mod queue;
mod read;
mod registry;
#[cfg(test)]
mod tests;
mod threads;
mod write;

pub(crate) use dataset::FilteredDataset;
pub(crate) use pipeline::ZSTD;
pub(crate) use queue::{ChunkQueue, Chunks, Datasets};
pub(crate) use registry::register;
pub(crate) use threads::{Workers, batch_len};
pub(crate) use write::Writer;
