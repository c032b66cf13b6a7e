//! Memory, MPI's handles, many ranks and wide cells.

use h5mpi::{Decomposition, Ghosts, Grid, Halo};
use h5mpi_suite::*;
use mpi::traits::*;

use crate::{assert_ghosts, faces, numbered, ring};

#[test]
fn handles_are_freed_as_the_job_goes() {
    let job = Job::new(3).preload(handle_counter()).on_world(|world| {
        let mut kept = None;
        for turn in 0..30 {
            let mut grid = numbered(&ring(world, 2), 0);
            let mut halo = faces(&grid);
            let regions = [[0..4, 3..4], [0..0, 0..1]];
            regions.into_iter().for_each(|region| drop(grid.subarray(region).unwrap()));
            if turn % 2 == 0 {
                halo.exchange(&mut grid).unwrap();
            } else if world.rank() > 0 {
                assert_error!(halo.exchange(&mut grid), "has dropped its plan");
            }
            if turn == 0 && world.rank() == 2 {
                kept = Some(halo);
            }
        }
        std::mem::forget((kept, numbered(&ring(world, 2), 0).subarray([0..1, 0..1]).unwrap()));
    });
    job.succeeded().freed_handles(&[("datatypes", 2), ("communicators", 16)]);
}

#[test]
fn memory_is_flat_over_many_exchanges() {
    on_ranks([2], |world| {
        for ranks_per_node in [1, 2] {
            let mut grid = numbered(&ring(world, ranks_per_node), 0);
            let mut halo = faces(&grid);
            let mut exchanges = |count| (0..count).for_each(|_| halo.exchange(&mut grid).unwrap());
            exchanges(1000);
            let growth = lasting_growth(|| exchanges(50_000));
            assert!(growth < 600 << 10, "{growth} bytes more");
            assert_ghosts(&grid, 0);
        }
    });
}

#[test]
fn sixteen_ranks_exchange_cells_of_500_fields() {
    on_ranks([16], |world| {
        // Four ranks have no cells.
        let torus = Decomposition::builder([3, 4]).ranks([4, 4]).periodic([true; 2]);
        let torus = torus.ranks_per_node(6).build(world).unwrap();
        let mut grid = Grid::<Vast, 2>::new(&torus, [1, 1]).unwrap();
        let [x, y] = grid.to_global([0, 0]);
        (grid[[0, 0]].0, grid[[0, 0]].499) = (x as u8, y as f32);
        let mut halo = Halo::new(&torus, &grid, Ghosts::All).unwrap();
        halo.exchange(&mut grid).unwrap();
        halo.add_to_owners(&mut grid).unwrap();
        if world.rank() < 12 {
            let [own, corner] =
                [[0, 0], [1, -1]].map(|at| (grid[at].0 as isize, grid[at].499 as isize));
            assert_eq!([own, corner], [(9 * x, 9 * y), ((x + 1) % 3, (y + 3) % 4)]);
        }
    });
}
