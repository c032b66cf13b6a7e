//! What the ranks pass each other in a meeting: their terms, and their counts and records if few.

use mpi::Rank;

use crate::channel::transport::block::{BLOCK_BYTES, Block, copy};
use crate::channel::transport::link::{Link, Span};
use crate::channel::transport::nearby::PARCEL_ROOM;
use crate::channel::transport::wire::Outgoing;

/// The most bytes of records in a parcel.
const RECORD_BYTES: usize = 8000;
/// The most numbers in a parcel.
const NUMBERS: usize = 1000;
const LABEL_BYTES: usize = size_of::<Label>();
const _: () = assert!(LABEL_BYTES + RECORD_BYTES + 2 * NUMBERS <= PARCEL_ROOM);
const _: () = assert!(3 * PARCEL_ROOM <= BLOCK_BYTES);
/// Stands for the length of something that did not fit in the parcel.
const LEFT_BEHIND: u16 = u16::MAX;
/// Stands for the terms after a failure or a disagreement.
const TROUBLE: u64 = u64::MAX;
/// A new vector of this size could be refused, so the ranks agree that they got theirs.
const LARGE_ALLOCATION_BYTES: usize = 1 << 20;

/// Folds left and right operands into a third place, which may be either of them. All are so many
/// records as they travel.
pub(super) type Fold<'a> = &'a mut dyn FnMut(*const u8, *const u8, *mut u8, usize);

/// What a parcel begins with. Its records follow, and then its numbers, of 16 bits each.
#[derive(Clone, Copy)]
#[repr(C)]
struct Label {
    /// The length in the terms, or else the sum of what the ranks send.
    len: u64,
    terms: u64,
    records: u16,
    numbers: u16,
}

/// What a run of adjacent ranks brings to a meeting, and in the end what all of them brought.
pub(super) struct Parcel {
    label: Label,
    /// Where the label goes. It is one of two places in the block, which joining uses in turn.
    start: *mut u8,
    other_place: *mut u8,
    /// The two places, and a third for a parcel that comes through MPI.
    block: Block,
    record_size: usize,
}

impl Parcel {
    /// This rank's `parts`, which are left behind if `senders` such loads would not fit.
    ///
    /// # Safety
    ///
    /// The parts must be live records of the channel's type.
    #[inline(always)]
    pub(super) unsafe fn new(link: &Link, parts: &[Outgoing], senders: usize) -> Self {
        let (record_size, len) = (link.wire.size, parts.iter().map(|part| part.len).sum::<usize>());
        let fits = len.saturating_mul(record_size).saturating_mul(senders) <= RECORD_BYTES;
        let records = if fits { len as u16 } else { LEFT_BEHIND };
        let label = Label { len: len as u64, terms: TROUBLE, records, numbers: 0 };
        let mut block = Block::new(BLOCK_BYTES);
        let [start, other_place] =
            [1, 2].map(|place| block.start().wrapping_add(place * PARCEL_ROOM));
        let mut to = start.wrapping_add(LABEL_BYTES);
        for &part in parts.iter().filter(|_| fits) {
            // SAFETY: the parcel has room for all the parts.
            unsafe { link.wire.pack(part, to) };
            to = to.wrapping_add(part.len * record_size);
        }
        Self { label, start, other_place, block, record_size }
    }

    /// Adds a number and the lengths of `parts`. They are left behind if they are large or, from all
    /// ranks, many.
    #[inline]
    pub(super) fn add_numbers(&mut self, number: usize, parts: &[Outgoing], from_all: usize) {
        let (first, mut bits) = (self.first_number(), 0);
        if parts.len().max(from_all) >= NUMBERS {
            self.label.numbers = LEFT_BEHIND;
            return;
        }
        let mut write = |index, number: usize| {
            bits |= number;
            // SAFETY: the parcel has room for so many numbers after its records.
            unsafe { first.add(index).write_unaligned(number as u16) }
        };
        write(0, number);
        parts.iter().zip(1..).for_each(|(part, index)| write(index, part.len));
        self.label.numbers =
            if bits > u16::MAX.into() { LEFT_BEHIND } else { parts.len() as u16 + 1 };
    }

    /// Adds what must be the same on all ranks. One that has failed has no `terms`.
    #[inline]
    pub(super) fn sign(&mut self, terms: Option<u64>, len: Option<usize>) {
        self.label.terms = terms.unwrap_or(TROUBLE);
        self.label.len = len.map_or(self.label.len, |len| len as u64);
    }

    pub(super) fn is_agreed(&self) -> bool {
        self.label.terms != TROUBLE
    }

    /// The length in the terms, or else the number of records that all ranks send.
    pub(super) fn len(&self) -> usize {
        self.label.len as usize
    }

    /// The ranks' records as they travel, end to end or folded, unless some were left behind.
    #[inline]
    pub(super) fn records(&self) -> Option<*mut u8> {
        (self.label.records != LEFT_BEHIND).then(|| self.start.wrapping_add(LABEL_BYTES))
    }

    /// Looks up the ranks' numbers, which lie end to end, unless some were left behind.
    #[inline]
    pub(super) fn numbers(&self) -> Option<impl Fn(usize) -> usize + Copy> {
        (self.label.numbers != LEFT_BEHIND).then_some(|index| {
            assert!(index < self.label.numbers.into());
            // SAFETY: the label counts them.
            usize::from(unsafe { self.first_number().add(index).read_unaligned() })
        })
    }

    /// Whether some rank may need so much memory that it could be refused.
    pub(super) fn is_large(&self) -> bool {
        self.len().saturating_mul(self.record_size) >= LARGE_ALLOCATION_BYTES
    }

    /// This parcel, to be sent.
    #[inline]
    pub(super) fn bytes(&mut self, to: Rank) -> Span {
        // SAFETY: there is room for the label.
        unsafe { self.label.write(self.start) };
        Span::new(self.start, self.label.size(self.record_size), to)
    }

    /// Room to receive another.
    #[inline]
    pub(super) fn room(&mut self, from: Rank) -> Span {
        Span::new(self.block.start(), PARCEL_ROOM, from)
    }

    /// # Safety
    ///
    /// `other` must point to the [`bytes`](Self::bytes) of another parcel of the same channel.
    pub(super) unsafe fn replace(&mut self, other: *const u8) {
        // SAFETY: passed on from the caller.
        unsafe {
            self.label = Label::read(other);
            copy(other, self.start, self.label.size(self.record_size));
        }
    }

    /// Takes in the parcel of the ranks just before or after ours. The records are folded if there
    /// is a `fold`, and otherwise laid end to end.
    ///
    /// # Safety
    ///
    /// As for [`replace`](Self::replace).
    #[inline(always)]
    pub(super) unsafe fn join(
        &mut self,
        other: *const u8,
        other_is_first: bool,
        has_len: bool,
        fold: &mut Option<Fold<'_>>,
    ) {
        // SAFETY: passed on from the caller.
        let (ours, theirs, size) = (self.label, unsafe { Label::read(other) }, self.record_size);
        if ours.terms != theirs.terms || has_len && ours.len != theirs.len || !self.is_agreed() {
            self.label.terms = TROUBLE;
            return;
        }
        let mut both = [(self.start.cast_const(), ours), (other, theirs)]
            .map(|(start, label)| (start.wrapping_add(LABEL_BYTES), label));
        if other_is_first {
            both.swap(0, 1);
        }
        if let Some(fold) = fold {
            self.records().inspect(|&into| fold(both[0].0, both[1].0, into, ours.records.into()));
            return;
        }
        let sum = |ours: u16, theirs: u16, size: usize, most: usize| {
            let sum = ours.saturating_add(theirs);
            if usize::from(sum) * size <= most { sum } else { LEFT_BEHIND }
        };
        self.label.len += if has_len { 0 } else { theirs.len };
        self.label.records = sum(ours.records, theirs.records, size, RECORD_BYTES);
        self.label.numbers = sum(ours.numbers, theirs.numbers, 1, NUMBERS);
        std::mem::swap(&mut self.start, &mut self.other_place);
        let mut end = self.start.wrapping_add(LABEL_BYTES);
        // SAFETY: what is kept is in both parcels, and fits in one.
        let mut append = |from: *const u8, len: usize| unsafe {
            if len > 0 {
                copy(from, end, len);
                end = end.add(len);
            }
        };
        for (first, label) in both.into_iter().filter(|_| self.label.records != LEFT_BEHIND) {
            append(first, carried(label.records) * size);
        }
        for (first, label) in both.into_iter().filter(|_| self.label.numbers != LEFT_BEHIND) {
            append(first.wrapping_add(carried(label.records) * size), 2 * carried(label.numbers));
        }
    }

    #[inline]
    fn first_number(&self) -> *mut u16 {
        self.start.wrapping_add(LABEL_BYTES + carried(self.label.records) * self.record_size).cast()
    }
}

impl Label {
    /// The bytes of the whole parcel.
    #[inline]
    fn size(self, record_size: usize) -> usize {
        LABEL_BYTES + carried(self.records) * record_size + 2 * carried(self.numbers)
    }

    #[inline]
    unsafe fn write(self, to: *mut u8) {
        // SAFETY: the caller vouches for room for a label.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline]
    unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller vouches for a label.
        unsafe { from.cast::<Self>().read_unaligned() }
    }
}

#[inline]
fn carried(len: u16) -> usize {
    if len == LEFT_BEHIND { 0 } else { len.into() }
}
