//! Borrowed arrays of records, with any strides.

use std::marker::PhantomData;

use super::element::Element;
use super::slice::{Records, RecordsMut};
use crate::geometry::{Axes, Region, Strided};

/// A shared view of an array of up to four dimensions, with its type erased.
///
/// Invariant: each place of `raw` holds a valid element, which nothing changes during `'a`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cells<'a> {
    raw: Strided,
    element: Element,
    borrow: PhantomData<&'a [u8]>,
}

/// An exclusive view of such an array, or of room for one.
///
/// Invariant: the places of `raw` do not overlap, each has room for an element, and nothing else
/// uses them during `'a`. If `is_initialized`, they hold valid elements, and go on doing so.
#[derive(Debug)]
pub(crate) struct CellsMut<'a> {
    raw: Strided,
    element: Element,
    is_initialized: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Cells<'a> {
    /// The records in row-major order. Panics unless `shape` has as many cells.
    #[inline]
    pub(crate) fn row_major(records: Records<'a>, shape: Axes) -> Self {
        let element = records.element();
        let raw = row_major(records.as_ptr().cast_mut(), records.len(), shape, element);
        Self { raw, element, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: Strided, element: Element) -> Self {
        Self { raw, element, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn shape(&self) -> Axes {
        self.raw.shape
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    #[inline]
    pub(crate) fn raw(&self) -> &Strided {
        &self.raw
    }

    /// Panics unless `region` is within the array.
    #[inline]
    pub(crate) fn part(&self, region: &Region) -> Self {
        Self { raw: self.raw.part(region), ..*self }
    }

    /// The same cells with the axes in the opposite order.
    pub(crate) fn transposed(&self) -> Self {
        Self { raw: self.raw.transposed(), ..*self }
    }

    /// The cells as a slice, if they are adjacent and in row-major order.
    pub(crate) fn as_records(&self) -> Option<Records<'a>> {
        let len = self.raw.shape.iter().product();
        // SAFETY: the places of a packed array are `len` adjacent elements, borrowed for `'a`.
        (self.raw.is_packed(self.element.size()))
            .then(|| unsafe { Records::from_raw(self.raw.first, len, self.element) })
    }
}

impl<'a> CellsMut<'a> {
    /// The records in row-major order. Panics unless `shape` has as many cells.
    #[inline]
    pub(crate) fn row_major(mut records: RecordsMut<'a>, shape: Axes) -> Self {
        let (element, is_initialized) = (records.element(), records.is_initialized());
        let raw = row_major(records.as_mut_ptr(), records.len(), shape, element);
        Self { raw, element, is_initialized, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: Strided, element: Element, is_initialized: bool) -> Self {
        Self { raw, element, is_initialized, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn shape(&self) -> Axes {
        self.raw.shape
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    #[inline]
    pub(crate) fn is_initialized(&self) -> bool {
        self.is_initialized
    }

    /// Whoever writes through it must leave valid elements.
    #[inline]
    pub(crate) fn raw(&self) -> &Strided {
        &self.raw
    }

    /// Panics unless the cells are initialised.
    #[inline]
    pub(crate) fn as_ref(&self) -> Cells<'_> {
        assert!(self.is_initialized);
        Cells { raw: self.raw, element: self.element, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn reborrow(&mut self) -> CellsMut<'_> {
        CellsMut { ..*self }
    }

    /// Panics unless `region` is within the array.
    #[inline]
    pub(crate) fn part(&mut self, region: &Region) -> CellsMut<'_> {
        self.reborrow().into_part(region)
    }

    /// [`part`](Self::part) for the whole of `'a`.
    #[inline]
    pub(crate) fn into_part(self, region: &Region) -> Self {
        Self { raw: self.raw.part(region), ..self }
    }

    /// One region to read and another to write. Panics unless they are disjoint and in the array.
    #[inline]
    pub(crate) fn disjoint_parts(
        &mut self,
        from: &Region,
        to: &Region,
    ) -> (Cells<'_>, CellsMut<'_>) {
        assert!(self.is_initialized && from.intersection(to).cells() == 0);
        let raw = self.raw.part(from);
        (Cells { raw, element: self.element, borrow: PhantomData }, self.part(to))
    }

    /// The same cells with the axes in the opposite order.
    pub(crate) fn transposed(self) -> Self {
        Self { raw: self.raw.transposed(), ..self }
    }
}

#[inline(always)]
fn row_major(first: *mut u8, len: usize, shape: Axes, element: Element) -> Strided {
    assert_eq!(shape.cells(), len);
    Strided::packed(first, shape, element.size())
}
