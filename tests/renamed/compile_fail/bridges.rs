#![forbid(unsafe_code)]

extern crate hpc as h5mpi;

use h5mpi::H5MpiType;
use h5mpi::layout::Bridged;

#[derive(H5MpiType)]
struct Flagged {
    mass: f64,
    alive: bool,
}

#[derive(H5MpiType)]
#[h5mpi(unsafe(bridges))]
struct Vouched(bool);

fn receive<T: Bridged>() {}

fn main() {
    receive::<Flagged>();
    receive::<Vouched>();
}
