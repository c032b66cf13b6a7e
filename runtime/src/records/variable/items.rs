//! The items of a tile of lists or arrays, taken in order.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::fault::{Fault, Outcome};
use super::places::{Exclusive, Places, Shared, check_same, copy_each, layout_of};
use crate::convert::prefetch;
use crate::error::{Error, error};
use crate::layout::{Form, H5MpiType, Kind, Layout, ListAccess};
use crate::records::element::Element;
use crate::records::slice::{Records, RecordsMut};

/// How many lists ahead memory is asked for, and how much of each. The hardware cannot guess where
/// the next allocation is.
const LISTS_AHEAD: usize = 4;
const BYTES_AHEAD: usize = 512;

/// The next values of one array, which have a fixed size.
pub(crate) trait Items {
    fn layout(&self) -> &'static Layout;

    fn remaining(&self) -> usize;

    /// Copies the stored fields of as many values as `to` holds. Panics if there are fewer.
    fn copy_to(&mut self, to: &mut [MaybeUninit<u8>]);
}

/// The places for the next values of one array.
pub(crate) trait Slots {
    fn layout(&self) -> &'static Layout;

    fn remaining(&self) -> usize;

    /// The number of places that are filled.
    fn taken(&self) -> usize;

    /// Panics if there are more values than places. A fault has the index of a place.
    fn fill(&mut self, from: Records) -> Outcome;
}

/// A tile of values of a fixed size, and how many of them are done.
pub(crate) struct Leaves<'a, Access>(Places<'a, Access>, usize);

impl<'a, Access> Places<'a, Access> {
    pub(crate) fn leaves(self) -> Leaves<'a, Access> {
        Leaves(self, 0)
    }

    /// The elements of each array.
    pub(crate) fn elements(&mut self) -> Runs<'_, Access> {
        let Kind::Array { element, len } = self.layout().kind() else { panic!("not an array") };
        Runs::new(element, self.addresses().map(|first| (first, len)).collect())
    }

    fn list(&self) -> (&'static Layout, bool, &'static dyn ListAccess) {
        let Some(Form::List { item, is_text, access }) = self.layout().form() else {
            panic!("not a list")
        };
        (item, is_text, access)
    }
}

impl Items for Leaves<'_, Shared> {
    fn layout(&self) -> &'static Layout {
        self.0.layout()
    }

    fn remaining(&self) -> usize {
        self.0.len() - self.1
    }

    fn copy_to(&mut self, to: &mut [MaybeUninit<u8>]) {
        self.0.gather(self.1, to);
        self.1 += to.len() / self.layout().size();
    }
}

impl Slots for Leaves<'_, Exclusive> {
    fn layout(&self) -> &'static Layout {
        self.0.layout()
    }

    fn remaining(&self) -> usize {
        self.0.len() - self.1
    }

    fn taken(&self) -> usize {
        self.1
    }

    fn fill(&mut self, from: Records) -> Outcome {
        self.0.scatter(self.1, from);
        self.1 += from.len();
        Ok(())
    }
}

/// Adjacent records that are no more than their bytes, and how many of them are done.
pub(crate) struct Adjacent<'a>(RecordsMut<'a>, usize);

impl<'a> RecordsMut<'a> {
    pub(crate) fn into_slots(self) -> Adjacent<'a> {
        assert!(!layout_of(self.element()).has_skipped());
        Adjacent(self, 0)
    }
}

impl Slots for Adjacent<'_> {
    fn layout(&self) -> &'static Layout {
        layout_of(self.0.element())
    }

    fn remaining(&self) -> usize {
        self.0.len() - self.1
    }

    fn taken(&self) -> usize {
        self.1
    }

    fn fill(&mut self, from: Records) -> Outcome {
        check_same(self.layout(), from);
        let to = self.0.slice(self.1..self.1 + from.len()).as_mut_ptr();
        // SAFETY: both sides are as many values of one layout, and the target is borrowed exclusively.
        unsafe { from.as_ptr().copy_to_nonoverlapping(to, from.byte_len()) };
        self.1 += from.len();
        Ok(())
    }
}

impl Records<'_> {
    /// A copy of records that are of this type.
    pub(crate) fn to_vec<T: H5MpiType + Copy + Default>(self) -> Vec<T> {
        let mut copy = vec![T::default(); self.len()];
        let _ = RecordsMut::of(&mut copy).into_slots().fill(self);
        copy
    }

    /// The items of the record at `index`, which is a `Vec`.
    pub(crate) fn list(self, index: usize) -> Self {
        let Some(Form::List { item, access, .. }) = self.layout().form() else {
            panic!("not a list")
        };
        // SAFETY: the record is a valid list, whose items are borrowed for as long as it is.
        unsafe {
            let (first, len) = access.items(self.slice(index..index + 1).as_ptr());
            Self::from_raw(first, len, Element::Record(item))
        }
    }
}

impl Items for Records<'_> {
    fn layout(&self) -> &'static Layout {
        layout_of(self.element())
    }

    fn remaining(&self) -> usize {
        self.len()
    }

    fn copy_to(&mut self, to: &mut [MaybeUninit<u8>]) {
        let count = to.len() / self.element().size();
        let run = (self.slice(0..count).as_ptr().cast_mut(), count);
        Runs::<Shared>::new(self.layout(), [run].into()).copy_to(to);
        *self = self.slice(count..self.len());
    }
}

/// Invariant: each run is the first and the number of some adjacent values of `item`, which are
/// borrowed for `'a` as `Access` says. They are valid, except in a [`Refill`].
pub(crate) struct Runs<'a, Access> {
    item: &'static Layout,
    runs: Vec<(*mut u8, usize)>,
    /// The run that the next item is in, and its position there.
    next: (usize, usize),
    taken: usize,
    total: usize,
    borrow: PhantomData<&'a Access>,
}

impl<Access> Runs<'_, Access> {
    fn new(item: &'static Layout, runs: Vec<(*mut u8, usize)>) -> Self {
        let total = runs.iter().fold(0, |total: usize, run| total.saturating_add(run.1));
        Self { item, runs, next: (0, 0), taken: 0, total, borrow: PhantomData }
    }

    pub(crate) fn lens(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().map(|run| run.1)
    }

    /// The number of items that have been taken.
    pub(crate) fn taken(&self) -> usize {
        self.taken
    }

    /// Visits the next `count` items as stretches: the first item, the number of items, and the
    /// index of the run if the stretch ends it.
    #[inline(always)]
    fn take(
        &mut self,
        mut count: usize,
        mut visit: impl FnMut(*mut u8, usize, Option<(usize, (*mut u8, usize))>) -> Outcome,
    ) -> Outcome {
        assert!(count <= self.total - self.taken);
        self.taken += count;
        let (size, (mut run, mut position)) = (self.item.size(), self.next);
        while count > 0 {
            if let Some(&(first, len)) = self.runs.get(run + LISTS_AHEAD) {
                prefetch(first, (len * size).min(BYTES_AHEAD));
            }
            let (first, len) = self.runs[run];
            let (start, stretch) = (first.wrapping_add(position * size), count.min(len - position));
            (count, position) = (count - stretch, position + stretch);
            let ended = (position == len).then_some((run, (first, len)));
            if ended.is_some() {
                (run, position) = (run + 1, 0);
            }
            if let Err(fault) = visit(start, stretch, ended) {
                // Nothing more can be taken, so a list with a gap never gets its length.
                self.taken = self.total;
                return Err(fault);
            }
        }
        self.next = (run, position);
        Ok(())
    }

    /// The next items, up to `max`, unless none are left.
    pub(crate) fn next_tile(&mut self, max: usize) -> Option<Places<'_, Access>> {
        let (count, size) = (max.min(self.total - self.taken), self.item.size());
        let mut addresses = Vec::with_capacity(count);
        let _ = self.take(count, |first, len, _| {
            addresses.extend((0..len).map(|index| first.wrapping_add(index * size)));
            Ok(())
        });
        // SAFETY: these are valid items of the runs, and each is taken once.
        (count > 0).then(|| unsafe { Places::from_raw(self.item, addresses) })
    }
}

impl Items for Runs<'_, Shared> {
    fn layout(&self) -> &'static Layout {
        self.item
    }

    fn remaining(&self) -> usize {
        self.total - self.taken
    }

    fn copy_to(&mut self, to: &mut [MaybeUninit<u8>]) {
        let (item, size, is_plain) = (self.item, self.item.size(), !self.item.has_skipped());
        let (count, mut to) = (to.len() / size, to.as_mut_ptr().cast::<u8>());
        let _ = self.take(count, |from, len, _| {
            let pair = |index| {
                (from.wrapping_add(index * size).cast_const(), to.wrapping_add(index * size))
            };
            // SAFETY: the stretch has `len` valid items, and `to` has room for all stretches.
            unsafe {
                if is_plain {
                    from.copy_to_nonoverlapping(to, len * size);
                } else {
                    copy_each(item, (0..len).map(pair));
                }
            }
            to = to.wrapping_add(len * size);
            Ok(())
        });
    }
}

impl Places<'_, Shared> {
    /// The items of each list.
    pub(crate) fn items(&self) -> Runs<'_, Shared> {
        let (item, _, access) = self.list();
        // SAFETY: the places hold valid lists of the type that `access` is for.
        let runs = self.addresses().map(|list| unsafe { access.items(list) });
        Runs::new(item, runs.map(|(first, len)| (first.cast_mut(), len)).collect())
    }
}

impl Places<'_, Exclusive> {
    /// Gives each list a new length, with the items that it has and then placeholders. Not for text.
    pub(crate) fn resize_lists(&mut self, lens: &[u64]) -> Outcome<Runs<'_, Exclusive>> {
        let (item, is_text, access) = self.list();
        assert!(!is_text);
        self.reserve(lens, usize::MAX, |list, first, kept, len| {
            // SAFETY: nothing else uses the list, which has room for `len` items and holds `kept`.
            unsafe {
                item.write_placeholders(first.add(kept * item.size()), len - kept);
                access.set_len(list, len);
            }
        })
    }

    /// The same for arrays, which must have these lengths, and for `FixedVec`s, which must hold them.
    pub(crate) fn resize_bounded(&mut self, lens: &[u64]) -> Outcome<Runs<'_, Exclusive>> {
        let (layout, (item, capacity)) =
            (self.layout(), self.layout().elements().expect("a bounded list"));
        let Kind::Sequence([len_field, items]) = layout.kind() else {
            return match lens.iter().position(|&len| len != capacity as u64) {
                Some(index) => Err(Fault::at(
                    index,
                    error!(Value, "it has {} items, not {capacity}", lens[index]),
                )),
                None => Ok(self.elements()),
            };
        };
        let mut runs = Vec::with_capacity(lens.len());
        for (list, &len) in self.addresses().zip(lens) {
            if len > capacity as u64 {
                let error = error!(
                    Value,
                    "{len} items do not fit in {capacity}: they need FixedVec<_, {len}>"
                );
                return Err(Fault::at(runs.len(), error));
            }
            let first = list.wrapping_add(items.offset());
            // SAFETY: nothing else uses the list. It gets `len` valid items, and zeros after them.
            unsafe {
                first.write_bytes(0, items.size());
                item.write_placeholders(first, len as usize);
                list.add(len_field.offset()).cast::<u32>().write_unaligned(len as u32);
            }
            runs.push((first, len as usize));
        }
        Ok(Runs::new(item, runs))
    }

    /// Gives the `FixedStr` at `index` a text, which must be no longer than it.
    pub(crate) fn set_text(&mut self, index: usize, text: &[u8]) -> Outcome {
        let width = self.layout().size();
        assert!(matches!(self.layout().kind(), Kind::Str) && text.len() <= width);
        if str::from_utf8(text).is_err() {
            return Err(Fault::at(index, not_utf8(text)));
        } else if text.ends_with(&[0]) {
            return Err(Fault::at(
                index,
                error!(Value, "the text ends in a NUL, which FixedStr cannot keep"),
            ));
        }
        let place = self.slice(index..index + 1).addresses().next().expect("one place");
        // SAFETY: nothing else uses the `width` bytes, which get UTF-8 and then zeros.
        unsafe {
            place.write_bytes(0, width);
            place.copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        Ok(())
    }

    /// Empties each list, and makes room for new items, which must be no more than their bytes.
    pub(crate) fn refill_lists(&mut self, lens: &[u64]) -> Outcome<Refill<'_>> {
        let (item, is_text, access) = self.list();
        assert!(!item.has_skipped());
        let lists = self.addresses().collect();
        Ok(Refill { room: self.reserve(lens, 0, |_, _, _, _| ())?, lists, access, is_text })
    }

    #[inline(always)]
    fn reserve(
        &mut self,
        lens: &[u64],
        keep: usize,
        finish: impl Fn(*mut u8, *mut u8, usize, usize),
    ) -> Outcome<Runs<'_, Exclusive>> {
        assert_eq!(lens.len(), self.len());
        let (item, _, access) = self.list();
        let mut runs = Vec::with_capacity(lens.len());
        for (list, &wanted) in self.addresses().zip(lens) {
            let len = usize::try_from(wanted).unwrap_or(usize::MAX);
            // SAFETY: nothing else uses the list, which is of the type that `access` is for.
            let Some((first, kept)) = (unsafe { access.reserve(list, keep.min(len), len) }) else {
                let size = item.size();
                let error = error!(Limit, "not enough memory for {wanted} items of {size} bytes");
                return Err(Fault::at(runs.len(), error));
            };
            finish(list, first, kept, len);
            runs.push((first, len));
        }
        Ok(Runs::new(item, runs))
    }
}

/// Empty lists with room for their items. Each gets its length when all of its items have come.
pub(crate) struct Refill<'a> {
    room: Runs<'a, Exclusive>,
    lists: Vec<*mut u8>,
    access: &'static dyn ListAccess,
    is_text: bool,
}

impl Slots for Refill<'_> {
    fn layout(&self) -> &'static Layout {
        self.room.item
    }

    fn remaining(&self) -> usize {
        self.room.total - self.room.taken
    }

    fn taken(&self) -> usize {
        self.room.taken
    }

    fn fill(&mut self, from: Records) -> Outcome {
        check_same(self.room.item, from);
        let (size, mut next) = (self.room.item.size(), from.as_ptr());
        let outcome = self.room.take(from.len(), |to, len, ended| {
            // SAFETY: the list has room for the stretch, and `from` has valid items for all
            // stretches. A list that has ended has all its items, and text is checked first.
            unsafe {
                next.copy_to_nonoverlapping(to, len * size);
                next = next.add(len * size);
                let Some((index, (first, len))) = ended else { return Ok(()) };
                if self.is_text {
                    let text = std::slice::from_raw_parts(first, len);
                    if !text.is_ascii() && str::from_utf8(text).is_err() {
                        return Err(Fault::at(index, not_utf8(text)));
                    }
                }
                self.access.set_len(self.lists[index], len);
            }
            Ok(())
        });
        outcome.map_err(|fault| fault.renumbered(|list| self.room.lens().take(list).sum()))
    }
}

#[cold]
fn not_utf8(text: &[u8]) -> Error {
    const SHOWN: usize = 60;
    let more = if text.len() > SHOWN { "..." } else { "" };
    let start = text[..text.len().min(SHOWN)].escape_ascii();
    error!(Value, "\"{start}{more}\" is not UTF-8: its bytes can be read as Vec<u8>")
}
