//! One-sided access to the records of other ranks.
//!
//! If all ranks share memory, a call takes a lock there and runs on the target's records
//! (`intra_node`). Otherwise the window is an MPI window (`rma`), and small calls are sent in one
//! message for each target when the fence ends (`inter_node`, `queue`). On both routes a call has
//! its cells to itself and runs the same conversions, so results do not depend on the route.
//! `MPI_Accumulate` is not used: it takes one scalar type at a time and has no `f16`, and libraries
//! differ over NaN, unsigned order and small integers.

mod access;
mod array;
mod creation_lock;
mod epoch;
mod fence;
mod grid;
mod inter_node;
mod intra_node;
mod queue;
mod rma;

pub use array::{Target, Window};
#[cfg(feature = "parallel")]
pub(crate) use creation_lock::lock_window_creation;
pub use epoch::Epoch;
pub use grid::GridWindow;
