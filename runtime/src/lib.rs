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
//! | Keep ghosts of mesh nodes, or of any listed records | `Exchange` | `mpi` |
//! | Store or move many arrays of different shapes, or fill their ghosts | `Blocks`, `BlockHalo` | `mpi`, `hdf5` |
//! | Write time steps for ParaView | `VtkStep` | `hdf5` |
//! | Migrate particles, and make their ghosts | `ParticleDomain` | `mpi` |
//! | Read or write raw binary records | `RecordFile` | `mpi` |
//! | Get, put or accumulate on another rank | `Window` | `mpi` |
//! | Declare the same struct in C, Fortran or NumPy | [`Export`] | |
//! | Check a cluster's MPI and HDF5 | `doctor` | `parallel` |
//!
//! `parallel`, the default, includes `mpi` and `hdf5`, and those crates are re-exported. The
//! features `complex`, `f16`, `glam`, `nalgebra` and `ndarray` add support for those types.

// Each back end uses part of what lies below it. The full build finds what none uses.
#![cfg_attr(not(feature = "parallel"), allow(dead_code, unused_imports))]

// The derive writes `::h5mpi`, here as anywhere.
extern crate self as h5mpi;

mod error;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod exit;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod fs;
mod positions;
mod prefetch;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod scramble;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod split;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod sync;

pub mod layout;

mod types;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod convert;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod geometry;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod records;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
#[cfg_attr(not(feature = "mpi"), path = "comm/without_mpi.rs")]
mod comm;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod staging;

#[cfg(feature = "mpi")]
mod channel;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod exchange;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
mod grid;

#[cfg(feature = "mpi")]
mod particles;

#[cfg(feature = "mpi")]
mod window;

#[cfg(feature = "mpi")]
mod record_file;

#[cfg(feature = "hdf5")]
mod h5;

mod export;

#[cfg(feature = "parallel")]
mod doctor;

#[cfg(feature = "cli")]
mod command;

#[cfg(feature = "hdf5")]
pub use hdf5;
#[cfg(feature = "mpi")]
pub mod mpi;

#[cfg(feature = "mpi")]
pub use channel::{Address, Channel, Envelope, Origin, Reduction, Request, Scope, Shares, Tag};
#[cfg(feature = "mpi")]
pub use comm::datatype::mpi_datatype;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use convert::Operation;
#[cfg(feature = "parallel")]
pub use doctor::doctor;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "mpi")]
pub use exchange::{Exchange, ExchangeInFlight};
pub use export::Export;
#[cfg(feature = "mpi")]
pub use grid::Subarray;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use grid::{
    Axis, Block, Blocks, Decomposition, DecompositionBuilder, Grid, GridView, GridViewMut,
};
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub use grid::{BlockHalo, Ghosts, Halo, HaloInFlight};
#[cfg(feature = "hdf5")]
pub use h5::file::checkpoint::Checkpoint;
#[cfg(feature = "hdf5")]
pub use h5::grid::{GridSource, NestedView};
#[cfg(feature = "hdf5")]
pub use h5::types::datatype::{hdf5_file_type, hdf5_memory_type};
#[cfg(feature = "hdf5")]
pub use h5::{attributes::AttributeValue, vtk::VtkStep};
#[cfg(feature = "hdf5")]
pub use h5::{
    file::File, file::options::FileOptions, file::read::Batches, table::storage::Storage,
};
pub use h5mpi_derive::H5MpiType;
pub use layout::{Fields, H5MpiType};
#[cfg(feature = "mpi")]
pub use particles::ParticleDomain;
#[cfg(feature = "mpi")]
pub use record_file::{RecordFile, RecordFileOptions};
pub use types::{FixedStr, FixedVec};
#[cfg(feature = "mpi")]
pub use window::{Epoch, GridWindow, Target, Window};

/// What the derive's output and the command use.
#[doc(hidden)]
pub mod __private {
    pub use bytemuck::{Pod, Zeroable};
    pub use memoffset::offset_of;

    #[cfg(feature = "mpi")]
    pub use crate::comm::datatype::bridged_datatype;
    #[cfg(feature = "cli")]
    pub use crate::command::command;
    #[cfg(feature = "hdf5")]
    pub use crate::h5::types::bridge::bridged_descriptor;
}
