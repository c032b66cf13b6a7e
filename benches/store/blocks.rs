//! Blocks with ghosts, dealt to the two ranks in turn. The size is their number.
//!
//! The baseline needs the shapes of all blocks on both ranks, and is given them for nothing.

use std::ops::RangeInclusive;
use std::path::Path;

use h5mpi::{Block, Blocks, File};
use h5mpi_suite::bench::{Bench, Row};
use h5mpi_suite::sample_values;
use h5mpi_suite::shapes::{Cell, Sample, Shape};
use hdf5::OpenMode;
use hdf5::dataset::MpioTransferMode::Independent;
use mpi::traits::*;

use crate::baseline::{self, GHOSTS, Mover, interior};

struct Mesh<T: Shape> {
    /// Of all blocks, by id.
    shapes: Vec<[usize; 3]>,
    blocks: Blocks<T, 3>,
    twins: Blocks<T::Twin, 3>,
    mover: Mover<T::Twin>,
}

/// Each row, and the lengths that the sides of its blocks have.
fn rows<'a, T: Shape>(bench: &'a Bench) -> Vec<(Row<'a>, RangeInclusive<usize>)> {
    let is_cell = T::NAME == Cell::NAME;
    let usual = bench.rows(T::NAME, [if is_cell { 2000 } else { 200 }]);
    let tiny = bench.rows("cell/tiny", is_cell.then_some(10_000));
    usual
        .into_iter()
        .map(|row| (row, 4..=24))
        .chain(tiny.into_iter().map(|row| (row, 2..=4)))
        .collect()
}

pub(crate) fn write<T: Shape>(bench: &Bench) {
    let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
    for (row, sides) in rows::<T>(bench) {
        let mesh = Mesh::<T>::new(bench, row.size(), sides);
        row.compare(
            "dataset-per-block",
            |timer| {
                bench.remove(&theirs);
                timer.once(|| mesh.write_twins(bench, &theirs));
            },
            |timer| {
                bench.remove(&ours);
                timer.once(|| mesh.write_blocks(bench, &ours));
            },
        );
        assert!(mesh.read_twins(&baseline::open(bench, &theirs, OpenMode::Read)) == mesh.twins);
        assert!(
            mesh.read_blocks(&File::open_parallel(bench.world(), &ours).unwrap()) == mesh.blocks
        );
        bench.remove(&theirs);
        bench.remove(&ours);
        let cells: usize = mesh.shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
        let len = cells * T::LAYOUT.packed_size();
        baseline::compare_raw(bench, &row, len, |path| mesh.write_blocks(bench, path));
    }
}

/// Each rank reads the blocks that it wrote, into new memory.
pub(crate) fn read<T: Shape>(bench: &Bench) {
    let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
    for (row, sides) in rows::<T>(bench) {
        let mesh = Mesh::<T>::new(bench, row.size(), sides);
        mesh.write_twins(bench, &theirs);
        mesh.write_blocks(bench, &ours);
        let their_file = baseline::open(bench, &theirs, OpenMode::Read);
        let our_file = File::open_parallel(bench.world(), &ours).unwrap();
        row.compare(
            "dataset-per-block",
            |timer| assert!(timer.once(|| mesh.read_twins(&their_file)) == mesh.twins),
            |timer| assert!(timer.once(|| mesh.read_blocks(&our_file)) == mesh.blocks),
        );
        drop((their_file, our_file));
        bench.remove(&theirs);
        bench.remove(&ours);
    }
}

fn own_blocks<T: Sample>(bench: &Bench, shapes: &[[usize; 3]]) -> Blocks<T, 3> {
    let block = |id: usize| {
        let cell = |[i, j, k]: [usize; 3]| T::sample(id + 1000 * i + 30 * j + k);
        Block::from_fn(id as u64, shapes[id], GHOSTS, cell).unwrap()
    };
    (bench.world().rank() as usize..shapes.len()).step_by(2).map(block).collect()
}

impl<T: Shape> Mesh<T> {
    fn new(bench: &Bench, count: usize, sides: RangeInclusive<usize>) -> Self {
        let shapes = sample_values(count, [sides.clone(), sides.clone(), sides]);
        let (blocks, twins) = (own_blocks(bench, &shapes), own_blocks(bench, &shapes));
        Self { shapes, blocks, twins, mover: Mover::new(Independent) }
    }

    fn write_blocks(&self, bench: &Bench, path: &Path) {
        let file = File::create_parallel(bench.world(), path).unwrap();
        file.write_blocks("mesh", &self.blocks).unwrap();
        file.close().unwrap();
    }

    fn read_blocks(&self, file: &File) -> Blocks<T, 3> {
        file.read_blocks_by_id("mesh", self.blocks.iter().map(Block::id)).unwrap()
    }

    /// The ranks create all datasets together, and then each fills its own without waiting.
    fn write_twins(&self, bench: &Bench, path: &Path) {
        let file = baseline::open(bench, path, OpenMode::Create);
        let create = |(id, &shape): (usize, _)| {
            baseline::create::<T::Twin>(&file, &id.to_string(), shape, true)
        };
        let datasets: Vec<_> = self.shapes.iter().enumerate().map(create).collect();
        for block in &self.twins {
            let dataset = &datasets[block.id() as usize];
            self.mover.write(
                block.as_slice(),
                &interior(block.shape()),
                dataset,
                &dataset.space().unwrap(),
            );
        }
        drop(datasets);
        bench.close_durably(file, path, true);
    }

    fn read_twins(&self, file: &hdf5::File) -> Blocks<T::Twin, 3> {
        let read = |id: u64| {
            let dataset = file.dataset(&id.to_string()).unwrap();
            let space = dataset.space().unwrap();
            let shape = space.shape().try_into().unwrap();
            let mut block = Block::new(id, shape, GHOSTS).unwrap();
            self.mover.read(block.as_mut_slice(), &interior(shape), &dataset, &space);
            block
        };
        self.twins.iter().map(Block::id).map(read).collect()
    }
}
