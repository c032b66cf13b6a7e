//! One derive for MPI and HDF5.

mod error;

pub mod layout;

mod types;

mod convert;

// The plain names of the two back ends belong to the crates re-exported below.
#[cfg(feature = "mpi")]
#[path = "mpi/mod.rs"]
mod mpi_backend;

#[cfg(feature = "hdf5")]
#[path = "hdf5/mod.rs"]
mod hdf5_backend;

#[cfg(feature = "hdf5")]
pub use hdf5;
#[cfg(feature = "mpi")]
pub use mpi;

pub use error::{Error, ErrorKind, Result};
pub use layout::H5MpiType;
pub use types::{FixedStr, FixedVec};
