//! Filling the ghosts of a grid from their owners, and adding them back.
#![forbid(unsafe_code)]

mod links;
mod plan;

pub use links::Ghosts;
pub use plan::{Halo, HaloInFlight};
