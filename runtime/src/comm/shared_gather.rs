//! An all-gather of a few bytes through shared memory, for a communicator on one node.
//!
//! Each rank writes its signature to shared memory, and reads those of the others. A few records can be
//! attached to it, so that a small collective call takes no more than its agreement.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;
use mpi::Rank;

use super::counter::{Counter, Peers};
use super::segments::SharedSignals;
use super::signature::Signature;
use crate::records::{Element, Records, RecordsMut};

pub(crate) const ATTACHED_BYTES: usize = 4096;

/// What one rank shows to all in one round.
#[derive(Zeroable)]
#[repr(C, align(128))]
pub(super) struct Contribution {
    round: Counter,
    signature: [AtomicI64; Signature::LEN],
    attached_bytes: AtomicUsize,
    attached: [AtomicU64; ATTACHED_BYTES / 8],
}

/// Even and odd rounds have a contribution each. A rank writes one again only after the round in between,
/// which every rank has joined after reading it.
pub(crate) struct SharedGather {
    contributions: SharedSignals<Contribution>,
    /// The last round that this rank has joined.
    round: AtomicU64,
    is_open: AtomicBool,
}

impl SharedGather {
    pub(super) const PER_RANK: usize = 2;

    pub(super) fn new(contributions: SharedSignals<Contribution>) -> Self {
        Self { contributions, round: 0.into(), is_open: true.into() }
    }

    /// The least of the signatures of all `size` ranks, unless one has left the communicator or
    /// ended. The caller then makes the agreement through MPI, which names that rank. Collective.
    #[inline]
    pub(super) fn reduce(
        &self,
        comm: &impl Peers,
        size: Rank,
        own: Signature,
    ) -> Option<Signature> {
        let (round, rank) = (self.round.load(Relaxed) + 1, comm.own_rank());
        self.round.store(round, Relaxed);
        let ours = self.contribution(rank, round);
        ours.signature.iter().zip(own.numbers()).for_each(|(to, &from)| to.store(from, Relaxed));
        let attached_bytes = ours.attached_bytes.load(Relaxed);
        ours.round.publish(round);
        let least = (0..size).filter(|&other| other != rank).try_fold(own, |least, other| {
            let contribution = self.contribution(other, round);
            contribution.round.wait(round, comm, other)?;
            let numbers = contribution.signature.each_ref().map(|number| number.load(Relaxed));
            Some(least.min(Signature::from_numbers(&numbers)))
        })?;
        self.contribution(rank, round + 1).clear(attached_bytes);
        Some(least)
    }

    /// Has `pack` write the `len` elements that this rank shows in the next round.
    #[inline]
    pub(crate) fn attach(&self, len: usize, element: Element, pack: impl FnOnce(RecordsMut)) {
        let contribution =
            self.contribution(self.contributions.own_index() as Rank, self.round.load(Relaxed) + 1);
        pack(contribution.attached(len, element, false));
        contribution.attached_bytes.store(len * element.size(), Relaxed);
    }

    /// The elements that `rank` has shown in the last round, if any.
    ///
    /// # Safety
    ///
    /// They must be such elements, and must not be used once this rank has joined the next round.
    #[inline]
    pub(crate) unsafe fn attached(&self, rank: Rank, element: Element) -> Records<'_> {
        let contribution = self.contribution(rank, self.round.load(Relaxed));
        contribution
            .attached(contribution.attached_bytes.load(Relaxed) / element.size(), element, true)
            .into_ref()
    }

    /// Tells the others that this rank joins no more rounds.
    pub(super) fn close(&self) {
        self.is_open.store(false, Relaxed);
        self.contributions
            .of(self.contributions.own_index())
            .iter()
            .for_each(|contribution| contribution.round.close());
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// A rank's index on the node is its rank.
    #[inline]
    fn contribution(&self, rank: Rank, round: u64) -> &Contribution {
        &self.contributions.of(rank as usize)[round as usize % Self::PER_RANK]
    }
}

impl Contribution {
    /// Detaches the elements. It writes to each cache line that a round with so many `attached_bytes`
    /// needs, because taking them back from the readers now nearly halves the time of that round.
    #[inline]
    fn clear(&self, attached_bytes: usize) {
        self.signature[0].store(0, Relaxed);
        self.attached_bytes.store(0, Relaxed);
        let words = &self.attached[..attached_bytes / 8];
        words.iter().rev().step_by(8).for_each(|word| word.store(0, Relaxed));
    }

    #[inline]
    fn attached(&self, len: usize, element: Element, are_written: bool) -> RecordsMut<'_> {
        assert!(len * element.size() <= ATTACHED_BYTES);
        let first = self.attached.as_ptr().cast_mut().cast();
        // SAFETY: the elements fit. Their owner writes them before it joins a round, when all ranks
        // have finished with the contribution, and the others read them between that round and the next.
        unsafe { RecordsMut::from_raw(first, len, element, are_written) }
    }
}
