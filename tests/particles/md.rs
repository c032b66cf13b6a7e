//! The `md` example.

#[allow(dead_code)]
#[path = "../../examples/md/simulation.rs"]
mod simulation;

use std::time::Duration;

use h5mpi_suite::*;
use mpi::topology::Color;
use mpi::traits::*;
use simulation::{Config, Thermostat};

/// One job takes the run through 1 to 8 ranks, each from the checkpoint of the last.
#[test]
fn forces_equal_a_sum_over_all_pairs_on_1_to_8_ranks_and_energy_is_conserved() {
    let config = Config {
        title: "a relay".into(),
        directory: scratch(),
        atoms_per_side: 5,
        time_step: 0.004,
        thermostat: Thermostat::Off,
    };
    let outcome = Job::new(8).timeout(Duration::from_secs(300)).on_world(|world| {
        for size in 1..=8 {
            let some =
                world.split_by_color(Color::with_value((world.rank() < size).into())).unwrap();
            if world.rank() < size {
                assert_eq!(simulation::run(&some, &config, 14).unwrap(), 14 * size as usize);
            }
            if world.rank() == 0 {
                std::fs::copy(scratch().join("md.h5"), scratch().join(format!("{size}.h5")))
                    .unwrap();
            }
            world.barrier();
        }
    });
    outcome.succeeded();
    python(
        "
import sys, h5py, numpy as np
directory, side, cutoff = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
for size in range(1, 9):
    with h5py.File(f'{directory}/{size}.h5') as file:
        atoms = file['atoms'][:]
        assert file['config'].attrs['title'] == 'a relay'
    assert sorted(atoms['id']) == list(range(125))
    apart = atoms['pos'][:, None] - atoms['pos'][None]
    apart -= side * np.round(apart / side)
    r2 = (apart ** 2).sum(axis=2) + np.diag(np.full(125, np.inf))
    push = np.where(r2 < cutoff ** 2, 48 * r2 ** -7 - 24 * r2 ** -4, 0)
    forces = (push[..., None] * apart).sum(axis=1)
    assert abs(forces).max() > 1 and np.allclose(atoms['force'], forces, rtol=0, atol=1e-9), size
with h5py.File(f'{directory}/md-log.h5') as file:
    energy = file['energy'][:]
total = energy['kinetic'] + energy['potential']
assert len(total) == 112 and np.ptp(total) < 0.01 * np.ptp(energy['kinetic']), np.ptp(total)
with h5py.File(f'{directory}/md.vtkhdf') as file:
    assert len(file['VTKHDF/Steps/Values']) == 10 and file['VTKHDF/Points'].shape == (1250, 3)
",
        &[&scratch(), &config.side().to_string(), &simulation::CUTOFF.to_string()],
    );
}
