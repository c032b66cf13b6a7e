extern crate hpc as h5mpi;

use std::marker::PhantomData;

use h5mpi::H5MpiType;

#[derive(H5MpiType)]
#[h5mpi(size = 12, align = 4, no_padding, schema = 0x1234)]
#[repr(C)]
struct Particle {
    kind: u8,
    #[h5mpi(offset = 4)]
    mass: f64,
}

#[derive(H5MpiType)]
#[h5mpi(no_padding)]
struct Nested {
    pair: [Particle; 2],
}

#[derive(H5MpiType)]
struct OnlyMarkers(PhantomData<f64>, [u8; 0]);

#[derive(H5MpiType)]
struct WrongSize(#[h5mpi(as = [f32; 3])] [u32; 4]);

#[derive(H5MpiType)]
#[repr(C)]
struct FromC {
    kind: u8,
    mass: f32,
}

const _: () = Particle::LAYOUT.assert_same_as(FromC::LAYOUT);

#[derive(Default)]
struct Token;

#[derive(H5MpiType)]
#[repr(transparent)]
struct Guarded(f64, #[h5mpi(skip)] Token);

#[derive(H5MpiType)]
#[repr(transparent)]
struct Limits((f32, f32));

#[derive(H5MpiType)]
struct Cell {
    limits: Limits,
    #[h5mpi(skip)]
    cache: u8,
}

const INSIDE: h5mpi::Fields<Cell> = h5mpi::fields!(Cell: limits.0);
const SKIPPED: h5mpi::Fields<Cell> = h5mpi::fields!(Cell: limits, cache);

fn main() {}
