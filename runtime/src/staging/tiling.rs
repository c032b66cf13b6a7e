//! Checking that the ranks' boxes hold each cell of an array exactly once, with no rank seeing the
//! box of another.
//!
//! Each cell has a pseudo-random weight, the product of one for each of its coordinates. The weight
//! of a box then has a closed form, and one sum over the ranks must give that of the array.
#![forbid(unsafe_code)]

use crate::error::{Result, error};
use crate::geometry::{Axes, Region};
use crate::scramble::scramble;

/// An error that names a cell, unless the `part`s of all ranks tile `shape`. `sums` adds
/// numbers up over the ranks, wrapping around. Collective.
pub(crate) fn check_tiling(
    part: Region,
    shape: Axes,
    sums: &dyn Fn([u64; 3]) -> Result<[u64; 3]>,
) -> Result<()> {
    let is_tiled = |suspect: Region| {
        let common = part.intersection(&suspect);
        sums(signature(common)).map(|sums| (sums == signature(suspect), sums[0]))
    };
    let mut suspect = Region::whole(shape);
    if is_tiled(suspect)?.0 {
        return Ok(());
    }
    // Signatures add up, so if one half is tiled the other is not.
    while let Some(axis) = suspect.shape.iter().position(|&len| len > 1) {
        let mut half = suspect;
        half.shape[axis] /= 2;
        if is_tiled(half)?.0 {
            suspect.start[axis] += half.shape[axis];
            suspect.shape[axis] -= half.shape[axis];
        } else {
            suspect = half;
        }
    }
    let cell = suspect.start;
    Err(match is_tiled(suspect)?.1 {
        0 if sums([1; 3])?[0] == 1 => error!(
            Input,
            "the part leaves a hole in the shape {shape:?}, at cell {cell:?}: ranks write their \
             shares to a file from `create_parallel`"
        ),
        0 => error!(
            Input,
            "the parts leave a hole in the shape {shape:?}: no rank that holds the file has cell \
             {cell:?}"
        ),
        ranks => error!(
            Input,
            "the parts overlap: {ranks} ranks have cell {cell:?}; place each with `share_of` or `at`"
        ),
    })
}

/// The number of cells in a box, and their weight under two sets of weights.
fn signature(region: Region) -> [u64; 3] {
    let weight = |set: usize| {
        (0..region.axes()).fold(1, |weight: u64, axis| {
            // The weights of all coordinates below this one add up to it.
            let seed = scramble((2 * axis + set) as u64);
            let below = |coordinate: usize| scramble(seed.wrapping_add(coordinate as u64));
            let range = region.range(axis);
            weight.wrapping_mul(below(range.end).wrapping_sub(below(range.start)))
        })
    };
    [region.cells() as u64, weight(0), weight(1)]
}
