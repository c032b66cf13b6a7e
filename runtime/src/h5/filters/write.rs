//! Writing filtered chunks, from one process or many.
//!
//! Each chunk has one owner, which encodes and writes it: the rank that has all its cells, or else
//! one chosen by the chunk's number, to which the others send theirs.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use hdf5::Dataset;

use super::chunks::{Chunk, ChunkGrid, Overlap};
use super::dataset::FilteredDataset;
use super::index::in_rank_order;
use super::pipeline::Context;
use super::queue::ChunkQueue;
use super::threads::{Workers, batch_len};
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::h5::sys::driver::Driver;
use crate::scramble::scramble;
use crate::staging::Hyperslab;

/// The ranks exchange lengths at least once for so many bytes of chunks.
const MIN_EXCHANGE_BYTES: usize = 4 << 20;

/// A chunk that this rank owns, and the buffer that its overlaps are in.
type Job<'a> = (Chunk, &'a [u8]);

/// What a write uses, besides its dataset.
pub(crate) struct Writer<'a> {
    pub(crate) ranks: &'a ProcessGroup,
    pub(crate) driver: &'a Driver,
    pub(crate) workers: &'a mut Workers,
    /// Takes the chunks that it has room for. Until it is emptied, each cell may be written only once.
    pub(crate) queue: Option<&'a mut ChunkQueue>,
}

impl FilteredDataset {
    /// Writes `cells` to `tiles`, which overlap those of no other rank. Collective, and fails
    /// together.
    pub(crate) fn write(
        &self,
        dataset: &Dataset,
        tiles: &[Hyperslab],
        cells: &[u8],
        Writer { ranks, driver, workers, queue }: Writer,
    ) -> Result<()> {
        let grid = ChunkGrid::new(dataset, &self.format);
        let (own, shared): (Vec<_>, Vec<_>) = (grid.cut(tiles).into_iter().map(Chunk::new))
            .partition(|chunk| ranks.size() == 1 || grid.is_covered(chunk));
        let received = match ranks.greatest_if_ok(Ok(()), [shared.len()])? {
            ((), [0]) => Vec::new(),
            _ => send_to_owners(ranks, &grid, shared, cells)?,
        };
        let mut jobs = Vec::from_iter(own.into_iter().map(|chunk| (chunk, cells)));
        jobs.extend(parse(&grid, &received).map(|chunk| (chunk, &received[..])));
        let queued = queue.map_or(Ok(()), |queue| {
            let index = queue.add_dataset(dataset, &self.format);
            enqueue(&grid, &mut jobs, queue, index)
        });

        let (mut left, chunk_bytes) = (jobs.into_iter(), grid.chunk_bytes);
        let least = if ranks.size() > 1 { MIN_EXCHANGE_BYTES / chunk_bytes } else { 1 };
        let write = |[_, number]: [usize; 2], bytes: &[u8]| grid.write(number, bytes);
        loop {
            let mut jobs = Vec::from_iter(left.by_ref().take(batch_len(chunk_bytes).max(least)));
            let encoded = queued.clone().and_then(|()| encode(&grid, &mut jobs, workers));
            // No rank gets past this until all have read the old chunks, whose room may be reused.
            let ((), [most_left]) = ranks.greatest_if_ok(encoded, [left.len()])?;
            let own = Vec::from_iter(jobs.iter().map(|(it, _)| ([0, it.number], it.bytes.len())));
            let write_own = &mut |index: usize| write(own[index].0, &jobs[index].0.bytes);
            ranks.all_ok(in_rank_order(ranks, driver, &own, &write, write_own))?;
            for (chunk, _) in jobs {
                workers.recycle(chunk.bytes);
            }
            if most_left == 0 {
                return Ok(());
            }
        }
    }
}

/// Moves the jobs that it has room for to `queue`, in which their dataset has this `index`.
fn enqueue(
    grid: &ChunkGrid,
    jobs: &mut Vec<Job>,
    queue: &mut ChunkQueue,
    index: usize,
) -> Result<()> {
    for (mut chunk, cells) in std::mem::take(jobs) {
        let Some((bytes, is_new)) = queue.chunk(index, chunk.number, grid.chunk_bytes) else {
            jobs.push((chunk, cells));
            continue;
        };
        if is_new && chunk.cells() * grid.cell_size < grid.chunk_bytes {
            load_rest(grid, &mut chunk)?;
            grid.decode(&mut chunk, &mut Context::default())?;
            bytes.copy_from_slice(&chunk.bytes);
        }
        copy_overlaps(grid, &chunk.overlaps, cells, bytes);
    }
    Ok(())
}

/// Leaves the stored form of each chunk in its `bytes`.
fn encode(grid: &ChunkGrid, jobs: &mut [Job], workers: &mut Workers) -> Result<()> {
    for (chunk, _) in jobs.iter_mut() {
        chunk.bytes = workers.buffer();
        load_rest(grid, chunk)?;
    }
    let pipeline = &grid.format.pipeline;
    workers.run(jobs, grid.chunk_bytes, |(chunk, cells), context| {
        // A chunk that lies whole in the buffer needs no copy.
        let first_run = grid.runs(&chunk.overlaps[0]).next();
        if let Some((_, whole)) = first_run.filter(|(run, _)| run.len() == grid.chunk_bytes) {
            return pipeline.encode(&cells[whole], &mut chunk.bytes, context);
        }
        grid.decode(chunk, context)?;
        copy_overlaps(grid, &chunk.overlaps, cells, &mut chunk.bytes);
        pipeline.encode_in_place(&mut chunk.bytes, context)
    })
}

/// Reads the stored chunk, unless all its cells are new.
fn load_rest(grid: &ChunkGrid, chunk: &mut Chunk) -> Result<()> {
    if grid.is_covered(chunk) { Ok(()) } else { grid.load(chunk) }
}

fn copy_overlaps(grid: &ChunkGrid, overlaps: &[Overlap], cells: &[u8], chunk: &mut [u8]) {
    for (in_chunk, in_buffer) in overlaps.iter().flat_map(|overlap| grid.runs(overlap)) {
        chunk[in_chunk].copy_from_slice(&cells[in_buffer]);
    }
}

/// Gives the overlaps that came, for [`parse`]. Each is its chunk's number, its offset in the chunk,
/// its shape and its cells. Collective.
fn send_to_owners(
    ranks: &ProcessGroup,
    grid: &ChunkGrid,
    shared: Vec<Chunk>,
    cells: &[u8],
) -> Result<Vec<u8>> {
    let mut outgoing = BTreeMap::<usize, Vec<u8>>::new();
    for Chunk { number, overlaps, .. } in shared {
        // The plain number would send the chunks along a cut of a grid to the same few ranks.
        let message = outgoing.entry(scramble(number as u64) as usize % ranks.size()).or_default();
        for overlap in overlaps {
            message.extend(bytemuck::cast_slice(&[number, overlap.in_chunk]));
            message.extend(bytemuck::cast_slice(&overlap.shape));
            message.reserve(overlap.shape.iter().product::<usize>() * grid.cell_size);
            for (_, in_buffer) in grid.runs(&overlap) {
                message.extend_from_slice(&cells[in_buffer]);
            }
        }
    }
    let incoming = ranks.sparse_exchange(outgoing.into_iter().collect())?;
    Ok(Vec::from_iter(incoming.into_iter().map(|(_, message)| message)).concat())
}

fn parse(grid: &ChunkGrid, messages: &[u8]) -> impl Iterator<Item = Chunk> {
    let (mut overlaps, mut offset) = (BTreeMap::<_, Vec<_>>::new(), 0);
    while offset < messages.len() {
        let header = &messages[offset..][..(2 + grid.format.shape.len()) * size_of::<usize>()];
        let numbers: Vec<usize> = bytemuck::pod_collect_to_vec(header);
        let (shape, in_buffer) = (numbers[2..].to_vec(), offset + header.len());
        offset = in_buffer + shape.iter().product::<usize>() * grid.cell_size;
        let overlap = Overlap { tile_shape: shape.clone(), shape, in_chunk: numbers[1], in_buffer };
        overlaps.entry(numbers[0]).or_default().push(overlap);
    }
    overlaps.into_iter().map(Chunk::new)
}
