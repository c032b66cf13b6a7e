//! The [`mpi`] crate, whole.
//!
//! The two functions that start MPI are wrapped: after them, a panic that unwinds through the
//! [`Universe`] ends the job, where it would leave the other ranks waiting forever.

pub use mpi::*;

use mpi::environment::Universe;

/// The crate's traits. Its `Operation` has no name here, where it would hide
/// [ours](crate::Operation): that one is [`collective::Operation`].
pub mod traits {
    pub use mpi::traits::{Operation as _, *};

    #[expect(hidden_glob_reexports, unused_imports)]
    use crate::Operation;
}

/// Starts MPI, or gives `None` if it was started before. MPI ends when the result is dropped.
pub fn initialize() -> Option<Universe> {
    initialize_with_threading(Threading::Single).map(|(universe, _)| universe)
}

/// [`initialize`] with a wish for a thread level. Also gives the level that MPI granted.
pub fn initialize_with_threading(threading: Threading) -> Option<(Universe, Threading)> {
    let started = mpi::initialize_with_threading(threading)?;
    crate::comm::runtime::ready().ok().map(|()| started)
}
