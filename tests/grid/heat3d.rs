#[path = "../../examples/heat3d/simulation.rs"]
mod simulation;

use std::process::Command;

use clap::Parser;
use h5mpi_suite::*;
use mpi::traits::*;

#[test]
fn the_checkpoint_depends_on_neither_ranks_nor_restarts() {
    let path = |name: &str| scratch().join(format!("new/{name}.h5"));
    on_ranks(1..=4, |world| {
        let simulate = |name: &str, more: &[&str]| {
            let path = path(name);
            let words = ["heat3d", "--size", "5", "--checkpoint", path.to_str().unwrap()];
            simulation::run(world, &Parser::parse_from([&words, more].concat())).unwrap();
        };
        simulate(&world.size().to_string(), &["--steps", "24"]);
        // Without `--restart`, the checkpoint of an earlier run counts for nothing.
        simulate("again", &["--steps", "24"]);
        // Each job takes over from the one before.
        let steps = (6 * world.size()).to_string();
        simulate("relay", &["--steps", &steps, "--restart"][..world.size().min(2) as usize + 1]);
    });
    for name in ["2", "3", "4", "again", "relay"] {
        assert_eq!(run(Command::new("h5diff").arg(path("1")).arg(path(name))), "");
    }
    python(
        "
        cells = h5py.File('new/relay.h5')['cells']
        assert cells['temperature'].shape == (20, 10, 5) and cells.attrs['step'] == 24
        cells = {name: column[...] for name, column in cells.items()}
        assert h5py.File('new/relay.vtkhdf')['VTKHDF/Steps'].attrs['NSteps'] == 5
        heater = cells['material'] == 3
        conductivity, temperature = np.pad(cells['conductivity'], 1), np.pad(100.0 * heater, 1)
        for _ in range(24):
            inflow = sum(
                np.minimum(conductivity, np.roll(conductivity, by, axis))
                * (np.roll(temperature, by, axis) - temperature)
                for axis in range(3) for by in (1, -1))
            temperature += 0.16 * inflow * np.pad(~heater, 1)
        assert temperature.sum() > 110 * heater.sum() > 0
        assert np.allclose(cells['temperature'], temperature[1:-1, 1:-1, 1:-1], rtol=1e-12)
        ",
        &[],
    );
}
