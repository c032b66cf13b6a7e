//! Where arriving records go.

use crate::H5MpiType;
use crate::convert::{NewRecords, init_skipped};
use crate::error::{Result, ensure, error};

/// A slice or a vector, with its type erased.
pub(super) trait Room {
    /// The number of records that must arrive, unless any will do.
    fn fixed_len(&self) -> Option<usize>;

    /// The place for exactly `len` records. It is not asked for again once it is made.
    fn make(&mut self, len: usize) -> Result<*mut u8>;
}

/// A slice of the caller's. Whoever passes it on vouches that the slice is still borrowed.
pub(super) struct GivenSlice {
    first: *mut u8,
    len: usize,
}

impl GivenSlice {
    pub(super) fn new<T>(records: &mut [T]) -> Self {
        Self { first: records.as_mut_ptr().cast(), len: records.len() }
    }

    /// # Safety
    ///
    /// This must have come from such a slice, which is now used through the result alone.
    pub(super) unsafe fn give_back<'a, T>(&self) -> &'a mut [T] {
        // SAFETY: passed on from the caller.
        unsafe { std::slice::from_raw_parts_mut(self.first.cast(), self.len) }
    }
}

impl Room for GivenSlice {
    fn fixed_len(&self) -> Option<usize> {
        Some(self.len)
    }

    #[inline]
    fn make(&mut self, len: usize) -> Result<*mut u8> {
        let room = self.len;
        ensure!(len == room, Input, "{len} records arrive, but the slice for them holds {room}");
        Ok(self.first)
    }
}

/// A vector that is allocated once its length is known.
pub(super) struct NewVec<T>(Option<NewRecords<T>>);

impl<T: H5MpiType> NewVec<T> {
    pub(super) fn new() -> Self {
        Self(None)
    }

    /// # Safety
    ///
    /// The place that was made, if any, must have been filled.
    pub(super) unsafe fn finish(&mut self) -> Vec<T> {
        // SAFETY: passed on from the caller.
        self.0.take().map_or(Vec::new(), |records| unsafe { records.finish() })
    }
}

impl<T: H5MpiType> Room for NewVec<T> {
    fn fixed_len(&self) -> Option<usize> {
        None
    }

    fn make(&mut self, len: usize) -> Result<*mut u8> {
        Ok(self.0.insert(NewRecords::new(len)?).as_mut_ptr())
    }
}

/// A vector of the caller's, whose memory is used again.
pub(super) struct ReusedVec<'a, T> {
    records: &'a mut Vec<T>,
    len: usize,
}

impl<'a, T: H5MpiType> ReusedVec<'a, T> {
    pub(super) fn new(records: &'a mut Vec<T>) -> Self {
        records.clear();
        Self { records, len: 0 }
    }

    /// # Safety
    ///
    /// The place that was made, if any, must have been filled.
    pub(super) unsafe fn finish(self) {
        // SAFETY: there is room for `len` records, and with the skipped fields each is whole.
        unsafe {
            init_skipped(T::LAYOUT, self.records.as_mut_ptr().cast(), size_of::<T>(), self.len);
            self.records.set_len(self.len);
        }
    }
}

impl<T> Room for ReusedVec<'_, T> {
    fn fixed_len(&self) -> Option<usize> {
        None
    }

    fn make(&mut self, len: usize) -> Result<*mut u8> {
        (self.records.try_reserve(len))
            .map_err(|_| error!(Limit, "not enough memory for {len} records"))?;
        self.len = len;
        Ok(self.records.as_mut_ptr().cast())
    }
}
