//! Moves charged particles through a periodic box, hands each to the rank that owns its slab, and
//! stores them all in one file: `./dev demo particles -n 4`. Open `target/demo/particles.vtkhdf` in
//! ParaView to watch them.

use h5mpi::mpi::Rank;
use h5mpi::mpi::traits::*;
use h5mpi::{Channel, File, H5MpiType, VtkStep, fields};

const PARTICLES: u64 = 20_000;
const STEPS: u32 = 25;
const TIME_STEP: f64 = 0.01;
const PATH: &str = "target/demo/particles.h5";
const MOVIE: &str = "target/demo/particles.vtkhdf";

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Kind {
    Ion,
    Electron,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Particle {
    kind: Kind,
    pos: [f64; 3],
    mass: f32,
    vel: [f64; 3],
    id: u64,
}

impl Particle {
    /// Multiples of irrational numbers spread the particles evenly, whatever the number of ranks.
    fn new(id: u64) -> Self {
        let spread = |prime: f64| (id as f64 * prime.sqrt()).fract();
        let (kind, mass) =
            if id.is_multiple_of(3) { (Kind::Ion, 16.0) } else { (Kind::Electron, 1.0) };
        let vel = [7.0, 11.0, 13.0].map(|prime| spread(prime) - 0.5);
        Self { kind, pos: [2.0, 3.0, 5.0].map(spread), mass, vel, id }
    }

    /// One step in a uniform electric field along the first axis.
    fn advance(&mut self) {
        let charge = if self.kind == Kind::Ion { 1.0 } else { -1.0 };
        self.vel[0] += charge / f64::from(self.mass) * TIME_STEP;
        for (pos, vel) in self.pos.iter_mut().zip(self.vel) {
            *pos = (*pos + vel * TIME_STEP).rem_euclid(1.0);
        }
    }
}

pub(crate) fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    let owner = |particle: &Particle| ((particle.pos[0] * f64::from(size)) as Rank).min(size - 1);

    let channel = Channel::<Particle>::new(&world)?;
    let ids = (rank as u64..PARTICLES).step_by(size as usize);
    let mut mine = channel.redistribute(Vec::from_iter(ids.map(Particle::new)), owner)?;
    let mut migrated = 0;
    std::fs::create_dir_all("target/demo")?;
    let movie = File::create_parallel(&world, MOVIE)?;
    for step in 1..=STEPS {
        mine.iter_mut().for_each(Particle::advance);
        migrated += mine.iter().filter(|particle| owner(particle) != rank).count();
        mine = channel.redistribute(mine, owner)?;
        if step % 5 == 0 {
            let time = f64::from(step) * TIME_STEP;
            movie.append_vtk(time, VtkStep::points(&mine, fields!(Particle: pos)))?;
        }
    }
    movie.close()?;
    let migrated = Channel::new(&world)?.all_reduce([migrated], h5mpi::Operation::Sum)?[0];

    let file = File::create_parallel(&world, PATH)?;
    file.write("particles", &mine)?;
    file.write_attribute("particles", "time", &(f64::from(STEPS) * TIME_STEP))?;
    file.close()?;

    if rank == 0 {
        let all: Vec<Particle> = File::open(PATH)?.read("particles")?;
        assert!(all.is_sorted_by_key(owner), "the file has the ranks' particles in rank order");
        check(all);
        println!("{}", Particle::LAYOUT);
        println!("{PARTICLES} particles, {STEPS} steps, {size} ranks: {migrated} migrations");
        println!("wrote {PATH}, and read every particle back as one process would have moved it");
    }
    Ok(())
}

/// Each particle must be there once, exactly where it gets to with no MPI and no file.
fn check(mut all: Vec<Particle>) {
    all.sort_by_key(|particle| particle.id);
    let mut expected = Vec::from_iter((0..PARTICLES).map(Particle::new));
    (0..STEPS).for_each(|_| expected.iter_mut().for_each(Particle::advance));
    assert!(all == expected, "the particles in the file differ from those of one process");
}
