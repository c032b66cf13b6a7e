//! Receives that could never end because their senders have, and long ones that do.

use std::thread::sleep;
use std::time::Duration;

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, ErrorKind, Origin};
use h5mpi_suite::*;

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
