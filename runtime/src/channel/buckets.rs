//! Sorting records by the rank that they go to.
#![forbid(unsafe_code)]

use mpi::Rank;

use crate::records::{Records, Subset};

/// The positions of some records, sorted by the rank that each is for. It is kept between calls, so
/// that they touch no fresh memory and no bucket of a rank that gets nothing.
#[derive(Default)]
pub(crate) struct Buckets {
    positions: Vec<Vec<u32>>,
    /// The ranks whose buckets are not empty.
    ranks: Vec<Rank>,
}

impl Buckets {
    /// [`add`](Self::add) takes up to so many records at a time.
    pub(crate) const TILE_LEN: usize = 128;

    pub(crate) fn reset(&mut self, size: Rank) {
        const MOST_KEPT: usize = 4 << 20;
        self.positions.resize(size as usize, Vec::new());
        let most = MOST_KEPT / size as usize;
        for rank in self.ranks.drain(..) {
            self.positions[rank as usize].clear();
            self.positions[rank as usize].shrink_to(most);
        }
    }

    /// Adds the positions from `first` on to the buckets of their `owners`, which are valid ranks.
    pub(crate) fn add(&mut self, first: u32, owners: &[Rank]) {
        /// With so few buckets, each push would wait for the last one to the same bucket.
        const FEW_RANKS: usize = 4;
        if self.positions.len() > FEW_RANKS {
            return owners.iter().zip(first..).for_each(|(&rank, at)| self.extend(rank, &[at]));
        }
        let mut found = [0; Self::TILE_LEN];
        for rank in 0..self.positions.len() as Rank {
            let mut len = 0;
            for (index, &owner) in owners.iter().enumerate() {
                found[len % Self::TILE_LEN] = first + index as u32;
                len += usize::from(owner == rank);
            }
            self.extend(rank, &found[..len]);
        }
    }

    #[inline(always)]
    fn extend(&mut self, rank: Rank, positions: &[u32]) {
        let bucket = &mut self.positions[rank as usize];
        if bucket.is_empty() && !positions.is_empty() {
            self.ranks.push(rank);
        }
        bucket.extend_from_slice(positions);
    }

    /// Each rank that gets some of `records`, and which.
    pub(crate) fn parts<'a>(&'a self, records: Records<'a>) -> Vec<(Rank, Subset<'a>)> {
        let part = |rank| Subset { records, positions: Some(&self.positions[rank as usize]) };
        self.ranks.iter().map(|&rank| (rank, part(rank))).collect()
    }
}
