//! Handles, memory, threads, many ranks and many fields.

use std::thread;

use h5mpi::Operation::Sum;
use h5mpi::{Decomposition, Grid, GridWindow, Window, fields};
use h5mpi_suite::{shapes::*, *};
use mpi::Threading;
use mpi::traits::*;

use crate::apart;

#[test]
fn handles_are_freed_once_all_ranks_have_dropped_their_window() {
    let job = apart(2).preload(handle_counter()).on_world(|world| {
        let _kept = (world.rank() == 1).then_some(Window::new(world, [0]).unwrap());
        for turn in 0..20 {
            // A column of records with skipped fields takes the most datatypes.
            let records = Skipping::samples(turn..turn + 4);
            let mut window = Window::with_shape(world, [2, 2], records).unwrap();
            let column = window.fence(|epoch| epoch.get((1 - world.rank(), [0..2, 1..2])));
            assert_eq!(column.unwrap(), [turn + 1, turn + 3].map(Skipping::sample));
        }
    });
    job.succeeded().freed_handles(&[("windows", 2), ("datatypes", 5), ("communicators", 8)]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn memory_is_flat_over_100_000_calls() {
    for job in [Job::new(2), apart(2)] {
        let job = job.on_world(|world| {
            let (mut window, other) = (Window::new(world, [0u64]).unwrap(), 1 - world.rank());
            let mut fences = |count| {
                for _ in 0..count {
                    let done = window.fence(|epoch| {
                        epoch.get((other, 0..1))?;
                        (0..1000).try_for_each(|_| epoch.accumulate((other, 0..1), [1], Sum))
                    });
                    done.unwrap();
                }
            };
            fences(2);
            let growth = lasting_growth(|| fences(100));
            assert!(growth < 1 << 20, "{growth} bytes more");
            assert_eq!(window[0], 102_000);
        });
        job.succeeded();
    }
}

#[test]
fn a_fence_respects_the_thread_level() {
    let job = apart(2).run(|| {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
        let mut window = Window::new(&universe.world(), [0]).unwrap();
        let refused = thread::spawn(move || window.fence(|_| Ok(()))).join().unwrap();
        assert_error!(refused, "thread level Funneled");
    });
    job.succeeded();
}

/// The ranks see the windows come in different orders, but must free them in one when MPI ends.
#[test]
fn threads_may_create_windows_at_once() {
    // Open MPI 4 has no windows for threads over TCP.
    let job = apart(2).env("OMPI_MCA_btl", "self,vader").env("OMPI_MCA_osc", "^ucx,pt2pt");
    let job = job.run(|| {
        let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
        let line = || Decomposition::new(&universe.world(), [2]).unwrap();
        let mut grids = [(); 4].map(|()| [(); 4].map(|()| Grid::filled(&line(), [0], 5).unwrap()));
        thread::scope(|scope| {
            for grids in &mut grids {
                scope.spawn(|| {
                    let windows = grids
                        .each_mut()
                        .map(|grid| GridWindow::new(&grid.decomposition().clone(), grid).unwrap());
                    for mut window in windows {
                        let whole = [2].map(|len| 0..len);
                        window.fence(|epoch| epoch.accumulate(whole, [1, 1], Sum)).unwrap();
                        assert_eq!(window.view()[[0]], 7);
                    }
                });
            }
        });
    });
    job.succeeded();
}

#[test]
fn sixteen_ranks_add_to_a_struct_of_500_fields() {
    on_ranks([16], |world| {
        let mut one = Vast::default();
        (one.0, one.300, one.499) = (1, 2, 0.5);
        for ranks_per_node in [16, 4] {
            let line = Decomposition::builder([16]).ranks_per_node(ranks_per_node);
            let line = line.build(world).unwrap();
            let mut grid = Grid::filled(&line, [0], one).unwrap();
            let mut window = GridWindow::new(&line, &mut grid).unwrap();
            let done = window.fence(|epoch| {
                let whole = || [16].map(|len| 0..len);
                epoch.accumulate(whole(), [one; 16], Sum)?;
                epoch.accumulate_fields(whole(), [one; 16], fields!(Vast: 300), Sum)
            });
            done.unwrap();
            let cell = window.view()[[0]];
            assert_eq!((cell.0, cell.1, cell.300, cell.499), (17, 0.0, 66, 8.5));
            let mut all = [Vast::default(); 16];
            window.fence(|epoch| epoch.get_later([16].map(|len| 0..len), &mut all)).unwrap();
            assert!(all.iter().all(|cell| cell.300 == 66));
        }
    });
}
