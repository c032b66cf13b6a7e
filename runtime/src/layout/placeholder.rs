//! The valid value that a new variable-size record has until it is overwritten.
//!
//! Starting from whole records means that Rust's own drop cleans up wherever a read stops.

use std::mem::MaybeUninit;

use super::model::Maker;
use super::{H5MpiType, Kind, Layout};

/// Zeros, empty lists, `None`, first variants, and the defaults of skipped fields.
#[doc(hidden)]
#[inline]
pub fn placeholder<T: H5MpiType>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: there is room for one `T`, which is valid as zeros or once `write_placeholders` ends.
    unsafe {
        if const { !T::LAYOUT.is_valid_as_zeros() } {
            T::LAYOUT.write_placeholders(value.as_mut_ptr().cast(), 1);
        }
        value.assume_init()
    }
}

/// The values that a default has made so far, which are dropped if a later default panics.
struct Made<'a> {
    layout: &'a Layout,
    first: *mut u8,
    count: usize,
    made: usize,
}

impl Drop for Made<'_> {
    fn drop(&mut self) {
        let mut discard = |maker: Maker, place| {
            if self.made > 0 {
                self.made -= 1;
                // SAFETY: the walk has a fixed order, so this is one of the values that were made.
                unsafe { maker.discard(place) };
            }
        };
        // SAFETY: this is the room that `write_placeholders` was given.
        unsafe { walk(self.layout, self.first, self.layout.size(), self.count, &mut discard) };
    }
}

impl Layout {
    /// Writes `count` adjacent placeholders, without dropping what was there.
    ///
    /// # Safety
    ///
    /// `first` must point to room for them.
    pub(crate) unsafe fn write_placeholders(&self, first: *mut u8, count: usize) {
        let mut progress = Made { layout: self, first, count, made: 0 };
        // SAFETY: there is room for the values, and each maker gets the place of its own field.
        unsafe {
            first.write_bytes(0, count * self.size());
            walk(self, first, self.size(), count, &mut |maker, place| {
                maker.fill(place, 0, 1);
                progress.made += 1;
            });
        }
        std::mem::forget(progress);
    }

    /// The same for the stored fields of values of a fixed size. Skipped fields stay as they are.
    ///
    /// # Safety
    ///
    /// `first` must point to room for the values.
    pub(crate) unsafe fn write_stored_placeholders(&self, first: *mut u8, count: usize) {
        assert!(self.has_fixed_size());
        let ranges = self.stored_ranges();
        // SAFETY: there is room for the values, and the ranges lie within each.
        unsafe {
            for value in (0..count).map(|index| first.add(index * self.size())) {
                ranges.iter().for_each(|range| value.add(range.start).write_bytes(0, range.len()));
            }
            walk(self, first, self.size(), count, &mut |_, _| ());
        }
    }

    const fn is_valid_as_zeros(&self) -> bool {
        match self.kind() {
            Kind::Enum { variants, .. } => variants[0].value() == 0,
            Kind::Array { element, .. } => element.is_valid_as_zeros(),
            Kind::Variable(_) => false,
            Kind::Struct(mut fields) => {
                while let [field, rest @ ..] = fields {
                    match field.layout() {
                        Some(layout) if layout.is_valid_as_zeros() => fields = rest,
                        _ => return false,
                    }
                }
                true
            }
            _ => true,
        }
    }
}

/// Gives each fieldless enum its first variant, and visits each part that a function must make.
///
/// # Safety
///
/// `first` must point to room for `count` values, `stride` bytes apart.
unsafe fn walk(
    layout: &Layout,
    first: *mut u8,
    stride: usize,
    count: usize,
    visit: &mut dyn FnMut(Maker, *mut u8),
) {
    if layout.is_valid_as_zeros() {
        return;
    }
    let places = |offset| (0..count).map(move |index| first.wrapping_add(index * stride + offset));
    // SAFETY: an enum is an integer of its own size, and elements and fields lie within the room.
    unsafe {
        match layout.kind() {
            Kind::Enum { variants, .. } => {
                let (bytes, size) = (variants[0].value().to_ne_bytes(), layout.size());
                let low = &bytes[if cfg!(target_endian = "big") { 16 - size } else { 0 }..];
                places(0).for_each(|place| place.copy_from_nonoverlapping(low.as_ptr(), size));
            }
            Kind::Array { element, len } => {
                places(0).for_each(|place| walk(element, place, element.size(), len, visit));
            }
            Kind::Variable(variable) => {
                places(0).for_each(|place| visit(variable.placeholder, place));
            }
            _ => layout.fields().iter().for_each(|field| match (field.layout(), field.default()) {
                (Some(inner), _) => {
                    walk(inner, first.wrapping_add(field.offset()), stride, count, visit);
                }
                (None, Some(maker)) => places(field.offset()).for_each(|place| visit(maker, place)),
                (None, None) => unreachable!("a skipped field is made with its default"),
            }),
        }
    }
}
