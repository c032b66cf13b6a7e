//! The memory of a grid: shared with the node if it can be, and otherwise from the heap.

use super::frame::with_ghosts;
use super::partition::Partition;
#[cfg(feature = "mpi")]
use crate::comm::shared::SharedMemory;
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::Axes;
use crate::layout::Layout;

const CACHE_LINE: usize = 64;

/// Room for one rank's cells, ghosts included. It does not know whether they are initialised.
pub(crate) enum CellMemory {
    Private(Buffer),
    #[cfg(feature = "mpi")]
    Shared(SharedMemory),
}

impl CellMemory {
    /// Collective. Also gives the shape with ghosts.
    pub(crate) fn new(partition: &Partition, ghosts: Axes, cell: &Layout) -> Result<(Self, Axes)> {
        let extent = cell
            .require_data()
            .and_then(|()| with_ghosts(partition.share().shape, ghosts, cell.size()));
        let text = format!("ghosts {ghosts:?}\n{}", cell.schema_lines());
        let extent = partition.agree("the grid", &text, extent)?;
        let cells = extent.iter().product::<usize>();
        let memory = Self::allocate(partition, cells, cell);
        Ok((partition.agree("the grid", "", memory)?, extent))
    }

    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    fn allocate(partition: &Partition, cells: usize, cell: &Layout) -> Result<Self> {
        #[cfg(feature = "mpi")]
        // Different builds may lay a cell out differently, and then cannot read each other's.
        if partition.all_have(cell.memory_fingerprint() ^ cell.align() as u64)?
            && cell.align() <= SharedMemory::ALIGN
            && let Some(ranks) = partition.communicators()
            && let Some(memory) = ranks.node.allocate(cells * cell.size())?
        {
            return Ok(Self::Shared(memory));
        }
        let spare = alignment(cell).div_ceil(cell.size());
        Buffer::uninit(cells + spare, cell.size()).map(Self::Private)
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn shared(&self) -> Option<&SharedMemory> {
        if let Self::Shared(memory) = self { Some(memory) } else { None }
    }

    /// Where the first cell goes.
    pub(crate) fn first(&mut self, cell: &Layout) -> *mut u8 {
        match self {
            Self::Private(buffer) => {
                buffer.as_mut_ptr().map_addr(|at| at.next_multiple_of(alignment(cell)))
            }
            #[cfg(feature = "mpi")]
            Self::Shared(memory) => memory.own_segment(),
        }
    }
}

fn alignment(cell: &Layout) -> usize {
    cell.align().max(CACHE_LINE)
}
