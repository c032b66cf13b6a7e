//! The derive works with none of the runtime's features, and trips no lint.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unused, rust_2018_idioms, unused_qualifications)]
#![deny(trivial_casts, trivial_numeric_casts, single_use_lifetimes, unused_lifetimes)]

use hpc::H5MpiType;

#[derive(H5MpiType)]
#[h5mpi(crate = hpc, size = 16)]
struct Record<T> {
    #[deprecated]
    old: T,
    kind: Kind,
}

#[derive(H5MpiType)]
#[h5mpi(crate = hpc)]
#[repr(u8)]
enum Kind {
    Ion,
}

/// A type that is kept for old files.
#[deprecated]
#[derive(H5MpiType)]
#[h5mpi(crate = hpc, size = 8)]
#[allow(dead_code)]
pub struct Retired(f64);

fn main() {
    assert_eq!(Record::<f64>::LAYOUT.packed_size(), 9);
}
