//! The derive macro of h5mpi.
