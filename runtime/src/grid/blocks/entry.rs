//! What other ranks and files know of a block.

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, error};
use crate::geometry::{Axes, MAX_AXES};

/// A block without its cells, in any dimension.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct BlockEntry {
    pub(crate) id: u64,
    /// In a file: its row of the index, and where its cells begin.
    pub(crate) row: u64,
    pub(crate) offset: u64,
    pub(crate) shape: [u64; MAX_AXES],
    pub(crate) ghosts: [u64; MAX_AXES],
}

impl BlockEntry {
    pub(crate) fn new(id: u64, shape: &[usize], ghosts: &[usize]) -> Self {
        let wide =
            |lens: &[usize]| std::array::from_fn(|at| lens.get(at).map_or(0, |&len| len as u64));
        Self { id, shape: wide(shape), ghosts: wide(ghosts), ..Self::default() }
    }

    pub(crate) fn shape(&self, axes: usize) -> Axes {
        narrow(&self.shape[..axes])
    }

    pub(crate) fn ghosts(&self, axes: usize) -> Axes {
        narrow(&self.ghosts[..axes])
    }

    /// The error for a block that these two ranks have, or that one rank has twice.
    #[cold]
    pub(crate) fn duplicate(id: u64, [rank, other]: [usize; 2]) -> Error {
        match rank == other {
            true => error!(Input, "the block id {id} is a duplicate: rank {rank} has it twice"),
            false => {
                error!(Input, "the block id {id} is a duplicate: ranks {rank} and {other} have it")
            }
        }
    }
}

/// A length that is too large stays too large.
fn narrow(lens: &[u64]) -> Axes {
    Axes::from_fn(lens.len(), |axis| lens[axis].try_into().unwrap_or(usize::MAX))
}
