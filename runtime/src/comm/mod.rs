//! MPI beneath every other module: its start and end, communicators, agreement and datatypes.

#[cfg(feature = "mpi")]
mod agreement;
#[cfg(feature = "mpi")]
pub(crate) mod collective;
#[cfg(feature = "mpi")]
pub(crate) mod communicator;
#[cfg(feature = "mpi")]
pub(crate) mod counter;
#[cfg(feature = "mpi")]
pub(crate) mod datatype;
#[cfg(feature = "mpi")]
mod duplicate;
pub(crate) mod group;
#[cfg(feature = "mpi")]
pub(crate) mod idle;
#[cfg(feature = "mpi")]
pub(crate) mod info;
#[cfg(feature = "mpi")]
pub(crate) mod io;
#[cfg(feature = "mpi")]
mod liveness;
#[cfg(feature = "mpi")]
mod mapping;
#[cfg(feature = "mpi")]
mod point_to_point;
#[cfg(feature = "mpi")]
pub(crate) mod request;
#[cfg(feature = "mpi")]
pub(crate) mod runtime;
#[cfg(feature = "mpi")]
pub(crate) mod scalar;
#[cfg(feature = "mpi")]
mod segments;
#[cfg(feature = "mpi")]
pub(crate) mod shared;
/// Without MPI no memory is shared, so these types have no values.
#[cfg(not(feature = "mpi"))]
pub(crate) mod shared {
    pub(crate) enum Node {}
    pub(crate) enum SharedMemory {}
}
#[cfg(feature = "mpi")]
pub(crate) mod shared_gather;
#[cfg(feature = "mpi")]
pub(crate) mod shutdown;
#[cfg(feature = "mpi")]
mod signature;
#[cfg(feature = "mpi")]
mod sparse;
#[cfg(feature = "mpi")]
pub(crate) mod teardown;
