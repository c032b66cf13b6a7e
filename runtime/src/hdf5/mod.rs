//! HDF5: datatypes, schemas, files and tables.

pub(crate) mod call;
