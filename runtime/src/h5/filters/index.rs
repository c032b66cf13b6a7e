//! Entering the chunks of all ranks in HDF5's index.
//!
//! Parallel HDF5 requires every rank to make the same changes to the metadata. So the ranks exchange
//! the chunks' lengths, and all make the same `H5Dwrite_chunk` calls, whose raw data is dropped on
//! all but the chunk's owner.

#![forbid(unsafe_code)]

use std::ops::Range;

use crate::comm::group::ProcessGroup;
use crate::error::{Result, error};
use crate::h5::sys::driver::Driver;

/// The index of a dataset, and the number of a chunk in it.
pub(super) type ChunkId = [usize; 2];

/// Makes the calls for the chunks of all ranks, in rank order: `write_own` with each index into
/// `own`, which has this rank's chunks and their lengths, and `write` for those of the others.
/// Collective, but it does not agree on errors.
pub(super) fn in_rank_order(
    ranks: &ProcessGroup,
    driver: &Driver,
    own: &[(ChunkId, usize)],
    write: &dyn Fn(ChunkId, &[u8]) -> Result<()>,
    write_own: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<()> {
    let numbers =
        own.iter().flat_map(|&([dataset, number], len)| [ranks.rank(), dataset, number, len]);
    let all = ranks.all_gather_varying(numbers.map(|number| number as u64).collect())?;
    let all = Vec::from_iter(all.as_chunks::<4>().0.iter().map(|it| it.map(|n| n as usize)));
    let first = all.partition_point(|&[rank, ..]| rank < ranks.rank());
    let allocate = |others: &[[usize; 4]]| {
        let Some(longest) = others.iter().map(|&[.., len]| len).max() else { return Ok(()) };
        // These pages are never touched.
        let unwritten = vec![0; longest];
        others.iter().try_for_each(|&[_, dataset, number, len]| {
            allocate_only(driver, len, || write([dataset, number], &unwritten[..len])).map(drop)
        })
    };
    let before = allocate(&all[..first]);
    // After a failed write this rank keeps up with the others, which may wait for it in HDF5's cache.
    let written = (0..own.len()).map(write_own).fold(before, Result::and);
    written.and(allocate(&all[first + own.len()..]))
}

/// Has `write` enter a chunk of `len` bytes without writing them, and gives their place in the file.
pub(super) fn allocate_only(
    driver: &Driver,
    len: usize,
    write: impl FnOnce() -> Result<()>,
) -> Result<Range<u64>> {
    match &driver.without_raw_writes(write)?[..] {
        [place] if place.end - place.start == len as u64 => Ok(place.clone()),
        // An HDF5 that kept the bytes for later would write them over those of the owner.
        _ => Err(error!(Hdf5, "this HDF5 does not write a chunk in one piece, as h5mpi needs")),
    }
}
