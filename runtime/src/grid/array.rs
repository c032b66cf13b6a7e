//! [`Grid`] itself.

use std::fmt;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use super::decomposition::Decomposition;
use super::frame::{Frame, inner, positions, with_ghosts};
use super::memory::{CellVec, Memory};
use super::view::{GridView, GridViewMut};
use crate::comm::shared::SharedMemory;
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
/// Dropping one is not, and it may outlive MPI. Nor is cloning one: the clone is on the heap.
pub struct Grid<T, const D: usize> {
    /// Invariant: there is a cell for each offset that the frame gives.
    cells: CellVec<T>,
    /// The memory of the cells, if it is shared.
    shared: Option<Arc<SharedMemory>>,
    frame: Frame<D>,
    shape: [usize; D],
    start: [usize; D],
    decomposition: Decomposition<D>,
}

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
        cell: impl FnMut() -> T,
    ) -> Result<Self> {
        const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
        let (partition, layout) = (decomposition.partition(), T::LAYOUT);
        let (share, processes) = (partition.share(), partition.processes());
        let extent = layout
            .require_data()
            .and_then(|()| with_ghosts(share.shape, ghosts.into(), layout.size()));
        let text = format!("ghosts {ghosts:?}\n{}", layout.schema_lines());
        let len = processes.group.agree("the grid", &text, extent)?.iter().product();
        // Different builds may lay a cell out differently, and then cannot read each other's.
        let is_alike =
            processes.group.all_have(layout.memory_fingerprint() ^ layout.align() as u64)?;
        let memory = Memory::new::<T>(processes.node.as_ref().filter(|_| is_alike), len);
        let memory = processes.group.all_ok(memory)?;
        drop(processes);

        let shared = memory.shared().cloned();
        let cells = memory.fill(len, std::iter::repeat_with(cell));
        let (shape, start) = (share.shape.to_array(), share.start.to_array());
        let frame = Frame::row_major(shape, ghosts);
        Ok(Self { cells, shared, frame, shape, start, decomposition: decomposition.clone() })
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
        self.frame.extent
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
        self.frame().offset(position).map(|offset| &self.cells[offset])
    }

    /// [`get`](Self::get), to change the cell.
    #[inline]
    pub fn get_mut(&mut self, position: [isize; D]) -> Option<&mut T> {
        self.frame().offset(position).map(|offset| &mut self.cells[offset])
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
        &self.cells[self.frame().line(position)]
    }

    /// [`line`](Self::line), to change the cells.
    #[inline(always)]
    #[track_caller]
    pub fn line_mut(&mut self, position: [isize; D]) -> &mut [T] {
        let line = self.frame().line(position);
        &mut self.cells[line]
    }

    /// All cells, ghosts included, in row-major order.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        &self.cells
    }

    /// [`as_slice`](Self::as_slice), to change the cells.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.cells
    }

    /// The frame, with a last stride that the compiler can see.
    #[inline(always)]
    fn frame(&self) -> Frame<D> {
        let mut frame = self.frame;
        frame.strides[D - 1] = 1;
        frame
    }
}

impl<'a, T, const D: usize> From<&'a Grid<T, D>> for GridView<'a, T, D> {
    #[inline]
    fn from(grid: &'a Grid<T, D>) -> Self {
        let view = Self::new(&grid.cells, grid.frame.extent);
        view.with_ghosts(grid.ghosts()).share_of(&grid.decomposition)
    }
}

impl<'a, T, const D: usize> From<&'a mut Grid<T, D>> for GridViewMut<'a, T, D> {
    #[inline]
    fn from(grid: &'a mut Grid<T, D>) -> Self {
        let (ghosts, partition) = (grid.ghosts(), &**grid.decomposition.partition());
        let mut view = Self::new(&mut grid.cells, grid.frame.extent);
        view.shared = grid.shared.as_ref().map(|memory| (memory, partition));
        view.with_ghosts(ghosts).share_of(&grid.decomposition)
    }
}

impl<T, const D: usize> Index<[isize; D]> for Grid<T, D> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        // SAFETY: the frame gives only offsets of cells. A second check would stop vectorisation.
        unsafe { self.cells.get_unchecked(self.frame().expect_offset(position)) }
    }
}

impl<T, const D: usize> IndexMut<[isize; D]> for Grid<T, D> {
    #[inline(always)]
    fn index_mut(&mut self, position: [isize; D]) -> &mut T {
        let offset = self.frame().expect_offset(position);
        // SAFETY: the frame gives only offsets of cells.
        unsafe { self.cells.get_unchecked_mut(offset) }
    }
}

impl<T: Clone, const D: usize> Clone for Grid<T, D> {
    fn clone(&self) -> Self {
        let memory = Memory::new::<T>(None, self.cells.len()).expect("memory for a clone");
        let cells = memory.fill(self.cells.len(), self.cells.iter().cloned());
        Self { cells, shared: None, decomposition: self.decomposition.clone(), ..*self }
    }

    /// Keeps the grid's own memory, shared or not, if its decomposition and ghosts are the same.
    fn clone_from(&mut self, source: &Self) {
        if self.decomposition == source.decomposition && self.ghosts() == source.ghosts() {
            self.cells.clone_from_slice(&source.cells);
        } else {
            *self = source.clone();
        }
    }
}

/// Compares this rank's shares, with their ghosts. It is not collective.
impl<T: PartialEq, const D: usize> PartialEq for Grid<T, D> {
    fn eq(&self, other: &Self) -> bool {
        self.decomposition == other.decomposition
            && self.ghosts() == other.ghosts()
            && self.as_slice() == other.as_slice()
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
