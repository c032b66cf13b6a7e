//! Grids and blocks in files, beside HDF5's own ways to leave out ghosts.
//!
//! A write is timed from creating a new file until it and its name are in storage. A read is from an
//! open file that the system has cached.

mod baseline;
mod blocks;
mod grids;
mod vtk;

use h5mpi_suite::{bench, for_each_shape};

fn main() {
    use blocks::{read as read_blocks, write as write_blocks};
    use grids::{read as read_grid, write as write_grid, write_last_axis};
    bench::main(&[
        ("grid-write", |bench| for_each_shape!(write_grid(bench))),
        ("grid-write-last-axis", |bench| for_each_shape!(write_last_axis(bench))),
        ("grid-read", |bench| for_each_shape!(read_grid(bench))),
        ("blocks-write", |bench| for_each_shape!(write_blocks(bench))),
        ("blocks-read", |bench| for_each_shape!(read_blocks(bench))),
        ("vtk-step", vtk::step),
        ("vtk-late-step", vtk::late_step),
    ]);
}
