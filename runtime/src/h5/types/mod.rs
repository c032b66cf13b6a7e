//! HDF5 datatypes, to and from formats.

pub(crate) mod bridge;
pub(crate) mod datatype;
pub(crate) mod nesting;
pub(crate) mod schema;
