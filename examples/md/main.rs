//! Lennard-Jones atoms in a periodic box: `./dev demo md -n 4`.
//!
//! Start it again, on any number of ranks, and it goes on from its last checkpoint.

mod simulation;

use h5mpi::mpi::traits::*;
use simulation::{Config, Thermostat};

fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().unwrap();
    let config = Config {
        title: "a melting crystal".into(),
        directory: "target/demo".into(),
        atoms_per_side: 8,
        time_step: 0.004,
        thermostat: Thermostat::Berendsen { temperature: 1.2, time: 0.5 },
    };
    std::fs::create_dir_all(&config.directory)?;
    let step = simulation::run(&universe.world(), &config, 200)?;
    if universe.world().rank() == 0 {
        println!(
            "{step} steps are in target/demo/md-log.h5 and md.vtkhdf; remove md.h5 there to start again"
        );
    }
    Ok(())
}
