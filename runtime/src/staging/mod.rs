//! Moving records between memory and a file, in rounds through buffers of a bounded size.
//!
//! A [`Source`] or a [`Sink`] is the memory side, a [`Store`] is the file side, and [`Rounds`] is
//! the loop between them. HDF5 files and record files share all but the store.

mod arrays;
mod endpoints;
#[cfg(feature = "hdf5")]
mod interleaved;
mod rounds;
mod selection;
#[cfg(feature = "mpi")]
mod slab;
mod tiling;

pub(crate) use arrays::{Array, PackArray, UnpackArray};
pub(crate) use endpoints::{Pack, Sink, Source, Unpack};
#[cfg(feature = "hdf5")]
pub(crate) use interleaved::Interleaved;
pub(crate) use rounds::{Rounds, Store};
pub(crate) use selection::{Hyperslab, Round, Selection, last_partial_axis, run_starts};
#[cfg(feature = "mpi")]
pub(crate) use slab::Slab;
pub(crate) use tiling::check_tiling;
