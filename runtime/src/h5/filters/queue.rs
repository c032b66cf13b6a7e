//! Chunks that wait in memory, so that another thread can run their filters.
//!
//! A chunk waits on the rank that owns it, in a buffer that is borrowed from the file's snapshot. Its
//! stored form later takes its place there. Once the lengths are known, the ranks have HDF5 allocate
//! the chunks, and the buffers go back to the snapshot as writes.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use hdf5::Dataset;

use super::chunks::{ChunkFormat, ChunkGrid};
use super::index::{allocate_only, in_rank_order};
use super::pipeline::Context;
use super::threads::Workers;
use crate::comm::group::ProcessGroup;
use crate::error::{Result, ensure};
use crate::fs::snapshot::WriteBatch;
use crate::h5::sys::dataset::OpenDataset;
use crate::h5::sys::driver::Driver;

/// The chunks of new tables in one file.
pub(crate) struct ChunkQueue {
    /// Gives a buffer, unless the budget is used up.
    borrow_buffer: Box<dyn Fn() -> Option<Vec<u8>> + Send>,
    datasets: Datasets,
    chunks: Chunks,
    /// For a dataset and a chunk's number, its batch and where it starts there.
    places: HashMap<[usize; 2], [usize; 2]>,
}

/// The datasets that have chunks in a queue on any rank. The list is the same on all.
#[derive(Default)]
pub(crate) struct Datasets(Vec<(OpenDataset, Arc<ChunkFormat>)>);

/// The part of a queue that holds nothing of HDF5's, and so can go to another thread.
#[derive(Default)]
pub(crate) struct Chunks(Vec<Batch>);

/// The chunks in one buffer.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    used: usize,
    chunks: Vec<QueuedChunk>,
}

struct QueuedChunk {
    dataset: usize,
    number: usize,
    format: Arc<ChunkFormat>,
    start: usize,
    /// That of its cells, and later that of its stored form.
    len: usize,
}

/// The room for a chunk of `len` bytes, which its filters may lengthen a little.
fn room_for(len: usize) -> usize {
    len + len / 32 + 256
}

impl ChunkQueue {
    pub(crate) fn new(borrow_buffer: impl Fn() -> Option<Vec<u8>> + Send + 'static) -> Self {
        let (datasets, chunks, places) = Default::default();
        Self { borrow_buffer: Box::new(borrow_buffer), datasets, chunks, places }
    }

    /// The index of `dataset`, which is added if it is new. All ranks must call it.
    pub(super) fn add_dataset(&mut self, dataset: &Dataset, format: &Arc<ChunkFormat>) -> usize {
        let Datasets(datasets) = &mut self.datasets;
        datasets.iter().rposition(|(known, _)| known.id() == dataset.id()).unwrap_or_else(|| {
            datasets.push((dataset.clone().into(), format.clone()));
            datasets.len() - 1
        })
    }

    /// The `len` bytes of a chunk, and whether it is new here and so has yet to be filled. There are
    /// none if memory does not allow for it.
    pub(super) fn chunk(
        &mut self,
        dataset: usize,
        number: usize,
        len: usize,
    ) -> Option<(&mut [u8], bool)> {
        let Chunks(batches) = &mut self.chunks;
        if let Some(&[batch, start]) = self.places.get(&[dataset, number]) {
            return Some((&mut batches[batch].bytes[start..][..len], false));
        }
        let fits = |batch: &Batch| batch.used + room_for(len) <= batch.bytes.len();
        // If the chunk does not fit in an empty buffer, another will not help.
        if batches.last().is_none_or(|batch| batch.used > 0 && !fits(batch)) {
            batches.push(Batch { bytes: (self.borrow_buffer)()?, ..Batch::default() });
        }
        let index = batches.len() - 1;
        let batch = batches.last_mut().filter(|batch| fits(batch))?;
        let (start, format) = (batch.used, self.datasets.0[dataset].1.clone());
        batch.used += room_for(len);
        batch.chunks.push(QueuedChunk { dataset, number, format, start, len });
        self.places.insert([dataset, number], [index, start]);
        Some((&mut batch.bytes[start..][..len], true))
    }

    /// Empties the queue, unless it is empty on all ranks.
    pub(crate) fn take(&mut self) -> Option<(Datasets, Chunks)> {
        (!self.datasets.0.is_empty()).then(|| {
            self.places.clear();
            (take(&mut self.datasets), take(&mut self.chunks))
        })
    }
}

impl Chunks {
    /// Replaces each chunk with its stored form.
    pub(crate) fn encode(mut self) -> Result<Self> {
        let bytes = self.0.first().map_or(0, |batch| batch.used);
        Workers::default().run(&mut self.0, bytes, Batch::encode).and(Ok(self))
    }

    /// The bytes of the chunks, and their number.
    pub(crate) fn size(&self) -> [usize; 2] {
        let chunks = || self.0.iter().flat_map(|batch| &batch.chunks);
        [chunks().map(|chunk| chunk.len).sum(), chunks().count()]
    }
}

impl Batch {
    fn encode(&mut self, context: &mut Context) -> Result<()> {
        let mut stored = Vec::new();
        for QueuedChunk { format, start, len, .. } in &mut self.chunks {
            format.pipeline.encode(&self.bytes[*start..][..*len], &mut stored, context)?;
            ensure!(stored.len() <= room_for(*len), Hdf5, "the filters have exceeded their bound");
            *len = stored.len();
            self.bytes[*start..][..*len].copy_from_slice(&stored);
        }
        Ok(())
    }
}

impl Datasets {
    /// Has HDF5 allocate the encoded `chunks` of all ranks, and gives `write` this rank's buffers
    /// with the places of their chunks in the file. Collective, and fails together.
    pub(crate) fn allocate(
        self,
        ranks: &ProcessGroup,
        driver: &Driver,
        Chunks(mut batches): Chunks,
        write: &dyn Fn(WriteBatch),
    ) -> Result<()> {
        let grids = Vec::from_iter(self.0.iter().map(|(set, format)| ChunkGrid::new(set, format)));
        let enter = |[set, number]: [usize; 2], bytes: &[u8]| grids[set].write(number, bytes);
        batches.resize_with(ranks.greatest(batches.len())?, Batch::default);
        for Batch { bytes, chunks, .. } in batches {
            let own = Vec::from_iter(chunks.iter().map(|it| ([it.dataset, it.number], it.len)));
            let mut pieces = Vec::new();
            ranks.all_ok(in_rank_order(ranks, driver, &own, &enter, &mut |index| {
                let (start, (chunk, len)) = (chunks[index].start, own[index]);
                let write = || enter(chunk, &bytes[start..][..len]);
                pieces.push((start, allocate_only(driver, len, write)?));
                Ok(())
            }))?;
            if !bytes.is_empty() {
                write(WriteBatch::filled(bytes, pieces));
            }
        }
        Ok(())
    }
}
