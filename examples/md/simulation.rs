//! Velocity Verlet in reduced units, with a list of pairs that is rebuilt when atoms have moved far.

use std::array::from_fn;
use std::collections::HashMap;
use std::path::PathBuf;

use h5mpi::mpi::traits::*;
use h5mpi::{
    Channel, Decomposition, ErrorKind, File, H5MpiType, Operation, ParticleDomain, Result,
};
use h5mpi::{VtkStep, fields};

pub const CUTOFF: f64 = 2.5;
/// Pairs are listed up to so much further, and stay complete until an atom has moved half of it.
const SKIN: f64 = 0.4;
const SPACING: f64 = 1.1;
const STEPS_PER_CHECKPOINT: usize = 50;

#[derive(H5MpiType)]
pub enum Thermostat {
    Off,
    Berendsen { temperature: f64, time: f64 },
}

#[derive(H5MpiType)]
pub struct Config {
    pub title: String,
    pub directory: PathBuf,
    pub atoms_per_side: u64,
    pub time_step: f64,
    pub thermostat: Thermostat,
}

#[derive(H5MpiType)]
pub struct Atom {
    pub id: u64,
    #[h5mpi(units = "sigma")]
    pub pos: [f64; 3],
    pub vel: [f64; 3],
    pub force: [f64; 3],
    /// How far it has gone since the pairs were listed.
    #[h5mpi(skip)]
    moved: [f64; 3],
}

#[derive(H5MpiType, Clone, Copy)]
pub struct Energy {
    pub kinetic: f64,
    pub potential: f64,
}

impl Config {
    pub fn side(&self) -> f64 {
        self.atoms_per_side as f64 * SPACING
    }
}

/// Makes so many more steps, and gives the number of the last.
pub fn run(world: &impl Communicator, config: &Config, steps: usize) -> Result<usize> {
    let path = config.directory.join("md.h5");
    let (first, mut atoms): (usize, _) = match File::open_parallel(world, &path) {
        Ok(file) => (file.read_attribute("atoms", "step")?, file.read("atoms")?),
        Err(error) if error.kind() == ErrorKind::NotFound => (0, crystal(world, config)),
        Err(error) => return Err(error),
    };
    // The log and the movie may have got ahead of the checkpoint.
    let log = File::open_or_create_parallel(world, config.directory.join("md-log.h5"))?;
    if log.contains("energy")? {
        log.truncate("energy", first)?;
    }
    let movie = File::open_or_create_parallel(world, config.directory.join("md.vtkhdf"))?;
    movie.truncate_vtk(first as f64 * config.time_step)?;

    let cells = Decomposition::builder([64; 3]).periodic([true; 3]).build(world)?;
    let mut domain = ParticleDomain::new(&cells, [0.0; 3], [config.side(); 3], fields!(Atom: pos))?;
    let (energies, distances) = (Channel::<Energy>::new(world)?, Channel::<f64>::new(world)?);
    domain.balance(&mut atoms, |_| 1.0)?;
    let mut pairs = Pairs::new(&mut domain, &mut atoms)?;
    pairs.compute_forces(&mut domain, &mut atoms)?;

    let (dt, mut checkpoint) = (config.time_step, None::<h5mpi::Checkpoint>);
    for step in first + 1..=first + steps {
        for atom in &mut atoms {
            atom.vel = add(atom.vel, dt / 2.0, atom.force);
            (atom.pos, atom.moved) = (add(atom.pos, dt, atom.vel), add(atom.moved, dt, atom.vel));
        }
        let furthest = atoms.iter().map(|atom| square(atom.moved)).fold(0.0, f64::max).sqrt();
        if distances.all_reduce([furthest], Operation::Max)?[0] > SKIN / 2.0 {
            pairs = Pairs::new(&mut domain, &mut atoms)?;
        }
        let potential = pairs.compute_forces(&mut domain, &mut atoms)?;
        atoms.iter_mut().for_each(|atom| atom.vel = add(atom.vel, dt / 2.0, atom.force));

        let kinetic = atoms.iter().map(|atom| square(atom.vel) / 2.0).sum();
        let total = energies.all_reduce([Energy { kinetic, potential }], Operation::Sum)?;
        log.append("energy", if world.rank() == 0 { &total[..] } else { &[] })?;
        if let Thermostat::Berendsen { temperature, time } = config.thermostat {
            let now = total[0].kinetic / (1.5 * config.atoms_per_side.pow(3) as f64);
            let scale = (1.0 + dt / time * (temperature / now - 1.0)).sqrt();
            atoms.iter_mut().for_each(|atom| atom.vel = atom.vel.map(|v| v * scale));
        }

        if step % STEPS_PER_CHECKPOINT == 0 || step == first + steps {
            movie.append_vtk(step as f64 * dt, VtkStep::points(&atoms, fields!(Atom: pos)))?;
            movie.flush()?;
            log.flush()?;
            let file = File::options().background().create_parallel(world, &path)?;
            file.write("atoms", &atoms)?;
            file.write_attribute("atoms", "step", &step)?;
            file.write_attributes("config", config)?;
            checkpoint = Some(file.close_in_background()?);
        } else if let Some(checkpoint) = &checkpoint {
            checkpoint.is_complete()?;
        }
    }
    checkpoint.map_or(Ok(()), |checkpoint| checkpoint.wait())?;
    movie.close().and(log.close()).map(|()| first + steps)
}

/// Each rank makes some of the atoms, wherever they are.
fn crystal(world: &impl Communicator, config: &Config) -> Vec<Atom> {
    let side = config.atoms_per_side;
    let atom = |id: u64| Atom {
        id,
        pos: [id / side / side, id / side % side, id % side].map(|cell| cell as f64 * SPACING),
        vel: from_fn(|axis| 1.5 * (((3 * id + axis as u64) as f64).powi(2) * 0.37).sin()),
        force: [0.0; 3],
        moved: [0.0; 3],
    };
    (world.rank() as u64..side.pow(3)).step_by(world.size() as usize).map(atom).collect()
}

/// The ghosts, and the pairs that this rank computes. An index past the atoms is that of a ghost.
struct Pairs {
    ghosts: Vec<Atom>,
    list: Vec<(usize, usize)>,
}

impl Pairs {
    fn new(domain: &mut ParticleDomain<Atom, 3>, atoms: &mut Vec<Atom>) -> Result<Self> {
        domain.migrate(atoms)?;
        atoms.iter_mut().for_each(|atom| atom.moved = [0.0; 3]);
        let ghosts = domain.ghosts(atoms, CUTOFF + SKIN)?;

        let bin = |atom: &Atom| atom.pos.map(|x| (x / (CUTOFF + SKIN)).floor() as i32);
        let (mut bins, mut list) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (index, atom) in atoms.iter().chain(&ghosts).enumerate() {
            bins.entry(bin(atom)).or_default().push((index, atom));
        }
        for (index, atom) in atoms.iter().enumerate() {
            let [x, y, z] = bin(atom);
            let near = (0..27)
                .filter_map(|n| bins.get(&[x + n / 9 - 1, y + n / 3 % 3 - 1, z + n % 3 - 1]));
            for &(other_index, other) in near.flatten() {
                // The rank that owns the atom with the lower id computes the pair.
                if atom.id < other.id
                    && square(add(atom.pos, -1.0, other.pos)) < (CUTOFF + SKIN).powi(2)
                {
                    list.push((index, other_index));
                }
            }
        }
        Ok(Self { ghosts, list })
    }

    /// Gives the potential energy of this rank's pairs.
    fn compute_forces(
        &mut self,
        domain: &mut ParticleDomain<Atom, 3>,
        atoms: &mut [Atom],
    ) -> Result<f64> {
        domain.refresh(atoms, &mut self.ghosts, fields!(Atom: pos))?;
        let (mut all, mut energy) = (Vec::from_iter(atoms.iter_mut().chain(&mut self.ghosts)), 0.0);
        all.iter_mut().for_each(|atom| atom.force = [0.0; 3]);
        for &(a, b) in &self.list {
            let apart = add(all[a].pos, -1.0, all[b].pos);
            if square(apart) < CUTOFF.powi(2) {
                let potential = |r2: f64| 4.0 * (r2.powi(-6) - r2.powi(-3));
                let push = 48.0 * square(apart).powi(-7) - 24.0 * square(apart).powi(-4);
                all[a].force = add(all[a].force, push, apart);
                all[b].force = add(all[b].force, -push, apart);
                energy += potential(square(apart)) - potential(CUTOFF.powi(2));
            }
        }
        domain.add_back(&self.ghosts, atoms, fields!(Atom: force)).map(|()| energy)
    }
}

fn add(a: [f64; 3], scale: f64, b: [f64; 3]) -> [f64; 3] {
    [a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]]
}

fn square([x, y, z]: [f64; 3]) -> f64 {
    x * x + y * y + z * z
}
