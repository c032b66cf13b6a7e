//! The end of a channel, and of MPI.

use h5mpi::Channel;
use h5mpi::mpi::traits::*;
use h5mpi_suite::{Job, assert_error};

use crate::records::*;

#[test]
fn a_message_that_was_never_received_does_not_reach_a_later_channel() {
    let outcome = watched(2, 1).on_world(|world| {
        for turn in 0..50 {
            let old = Channel::<u8>::new(world).unwrap();
            let old = (world.rank() == 0).then_some(old);
            world.barrier();
            old.into_iter().for_each(|old| old.send([7; 3], 1).unwrap());

            let new = Channel::<bool>::new(world).unwrap();
            let mut incoming = [turn % 2 != 0];
            new.exchange([turn % 2 == 0], 1 - world.rank(), &mut incoming).unwrap();
            assert_eq!(incoming, [turn % 2 == 0]);
        }
    });
    outcome.succeeded().printed("few handles at once, 0 left");
}

#[test]
fn ranks_drop_their_channels_in_any_order_before_or_after_mpi_ends() {
    for per_node in [1, 2] {
        let outcome = watched(2, per_node).run(|| {
            let universe = mpi::initialize().unwrap();
            let (world, outgoing) = (universe.world(), records::<Padded>(1, 100));
            let [early, late, forgotten] = [(); 3].map(|()| open::<Padded>(&world, false));
            if world.rank() == 0 {
                (0..40).for_each(|_| early.send(&outgoing, 1).unwrap());
                drop((early, forgotten));
                world.barrier();
                // The receiver never asks for this one.
                late.scope(|scope| scope.send(&outgoing, 1).map(drop)).unwrap();
                let long = records(0, LONG);
                late.scope(|scope| scope.send(&long, 1).map(drop)).unwrap();
            } else {
                world.barrier();
                (0..40).for_each(|_| check(&early.receive(0).unwrap(), &values(1, 100)));
                std::mem::forget(forgotten);
                drop(universe);
            }
        });
        outcome.succeeded().printed("few handles at once, 0 left");
    }
}

#[test]
fn a_panic_ends_the_job_while_others_wait_in_a_collective_call() {
    let outcome = Job::new(2).run(|| {
        let universe = mpi::initialize().unwrap();
        let channel = Channel::<u8>::new(&universe.world()).unwrap();
        assert_eq!(channel.rank(), 0, "only one rank fails");
        channel.all_gather([1]).unwrap();
    });
    outcome.failed().printed("only one rank fails");
}

#[test]
fn mpi_may_end_inside_a_scope() {
    let outcome = watched(2, 1).run(|| {
        let universe = mpi::initialize().unwrap();
        let (channel, outgoing) = (open::<Noted>(&universe.world(), true), records(0, LONG));
        let result = channel.scope(|scope| {
            scope.send(&outgoing, 1 - channel.rank())?;
            scope.receive(1 - channel.rank())?;
            drop(universe);
            Ok(())
        });
        assert_error!(result, "has ended");
    });
    outcome.succeeded().printed("0 left");
}
