//! A reduction of so few records that they have come with the agreement. Each rank that wants a
//! result combines them by itself.
#![forbid(unsafe_code)]

use std::ops::Range;

use mpi::Rank;

use super::combine::{Combine, Operands};
use super::schedule::Goal;
use crate::Result;
use crate::channel::collective::call::Call;
use crate::channel::transport::{Link, copy};
use crate::records::{Records, RecordsMut};

pub(super) struct Attached<'a> {
    pub(super) link: &'a Link,
    pub(super) call: Call,
    pub(super) goal: Goal,
    pub(super) own: Records<'a>,
    pub(super) combine: Combine<'a>,
}

impl Attached<'_> {
    #[inline]
    pub(super) fn reduce(&self, target: RecordsMut) -> Result<()> {
        let (wire, comm) = (&self.link.wire, self.link.comm());
        let ranks = self.goal.ranks(comm.rank(), comm.size());
        if wire.is_verbatim() {
            return self.combine_ranks(ranks, target).map(drop);
        }
        let mut rows = self.link.buffer(target.len())?;
        wire.unpack(self.combine_ranks(ranks, rows.uninit(0.., wire.row))?.as_ref(), target);
        Ok(())
    }

    /// Combines the rows of some ranks, grouped as the steps of a longer reduction would group
    /// them, and gives the filled `target`.
    fn combine_ranks<'t>(
        &self,
        ranks: Range<Rank>,
        target: RecordsMut<'t>,
    ) -> Result<RecordsMut<'t>> {
        if ranks.len() == 1 {
            return Ok(copy(self.rows_of(ranks.start), target));
        }
        let middle = self.goal.middle(&ranks, self.link.comm().size());
        let mut lower = self.combine_ranks(ranks.start..middle, target)?;
        let mut rows;
        let upper = if middle + 1 == ranks.end {
            self.rows_of(middle)
        } else {
            rows = self.link.buffer(lower.len())?;
            self.combine_ranks(middle..ranks.end, rows.uninit(0.., self.link.wire.row))?.into_ref()
        };
        (self.combine)(Operands { result: lower.reborrow(), other: upper, is_other_lower: false })?;
        Ok(lower)
    }

    /// Reading back what this rank has attached would take the cache lines from the other readers.
    fn rows_of(&self, rank: Rank) -> Records<'_> {
        let is_at_hand = rank == self.link.comm().rank() && self.link.wire.is_verbatim();
        if is_at_hand { self.own } else { self.call.attached(self.link, rank) }
    }
}
