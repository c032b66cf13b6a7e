//! [`Block`].

use std::fmt;
use std::ops::{Index, IndexMut};

use super::entry::BlockEntry;
use crate::convert::Buffer;
use crate::error::{Result, ensure, error};
use crate::geometry::Axes;
use crate::grid::frame::{Frame, positions, with_ghosts};
use crate::grid::view::{GridView, GridViewMut};

/// An array with an id, ghosts and a record of metadata. `D` is 1 to 4.
///
/// It is laid out and indexed as a [`Grid`](crate::Grid) is: row-major, with the low ghosts at
/// negative positions. A reference to one makes a [`GridView`].
///
/// ```
/// #[derive(h5mpi::H5MpiType)]
/// struct Patch { level: u8, origin: [f64; 2] }
///
/// let patch = Patch { level: 1, origin: [0.0, 0.5] };
/// let mut block = h5mpi::Block::new(12, [16, 8], [2, 2])?.with_metadata(patch);
/// block[[-2, 9]] = 1.5;
/// block.metadata.level += 1;
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Block<T, const D: usize, M = ()> {
    /// It is stored and moved with the block.
    pub metadata: M,
    id: u64,
    shape: [usize; D],
    ghosts: [usize; D],
    cells: Vec<T>,
}

impl<T, const D: usize> Block<T, D> {
    /// A block of default cells: `shape` of them, and `ghosts[axis]` more at both ends of each axis.
    pub fn new(id: u64, shape: [usize; D], ghosts: [usize; D]) -> Result<Self>
    where
        T: Default,
    {
        let (len, mut cells) =
            (count(id, shape.into(), ghosts.into(), size_of::<T>())?, Vec::new());
        (cells.try_reserve_exact(len))
            .map_err(|_| error!(Limit, "not enough memory for the {len} cells of block {id}"))?;
        cells.resize_with(len, T::default);
        Ok(Self { metadata: (), id, shape, ghosts, cells })
    }

    /// A block with default ghosts, and an interior made from its positions.
    pub fn from_fn(
        id: u64,
        shape: [usize; D],
        ghosts: [usize; D],
        mut cell: impl FnMut([usize; D]) -> T,
    ) -> Result<Self>
    where
        T: Default,
    {
        let mut block = Self::new(id, shape, ghosts)?;
        for position in block.positions() {
            block[position] = cell(position.map(isize::cast_unsigned));
        }
        Ok(block)
    }

    /// A block that takes over `cells`, which are row-major and include the ghosts.
    pub fn from_vec(id: u64, shape: [usize; D], ghosts: [usize; D], cells: Vec<T>) -> Result<Self> {
        let len = count(id, shape.into(), ghosts.into(), size_of::<T>())?;
        ensure!(
            len == cells.len(),
            Input,
            "block {id}: the shape {shape:?} with ghosts {ghosts:?} has {len} cells, but the \
             vector has {}",
            cells.len()
        );
        Ok(Self { metadata: (), id, shape, ghosts, cells })
    }

    /// Blocks of default cells, to receive those of the ones that `entries` describe.
    pub(crate) fn all_like(entries: &[BlockEntry]) -> Result<Vec<Self>>
    where
        T: Default,
    {
        check_memory(entries, D, size_of::<T>())?;
        let like = |entry: &BlockEntry| {
            Self::new(entry.id, entry.shape(D).to_array(), entry.ghosts(D).to_array())
        };
        entries.iter().map(like).collect()
    }
}

impl<T, const D: usize, M> Block<T, D, M> {
    /// The same block with this metadata.
    pub fn with_metadata<N>(self, metadata: N) -> Block<T, D, N> {
        let Self { id, shape, ghosts, cells, .. } = self;
        Block { metadata, id, shape, ghosts, cells }
    }

    /// What names the block, on any rank and in files.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The shape of the interior.
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// The ghost width along each axis.
    pub fn ghosts(&self) -> [usize; D] {
        self.ghosts
    }

    /// The shape of [`as_slice`](Self::as_slice).
    #[inline]
    pub fn shape_with_ghosts(&self) -> [usize; D] {
        std::array::from_fn(|axis| self.shape[axis] + 2 * self.ghosts[axis])
    }

    /// The positions of the interior, in row-major order. It does not borrow the block.
    pub fn positions(&self) -> impl Iterator<Item = [isize; D]> + use<T, D, M> {
        positions(self.shape.map(|len| 0..len as isize))
    }

    /// All cells, ghosts included, in row-major order.
    pub fn as_slice(&self) -> &[T] {
        &self.cells
    }

    /// [`as_slice`](Self::as_slice), to change the cells.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.cells
    }

    /// Gives up the cells, as [`from_vec`](Block::from_vec) takes them.
    pub fn into_vec(self) -> Vec<T> {
        self.cells
    }

    pub(crate) fn entry(&self) -> BlockEntry {
        BlockEntry::new(self.id, &self.shape, &self.ghosts)
    }

    #[inline(always)]
    #[track_caller]
    fn offset(&self, position: [isize; D]) -> usize {
        Frame::row_major(self.shape, self.ghosts).expect_offset(position)
    }
}

/// The number of cells, ghosts included.
fn count(id: u64, shape: Axes, ghosts: Axes, size: usize) -> Result<usize> {
    let extent = with_ghosts(shape, ghosts, size);
    Ok(extent.map_err(|error| error.within(format_args!("block {id}")))?.iter().product())
}

/// Asks for the memory of all the blocks at once, and gives it back untouched. Asked block by block,
/// Linux grants more than it has, and then kills the process that uses it.
fn check_memory(entries: &[BlockEntry], axes: usize, size: usize) -> Result<()> {
    let cells = entries.iter().try_fold(0usize, |cells, entry| {
        let len = count(entry.id, entry.shape(axes), entry.ghosts(axes), size);
        len.map(|len| cells.saturating_add(len))
    })?;
    let room = std::hint::black_box(Buffer::uninit(cells, size));
    let blocks = entries.len();
    room.map(drop).map_err(|error| error.within(format_args!("{blocks} blocks with their ghosts")))
}

impl<'a, T, const D: usize, M> From<&'a Block<T, D, M>> for GridView<'a, T, D> {
    fn from(block: &'a Block<T, D, M>) -> Self {
        Self::new(&block.cells, block.shape_with_ghosts()).with_ghosts(block.ghosts)
    }
}

impl<'a, T, const D: usize, M> From<&'a mut Block<T, D, M>> for GridViewMut<'a, T, D> {
    fn from(block: &'a mut Block<T, D, M>) -> Self {
        let extent = block.shape_with_ghosts();
        Self::new(&mut block.cells, extent).with_ghosts(block.ghosts)
    }
}

impl<T, const D: usize, M> Index<[isize; D]> for Block<T, D, M> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: [isize; D]) -> &T {
        &self.cells[self.offset(position)]
    }
}

impl<T, const D: usize, M> IndexMut<[isize; D]> for Block<T, D, M> {
    #[inline(always)]
    fn index_mut(&mut self, position: [isize; D]) -> &mut T {
        let offset = self.offset(position);
        &mut self.cells[offset]
    }
}

impl<T, const D: usize, M: fmt::Debug> fmt::Debug for Block<T, D, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block")
            .field("id", &self.id)
            .field("shape", &self.shape)
            .field("ghosts", &self.ghosts)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
