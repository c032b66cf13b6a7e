//! Borrowed slices of records.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::element::{Element, Projection};
use crate::layout::H5MpiType;

const AS_BYTES: &str = "this call moves each record as one block of bytes";

/// A `&'a [T]` with `T` erased.
///
/// Invariant: `first` points to `len` adjacent, valid elements, which nothing changes during `'a`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Records<'a> {
    first: *const u8,
    len: usize,
    element: Element,
    borrow: PhantomData<&'a [u8]>,
}

/// A `&'a mut [T]`, or room for one, with `T` erased.
///
/// Invariant: `first` points to room for `len` adjacent elements, which nothing else uses during
/// `'a`. If `is_initialized`, they are valid, and they stay so.
#[derive(Debug)]
pub(crate) struct RecordsMut<'a> {
    first: *mut u8,
    len: usize,
    element: Element,
    is_initialized: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Records<'a> {
    #[inline]
    pub(crate) fn of<T: H5MpiType>(records: &'a [T]) -> Self {
        const { T::LAYOUT.assert_fixed_size(AS_BYTES) };
        Self::of_any(records)
    }

    /// For a call that passes records of variable size to `variable`, and never treats them as bytes.
    #[inline]
    pub(crate) fn of_any<T: H5MpiType>(records: &'a [T]) -> Self {
        let (first, element) = (records.as_ptr().cast(), Element::Record(T::LAYOUT));
        Self { first, len: records.len(), element, borrow: PhantomData }
    }

    /// The whole rows of `size` bytes that `bytes` holds.
    #[inline]
    pub(crate) fn bytes(bytes: &'a [u8], size: usize) -> Self {
        let (len, element) = (bytes.len() / size, Element::Bytes(size));
        Self { first: bytes.as_ptr(), len, element, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    #[inline]
    pub(crate) unsafe fn from_raw(first: *const u8, len: usize, element: Element) -> Self {
        Self { first, len, element, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.len * self.element.size()
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.first
    }

    /// Panics unless `rows` are among the records.
    #[inline]
    pub(crate) fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.len);
        let first = self.first.wrapping_add(rows.start * self.element.size());
        Self { first, len: rows.len(), ..self }
    }

    /// A part of the first stored row. Panics unless there is one that has such a part.
    #[inline]
    pub(super) fn project(self, projection: Projection) -> Self {
        assert!(self.len > 0);
        let (offset, len, element) = projection.apply(self.element);
        Self { first: self.first.wrapping_add(offset), len, element, ..self }
    }
}

impl<'a> RecordsMut<'a> {
    #[inline]
    pub(crate) fn of<T: H5MpiType>(records: &'a mut [T]) -> Self {
        const { T::LAYOUT.assert_fixed_size(AS_BYTES) };
        Self::of_any(records)
    }

    /// For a call that passes records of variable size to `variable`, and never treats them as bytes.
    #[inline]
    pub(crate) fn of_any<T: H5MpiType>(records: &'a mut [T]) -> Self {
        let (first, element) = (records.as_mut_ptr().cast(), Element::Record(T::LAYOUT));
        Self { first, len: records.len(), element, is_initialized: true, borrow: PhantomData }
    }

    /// Room for `len` elements at the start of `bytes`. Panics unless they fit.
    #[inline]
    pub(crate) fn within(bytes: &'a mut [MaybeUninit<u8>], len: usize, element: Element) -> Self {
        let first = bytes[..len.saturating_mul(element.size())].as_mut_ptr().cast();
        Self { first, len, element, is_initialized: false, borrow: PhantomData }
    }

    /// The whole rows of `size` bytes that `bytes` holds.
    #[inline]
    pub(crate) fn bytes(bytes: &'a mut [u8], size: usize) -> Self {
        let (first, len, element) = (bytes.as_mut_ptr(), bytes.len() / size, Element::Bytes(size));
        Self { first, len, element, is_initialized: true, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    #[inline]
    pub(crate) unsafe fn from_raw(
        first: *mut u8,
        len: usize,
        element: Element,
        is_initialized: bool,
    ) -> Self {
        Self { first, len, element, is_initialized, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.len * self.element.size()
    }

    #[inline]
    pub(crate) fn is_initialized(&self) -> bool {
        self.is_initialized
    }

    /// Whoever writes through it must leave valid elements.
    #[inline]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.first
    }

    /// Panics unless the records are initialised.
    #[inline]
    pub(crate) fn as_ref(&self) -> Records<'_> {
        RecordsMut { ..*self }.into_ref()
    }

    /// [`as_ref`](Self::as_ref) for the whole of `'a`.
    #[inline]
    pub(crate) fn into_ref(self) -> Records<'a> {
        assert!(self.is_initialized);
        Records { first: self.first, len: self.len, element: self.element, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn reborrow(&mut self) -> RecordsMut<'_> {
        RecordsMut { ..*self }
    }

    /// Panics unless `rows` are among the records.
    #[inline]
    pub(crate) fn slice(&mut self, rows: Range<usize>) -> RecordsMut<'_> {
        self.reborrow().split_at(rows.end).0.split_at(rows.start).1
    }

    /// Some records to read and others to write. Panics if they overlap.
    pub(crate) fn disjoint(
        &mut self,
        read: Range<usize>,
        written: Range<usize>,
    ) -> (Records<'_>, RecordsMut<'_>) {
        assert!(read.end <= written.start || written.end <= read.start);
        let all = RecordsMut { ..*self }.into_ref();
        (all.slice(read), self.slice(written))
    }

    /// # Safety
    ///
    /// Each record must be written before it is read.
    pub(crate) unsafe fn assume_init(self) -> Self {
        Self { is_initialized: true, ..self }
    }

    /// The first `len` records, and the rest. Panics if there are fewer.
    #[inline]
    pub(crate) fn split_at(self, len: usize) -> (Self, Self) {
        assert!(len <= self.len);
        let rest = self.first.wrapping_add(len * self.element.size());
        (Self { len, ..self }, Self { first: rest, len: self.len - len, ..self })
    }
}
