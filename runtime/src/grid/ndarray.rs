//! To and from `ndarray` views.

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, Slice};

use super::array::Grid;
use super::frame::Frame;
use super::part::Flaw;
use super::view::{GridView, GridViewMut};

impl<T, const D: usize> Grid<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// The interior as an `ndarray` view, whose indices are local positions.
    pub fn array(&self) -> ArrayView<'_, T, Dim<[usize; D]>> {
        let mut array = self.array_with_ghosts();
        array.slice_each_axis_inplace(|axis| interior(axis.len, self.ghosts()[axis.axis.0]));
        array
    }

    /// [`array`](Self::array), to change the cells.
    pub fn array_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; D]>> {
        let ghosts = self.ghosts();
        let mut array = self.array_with_ghosts_mut();
        array.slice_each_axis_inplace(|axis| interior(axis.len, ghosts[axis.axis.0]));
        array
    }

    /// All cells as an `ndarray` view, whose indices count from the first ghost.
    pub fn array_with_ghosts(&self) -> ArrayView<'_, T, Dim<[usize; D]>> {
        ArrayView::from_shape(self.dimension(), self.as_slice()).expect(HAS_CELLS)
    }

    /// [`array_with_ghosts`](Self::array_with_ghosts), to change the cells.
    pub fn array_with_ghosts_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; D]>> {
        ArrayViewMut::from_shape(self.dimension(), self.as_mut_slice()).expect(HAS_CELLS)
    }

    fn dimension(&self) -> Dim<[usize; D]> {
        let mut dimension = Dim::<[usize; D]>::zeros(D);
        dimension.as_array_view_mut().assign(&ndarray::aview1(&self.shape_with_ghosts()));
        dimension
    }
}

const HAS_CELLS: &str = "a grid has its cells, unless a halo exchange was never finished";

fn interior(len: usize, ghosts: usize) -> Slice {
    Slice::from(ghosts..len - ghosts)
}

impl<'a, T, const D: usize> From<ArrayView<'a, T, Dim<[usize; D]>>> for GridView<'a, T, D>
where
    Dim<[usize; D]>: Dimension,
{
    fn from(array: ArrayView<'a, T, Dim<[usize; D]>>) -> Self {
        // SAFETY: the array is borrowed for `'a`.
        unsafe { view_of(array.as_ptr().cast_mut(), array.shape(), array.strides()) }
    }
}

impl<'a, T, const D: usize> From<ArrayViewMut<'a, T, Dim<[usize; D]>>> for GridViewMut<'a, T, D>
where
    Dim<[usize; D]>: Dimension,
{
    fn from(mut array: ArrayViewMut<'a, T, Dim<[usize; D]>>) -> Self {
        // SAFETY: the array is borrowed mutably for `'a`, and its elements are distinct.
        unsafe {
            Self::from_view(view_of(array.as_mut_ptr(), array.shape(), array.strides()), None)
        }
    }
}

/// # Safety
///
/// The arguments must be those of an array that is readable for `'a`.
unsafe fn view_of<'a, T, const D: usize>(
    first: *mut T,
    shape: &[usize],
    strides: &[isize],
) -> GridView<'a, T, D> {
    let reversed = (0..D).find(|&axis| strides[axis] < 0 && shape[axis] > 1);
    let frame = Frame {
        lowest: [0; D],
        extent: std::array::from_fn(|axis| if reversed.is_some() { 0 } else { shape[axis] }),
        strides: std::array::from_fn(|axis| strides[axis].unsigned_abs()),
    };
    // SAFETY: the frame covers the caller's array, or nothing.
    let mut view = unsafe { GridView::from_raw(first, frame) };
    view.flaw = reversed.map(|axis| Flaw::Reversed { axis });
    view
}
