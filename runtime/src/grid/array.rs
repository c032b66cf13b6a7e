//! [`Grid`] itself.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use super::decomposition::Decomposition;
use super::frame::{Frame, inner, positions};
use super::memory::CellMemory;
use super::part::Flaw;
use super::view::{GridView, GridViewMut, Loan};
use crate::error::Result;
use crate::layout::H5MpiType;

/// One rank's share of a global array, with ghost cells around it. `D` is 1 to 4.
///
/// The cells are contiguous and row-major. A *local* position counts from the first cell of the
/// share, so the low ghosts are at negative positions. A *global* one counts from the first cell
/// of the global array.
///
/// ```
/// use h5mpi::{Decomposition, Grid};
///
/// let plate = Decomposition::serial([4, 6])?;
/// let mut grid = Grid::from_fn(&plate, [1, 1], |[x, y]| (10 * x + y) as f64)?;
/// grid[[-1, 2]] = 0.5;
/// assert_eq!(grid[[-1, 2]] + grid[[1, 2]], 12.5);
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// Creating a grid is collective, because the ranks of a node place their cells in shared memory.
/// Dropping one is not, and it may outlive MPI.
pub struct Grid<T, const D: usize> {
    first: *mut T,
    /// Its extent is zero while neighbours may be reading the cells: see [`Loan`].
    frame: Frame<D>,
    shape: [usize; D],
    start: [usize; D],
    memory: CellMemory,
    decomposition: Decomposition<D>,
    cells: PhantomData<T>,
}

// SAFETY: a grid owns its cells, as a `Vec` does.
unsafe impl<T: Send, const D: usize> Send for Grid<T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, const D: usize> Sync for Grid<T, D> {}

impl<T: H5MpiType, const D: usize> Grid<T, D> {
    /// A grid of default cells, with `ghosts[axis]` ghosts at both ends of each axis. Collective.
    pub fn new(decomposition: &Decomposition<D>, ghosts: [usize; D]) -> Result<Self>
    where
        T: Default,
    {
        Self::repeating(decomposition, ghosts, T::default)
    }

    /// A grid with `value` in every cell, ghosts too. Collective.
    pub fn filled(decomposition: &Decomposition<D>, ghosts: [usize; D], value: T) -> Result<Self>
    where
        T: Clone,
    {
        Self::repeating(decomposition, ghosts, || value.clone())
    }

    /// A grid with default ghosts, and an interior made from global positions. Collective.
    pub fn from_fn(
        decomposition: &Decomposition<D>,
        ghosts: [usize; D],
        mut cell: impl FnMut([usize; D]) -> T,
    ) -> Result<Self>
    where
        T: Default,
    {
        let mut grid = Self::new(decomposition, ghosts)?;
        for position in grid.positions() {
            grid[position] = cell(grid.to_global(position).map(isize::cast_unsigned));
        }
        Ok(grid)
    }

    fn repeating(
        decomposition: &Decomposition<D>,
        ghosts: [usize; D],
        mut cell: impl FnMut() -> T,
    ) -> Result<Self> {
        let partition = decomposition.partition();
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        let (mut memory, extent) = CellMemory::new(partition, ghosts.into(), T::LAYOUT)?;
        let first = memory.first(T::LAYOUT).cast::<T>();
        for index in 0..extent.iter().product() {
            // SAFETY: the memory has aligned room for so many cells.
            unsafe { first.add(index).write(cell()) };
        }
        let frame = Frame {
            lowest: ghosts.map(|width| -(width as isize)),
            extent: extent.to_array(),
            strides: extent.row_major_strides(1).to_array(),
        };
        let (share, decomposition) = (partition.share(), decomposition.clone());
        let (shape, start) = (share.shape.to_array(), share.start.to_array());
        Ok(Self { first, frame, shape, start, memory, decomposition, cells: PhantomData })
    }
}

impl<T, const D: usize> Grid<T, D> {
    /// The decomposition that this is a share of.
    pub fn decomposition(&self) -> &Decomposition<D> {
        &self.decomposition
    }

    /// The shape of the interior: the cells that this rank owns.
    #[inline]
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// The ghost width along each axis.
    #[inline]
    pub fn ghosts(&self) -> [usize; D] {
        self.frame.lowest.map(isize::unsigned_abs)
    }

    /// The shape of [`as_slice`](Self::as_slice).
    #[inline]
    pub fn shape_with_ghosts(&self) -> [usize; D] {
        std::array::from_fn(|axis| self.shape[axis] + 2 * self.ghosts()[axis])
    }

    /// The local positions of the interior, in row-major order. It does not borrow the grid.
    pub fn positions(&self) -> impl Iterator<Item = [isize; D]> + use<T, D> {
        positions(self.interior())
    }

    /// The region of local positions that this rank owns.
    #[inline]
    pub fn interior(&self) -> [Range<isize>; D] {
        self.shape.map(|len| 0..len as isize)
    }

    /// The part of the interior that is at least a ghost's width from every side. A stencil there
    /// needs no ghosts.
    #[inline]
    pub fn inner(&self) -> [Range<isize>; D] {
        inner(self.shape, self.ghosts())
    }

    /// The rest of the interior, around [`inner`](Self::inner), as regions that do not overlap.
    pub fn rim(&self) -> impl Iterator<Item = [Range<isize>; D]> + use<T, D> {
        let (interior, inner) = (self.interior(), self.inner());
        let slabs = (0..2 * D).map(move |side| {
            let mut slab = interior.clone();
            let axis = side / 2;
            slab[..axis].clone_from_slice(&inner[..axis]);
            match side % 2 {
                0 => slab[axis].end = inner[axis].start,
                _ => slab[axis].start = inner[axis].end,
            }
            slab
        });
        slabs.filter(|slab| !slab.iter().any(Range::is_empty))
    }

    /// The global position of a local one. A ghost's may lie outside the global array.
    #[inline]
    pub fn to_global(&self, position: [isize; D]) -> [isize; D] {
        std::array::from_fn(|axis| position[axis].wrapping_add_unsigned(self.start[axis]))
    }

    /// The inverse of [`to_global`](Self::to_global). The position may be a ghost's, or neither a
    /// cell's nor a ghost's: it does not wrap around a periodic axis.
    #[inline]
    pub fn to_local(&self, position: [isize; D]) -> [isize; D] {
        std::array::from_fn(|axis| position[axis].wrapping_sub_unsigned(self.start[axis]))
    }

    /// The local position of a global one, if this rank owns the cell.
    #[inline]
    fn owned(&self, position: [usize; D]) -> Option<[isize; D]> {
        let local: [_; D] =
            std::array::from_fn(|axis| position[axis].wrapping_sub(self.start[axis]));
        (0..D).all(|axis| local[axis] < self.shape[axis]).then(|| local.map(usize::cast_signed))
    }

    /// The cell or ghost at a local position, if there is one.
    #[inline]
    pub fn get(&self, position: [isize; D]) -> Option<&T> {
        // SAFETY: the frame gives only offsets of our cells.
        self.frame().offset(position).map(|offset| unsafe { &*self.first.add(offset) })
    }

    /// [`get`](Self::get), to change the cell.
    #[inline]
    pub fn get_mut(&mut self, position: [isize; D]) -> Option<&mut T> {
        // SAFETY: the frame gives only offsets of our cells.
        self.frame().offset(position).map(|offset| unsafe { &mut *self.first.add(offset) })
    }

    /// The cell at a global position, if this rank owns it.
    #[inline]
    pub fn get_global(&self, position: [usize; D]) -> Option<&T> {
        self.get(self.owned(position)?)
    }

    /// [`get_global`](Self::get_global), to change the cell.
    #[inline]
    pub fn get_global_mut(&mut self, position: [usize; D]) -> Option<&mut T> {
        self.get_mut(self.owned(position)?)
    }

    /// The cells from a local position to the end of the last axis, ghosts included.
    ///
    /// # Panics
    ///
    /// If there is no cell at `position`.
    #[inline(always)]
    #[track_caller]
    pub fn line(&self, position: [isize; D]) -> &[T] {
        let (start, len) = self.frame().line(position);
        // SAFETY: the frame gives only offsets of our cells.
        unsafe { std::slice::from_raw_parts(self.first.add(start), len) }
    }

    /// [`line`](Self::line), to change the cells.
    #[inline(always)]
    #[track_caller]
    pub fn line_mut(&mut self, position: [isize; D]) -> &mut [T] {
        let (start, len) = self.frame().line(position);
        // SAFETY: the frame gives only offsets of our cells.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(start), len) }
    }

    /// All cells, ghosts included, in row-major order.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        // SAFETY: so many cells are ours, and initialised.
        unsafe { std::slice::from_raw_parts(self.first, self.frame.extent.iter().product()) }
    }

    /// [`as_slice`](Self::as_slice), to change the cells.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: so many cells are ours, and initialised.
        unsafe { std::slice::from_raw_parts_mut(self.first, self.frame.extent.iter().product()) }
    }

    /// The frame, with a last stride that the compiler can see.
    #[inline(always)]
    fn frame(&self) -> Frame<D> {
        let mut frame = self.frame;
        frame.strides[D - 1] = 1;
        frame
    }

    /// The cells for as long as the caller likes, which it must bound.
    fn unbounded_view<'a>(&self, decomposition: &'a Decomposition<D>) -> GridView<'a, T, D> {
        // SAFETY: the frame describes our cells.
        let view = unsafe { GridView::from_raw(self.first, self.frame) };
        let mut view = view.with_ghosts(self.ghosts()).share_of(decomposition);
        view.flaw = (self.frame.extent != self.shape_with_ghosts()).then_some(Flaw::Forgotten);
        view
    }
}

impl<'a, T, const D: usize> From<&'a Grid<T, D>> for GridView<'a, T, D> {
    fn from(grid: &'a Grid<T, D>) -> Self {
        grid.unbounded_view(&grid.decomposition)
    }
}

impl<'a, T, const D: usize> From<&'a mut Grid<T, D>> for GridViewMut<'a, T, D> {
    fn from(grid: &'a mut Grid<T, D>) -> Self {
        let view = grid.unbounded_view(&grid.decomposition);
        let (extent, partition) = (&mut grid.frame.extent, grid.decomposition.partition());
        // SAFETY: the cells are borrowed mutably, and no two positions name the same one.
        unsafe { Self::from_view(view, Some(Loan { memory: &grid.memory, partition, extent })) }
    }
}

impl<T, const D: usize> Index<[isize; D]> for Grid<T, D> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        // SAFETY: the frame gives only offsets of our cells.
        unsafe { &*self.first.add(self.frame().expect_offset(position)) }
    }
}

impl<T, const D: usize> IndexMut<[isize; D]> for Grid<T, D> {
    #[inline(always)]
    fn index_mut(&mut self, position: [isize; D]) -> &mut T {
        // SAFETY: the frame gives only offsets of our cells.
        unsafe { &mut *self.first.add(self.frame().expect_offset(position)) }
    }
}

impl<T, const D: usize> Drop for Grid<T, D> {
    fn drop(&mut self) {
        // SAFETY: the cells are ours, and the memory does not drop them.
        unsafe { std::ptr::drop_in_place(self.as_mut_slice()) }
    }
}

impl<T, const D: usize> fmt::Debug for Grid<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grid")
            .field("decomposition", &self.decomposition)
            .field("ghosts", &self.ghosts())
            .finish_non_exhaustive()
    }
}
