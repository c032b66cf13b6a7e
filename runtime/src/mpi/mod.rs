//! MPI: datatypes, channels, windows and record files.

pub(crate) mod channel;
pub(crate) mod comm;
pub(crate) mod datatype;
pub(crate) mod info;
pub(crate) mod io;
mod leftovers;
mod mapping;
pub(crate) mod progress;
pub(crate) mod records;
mod roll_call;
pub(crate) mod runtime;
pub(crate) mod shared;
pub(crate) mod slab;
pub(crate) mod tallies;
pub(crate) mod window;
