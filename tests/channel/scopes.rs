//! Sends and receives that do not block.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, Origin};
use h5mpi_suite::*;

use crate::records::*;

#[test]
fn requests_complete_in_any_order() {
    on_nodes([(1, 1), (2, 1), (3, 2)], |world| {
        on_each_channel!(world, ring);
        on_each_channel!(world, many_with_one_tag);
        on_each_channel!(world, blocking_calls_inside);
        on_each_channel!(world, mistakes);
        on_each_channel!(world, a_blocking_receive_takes_what_a_request_refuses);
    });
}

#[test]
fn a_wait_on_one_channel_serves_the_others() {
    on_nodes([(2, 1), (2, 2)], |world| {
        let (first, second) = (Channel::<Page>::new(world).unwrap(), open::<Padded>(world, false));
        let are_all = |pages: Vec<Page>, byte, len| {
            pages.len() == len && pages.iter().all(|page| page.0 == [byte; 4096])
        };
        if world.rank() == 0 {
            let outgoing = vec![Page([1; 4096], 0); MANY_PAGES];
            let sent = first.scope(|scope| {
                scope.send(&outgoing, 1)?;
                let reply = scope.receive(1)?;
                second.receive(1)?;
                reply.wait()
            });
            assert!(are_all(sent.unwrap().0, 2, 200));
        } else {
            assert!(are_all(first.receive(0).unwrap(), 1, MANY_PAGES));
            first.send(vec![Page([2; 4096], 0); 200], 0).unwrap();
            second.send([], 0).unwrap();
        }
    });
}

#[test]
fn a_refused_message_does_not_keep_its_receiver_from_a_collective_call() {
    on_nodes([(2, 2)], |world| {
        let (channel, is_sender) = (Channel::<Page>::new(world).unwrap(), world.rank() == 0);
        let (outgoing, mut common) =
            (vec![Page([7; 4096], 0); MANY_PAGES], [Page([0; 4096], 0); 99]);
        let done = channel.scope(|scope| {
            match is_sender {
                true => drop(scope.send(&outgoing, 1)?),
                false => drop(scope.receive_into(0, &mut [])?),
            }
            world.barrier();
            if is_sender {
                // The receiver refuses the message while it waits in the broadcast.
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            channel.broadcast_into(&mut common, 0)
        });
        if is_sender {
            return done.unwrap();
        }
        assert_error!(done, MANY_PAGES, "records arrive");
        let pages = channel.receive(0).unwrap();
        assert!(pages.len() == MANY_PAGES && pages.iter().all(|page| page.0 == [7; 4096]));
    });
}

#[test]
fn opening_a_channel_and_collective_file_calls_serve_a_scope() {
    on_nodes([(2, 1), (2, 2)], |world| {
        let channel = open::<Padded>(world, false);
        let file = h5mpi::File::create_parallel(world, scratch().join("run.h5")).unwrap();
        let calls: [&dyn Fn() -> h5mpi::Result<()>; 2] =
            [&|| Channel::<u8>::new(world).map(drop), &|| file.write("ranks", [world.rank()])];
        for call in calls {
            if world.rank() == 0 {
                channel.send(records::<Padded>(1, LONG), 1).and_then(|()| call()).unwrap();
            } else {
                let received = channel.scope(|scope| {
                    let receive = scope.receive(0)?;
                    call()?;
                    receive.wait()
                });
                check(&received.unwrap().0, &values(1, LONG));
            }
        }
        file.close().unwrap();
    });
}

#[test]
fn a_scope_that_fails_holds_up_no_sender_and_loses_no_message() {
    fn fail<T: Record>(channel: &Channel<T>) {
        let (rank, (left, right)) = (channel.rank(), neighbours(channel));
        for everywhere in [true, false] {
            let (outgoing, mut incoming) = (records::<T>(rank, LONG), blank::<T>(LONG));
            let fails = everywhere || rank == 0;
            let result = channel.scope(|scope| {
                scope.receive_into(left, &mut incoming)?;
                if !everywhere && right == 0 {
                    // By now rank 0 has left its scope.
                    std::thread::sleep(std::time::Duration::from_millis(50));
                }
                scope.send(&outgoing, right)?;
                if fails { scope.send(&[], -1).map(drop) } else { Ok(()) }
            });
            assert_eq!(result.is_err(), fails);
            channel.all_gather([]).unwrap();
            if fails {
                incoming = blank(LONG);
                channel.receive_into(left, &mut incoming).unwrap();
            }
            check(&incoming, &values(left, LONG));
            channel.all_gather([]).unwrap();
        }
    }
    on_nodes([(2, 1), (3, 2)], |world| {
        on_each_channel!(world, fail);
        one_of_two_receives_has_met_its_message(world);
    });
}

/// The second message must still be fetched, or the two long sends would wait for each other.
fn one_of_two_receives_has_met_its_message(world: &impl Communicator) {
    let (channel, long) = (open::<Padded>(world, false), records::<Padded>(1, LONG));
    let [mut first, mut second] = [blank(1), blank(LONG)];
    let result = channel.scope(|scope| {
        if world.rank() == 0 {
            scope.receive_into(1, &mut first)?;
            scope.receive_into(1, &mut second)?;
        } else if world.rank() == 1 {
            channel.send(&long[..1], 0)?;
        }
        world.barrier();
        if world.rank() == 0 {
            scope.send(&long, 1)?;
            scope.send(&[], -1)?;
        }
        Ok(())
    });
    if world.rank() == 0 {
        assert_error!(result, "rank -1");
        [1, LONG].iter().for_each(|&len| check(&channel.receive(1).unwrap(), &values(1, len)));
    } else if world.rank() == 1 {
        // By now rank 0 has withdrawn its receives.
        std::thread::sleep(std::time::Duration::from_millis(50));
        channel.send(&long, 0).unwrap();
        check(&channel.receive(0).unwrap(), &values(1, LONG));
    }
}

#[test]
fn long_messages_for_a_failed_scope_are_not_mixed_up() {
    // When the sender has to copy, the receiver has to wait in the middle of a message.
    let job = Job::new(2).env("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
    let outcome = job.on_world(|world| {
        let channel = Channel::<String>::new(world).unwrap();
        let messages = ["a", "b"].map(|letter| [letter.repeat(2 << 20)]);
        if world.rank() == 1 {
            let failed = channel.scope(|scope| {
                (0..2).try_for_each(|_| scope.receive(0).map(drop))?;
                scope.send(&[], -1).map(drop)
            });
            assert!(failed.is_err());
        }
        world.barrier();
        if world.rank() == 0 {
            let sent = channel
                .scope(|scope| messages.iter().try_for_each(|text| scope.send(text, 1).map(drop)));
            sent.unwrap();
        } else {
            // Both headers are here before the first receive begins.
            std::thread::sleep(std::time::Duration::from_millis(50));
            messages.iter().for_each(|sent| assert!(channel.receive(0).unwrap() == sent));
        }
    });
    outcome.succeeded();
}

#[test]
fn a_panic_in_a_scope_ends_the_job_or_leaves_nothing_in_flight() {
    let outcome = Job::new(2).run(|| {
        let universe = h5mpi::mpi::initialize().unwrap();
        let channel = open::<Padded>(&universe.world(), false);
        let outgoing = records(0, LONG);
        let _ = channel.scope(|scope| {
            scope.send(&outgoing, 1 - channel.rank())?;
            assert_eq!(channel.rank(), 0, "only one rank fails");
            Ok(())
        });
    });
    outcome.failed().printed("only one rank fails");

    on_ranks([1], |world| {
        let channel = open::<Padded>(world, false);
        panic_message(|| {
            let (outgoing, mut incoming) = (records(3, LONG), blank(2));
            channel.scope::<()>(|scope| {
                scope.send(&outgoing, 0)?;
                scope.receive_into((0, 1), &mut incoming)?;
                panic!("the records are freed as this unwinds");
            })
        });
        channel.send(records::<Padded>(4, 2), (0, 1)).unwrap();
        check(&channel.receive((0, 1)).unwrap(), &values(4, 2));
        check(&channel.receive(0).unwrap(), &values(3, LONG));
    });
}

fn neighbours<T>(channel: &Channel<T>) -> (i32, i32) {
    let (rank, size) = (channel.rank(), channel.size());
    ((rank + size - 1) % size, (rank + 1) % size)
}

fn ring<T: Record>(channel: &Channel<T>) {
    let (left, right) = neighbours(channel);
    for (len, manner) in
        [0, 3, 1000, LONG].into_iter().flat_map(|len| (0..4).map(move |m| (len, m)))
    {
        let (outgoing, mut incoming) = (records::<T>(channel.rank(), len), blank::<T>(len));
        let done = channel.scope(|scope| {
            let send = scope.send(&outgoing, right)?;
            let receive = scope.receive_into(left, &mut incoming)?;
            match manner {
                0 => send.wait().and(receive.wait().map(drop))?,
                1 => {
                    let (incoming, envelope) = receive.wait()?;
                    check(incoming, &values(envelope.rank, envelope.len));
                    send.wait()?;
                }
                2 => while !(send.is_complete() && receive.is_complete()) {},
                _ => std::mem::forget((send, receive)),
            }
            Ok(())
        });
        done.unwrap();
        check(&incoming, &values(left, len));
    }
}

/// They match in the order that they were started, and their pieces do not mix.
fn many_with_one_tag<T: Record>(channel: &Channel<T>) {
    let (left, right) = neighbours(channel);
    let lens = [LONG, 2, LONG + 9, 1000, 0, 1200, 22_000];
    let outgoing: Vec<_> = (0..).zip(lens).map(|(seed, len)| records::<T>(seed, len)).collect();
    let done = channel.scope(|scope| {
        let receives = [(); 7].map(|()| scope.receive(Origin::any_rank(3)).unwrap());
        outgoing.iter().try_for_each(|records| scope.send(records, (right, 3)).map(drop))?;
        for (seed, receive) in receives.into_iter().enumerate().rev() {
            let (incoming, envelope) = receive.wait()?;
            assert_eq!(envelope.rank, left);
            check(&incoming, &values(seed as i32, lens[seed]));
        }
        Ok(())
    });
    done.unwrap();
}

fn blocking_calls_inside<T: Record>(channel: &Channel<T>) {
    let (rank, (left, right)) = (channel.rank(), neighbours(channel));
    let mut incoming = blank::<T>(LONG);
    let done = channel.scope(|scope| {
        scope.receive_into(left, &mut incoming)?;
        // Rank 0 waits in a collective call while its left neighbour waits for it in a send.
        if rank != 0 {
            channel.send(records::<T>(rank, LONG), right)?;
        }
        channel.all_gather([])?;
        if rank == 0 { channel.send(records::<T>(rank, LONG), right) } else { Ok(()) }
    });
    done.unwrap();
    check(&incoming, &values(left, LONG));
}

fn a_blocking_receive_takes_what_a_request_refuses<T: Record>(channel: &Channel<T>) {
    let (left, right) = neighbours(channel);
    for len in [2, LONG] {
        let (outgoing, mut incoming) = (records::<T>(8, len), blank::<T>(len + 1));
        let result = channel.scope(|scope| {
            scope.receive_into(left, &mut incoming)?;
            scope.send(&outgoing, right)?;
            check(&channel.receive(left)?, &values(8, len));
            Ok(())
        });
        assert_error!(result, len, len + 1);
        channel.all_gather([]).unwrap();
    }
}

fn mistakes<T: Record>(channel: &Channel<T>) {
    let (left, right) = neighbours(channel);
    for (len, waits) in [(2, true), (2, false), (LONG, true), (LONG, false)] {
        let (outgoing, mut incoming) = (records::<T>(6, len), blank::<T>(len + 1));
        let result = channel.scope(|scope| {
            let receive = scope.receive_into(left, &mut incoming)?;
            scope.send(&outgoing, right)?;
            if waits {
                assert_error!(receive.wait(), len, len + 1);
            }
            Ok(())
        });
        if waits {
            result.unwrap();
        } else {
            assert_error!(result, len, len + 1);
        }
        check_blank(&incoming);
        check(&channel.receive(left).unwrap(), &values(6, len));
    }

    // A receive that nothing will meet does not keep a failed scope from ending.
    let result = channel.scope(|scope| {
        scope.receive((left, 4))?;
        scope.send(&[], -1).map(drop)
    });
    assert_error!(result, "rank -1");
    channel.send(records::<T>(7, 1), (right, 4)).unwrap();
    check(&channel.receive((left, 4)).unwrap(), &values(7, 1));
}
