//! Thin wrappers of the HDF5 calls that the `hdf5` crate lacks.

pub(crate) mod call;
pub(crate) mod chunk;
pub(crate) mod collective;
pub(crate) mod dataset;
pub(crate) mod datatype;
pub(crate) mod driver;
pub(crate) mod driver_class;
