//! Compressed tables and grids, against zlib, hdf5plugin and netCDF-C.

mod foreign;
mod writing;
