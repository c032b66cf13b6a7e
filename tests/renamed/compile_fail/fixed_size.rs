extern crate hpc as h5mpi;

use h5mpi::H5MpiType;

#[derive(H5MpiType)]
struct Track {
    id: u64,
    ends: [(f64, Option<u8>); 2],
}

#[derive(H5MpiType)]
#[repr(C, packed)]
struct Packed {
    kind: u8,
    name: String,
}

#[derive(H5MpiType)]
#[h5mpi(unsafe(bridges))]
struct Vouched {
    hits: Vec<f64>,
}

const _: () = Track::LAYOUT.assert_fixed_size("this call needs bytes");

fn main() {}
