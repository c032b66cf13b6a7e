//! A quick hash of a few numbers, which is the same in every build.
#![forbid(unsafe_code)]

#[inline]
pub(super) fn hash(seed: u64, numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mix = |hash: u64| (hash ^ hash >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    numbers.into_iter().fold(mix(!seed), |hash, number| mix(hash ^ number))
}
