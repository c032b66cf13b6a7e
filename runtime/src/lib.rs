//! One derive for MPI and HDF5.
