//! Copying owners' records to their ghosts on other ranks, and combining them back.
//!
//! A plan is a list of links, each with the boxes or indices that pass between this rank and one
//! other. Grid halos, block halos and [`Exchange`] only make links: one transport runs them all.

pub(crate) mod arrays;
#[cfg(feature = "mpi")]
mod directory;
#[cfg(feature = "mpi")]
mod indexed;
pub(crate) mod link;
#[cfg(feature = "mpi")]
mod message_route;
#[cfg(feature = "mpi")]
mod neighbours;
#[cfg(feature = "mpi")]
mod peer;
#[cfg(feature = "mpi")]
mod shared_route;
pub(crate) mod transport;
#[cfg(feature = "mpi")]
mod tuner;

#[cfg(feature = "mpi")]
pub use indexed::{Exchange, ExchangeInFlight};
