//! Whether ten times the input takes ten times as long.
//!
//! The baseline is h5mpi itself, ten times over on a tenth of the input. A ratio of 1 is linear.

use std::path::{Path, PathBuf};

use h5mpi::{Block, Blocks, Channel, Decomposition, File, Grid, RecordFile};
use h5mpi_suite::bench::{self, Bench, Timer};
use h5mpi_suite::shapes::{Cell, Particle, Sample};
use mpi::traits::*;

fn main() {
    bench::main(&[
        ("growth-redistribute", redistribute),
        ("growth-table", table),
        ("growth-record-file", record_file),
        ("growth-grid", grid),
        ("growth-blocks", blocks),
    ]);
}

/// `make` gives an input of some size, and `work` uses it and a new file.
fn compare<I>(
    bench: &Bench,
    (shape, size): (&str, usize),
    make: impl Fn(usize) -> I,
    work: impl Fn(&I, &Path),
) {
    for row in bench.rows(shape, [size]) {
        let paths = Vec::from_iter((0..10).map(|index| bench.path(&format!("growth-{index}"))));
        let time = |timer: &mut Timer, input: &I, paths: &[PathBuf]| {
            timer.once(|| paths.iter().for_each(|path| work(input, path)));
            paths.iter().for_each(|path| bench.remove(path));
        };
        let (tenth, whole) = (make(size / 10), make(size));
        row.compare(
            "ten-tenths",
            |timer| time(timer, &tenth, &paths),
            |timer| time(timer, &whole, &paths[..1]),
        );
    }
}

fn particles(len: usize) -> Vec<Particle> {
    Particle::samples(0..len / 2)
}

fn redistribute(bench: &Bench) {
    let channel = Channel::<Particle>::new(bench.world()).unwrap();
    compare(bench, ("particle", 10_000_000), particles, |mine, _| {
        let moved = channel.redistribute(mine, |particle| (particle.id & 1) as i32).unwrap();
        assert_eq!(moved.len(), mine.len());
    });
}

fn table(bench: &Bench) {
    compare(bench, ("particle", 10_000_000), particles, |mine, path| {
        let file = File::create_parallel(bench.world(), path).unwrap();
        file.write("table", mine).unwrap();
        assert!(file.read::<Particle>("table").unwrap() == *mine);
        file.close().unwrap();
    });
}

fn record_file(bench: &Bench) {
    compare(bench, ("particle", 10_000_000), particles, |mine, path| {
        let file = RecordFile::create_parallel(bench.world(), path).unwrap();
        file.append(mine).unwrap();
        assert!(file.read().unwrap() == *mine);
        file.close().unwrap();
    });
}

fn grid(bench: &Bench) {
    let make = |cells: usize| {
        let cut = Decomposition::new(bench.world(), [cells / 40_000, 200, 200]).unwrap();
        Grid::from_fn(&cut, [1; 3], |[x, y, z]| Cell::sample(x + y + z)).unwrap()
    };
    compare(bench, ("cell", 10_000_000), make, |grid, path| {
        let file = File::create_parallel(bench.world(), path).unwrap();
        file.write_grid("grid", grid).unwrap();
        file.close().unwrap();
    });
}

fn blocks(bench: &Bench) {
    let make = |count: usize| {
        let block = |id| Block::from_fn(id, [3; 3], [0; 3], |_| Cell::sample(id as usize)).unwrap();
        Blocks::from_iter((bench.world().rank() as u64..count as u64).step_by(2).map(block))
    };
    compare(bench, ("cell", 100_000), make, |mine, path| {
        let file = File::create_parallel(bench.world(), path).unwrap();
        file.write_blocks("blocks", mine).unwrap();
        let read: Blocks<Cell, 3> = file.read_blocks("blocks").unwrap();
        assert_eq!(read.len(), mine.len());
        file.close().unwrap();
    });
}
