//! Heat spreads from a heater through a block of clay with copper fins: `./dev demo heat3d -n 4`.
//! Open `target/demo/heat3d.vtkhdf` in ParaView, or the checkpoint `heat3d.h5` in xarray.
//!
//! Add `-- --restart --steps 200` to carry on from the last checkpoint, on any number of ranks.

mod simulation;

use clap::Parser;

fn main() -> h5mpi::Result<()> {
    let options = simulation::Options::parse();
    let universe = h5mpi::mpi::initialize().unwrap();
    simulation::run(&universe.world(), &options)
}
