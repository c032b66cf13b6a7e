//! A run that can be killed at any time and started again: `./dev demo resume`.
//!
//! It keeps a log that Python can read meanwhile, and writes checkpoints in the background.

use std::path::Path;

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, ErrorKind, File, H5MpiType, Operation};

const WALKERS: u64 = 1000;
const STEPS_PER_CHECKPOINT: usize = 25;

#[derive(H5MpiType)]
struct Walker {
    random: u64,
    position: i64,
}

pub fn run(world: &impl Communicator, directory: &Path, steps: usize) -> h5mpi::Result<()> {
    // Read the last checkpoint, if there is one.
    let checkpoint_path = directory.join("walkers.h5");
    let (mut step, mut walkers) = match File::open_parallel(world, &checkpoint_path) {
        Ok(file) => (file.read_attribute("walkers", "step")?, file.read("walkers")?),
        Err(error) if error.kind() == ErrorKind::NotFound => (0, first_walkers(world)),
        Err(error) => return Err(error),
    };
    // Cut the log back to its step.
    let log = File::open_or_create_parallel(world, directory.join("walk.h5"))?;
    if log.contains("spread")? {
        log.truncate("spread", step)?;
    }

    let (sums, mut checkpoint) = (Channel::<i64>::new(world)?, None);
    while step < steps {
        walkers.iter_mut().for_each(Walker::advance);
        step += 1;
        let squares = walkers.iter().map(|walker| walker.position.pow(2)).sum();
        log.append("spread", sums.reduce([squares], Operation::Sum, 0)?)?;

        if step % STEPS_PER_CHECKPOINT == 0 || step == steps {
            // The log goes first, so that it is never behind the checkpoint.
            log.flush()?;
            let file = File::options().background().create_parallel(world, &checkpoint_path)?;
            file.write("walkers", &walkers)?;
            file.write_attribute("walkers", "step", &step)?;
            checkpoint = Some(file.close_in_background()?);
        } else if let Some(checkpoint) = &checkpoint {
            checkpoint.is_complete()?;
        }
    }
    checkpoint.map_or(Ok(()), |checkpoint| checkpoint.wait())?;
    log.close()
}

fn first_walkers(world: &impl Communicator) -> Vec<Walker> {
    let start = |rank: i32| WALKERS * rank as u64 / world.size() as u64;
    let ids = start(world.rank())..start(world.rank() + 1);
    ids.map(|id| Walker { random: id, position: 0 }).collect()
}

impl Walker {
    fn advance(&mut self) {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.position += if self.random >> 63 == 0 { -1 } else { 1 };
    }
}

fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().unwrap();
    std::fs::create_dir_all("target/demo")?;
    run(&universe.world(), Path::new("target/demo"), 10_000)?;
    if universe.world().rank() == 0 {
        println!("10000 steps are in target/demo/walk.h5; remove walkers.h5 there to start again");
    }
    Ok(())
}
