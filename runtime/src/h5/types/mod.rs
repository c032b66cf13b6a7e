//! HDF5 datatypes, to and from formats.

pub(crate) mod bridge;
pub(crate) mod datatype;
pub(crate) mod nesting;
mod parse;
pub(crate) mod schema;
