//! How cells travel: by which route, in which layout, and at whose pace.

use std::thread::sleep;
use std::time::Duration;

use h5mpi::{Channel, Decomposition, Ghosts, Grid, GridView, GridViewMut, H5MpiType, Halo};
use h5mpi_suite::shapes::{Cell, Sample};
use h5mpi_suite::*;
use mpi::datatype::{MutView, View};
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::{ALLOCATIONS, assert_ghosts, faces, numbered, ring};

/// The messages that one exchange sends, by the count in `shortage.c`.
fn messages(world: &SimpleCommunicator, ring: &Decomposition<2>) -> i32 {
    // SAFETY: the preloaded library has an `int` of this name.
    let sent =
        || unsafe { *libc::dlsym(libc::RTLD_DEFAULT, c"messages_sent".as_ptr()).cast::<i32>() };
    let mut grid = numbered(ring, 0);
    let mut halo = faces(&grid);
    let before = sent();
    halo.exchange(&mut grid).unwrap();
    assert_ghosts(&grid, 0);
    world.barrier();
    sent() - before
}

#[test]
fn messages_go_only_where_memory_is_not_shared() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grid/shortage.c");
    let shim = compile_shared("shortage.so", &[&source]);
    let job = Job::new(4).preload(&shim).env("H5MPI_RANKS_PER_NODE", "2").on_world(|world| {
        assert_eq!([4, 2, 1].map(|limit| messages(world, &ring(world, limit))), [0, 1, 2]);
        let by_default = Decomposition::builder([16, 32]).ranks([4, 1]).periodic([true, false]);
        assert_eq!(messages(world, &by_default.build(world).unwrap()), 1);

        for (name, value) in [("SHORTAGE", "refused"), ("SHORTAGE", "pages"), ("DISK_IS_FULL", "")]
        {
            // SAFETY: no other thread of a rank reads the environment by now.
            unsafe { std::env::set_var(name, value) };
            assert_eq!(messages(world, &ring(world, 4)), 2, "{name} {value}");
            // SAFETY: as above.
            unsafe { std::env::remove_var(name) };
        }
    });
    job.succeeded();
}

#[test]
fn one_plan_serves_swapped_grids_at_any_pace_and_allocates_nothing() {
    on_ranks([1, 2, 4], |world| {
        for ranks_per_node in [1, 2, 4] {
            let ring = ring(world, ranks_per_node);
            let (mut old, mut new) = (numbered(&ring, 0), numbered(&ring, 0));
            let mut own = old.as_slice().to_vec();
            let mut halo = Halo::new(&ring, &old, Ghosts::All).unwrap();
            let before = ALLOCATIONS.get();
            for step in 0..100 {
                let dawdle = |turn| {
                    if world.rank() == 1 && step % 25 == turn {
                        sleep(Duration::from_millis(10));
                    }
                };
                dawdle(0);
                let flight = halo.start(&mut old).unwrap();
                dawdle(1);
                new.positions().for_each(|at| new[at] = flight.interior()[at] + 1);
                flight.finish().unwrap();
                assert_ghosts(&old, step);
                halo.add_to_owners(&mut old).unwrap();
                assert_eq!(old[[0, 0]], 2 * old[[1, 0]] - 2);
                // A neighbour that was still reading would see this.
                old.as_mut_slice().fill(0);
                halo.exchange(GridViewMut::new(&mut own, [6, 32]).with_ghosts([1, 0])).unwrap();
                std::mem::swap(&mut old, &mut new);
            }
            assert_eq!(ALLOCATIONS.get(), before);
        }
    });
}

#[test]
fn clones_are_equal_and_exchange_like_any_grid() {
    on_ranks([2], |world| {
        let mut grid = numbered(&ring(world, 2), 0);
        let (mut halo, mut clone) = (faces(&grid), grid.clone());
        assert_eq!(clone, grid);
        halo.exchange(&mut clone).unwrap();
        assert_ghosts(&clone, 0);
        assert_ne!(clone, grid);

        // This keeps the grid in shared memory, so one rank may do it alone.
        if world.rank() == 0 {
            grid.clone_from(&clone);
            halo.exchange(&mut grid).unwrap();
        } else {
            halo.start(&mut grid).unwrap().finish().unwrap();
        }
        assert_eq!(clone, grid);

        let line =
            |periodic| Decomposition::builder([4]).periodic([periodic]).build_serial().unwrap();
        let grid = |periodic, width| Grid::filled(&line(periodic), [width], 1).unwrap();
        assert!(grid(true, 1) == grid(true, 1) && grid(true, 1) != grid(false, 1));
        let mut wider = grid(true, 2);
        wider.clone_from(&grid(true, 1));
        assert_eq!(wider, grid(true, 1));
    });
}

#[test]
fn waiting_for_a_neighbour_lets_other_messages_through() {
    on_ranks([2], |world| {
        let mut grid = numbered(&ring(world, 2), 0);
        let mut halo = faces(&grid);
        let mut bulk = vec![0u8; 1 << 20];
        if world.rank() == 0 {
            mpi::request::scope(|scope| {
                let request = world.process_at_rank(1).immediate_receive_into(scope, &mut bulk[..]);
                world.barrier();
                halo.exchange(&mut grid).unwrap();
                request.wait();
            });
        } else {
            world.barrier();
            sleep(Duration::from_millis(20));
            world.process_at_rank(0).synchronous_send(&bulk[..]);
            halo.exchange(&mut grid).unwrap();
        }
        assert_ghosts(&grid, 0);
    });
}

#[test]
fn waiting_for_a_neighbour_serves_a_channel() {
    on_ranks([2], |world| {
        let (channel, bulk) = (Channel::<u64>::new(world).unwrap(), vec![7; 1 << 20]);
        for ranks_per_node in [1, 2] {
            let mut grid = numbered(&ring(world, ranks_per_node), 0);
            let mut halo = faces(&grid);
            if world.rank() == 0 {
                channel.send(&bulk, 1).and_then(|()| halo.exchange(&mut grid)).unwrap();
            } else {
                let received = channel.scope(|scope| {
                    let receive = scope.receive(0)?;
                    halo.exchange(&mut grid)?;
                    receive.wait()
                });
                assert!(received.unwrap().0 == bulk);
            }
            assert_ghosts(&grid, 0);
        }
    });
}

#[test]
fn sums_are_the_same_to_the_bit_on_any_route() {
    on_ranks([4], |world| {
        let sums = [(1, 0), (2, 1), (4, 2), (4, 3)].map(|(ranks_per_node, slow)| {
            let torus = Decomposition::builder([2, 64]).ranks([2, 2]).periodic([true; 2]);
            let torus = torus.ranks_per_node(ranks_per_node).build(world).unwrap();
            let mut grid = Grid::<f64, 2>::new(&torus, [1, 20]).unwrap();
            for (index, cell) in grid.as_mut_slice().iter_mut().enumerate() {
                *cell = (index as f64 + f64::from(world.rank()) / 7.0).tan();
            }
            let mut halo = Halo::new(&torus, &grid, Ghosts::All).unwrap();
            sleep(Duration::from_millis(if world.rank() == slow { 20 } else { 0 }));
            halo.add_to_owners(&mut grid).unwrap();
            grid.as_slice().to_vec()
        });
        assert!(sums.iter().all(|sum| *sum == sums[0]));
    });
}

#[test]
fn ranks_may_lay_a_cell_out_differently() {
    macro_rules! exchange {
        ($world:expr, $ranks_per_node:expr, $repr:meta) => {{
            #[derive(H5MpiType, Default)]
            #[$repr]
            struct Cell {
                odd: bool,
                x: u64,
            }
            let cell = |[x, _]: [usize; 2]| Cell { odd: x % 2 == 1, x: x as u64 };
            let mut grid = Grid::from_fn(&ring($world, $ranks_per_node), [1, 0], cell).unwrap();
            faces(&grid).exchange(&mut grid).unwrap();
            [-1, 4].map(|x| (grid[[x, 31]].odd, grid[[x, 31]].x))
        }};
    }
    on_ranks([2], |world| {
        for ranks_per_node in [1, 2] {
            if world.rank() == 0 {
                assert_eq!(exchange!(world, ranks_per_node, repr(C)), [(true, 7), (false, 4)]);
            } else {
                assert_eq!(
                    exchange!(world, ranks_per_node, repr(C, packed)),
                    [(true, 3), (false, 0)]
                );
            }
        }
    });
}

#[test]
fn subarrays_work_in_plain_mpi_calls() {
    on_ranks([1], |world| {
        let plate = Decomposition::new(world, [3, 4]).unwrap();
        let mut grid = Grid::<Cell, 2>::new(&plate, [1, 1]).unwrap();
        let cells = Cell::samples(0..30);
        grid.as_mut_slice().copy_from_slice(&cells);
        let this = world.this_process();
        let picked = |part: h5mpi::Subarray, len| {
            let mut received = vec![Cell::default(); len];
            // SAFETY: each datatype is of an array of 30 cells.
            let sent = unsafe { View::with_count_and_datatype(&cells[..], 1, &part) };
            let status = send_receive_into(&sent, &this, &mut received[..], &this);
            assert_eq!(status.count(Cell::equivalent_datatype()), len as i32);
            received
        };
        let rows = grid.subarray([-1..1, 3..5]).unwrap();
        assert_eq!(picked(rows, 4), [4, 5, 10, 11].map(Cell::sample));
        let columns = GridView::column_major(&cells, [5, 6]).with_ghosts([1, 1]);
        let part = columns.subarray([-1..1, 3..5]).unwrap();
        assert_eq!(picked(part, 4), [20, 21, 25, 26].map(Cell::sample));
        assert_eq!(picked(grid.subarray([1..1, 0..4]).unwrap(), 0), []);

        let ghost = grid.subarray([3..4, -1..0]).unwrap();
        // SAFETY: the datatype was made for this grid.
        let mut into = unsafe { MutView::with_count_and_datatype(grid.as_mut_slice(), 1, &ghost) };
        send_receive_into(&Cell::sample(99), &this, &mut into, &this);
        assert_eq!(grid[[3, -1]], Cell::sample(99));

        assert_error!(grid.subarray([0..5, 0..1]), "[0..5, 0..1]", "[-1..4, -1..5]");
        assert_error!(GridView::from(grid.array()).subarray([0..1, 0..1]), "no gaps");
    });
}
