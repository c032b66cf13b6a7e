//! Arrays with ghost cells, spread over ranks.
//!
//! The public types know their dimension at compile time and are thin. The work is done by
//! [`Region`](crate::geometry::Region), [`Strided`](crate::geometry::Strided) and
//! [`Partition`](partition::Partition), which are not generic.

pub(crate) mod array;
mod axis;
pub(crate) mod blocks;
pub(crate) mod decomposition;
pub(crate) mod frame;
pub(crate) mod halo;
pub(crate) mod memory;
#[cfg(feature = "ndarray")]
pub(crate) mod ndarray;
pub(crate) mod partition;
pub(crate) mod placement;
#[cfg(feature = "mpi")]
pub(crate) mod subarray;
pub(crate) mod view;

pub use array::Grid;
pub use axis::Axis;
pub use blocks::{Block, Blocks};
pub use decomposition::{Decomposition, DecompositionBuilder};
pub use halo::{BlockHalo, Ghosts, Halo, HaloInFlight};
#[cfg(feature = "mpi")]
pub use subarray::Subarray;
pub use view::{GridView, GridViewMut};
