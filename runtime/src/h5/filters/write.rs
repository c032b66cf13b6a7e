//! Writing filtered chunks, from one process or many.
//!
//! Each chunk has one owner, which encodes and writes it: the rank that has all its cells, or else
//! one chosen by the chunk's number, to which the others send theirs. Parallel HDF5 requires every
//! rank to make the same changes to the metadata. So the ranks exchange the chunks' lengths, and all
//! make the same `H5Dwrite_chunk` calls, whose raw data is dropped on all but the owner.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::Dataset;

use super::dataset::{Chunk, FilteredDataset};
use super::pieces::{ChunkGrid, Piece};
use super::threads::{Workers, batch_len};
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::h5::sys::{chunk, driver};
use crate::scramble::scramble;
use crate::staging::Hyperslab;

/// The ranks exchange lengths at least once for so many bytes of chunks.
const MIN_EXCHANGE_BYTES: usize = 4 << 20;

/// A chunk that this rank owns, and the new cells for it.
struct Job<'a> {
    chunk: Chunk,
    pieces: Vec<Piece>,
    /// The buffer that the pieces are in.
    cells: &'a [u8],
}

impl FilteredDataset {
    /// Writes `cells` to `tiles`, which overlap those of no other rank. Collective, and fails
    /// together.
    pub(crate) fn write(
        &self,
        ranks: &ProcessGroup,
        dataset: &Dataset,
        tiles: &[Hyperslab],
        cells: &[u8],
        workers: &mut Workers,
    ) -> Result<()> {
        let grid = self.grid(dataset);
        let (own, shared): (BTreeMap<_, _>, BTreeMap<_, _>) = (grid.cut(tiles).into_iter())
            .partition(|(number, pieces)| ranks.size() == 1 || grid.is_covered(*number, pieces));
        let received = match ranks.greatest_if_ok(Ok(()), [shared.len()])? {
            ((), [0]) => Vec::new(),
            _ => send_to_owners(ranks, &grid, shared, cells)?,
        };
        let own = own.into_iter().map(|(number, pieces)| (number, pieces, cells));
        let shared = parse(&grid, &received).into_iter();
        let shared = shared.map(|(number, pieces)| (number, pieces, &received[..]));
        let mut left = Vec::from_iter(own.chain(shared)).into_iter();

        let chunk_bytes = grid.chunk_bytes();
        let least = if ranks.size() > 1 { MIN_EXCHANGE_BYTES / chunk_bytes } else { 1 };
        loop {
            let batch = left.by_ref().take(batch_len(chunk_bytes).max(least));
            let mut jobs = Vec::from_iter(batch.map(|(number, pieces, cells)| Job {
                chunk: Chunk { number, bytes: workers.buffer(), skipped: None },
                pieces,
                cells,
            }));
            let encoded = self.encode(dataset, &grid, &mut jobs, workers);
            // No rank gets past this until all have read the old chunks, whose room may be reused.
            let ((), [most_left]) = ranks.greatest_if_ok(encoded, [left.len()])?;
            ranks.all_ok(store(ranks, dataset, &grid, &jobs))?;
            jobs.into_iter().for_each(|job| workers.recycle(job.chunk.bytes));
            if most_left == 0 {
                return Ok(());
            }
        }
    }

    /// Leaves the stored form of each chunk in its `bytes`.
    fn encode(
        &self,
        dataset: &Dataset,
        grid: &ChunkGrid,
        jobs: &mut [Job],
        workers: &mut Workers,
    ) -> Result<()> {
        for job in jobs.iter_mut().filter(|job| !grid.is_covered(job.chunk.number, &job.pieces)) {
            job.chunk.load(dataset, grid)?;
        }
        let (format, chunk_bytes) = (&self.format, grid.chunk_bytes());
        workers.run(jobs, chunk_bytes, |Job { chunk, pieces, cells }, context| {
            if let Some(run) = whole_run(pieces, grid) {
                return format.pipeline.encode(&cells[run], &mut chunk.bytes, context);
            }
            chunk.decode(format, grid, context)?;
            for piece in pieces.iter() {
                piece.each_run(|in_chunk, in_buffer| {
                    chunk.bytes[in_chunk].copy_from_slice(&cells[in_buffer])
                });
            }
            format.pipeline.encode_in_place(&mut chunk.bytes, context)
        })
    }
}

/// Where the whole chunk lies in the buffer, if it is there as it is stored.
fn whole_run(pieces: &[Piece], grid: &ChunkGrid) -> Option<Range<usize>> {
    let piece = pieces.first().filter(|piece| piece.shape == grid.chunk && piece.is_one_run())?;
    Some(piece.in_buffer.offset..piece.in_buffer.offset + grid.chunk_bytes())
}

/// Makes the calls for the chunks of all ranks, in rank order. Collective.
fn store(ranks: &ProcessGroup, dataset: &Dataset, grid: &ChunkGrid, jobs: &[Job]) -> Result<()> {
    let write = |number: usize, bytes: &[u8]| chunk::write(dataset, &grid.start_of(number), bytes);
    let own = Vec::from_iter(jobs.iter().map(|Job { chunk, .. }| {
        [ranks.rank(), chunk.number, chunk.bytes.len()].map(|number| number as u64)
    }));
    let all = ranks.all_gather_varying(own.into_flattened())?;
    let all = all.as_chunks().0;
    let first = all.partition_point(|&[rank, _, _]| rank < ranks.rank() as u64);
    let allocate = |others: &[[u64; 3]]| {
        let Some(longest) = others.iter().map(|&[_, _, len]| len).max() else { return Ok(()) };
        // These pages are never touched.
        let unwritten = vec![0; longest as usize];
        driver::without_raw_writes(&dataset.file()?, || {
            others.iter().try_for_each(|&[_, number, len]| {
                write(number as usize, &unwritten[..len as usize])
            })
        })
    };
    let before = allocate(&all[..first]);
    // After a failed write this rank keeps up with the others, which may wait for it in HDF5's cache.
    let written =
        jobs.iter().map(|job| write(job.chunk.number, &job.chunk.bytes)).fold(before, Result::and);
    written.and(allocate(&all[first + jobs.len()..]))
}

/// Gives the pieces that came, for [`parse`]. Each is its chunk's number, its offset in the chunk,
/// its shape and its cells. Collective.
fn send_to_owners(
    ranks: &ProcessGroup,
    grid: &ChunkGrid,
    shared: BTreeMap<usize, Vec<Piece>>,
    cells: &[u8],
) -> Result<Vec<u8>> {
    let mut outgoing = BTreeMap::<usize, Vec<u8>>::new();
    for (number, pieces) in shared {
        // The plain number would send the chunks along a cut of a grid to the same few ranks.
        let message = outgoing.entry(scramble(number as u64) as usize % ranks.size()).or_default();
        for piece in pieces {
            message.extend(bytemuck::cast_slice(
                &[&[number, piece.in_chunk.offset], &piece.shape[..]].concat(),
            ));
            message.reserve(piece.cells() * grid.cell_size);
            piece.each_run(|_, in_buffer| message.extend_from_slice(&cells[in_buffer]));
        }
    }
    let incoming = ranks.sparse_exchange(outgoing.into_iter().collect())?;
    Ok(Vec::from_iter(incoming.into_iter().map(|(_, message)| message)).concat())
}

fn parse(grid: &ChunkGrid, messages: &[u8]) -> BTreeMap<usize, Vec<Piece>> {
    let (mut pieces, mut offset) = (BTreeMap::<_, Vec<_>>::new(), 0);
    while offset < messages.len() {
        let header = &messages[offset..][..(2 + grid.shape.len()) * size_of::<usize>()];
        let numbers: Vec<usize> = bytemuck::pod_collect_to_vec(header);
        let piece = grid.piece(numbers[2..].to_vec(), numbers[1], offset + header.len());
        offset += header.len() + piece.cells() * grid.cell_size;
        pieces.entry(numbers[0]).or_default().push(piece);
    }
    pieces
}
