//! The derive reads a struct before the attribute macros below it run. This one removes the
//! struct, so another can take its name.

extern crate hpc as h5mpi;

use h5mpi::H5MpiType;

#[derive(H5MpiType)]
#[rustversion::before(1.0)]
struct Retyped {
    alive: u8,
}

struct Retyped {
    alive: bool,
}

#[derive(H5MpiType)]
#[rustversion::before(1.0)]
struct Extended {
    id: u64,
}

struct Extended {
    id: u64,
    name: String,
}

fn main() {}
