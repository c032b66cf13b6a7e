//! [`BlockHalo`].

use std::fmt;
use std::marker::PhantomData;

use super::block_links::{PlacedBlock, block_links};
use super::grid_links::Ghosts;
use crate::convert::Operation;
use crate::error::{Result, error};
use crate::exchange::arrays::Arrays;
use crate::exchange::transport::{Action, Transport};
use crate::geometry::Region;
use crate::grid::blocks::{Block, Blocks};
use crate::grid::decomposition::Decomposition;
use crate::grid::view::GridViewMut;
use crate::layout::{Fields, H5MpiType, Paths};
use crate::records::CellsMut;

/// A plan for filling the ghosts of [`Blocks`] from the blocks that they touch, on any rank.
/// Running it allocates nothing.
///
/// ```
/// use h5mpi::{Block, BlockHalo, Blocks, Decomposition, Ghosts};
///
/// let ring = Decomposition::builder([10]).periodic([true]).build_serial()?;
/// let mut mesh = Blocks::new();
/// for (id, origin, len) in [(0, 0, 4), (1, 4, 6)] {
///     mesh.push(Block::from_fn(id, [len], [1], |[x]| (origin + x) as f64)?.with_metadata([origin]));
/// }
/// let mut halo = BlockHalo::new(&ring, &mesh, Ghosts::Faces, |block| block.metadata)?;
/// halo.exchange(&mut mesh)?;
/// let first = mesh.get(0).unwrap();
/// assert_eq!((first[[-1]], first[[4]]), (9.0, 4.0));
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// One plan serves every mesh whose placed blocks have the same ids, shapes and ghosts on the same
/// ranks. It fails as a [`Halo`](crate::Halo) does.
pub struct BlockHalo<T, const D: usize> {
    transport: Transport,
    /// In the order of their ids.
    placed: Vec<PlacedBlock>,
    fields: Paths,
    /// Empty. Each exchange borrows its allocation for a list of the blocks' cells.
    room: Vec<[usize; size_of::<CellsMut>() / size_of::<usize>()]>,
    cell: PhantomData<fn(T) -> T>,
}

impl<T: H5MpiType, const D: usize> BlockHalo<T, D> {
    /// Plans for blocks in the index space of `space`, which gives the shape, the periodic axes and
    /// the ranks. A block may be on any rank, whatever that rank's share. Collective.
    ///
    /// `origin` gives the global position of a block's first interior cell, or `None` for a block
    /// that takes no part, such as one of another refinement level.
    ///
    /// # Errors
    ///
    /// If the ranks disagree, an interior is not inside the space, or two interiors overlap.
    pub fn new<M, O: Into<Option<[usize; D]>>>(
        space: &Decomposition<D>,
        blocks: &Blocks<T, D, M>,
        ghosts: Ghosts,
        origin: impl FnMut(&Block<T, D, M>) -> O,
    ) -> Result<Self> {
        Self::with_fields(space, blocks, ghosts, Fields::ALL, origin)
    }

    /// [`new`](Self::new) for some fields only. The others are neither read nor changed.
    pub fn with_fields<M, O: Into<Option<[usize; D]>>>(
        space: &Decomposition<D>,
        blocks: &Blocks<T, D, M>,
        ghosts: Ghosts,
        fields: Fields<T>,
        mut origin: impl FnMut(&Block<T, D, M>) -> O,
    ) -> Result<Self> {
        let placed = Vec::from_iter(blocks.iter().filter_map(|block| {
            let interior =
                Region { start: origin(block).into()?.into(), shape: block.shape().into() };
            Some(PlacedBlock { id: block.id(), interior, ghosts: block.ghosts().into() })
        }));
        let (space, fields) = (space.partition(), fields.paths());
        let processes = space.processes();
        processes.group.agree("the halo", &format!("blocks with `Ghosts::{ghosts:?}`"), Ok(()))?;
        let mut transport =
            Transport::new(processes.group.try_clone()?, "the halo", T::LAYOUT, fields)?;
        let links = block_links(&processes.group, space, &placed, ghosts)?;
        transport.connect(processes.node.as_ref(), Ok(links))?;
        let room = Vec::with_capacity(placed.len());
        Ok(Self { transport, placed, fields, room, cell: PhantomData })
    }

    /// Copies into each ghost the cell that another block, or a periodic image, has at its position.
    /// The other ghosts are left alone, for boundary conditions or interpolation.
    pub fn exchange<M>(&mut self, blocks: &mut Blocks<T, D, M>) -> Result<()> {
        self.run(Action::Forward(self.fields), blocks)
    }

    /// The reverse of an exchange, as [`Halo::add_to_owners`](crate::Halo::add_to_owners) is.
    pub fn add_to_owners<M>(&mut self, blocks: &mut Blocks<T, D, M>) -> Result<()> {
        self.run(Action::Reverse(Operation::Sum, self.fields), blocks)
    }

    fn run<M>(&mut self, action: Action, blocks: &mut Blocks<T, D, M>) -> Result<()> {
        let (mut arrays, mut blocks) = (reuse(std::mem::take(&mut self.room)), blocks.iter_mut());
        let listed = self.placed.iter().try_for_each(|PlacedBlock { id, interior, ghosts }| {
            let (shape, widths) = (interior.shape.to_array(), ghosts.to_array());
            let block = blocks.find(|block| block.id() == *id);
            let block = block.filter(|block| (block.shape(), block.ghosts()) == (shape, widths));
            let block = block.ok_or_else(|| {
                error!(
                    Input,
                    "the halo is planned for a block {id} of shape {shape:?} with ghosts \
                     {widths:?} on this rank, which has none: plan again after changing the mesh"
                )
            })?;
            GridViewMut::from(block).into_cells().map(|(cells, _)| arrays.push(cells))
        });
        self.transport.accept(listed)?;
        let targets = &mut arrays;
        let outcome =
            self.transport.run(action, &mut Arrays { source: None, targets, shared: None });
        self.room = reuse(arrays);
        outcome
    }
}

/// An empty vector. The standard library gives it the allocation of `old`, if the items have the
/// same size and alignment.
fn reuse<Old, New>(mut old: Vec<Old>) -> Vec<New> {
    old.clear();
    old.into_iter().map(|_| unreachable!()).collect()
}

impl<T, const D: usize> fmt::Debug for BlockHalo<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockHalo").field("blocks", &self.placed.len()).finish_non_exhaustive()
    }
}
