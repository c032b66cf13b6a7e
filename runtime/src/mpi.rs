//! The [`mpi`] crate, whole.
//!
//! The two functions that start MPI are wrapped, and so is the [`Universe`](environment::Universe)
//! that they give: after them, a rank that fails ends the job, where it would leave the other ranks
//! waiting for ever.
#![forbid(unsafe_code)]

pub use environment::{initialize, initialize_with_threading};
pub use mpi::*;

/// The crate's traits. Its `Operation` has no name here, where it would hide
/// [ours](crate::Operation): that one is [`collective::Operation`].
pub mod traits {
    pub use mpi::traits::{Operation as _, *};

    #[expect(hidden_glob_reexports, unused_imports)]
    use crate::Operation;
}

/// Starting and ending MPI, and asking about it.
pub mod environment {
    use std::mem::ManuallyDrop;
    use std::ops::{Deref, DerefMut};

    pub use mpi::environment::*;

    use crate::comm::shutdown;

    /// The running MPI. It has the methods of the `mpi` crate's type of this name, such as `world`.
    ///
    /// MPI ends as the process exits. With a status of 0 that is `MPI_Finalize`. With any other,
    /// such as after an error from `main`, the whole job ends with that status.
    pub struct Universe(ManuallyDrop<mpi::environment::Universe>);

    /// Starts MPI, or gives `None` if it was started before.
    ///
    /// ```no_run
    /// use h5mpi::mpi::traits::*;
    ///
    /// fn main() -> std::io::Result<()> {
    ///     let universe = h5mpi::mpi::initialize().unwrap();
    ///     if universe.world().rank() == 0 {
    ///         std::fs::read("input.toml")?; // an error here ends the job
    ///     }
    ///     universe.world().barrier();
    ///     Ok(())
    /// }
    /// ```
    #[doc(alias = "MPI_Init")]
    pub fn initialize() -> Option<Universe> {
        initialize_with_threading(Threading::Single).map(|(universe, _)| universe)
    }

    /// [`initialize`] with a wish for a thread level. Also gives the level that MPI granted.
    #[doc(alias = "MPI_Init_thread")]
    pub fn initialize_with_threading(threading: Threading) -> Option<(Universe, Threading)> {
        let (universe, granted) = mpi::initialize_with_threading(threading)?;
        shutdown::end_mpi_at_exit().ok()?;
        Some((Universe(ManuallyDrop::new(universe)), granted))
    }

    impl Deref for Universe {
        type Target = mpi::environment::Universe;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl DerefMut for Universe {
        fn deref_mut(&mut self) -> &mut Self::Target {
            &mut self.0
        }
    }

    impl Drop for Universe {
        fn drop(&mut self) {
            shutdown::universe_dropped();
        }
    }
}
