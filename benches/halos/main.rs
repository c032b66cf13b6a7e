//! Ghost exchange against what a C programmer would write, and stencil loops against a slice.

mod baseline;
mod blocks;
mod indices;
mod stencil;

use std::cell::RefCell;

use baseline::Block;
use h5mpi::{Decomposition, Ghosts, Grid, Halo};
use h5mpi_suite::bench::{self, Bench, Row};
use h5mpi_suite::for_each_shape;
use h5mpi_suite::shapes::{Cell, Shape};

fn main() {
    bench::main(&[
        ("halo", |bench| for_each_shape!(faces(bench, Setting::SHARED))),
        ("halo-remote", |bench| for_each_shape!(faces(bench, Setting::REMOTE))),
        ("halo-changed", |bench| each_axis(bench, Setting::CHANGED)),
        ("halo-slice", |bench| each_axis(bench, Setting { slice: true, ..Setting::CHANGED })),
        ("halo-axis", |bench| each_axis(bench, Setting::SHARED)),
        ("block-halo", blocks::compare),
        ("index-exchange", indices::compare),
        ("stencil", stencil::compare),
    ]);
}

#[derive(Clone, Copy)]
struct Setting {
    ranks_per_node: usize,
    /// Both sides rewrite the cells that they send before every exchange, as a simulation does.
    /// That is timed too, and leaves no stale copy in the neighbour's cache.
    changed: bool,
    /// The array is the user's own, so it is not in shared memory.
    slice: bool,
}

impl Setting {
    const SHARED: Self = Self { ranks_per_node: 2, changed: false, slice: false };
    const CHANGED: Self = Self { changed: true, ..Self::SHARED };
    const REMOTE: Self = Self { ranks_per_node: 1, ..Self::SHARED };
}

/// Exchanges across each of the three axes in turn, as a rank in the middle of a large job does.
fn faces<T: Shape>(bench: &Bench, setting: Setting) {
    let sizes = if ["cell", "particle"].contains(&T::NAME) { &[16, 64, 128][..] } else { &[24] };
    for row in bench.rows(T::NAME, sizes.iter().copied()) {
        compare::<T>(bench, &row, &[0, 1, 2], setting);
    }
}

fn each_axis(bench: &Bench, setting: Setting) {
    for (shape, axes) in
        [("cell", &[0, 1, 2][..]), ("axis-0", &[0]), ("axis-1", &[1]), ("axis-2", &[2])]
    {
        for row in bench.rows(shape, [16, 64, 128]) {
            compare::<Cell>(bench, &row, axes, setting);
        }
    }
}

/// For each axis, two cubes with one ghost all round meet in a ring along it.
fn compare<T: Shape>(bench: &Bench, row: &Row, axes: &[usize], setting: Setting) {
    let (world, side) = (bench.world(), row.size());
    let mut cubes =
        Vec::from_iter(axes.iter().map(|&axis| Cube::<T>::new(bench, side, axis, setting)));
    let blocks = axes.iter().map(|&axis| Block::<T::Twin>::new(world, side, axis));
    let blocks = RefCell::new(Vec::from_iter(blocks));
    let mut against = |name, exchange: fn(&mut Block<T::Twin>)| {
        let step = |block: &mut Block<T::Twin>| {
            if setting.changed {
                baseline::rewrite_faces(&mut block.cells, side, block.axis);
            }
            exchange(block);
        };
        blocks.borrow_mut().iter_mut().for_each(Block::clear_ghosts);
        row.compare(
            name,
            |timer| timer.batch(|| blocks.borrow_mut().iter_mut().for_each(step)),
            |timer| timer.batch(|| cubes.iter_mut().for_each(|cube| cube.step(setting))),
        );
        blocks
            .borrow()
            .iter()
            .for_each(|block| baseline::check(world, &block.cells, side, block.axis));
    };
    if setting.ranks_per_node > 1 && !setting.changed {
        against("subarray", Block::exchange_subarrays);
    }
    against("hand-pack", Block::exchange_packed);
    for cube in &cubes {
        let cells = cube.slice.as_deref().unwrap_or(cube.grid.as_slice());
        baseline::check(world, cells, side, cube.axis);
    }
}

struct Cube<T> {
    grid: Grid<T, 3>,
    slice: Option<Vec<T>>,
    halo: Halo<T, 3>,
    axis: usize,
}

impl<T: Shape> Cube<T> {
    fn new(bench: &Bench, side: usize, axis: usize, setting: Setting) -> Self {
        let ranks = std::array::from_fn(|each| if each == axis { 2 } else { 1 });
        let ring = Decomposition::builder(ranks.map(|count| count * side))
            .ranks(ranks)
            .periodic(ranks.map(|count| count == 2))
            .ranks_per_node(setting.ranks_per_node);
        let ring = ring.build(bench.world()).unwrap();
        let mut grid = Grid::new(&ring, [1; 3]).unwrap();
        baseline::fill(bench.world(), grid.as_mut_slice(), side, axis);
        let slice = setting.slice.then(|| grid.as_slice().to_vec());
        Self { halo: Halo::new(&ring, &grid, Ghosts::Faces).unwrap(), grid, slice, axis }
    }

    fn step(&mut self, setting: Setting) {
        let (side, extent) = (self.grid.shape()[0], self.grid.shape_with_ghosts());
        if setting.changed {
            let cells = self.slice.as_deref_mut().unwrap_or(self.grid.as_mut_slice());
            baseline::rewrite_faces(cells, side, self.axis);
        }
        match &mut self.slice {
            Some(cells) => {
                self.halo.exchange(h5mpi::GridViewMut::new(cells, extent).with_ghosts([1; 3]))
            }
            None => self.halo.exchange(&mut self.grid),
        }
        .unwrap();
    }
}
