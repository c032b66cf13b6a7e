//! The chunks of a stored grid.
//!
//! A share that is cut along a late axis lies in many short runs of a contiguous dataset, which
//! MPI-IO is slow to sort out. In chunks that follow the cuts, each rank writes long pieces. But
//! all chunks have one shape, so they cannot follow uneven cuts.

use crate::convert::Format;
use crate::geometry::{Axes, Region};
use crate::h5::table::storage::Storage;

/// Runs this long are written as quickly as chunks, and so is a whole grid of this size.
const LONG_RUN_BYTES: usize = 1 << 20;
/// A system call for each run this short costs more than passing the cells to another rank.
const SHORT_RUN_BYTES: usize = 32 << 10;
/// HDF5's default cache holds a chunk of this size, and a reader of one plane wastes little.
const CHUNK_BYTES: usize = 512 << 10;
/// Every rank takes part in allocating every chunk, so those of a huge grid grow instead.
const MANY_CHUNKS: usize = 1 << 15;
const MAX_CHUNK_BYTES: usize = 256 << 20;
/// A reader may have to decompress a whole chunk, and a writer holds several.
const MAX_FILTERED_CHUNK_BYTES: usize = 4 << 20;
/// The chunks at the far end of an axis may reach past it by this fraction of its length.
const OVERHANG: usize = 32;

/// The size of a cell by which to choose chunks. It is that of the widest column, unless the chunks of
/// all columns, which a round holds together, would then be too large.
pub(crate) fn chunked_size(stored: &Format, storage: &Storage) -> usize {
    let columns = stored.members().iter().filter(|_| storage.columns && !storage.is_filtered());
    columns.map(|column| column.format.size).max().unwrap_or(stored.size).max(stored.size / 8)
}

/// Whether shares of up to this shape lie in short runs of a contiguous dataset.
pub(crate) fn has_short_runs(shape: Axes, share: Axes, cell_size: usize) -> bool {
    let Some(cut) = (0..shape.len()).rfind(|&axis| share[axis] < shape[axis]) else { return false };
    let bytes = |lens: &[usize]| lens.iter().product::<usize>() * cell_size;
    share[..cut].iter().any(|&len| len > 1)
        && bytes(&share[cut..]) < LONG_RUN_BYTES
        && bytes(&shape) > LONG_RUN_BYTES
}

/// Whether a share fills some chunks only in part, and so lies in short runs even in those.
pub(crate) fn has_short_runs_in(chunk: Axes, share: Region, cell_size: usize) -> bool {
    let is_ragged = |&axis: &usize| {
        !(share.start[axis].is_multiple_of(chunk[axis])
            && share.shape[axis].is_multiple_of(chunk[axis]))
    };
    (1..chunk.len()).rfind(is_ragged).is_some_and(|axis| {
        let run = share.shape[axis] * chunk[axis + 1..].iter().product::<usize>() * cell_size;
        share.cells() > 0 && run < SHORT_RUN_BYTES
    })
}

/// Chunks that tile shares of up to this shape, as far as they can without wasting storage. The
/// grid must have cells, and its bytes must not overflow.
pub(crate) fn following(shape: Axes, share: Axes, cell_size: usize, filtered: bool) -> Axes {
    let most = if filtered { MAX_FILTERED_CHUNK_BYTES } else { MAX_CHUNK_BYTES };
    let bytes = shape.iter().product::<usize>() * cell_size / MANY_CHUNKS;
    let cells = (bytes.clamp(CHUNK_BYTES, most) / cell_size).max(1);
    let mut chunk =
        Axes::from_fn(shape.len(), |axis| length(shape[axis], share[axis], share[axis]));
    while chunk.iter().product::<usize>() > cells {
        // Whole lines move fastest, so the last axis is cut only when nothing else is left.
        let last = shape.len() - 1;
        let halved = |axis: usize| length(shape[axis], share[axis], chunk[axis].div_ceil(2));
        let axes = (0..last).rev().filter(|&axis| chunk[axis] > 1);
        let axis = axes.max_by_key(|&axis| halved(axis)).unwrap_or(last);
        chunk[axis] = halved(axis);
    }
    chunk
}

/// A chunk length of at most `most` for an axis of `len`: one that divides the share, if that is
/// not much shorter than another.
fn length(len: usize, share: usize, most: usize) -> usize {
    let is_thrifty = |chunk: &usize| len.next_multiple_of(*chunk) - len <= len / OVERHANG;
    let lengths = (1..=most).rev().filter(is_thrifty);
    let longest = lengths.clone().next().unwrap_or(1);
    let mut near = lengths.take_while(|&chunk| 4 * chunk > longest).take(1 << 16);
    near.find(|&chunk| share.is_multiple_of(chunk)).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::convert::tests::for_all;

    #[test]
    fn chunks_tile_even_shares_and_keep_their_lines() {
        assert_eq!(following([96; 3].into(), [96, 96, 48].into(), 44, false), [12, 12, 48].into());
        assert_eq!(following([97; 3].into(), [97, 97, 49].into(), 44, false)[2], 49);
    }

    #[test]
    fn chunks_are_small_and_waste_little() {
        let axes = prop::collection::vec((prop_oneof![1..9usize, 1..4000usize], 1..9usize), 1..5);
        for_all(256, (axes, 1..2000usize, any::<bool>()), |(axes, cell_size, filtered)| {
            let shape = Axes::from_fn(axes.len(), |axis| axes[axis].0);
            let share = Axes::from_fn(axes.len(), |axis| shape[axis].div_ceil(axes[axis].1));
            let chunk = following(shape, share, cell_size, filtered);
            assert!(chunk.iter().product::<usize>() * cell_size <= MAX_CHUNK_BYTES);
            let stored = shape.iter().zip(chunk.iter()).map(|(len, &by)| len.next_multiple_of(by));
            let growth = stored.product::<usize>() as f64 / shape.iter().product::<usize>() as f64;
            assert!(growth <= (1.0 + 1.0 / OVERHANG as f64).powi(axes.len() as i32));
        });
    }
}
