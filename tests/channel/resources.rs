//! Memory, threads, and the start and end of MPI.

use h5mpi::mpi::Threading;
use h5mpi::mpi::traits::*;
use h5mpi::{Channel, ErrorKind, Operation};
use h5mpi_suite::*;

use crate::records::*;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn memory_is_flat_over_many_calls_and_bounded_in_a_long_one() {
    on_nodes([(2, 1), (2, 2)], |world| {
        let (channel, peer) = (open::<Padded>(world, false), 1 - world.rank());
        let outgoing = records::<Padded>(0, 3);
        let rounds = |count| {
            channel.scope(|scope| {
                (0..count).try_for_each(|_| {
                    let receives = [(); 25].map(|()| scope.receive(peer).unwrap());
                    (0..25).try_for_each(|_| scope.send(&outgoing, peer).map(drop))?;
                    receives.into_iter().try_for_each(|receive| receive.wait().map(drop))?;
                    channel.exchange(&outgoing, (peer, 1), &mut blank(3))
                })
            })
        };
        rounds(100).unwrap();
        let growth = peak_growth(|| rounds(2000).unwrap());
        assert!(growth < 2 << 20, "{growth} bytes more");

        #[derive(h5mpi::H5MpiType, Clone, Copy)]
        struct Page([u64; 512], #[h5mpi(skip)] u8);
        let channel = Channel::<Page>::new(world).unwrap();
        let (outgoing, mut incoming) =
            (vec![Page([1; 512], 1); 20_000], vec![Page([2; 512], 2); 20_000]);
        let growth = peak_growth(|| {
            let done = channel.scope(|scope| {
                scope.send(&outgoing, peer)?;
                scope.receive_into(peer, &mut incoming).map(drop)
            });
            done.unwrap();
            channel.all_gather_into(&outgoing[..10_000], &mut incoming).unwrap();
            channel.broadcast_into(&mut incoming, 0).unwrap();
        });
        assert!(incoming.iter().all(|page| page.0 == [1; 512] && page.1 == 2));
        // A copy of the pages would take 78 MiB. MPI packs most of them, in buffers of its own.
        assert!(growth < 64 << 20, "{growth} bytes more");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn short_messages_in_flight_take_little_memory() {
    on_nodes([(2, 2)], |world| {
        let (channel, numbers) = (Channel::<u32>::new(world).unwrap(), Vec::from_iter(0..20_000));
        let growth = peak_growth(|| {
            let done = channel.scope(|scope| {
                for number in numbers.chunks(1) {
                    match world.rank() {
                        0 => drop(scope.send(number, 1)?),
                        _ => assert_eq!(channel.receive(0)?, number),
                    }
                }
                Ok(())
            });
            done.unwrap();
        });
        assert!(growth < 48 << 20, "{growth} bytes more");
    });
}

#[test]
fn a_channel_works_where_shared_memory_is_short() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grid/shortage.c");
    let shim = compile_shared("shortage.so", &[&source]);
    let outcome = Job::new(2).preload(shim).env("SHORTAGE", "pages").on_world(|world| {
        let (channel, peer) = (open::<Noted>(world, true), 1 - world.rank());
        for len in [1, LONG] {
            let mut incoming = blank(len);
            channel.exchange(records::<Noted>(world.rank(), len), peer, &mut incoming).unwrap();
            check(&channel.broadcast(incoming, 0).unwrap(), &values(1, len));
        }
    });
    outcome.succeeded();
}

#[test]
fn a_channel_respects_the_thread_level_and_outlives_mpi() {
    for level in [Threading::Serialized, Threading::Multiple] {
        let outcome = Job::new(2).run(|| {
            let (universe, granted) = mpi::initialize_with_threading(level).unwrap();
            let channels = [(); 3].map(|()| Channel::<u64>::new(&universe.world()).unwrap());
            let threads = channels.map(|channel| {
                std::thread::spawn(move || {
                    (channel.all_reduce(vec![2; 5000], Operation::Sum), channel)
                })
            });
            let channels = threads.map(|thread| {
                let (sums, channel) = thread.join().unwrap();
                if granted == Threading::Multiple {
                    assert!(sums.unwrap() == [4; 5000]);
                } else {
                    assert_error!(sums, "thread level Serialized");
                }
                channel
            });
            assert_eq!(universe.world().size(), 2);
            drop(universe);
            assert_eq!(assert_error!(channels[0].send([1], 0), "has ended").kind(), ErrorKind::Mpi);
            assert_error!(channels[1].receive(0), "has ended");
            assert_error!(channels[2].all_gather([1]), "has ended");
        });
        outcome.succeeded();
    }
}
