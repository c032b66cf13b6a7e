extern crate hpc as h5mpi;

use h5mpi::H5MpiType;

#[derive(H5MpiType)]
#[h5mpi(no_pading, colour = 3, size, align = 8, align = 8, skip)]
#[h5mpi(rename_all = "Title Case", unsafe, no_bridges = true)]
#[h5mpi]
struct Misspelt {
    #[h5mpi(renam = "x", size = 8, rename = x, alias = "a" "b", 7)]
    a: f64,
    #[h5mpi(skip, rename = "y", lossy)]
    b: f64,
}

#[derive(H5MpiType)]
#[h5mpi(rename_all = "UPPERCASE", no_bridges, unsafe(bridges))]
struct Names {
    mass: f64,
    #[h5mpi(rename = "MASS")]
    weight: f64,
    #[h5mpi(rename = "", alias = "a\0b")]
    id: u64,
    #[h5mpi(alias = "old", alias = "old")]
    charge: f32,
}

#[derive(H5MpiType)]
#[repr(u8)]
enum Variants {
    #[h5mpi(default)]
    Ion,
    #[h5mpi(alias = "Ion")]
    Electron,
}

#[derive(H5MpiType)]
#[repr(transparent)]
struct Length(#[h5mpi(rename = "metres", offset = 0)] f64);

fn main() {}
