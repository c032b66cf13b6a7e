//! The safe steps from a tile of values to their parts.

use std::any::TypeId;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut;

use super::model::{
    ConvertAccess, Exclusive, ListAccess, Places, Shared, Spaced, Tag, Temporaries, UnionAccess,
};
use super::placeholder::Missing;
use super::{Fault, Field, Form, H5MpiType, Kind, Layout, Outcome, Variant};
use crate::positions::{Positions, Run};

impl<'a, Access> Places<'a, Access> {
    /// `len` adjacent values.
    ///
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    #[inline]
    pub(crate) unsafe fn from_raw(layout: &'static Layout, first: *const u8, len: usize) -> Self {
        Self::new(layout, [(first.expose_provenance(), len)])
    }

    /// Each caller is in this file, and derives the runs from references or from other places.
    #[inline]
    fn new(layout: &'static Layout, runs: impl IntoIterator<Item = Run>) -> Self {
        let addresses = Positions::new(layout.size(), runs);
        Self { layout, addresses, field: None, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &'static Layout {
        self.layout
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }

    /// For the items of lists, the length of each list.
    pub(crate) fn lens(&self) -> Vec<u64> {
        self.addresses.run_lens().collect()
    }

    #[inline]
    pub(crate) fn into_addresses(self) -> Positions {
        self.addresses
    }

    #[inline]
    pub(crate) fn reborrow(&mut self) -> Places<'_, Access> {
        Places { addresses: self.addresses.clone(), ..*self }
    }

    /// Removes the first `count` values, or all if there are fewer.
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Self {
        Self { addresses: self.addresses.take(count), ..*self }
    }

    /// The values in tiles of at most `len`, each with the index of its first.
    pub(crate) fn tiles(mut self, len: usize) -> impl Iterator<Item = (usize, Self)> {
        (0..self.len()).step_by(len).map(move |first| (first, self.take(len)))
    }

    /// Field number `index` of each struct.
    pub(crate) fn field(&mut self, index: usize) -> Places<'_, Access> {
        let Kind::Struct(fields) = self.layout.kind() else { panic!("not a struct") };
        Places::of_field(&fields[index], self.addresses.shifted(fields[index].offset()))
    }

    fn of_field(field: &'static Field, addresses: Positions) -> Self {
        let layout = field.layout().expect("a field that is not skipped");
        Self { layout, addresses, field: Some(field), borrow: PhantomData }
    }

    /// The elements of each array.
    pub(crate) fn elements(self) -> Self {
        let Kind::Array { element, len } = self.layout.kind() else { panic!("not an array") };
        Self::new(element, self.addresses.each().map(|first| (first, len)))
    }

    /// What each `Box` or reference points to.
    pub(crate) fn pointees(self) -> Self {
        let Some(Form::Pointer(inner)) = self.layout.form() else { panic!("not a pointer") };
        // SAFETY: a value of this form is one aligned pointer, whose target is borrowed as it is.
        let targets = self.pointers::<*mut u8>().map(|place| unsafe { place.read() });
        Self::new(inner, targets.map(|target| (target.expose_provenance(), 1)))
    }

    /// The variant of each option or enum.
    pub(crate) fn variants(self) -> Variants<'a, Access> {
        let (variants, access) = self.union();
        let (tags, mut counts) = (access.tags(self.as_shared()), vec![0; variants.len()]);
        for &tag in &tags {
            counts[usize::from(tag)] += 1;
        }
        Variants { places: self, tags, counts }
    }

    fn as_shared(&self) -> Places<'_, Shared> {
        assert!(self.layout.form().is_some(), "values of a fixed size may be uninitialised");
        let addresses = self.addresses.clone();
        Places { layout: self.layout, addresses, field: self.field, borrow: PhantomData }
    }

    #[inline]
    fn pointers<T>(&self) -> impl ExactSizeIterator<Item = *mut T> + use<T, Access> {
        self.addresses.each().map(with_exposed_provenance_mut)
    }

    /// Panics unless the layout is the [`Kind::Variable`] of a `T`.
    #[inline]
    fn pointers_to<T: 'static>(&self) -> impl ExactSizeIterator<Item = *mut T> + use<T, Access> {
        let Kind::Variable(variable) = self.layout.kind() else { panic!("not of variable size") };
        assert!((variable.type_id)() == TypeId::of::<T>());
        self.pointers()
    }

    pub(crate) fn list_access(&self) -> &'static dyn ListAccess {
        let Some(Form::List { access, .. }) = self.layout.form() else { panic!("not a list") };
        access
    }

    fn convert_access(&self) -> &'static dyn ConvertAccess {
        let Some(Form::Converted { access, .. }) = self.layout.form() else {
            panic!("not converted")
        };
        access
    }

    fn union(&self) -> (&'static [Variant], &'static dyn UnionAccess) {
        let Some(Form::Union { variants, access, .. }) = self.layout.form() else {
            panic!("not an enum with data")
        };
        (variants, access)
    }
}

impl<'a> Places<'a, Shared> {
    #[inline]
    pub(crate) fn of_slices<T: H5MpiType>(slices: impl Iterator<Item = &'a [T]>) -> Self {
        Self::new(T::LAYOUT, slices.map(|items| (items.as_ptr().expose_provenance(), items.len())))
    }

    /// Panics unless the values are of this type.
    #[inline]
    pub(crate) fn refs<T: 'static>(self) -> impl ExactSizeIterator<Item = &'a T> {
        // SAFETY: each place holds a valid, aligned `T`, which nothing changes during `'a`.
        self.pointers_to::<T>().map(|value| unsafe { &*value })
    }

    /// The values at these indices. Panics unless the values are one run that has them.
    pub(crate) fn picked(&self, indices: &[u32]) -> Self {
        let (first, len) = self.addresses.runs().next().unwrap_or_default();
        assert!(indices.iter().all(|&index| (index as usize) < len));
        let stride = self.addresses.stride();
        Self::new(self.layout, indices.iter().map(|&index| (first + index as usize * stride, 1)))
    }

    /// The items of each list, array or `FixedVec`, or the bytes of each text with any filling.
    pub(crate) fn items(self) -> Self {
        match (self.layout.kind(), self.layout.elements()) {
            (Kind::Array { .. }, _) => self.elements(),
            (Kind::Str, _) => {
                Self::new(u8::LAYOUT, self.addresses.each().map(|text| (text, self.layout.size())))
            }
            (Kind::Sequence([len, items]), Some((item, _))) => {
                let runs = self.pointers::<u8>().map(|list| {
                    // SAFETY: the place holds a valid `FixedVec`, whose length is at this offset.
                    let len = unsafe { list.add(len.offset()).cast::<u32>().read_unaligned() };
                    (list.addr() + items.offset(), len as usize)
                });
                Self::new(item, runs)
            }
            _ => self.list_access().items(self),
        }
    }

    /// Converts each value to the one that it is stored as.
    pub(crate) fn outgoing(self) -> Outcome<Temporaries<'a, Shared>> {
        self.convert_access().outgoing(self)
    }
}

impl<'a> Places<'a, Exclusive> {
    #[inline]
    pub(crate) fn of_slices_mut<T: H5MpiType>(slices: impl Iterator<Item = &'a mut [T]>) -> Self {
        let run = |items: &mut [T]| (items.as_mut_ptr().expose_provenance(), items.len());
        Self::new(T::LAYOUT, slices.map(run))
    }

    /// Panics unless `T` has a fixed size.
    #[inline]
    pub(crate) fn of_uninit<T: H5MpiType>(
        slices: impl Iterator<Item = &'a mut [MaybeUninit<T>]>,
    ) -> Self {
        assert!(const { T::LAYOUT.has_fixed_size() });
        let run = |room: &mut [MaybeUninit<T>]| (room.as_mut_ptr().expose_provenance(), room.len());
        Self::new(T::LAYOUT, slices.map(run))
    }

    /// Panics unless the values are of this type.
    #[inline]
    pub(crate) fn muts<T: 'static>(self) -> impl ExactSizeIterator<Item = &'a mut T> {
        // SAFETY: each place holds its own valid, aligned `T`, which nothing else uses during `'a`.
        self.pointers_to::<T>().map(|value| unsafe { &mut *value })
    }

    /// Gives each value a variant. One that has it already keeps its fields.
    pub(crate) fn select(mut self, tags: &[Tag]) -> Outcome<Variants<'a, Exclusive>> {
        let (variants, access) = self.union();
        if let Some(index) = tags.iter().position(|&tag| usize::from(tag) >= variants.len()) {
            return Err(Fault::new(index, format!("no variant has the tag {}", tags[index])));
        }
        access.select(self.reborrow(), tags);
        Ok(self.variants())
    }

    /// Gives each list its length, and gives all items: those that a `Vec` had, and then
    /// placeholders. An array must have that length, and a `FixedVec` room for it. Not for text.
    pub(crate) fn resize(self, lens: &[u64]) -> Outcome<Self> {
        assert_eq!(lens.len(), self.len());
        let Some((item, capacity)) = self.layout.elements() else {
            return self.list_access().resize(self, lens);
        };
        let Kind::Sequence([len_field, items]) = self.layout.kind() else {
            if let Some(index) = lens.iter().position(|&len| len != capacity as u64) {
                let problem = format!("it has {} items, not {capacity}", lens[index]);
                return Err(Fault::new(index, problem));
            }
            return Ok(self.elements());
        };
        if let Some(index) = lens.iter().position(|&len| len > capacity as u64) {
            return Err(Fault::past_capacity(index, lens[index], capacity));
        }
        let runs = self.pointers::<u8>().zip(lens).map(|(list, &len)| {
            // SAFETY: nothing else uses the `FixedVec`. It gets `len` valid items, and then zeros.
            unsafe {
                list.write_bytes(0, self.layout.size());
                item.complete(list.add(items.offset()), len as usize, Missing::AllButZeros);
                list.add(len_field.offset()).cast::<u32>().write_unaligned(len as u32);
            }
            (list.addr() + items.offset(), len as usize)
        });
        Ok(Self::new(item, runs))
    }

    /// Values of the stored type, to be overwritten and then given to [`convert`](Self::convert).
    pub(crate) fn incoming(&mut self) -> Temporaries<'static, Exclusive> {
        self.convert_access().incoming(self.reborrow())
    }

    /// Replaces each value with the one that is stored as that of `incoming`.
    pub(crate) fn convert(self, incoming: Temporaries<Exclusive>) -> Outcome {
        self.convert_access().convert(self, incoming.owner)
    }

    /// Gives the values, which are a field of no fixed size, the default of that field.
    pub(crate) fn reset(self) {
        let default = self.field.and_then(|field| field.default).expect("a field with a default");
        assert!(!self.layout.has_fixed_size());
        for (first, count) in self.addresses.runs() {
            let (first, stride) = (with_exposed_provenance_mut(first), self.addresses.stride());
            // SAFETY: each place holds a valid value of the field's type, which nothing else uses.
            unsafe { (default.write)(default.make, Spaced { first, stride, count }, true, &mut 0) };
        }
    }
}

impl<Access> Temporaries<'_, Access> {
    pub(super) fn new<T: H5MpiType>(mut values: Vec<T>) -> Self {
        let run = (values.as_mut_ptr().expose_provenance(), values.len());
        Self { places: Places::new(T::LAYOUT, [run]), owner: Box::new(values) }
    }

    pub(crate) fn places(&mut self) -> Places<'_, Access> {
        self.places.reborrow()
    }
}

/// A tile of options or enums.
///
/// Invariant: `tags` has the present variant of each value, and `counts` the number of each.
pub(crate) struct Variants<'a, Access> {
    places: Places<'a, Access>,
    tags: Vec<Tag>,
    counts: Vec<usize>,
}

impl<Access> Variants<'_, Access> {
    pub(crate) fn layout(&self) -> &'static Layout {
        self.places.layout
    }

    pub(crate) fn tags(&self) -> &[Tag] {
        &self.tags
    }

    /// Whether any value is of this variant.
    pub(crate) fn has(&self, variant: usize) -> bool {
        self.counts[variant] > 0
    }

    /// The indices in the tile of the values of one variant.
    pub(crate) fn indices(&self, variant: usize) -> impl Iterator<Item = usize> {
        (0..self.tags.len()).filter(move |&index| usize::from(self.tags[index]) == variant)
    }

    /// Field number `index` of each value of one variant.
    pub(crate) fn field(&mut self, variant: usize, index: usize) -> Places<'_, Access> {
        let (variants, access) = self.places.union();
        let addresses = self.places.addresses.filter(|at| usize::from(self.tags[at]) == variant);
        let values = Places { addresses: addresses.clone(), ..self.places.as_shared() };
        let offset = access.offset(values, index);
        Places::of_field(&variants[variant].fields()[index], addresses.shifted(offset))
    }
}
