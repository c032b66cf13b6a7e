//! Numbers that look random, and are the same on all ranks.
#![forbid(unsafe_code)]

/// The output function of the SplitMix64 generator.
#[inline]
pub(crate) fn scramble(number: u64) -> u64 {
    let fold = |value: u64, shift: u32| value ^ (value >> shift);
    let first = fold(number.wrapping_add(0x9e37_79b9_7f4a_7c15), 30);
    let second = fold(first.wrapping_mul(0xbf58_476d_1ce4_e5b9), 27);
    fold(second.wrapping_mul(0x94d0_49bb_1331_11eb), 31)
}

/// A hash of a few numbers.
#[cfg(feature = "mpi")]
#[inline]
pub(crate) fn hash(seed: u64, numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(scramble(seed), |hash, number| scramble(hash ^ number))
}
