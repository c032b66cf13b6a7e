//! How the ranks share the work of a reduction.
//!
//! Records are folded between messages and never inside MPI, always in rank order and in groups
//! that depend on the number of ranks alone. Long slices go a cache-sized piece at a time.

use std::ops::Range;

use mpi::Rank;

use super::meeting::{Call, Terms};
use super::parcel::{Fold, Parcel};
use crate::channel::room::Room;
use crate::channel::transport::block::{BLOCK_BYTES, Block, TILE_BYTES, copy};
use crate::channel::transport::butterfly::Butterfly;
use crate::channel::transport::link::{Link, Span};
use crate::channel::transport::tags;
use crate::channel::transport::wire::Outgoing;
use crate::convert::Plan;
use crate::split::pieces;
use crate::{Operation, Result};

/// Who gets which result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    All,
    Root(Rank),
    Prefix,
}

impl Link {
    /// [`fold`](Self::fold) with an operation on each field.
    pub(super) unsafe fn fold_fields(
        &self,
        goal: Goal,
        records: Outgoing,
        operation: Operation,
        room: &mut dyn Room,
    ) -> Result<()> {
        let plan = self.wire.combiner(operation);
        let mut fold = |left, right, into, len| {
            let plan = plan.as_ref().expect("no fold follows an error");
            // SAFETY: a fold is given whole records as they travel.
            unsafe { combine(plan, [left, right], into, len) }
        };
        let operation = plan.as_ref().map(|_| Some(operation)).map_err(Clone::clone);
        // SAFETY: passed on from the caller.
        unsafe { self.fold(goal, records, operation, &mut fold, room) }
    }

    /// # Safety
    ///
    /// The records and the room must be live, and of the channel's type, as must `fold` be.
    pub(super) unsafe fn fold(
        &self,
        goal: Goal,
        records: Outgoing,
        operation: Result<Option<Operation>>,
        fold: Fold<'_>,
        room: &mut dyn Room,
    ) -> Result<()> {
        let (wire, rank, len) = (&self.wire, self.comm.rank(), records.len);
        let (call, root) = match goal {
            Goal::All => (Call::AllReduce, None),
            Goal::Root(root) => (Call::Reduce, Some(root)),
            Goal::Prefix => (Call::Scan, None),
        };
        let terms =
            Terms { call, root, operation: operation.clone().unwrap_or(None), len: Some(len) };
        let gets_result = root.is_none_or(|root| root == rank);
        let place = operation.and_then(|_| gets_result.then(|| room.make(len)).transpose());
        let to = place.clone().unwrap_or(None);

        // A scan needs each rank's records apart, and the others fold them as they meet.
        let senders = if goal == Goal::Prefix { self.comm.size() as usize } else { 1 };
        // SAFETY: the caller vouches for the records, and `to` has room for as many.
        unsafe {
            let mut parcel = Parcel::new(self, &[records], senders);
            let in_meeting = if goal == Goal::Prefix { None } else { Some(&mut *fold as Fold<'_>) };
            self.meet(terms, place.map(drop), &mut parcel, in_meeting)?;
            let Some(result) = parcel.records() else {
                return self.fold_in_pieces(goal, records, fold, to);
            };
            if goal == Goal::Prefix {
                for next in 1..=rank as usize {
                    fold(result, result.add(next * len * wire.size), result, len);
                }
            }
            to.into_iter().for_each(|to| wire.unpack(result, to, len));
        }
        Ok(())
    }

    unsafe fn fold_in_pieces(
        &self,
        goal: Goal,
        records: Outgoing,
        fold: Fold<'_>,
        to: Option<*mut u8>,
    ) -> Result<()> {
        let (wire, butterfly) = (&self.wire, Butterfly::new(&self.comm));
        // More rounds halve a piece more often, and its last parts should still be worth a message.
        let piece_len = wire.fit(BLOCK_BYTES << butterfly.rounds.min(5)).min(records.len);
        let [mut work, mut spare] = [(); 2].map(|()| Block::new(piece_len * wire.size));
        for piece in pieces(records.len, piece_len) {
            let (own, to) =
                (records.slice(piece.clone()), to.map(|to| wire.record(to, piece.start)));
            let work = to.filter(|_| wire.is_verbatim()).unwrap_or(work.start());
            // SAFETY: each of the places has room for the piece.
            unsafe {
                let current = wire.in_place(own).unwrap_or_else(|| {
                    wire.pack(own, work);
                    work
                });
                let mut partial = Partial { link: self, fold, current, work, spare: spare.start() };
                match goal {
                    Goal::All => partial.reduce(butterfly, own.len, None),
                    Goal::Root(root) => partial.reduce(butterfly, own.len, Some(root)),
                    Goal::Prefix => partial.scan(own.len),
                }?;
                if let Some(to) = to.filter(|&to| to.cast_const() != partial.current) {
                    wire.unpack(partial.current, to, own.len);
                }
            }
        }
        Ok(())
    }
}

/// A plan takes its left operands from its destination. The order shows in signed zeros and NaNs,
/// and two ranks that fold the same records must get the same bits.
unsafe fn combine(plan: &Plan, [left, right]: [*const u8; 2], into: *mut u8, len: usize) {
    let size = plan.target_size();
    let tile_len = (TILE_BYTES / size).max(1);
    let mut spare = (right == into).then(|| Block::new(tile_len * size));
    for tile in pieces(len, tile_len) {
        let (offset, bytes) = (tile.start * size, tile.len() * size);
        // SAFETY: the caller vouches for `len` records at each place, and the block holds a tile.
        unsafe {
            let (left, into) = (left.add(offset), into.add(offset));
            let work = spare.as_mut().map_or(into, Block::start);
            if left != work {
                copy(left, work, bytes);
            }
            plan.run(right.add(offset), work, tile.len()).expect("numbers always combine");
            if work != into {
                copy(work, into, bytes);
            }
        }
    }
}

/// One piece of a reduction, as it travels. Its methods need each place to have room for the piece.
struct Partial<'a> {
    link: &'a Link,
    fold: Fold<'a>,
    /// What this rank has so far: the caller's own records, or `work`.
    current: *const u8,
    work: *mut u8,
    spare: *mut u8,
}

/// Some records of a piece, and the rank that they go to or come from.
type Leg = Option<(Range<usize>, Rank)>;

impl Partial<'_> {
    /// Halves the piece until each rank has folded a part of it, and puts the parts together again
    /// on `root`, or on all.
    unsafe fn reduce(
        &mut self,
        butterfly: Butterfly,
        len: usize,
        root: Option<Rank>,
    ) -> Result<()> {
        let gets_result = |rank| root.is_none_or(|root| root == rank);
        // SAFETY: every range is within the piece.
        unsafe {
            if let Some(host) = butterfly.host() {
                self.pass(Some((0..len, host)), None)?;
                self.current = self.work;
                return self
                    .pass(None, gets_result(self.link.comm.rank()).then_some((0..len, host)));
            }
            let guest = butterfly.guest();
            self.absorb(None, guest.map(|guest| (0..len, guest)))?;
            self.halve(butterfly, 0, 0..len, root.map(|root| butterfly.rounds_apart(root)))?;
            self.pass(guest.filter(|&guest| gets_result(guest)).map(|guest| (0..len, guest)), None)
        }
    }

    unsafe fn halve(
        &mut self,
        butterfly: Butterfly,
        round: u32,
        range: Range<usize>,
        from_root: Option<Rank>,
    ) -> Result<()> {
        if round == butterfly.rounds {
            return Ok(());
        }
        let partner = butterfly.partner(round);
        // On the way to a root, a rank that has passed its part on in a later round is done.
        let (gives, gets) = match from_root.map(|rounds_apart| rounds_apart >> round) {
            None => (true, true),
            Some(apart) => (apart == 1, apart == 0),
        };
        let leg = |is_taken: bool, range: &Range<usize>| is_taken.then(|| (range.clone(), partner));
        // SAFETY: both halves are within the caller's range.
        unsafe {
            // A last halving would move as many records as this, in two messages and not one.
            if round + 1 == butterfly.rounds {
                return self.absorb(leg(gives, &range), leg(gets, &range));
            }
            let middle = range.start.midpoint(range.end);
            let (lower, upper) = (range.start..middle, middle..range.end);
            let (kept, given) =
                if self.link.comm.rank() < partner { (lower, upper) } else { (upper, lower) };
            self.absorb(leg(true, &given), leg(true, &kept))?;
            self.halve(butterfly, round + 1, kept.clone(), from_root)?;
            self.pass(leg(gives, &kept), leg(gets, &given))
        }
    }

    /// Each rank passes what it has to a rank twice as far ahead as the last.
    unsafe fn scan(&mut self, len: usize) -> Result<()> {
        let (rank, size) = (self.link.comm.rank(), self.link.comm.size());
        for distance in (0..31).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let ahead = (distance < size - rank).then(|| (0..len, rank + distance));
            // SAFETY: the range is the piece.
            unsafe { self.absorb(ahead, (distance <= rank).then(|| (0..len, rank - distance))) }?;
        }
        Ok(())
    }

    /// Sends some records, and folds those that come into ours.
    unsafe fn absorb(&mut self, out: Leg, into: Leg) -> Result<()> {
        // The first to come go straight to `work`, which is still free.
        let landing = if self.current == self.work { self.spare } else { self.work };
        let (out, span) = (self.span(self.current, out), self.span(landing, into.clone()));
        // SAFETY: passed on from the caller; what comes does not land on what goes.
        unsafe { self.link.swap(out, span, tags::COLLECTIVE) }?;
        if let Some((range, peer)) = into {
            let offset = range.start * self.link.wire.size;
            let [ours, theirs] = [self.current, landing].map(|all| all.wrapping_add(offset));
            let (left, right) =
                if peer < self.link.comm.rank() { (theirs, ours) } else { (ours, theirs) };
            (self.fold)(left, right, self.work.wrapping_add(offset), range.len());
            self.current = self.work;
            // The user's function could have ended MPI.
            self.link.ready()?;
        }
        Ok(())
    }

    /// Sends some records, and receives others in their final place.
    unsafe fn pass(&mut self, out: Leg, into: Leg) -> Result<()> {
        let (out, into) = (self.span(self.current, out), self.span(self.work, into));
        // SAFETY: passed on from the caller, whose two ranges do not overlap.
        unsafe { self.link.swap(out, into, tags::COLLECTIVE) }
    }

    fn span(&self, first: *const u8, leg: Leg) -> Option<Span> {
        let size = self.link.wire.size;
        leg.map(|(range, peer)| {
            Span::new(first.wrapping_add(range.start * size), range.len() * size, peer)
        })
    }
}
