//! Decompositions, grids, halos and irregular exchange.

mod bad_input;
mod block_halo;
mod decomposition;
mod exchange;
mod heat3d;
mod indexing;
mod lifetime;
mod reference;
mod resources;
mod transport;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use h5mpi::{Decomposition, Ghosts, Grid, H5MpiType, Halo};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// A periodic cylinder, 4 by 32 cells a rank: its lines are long enough to be read in place.
fn ring(world: &SimpleCommunicator, ranks_per_node: usize) -> Decomposition<2> {
    let ring = Decomposition::builder([4 * world.size() as usize, 32]).ranks([0, 1]);
    ring.periodic([true, false]).ranks_per_node(ranks_per_node).build(world).unwrap()
}

/// Each cell holds `base` plus its global position along the ring.
fn numbered(ring: &Decomposition<2>, base: u64) -> Grid<u64, 2> {
    Grid::from_fn(ring, [1, 0], |[x, _]| base + x as u64).unwrap()
}

fn faces<T: H5MpiType, const D: usize>(grid: &Grid<T, D>) -> Halo<T, D> {
    Halo::new(grid.decomposition(), grid, Ghosts::Faces).unwrap()
}

#[track_caller]
fn assert_ghosts(grid: &Grid<u64, 2>, base: u64) {
    let len = grid.decomposition().global_shape()[0] as isize;
    for x in [-1, 4] {
        let mirrored = grid.to_global([x, 0])[0].rem_euclid(len);
        assert_eq!(grid.to_local(grid.to_global([x, 0])), [x, 0]);
        assert_eq!(grid.line([x, 0]), [base + mirrored as u64; 32]);
    }
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn compile_fail_cells_in_flight_fields_and_dimensions() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/grid/ui/*.rs");
}
