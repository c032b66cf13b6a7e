//! The addresses of a tile of values of one type, and the steps from them to their parts.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::fault::{Fault, Outcome};
use super::shape::{Shape, Tag};
use crate::convert::Buffer;
use crate::error::{Error, ErrorKind, Result, error};
use crate::layout::{Field, Form, Kind, Layout, Temporaries, UnionAccess, Variant};
use crate::records::element::Element;
use crate::records::slice::{Records, RecordsMut};

/// Marks places that are only read.
pub(crate) enum Shared {}

/// Marks places that are distinct, and that nothing else uses.
pub(crate) enum Exclusive {}

/// Invariant: `offset` bytes after each address lies a valid value of `layout`, which is borrowed
/// for `'a` as `Access` says. A value that has no fixed size is aligned. One that has may lack its
/// skipped fields, which are never touched.
pub(crate) struct Places<'a, Access> {
    layout: &'static Layout,
    addresses: Cow<'a, [*mut u8]>,
    offset: usize,
    access: PhantomData<Access>,
}

impl<'a, Access> Places<'a, Access> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    pub(super) unsafe fn from_raw(layout: &'static Layout, addresses: Vec<*mut u8>) -> Self {
        Self { layout, addresses: addresses.into(), offset: 0, access: PhantomData }
    }

    /// For methods of this file, each of which says where the addresses come from.
    fn new(layout: &'static Layout, addresses: impl Iterator<Item = *mut u8>) -> Self {
        Self { layout, addresses: addresses.collect(), offset: 0, access: PhantomData }
    }

    fn adjacent(layout: &'static Layout, first: *mut u8, len: usize) -> Self {
        Self::new(layout, (0..len).map(|index| first.wrapping_add(index * layout.size())))
    }

    pub(crate) fn layout(&self) -> &'static Layout {
        self.layout
    }

    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }

    #[inline]
    pub(super) fn addresses(&self) -> impl ExactSizeIterator<Item = *mut u8> + Clone {
        self.addresses.iter().map(|address| address.wrapping_add(self.offset))
    }

    /// The values at these positions of the tile.
    pub(crate) fn slice(&mut self, range: Range<usize>) -> Places<'_, Access> {
        Places { addresses: Cow::Borrowed(&self.addresses[range]), ..*self }
    }

    /// Field number `index` of each struct.
    pub(crate) fn field(&mut self, index: usize) -> Places<'_, Access> {
        let Kind::Struct(fields) = self.layout.kind() else { panic!("not a struct") };
        let layout = fields[index].layout().expect("a field that is not skipped");
        Places { layout, offset: self.offset + fields[index].offset(), ..self.slice(0..self.len()) }
    }

    /// What each `Box` or reference points to.
    pub(crate) fn pointees(&mut self) -> Places<'_, Access> {
        let Some(Form::Pointer(inner)) = self.layout.form() else { panic!("not a pointer") };
        // SAFETY: a value of this form is one aligned pointer, which is borrowed as the value is.
        Places::new(inner, self.addresses().map(|place| unsafe { place.cast::<*mut u8>().read() }))
    }

    fn union(&self) -> (&'static [Variant], &'static dyn UnionAccess) {
        let Some(Form::Union { variants, access, .. }) = self.layout.form() else {
            panic!("not an enum with data")
        };
        (variants, access)
    }

    /// The variant of each option or enum.
    pub(crate) fn variants(&mut self) -> Variants<'_, Access> {
        let (variants, access) = self.union();
        // SAFETY: the places hold valid values of the type that `access` is for.
        let tags =
            Vec::from_iter(self.addresses().map(|place| unsafe { access.variant(place) } as Tag));
        let mut counts = vec![0; variants.len()];
        tags.iter().for_each(|&tag| counts[usize::from(tag)] += 1);
        Variants { places: self.slice(0..self.len()), tags, counts }
    }
}

/// Invariant: `tags` has the present variant of each place, and `counts` the number of each.
pub(crate) struct Variants<'a, Access> {
    places: Places<'a, Access>,
    tags: Vec<Tag>,
    counts: Vec<usize>,
}

impl<Access> Variants<'_, Access> {
    pub(crate) fn tags(&self) -> &[Tag] {
        &self.tags
    }

    /// The number of values of one variant.
    pub(crate) fn count(&self, variant: usize) -> usize {
        self.counts[variant]
    }

    /// The positions in the tile of the values of one variant.
    pub(crate) fn positions(&self, variant: usize) -> impl Iterator<Item = usize> {
        (0..self.tags.len()).filter(move |&index| usize::from(self.tags[index]) == variant)
    }

    /// Field number `index` of each value of one variant, unless there is no such value.
    pub(crate) fn field(&mut self, variant: usize, index: usize) -> Option<Places<'_, Access>> {
        if self.counts[variant] == 0 {
            return None;
        }
        let (variants, access) = self.places.union();
        let layout =
            variants[variant].fields()[index].layout().expect("a field that is not skipped");
        let mut values = Vec::with_capacity(self.counts[variant]);
        let tagged = self.places.addresses().zip(&self.tags);
        values.extend(tagged.filter(|(_, tag)| usize::from(**tag) == variant).map(|pair| pair.0));
        // SAFETY: the value is valid and of this variant, which has such a field.
        let offset = unsafe { access.offset(values[0], index) };
        Some(Places { layout, addresses: values.into(), offset, access: PhantomData })
    }

    /// A fault in the values of one variant, seen from the whole tile.
    #[cold]
    pub(crate) fn locate(&self, fault: Box<Fault>, variant: usize, field: usize) -> Box<Fault> {
        let fault = fault.renumbered(|index| self.positions(variant).nth(index).unwrap_or(index));
        match Shape::of(self.places.layout) {
            Shape::Union { variants, is_option: false } => {
                let variant = &variants[variant];
                fault.in_field(variant.fields()[field].name()).in_field(variant.name())
            }
            _ => fault,
        }
    }
}

/// The values that a tile of converted values is stored as.
pub(crate) struct Converted<'a, Access> {
    places: Places<'a, Access>,
    _owner: Temporaries,
}

impl<Access> Converted<'_, Access> {
    pub(crate) fn places(&mut self) -> Places<'_, Access> {
        self.places.slice(0..self.places.len())
    }
}

fn refusal((index, reason): (usize, String)) -> Box<Fault> {
    Fault::at(index, Error::new(ErrorKind::Value, reason))
}

pub(super) fn layout_of(element: Element) -> &'static Layout {
    let Element::Record(layout) = element else { panic!("bytes are not records") };
    layout
}

impl<'a> Places<'a, Shared> {
    /// The records at `positions`. Panics if one is out of range.
    pub(crate) fn among(records: Records<'a>, positions: impl Iterator<Item = usize>) -> Self {
        let addresses = positions.map(|index| records.slice(index..index + 1).as_ptr().cast_mut());
        Self::new(layout_of(records.element()), addresses)
    }

    /// Converts each value to the one that it is stored as.
    pub(crate) fn converted(&self) -> Outcome<Converted<'_, Shared>> {
        let Some(Form::Converted { outgoing, access, .. }) = self.layout.form() else {
            panic!("not a converted value")
        };
        // SAFETY: the places hold valid values of the type that `access` is for.
        let stored = unsafe { access.split(&mut self.addresses()) }.map_err(refusal)?;
        Ok(Converted { places: Places::adjacent(outgoing, stored.1, self.len()), _owner: stored })
    }

    /// The same options, with `filler` in place of each `None`.
    pub(crate) fn or<'b>(&'b self, filler: &'b Filler) -> Places<'b, Shared> {
        assert!(std::ptr::eq(self.layout, filler.layout));
        let (_, access) = self.union();
        // SAFETY: the places hold valid values of the type that `access` is for.
        let is_none = |place: *mut u8| unsafe { access.variant(place) } == 0;
        let or = |place| if is_none(place) { filler.option } else { place };
        Places::new(self.layout, self.addresses().map(or))
    }

    /// Copies the stored fields of the values from position `first` on, as many as `to` holds.
    pub(super) fn gather(&self, first: usize, to: &mut [MaybeUninit<u8>]) {
        let size = self.layout.size();
        let places = self.addresses[first..][..to.len() / size].iter().enumerate();
        let to = to.as_mut_ptr().cast::<u8>();
        let pairs = places.map(|(index, from)| {
            (from.wrapping_add(self.offset).cast_const(), to.wrapping_add(index * size))
        });
        // SAFETY: each source is a value of the layout, and `to` has room for each of them.
        unsafe { copy_each(self.layout, pairs) }
    }
}

impl<'a> Places<'a, Exclusive> {
    /// Room for records of a fixed size gets placeholders in its stored fields.
    pub(crate) fn of(mut records: RecordsMut<'a>) -> Self {
        let (layout, first) = (layout_of(records.element()), records.as_mut_ptr());
        if !records.is_initialized() {
            // SAFETY: there is room for so many records.
            unsafe { layout.write_stored_placeholders(first, records.len()) };
        }
        Self::adjacent(layout, first, records.len())
    }

    /// Gives each value a variant. One that has it already keeps its fields.
    pub(crate) fn select(&mut self, tags: &[Tag]) -> Outcome {
        let (variants, access) = self.union();
        for (index, (place, &tag)) in self.addresses().zip(tags).enumerate() {
            if usize::from(tag) >= variants.len() {
                return Err(Fault::at(index, error!(Value, "no variant has the tag {tag}")));
            }
            // SAFETY: nothing else uses the value, which is of the type that `access` is for.
            unsafe { access.select(place, tag.into()) };
        }
        Ok(())
    }

    /// Values of the stored type, to be overwritten and then converted by [`Incoming::finish`].
    pub(crate) fn incoming(&mut self) -> Incoming<'_> {
        let Some(Form::Converted { incoming, access, .. }) = self.layout.form() else {
            panic!("not a converted value")
        };
        // SAFETY: nothing else uses the values, which are of the type that `access` is for.
        let stored = unsafe { access.begin(&mut self.addresses()) };
        let places = Places::adjacent(incoming, stored.1, self.len());
        Incoming {
            targets: self.slice(0..self.len()),
            stored: Converted { places, _owner: stored },
        }
    }

    /// Gives each value, which is that `field` of some struct, the field's default.
    pub(crate) fn reset(&mut self, field: &Field) -> Result<()> {
        let (layout, maker) = (self.layout, field.default().expect("a field with a default"));
        assert_eq!(
            field.layout().map(Layout::memory_fingerprint),
            Some(layout.memory_fingerprint())
        );
        let mut value = Buffer::uninit(1, layout.size())?;
        // SAFETY: nothing else uses the values, which are of the field's type, as is `value` until it
        // is discarded.
        unsafe {
            if layout.has_fixed_size() {
                maker.fill(value.as_mut_ptr(), 0, 1);
                copy_each(layout, self.addresses().map(|to| (value.as_ptr(), to)));
                maker.discard(value.as_mut_ptr());
            } else {
                self.addresses().for_each(|place| maker.assign(place));
            }
        }
        Ok(())
    }

    /// Overwrites the stored fields of the values from position `first` on.
    pub(crate) fn scatter(&mut self, first: usize, from: Records) {
        check_same(self.layout, from);
        let places = self.addresses[first..][..from.len()].iter().enumerate();
        let pairs = places.map(|(index, to)| {
            (from.as_ptr().wrapping_add(index * self.layout.size()), to.wrapping_add(self.offset))
        });
        // SAFETY: both sides are valid values of the layout, and nothing else uses the targets.
        unsafe { copy_each(self.layout, pairs) }
    }
}

/// Converted values, and the stored values that will replace them.
pub(crate) struct Incoming<'a> {
    targets: Places<'a, Exclusive>,
    stored: Converted<'a, Exclusive>,
}

impl Incoming<'_> {
    pub(crate) fn places(&mut self) -> Places<'_, Exclusive> {
        self.stored.places()
    }

    pub(crate) fn finish(self) -> Outcome {
        let Some(Form::Converted { access, .. }) = self.targets.layout.form() else {
            unreachable!()
        };
        // SAFETY: nothing else uses the targets, which are of the type that `access` is for.
        unsafe { access.finish(&mut self.targets.addresses(), self.stored._owner) }.map_err(refusal)
    }
}

/// An option that holds a placeholder, for an array that has an item even where there is none.
pub(crate) struct Filler {
    layout: &'static Layout,
    option: *mut u8,
    _room: Vec<u8>,
}

impl Filler {
    pub(crate) fn new(layout: &'static Layout) -> Self {
        let Some(Form::Union { is_option: true, access, .. }) = layout.form() else {
            panic!("not an option")
        };
        let mut room = Vec::<u8>::with_capacity(layout.size() + layout.align());
        let option = room.as_mut_ptr().wrapping_add(room.as_ptr().align_offset(layout.align()));
        // SAFETY: there is aligned room for one option, which is made before it is changed.
        unsafe {
            layout.write_placeholders(option, 1);
            access.select(option, 1);
        }
        Self { layout, option, _room: room }
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        let Kind::Variable(variable) = self.layout.kind() else { return };
        // SAFETY: `new` made the option, and nothing borrows it any more.
        unsafe { variable.placeholder.discard(self.option) };
    }
}

/// Panics unless the records have this layout, of a fixed size.
#[inline]
pub(super) fn check_same(layout: &Layout, records: Records) {
    let other = layout_of(records.element());
    assert!(
        std::ptr::eq(layout, other) || layout.memory_fingerprint() == other.memory_fingerprint()
    );
}

/// Copies values of a fixed size, without their skipped fields.
///
/// # Safety
///
/// In each pair the first must be a value of `layout`, and the second separate room for one.
#[inline]
pub(super) unsafe fn copy_each(layout: &Layout, pairs: impl Iterator<Item = (*const u8, *mut u8)>) {
    #[inline(always)]
    unsafe fn copy(pairs: impl Iterator<Item = (*const u8, *mut u8)>, len: usize) {
        // SAFETY: `len` is the size of the values.
        pairs.for_each(|(from, to)| unsafe { from.copy_to_nonoverlapping(to, len) });
    }
    // SAFETY: each arm copies bytes within the values. A constant length needs no call.
    unsafe {
        match layout.size() {
            _ if layout.has_skipped() => {
                assert!(layout.has_fixed_size());
                let ranges = layout.stored_ranges();
                pairs.for_each(|(from, to)| {
                    for Range { start, end } in &ranges {
                        from.add(*start).copy_to_nonoverlapping(to.add(*start), end - start);
                    }
                });
            }
            1 => copy(pairs, 1),
            2 => copy(pairs, 2),
            4 => copy(pairs, 4),
            8 => copy(pairs, 8),
            12 => copy(pairs, 12),
            16 => copy(pairs, 16),
            24 => copy(pairs, 24),
            size => copy(pairs, size),
        }
    }
}
