//! Where records that are read or received go: into the caller's slice, or into a vector of their length.

use std::any::Any;
use std::mem::{replace, take};

use super::{Element, RecordsMut};
use crate::convert::allocate;
use crate::error::{Result, ensure};
use crate::layout::{H5MpiType, Missing, fill_up};

/// A slice or a vector, with its type erased.
///
/// Invariant: a call that has reserved records succeeds only once it has written them all.
pub(crate) trait Destination {
    /// The number of records that must arrive, unless any number will do.
    fn fixed_len(&self) -> Option<usize> {
        None
    }

    /// The place for exactly `len` records.
    fn reserve(&mut self, len: usize) -> Result<RecordsMut<'_>>;

    /// For getting a [`NewVec`] back.
    fn as_any(&mut self) -> Option<&mut dyn Any> {
        None
    }
}

impl Destination for RecordsMut<'_> {
    fn fixed_len(&self) -> Option<usize> {
        Some(self.len())
    }

    #[inline]
    fn reserve(&mut self, len: usize) -> Result<RecordsMut<'_>> {
        let capacity = self.len();
        ensure!(
            len == capacity,
            Input,
            "{len} records arrive, but the slice for them holds {capacity}"
        );
        Ok(self.reborrow())
    }
}

/// A vector that gets its length when that is known.
pub(crate) struct NewVec<T> {
    /// Reserved records of a fixed size are its spare capacity. Others start as placeholders.
    records: Vec<T>,
    reserved: usize,
}

impl<T: H5MpiType> NewVec<T> {
    /// Uses the memory of `old` if it is large enough, and also the allocations of records that have
    /// no fixed size. Skipped fields get their defaults all the same.
    pub(crate) fn reusing(old: Vec<T>) -> Self {
        Self { records: old, reserved: 0 }
    }

    /// The records of a call that has succeeded. There are none if it reserved none.
    pub(crate) fn finish(&mut self) -> Vec<T> {
        let (mut records, len) = (take(&mut self.records), take(&mut self.reserved));
        records.truncate(len);
        if records.len() < len {
            // SAFETY: there is room for `len` records. By the invariant of `Destination` the call has
            // written their stored fields, so with the skipped fields each is whole.
            unsafe {
                T::LAYOUT.complete(records.as_mut_ptr().cast(), len, Missing::SkippedFields);
                records.set_len(len);
            }
        }
        records
    }
}

impl<T: H5MpiType> Destination for NewVec<T> {
    fn reserve(&mut self, len: usize) -> Result<RecordsMut<'_>> {
        let (records, is_variable) = (&mut self.records, const { !T::LAYOUT.has_fixed_size() });
        self.reserved = 0;
        records.truncate(if is_variable && !T::LAYOUT.has_skipped_fields() { len } else { 0 });
        if records.capacity() < len {
            // A vector that is filled again and again should not move whenever it grows a little.
            let capacity = len.saturating_add(records.capacity() / 4);
            let old = replace(records, allocate(capacity, len, size_of::<T>())?);
            records.extend(old);
        }
        if is_variable {
            fill_up(records, len);
        }
        self.reserved = len;
        let (first, element) = (records.as_mut_ptr().cast(), Element::Record(T::LAYOUT));
        // SAFETY: the vector has room for `len` records, and holds them if they have no fixed size.
        Ok(unsafe { RecordsMut::from_raw(first, len, element, is_variable) })
    }

    fn as_any(&mut self) -> Option<&mut dyn Any> {
        Some(self)
    }
}

/// Runs `call` with a vector as its destination, in the memory of `old` if that is large enough.
#[inline]
pub(crate) fn fill_vec<T: H5MpiType, R>(
    old: Vec<T>,
    call: impl FnOnce(&mut dyn Destination) -> Result<R>,
) -> Result<(Vec<T>, R)> {
    let mut vector = NewVec::reusing(old);
    call(&mut vector).map(|result| (vector.finish(), result))
}

/// [`fill_vec`] in new memory, for a call that gives nothing else.
#[inline]
pub(crate) fn new_vec<T: H5MpiType>(
    call: impl FnOnce(&mut dyn Destination) -> Result<()>,
) -> Result<Vec<T>> {
    fill_vec(Vec::new(), call).map(|(records, ())| records)
}
