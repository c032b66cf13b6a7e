//! MPI: datatypes, channels, windows and record files.
