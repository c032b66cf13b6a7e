//! MPI: datatypes, channels, windows and record files.

pub(crate) mod comm;
pub(crate) mod datatype;
pub(crate) mod info;
pub(crate) mod runtime;
