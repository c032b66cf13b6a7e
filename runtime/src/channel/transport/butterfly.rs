//! The pattern in which all ranks hear from all others in log2(ranks) rounds.

use mpi::Rank;

use crate::comm::communicator::Comm;

/// One rank's place in the pattern.
///
/// It has a power of two of seats. A rank without one is the guest of the next rank, which acts
/// for both. Each round joins two runs of adjacent ranks, so whatever is joined stays in rank order.
#[derive(Clone, Copy)]
pub(crate) struct Butterfly {
    rank: Rank,
    pub(crate) rounds: u32,
    guests: Rank,
}

impl Butterfly {
    #[inline]
    pub(crate) fn new(comm: &Comm) -> Self {
        let rounds = comm.size().ilog2();
        Self { rank: comm.rank(), rounds, guests: comm.size() - (1 << rounds) }
    }

    /// The rank that acts for this one, if it has no seat.
    #[inline]
    pub(crate) fn host(self) -> Option<Rank> {
        (self.rank < 2 * self.guests && self.rank % 2 == 0).then_some(self.rank + 1)
    }

    #[inline]
    pub(crate) fn guest(self) -> Option<Rank> {
        (self.rank < 2 * self.guests && self.rank % 2 == 1).then_some(self.rank - 1)
    }

    #[inline]
    pub(crate) fn partner(self, round: u32) -> Rank {
        let seat = self.seat(self.rank) ^ (1 << round);
        if seat < self.guests { 2 * seat + 1 } else { seat + self.guests }
    }

    /// A bit for each round in which this rank and `other` are on different sides.
    pub(crate) fn rounds_apart(self, other: Rank) -> Rank {
        self.seat(self.rank) ^ self.seat(other)
    }

    #[inline]
    fn seat(self, rank: Rank) -> Rank {
        if rank < 2 * self.guests { rank / 2 } else { rank - self.guests }
    }
}
