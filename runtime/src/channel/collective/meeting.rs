//! The start of every collective call, where the ranks find out whether they all mean the same.
//!
//! The messages that carry the agreement also carry the counts and the records while those are
//! few, so that a small call is over when the meeting is.

use std::fmt::Write;

use mpi::Rank;

use super::parcel::{Fold, Parcel};
use crate::Operation;
use crate::channel::transport::butterfly::Butterfly;
use crate::channel::transport::link::Link;
use crate::channel::transport::tags;
use crate::error::{Result, error};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Broadcast,
    BroadcastInto,
    Gather,
    AllGather,
    Scatter,
    AllToAll,
    Redistribute,
    Reduce,
    AllReduce,
    Scan,
}

/// What must be the same on all ranks.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) call: Call,
    pub(super) root: Option<Rank>,
    pub(super) operation: Option<Operation>,
    pub(super) len: Option<usize>,
}

impl Terms {
    pub(super) fn new(call: Call, root: Option<Rank>) -> Self {
        Self { call, root, operation: None, len: None }
    }

    /// All but the length, in 40 bits.
    #[inline]
    fn code(&self) -> u64 {
        let operation = self.operation.map_or(0, |operation| operation as u64 + 1);
        u64::from(self.root.unwrap_or(0).cast_unsigned()) << 8 | operation << 4 | self.call as u64
    }

    fn name(&self) -> &'static str {
        match self.call {
            Call::Broadcast => "broadcast",
            Call::BroadcastInto => "broadcast_into",
            Call::Gather => "gather",
            Call::AllGather => "all_gather",
            Call::Scatter => "scatter",
            Call::AllToAll => "all_to_all",
            Call::Redistribute => "redistribute",
            Call::Reduce => "reduce",
            Call::AllReduce => "all_reduce",
            Call::Scan => "scan",
        }
    }

    fn lines(&self) -> String {
        let mut lines = format!("called `{}`\n", self.name());
        let _ = self.root.map(|root| writeln!(lines, "root {root}"));
        let _ = self.len.map(|len| writeln!(lines, "{len} records"));
        lines + &self.operation.map_or("a function".into(), |operation| format!("{operation:?}"))
    }
}

/// What passes between two ranks in one round of a meeting.
#[derive(Clone, Copy)]
struct Swap {
    meeting: u64,
    round: u32,
    peer: Rank,
    sends: bool,
    gets: bool,
}

impl Link {
    /// Gives every rank the parcel of all, or the same error if any rank failed or has other terms.
    /// The records are folded if there is a `fold`, and otherwise laid end to end.
    #[inline]
    pub(super) fn meet(
        &self,
        terms: Terms,
        local: Result<()>,
        parcel: &mut Parcel,
        mut fold: Option<Fold<'_>>,
    ) -> Result<()> {
        // The user's code may have run since the call began, and ended MPI.
        self.ready()?;
        let local = local
            .and_then(|()| terms.root.map_or(Ok(()), |root| self.comm.check_rank("root", root)));
        parcel.sign(local.is_ok().then(|| terms.code()), terms.len);
        self.join_all(parcel, terms.len.is_some(), &mut fold)?;
        if parcel.is_agreed() { Ok(()) } else { self.explain(terms, local) }
    }

    fn join_all(
        &self,
        parcel: &mut Parcel,
        has_len: bool,
        fold: &mut Option<Fold<'_>>,
    ) -> Result<()> {
        let (butterfly, meeting) = (Butterfly::new(&self.comm), self.meetings.get());
        self.meetings.set(meeting + 1);
        self.comm.begin_step();
        let both = |round, peer| Swap { meeting, round, peer, sends: true, gets: true };
        // SAFETY: what a swap gives is a parcel of this channel, and stays until the next.
        unsafe {
            if let Some(host) = butterfly.host() {
                let all = self.swap_parcels(parcel, both(butterfly.rounds, host))?;
                parcel.replace(all);
                return Ok(());
            }
            let guest = butterfly.guest().map(|guest| both(butterfly.rounds, guest));
            if let Some(swap) = guest {
                let other = self.swap_parcels(parcel, Swap { sends: false, ..swap })?;
                parcel.join(other, true, has_len, fold);
            }
            for round in 0..butterfly.rounds {
                let peer = butterfly.partner(round);
                let other = self.swap_parcels(parcel, both(round, peer))?;
                parcel.join(other, peer < self.comm.rank(), has_len, fold);
            }
            if let Some(swap) = guest {
                self.swap_parcels(parcel, Swap { gets: false, ..swap })?;
            }
        }
        Ok(())
    }

    /// Sends our parcel to the peer, or gets the peer's, or both. Gives where that is.
    #[inline(always)]
    fn swap_parcels(&self, parcel: &mut Parcel, swap: Swap) -> Result<*const u8> {
        let Swap { meeting, round, peer, sends, gets } = swap;
        let (out, into) = (parcel.bytes(peer), parcel.room(peer));
        let Some((nearby, neighbour)) = self.nearby.as_ref().zip(self.neighbour(peer)) else {
            // SAFETY: a parcel has room for another beside its own bytes.
            unsafe { self.swap(sends.then_some(out), gets.then_some(into), tags::MEETING) }?;
            return Ok(into.start);
        };
        if sends {
            // SAFETY: these are the bytes of a parcel.
            unsafe { nearby.show_parcel(meeting, round, out.start, out.len) };
        }
        let mut theirs = None;
        if gets {
            self.remember(self.comm.wait_in_step(|| {
                theirs = neighbour.parcel(meeting, round);
                theirs.is_some()
            }))?;
        }
        Ok(theirs.unwrap_or(into.start))
    }

    /// Always an error.
    #[cold]
    fn explain(&self, terms: Terms, local: Result<()>) -> Result<()> {
        let local = local.map_err(|error| error.within(terms.name()));
        self.comm.agree("a collective call", &terms.lines(), local)?;
        Err(error!(Input, "ranks disagree about a collective call"))
    }

    /// Passes `local` through if it is `Ok` on every rank, later in a call that began with `terms`.
    pub(super) fn meet_again<R>(&self, terms: Terms, local: Result<R>) -> Result<R> {
        let outcome = local.as_ref().map(|_| ()).map_err(Clone::clone);
        // SAFETY: there are no parts.
        self.meet(terms, outcome, &mut unsafe { Parcel::new(self, &[], 0) }, None)?;
        local
    }
}
