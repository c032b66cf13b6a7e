//! Writing filtered chunks, from one process or many.
//!
//! Each chunk has one owner, which encodes and writes it: the rank that has all its cells, or else
//! one chosen by the chunk's number, to which the others send theirs.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::Dataset;

use super::dataset::{Chunk, FilteredDataset};
use super::index::in_rank_order;
use super::pieces::{ChunkGrid, Piece};
use super::pipeline::Context;
use super::queue::ChunkQueue;
use super::threads::{Workers, batch_len};
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::h5::sys::chunk;
use crate::h5::sys::driver::Driver;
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
        let grid = self.format.grid(dataset);
        let (own, shared): (BTreeMap<_, _>, BTreeMap<_, _>) = (grid.cut(tiles).into_iter())
            .partition(|(number, pieces)| ranks.size() == 1 || grid.is_covered(*number, pieces));
        let received = match ranks.greatest_if_ok(Ok(()), [shared.len()])? {
            ((), [0]) => Vec::new(),
            _ => send_to_owners(ranks, &grid, shared, cells)?,
        };
        let own = own.into_iter().map(|job| Job::new(job, cells));
        let shared = parse(&grid, &received).into_iter().map(|job| Job::new(job, &received));
        let mut jobs = Vec::from_iter(own.chain(shared));
        let queued = queue.map_or(Ok(()), |queue| self.enqueue(dataset, &grid, &mut jobs, queue));

        let (mut left, chunk_bytes) = (jobs.into_iter(), grid.chunk_bytes());
        let least = if ranks.size() > 1 { MIN_EXCHANGE_BYTES / chunk_bytes } else { 1 };
        let write = |[_, number]: [usize; 2], bytes: &[u8]| {
            chunk::write(dataset, &grid.start_of(number), bytes)
        };
        loop {
            let mut jobs = Vec::from_iter(left.by_ref().take(batch_len(chunk_bytes).max(least)));
            let encoded =
                queued.clone().and_then(|()| self.encode(dataset, &grid, &mut jobs, workers));
            // No rank gets past this until all have read the old chunks, whose room may be reused.
            let ((), [most_left]) = ranks.greatest_if_ok(encoded, [left.len()])?;
            let own = Vec::from_iter(
                jobs.iter().map(|job| ([0, job.chunk.number], job.chunk.bytes.len())),
            );
            let write_own = &mut |index: usize| write(own[index].0, &jobs[index].chunk.bytes);
            ranks.all_ok(in_rank_order(ranks, driver, &own, &write, write_own))?;
            jobs.into_iter().for_each(|job| workers.recycle(job.chunk.bytes));
            if most_left == 0 {
                return Ok(());
            }
        }
    }

    /// Moves the jobs that it has room for to `queue`.
    fn enqueue(
        &self,
        dataset: &Dataset,
        grid: &ChunkGrid,
        jobs: &mut Vec<Job>,
        queue: &mut ChunkQueue,
    ) -> Result<()> {
        let (index, len) = (queue.add_dataset(dataset, &self.format), grid.chunk_bytes());
        for mut job in std::mem::take(jobs) {
            let Some((bytes, is_new)) = queue.chunk(index, job.chunk.number, len) else {
                jobs.push(job);
                continue;
            };
            if is_new && job.pieces.iter().map(Piece::cells).sum::<usize>() * grid.cell_size < len {
                job.load_rest(dataset, grid)?;
                job.chunk.decode(&self.format, grid, &mut Context::default())?;
                bytes.copy_from_slice(&job.chunk.bytes);
            }
            copy_pieces(&job.pieces, job.cells, bytes);
        }
        Ok(())
    }

    /// Leaves the stored form of each chunk in its `bytes`.
    fn encode(
        &self,
        dataset: &Dataset,
        grid: &ChunkGrid,
        jobs: &mut [Job],
        workers: &mut Workers,
    ) -> Result<()> {
        for job in jobs.iter_mut() {
            job.chunk.bytes = workers.buffer();
            job.load_rest(dataset, grid)?;
        }
        let (format, chunk_bytes) = (&*self.format, grid.chunk_bytes());
        workers.run(jobs, chunk_bytes, |Job { chunk, pieces, cells }, context| {
            if let Some(run) = whole_run(pieces, grid) {
                return format.pipeline.encode(&cells[run], &mut chunk.bytes, context);
            }
            chunk.decode(format, grid, context)?;
            copy_pieces(pieces, cells, &mut chunk.bytes);
            format.pipeline.encode_in_place(&mut chunk.bytes, context)
        })
    }
}

impl<'a> Job<'a> {
    fn new((number, pieces): (usize, Vec<Piece>), cells: &'a [u8]) -> Self {
        Self { chunk: Chunk { number, bytes: Vec::new(), skipped: None }, pieces, cells }
    }

    /// Reads the stored chunk, unless all its cells are new.
    fn load_rest(&mut self, dataset: &Dataset, grid: &ChunkGrid) -> Result<()> {
        let is_covered = grid.is_covered(self.chunk.number, &self.pieces);
        if is_covered { Ok(()) } else { self.chunk.load(dataset, grid) }
    }
}

fn copy_pieces(pieces: &[Piece], cells: &[u8], chunk: &mut [u8]) {
    for piece in pieces {
        piece.each_run(|in_chunk, in_buffer| chunk[in_chunk].copy_from_slice(&cells[in_buffer]));
    }
}

/// Where the whole chunk lies in the buffer, if it is there as it is stored.
fn whole_run(pieces: &[Piece], grid: &ChunkGrid) -> Option<Range<usize>> {
    let piece = pieces.first().filter(|piece| piece.shape == grid.chunk && piece.is_one_run())?;
    Some(piece.in_buffer.offset..piece.in_buffer.offset + grid.chunk_bytes())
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
