//! Where records that are read or received go: into the caller's slice, or into a vector of their length.

use std::any::Any;

use super::RecordsMut;
use crate::convert::NewRecords;
use crate::error::{Result, ensure};
use crate::layout::H5MpiType;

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
    /// Its memory is used if it is large enough.
    old: Vec<T>,
    new: Option<NewRecords<T>>,
}

impl<T: H5MpiType> NewVec<T> {
    pub(crate) fn reusing(old: Vec<T>) -> Self {
        Self { old, new: None }
    }

    /// The records of a call that has succeeded. There are none if it reserved none.
    pub(crate) fn finish(&mut self) -> Vec<T> {
        // SAFETY: by the invariant of `Destination`, the call has written them all.
        self.new.take().map_or(Vec::new(), |new| unsafe { new.finish() })
    }
}

impl<T: H5MpiType> Destination for NewVec<T> {
    fn reserve(&mut self, len: usize) -> Result<RecordsMut<'_>> {
        let new = NewRecords::reusing(std::mem::take(&mut self.old), len)?;
        Ok(RecordsMut::of_new(self.new.insert(new)))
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
