//! Reading metadata once for all ranks.
//!
//! Rank 0 opens an object while the driver records what HDF5 reads. The others then open it with
//! those bytes, and read only what they lack. HDF5's own collective metadata reads would hang if rank
//! 0 failed, or if an independent call had made the ranks' caches differ.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::h5::sys::driver::{Driver, Mode};

/// Up to so many ranks, a few small reads on each take less time than waiting for rank 0.
pub(super) const FEW_RANKS: usize = 16;

/// Runs `open` on every rank. It must involve no other rank, and read the same on all. Collective,
/// but it does not agree on the errors of `open`.
pub(super) fn share<T>(
    driver: &Driver,
    ranks: &ProcessGroup,
    open: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if ranks.rank() > 0 {
        let reads = decode(&ranks.broadcast(Vec::new())?);
        return driver.in_mode(Mode::Replay(reads), open).0;
    }
    let (opened, trace) = driver.in_mode(Mode::Record, open);
    ranks.broadcast(trace.reads).and(opened)
}

/// The bytes of the recorded reads, by their offsets.
fn decode(mut message: &[u8]) -> BTreeMap<u64, Vec<u8>> {
    let next = || {
        let (offset, rest) = message.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let bytes;
        (bytes, message) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
        Some((u64::from_le_bytes(*offset), bytes.to_vec()))
    };
    std::iter::from_fn(next).collect()
}
