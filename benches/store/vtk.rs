//! Time steps for ParaView, beside the same numbers as plain columns.

use std::cell::Cell as Counter;

use h5mpi::{Decomposition, File, Grid, Storage, VtkStep, fields};
use h5mpi_suite::bench::{Bench, Timer};
use h5mpi_suite::shapes::{Cell, Particle, Sample};

/// The steps in a file of `vtk-step`.
const STEPS: usize = 4;

/// Writes the data in one way or the other, as this step.
type Write<'a> = &'a dyn Fn(&File, usize) -> h5mpi::Result<()>;

/// Calls `compare` with each row's shape and size, and its columns and its step.
fn each_input(
    bench: &Bench,
    sizes: [&[usize]; 2],
    compare: impl Fn(&h5mpi_suite::bench::Row, Write, Write),
) {
    let columns = Storage::new().columns();
    for row in bench.rows("particle", sizes[0].to_vec()) {
        let own = Particle::samples(0..row.size() / 2);
        compare(
            &row,
            &|file, step| file.write_with(&step.to_string(), &own, &columns),
            &|file, step| {
                file.append_vtk(step as f64, VtkStep::points(&own, fields!(Particle: pos)))
            },
        );
    }
    for row in bench.rows("cell", sizes[1].to_vec()) {
        let cube = Decomposition::new(bench.world(), [row.size(); 3]).unwrap();
        let grid = Grid::from_fn(&cube, [1; 3], |[i, j, k]| Cell::sample(i + j + k)).unwrap();
        compare(
            &row,
            &|file, step| file.write_grid_with(&step.to_string(), &grid, &columns),
            &|file, step| file.append_vtk(step as f64, VtkStep::grid(&grid)),
        );
    }
}

/// A new file of a few steps, until it is in storage.
pub(crate) fn step(bench: &Bench) {
    let path = bench.path("steps.vtkhdf");
    let time = |timer: &mut Timer, write: Write| {
        timer.once(|| {
            let file = File::create_parallel(bench.world(), &path).unwrap();
            (0..STEPS).for_each(|step| write(&file, step).unwrap());
            file.close().unwrap();
        });
        bench.remove(&path);
    };
    each_input(bench, [&[1 << 10, 1 << 19], &[16, 80]], |row, columns, step| {
        row.compare("columns", |timer| time(timer, columns), |timer| time(timer, step));
    });
}

/// A small step after a thousand others, beside one of the first few.
pub(crate) fn late_step(bench: &Bench) {
    each_input(bench, [&[1 << 8], &[8]], |row, _, step| {
        let [early, late] = [("early", 1), ("late", 1000)].map(|(name, steps)| {
            let file = File::create_parallel(bench.world(), bench.path(name)).unwrap();
            (0..steps).for_each(|index| step(&file, index).unwrap());
            (file, Counter::new(steps))
        });
        let time = |timer: &mut Timer, (file, next): &(File, Counter<usize>)| {
            timer.once(|| step(file, next.replace(next.get() + 1)).unwrap());
        };
        row.compare("early-step", |timer| time(timer, &early), |timer| time(timer, &late));
        [early, late].into_iter().for_each(|(file, _)| file.discard().unwrap());
    });
}
