//! Filling the ghosts of a grid or of blocks from their owners, and adding them back.
#![forbid(unsafe_code)]

mod block_links;
mod block_plan;
mod grid_links;
mod grid_plan;

pub use block_plan::BlockHalo;
pub use grid_links::Ghosts;
pub use grid_plan::{Halo, HaloInFlight};
