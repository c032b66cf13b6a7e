//! Borrowed cells: the one form in which calls take a grid, a slice or an `ndarray` view.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

#[cfg(feature = "ndarray")]
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension};

use super::decomposition::Decomposition;
use super::frame::Frame;
use super::partition::Partition;
use super::placement::{Place, Placement};
use crate::comm::shared::SharedMemory;
use crate::error::{Error, Result, error};
use crate::geometry::{Axes, Strided};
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
    /// Invariant: at each offset that the frame gives is a cell that is borrowed for `'a`.
    first: *mut T,
    frame: Frame<D>,
    ghosts: [usize; D],
    place: Place<'a>,
    flaw: Option<Flaw>,
    cells: PhantomData<&'a [T]>,
}

/// [`GridView`] for calls that change cells. It comes from a `&mut Grid` or a mutable array.
pub struct GridViewMut<'a, T, const D: usize> {
    /// Invariant: its cells are distinct, and borrowed exclusively.
    view: GridView<'a, T, D>,
    /// If the cells are a grid's in shared memory: that memory, and the grid's own decomposition.
    pub(super) shared: Option<(&'a Arc<SharedMemory>, &'a Partition)>,
    cells: PhantomData<&'a mut [T]>,
}

/// Why a view has no cells. It is kept for the collective call, which tells every rank.
#[derive(Clone, Copy)]
enum Flaw {
    Length {
        len: usize,
        shape: Axes,
    },
    #[cfg(feature = "ndarray")]
    Reversed {
        axis: usize,
    },
}

// SAFETY: a view is a `&[T]` with a shape.
unsafe impl<T: Sync, const D: usize> Send for GridView<'_, T, D> {}
// SAFETY: a view is a `&[T]` with a shape.
unsafe impl<T: Sync, const D: usize> Sync for GridView<'_, T, D> {}
// SAFETY: a mutable view is a `&mut [T]` with a shape.
unsafe impl<T: Send, const D: usize> Send for GridViewMut<'_, T, D> {}

impl<'a, T, const D: usize> GridView<'a, T, D> {
    /// A slice in which the last axis varies fastest, as in C. `shape` includes any ghosts.
    pub fn new(cells: &'a [T], shape: [usize; D]) -> Self {
        Self::dense(cells, shape, false)
    }

    /// A slice in which the first axis varies fastest, as in Fortran.
    pub fn column_major(cells: &'a [T], shape: [usize; D]) -> Self {
        Self::dense(cells, shape, true)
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
        self.run(self.frame.line(position))
    }

    /// Adjacent cells, at offsets that the frame has given.
    #[inline(always)]
    fn run(&self, line: Range<usize>) -> &[T] {
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe { std::slice::from_raw_parts(self.first.add(line.start), line.end - line.start) }
    }

    #[inline]
    fn from_parts(first: *mut T, frame: Frame<D>, flaw: Option<Flaw>) -> Self {
        Self { first, frame, ghosts: [0; D], place: Place::Whole, flaw, cells: PhantomData }
    }

    #[inline]
    fn dense(cells: &'a [T], extent: [usize; D], column_major: bool) -> Self {
        let shape = Axes::from(extent);
        let fits = shape.checked_cells(size_of::<T>()).is_ok_and(|len| len == cells.len());
        let (extent, strides) = match (fits, column_major) {
            (false, _) => ([0; D], [0; D].into()),
            (true, false) => (extent, shape.row_major_strides(1)),
            (true, true) => (extent, shape.reversed().row_major_strides(1).reversed()),
        };
        let frame = Frame { lowest: [0; D], extent, strides: strides.to_array() };
        let flaw = (!fits).then_some(Flaw::Length { len: cells.len(), shape });
        Self::from_parts(cells.as_ptr().cast_mut(), frame, flaw)
    }

    /// The cells within `bounds`, at the same local positions. Panics unless all are in the view.
    #[inline]
    pub(super) fn within(self, bounds: [Range<isize>; D]) -> Self {
        let is_inside =
            |(part, all): (&Range<_>, Range<_>)| all.start <= part.start && part.end <= all.end;
        assert!(bounds.iter().zip(self.bounds()).all(is_inside));
        let lowest = bounds.each_ref().map(|range| range.start);
        let first = self.first.wrapping_add(self.frame.offset(lowest).unwrap_or(0));
        let frame = Frame { lowest, extent: bounds.map(|range| range.len()), ..self.frame };
        Self::from_parts(first, frame, None)
    }

    /// The decomposition that the view is a share of, even if its numbers do not fit together.
    pub(crate) fn partition(&self) -> Option<&'a Partition> {
        if let Place::Share(partition) = self.place { Some(partition) } else { None }
    }
}

impl<'a, T, const D: usize> GridViewMut<'a, T, D> {
    /// See [`GridView::new`].
    pub fn new(cells: &'a mut [T], shape: [usize; D]) -> Self {
        Self::dense(cells, shape, false)
    }

    /// See [`GridView::column_major`].
    pub fn column_major(cells: &'a mut [T], shape: [usize; D]) -> Self {
        Self::dense(cells, shape, true)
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
        self.run_mut(self.view.frame.line(position))
    }

    /// [`GridView::run`], to change the cells.
    #[inline(always)]
    fn run_mut(&mut self, line: Range<usize>) -> &mut [T] {
        // SAFETY: the frame gives only offsets of the borrowed cells.
        unsafe {
            std::slice::from_raw_parts_mut(self.view.first.add(line.start), line.end - line.start)
        }
    }

    #[inline]
    fn exclusive(view: GridView<'a, T, D>) -> Self {
        Self { view, shared: None, cells: PhantomData }
    }

    #[inline]
    fn dense(cells: &'a mut [T], shape: [usize; D], column_major: bool) -> Self {
        let GridView { frame, flaw, .. } = GridView::dense(cells, shape, column_major);
        Self::exclusive(GridView::from_parts(cells.as_mut_ptr(), frame, flaw))
    }

    /// [`GridView::within`], to change the cells.
    #[inline]
    pub(super) fn within(&mut self, bounds: [Range<isize>; D]) -> GridViewMut<'_, T, D> {
        GridViewMut::exclusive(self.view.within(bounds))
    }

    /// The shared memory whose own segment the cells are, if the node of `partition` allocated it.
    #[inline]
    pub(crate) fn shared_on(&self, partition: &Partition) -> Option<&'a Arc<SharedMemory>> {
        self.shared.filter(|(_, own)| std::ptr::eq(*own, partition)).map(|(memory, _)| memory)
    }
}

impl<'a, T: H5MpiType, const D: usize> GridView<'a, T, D> {
    /// All cells with their type erased, and their place, if the view's numbers fit together.
    #[inline]
    pub(crate) fn cells(self) -> Result<(Cells<'a>, Placement)> {
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        if let Some(flaw) = self.flaw {
            return Err(flaw.error());
        }
        let strides = self.frame.strides.map(|stride| stride.wrapping_mul(size_of::<T>())).into();
        let raw = Strided { first: self.first.cast(), shape: self.frame.extent.into(), strides };
        let placement = Placement::new(raw.shape, self.ghosts.into(), self.place)?;
        // SAFETY: each place of the frame holds a `T` that is borrowed for `'a`.
        Ok((unsafe { Cells::from_raw(raw, Element::Record(T::LAYOUT)) }, placement))
    }

    /// [`cells`](Self::cells) without the ghosts.
    pub(crate) fn interior(self) -> Result<(Cells<'a>, Placement)> {
        self.cells().map(|(cells, placement)| (cells.part(&placement.interior()), placement))
    }

    /// [`cells`](Self::cells) as a share of the decomposition that a call was given.
    pub(crate) fn cells_of(self, partition: &Partition) -> Result<(Cells<'a>, Placement)> {
        partition.check_serves(self.partition())?;
        let (cells, Placement { ghosts, .. }) = Self { place: Place::Whole, ..self }.cells()?;
        Ok((cells, Placement::new(cells.shape(), ghosts, Place::Share(partition))?))
    }
}

impl<'a, T: H5MpiType, const D: usize> GridViewMut<'a, T, D> {
    /// [`GridView::cells`], to change them.
    #[inline]
    pub(crate) fn into_cells(self) -> Result<(CellsMut<'a>, Placement)> {
        let (cells, placement) = self.view.cells()?;
        // SAFETY: the places of a mutable view are distinct, and borrowed exclusively for `'a`.
        Ok((unsafe { CellsMut::from_raw(*cells.raw(), cells.element(), true) }, placement))
    }

    /// The interior, whatever the view says of its place.
    #[cfg(feature = "mpi")]
    pub(crate) fn interior_mut(&mut self) -> Result<CellsMut<'_>> {
        let view = GridViewMut::exclusive(GridView { place: Place::Whole, ..self.view });
        view.into_interior().map(|(cells, _)| cells)
    }

    /// [`GridView::interior`], to change the cells.
    pub(crate) fn into_interior(self) -> Result<(CellsMut<'a>, Placement)> {
        self.into_cells()
            .map(|(cells, placement)| (cells.into_part(&placement.interior()), placement))
    }
}

#[cfg(feature = "ndarray")]
impl<'a, T, const D: usize> From<ArrayView<'a, T, Dim<[usize; D]>>> for GridView<'a, T, D>
where
    Dim<[usize; D]>: Dimension,
{
    fn from(array: ArrayView<'a, T, Dim<[usize; D]>>) -> Self {
        let (first, shape, strides) = (array.as_ptr().cast_mut(), array.shape(), array.strides());
        let reversed = (0..D).find(|&axis| strides[axis] < 0 && shape[axis] > 1);
        let frame = Frame {
            lowest: [0; D],
            extent: std::array::from_fn(|axis| if reversed.is_some() { 0 } else { shape[axis] }),
            strides: std::array::from_fn(|axis| strides[axis].unsigned_abs()),
        };
        Self::from_parts(first, frame, reversed.map(|axis| Flaw::Reversed { axis }))
    }
}

#[cfg(feature = "ndarray")]
impl<'a, T, const D: usize> From<ArrayViewMut<'a, T, Dim<[usize; D]>>> for GridViewMut<'a, T, D>
where
    Dim<[usize; D]>: Dimension,
{
    fn from(mut array: ArrayViewMut<'a, T, Dim<[usize; D]>>) -> Self {
        let GridView { frame, flaw, .. } = GridView::<T, D>::from(array.view());
        Self::exclusive(GridView::from_parts(array.as_mut_ptr(), frame, flaw))
    }
}

impl Flaw {
    #[cold]
    fn error(self) -> Error {
        match self {
            Self::Length { len, shape } => match shape.checked_cells(1) {
                Ok(cells) => {
                    error!(Input, "the shape {shape:?} has {cells} cells, but the slice has {len}")
                }
                Err(error) => error,
            },
            #[cfg(feature = "ndarray")]
            Self::Reversed { axis } => {
                error!(Input, "axis {axis} of the array runs backwards in memory: copy it first")
            }
        }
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
        Self { view: view.view, shared: view.shared, cells: PhantomData }
    }
}

impl<T, const D: usize> Index<[isize; D]> for GridView<'_, T, D> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        let offset = self.frame.expect_offset(position);
        &self.run(offset..offset + 1)[0]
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
        let offset = self.view.frame.expect_offset(position);
        &mut self.run_mut(offset..offset + 1)[0]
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
