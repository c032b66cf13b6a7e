//! MPI beneath every other module: its start and end, communicators, agreement and datatypes.

#[cfg(feature = "mpi")]
pub(crate) mod communicator;
#[cfg(feature = "mpi")]
pub(crate) mod datatype;
pub(crate) mod group;
#[cfg(feature = "mpi")]
pub(crate) mod info;
#[cfg(feature = "mpi")]
pub(crate) mod io;
#[cfg(feature = "mpi")]
pub(crate) mod leftovers;
#[cfg(feature = "mpi")]
pub(crate) mod mapping;
#[cfg(feature = "mpi")]
pub(crate) mod progress;
#[cfg(feature = "mpi")]
pub(crate) mod roll_call;
#[cfg(feature = "mpi")]
pub(crate) mod runtime;
#[cfg(feature = "mpi")]
pub(crate) mod scalar;
#[cfg(feature = "mpi")]
pub(crate) mod shared;
#[cfg(feature = "mpi")]
pub(crate) mod slab;
