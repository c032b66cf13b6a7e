//! Dropping, forgetting, panicking, and the end of MPI.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use h5mpi::Operation::Sum;
use h5mpi::{Channel, Epoch, ErrorKind, H5MpiType, Window};
use h5mpi_suite::*;
use mpi::topology::Color;
use mpi::traits::*;

use crate::{apart, over_network};

#[test]
fn dropping_is_not_collective_and_a_window_may_outlive_mpi() {
    #[derive(H5MpiType)]
    struct Counted {
        value: i32,
        #[h5mpi(skip)]
        _owner: Rc<()>,
    }
    for job in [Job::new(3), apart(3)] {
        let job = job.run(|| {
            let (universe, owner) = (mpi::initialize().unwrap(), Rc::new(()));
            let world = universe.world();
            let record = |value| [Counted { value, _owner: owner.clone() }];
            std::mem::forget(Window::new(&world, [0u8]).unwrap());
            let mut window = Window::new(&world, record(10)).unwrap();
            window.fence(|epoch| epoch.accumulate((1, 0..1), record(1), Sum)).unwrap();
            let window = (world.rank() == 1).then_some(window);
            world.barrier();
            drop(universe);
            if let Some(mut window) = window {
                assert_eq!((window[0].value, Rc::strong_count(&owner)), (13, 2));
                assert_error!(window.fence(|_| Ok(())), "MPI has ended");
            }
            assert_eq!(Rc::strong_count(&owner), 1);
        });
        job.succeeded();
    }
}

#[test]
fn a_fence_fails_if_a_rank_has_dropped_the_window_or_ended() {
    for job in [Job::new(3), over_network(3)] {
        let job = job.run(|| {
            let universe = mpi::initialize().unwrap();
            let world = universe.world();
            let refuses = |window: &mut Window<i32>, absent| {
                for _ in 0..2 {
                    let error = assert_error!(window.fence(|epoch| epoch.put((absent, 0..1), [1])));
                    assert_eq!((error.kind(), error.rank()), (ErrorKind::Deadlock, Some(absent)));
                }
            };
            for absent in 0..3 {
                let mut window = Window::new(&world, [0]).unwrap();
                window.fence(|epoch| epoch.accumulate((0, 0..1), [1], Sum)).unwrap();
                if (absent, world.rank()) == (0, 1) {
                    // Rank 2 waits long for this one, while rank 0 is already making the next window.
                    std::thread::sleep(std::time::Duration::from_millis(400));
                }
                if world.rank() != absent {
                    refuses(&mut window, absent);
                }
            }
            let mut window = Window::new(&world, [0]).unwrap();
            if world.rank() != 1 {
                refuses(&mut window, 1);
            }
            std::mem::forget(window);
        });
        job.succeeded();
    }
}

#[test]
fn halves_of_a_job_have_windows_of_their_own() {
    for job in [Job::new(4), apart(4), over_network(4)] {
        let job = job.on_world(|world| {
            let half = world.split_by_color(Color::with_value(world.rank() / 2)).unwrap();
            for _ in 0..5 {
                let mut window = Window::new(&half, [0]).unwrap();
                let add = |epoch: &mut Epoch<'_, '_, _, _>| {
                    epoch.accumulate((0, 0..1), [world.rank()], Sum)
                };
                window.fence(|epoch| epoch.lock(0, add)).unwrap();
                assert_eq!(window[0], [1, 0, 5, 0][world.rank() as usize]);
            }
        });
        job.succeeded();
    }
}

#[test]
fn a_panic_in_a_fence_ends_the_job_even_if_it_is_caught() {
    for job in [Job::new(2), apart(2)] {
        let job = job.run(|| {
            let universe = mpi::initialize().unwrap();
            let rank = universe.world().rank();
            let mut window = Window::new(&universe.world(), [0u8]).unwrap();
            let fence = || window.fence(|_| if rank == 1 { panic!("on purpose") } else { Ok(()) });
            let _ = catch_unwind(AssertUnwindSafe(fence));
            println!("survived");
        });
        job.failed().inspect(|output| assert!(!output.contains("survived")));
    }
}

/// The sender waits for the receiver, who is already in the fence.
#[test]
fn a_fence_serves_a_scope() {
    const LEN: usize = 4 << 20;
    for job in [Job::new(2), apart(2)] {
        let job = job.on_world(|world| {
            let channel = Channel::<u8>::new(world).unwrap();
            let mut window = Window::new(world, [0]).unwrap();
            let done = channel.scope(|scope| {
                if world.rank() == 0 {
                    channel.send(vec![7; LEN], 1)?;
                    return window.fence(|_| Ok(()));
                }
                let receive = scope.receive(0)?;
                window.fence(|_| Ok(()))?;
                receive.wait().map(|(bytes, _)| assert!(bytes == vec![7; LEN]))
            });
            done.unwrap();
        });
        job.succeeded();
    }
}
