//! Elements that lie in runs anywhere in memory, such as one field of many records or the items of
//! many lists, and the copy between two such sets.

use std::marker::PhantomData;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use super::bytes::Scratch;
use super::conversion::{BATCH_BYTES, Conversion};
use super::element::{Element, Projection};
use super::slice::{Records, RecordsMut};
use crate::convert::{Container, Fault, Format, Outcome, copy_runs};
use crate::error::Result;
use crate::layout::{Exclusive, H5MpiType, Places, Shared};
use crate::positions::{Positions, Run};
use crate::prefetch::prefetch;

/// A queue of elements to read.
///
/// Invariant: each address is that of a valid element, which nothing changes during `'a`.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    element: Element,
    addresses: Positions,
    borrow: PhantomData<&'a [u8]>,
}

/// A queue of places to write elements of a fixed size to.
///
/// Invariant: each address has its own room for an element, which nothing else uses during `'a`.
/// The `filled` places that have left the queue hold valid elements.
pub(crate) struct Slots<'a> {
    element: Element,
    addresses: Positions,
    filled: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

/// A stored string, array or sequence of any kind, seen as a list.
pub(crate) struct Sequence {
    pub(crate) container: Container,
    pub(crate) item: Format,
    whole: Element,
}

impl Sequence {
    pub(crate) fn of(format: &Format) -> Option<Self> {
        let (container, item) = Container::of(format)?;
        Some(Self { container, item, whole: Element::stored(format) })
    }
}

impl<'a> From<Records<'a>> for Items<'a> {
    #[inline]
    fn from(records: Records<'a>) -> Self {
        let (element, first) = (records.element(), records.as_ptr().expose_provenance());
        let addresses = Positions::new(element.size(), [(first, records.len())]);
        Self { element, addresses, borrow: PhantomData }
    }
}

impl<'a> From<Places<'a, Shared>> for Items<'a> {
    #[inline]
    fn from(places: Places<'a, Shared>) -> Self {
        let element = Element::Record(places.layout());
        Self { element, addresses: places.into_addresses(), borrow: PhantomData }
    }
}

impl<'a> Items<'a> {
    /// The `chosen` ones of `rows`, whose first has the number `first_row`.
    pub(crate) fn among(rows: Records<'a>, first_row: usize, chosen: &Positions) -> Self {
        let runs = chosen.runs().map(|(first, len)| {
            let run = rows.slice(first - first_row..first - first_row + len);
            (run.as_ptr().expose_provenance(), len)
        });
        Self { addresses: Positions::new(rows.element().size(), runs), ..rows.into() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    /// Removes the first `count`, or all if there are fewer.
    pub(crate) fn take(&mut self, count: usize) -> Self {
        Self { addresses: self.addresses.take(count), ..*self }
    }

    /// Those whose index passes the test.
    pub(crate) fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        Self { addresses: self.addresses.filter(keep), ..*self }
    }

    /// One part of each stored value. Panics unless they have such a part.
    pub(crate) fn project(&self, projection: Projection) -> Self {
        let (offset, 1, element) = projection.apply(self.element) else { panic!("not one part") };
        Self { element, addresses: self.addresses.shifted(offset), ..*self }
    }

    /// The length of each stored value, and all their items. `sequence` must be of their format.
    pub(crate) fn lists(&self, sequence: &Sequence) -> Outcome<(Vec<u64>, Self)> {
        self.element.check_same(sequence.whole);
        let mut runs = Vec::with_capacity(self.len());
        for place in self.addresses.each() {
            // SAFETY: the place holds a value of the format that the container describes.
            let items = unsafe { sequence.container.items_at(with_exposed_provenance(place)) };
            let (first, len) = items.map_err(|problem| Fault::new(runs.len(), problem))?;
            runs.push((first.expose_provenance(), len));
        }
        let addresses = Positions::new(sequence.item.size, runs);
        let element = Element::stored(&sequence.item);
        Ok((addresses.run_lens().collect(), Self { element, addresses, ..*self }))
    }

    /// The elements as a slice, if they are adjacent.
    pub(crate) fn as_records(&self) -> Option<Records<'a>> {
        // An empty list may have a null pointer.
        let (first, len) = self.addresses.runs().next().unwrap_or((1, 0));
        let is_dense = len <= 1 || self.addresses.stride() == self.element.size();
        // SAFETY: these are `len` adjacent, valid elements, which are borrowed for `'a`.
        (len == self.len() && is_dense).then(|| unsafe {
            Records::from_raw(with_exposed_provenance(first), len, self.element)
        })
    }

    /// Removes up to `most` elements of a fixed size, and no more than suit the cache. They are
    /// copied to `scratch` unless they are adjacent.
    pub(crate) fn next_batch<'b>(
        &mut self,
        most: usize,
        scratch: &'b mut Scratch,
    ) -> Result<Records<'b>>
    where
        'a: 'b,
    {
        let mut batch = self.take(most.min(BATCH_BYTES.div_ceil(self.element.size())));
        if let Some(records) = batch.as_records() {
            return Ok(records);
        }
        let mut slots = Slots::from(scratch.room_for(batch.len(), self.element)?);
        let addresses = slots.addresses.clone();
        slots.fill(&mut batch);
        // The room now holds the elements, and `scratch` stays borrowed.
        Ok(Items { addresses, ..batch }.as_records().expect("one run"))
    }

    /// Appends the rows that `pack` makes of the elements. A fault has the index of its element.
    pub(crate) fn pack_onto(
        mut self,
        pack: &Conversion,
        rows: &mut Vec<u8>,
        scratch: &mut Scratch,
    ) -> Outcome {
        let (total, size) = (self.len(), pack.target().size());
        while let left @ 1.. = self.len() {
            let (batch, start) = (self.next_batch(left, scratch)?, rows.len());
            rows.resize(start + batch.len() * size, 0);
            let outcome = pack.try_run(batch, RecordsMut::bytes(&mut rows[start..], size));
            outcome.map_err(|fault| fault.renumbered(|index| total - left + index))?;
        }
        Ok(())
    }

    /// Panics unless the elements are of this type.
    pub(crate) fn into_vec<T: H5MpiType + Copy + Default>(mut self) -> Vec<T> {
        let mut copy = vec![T::default(); self.len()];
        Slots::from(RecordsMut::of(&mut copy)).fill(&mut self);
        copy
    }
}

impl<'a> From<RecordsMut<'a>> for Slots<'a> {
    #[inline]
    fn from(mut room: RecordsMut<'a>) -> Self {
        let run = (room.as_mut_ptr().expose_provenance(), room.len());
        Self::new(room.element(), Positions::new(room.element().size(), [run]))
    }
}

impl<'a> From<Places<'a, Exclusive>> for Slots<'a> {
    #[inline]
    fn from(places: Places<'a, Exclusive>) -> Self {
        Self::new(Element::Record(places.layout()), places.into_addresses())
    }
}

impl Slots<'_> {
    #[inline]
    fn new(element: Element, addresses: Positions) -> Self {
        Self { element, addresses, filled: 0, borrow: PhantomData }
    }

    /// The number of places that are left.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    /// Moves as many elements as both have. Skipped fields are left alone, since other threads may be
    /// changing them. Panics unless the elements are the same, and of a fixed size.
    pub(crate) fn fill(&mut self, from: &mut Items) {
        self.element.check_same(from.element);
        let count = self.len().min(from.len());
        match self.element {
            Element::Record(layout) if !layout.is_plain_data() => {
                assert!(layout.has_fixed_size());
                let (to, from) = (self.addresses.take(count), from.addresses.take(count));
                for range in layout.stored_ranges() {
                    let [mut from, mut to] = [&from, &to].map(|side| side.shifted(range.start));
                    Self::copy(&mut from, &mut to, range.len());
                }
            }
            element => Self::copy(&mut from.addresses, &mut self.addresses, element.size()),
        }
        self.filled += count;
    }

    /// The loop of [`fill`](Self::fill), which copies `len` bytes of each element.
    fn copy(from: &mut Positions, to: &mut Positions, len: usize) {
        let (from_stride, to_stride) = (from.stride(), to.stride());
        let is_dense = from_stride == len && to_stride == len;
        let copy = |source: usize, target: usize, count: usize| {
            let (source, target) =
                (with_exposed_provenance(source), with_exposed_provenance_mut(target));
            // SAFETY: these are `count` items and as many slots, which being exclusive are apart from
            // them. `fill` has checked that the bytes are within the same kind of element.
            unsafe {
                match is_dense {
                    true => std::ptr::copy_nonoverlapping::<u8>(source, target, count * len),
                    false => copy_runs(source, from_stride, target, to_stride, len, count),
                }
            }
        };
        // The side that may have many runs gets the inner loop.
        if from.is_one_run() {
            let Some((mut source, count)) = from.next_run(to.len()) else { return };
            to.take_runs(count, |(target, count), ahead| {
                prefetch_run(target, ahead, to_stride);
                copy(source, target, count);
                source += count * from_stride;
            });
        }
        while let Some((mut target, count)) = to.next_run(from.len()) {
            from.take_runs(count, |(source, count), ahead| {
                prefetch_run(source, ahead, from_stride);
                copy(source, target, count);
                target += count * to_stride;
            });
        }
    }

    /// [`fill`](Self::fill) from stored values, which `unpack` converts and validates. A fault has the
    /// index of its slot.
    pub(crate) fn unpack(&mut self, unpack: &Conversion, mut from: Items) -> Outcome {
        assert!(unpack.fills_target());
        unpack.check_source(from.element);
        unpack.check_target(self.element);
        let element = self.element;
        if unpack.is_verbatim() {
            // The conversion would copy these bytes as they are, so they are valid already.
            self.fill(&mut Items { element, ..from });
            return Ok(());
        }
        let (mut stored, mut converted) = (Scratch::default(), Scratch::default());
        while from.len() > 0 {
            let rows = from.next_batch(BATCH_BYTES.div_ceil(element.size()), &mut stored)?;
            let mut room = converted.room_for(rows.len(), element)?;
            let outcome = unpack.try_run(rows, room.reborrow());
            outcome.map_err(|fault| fault.renumbered(|row| self.filled + row))?;
            // The conversion has written every stored field.
            let addresses = Slots::from(room).addresses;
            self.fill(&mut Items { element, addresses, borrow: PhantomData });
        }
        Ok(())
    }
}

/// Prefetches a later run. Its start is enough if it lies just after the `present` address, since
/// the hardware prefetcher follows ascending addresses.
#[inline(always)]
fn prefetch_run(present: usize, ahead: Option<Run>, stride: usize) {
    const NEAR_BYTES: usize = 4 << 10;
    const MOST_BYTES: usize = 512;
    if let Some((first, len)) = ahead {
        let most = if first.wrapping_sub(present) < NEAR_BYTES { 1 } else { MOST_BYTES };
        prefetch(with_exposed_provenance(first), (len * stride).min(most));
    }
}

/// Copies the bytes at `offset` in each row of `size` bytes to `column`, which has room for as many.
pub(crate) fn extract_column(rows: &[u8], size: usize, offset: usize, column: &mut [u8]) {
    let Some(width @ 1..) = column.len().checked_div(rows.len() / size) else { return };
    let mut values =
        Items::from(Records::bytes(rows, size)).project(Projection::bytes(size, offset, width));
    Slots::from(RecordsMut::bytes(column, width)).fill(&mut values);
}

/// Empties the lists, and has `fill` give them new items. They stay empty unless all their items come.
///
/// No placeholders are written first, so the items must be plain data.
pub(crate) async fn refill_lists(
    mut lists: Places<'_, Exclusive>,
    lens: &[u64],
    fill: impl AsyncFnOnce(&mut Slots) -> Outcome,
) -> Outcome {
    let (access, is_text) = (lists.list_access(), lists.layout().is_text());
    assert_eq!(lens.len(), lists.len());
    let mut slots = Slots::from(access.reserve(lists.reborrow(), lens)?);
    fill(&mut slots).await.map_err(|fault| fault.in_lists(lens, is_text))?;
    assert!(slots.len() == 0 && slots.element.layout().is_plain_data());
    // SAFETY: every slot of the room has been filled, and the items have no other fields.
    unsafe { access.set_lens(lists, lens) }
}

impl<'a> Records<'a> {
    /// Panics unless they are records.
    #[inline]
    pub(crate) fn places(self) -> Places<'a, Shared> {
        // SAFETY: these are valid records, borrowed for `'a`. Those of variable size are a Rust slice.
        unsafe { Places::from_raw(self.element().layout(), self.as_ptr(), self.len()) }
    }

    /// The items of the record at `index`, which is a `Vec`.
    pub(crate) fn list(self, index: usize) -> Self {
        Items::from(self.slice(index..index + 1).places().items()).as_records().expect("one run")
    }
}

impl<'a> RecordsMut<'a> {
    /// Panics unless they are records, and initialised or of a fixed size.
    #[inline]
    pub(crate) fn places(mut self) -> Places<'a, Exclusive> {
        let layout = self.element().layout();
        assert!(self.is_initialized() || layout.has_fixed_size());
        // SAFETY: nothing else uses the records during `'a`. Those of variable size are a Rust slice.
        unsafe { Places::from_raw(layout, self.as_mut_ptr(), self.len()) }
    }
}
