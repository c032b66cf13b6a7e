//! A cube with ghosts, cut in two along each axis in turn. The size is its side.

use std::path::Path;

use h5mpi::{Block, Decomposition, File, Grid};
use h5mpi_suite::bench::{Bench, Row};
use h5mpi_suite::shapes::{Cell, Sample, Shape};
use hdf5::OpenMode;
use hdf5::dataset::MpioTransferMode::{Collective, Independent};

use crate::baseline::{self, GHOSTS, Mover, interior, select};

#[derive(Clone, Copy, PartialEq)]
enum Baseline {
    /// One call for each line, into a packed dataset.
    Pencils,
    /// One call, into a packed dataset.
    Packed,
    /// One call, into a dataset that stores the padding and so needs no conversion.
    Padded,
}

/// One rank's cells, for each side.
struct Cube<T: Shape> {
    grid: Grid<T, 3>,
    twins: Vec<T::Twin>,
}

/// The rows for these axes. The first axis is the one that is cut by default.
fn rows<'a, T: Shape>(bench: &'a Bench, axes: &[usize]) -> Vec<(Row<'a>, usize)> {
    // The larger cube is cut unevenly.
    let sides = if T::NAME == Cell::NAME { &[96, 131][..] } else { &[96] };
    let of_axis = |&axis: &usize| {
        let shape =
            format!("{}{}", T::NAME, if axes.len() == 1 { "" } else { ["", "/y", "/z"][axis] });
        bench.rows(&shape, sides.to_vec()).into_iter().map(move |row| (row, axis))
    };
    axes.iter().flat_map(of_axis).collect()
}

pub(crate) fn write<T: Shape>(bench: &Bench) {
    for (row, axis) in rows::<T>(bench, &[0, 1, 2]) {
        let cube = Cube::<T>::new(bench, row.size(), axis);
        cube.compare_writes(bench, &row, "pencils", Baseline::Pencils);
        cube.compare_writes(bench, &row, "hyperslab-packed", Baseline::Packed);
        let len = row.size().pow(3) * T::LAYOUT.packed_size();
        baseline::compare_raw(bench, &row, len, |path| cube.write_grid(bench, path));
    }
}

pub(crate) fn write_last_axis<T: Shape>(bench: &Bench) {
    for (row, axis) in rows::<T>(bench, &[2]) {
        let cube = Cube::<T>::new(bench, row.size(), axis);
        cube.compare_writes(bench, &row, "hyperslab-padded", Baseline::Padded);
    }
}

/// Each side reads its own file, which was written with the cut along the same axis or the next.
pub(crate) fn read<T: Shape>(bench: &Bench) {
    let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
    for (row, axis) in rows::<T>(bench, &[0, 1, 2]) {
        let expected = Cube::<T>::new(bench, row.size(), axis);
        for (name, written) in [("hyperslab-packed", axis), ("hyperslab-recut", (axis + 2) % 3)] {
            let cube = Cube::<T>::new(bench, row.size(), written);
            cube.write_twins(bench, &theirs, Baseline::Packed, &Mover::new(Collective));
            cube.write_grid(bench, &ours);

            let parts = expected.grid.decomposition();
            let mut grid = Grid::<T, 3>::new(parts, GHOSTS).unwrap();
            let mut twins = vec![T::Twin::default(); expected.twins.len()];
            let (mover, memory) = (Mover::new(Collective), interior(grid.shape()));
            let their_file = baseline::open(bench, &theirs, OpenMode::Read);
            let our_file = File::open_parallel(bench.world(), &ours).unwrap();
            let mut baseline = || {
                let dataset = their_file.dataset("cells").unwrap();
                let space = dataset.space().unwrap();
                select(&space, parts.share());
                mover.read(&mut twins, &memory, &dataset, &space);
            };
            row.compare(
                name,
                |timer| timer.batch(&mut baseline),
                |timer| timer.batch(|| our_file.read_grid_into("cells", &mut grid).unwrap()),
            );
            assert!(twins == expected.twins && grid.as_slice() == expected.grid.as_slice());
            drop((their_file, our_file));
            bench.remove(&theirs);
            bench.remove(&ours);
        }
    }
}

impl<T: Shape> Cube<T> {
    fn new(bench: &Bench, side: usize, axis: usize) -> Self {
        let ranks = std::array::from_fn(|other| if other == axis { 2 } else { 1 });
        let parts = Decomposition::builder([side; 3]).ranks(ranks).build(bench.world()).unwrap();
        let number = |[i, j, k]: [usize; 3]| (i * side + j) * side + k;
        let grid = Grid::from_fn(&parts, GHOSTS, |position| T::sample(number(position))).unwrap();
        let first = number(parts.share().map(|range| range.start));
        let twins =
            Block::from_fn(0, parts.shape(), GHOSTS, |at| Sample::sample(first + number(at)));
        Self { grid, twins: twins.unwrap().into_vec() }
    }

    fn compare_writes(&self, bench: &Bench, row: &Row, name: &str, how: Baseline) {
        let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
        let mover = Mover::new(if how == Baseline::Pencils { Independent } else { Collective });
        row.compare(
            name,
            |timer| {
                bench.remove(&theirs);
                timer.once(|| self.write_twins(bench, &theirs, how, &mover));
            },
            |timer| {
                bench.remove(&ours);
                timer.once(|| self.write_grid(bench, &ours));
            },
        );
        for path in [theirs, ours] {
            let file = File::open_parallel(bench.world(), &path).unwrap();
            let grid = file.read_grid::<T, 3>("cells", self.grid.decomposition(), GHOSTS).unwrap();
            assert!(grid.as_slice() == self.grid.as_slice());
            drop(file);
            bench.remove(&path);
        }
    }

    fn write_grid(&self, bench: &Bench, path: &Path) {
        let file = File::create_parallel(bench.world(), path).unwrap();
        file.write_grid("cells", &self.grid).unwrap();
        file.close().unwrap();
    }

    fn write_twins(&self, bench: &Bench, path: &Path, how: Baseline, mover: &Mover<T::Twin>) {
        let (parts, file) =
            (self.grid.decomposition(), baseline::open(bench, path, OpenMode::Create));
        let dataset = baseline::create::<T::Twin>(
            &file,
            "cells",
            parts.global_shape(),
            how != Baseline::Padded,
        );
        let (memory, space) = (interior(parts.shape()), dataset.space().unwrap());
        let [planes, lines, along] = parts.share();
        if how == Baseline::Pencils {
            for (i, plane) in (1..).zip(planes) {
                for (j, line) in (1..).zip(lines.clone()) {
                    select(&memory, [i..i + 1, j..j + 1, 1..along.len() + 1]);
                    select(&space, [plane..plane + 1, line..line + 1, along.clone()]);
                    mover.write(&self.twins, &memory, &dataset, &space);
                }
            }
        } else {
            select(&space, [planes, lines, along]);
            mover.write(&self.twins, &memory, &dataset, &space);
        }
        drop(dataset);
        bench.close_durably(file, path, true);
    }
}
