//! How records lie in a message: as they do in memory, or else packed.

use std::cell::OnceCell;
use std::ops::Range;

use super::block::{self, Block, TILE_BYTES};
use crate::convert::{Format, Operation, Plan, prefetch};
use crate::error::Result;
use crate::layout::{Kind, Layout};

/// Copies the records at some positions of a slice, end to end.
pub(crate) type Pick = unsafe fn(*const u8, &[u32], *mut u8);

/// The [`Pick`] of one type. With a constant size, each copy is a few instructions.
pub(crate) unsafe fn pick<T>(from: *const u8, positions: &[u32], to: *mut u8) {
    // SAFETY: passed on from the caller.
    unsafe { pick_bytes(from, positions, to, size_of::<T>(), size_of::<T>()) }
}

/// Copies the first `len` bytes of records of `size` bytes.
#[inline(always)]
unsafe fn pick_bytes(from: *const u8, positions: &[u32], to: *mut u8, size: usize, len: usize) {
    /// The hardware cannot guess the positions.
    const AHEAD: usize = 16;
    for (index, &position) in positions.iter().enumerate() {
        let later = positions.get(index + AHEAD).unwrap_or(&position);
        prefetch(from.wrapping_add(*later as usize * size), len.min(256));
        // SAFETY: the caller vouches for the positions, and for room for as many records.
        unsafe {
            from.add(position as usize * size).copy_to_nonoverlapping(to.add(index * size), len)
        }
    }
}

/// Records of the caller's that are to be sent. Whoever passes it on vouches that they, and the
/// positions, stay alive and unchanged, and that they are of the channel's type.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    first: *const u8,
    size: usize,
    pub(crate) len: usize,
    /// Which of the records from `first` on, unless it is all in order.
    positions: Option<*const u32>,
}

impl Outgoing {
    pub(crate) fn of<T>(records: &[T]) -> Self {
        Self::at(records.as_ptr().cast(), size_of::<T>(), records.len())
    }

    pub(crate) fn at(first: *const u8, size: usize, len: usize) -> Self {
        Self { first, size, len, positions: None }
    }

    /// Only the records at `positions`.
    pub(crate) fn picked(self, positions: &[u32]) -> Self {
        Self { len: positions.len(), positions: Some(positions.as_ptr()), ..self }
    }

    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        let len = range.len();
        match self.positions {
            Some(all) => Self { len, positions: Some(all.wrapping_add(range.start)), ..self },
            None => Self { len, first: self.first.wrapping_add(range.start * self.size), ..self },
        }
    }
}

/// The form of a record in a message, and the way to and from it.
pub(crate) struct Wire {
    /// The bytes of a record in a message, the same on all ranks.
    pub(crate) size: usize,
    pub(crate) layout: &'static Layout,
    conversion: Option<Conversion>,
    pick: Pick,
    combiners: [OnceCell<Result<Plan>>; 3],
}

struct Conversion {
    pack: Plan,
    unpack: Plan,
    copy: Plan,
    /// The bytes of a record around its skipped fields, which other threads may be changing.
    readable: Vec<Range<usize>>,
}

impl Wire {
    pub(crate) fn verbatim(layout: &'static Layout, pick: Pick) -> Self {
        Self { size: layout.size(), layout, conversion: None, pick, combiners: Default::default() }
    }

    pub(crate) fn packed(layout: &'static Layout, pick: Pick) -> Result<Self> {
        let (memory, packed) = (Format::memory(layout), Format::stored(layout));
        // What arrives came out of records with the same schema, and so needs no validation.
        let conversion = Conversion {
            pack: Plan::write(&memory, &packed)?,
            unpack: Plan::write(&packed, &memory)?,
            copy: Plan::copy(layout)?,
            readable: readable(layout),
        };
        Ok(Self { size: packed.size, conversion: Some(conversion), ..Self::verbatim(layout, pick) })
    }

    #[inline]
    pub(crate) fn is_verbatim(&self) -> bool {
        self.conversion.is_none()
    }

    /// The plan that folds records into others as they travel.
    pub(crate) fn combiner(&self, operation: Operation) -> &Result<Plan> {
        self.combiners[operation as usize].get_or_init(|| {
            let memory = Format::memory(self.layout);
            let format = if self.is_verbatim() { memory } else { memory.packed() };
            Plan::combine(&format, &format, operation)
        })
    }

    /// How many records go into a piece of about `bytes`.
    pub(crate) fn fit(&self, bytes: usize) -> usize {
        (bytes / self.size).max(1)
    }

    /// Where the records are, if they are a message as they lie.
    #[inline]
    pub(crate) fn in_place(&self, records: Outgoing) -> Option<*const u8> {
        (self.is_verbatim() && records.positions.is_none()).then_some(records.first)
    }

    /// The place of record `index` in a slice that starts at `first`.
    #[inline]
    pub(crate) fn record(&self, first: *mut u8, index: usize) -> *mut u8 {
        first.wrapping_add(index * self.layout.size())
    }

    /// Writes records as they travel.
    ///
    /// # Safety
    ///
    /// `to` must have room for them.
    #[inline]
    pub(crate) unsafe fn pack(&self, records: Outgoing, to: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { self.transfer(self.conversion.as_ref().map(|plans| &plans.pack), records, to) }
    }

    /// Copies records into others, whose skipped fields are left alone.
    ///
    /// # Safety
    ///
    /// `to` must have room for them.
    pub(crate) unsafe fn copy(&self, records: Outgoing, to: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { self.transfer(self.conversion.as_ref().map(|plans| &plans.copy), records, to) }
    }

    /// Reads what [`pack`](Self::pack) wrote, on any rank, into the stored fields of records.
    ///
    /// # Safety
    ///
    /// `from` must hold `len` records, and `to` have room for them.
    #[inline]
    pub(crate) unsafe fn unpack(&self, from: *const u8, to: *mut u8, len: usize) {
        let plan = self.conversion.as_ref().map(|plans| &plans.unpack);
        // SAFETY: passed on from the caller.
        unsafe { self.transfer(plan, Outgoing::at(from, self.size, len), to) }
    }

    #[inline]
    unsafe fn transfer(&self, plan: Option<&Plan>, records: Outgoing, to: *mut u8) {
        let Outgoing { first, size, len, positions } = records;
        // SAFETY: the caller vouches for the records, their positions and the room.
        unsafe {
            match (plan, positions.map(|positions| std::slice::from_raw_parts(positions, len))) {
                (None, None) => block::copy(first, to, len * size),
                (None, Some(positions)) => (self.pick)(first, positions, to),
                (Some(plan), None) => convert(plan, first, to, len),
                (Some(plan), Some(positions)) => self.convert_picked(plan, first, positions, to),
            }
        }
    }

    unsafe fn convert_picked(&self, plan: &Plan, first: *const u8, positions: &[u32], to: *mut u8) {
        let tile_len = (TILE_BYTES / plan.source_size()).max(1);
        let mut tile = Block::new(tile_len * plan.source_size());
        for (index, positions) in positions.chunks(tile_len).enumerate() {
            // SAFETY: the tile has room for the chunk, and the caller vouches for the rest.
            unsafe {
                self.pick_readable(first, positions, tile.start());
                let to = to.add(index * tile_len * plan.target_size());
                convert(plan, tile.start(), to, positions.len());
            }
        }
    }

    unsafe fn pick_readable(&self, first: *const u8, positions: &[u32], to: *mut u8) {
        let size = self.layout.size();
        for bytes in self.conversion.iter().flat_map(|plans| &plans.readable) {
            // SAFETY: the bytes are within a record, and the caller vouches for the rest.
            unsafe {
                if bytes.len() == size {
                    return (self.pick)(first, positions, to);
                }
                pick_bytes(
                    first.add(bytes.start),
                    positions,
                    to.add(bytes.start),
                    size,
                    bytes.len(),
                );
            }
        }
    }
}

fn readable(layout: &Layout) -> Vec<Range<usize>> {
    fn add(layout: &Layout, offset: usize, ranges: &mut Vec<Range<usize>>) {
        if !layout.has_skipped() {
            return ranges.push(offset..offset + layout.size());
        }
        if let Kind::Array { element, len } = layout.kind() {
            (0..len).for_each(|index| add(element, offset + index * element.size(), ranges));
        }
        layout
            .stored_fields()
            .for_each(|(field, inner)| add(inner, offset + field.offset(), ranges));
    }
    let mut ranges = Vec::new();
    add(layout, 0, &mut ranges);
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
    ranges
}

unsafe fn convert(plan: &Plan, from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { plan.run(from, to, len) }.expect("a valid record fits its own schema");
}
