//! MPI beneath every other module: its start and end, communicators, agreement and datatypes.

mod agreement;
pub(crate) mod collective;
pub(crate) mod communicator;
pub(crate) mod counter;
pub(crate) mod datatype;
mod duplicate;
pub(crate) mod group;
pub(crate) mod idle;
pub(crate) mod info;
pub(crate) mod io;
mod liveness;
mod mapping;
mod point_to_point;
pub(crate) mod request;
pub(crate) mod runtime;
pub(crate) mod scalar;
mod segments;
pub(crate) mod shared;
pub(crate) mod shared_gather;
pub(crate) mod shutdown;
mod signature;
mod sparse;
pub(crate) mod teardown;
