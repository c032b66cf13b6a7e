//! Receives that could never end because their senders have, and long ones that do.

use std::thread::sleep;
use std::time::Duration;

use h5mpi::mpi::topology::Color;
use h5mpi::mpi::traits::*;
use h5mpi::{Channel, ErrorKind, Origin};
use h5mpi_suite::*;

use crate::records::watched;

#[test]
fn a_receive_fails_once_all_its_senders_have_ended() {
    let outcome = Job::new(3).run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let channel = Channel::<u8>::new(&universe.world()).unwrap();
        match universe.world().rank() {
            0 => return channel.send([5], 2).unwrap(),
            1 => {
                // Rank 2 asks meanwhile whether this one has ended.
                sleep(Duration::from_millis(2200));
                return channel.send([6], (2, 1)).unwrap();
            }
            _ => assert_eq!(channel.receive(0).unwrap(), [5]),
        }
        let error = channel.exchange(vec![0; 1 << 20], 0, &mut [0]).unwrap_err();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Deadlock, Some(0)));
        assert_eq!(channel.receive(Origin::ANY).unwrap(), [6]);
        let mut room = vec![0; 1 << 20];
        let error = channel.scope(|scope| scope.receive_into(Origin::ANY, &mut room).map(drop));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Deadlock);
    });
    outcome.succeeded();
}

#[test]
fn an_ended_sender_is_noticed_on_the_second_split_of_the_world_too() {
    let outcome = Job::new(4).run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let world = universe.world();
        let [_row, column] = [world.rank() / 2, world.rank() % 2].map(|color| {
            Channel::<u8>::new(&world.split_by_color(Color::with_value(color)).unwrap()).unwrap()
        });
        if column.rank() == 1 {
            assert_eq!(column.receive(0).unwrap_err().kind(), ErrorKind::Deadlock);
        }
    });
    outcome.succeeded();
}

#[test]
fn collective_calls_do_not_wait_for_a_rank_whose_channel_has_failed() {
    for per_node in [1, 2] {
        let outcome = watched(2, per_node).on_world(|world| {
            let channel = Channel::<u8>::new(world).unwrap();
            if world.rank() == 0 {
                assert_eq!(channel.send([1], (1, 4242)).unwrap_err().kind(), ErrorKind::Mpi);
            }
            let kind = channel.all_gather([1]).unwrap_err().kind();
            assert_eq!(kind, [ErrorKind::Mpi, ErrorKind::Deadlock][world.rank() as usize]);
            world.barrier();
        });
        outcome.succeeded();
    }
}
