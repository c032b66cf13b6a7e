//! A grid as one global array.

use std::fs;

use h5mpi::{Decomposition, Grid, GridView, GridViewMut, RecordFile};
use h5mpi_suite::{shapes::*, *};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

fn row<const D: usize>(position: [usize; D], shape: [usize; D]) -> usize {
    position.iter().zip(shape).fold(0, |row, (at, len)| row * len + at)
}

/// Writes two steps with each axis cut in turn and with the default cuts, and reads them with others.
fn round_trip<const D: usize>(world: &SimpleCommunicator, shape: [usize; D]) {
    let (path, cells) = (scratch().join("grid.bin"), shape.iter().product::<usize>());
    let cut = |axis: usize| {
        let ranks = std::array::from_fn(|each| usize::from(axis < D && each != axis));
        Decomposition::builder(shape).ranks(ranks).build(world).unwrap()
    };
    let step = |cuts: &Decomposition<D>, step: usize| {
        Grid::from_fn(cuts, [1; D], |at| Cell::sample(step * cells + row(at, shape))).unwrap()
    };
    for axis in 0..=D {
        let (ours, others) = (cut(axis), cut((axis + 1) % (D + 1)));
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append_grid(&step(&ours, 0)).unwrap();
        let mut grid = Grid::new(&others, [1; D]).unwrap();
        file.read_grid_into(&mut grid).unwrap();
        assert!(grid.as_slice() == step(&others, 0).as_slice(), "{shape:?} cut along {axis}");

        file.append_grid(&step(&ours, 1)).unwrap();
        file.read_grid_rows_into(cells, &mut grid).unwrap();
        assert!(grid.as_slice() == step(&others, 1).as_slice(), "{shape:?} cut along {axis}");
        assert!(file.read_rows(0..2 * cells).unwrap() == Cell::samples(0..2 * cells));
        file.close().unwrap();
    }
}

#[test]
fn the_file_is_row_major_on_any_decomposition() {
    on_ranks([1, 4], |world| {
        round_trip(world, [3]);
        round_trip(world, [0, 5]);
        round_trip(world, [5, 2, 7]);
        round_trip(world, [2, 3, 1, 5]);
    });
}

#[test]
fn a_slab_may_take_many_rounds() {
    on_ranks([3], |world| round_trip(world, [2, 70_001]));
}

#[test]
fn views_may_lie_anywhere_but_must_cover_the_array() {
    let path = scratch().join("views.bin");
    on_ranks([3], |world| {
        // A tall box beside two short ones, each in Fortran's order.
        let (start, shape) =
            [([0, 0], [4, 1]), ([0, 1], [1, 2]), ([1, 1], [3, 2])][world.rank() as usize];
        let value = |at: usize| (3 * (start[0] + at % shape[0]) + start[1] + at / shape[0]) as u8;
        let cells = Vec::from_iter((0..shape[0] * shape[1]).map(value));
        let view = GridView::column_major(&cells, shape);
        let file = RecordFile::create_parallel(world, &path).unwrap();

        assert_error!(file.append_grid(view.at(start, [5, 3])), "hole", "cell [4, 0]");
        assert_error!(file.append_grid(view.at([0, 0], [4, 3])), "overlap", "3 ranks");
        let differing = [4, 3 + world.rank() as usize];
        assert_error!(file.append_grid(view.at(start, differing)), "disagree", "[4, 4]");
        file.append_grid(view.at(start, [4, 3])).unwrap();

        let mut all = [0; 12];
        file.read_grid_into(GridViewMut::new(&mut all, [4, 3])).unwrap();
        assert_eq!(all, std::array::from_fn(|at| at as u8));
        let too_few = file.read_grid_into(GridViewMut::new(&mut all[..9], [3, 3]));
        assert_error!(too_few, "12 rows", "9 cells");
        file.close().unwrap();

        let mut flags = [false; 12];
        let file = RecordFile::open_parallel(world, &path).unwrap();
        assert_error!(file.read_grid_into(GridViewMut::new(&mut flags, [4, 3])), "cell [0, 2]");
    });
    assert_eq!(fs::read(path).unwrap(), Vec::from_iter(0..12));
}
