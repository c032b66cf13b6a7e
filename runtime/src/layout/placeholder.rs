//! The values that h5mpi makes itself: the defaults of fields, and the placeholder that a new record
//! of variable size is until it is overwritten.
//!
//! Starting from whole records means that Rust's own drop cleans up wherever a read stops.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::description::Property;
use super::model::{Maker, Places, Shared, Spaced};
use super::{Field, H5MpiType, Kind, Layout};
use crate::positions::Positions;

/// Zeros, empty lists, `None`, first variants, and the defaults of skipped fields.
#[doc(hidden)]
#[inline]
pub fn placeholder<T: H5MpiType>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: this is one zeroed `T`, which is valid as it is or once it is completed.
    unsafe {
        if const { !T::LAYOUT.has(Property::Zeroable) } {
            T::LAYOUT.complete(value.as_mut_ptr().cast(), 1, Missing::AllButZeros);
        }
        value.assume_init()
    }
}

/// Adds placeholders until there are `len` values. Panics unless there is capacity for them.
#[inline]
pub(crate) fn fill_up<T: H5MpiType>(values: &mut Vec<T>, len: usize) {
    let Some(count @ 1..) = len.checked_sub(values.len()) else { return };
    let room = &mut values.spare_capacity_mut()[..count];
    room.fill_with(MaybeUninit::zeroed);
    // SAFETY: these are `count` zeroed values after the last, which are valid once completed.
    unsafe {
        T::LAYOUT.complete(room.as_mut_ptr().cast(), count, Missing::AllButZeros);
        values.set_len(len);
    }
}

impl Maker {
    pub(super) const fn new<T>(make: fn() -> T) -> Self {
        unsafe fn write<T>(make: fn(), places: Spaced, replaces: bool, made: &mut usize) {
            // SAFETY: `new` erased exactly this type, and each place has room for it. It holds a
            // value if `replaces`, which is dropped only once the new one is there.
            unsafe {
                let make = std::mem::transmute::<fn(), fn() -> T>(make);
                for place in places.each().map(<*mut u8>::cast::<T>) {
                    let (value, _old) = (make(), replaces.then(|| place.read_unaligned()));
                    place.write_unaligned(value);
                    *made += 1;
                }
            }
        }
        unsafe fn discard<T>(value: *mut u8) {
            // SAFETY: the place holds a value that `write` made, and that is not used again.
            drop(unsafe { value.cast::<T>().read_unaligned() });
        }
        // SAFETY: the pointer is called only after `write` has turned it back.
        let make = unsafe { std::mem::transmute::<fn() -> T, fn()>(make) };
        Self { make, write: write::<T>, discard: discard::<T> }
    }
}

impl Spaced {
    fn each(self) -> impl Iterator<Item = *mut u8> {
        (0..self.count).map(move |index| self.first.wrapping_add(index * self.stride))
    }
}

/// The default of a field of a fixed size.
///
/// Invariant: the bytes have the stored fields of a valid value of `layout`.
#[derive(Debug)]
pub(crate) struct DefaultValue {
    layout: &'static Layout,
    bytes: Vec<MaybeUninit<u8>>,
}

impl DefaultValue {
    /// Nothing unless the field is stored, has a fixed size and has a default.
    pub(crate) fn of(field: &Field) -> Option<Self> {
        let (layout, maker) = field.layout().filter(|it| it.has_fixed_size()).zip(field.default)?;
        let mut bytes = vec![MaybeUninit::uninit(); field.size()];
        let first = bytes.as_mut_ptr().cast();
        // SAFETY: there is room for the value. Dropping it drops only its skipped fields, in a copy.
        unsafe {
            (maker.write)(maker.make, Spaced { first, stride: 0, count: 1 }, false, &mut 0);
            (maker.discard)(first);
        }
        Some(Self { layout, bytes })
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr().cast()
    }

    /// The value `count` times.
    pub(crate) fn repeated(&self, count: usize) -> Places<'_, Shared> {
        let addresses = Positions::new(0, [(self.as_ptr().expose_provenance(), count)]);
        Places { layout: self.layout, addresses, field: None, borrow: PhantomData }
    }
}

/// Which parts of some values are to be made.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    /// The values are zeros, and become placeholders.
    AllButZeros,
    /// The values have a fixed size, and valid stored fields.
    SkippedFields,
}

/// A part for which zeros will not do.
enum NonZeroValue {
    /// A fieldless enum of this size, which gets this discriminant.
    Enum(usize, i128),
    Made(Maker),
}

/// The first `made` of the values that a walk makes. They are dropped if a later default panics.
struct Progress<'a> {
    layout: &'a Layout,
    values: Spaced,
    missing: Missing,
    made: usize,
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.layout.walk(self.values, self.missing, &mut |part, places| {
            let NonZeroValue::Made(maker) = part else { return };
            for place in places.each().take(self.made) {
                self.made -= 1;
                // SAFETY: the walk has a fixed order, so this is one of the values that were made.
                unsafe { (maker.discard)(place) };
            }
        });
    }
}

impl Layout {
    /// Makes `count` adjacent values whole, without dropping what was there.
    ///
    /// # Safety
    ///
    /// `first` must point to such values, which nothing else uses, and are as `missing` says.
    pub(crate) unsafe fn complete(&self, first: *mut u8, count: usize, missing: Missing) {
        let values = Spaced { first, stride: self.size(), count };
        let mut progress = Progress { layout: self, values, missing, made: 0 };
        // SAFETY: each part gets its own places, and an enum is an integer of its size.
        self.walk(values, missing, &mut |part, places| unsafe {
            match part {
                NonZeroValue::Made(maker) => {
                    (maker.write)(maker.make, places, false, &mut progress.made)
                }
                NonZeroValue::Enum(size, value) => {
                    let bytes = value.to_ne_bytes();
                    let low =
                        bytes[if cfg!(target_endian = "big") { 16 - size } else { 0 }..].as_ptr();
                    places.each().for_each(|place| place.copy_from_nonoverlapping(low, size));
                }
            }
        });
        std::mem::forget(progress);
    }

    /// Visits the places of each part that is missing. It touches no memory itself.
    fn walk(&self, values: Spaced, missing: Missing, visit: &mut dyn FnMut(NonZeroValue, Spaced)) {
        let is_whole = match missing {
            Missing::AllButZeros => self.has(Property::Zeroable),
            Missing::SkippedFields => self.is_plain_data(),
        };
        match self.kind() {
            _ if is_whole => {}
            Kind::Enum { variants, .. } => {
                visit(NonZeroValue::Enum(self.size(), variants[0].value()), values)
            }
            Kind::Variable(variable) => visit(NonZeroValue::Made(variable.placeholder), values),
            Kind::Array { element, len } => {
                for first in values.each() {
                    let elements = Spaced { first, stride: element.size(), count: len };
                    element.walk(elements, missing, visit);
                }
            }
            _ => {
                for field in self.fields() {
                    let places =
                        Spaced { first: values.first.wrapping_add(field.offset()), ..values };
                    match (field.layout(), field.default) {
                        (Some(inner), _) => inner.walk(places, missing, visit),
                        (None, Some(maker)) => visit(NonZeroValue::Made(maker), places),
                        (None, None) => unreachable!("a skipped field is made with its default"),
                    }
                }
            }
        }
    }
}
