//! One derive for MPI and HDF5.
//!
//! [`#[derive(H5MpiType)]`](derive@H5MpiType) records a struct's real offsets and padding as a
//! constant, and checks them at compile time. The rest of the crate reads that constant.
//!
//! ```
//! use h5mpi::H5MpiType;
//!
//! #[derive(H5MpiType)]
//! #[h5mpi(size = 40)]
//! #[repr(C)]
//! struct Particle { charge: i8, pos: [f64; 3], id: u64 }
//!
//! assert_eq!(Particle::LAYOUT.packed_size(), 33);
//! println!("{}", Particle::LAYOUT); // a byte map, with the holes marked
//! ```
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | Send, gather, reduce or redistribute records | `Channel` | `mpi` |
//! | Store records in HDF5, from one process or many | `File` | `hdf5`, `parallel` |
//! | Exchange the ghost cells of an array, or store it | `Grid`, `Halo` | `mpi`, `hdf5` |
//! | Store or move many arrays of different shapes | `Blocks` | `mpi`, `hdf5` |
//! | Read or write raw binary records | `RecordFile` | `mpi` |
//! | Get, put or accumulate on another rank | `Window` | `mpi` |
//! | Declare the same struct in C, Fortran or NumPy | [`Export`] | |
//! | Check a cluster's MPI and HDF5 | `doctor` | `parallel` |
//!
//! `parallel`, the default, includes `mpi` and `hdf5`, and those crates are re-exported. The
//! features `complex`, `f16` and `ndarray` add support for those types.

// Each back end uses part of what lies below it. The full build finds what none uses.
#![cfg_attr(not(feature = "parallel"), allow(dead_code))]

// The derive writes `::h5mpi`, here as anywhere.
extern crate self as h5mpi;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod draft;
mod error;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod lock;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod split;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod system;

pub mod layout;

mod types;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
#[cfg_attr(not(feature = "parallel"), allow(unused_imports))]
mod convert;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod geometry;

// The plain names of the two back ends belong to the crates re-exported below.
#[cfg(feature = "mpi")]
#[path = "mpi/mod.rs"]
mod mpi_backend;

#[cfg(feature = "hdf5")]
#[path = "hdf5/mod.rs"]
mod hdf5_backend;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod grid;

mod export;

#[cfg(feature = "parallel")]
mod doctor;

#[cfg(feature = "cli")]
mod command;

#[cfg(feature = "hdf5")]
pub use hdf5;
#[cfg(feature = "mpi")]
#[path = "mpi/upstream.rs"]
pub mod mpi;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use convert::Operation;
#[cfg(feature = "parallel")]
pub use doctor::doctor;
pub use error::{Error, ErrorKind, Result};
pub use export::Export;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use grid::{Block, Blocks, Decomposition, DecompositionBuilder, Grid, GridView, GridViewMut};
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use grid::{Ghosts, Halo, HaloInFlight};
#[cfg(feature = "hdf5")]
pub use grid::{GridSource, NestedView};
#[cfg(feature = "mpi")]
pub use grid::{GridWindow, Subarray};
pub use h5mpi_derive::H5MpiType;
#[cfg(feature = "hdf5")]
pub use hdf5_backend::datatype::{hdf5_file_type, hdf5_memory_type};
#[cfg(feature = "hdf5")]
pub use hdf5_backend::{file::File, options::FileOptions, read::Batches, storage::Storage};
pub use layout::{Fields, H5MpiType};
#[cfg(feature = "mpi")]
pub use mpi_backend::channel::{
    Address, Channel, Envelope, Origin, Reduction, Request, Scope, Shares, Tag,
};
#[cfg(feature = "mpi")]
pub use mpi_backend::datatype::mpi_datatype;
#[cfg(feature = "mpi")]
pub use mpi_backend::records::{RecordFile, RecordFileOptions};
#[cfg(feature = "mpi")]
pub use mpi_backend::window::{Epoch, Target, Window};
pub use types::{FixedStr, FixedVec};

/// What the derive's output and the command use.
#[doc(hidden)]
pub mod __private {
    pub use bytemuck::Pod;
    pub use memoffset::offset_of;

    #[cfg(feature = "cli")]
    pub use crate::command::command;
    #[cfg(feature = "hdf5")]
    pub use crate::hdf5_backend::bridge::bridged_descriptor;
    #[cfg(feature = "mpi")]
    pub use crate::mpi_backend::datatype::bridged_datatype;
}
