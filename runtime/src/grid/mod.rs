//! Arrays with ghost cells, spread over ranks.
//!
//! The public types know their dimension at compile time and are thin. The work is done by
//! [`Region`](crate::geometry::Region), [`Strided`](crate::geometry::Strided) and
//! [`Partition`](partition::Partition), which are not generic.

mod array;
mod blocks;
mod decomposition;
mod frame;
mod halo;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod part;
mod partition;
#[cfg(feature = "mpi")]
mod record_file;
#[cfg(feature = "hdf5")]
mod scramble;
#[cfg(feature = "hdf5")]
mod store;
#[cfg(feature = "mpi")]
mod subarray;
mod view;
#[cfg(feature = "mpi")]
mod window;

pub use array::Grid;
pub use blocks::{Block, Blocks};
pub use decomposition::{Decomposition, DecompositionBuilder};
pub use halo::{Ghosts, Halo, HaloInFlight};
#[cfg(feature = "hdf5")]
pub use store::{GridSource, NestedView};
#[cfg(feature = "mpi")]
pub use subarray::Subarray;
pub use view::{GridView, GridViewMut};
#[cfg(feature = "mpi")]
pub use window::GridWindow;
