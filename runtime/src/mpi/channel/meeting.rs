//! The start of every collective call, where the ranks find out whether they all mean the same.
//!
//! The messages that carry the agreement also carry the counts and the records while those are
//! few, so that a small call is over when the meeting is.

use std::fmt::Write;

use mpi::Rank;

use super::block::{Block, copy};
use super::butterfly::Butterfly;
use super::link::{Link, Span};
use super::nearby::PARCEL_ROOM;
use super::tags;
use super::wire::Outgoing;
use crate::Operation;
use crate::error::{Result, error};

/// The most bytes of records in a parcel.
const RECORD_BYTES: usize = 8000;
/// The most numbers in a parcel.
const NUMBERS: usize = 1000;
const LABEL_BYTES: usize = size_of::<Label>();
const _: () = assert!(LABEL_BYTES + RECORD_BYTES + NUMBERS * size_of::<u16>() <= PARCEL_ROOM);
/// Stands for the length of something that did not fit in the parcel.
const LEFT_BEHIND: u16 = u16::MAX;
/// Stands for the call after a failure or a disagreement.
const TROUBLE: u8 = u8::MAX;
/// A new vector of this size could be refused, so the ranks agree that they got theirs.
const LARGE_ALLOCATION_BYTES: usize = 1 << 20;

/// Folds so many records at the first place into those at the second, as they travel. The flag
/// says whether the first are the left operands.
pub(super) type Fold<'a> = &'a mut dyn FnMut(*const u8, *mut u8, usize, bool);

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

/// What a parcel begins with. Its records follow, and then its numbers.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Label {
    /// The length in the terms, or else the sum of what the ranks send.
    len: u64,
    root: Rank,
    call: u8,
    operation: u8,
    records: u16,
    numbers: u16,
}

/// What passes between two ranks in one round of a meeting.
#[derive(Clone, Copy)]
struct Step {
    meeting: u64,
    round: u32,
    peer: Rank,
    sends: bool,
    gets: bool,
}

/// What a run of adjacent ranks brings to a meeting, and in the end what all of them brought.
pub(super) struct Parcel {
    label: Label,
    block: Block,
    record_size: usize,
}

impl Parcel {
    /// This rank's `parts`, which are left behind if `senders` such loads would not fit.
    ///
    /// # Safety
    ///
    /// The parts must be live records of the channel's type.
    #[inline]
    pub(super) unsafe fn new(link: &Link, parts: &[Outgoing], senders: usize) -> Self {
        let (record_size, len) = (link.wire.size, parts.iter().map(|part| part.len).sum::<usize>());
        let label =
            Label { len: len as u64, root: 0, call: 0, operation: 0, records: 0, numbers: 0 };
        let mut parcel = Self { label, block: Block::new(PARCEL_ROOM), record_size };
        if len.saturating_mul(record_size).saturating_mul(senders) > RECORD_BYTES {
            parcel.label.records = LEFT_BEHIND;
            return parcel;
        }
        for &part in parts {
            // SAFETY: the parcel has room for all the parts.
            unsafe { link.wire.pack(part, parcel.first_number().cast()) };
            parcel.label.records += part.len as u16;
        }
        parcel
    }

    /// Adds this rank's numbers, which are left behind if they are large or, from all ranks, many.
    #[inline]
    pub(super) fn add_numbers(&mut self, numbers: impl Iterator<Item = usize>, from_all: usize) {
        let first = self.first_number();
        for (index, number) in numbers.enumerate() {
            let (Ok(number), true) = (u16::try_from(number), index.max(from_all) < NUMBERS) else {
                self.label.numbers = LEFT_BEHIND;
                return;
            };
            // SAFETY: the parcel has room for so many numbers after its records.
            unsafe { first.add(index).write_unaligned(number) };
            self.label.numbers += 1;
        }
    }

    /// The length in the terms, or else the number of records that all ranks send.
    pub(super) fn len(&self) -> usize {
        self.label.len as usize
    }

    /// The ranks' records as they travel, end to end or folded, unless some were left behind.
    #[inline]
    pub(super) fn records(&mut self) -> Option<*mut u8> {
        (self.label.records != LEFT_BEHIND).then(|| self.first_record())
    }

    /// Looks up the ranks' numbers, which lie end to end, unless some were left behind.
    #[inline]
    pub(super) fn numbers(&mut self) -> Option<impl Fn(usize) -> usize + Copy> {
        let (first, len) = (self.first_number(), self.label.numbers);
        (len != LEFT_BEHIND).then_some(move |index| {
            assert!(index < len.into());
            // SAFETY: the label counts them, and the parcel stays borrowed.
            usize::from(unsafe { first.add(index).read_unaligned() })
        })
    }

    /// Whether some rank may need so much memory that it could be refused.
    pub(super) fn is_large(&self) -> bool {
        self.len().saturating_mul(self.record_size) >= LARGE_ALLOCATION_BYTES
    }

    #[inline]
    fn first_record(&mut self) -> *mut u8 {
        self.block.start().wrapping_add(LABEL_BYTES)
    }

    #[inline]
    fn first_number(&mut self) -> *mut u16 {
        self.first_record().wrapping_add(carried(self.label.records) * self.record_size).cast()
    }

    #[inline]
    fn seal(&mut self, to: Rank) -> Span {
        let Label { records, numbers, .. } = self.label;
        let len = LABEL_BYTES + carried(records) * self.record_size + 2 * carried(numbers);
        // SAFETY: the block begins with room for the label, which needs no alignment.
        unsafe { self.block.start().cast::<Label>().write(self.label) };
        Span::new(self.block.start(), len, to)
    }

    /// Sends this parcel to `peer`, or gets the peer's, or both.
    #[inline]
    fn swap(&mut self, link: &Link, step: Step) -> Result<Option<Self>> {
        let (Step { meeting, round, peer, .. }, out) = (step, self.seal(step.peer));
        let mut block = step.gets.then(|| Block::new(PARCEL_ROOM));
        let into = block.as_mut().map(|block| Span::new(block.start(), PARCEL_ROOM, peer));
        // SAFETY: blocks and tables have room for any parcel, and every parcel begins with a label.
        unsafe {
            if let Some((nearby, neighbour)) = link.nearby.as_ref().zip(link.neighbour(peer)) {
                if step.sends {
                    nearby.show_parcel(meeting, round, out.start, out.len);
                }
                if let Some(into) = into {
                    let parcel = || neighbour.parcel(meeting, round);
                    link.note(link.comm.wait_in_step(|| parcel().is_some()))?;
                    let (from, len) = parcel().expect("it stays until the next meeting");
                    copy(from, into.start, len);
                }
            } else {
                link.swap(step.sends.then_some(out), into, tags::MEETING)?;
            }
            let record_size = self.record_size;
            Ok(block.map(|mut block| Self {
                label: block.start().cast::<Label>().read(),
                block,
                record_size,
            }))
        }
    }

    /// Takes in the parcel of the ranks that come next.
    #[inline]
    fn join(&mut self, mut next: Self, terms: &Terms, fold: &mut Option<Fold<'_>>) {
        let (ours, theirs) = (self.label, next.label);
        let agreed =
            |label: Label| (label.call, label.root, label.operation, terms.len.map(|_| label.len));
        if agreed(ours) != agreed(theirs) || ours.call == TROUBLE {
            self.label.call = TROUBLE;
        } else if let Some(fold) = fold {
            if let (Some(left), Some(right)) = (self.records(), next.records()) {
                fold(right, left, ours.records.into(), false);
            }
        } else {
            self.append(next);
            if terms.len.is_none() {
                self.label.len += theirs.len;
            }
        }
    }

    #[inline]
    fn append(&mut self, mut next: Self) {
        let (ours, theirs, size) = (self.label, next.label, self.record_size);
        let sum = |ours: u16, theirs: u16, size: usize, most: usize| {
            let sum = ours.saturating_add(theirs);
            if usize::from(sum) * size <= most { sum } else { LEFT_BEHIND }
        };
        let old_end = self.first_number();
        self.label.records = sum(ours.records, theirs.records, size, RECORD_BYTES);
        self.label.numbers = sum(ours.numbers, theirs.numbers, 1, NUMBERS);
        // SAFETY: what is kept fits in a parcel. Our numbers move first, out of the records' way.
        unsafe {
            if self.label.numbers != LEFT_BEHIND {
                let (first, len) =
                    (self.first_number().cast::<u8>(), 2 * usize::from(ours.numbers));
                first.copy_from(old_end.cast(), len);
                first
                    .add(len)
                    .copy_from(next.first_number().cast(), 2 * usize::from(theirs.numbers));
            }
            if self.label.records != LEFT_BEHIND {
                copy(next.first_record(), old_end.cast(), usize::from(theirs.records) * size);
            }
        }
    }
}

#[inline]
fn carried(len: u16) -> usize {
    if len == LEFT_BEHIND { 0 } else { len.into() }
}

impl Link {
    /// Gives every rank the parcel of all, or the same error if any rank failed or has other terms.
    /// The records are folded if there is a `fold`, and otherwise laid end to end.
    pub(super) fn meet(
        &self,
        terms: Terms,
        local: Result<()>,
        mut parcel: Parcel,
        mut fold: Option<Fold<'_>>,
    ) -> Result<Parcel> {
        // The user's code may have run since the call began, and ended MPI.
        self.ready()?;
        let local = local
            .and_then(|()| terms.root.map_or(Ok(()), |root| self.comm.check_rank("root", root)));
        parcel.label = Label {
            len: terms.len.unwrap_or(parcel.len()) as u64,
            root: terms.root.unwrap_or(0),
            call: if local.is_ok() { terms.call as u8 } else { TROUBLE },
            operation: terms.operation.map_or(u8::MAX, |operation| operation as u8),
            ..parcel.label
        };
        let (butterfly, meeting) = (Butterfly::new(&self.comm), self.meetings.get());
        self.meetings.set(meeting + 1);
        self.comm.begin_step();
        let both = |round, peer| Step { meeting, round, peer, sends: true, gets: true };
        if let Some(host) = butterfly.host() {
            parcel = parcel.swap(self, both(butterfly.rounds, host))?.unwrap_or(parcel);
        } else {
            let guest = butterfly.guest().map(|guest| both(butterfly.rounds, guest));
            let steps = (guest.map(|step| Step { sends: false, ..step }).into_iter())
                .chain((0..butterfly.rounds).map(|round| both(round, butterfly.partner(round))))
                .chain(guest.map(|step| Step { gets: false, ..step }));
            for step in steps {
                let Some(mut other) = parcel.swap(self, step)? else { continue };
                if step.peer < self.comm.rank() {
                    std::mem::swap(&mut parcel, &mut other);
                }
                parcel.join(other, &terms, &mut fold);
            }
        }
        if parcel.label.call == TROUBLE {
            self.explain(terms, local).map(|()| parcel)
        } else {
            Ok(parcel)
        }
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
        self.meet(terms, outcome, unsafe { Parcel::new(self, &[], 0) }, None)?;
        local
    }
}
