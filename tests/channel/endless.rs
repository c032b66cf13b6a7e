//! Waits that could never end, and long ones that do.

use std::thread::sleep;
use std::time::Duration;

use h5mpi::mpi::topology::{Color, SimpleCommunicator};
use h5mpi::mpi::traits::*;
use h5mpi::{Channel, File, Operation, RecordFile};
use h5mpi_suite::*;

use crate::records::on_nodes;

/// The three ranks in one of six orders. A wait that fails spoils the channels of one order alone.
fn reordered(world: &SimpleCommunicator, order: i32) -> SimpleCommunicator {
    let key = (world.rank() + order) % 3 * if order < 3 { 1 } else { -1 };
    world.split_by_color_with_key(Color::with_value(0), key).unwrap()
}

#[test]
fn a_rank_that_ends_mpi_early_fails_the_calls_that_wait_for_it() {
    let outcome = Job::new(3).env("H5MPI_RANKS_PER_NODE", "2").run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let groups = [0, 1, 2, 3].map(|order| reordered(&universe.world(), order));
        let channels = groups.each_ref().map(|group| Channel::<u8>::new(group).unwrap());
        let records =
            RecordFile::<u8>::create_parallel(&groups[2], scratch().join("bytes")).unwrap();
        if universe.world().rank() == 0 {
            return channels[1].send([5], 0).unwrap();
        }
        assert_error!(channels[0].all_reduce([1], Operation::Sum), "rank 0 is ending MPI");
        assert_error!(channels[0].send([1], 1), "rank 0 is ending MPI");
        if channels[1].rank() == 0 {
            assert_eq!(channels[1].receive(1).unwrap(), [5]);
        }
        assert_error!(channels[1].receive(1), "rank 1 is ending MPI");
        assert_error!(records.append([1]), "rank 2 is ending MPI");
        assert_error!(Channel::<u8>::new(&groups[3]), "rank 2 is ending MPI");
    });
    outcome.succeeded();
}

#[test]
fn a_rank_that_drops_a_file_early_fails_the_calls_that_wait_for_it() {
    on_nodes([(3, 2)], |world| {
        type Call<'a> = &'a dyn Fn(&Channel<u8>, &File) -> h5mpi::Result<()>;
        let calls: [(Call, &str); 3] = [
            (&|_, other| other.write("more", [1]), "closed or dropped the file"),
            (&|channel, _| channel.broadcast([1], 0).map(drop), "rank 0 waits in another"),
            (&|channel, _| channel.receive(0).map(drop), "rank 0 waits in another"),
        ];
        for (order, (call, words)) in (0..).zip(calls) {
            let (group, path) = (reordered(world, order), scratch().join("dropped.h5"));
            let channel = Channel::new(&group).unwrap();
            let other = File::create_parallel(&group, scratch().join("other.h5")).unwrap();
            File::create_parallel(&group, &path).unwrap().close().unwrap();
            let file = File::open_rw_parallel(&group, &path).unwrap();
            file.append("ranks", [group.rank()]).unwrap();
            if group.rank() != 0 {
                assert_error!(call(&channel, &other), words);
            }
            drop(file);
            other.close().unwrap();
            let ranks: Vec<i32> = File::open(&path).unwrap().read("ranks").unwrap();
            assert_eq!(ranks, [0, 1, 2]);
        }
    });
}

#[test]
fn ranks_that_all_send_first_get_an_error_or_end_the_job() {
    let send_first = |world: &SimpleCommunicator| {
        let channel = Channel::<u8>::new(world).unwrap();
        channel.send(vec![1; 1 << 20], 1 - world.rank())
    };
    on_nodes([(2, 2)], |world| drop(assert_error!(send_first(world), "need `exchange`")));
    // Whether a send can be taken back is up to MPI.
    let job = Job::new(2).env("H5MPI_RANKS_PER_NODE", "1");
    job.on_world(|world| send_first(world).unwrap()).failed().printed("need `exchange`");
}

#[test]
fn a_long_wait_is_no_error() {
    let outcome = Job::new(3).env("H5MPI_RANKS_PER_NODE", "2").run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let (world, rank) = (universe.world(), universe.world().rank());
        let channel = Channel::<i32>::new(&world).unwrap();
        let dawdle = |who| (rank == who).then(|| sleep(Duration::from_millis(650)));
        // The others answer the roll call as away, and later have that round to finish.
        dawdle(0);
        assert_eq!(channel.all_reduce([1], Operation::Sum).unwrap(), [3]);
        let later = Channel::<i32>::new(&world).unwrap();
        // Rank 0 is ending MPI while each of the others waits in turn.
        for from in [1, 2].into_iter().filter(|_| rank != 0) {
            dawdle(from);
            match rank == from {
                true => later.send([from], 3 - from).unwrap(),
                false => assert_eq!(later.receive(from).unwrap(), [from]),
            }
        }
    });
    outcome.succeeded();
}
