//! HDF5: datatypes, schemas, files and tables.

pub(crate) mod bridge;
pub(crate) mod call;
pub(crate) mod datatype;
mod schema;
