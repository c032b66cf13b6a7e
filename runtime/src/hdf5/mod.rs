//! HDF5: datatypes, schemas, files and tables.
