//! A grid's cells as `ndarray` views.
#![forbid(unsafe_code)]

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, Slice};

use super::array::Grid;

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

const HAS_CELLS: &str = "a grid has a cell for each position";

fn interior(len: usize, ghosts: usize) -> Slice {
    Slice::from(ghosts..len - ghosts)
}
