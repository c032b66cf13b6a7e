//! MPI's progress rule, and the order of messages whose receives were posted before they came.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, Origin};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;

use crate::records::*;

#[test]
fn a_send_and_its_posted_receive_complete_while_either_rank_is_in_a_plain_barrier() {
    fn both_ways<T: Record>(world: &SimpleCommunicator, channel: &Channel<T>) {
        let origins =
            [(0.into(), 0), ((0, 77).into(), 77), (Origin::any_rank(9), 9), (Origin::ANY, 5)];
        for (len, (from, tag)) in
            [3, 400, LONG].into_iter().flat_map(|len| origins.map(|from| (len, from)))
        {
            let (outgoing, mut incoming) = (records::<T>(tag.into(), len), blank::<T>(len));
            for manner in 0..3 {
                let done = channel.scope(|scope| {
                    match (world.rank(), manner) {
                        (0, 0) => channel.send(&outgoing, (1, tag))?,
                        (0, 1) => scope.send(&outgoing, (1, tag))?.wait()?,
                        (0, _) => drop(scope.send(&outgoing, (1, tag))?),
                        (_, 2) => drop(channel.receive_into(from, &mut incoming)?),
                        _ => drop(scope.receive_into(from, &mut incoming)?),
                    }
                    world.barrier();
                    Ok(())
                });
                done.unwrap();
                if world.rank() == 1 {
                    check(&std::mem::replace(&mut incoming, blank(len)), &values(tag.into(), len));
                }
            }
        }
    }
    on_ranks([2], |world| {
        both_ways(world, &open::<Padded>(world, false));
        both_ways(world, &open::<Noted>(world, true));
        every_tag_and_length_makes_progress(world);

        // More than is staged, so that MPI unpacks it.
        let (channel, mut pages) =
            (Channel::new(world).unwrap(), vec![Page([0; 4096], 3); 2 * MANY_PAGES]);
        let done = channel.scope(|scope| {
            match world.rank() {
                0 => channel.send(vec![Page([7; 4096], 0); 2 * MANY_PAGES], 1)?,
                _ => drop(scope.receive_into(0, &mut pages)?),
            }
            world.barrier();
            Ok(())
        });
        done.unwrap();
        assert!(world.rank() == 0 || pages.iter().all(|page| page.0 == [7; 4096] && page.1 == 3));

        // No receive of a string can be posted, so its send is buffered.
        let (channel, text) = (Channel::<String>::new(world).unwrap(), "long ".repeat(300_000));
        let received = channel.scope(|scope| {
            let receive = (world.rank() == 1).then(|| scope.receive(0)).transpose()?;
            (world.rank() == 0).then(|| channel.send([text.clone()], 1)).transpose()?;
            world.barrier();
            receive.map(h5mpi::Request::wait).transpose()
        });
        assert!(received.unwrap().is_none_or(|(received, _)| received == [text]));
    });
}

/// Bodies of less than a piece, of whole pieces and of both, with tags that can and cannot tell
/// their length.
pub fn every_tag_and_length_makes_progress(world: &SimpleCommunicator) {
    let channel = Channel::<u8>::new(world).unwrap();
    let bytes = Vec::from_iter(0..251).repeat(10_000);
    for tag in [0, 3, 32_767] {
        for from in origins_of(0, tag) {
            for len in [5000, 2 << 20, bytes.len()] {
                let mut incoming = vec![0; len];
                let done = channel.scope(|scope| {
                    match world.rank() {
                        0 => channel.send(&bytes[..len], (1, tag))?,
                        _ => drop(scope.receive_into(from, &mut incoming)?),
                    }
                    world.barrier();
                    Ok(())
                });
                done.unwrap();
                assert!(world.rank() == 0 || incoming == bytes[..len]);
            }
        }
    }
}

#[test]
fn each_wait_for_a_message_that_has_come_tests_few_requests() {
    const COUNT: usize = 2000;
    let outcome = watched(2, 1).env("WATCH_KEEPS_TAGS", "1").on_world(|world| {
        // SAFETY: `watch.c` is preloaded, and has this function.
        let tests_so_far: extern "C" fn() -> i64 = unsafe {
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"tests_so_far".as_ptr()))
        };
        let channel = Channel::<[u8; 5000]>::new(world).unwrap();
        for is_reversed in [false, true] {
            let mut incoming = vec![[0; 5000]; COUNT];
            let done = channel.scope(|scope| {
                if world.rank() == 0 {
                    (0..COUNT).try_for_each(|index| channel.send([[index as u8; 5000]], 1))?;
                    world.barrier();
                    return Ok(());
                }
                let receives =
                    incoming.chunks_mut(1).map(|one| scope.receive_into(0, one).unwrap());
                let mut receives = Vec::from_iter(receives.enumerate());
                world.barrier();
                if is_reversed {
                    receives.reverse();
                }
                let before = tests_so_far();
                for (index, receive) in receives {
                    assert!(receive.wait()?.0 == [[index as u8; 5000]]);
                }
                assert!(tests_so_far() - before < 10 * COUNT as i64);
                Ok(())
            });
            done.unwrap();
        }
    });
    outcome.succeeded();
}

/// Several senders, tags and lengths meet every kind of receive, with lengths that are often wrong.
#[test]
fn posted_receives_of_every_kind_get_each_message_once_and_whole() {
    const LENS: [usize; 3] = [2, 400, 11_000];
    fn mix<T: Record>(channel: &Channel<T>) {
        for seed in 0..24u8 {
            let mut below = random_below(seed);
            // Rank, tag and length. With few lengths, many bodies have the same tag.
            let sent = Vec::from_iter((0..10).map(|_| {
                (1 + below(2) as i32, below(2) as u16, LENS[below(2 + usize::from(seed % 2))])
            }));
            let outgoing =
                Vec::from_iter((0..).zip(&sent).map(|(id, sent)| records::<T>(id, sent.2)));
            let mut rooms = Vec::from_iter(
                sent.iter()
                    .map(|sent| blank::<T>(if below(4) == 0 { LENS[below(3)] } else { sent.2 })),
            );
            let identify = |records: &[T], envelope: h5mpi::Envelope| {
                let id = records[0].value().2;
                assert_eq!((envelope.rank, envelope.tag, envelope.len), sent[id as usize]);
                check(records, &values(id, envelope.len));
                id as usize
            };
            let ids = channel.scope(|scope| {
                let mut waits = Vec::<Box<dyn FnOnce() -> Option<usize>>>::new();
                for (&(rank, tag, _), room) in
                    sent.iter().zip(&mut rooms).filter(|_| channel.rank() == 0)
                {
                    // All receives of a round have the same wildcards, so each finds a message.
                    let from = origins_of(rank, tag)[usize::from(seed / 2 % 4)];
                    if below(4) == 0 {
                        let receive = scope.receive(from)?;
                        waits.push(Box::new(|| {
                            receive.wait().ok().map(|(all, of)| identify(&all, of))
                        }));
                    } else {
                        let receive = scope.receive_into(from, room)?;
                        waits.push(Box::new(|| {
                            receive.wait().ok().map(|(all, of)| identify(all, of))
                        }));
                    }
                }
                channel.all_gather([])?;
                for (&(rank, tag, _), records) in sent.iter().zip(&outgoing) {
                    (rank == channel.rank()).then(|| scope.send(records, (0, tag))).transpose()?;
                }
                let (mut waits, mut ids) =
                    (Vec::from_iter(waits.into_iter().enumerate()), Vec::new());
                while !waits.is_empty() {
                    let (index, wait) = waits.swap_remove(below(waits.len()));
                    ids.push((index, wait()));
                }
                ids.sort_unstable();
                Ok(ids.into_iter().filter_map(|(_, id)| id).collect::<Vec<_>>())
            });
            let mut ids = ids.unwrap();
            if channel.rank() == 0 {
                let is_in_order = |ids: &[usize]| {
                    (0..4).all(|kind| {
                        ids.iter()
                            .filter(|&&id| sent[id].0 + 2 * i32::from(sent[id].1) == kind + 1)
                            .is_sorted()
                    })
                };
                let refused = Vec::from_iter((ids.len()..sent.len()).map(|_| {
                    let envelope = channel.probe(Origin::ANY).unwrap();
                    identify(&channel.receive(envelope).unwrap(), envelope)
                }));
                assert!(is_in_order(&ids) && is_in_order(&refused), "seed {seed}");
                ids.extend(refused);
                ids.sort_unstable();
                assert!(ids.into_iter().eq(0..sent.len()), "seed {seed}");
            }
        }
    }
    on_ranks([3], |world| {
        on_each_channel!(world, mix);
        bodies_that_went_to_other_receives_keep_their_order(world);
        mixed_wildcards(world);
    });
}

/// The body for the `receive` goes to the last request, and the second body of rank 1 is then
/// taken back from the third before the first request has been looked at.
fn bodies_that_went_to_other_receives_keep_their_order(world: &SimpleCommunicator) {
    let channel = Channel::<[u8; 5000]>::new(world).unwrap();
    let [mut first, mut third, mut fourth] = [[[0; 5000]]; 3];
    let done = channel.scope(|scope| {
        let mut second = None;
        if world.rank() == 0 {
            scope.receive_into(1, &mut first)?;
            second = Some(scope.receive(2)?);
            scope.receive_into(Origin::any_rank(0), &mut third)?;
            scope.receive_into(Origin::any_rank(0), &mut fourth)?;
        }
        for (sender, byte) in [(1, 1), (1, 3), (2, 2)] {
            world.barrier();
            if world.rank() == sender {
                channel.send([[byte; 5000]], 0)?;
            }
        }
        world.barrier();
        if let Some(second) = second {
            assert!(second.wait()?.0 == [[2; 5000]]);
        }
        // The last request has lost a body, and must still take its own.
        if world.rank() == 2 {
            channel.send([[4; 5000]], 0)?;
        }
        world.barrier();
        Ok(())
    });
    done.unwrap();
    assert!(world.rank() != 0 || [first, third, fourth] == [1, 3, 4].map(|byte| [[byte; 5000]]));
}

/// Each receive has wildcards of its own. The messages come one at a time, so that each meets the
/// receive in its place, while their bodies go wherever MPI finds room.
fn mixed_wildcards(world: &SimpleCommunicator) {
    const LENS: [usize; 4] = [5000, 5000, 1 << 20, (1 << 20) + 5000];
    let channel = Channel::<u8>::new(world).unwrap();
    for seed in 0..40 {
        let mut below = random_below(seed);
        let sent = Vec::from_iter(
            (1..=8).map(|byte| (1 + below(2) as i32, below(2) as u16, vec![byte; LENS[below(4)]])),
        );
        let mut rooms = Vec::from_iter(sent.iter().map(|(.., bytes)| vec![0; bytes.len()]));
        let done = channel.scope(|scope| {
            let mut waits = Vec::<Box<dyn FnOnce() -> bool>>::new();
            let own = sent.iter().zip(&mut rooms).filter(|_| world.rank() == 0);
            for (&(rank, tag, ref bytes), room) in own {
                let from = origins_of(rank, tag)[below(4)];
                if below(4) == 0 {
                    let receive = scope.receive(from)?;
                    waits.push(Box::new(|| receive.wait().unwrap().0 == *bytes));
                } else {
                    let receive = scope.receive_into(from, room)?;
                    waits.push(Box::new(|| receive.wait().unwrap().0 == *bytes));
                }
            }
            for (rank, tag, bytes) in &sent {
                world.barrier();
                if world.rank() == *rank {
                    scope.send(bytes, (0, *tag))?;
                    world.process_at_rank(0).send(&0u8);
                } else if world.rank() == 0 {
                    world.process_at_rank(*rank).receive::<u8>();
                }
            }
            while !waits.is_empty() {
                assert!(waits.swap_remove(below(waits.len()))(), "seed {seed}");
            }
            Ok(())
        });
        done.unwrap();
    }
}

/// Every way to accept a message.
fn origins_of(rank: i32, tag: u16) -> [Origin; 4] {
    [(rank, tag).into(), Origin::any_rank(tag), Origin::any_tag(rank), Origin::ANY]
}

fn random_below(seed: u8) -> impl FnMut(usize) -> usize {
    let mut state = u64::from(seed);
    move |end| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(0x9e37_79b9);
        (state >> 33) as usize % end
    }
}
