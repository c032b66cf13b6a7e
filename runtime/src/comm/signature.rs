//! The numbers that the ranks reduce in an agreement.
#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use mpi::Rank;

/// How many numbers of the caller's an agreement can carry.
pub(super) const EXTRA_NUMBERS: usize = 4;

/// One rank's part in an agreement, or the least of each number over all ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Signature {
    first_departed: i64,
    first_failed: i64,
    /// The digest and its complement, whose least is the complement of the greatest digest.
    digest: [i64; 2],
    pub(super) extra: [i64; EXTRA_NUMBERS],
}

const NOBODY: i64 = i64::MAX;

impl Signature {
    pub(super) const LEN: usize = size_of::<Self>() / size_of::<i64>();

    /// That of a call, which has already `failed` on this rank or not.
    #[inline]
    pub(super) fn of_call(failed: Option<Rank>, digest: u64, numbers: &[i64]) -> Self {
        let mut extra = [0; EXTRA_NUMBERS];
        extra[..numbers.len()].copy_from_slice(numbers);
        let (first_failed, digest) =
            (failed.map_or(NOBODY, i64::from), [digest, !digest].map(u64::cast_signed));
        Self { first_departed: NOBODY, first_failed, digest, extra }
    }

    /// That of a rank which will make no more calls on the communicator.
    pub(super) fn of_departure(rank: Rank) -> Self {
        Self { first_departed: rank.into(), ..Self::zeroed() }
    }

    #[inline]
    pub(super) fn from_numbers(numbers: &[i64]) -> Self {
        *bytemuck::from_bytes(bytemuck::cast_slice(numbers))
    }

    #[inline]
    pub(super) fn numbers(&self) -> &[i64] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }

    /// The least of each number.
    #[inline]
    pub(super) fn min(self, other: Self) -> Self {
        let [ours, theirs]: [[i64; Self::LEN]; 2] = [self, other].map(bytemuck::cast);
        bytemuck::cast::<[i64; Self::LEN], _>(std::array::from_fn(|at| ours[at].min(theirs[at])))
    }

    #[inline]
    pub(super) fn first_departed(&self) -> Option<Rank> {
        self.first_departed.try_into().ok()
    }

    #[inline]
    pub(super) fn first_failed(&self) -> Option<Rank> {
        self.first_failed.try_into().ok()
    }

    #[inline]
    pub(super) fn has_one_digest(&self) -> bool {
        self.digest[0] == !self.digest[1]
    }
}
