//! Borrowed cells: the one form in which calls take a grid, a slice or an `ndarray` view.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use super::decomposition::Decomposition;
use super::frame::Frame;
use super::memory::CellMemory;
use super::part::{Flaw, Part, Place};
use super::partition::Partition;
use super::placement::Placement;
use crate::error::Result;
use crate::geometry::Axes;
use crate::geometry::Strided;
use crate::layout::H5MpiType;
use crate::records::{Cells, CellsMut, Element};

/// Cells to read, with their ghosts and their place in a global array.
///
/// Every call that reads a grid takes `impl Into<GridView>`: a `&Grid`, an `ndarray` view, or a
/// view of an array of your own.
///
/// ```
/// use h5mpi::{Decomposition, GridView};
///
/// let plate = Decomposition::serial([4, 6])?;
/// let cells = vec![0.0; 6 * 8];
/// let view = GridView::column_major(&cells, [6, 8]).with_ghosts([1, 1]).share_of(&plate);
/// assert_eq!(view[[-1, 6]], 0.0);
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// Making a view never fails. If the numbers do not fit together, the call that takes the view
/// says so, on every rank.
pub struct GridView<'a, T, const D: usize> {
    pub(crate) first: *mut T,
    pub(crate) frame: Frame<D>,
    pub(crate) ghosts: [usize; D],
    pub(crate) place: Place<'a>,
    pub(crate) flaw: Option<Flaw>,
    cells: PhantomData<&'a [T]>,
}

/// [`GridView`] for calls that change cells. It comes from a `&mut Grid` or a mutable array.
pub struct GridViewMut<'a, T, const D: usize> {
    view: GridView<'a, T, D>,
    pub(crate) loan: Option<Loan<'a>>,
    cells: PhantomData<&'a mut [T]>,
}

/// What a halo exchange needs from a grid, so that neighbours can read its cells in place.
///
/// While they may, the grid's extent is set to zero. If the exchange is then forgotten and never
/// finished, the grid is left with no cells, and safe code cannot race with the neighbours.
pub(crate) struct Loan<'a> {
    pub(crate) memory: &'a CellMemory,
    pub(crate) partition: &'a Partition,
    pub(crate) extent: &'a mut [usize],
}

// SAFETY: a view is a `&[T]` with a shape.
unsafe impl<T: Sync, const D: usize> Send for GridView<'_, T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, const D: usize> Sync for GridView<'_, T, D> {}
// SAFETY: a mutable view is a `&mut [T]` with a shape.
unsafe impl<T: Send, const D: usize> Send for GridViewMut<'_, T, D> {}

impl<'a, T, const D: usize> GridView<'a, T, D> {
    /// A slice in which the last axis varies fastest, as in C. `shape` includes any ghosts.
    pub fn new(cells: &'a [T], shape: [usize; D]) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { Self::dense(std::ptr::from_ref(cells).cast_mut(), shape, false) }
    }

    /// A slice in which the first axis varies fastest, as in Fortran.
    pub fn column_major(cells: &'a [T], shape: [usize; D]) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { Self::dense(std::ptr::from_ref(cells).cast_mut(), shape, true) }
    }

    /// Marks so many cells at both ends of each axis as ghosts. There are none by default.
    #[must_use]
    pub fn with_ghosts(mut self, ghosts: [usize; D]) -> Self {
        self.frame.lowest = ghosts.map(|width| 0isize.saturating_sub_unsigned(width));
        Self { ghosts, ..self }
    }

    /// Makes the interior this rank's share of a decomposition. By default it is the whole array.
    #[must_use]
    pub fn share_of(self, decomposition: &'a Decomposition<D>) -> Self {
        Self { place: Place::Share(decomposition.partition()), ..self }
    }

    /// Puts the interior at `start` in a global array, for files.
    #[must_use]
    pub fn at(self, start: [usize; D], global_shape: [usize; D]) -> Self {
        Self { place: Place::At { start: start.into(), global: global_shape.into() }, ..self }
    }

    /// The local positions that can be indexed, ghosts included.
    pub fn bounds(&self) -> [Range<isize>; D] {
        self.frame.bounds()
    }

    /// The cells from a local position to the end of the last axis.
    ///
    /// # Panics
    ///
    /// If there is no cell at `position`, or the cells along the last axis are not adjacent.
    #[inline(always)]
    #[track_caller]
    pub fn line(&self, position: [isize; D]) -> &[T] {
        let (start, len) = self.frame.line(position);
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe { std::slice::from_raw_parts(self.first.add(start), len) }
    }

    /// # Safety
    ///
    /// Every cell of the frame must be readable for `'a`.
    pub(crate) unsafe fn from_raw(first: *mut T, frame: Frame<D>) -> Self {
        Self { first, frame, ghosts: [0; D], place: Place::Whole, flaw: None, cells: PhantomData }
    }

    /// # Safety
    ///
    /// `cells` must be readable for `'a`.
    unsafe fn dense(cells: *mut [T], extent: [usize; D], column_major: bool) -> Self {
        let shape = Axes::from(extent);
        let fits = shape.checked_cells(size_of::<T>()).is_ok_and(|len| len == cells.len());
        let (extent, strides) = match (fits, column_major) {
            (false, _) => ([0; D], [0; D].into()),
            (true, false) => (extent, shape.row_major_strides(1)),
            (true, true) => (extent, shape.reversed().row_major_strides(1).reversed()),
        };
        let frame = Frame { lowest: [0; D], extent, strides: strides.to_array() };
        let flaw = (!fits).then_some(Flaw::Length { len: cells.len(), shape });
        // SAFETY: the frame covers exactly the slice, or nothing.
        Self { flaw, ..unsafe { Self::from_raw(cells.cast(), frame) } }
    }

    /// The view with no type, once its numbers are found to fit together. Not collective.
    #[inline]
    pub(crate) fn part(&self) -> Result<Part> {
        let strides = self.frame.strides.map(|stride| stride.wrapping_mul(size_of::<T>())).into();
        let cells = Strided { first: self.first.cast(), shape: self.frame.extent.into(), strides };
        Part::new(cells, self.ghosts.into(), self.place, self.flaw)
    }

    /// [`part`](Self::part) as a share of the decomposition that a call was given.
    pub(crate) fn part_of(&self, partition: &Partition) -> Result<Part> {
        let part = GridView { place: Place::Share(partition), ..*self }.part();
        partition.check_serves(self.partition()).and(part)
    }

    /// The decomposition that the view is a share of, even if [`part`](Self::part) fails.
    pub(crate) fn partition(&self) -> Option<&'a Partition> {
        if let Place::Share(partition) = self.place { Some(partition) } else { None }
    }
}

impl<'a, T, const D: usize> GridViewMut<'a, T, D> {
    /// See [`GridView::new`].
    pub fn new(cells: &'a mut [T], shape: [usize; D]) -> Self {
        // SAFETY: the slice is borrowed mutably for `'a`.
        unsafe { Self::from_view(GridView::dense(cells, shape, false), None) }
    }

    /// See [`GridView::column_major`].
    pub fn column_major(cells: &'a mut [T], shape: [usize; D]) -> Self {
        // SAFETY: the slice is borrowed mutably for `'a`.
        unsafe { Self::from_view(GridView::dense(cells, shape, true), None) }
    }

    /// See [`GridView::with_ghosts`].
    #[must_use]
    pub fn with_ghosts(self, ghosts: [usize; D]) -> Self {
        Self { view: self.view.with_ghosts(ghosts), ..self }
    }

    /// See [`GridView::share_of`].
    #[must_use]
    pub fn share_of(self, decomposition: &'a Decomposition<D>) -> Self {
        Self { view: self.view.share_of(decomposition), ..self }
    }

    /// See [`GridView::at`].
    #[must_use]
    pub fn at(self, start: [usize; D], global_shape: [usize; D]) -> Self {
        Self { view: self.view.at(start, global_shape), ..self }
    }

    /// The same cells, to read.
    #[inline]
    pub fn view(&self) -> GridView<'_, T, D> {
        self.view
    }

    /// See [`GridView::bounds`].
    pub fn bounds(&self) -> [Range<isize>; D] {
        self.view.bounds()
    }

    /// [`GridView::line`], to change the cells.
    #[inline(always)]
    #[track_caller]
    pub fn line_mut(&mut self, position: [isize; D]) -> &mut [T] {
        let (start, len) = self.view.frame.line(position);
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe { std::slice::from_raw_parts_mut(self.view.first.add(start), len) }
    }

    /// # Safety
    ///
    /// The cells must be ours alone to change for `'a`, and no two positions may name the same one.
    pub(crate) unsafe fn from_view(view: GridView<'a, T, D>, loan: Option<Loan<'a>>) -> Self {
        Self { view, loan, cells: PhantomData }
    }

    /// See [`GridView::partition`].
    pub(crate) fn partition(&self) -> Option<&'a Partition> {
        self.view.partition()
    }

    /// [`GridView::part`], whose cells may be written for as long as this view is not used.
    #[inline]
    pub(crate) fn part(&mut self) -> Result<Part> {
        self.view.part()
    }
}

#[allow(dead_code)]
impl<'a, T: H5MpiType, const D: usize> GridView<'a, T, D> {
    /// The cells without the ghosts, and their place, if the view's numbers fit together.
    pub(crate) fn interior(self) -> Result<(Cells<'a>, Placement)> {
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        let Part { cells, ghosts, region, global_shape } = self.part()?;
        let placement = Placement { ghosts, region, global_shape };
        // SAFETY: each place of the frame holds a `T` that is borrowed for `'a`.
        let cells = unsafe { Cells::from_raw(cells, Element::Record(T::LAYOUT)) };
        Ok((cells.part(&placement.interior()), placement))
    }
}

#[allow(dead_code)]
impl<'a, T: H5MpiType, const D: usize> GridViewMut<'a, T, D> {
    /// [`GridView::interior`], to change the cells.
    pub(crate) fn into_interior(self) -> Result<(CellsMut<'a>, Placement)> {
        let (cells, placement) = self.view.interior()?;
        // SAFETY: the places of a mutable view are distinct, and borrowed exclusively for `'a`.
        Ok((unsafe { CellsMut::from_raw(*cells.raw(), cells.element(), true) }, placement))
    }
}

impl<T, const D: usize> Clone for GridView<'_, T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const D: usize> Copy for GridView<'_, T, D> {}

impl<'a, T, const D: usize> From<&GridView<'a, T, D>> for GridView<'a, T, D> {
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<'a, T, const D: usize> From<&'a GridViewMut<'_, T, D>> for GridView<'a, T, D> {
    fn from(view: &'a GridViewMut<'_, T, D>) -> Self {
        view.view
    }
}

impl<'a, T, const D: usize> From<&'a mut GridViewMut<'_, T, D>> for GridViewMut<'a, T, D> {
    fn from(view: &'a mut GridViewMut<'_, T, D>) -> Self {
        // No loan: `view` would still reach the cells after a forgotten exchange.
        Self { view: view.view, loan: None, cells: PhantomData }
    }
}

impl<T, const D: usize> Index<[isize; D]> for GridView<'_, T, D> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe { &*self.first.add(self.frame.expect_offset(position)) }
    }
}

impl<T, const D: usize> Index<[isize; D]> for GridViewMut<'_, T, D> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        &self.view[position]
    }
}

impl<T, const D: usize> IndexMut<[isize; D]> for GridViewMut<'_, T, D> {
    #[inline(always)]
    fn index_mut(&mut self, position: [isize; D]) -> &mut T {
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe { &mut *self.view.first.add(self.view.frame.expect_offset(position)) }
    }
}

impl<T, const D: usize> fmt::Debug for GridView<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GridView").field("bounds", &self.bounds()).finish_non_exhaustive()
    }
}

impl<T, const D: usize> fmt::Debug for GridViewMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GridViewMut").field("bounds", &self.bounds()).finish_non_exhaustive()
    }
}
