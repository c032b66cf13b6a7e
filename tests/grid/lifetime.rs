//! Dropping, forgetting and outliving.

use std::rc::Rc;
use std::time::Duration;

use h5mpi::{Decomposition, ErrorKind, Grid, H5MpiType};
use h5mpi_suite::*;
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::{assert_ghosts, faces, numbered, ring};

#[test]
fn grids_are_dropped_in_any_order_and_outlive_mpi() {
    // Each rank has a neighbour on another node, and two have one on their own.
    let job = Job::new(3).run(|| {
        let universe = mpi::initialize().unwrap();
        let (world, rank) = (universe.world(), universe.world().rank());
        let ring = ring(&world, 2);
        let mut grids = vec![numbered(&ring, 0), numbered(&ring, 100), numbered(&ring, 200)];
        let mut grid = grids.pop().unwrap();
        let mut halo = faces(&grid);
        grids.remove(rank as usize % 2);
        halo.exchange(&mut grid).unwrap();
        let mut late = faces(&grid);
        let flight = late.start(&mut grid).unwrap();
        drop(universe);

        assert_error!(flight.finish(), "MPI has ended");
        assert_ghosts(&grid, 200);
        assert_error!(halo.exchange(&mut grid), "MPI has ended");
        assert_error!(Grid::<u8, 2>::new(&ring, [0, 0]), "MPI has ended");
        grid.as_mut_slice().fill(1);
    });
    job.succeeded();
}

#[test]
fn halos_respect_the_thread_level() {
    for level in [Threading::Funneled, Threading::Multiple] {
        let job = Job::new(3).run(|| {
            let (universe, granted) = h5mpi::mpi::initialize_with_threading(level).unwrap();
            let ring = ring(&universe.world(), 2);
            let mut grids = [numbered(&ring, 0), numbered(&ring, 100)];
            let mut halos = grids.each_ref().map(faces);
            std::thread::scope(|scope| {
                let pairs = halos.iter_mut().zip(&mut grids);
                for flight in Vec::from_iter(pairs.map(|(halo, grid)| halo.start(grid).unwrap())) {
                    scope.spawn(move || match granted {
                        Threading::Multiple => flight.finish().unwrap(),
                        _ => drop(assert_error!(flight.finish(), "thread level Funneled")),
                    });
                }
            });
            if granted != Threading::Multiple {
                let mut halo = faces(&grids[0]);
                if universe.world().rank() == 0 {
                    let refused = || assert_error!(halo.exchange(&mut grids[0]), "thread level");
                    std::thread::scope(|scope| drop(scope.spawn(refused)));
                }
                // Had rank 0 been let try again, it would be one exchange behind for good.
                assert_error!(halo.exchange(&mut grids[0]));
                for grid in &mut grids {
                    faces(grid).exchange(grid).unwrap();
                }
            }
            assert_ghosts(&grids[0], 0);
            assert_ghosts(&grids[1], 100);
        });
        job.succeeded();
    }
}

#[test]
fn a_forgotten_exchange_has_sent_a_copy() {
    on_ranks([2], |world| {
        for ranks_per_node in [1, 2] {
            let mut grid = numbered(&ring(world, ranks_per_node), 0);
            let mut halo = faces(&grid);
            if world.rank() == 0 {
                std::mem::forget(halo.start(&mut grid).unwrap());
                grid.as_mut_slice().fill(77);
                assert_error!(halo.exchange(&mut grid), "never finished");
                drop((halo, grid));
                world.barrier();
            } else {
                let flight = halo.start(&mut grid).unwrap();
                world.barrier();
                flight.finish().unwrap();
                assert_ghosts(&grid, 0);
            }
        }
    });
}

#[test]
fn a_rank_that_gives_up_stops_the_others_on_any_route() {
    on_ranks([4], |world| {
        // The longer lines are past the size that MPI sends unasked.
        for (ranks_per_node, len) in [(1, 32), (1, 40_000), (2, 40_000), (4, 32)] {
            let ring = Decomposition::builder([16, len]).ranks([4, 1]).periodic([true, false]);
            let ring = ring.ranks_per_node(ranks_per_node).build(world).unwrap();
            for way in ["between exchanges", "in flight", "after forgetting one"] {
                let mut grid = numbered(&ring, 0);
                let mut halo = faces(&grid);
                halo.exchange(&mut grid).unwrap();
                match (world.rank(), way) {
                    (0, "between exchanges") => {}
                    (0, "in flight") => drop(halo.start(&mut grid).unwrap()),
                    (0, _) => std::mem::forget(halo.start(&mut grid).unwrap()),
                    _ => {
                        let steps = (0..4).try_for_each(|_| halo.exchange(&mut grid));
                        let error = assert_error!(steps, "has dropped its plan");
                        assert_eq!(error.kind(), ErrorKind::Deadlock);
                    }
                }
            }
        }
    });
}

#[test]
fn a_rank_that_ends_with_its_halo_stops_the_others() {
    let body = |world: &SimpleCommunicator| {
        // Rank 1 waits for it in shared memory, with its cells lent, and rank 2 for a message.
        let mut grid = numbered(&ring(world, 2), 0);
        let mut halo = faces(&grid);
        halo.exchange(&mut grid).unwrap();
        if world.rank() > 0 {
            let error = assert_error!(halo.exchange(&mut grid), "has ended");
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Deadlock, Some(0)));
            assert_ghosts(&grid, 0);
        }
        std::mem::forget(halo);
    };
    Job::new(3).run(|| body(&h5mpi::mpi::initialize().unwrap().world())).succeeded();
    Job::new(3).run(|| body(&mpi::initialize().unwrap().world())).succeeded();
}

#[test]
fn a_panic_during_an_exchange_ends_the_job() {
    let job = Job::new(2).timeout(Duration::from_secs(30)).run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let mut grid = numbered(&ring(&universe.world(), 1), 0);
        let mut halo = faces(&grid);
        if universe.world().rank() == 0 {
            let _flight = halo.start(&mut grid).unwrap();
            panic!("in the interior");
        }
        universe.world().barrier();
    });
    job.failed().printed("in the interior");
}

#[test]
fn skipped_fields_stay_with_their_cells() {
    #[derive(H5MpiType, Clone)]
    struct Owning {
        before: u32,
        #[h5mpi(skip)]
        owner: Rc<i32>,
        after: f64,
    }
    on_ranks([1, 3], |world| {
        let (rank, size) = (world.rank(), world.size());
        let owner = Rc::new(rank);
        let cell = Owning { before: rank as u32, owner: owner.clone(), after: 0.5 };
        let mut grid = Grid::filled(&ring(world, 2), [1, 0], cell).unwrap();
        let mut halo = faces(&grid);
        halo.exchange(&mut grid).unwrap();
        assert_eq!(grid[[4, 31]].before as i32, (rank + 1) % size);
        halo.add_to_owners(&mut grid).unwrap();
        assert_eq!((grid[[0, 5]].before as i32, grid[[0, 5]].after), (2 * rank, 1.0));
        assert!(grid.as_slice().iter().all(|cell| Rc::ptr_eq(&cell.owner, &owner)));
        drop(grid);
        assert_eq!(Rc::strong_count(&owner), 1);
    });
}

#[test]
fn shared_memory_takes_one_mapping_and_is_given_back() {
    on_ranks([4], |world| {
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let cycle = |len| {
            let line = Decomposition::new(world, [len]).unwrap();
            let mut grid = Grid::filled(&line, [1], [world.rank() as u64; 32]).unwrap();
            faces(&grid).exchange(&mut grid).unwrap();
            assert_eq!(grid[[-1]][31], (world.rank() as u64).saturating_sub(1));
        };
        cycle(8);
        let before = mappings();
        // The larger size is moved to huge pages.
        (0..12).for_each(|_| [8, 80_000].into_iter().for_each(cycle));
        assert!(mappings() < before + 10, "{before} mappings grew to {}", mappings());

        let ring = ring(world, 4);
        // MPI's private mappings come and go.
        let shared =
            || std::fs::read_to_string("/proc/self/maps").unwrap().matches(" rw-s ").count();
        let before = shared();
        let _grids = [(); 20].map(|()| numbered(&ring, 0));
        assert!((20..40).contains(&(shared() - before)), "{before} and {}", shared());
    });
}
