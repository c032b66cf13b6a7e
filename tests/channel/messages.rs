//! Blocking calls between two ranks.

use h5mpi::{Channel, ErrorKind, Origin};
use h5mpi_suite::*;

use crate::records::*;

#[test]
fn messages_of_every_length_arrive() {
    on_nodes([(1, 1), (2, 1), (3, 3)], |world| {
        on_each_channel!(world, send_and_receive);
        on_each_channel!(world, exchange);
        on_each_channel!(world, tags_and_wildcards);
        on_each_channel!(world, bursts);
        on_each_channel!(world, exchanges_keep_their_place);
    });
}

#[test]
fn a_wrong_length_or_rank_is_an_error_and_loses_nothing() {
    on_nodes([(1, 1), (2, 1), (2, 2)], |world| {
        on_each_channel!(world, wrong_receive);
        on_each_channel!(world, wrong_exchange);
        on_each_channel!(world, wrong_rank);
        on_each_channel!(world, nothing_from_itself);
    });
}

#[test]
fn the_fewest_tags_that_mpi_may_have_are_enough() {
    fn greatest_tag<T: Record>(channel: &Channel<T>) {
        let peer = peer_of(channel);
        for len in [1, 1000, LONG] {
            let mut incoming = blank::<T>(len);
            channel.exchange(records::<T>(1, len), (peer, 32_767), &mut incoming).unwrap();
            check(&incoming, &values(1, len));
            let refused = channel.send(&incoming, (peer, 32_768));
            assert_eq!(assert_error!(refused, "tag 32768", 32_767).kind(), ErrorKind::Limit);
        }
    }
    let outcome = watched(2, 1).on_world(|world| {
        on_each_channel!(world, greatest_tag);
        crate::progress::every_tag_and_length_makes_progress(world);
    });
    outcome.succeeded();
}

/// The other of a pair of ranks. One that is left over pairs with itself.
fn peer_of<T>(channel: &Channel<T>) -> i32 {
    (channel.rank() ^ 1).min(channel.size() - 1)
}

fn send_and_receive<T: Record>(channel: &Channel<T>) {
    let (rank, peer) = (channel.rank(), peer_of(channel));
    for len in lengths(channel) {
        if rank <= peer {
            channel.send(records::<T>(1, len), peer).unwrap();
            channel.send(records::<T>(2, len), peer).unwrap();
        }
        if rank >= peer {
            check(&channel.receive(peer).unwrap(), &values(1, len));
            let mut incoming = blank::<T>(len);
            let envelope = channel.receive_into(peer, &mut incoming).unwrap();
            assert_eq!((envelope.rank, envelope.tag, envelope.len), (peer, 0, len));
            check(&incoming, &values(2, len));
        }
    }
}

fn exchange<T: Record>(channel: &Channel<T>) {
    let (rank, peer) = (channel.rank(), peer_of(channel));
    for len in lengths(channel) {
        for other_len in if [1, LONG].contains(&len) { vec![len, 2] } else { vec![len] } {
            let len_of = |rank| if rank % 2 == 0 { len } else { other_len };
            let outgoing = records::<T>(rank, len_of(rank));
            // The second rank exchanges, then sends first, then receives first.
            for manner in 0..3 {
                let mut incoming = blank::<T>(len_of(peer));
                if manner == 0 || rank <= peer {
                    channel.exchange(&outgoing, peer, &mut incoming).unwrap();
                } else if manner == 1 {
                    channel.send(&outgoing, peer).unwrap();
                    channel.receive_into(peer, &mut incoming).unwrap();
                } else {
                    incoming = channel.receive(peer).unwrap();
                    channel.send(&outgoing, peer).unwrap();
                }
                check(&incoming, &values(peer, len_of(peer)));
            }
        }
    }
}

/// On one node an exchange may bypass MPI, but must not overtake a message that is still there.
fn exchanges_keep_their_place<T: Record>(channel: &Channel<T>) {
    let (rank, peer) = (channel.rank(), peer_of(channel));
    let (mut incoming, mut sent, mut received) = (blank::<T>(2), 0.., 0..);
    for turn in 0..300 {
        if turn % 100 == 10 + 5 * rank {
            channel.send(records::<T>(sent.next().unwrap(), 2), peer).unwrap();
        }
        channel.exchange(records::<T>(sent.next().unwrap(), 2), peer, &mut incoming).unwrap();
        check(&incoming, &values(received.next().unwrap(), 2));
        if turn % 100 == 30 {
            check(&channel.receive(peer).unwrap(), &values(received.next().unwrap(), 2));
        }
    }
}

fn tags_and_wildcards<T: Record>(channel: &Channel<T>) {
    let (rank, size) = (channel.rank(), channel.size());
    let sent = [(7, 2), (u16::MAX, 12_000), (7, 1000), (0, 0)];
    let outgoing = sent.map(|(_, len)| records::<T>(rank, len));
    let receive_all = || {
        for from in (0..size).rev() {
            assert_eq!(channel.probe((from, 0))?.len, 0);
            check(&channel.receive((from, u16::MAX))?, &values(from, 12_000));
            check(&channel.receive(Origin::any_tag(from))?, &values(from, 2));
        }
        for (source, len) in [(Origin::any_rank(7), 1000), (Origin::ANY, 0)] {
            let mut senders = Vec::new();
            for _ in 0..size {
                let envelope = channel.probe(source)?;
                check(&channel.receive(envelope)?, &values(envelope.rank, len));
                senders.push(envelope.rank);
            }
            senders.sort_unstable();
            assert!(senders.into_iter().eq(0..size));
        }
        Ok(())
    };
    let done = channel.scope(|scope| {
        for (records, (tag, _)) in outgoing.iter().zip(sent) {
            scope.send(records, (0, tag))?;
        }
        if rank == 0 { receive_all() } else { Ok(()) }
    });
    done.unwrap();
}

/// More messages than MPI sends eagerly still come in order.
fn bursts<T: Record>(channel: &Channel<T>) {
    const COUNT: usize = 300;
    let outgoing = records::<T>(channel.rank(), COUNT);
    let done = channel.scope(|scope| {
        let (early, late) = outgoing.split_at(COUNT / 3);
        early.chunks(1).try_for_each(|record| scope.send(record, 0).map(drop))?;
        channel.all_gather([])?;
        let mut incoming: Vec<_> = (0..channel.size()).map(|_| Vec::new()).collect();
        for (index, record) in late.iter().cycle().take(COUNT).enumerate() {
            if index < late.len() {
                scope.send(std::slice::from_ref(record), 0)?;
            }
            for _ in (0..channel.size()).filter(|_| channel.rank() == 0) {
                let (records, envelope) = scope.receive(Origin::ANY)?.wait()?;
                incoming[envelope.rank as usize].extend(records);
            }
        }
        Ok(incoming)
    });
    for (from, incoming) in (0..).zip(done.unwrap()).filter(|_| channel.rank() == 0) {
        check(&incoming, &values(from, COUNT));
    }
}

fn wrong_receive<T: Record>(channel: &Channel<T>) {
    let (rank, peer) = (channel.rank(), peer_of(channel));
    for (len, room) in [(3, 2), (3, 4), (0, 1), (LONG, 1), (LONG, LONG + 1), (1, LONG)] {
        if rank <= peer {
            channel.send(records::<T>(5, len), (peer, 9)).unwrap();
        }
        if rank >= peer {
            let mut incoming = blank::<T>(room);
            for _ in 0..2 {
                let result = channel.receive_into((peer, 9), &mut incoming);
                let words = format!("{len} records arrive, but the slice for them holds {room}");
                assert_eq!(assert_error!(result, "tag 9", words).kind(), ErrorKind::Input);
            }
            check_blank(&incoming);
        }
        // The sender gets here although its message has not been received.
        channel.all_gather([]).unwrap();
        if rank >= peer {
            check(&channel.receive((peer, 9)).unwrap(), &values(5, len));
        }
    }
}

fn wrong_exchange<T: Record>(channel: &Channel<T>) {
    let (rank, peer) = (channel.rank(), peer_of(channel));
    for (len, room) in [(3, 2), (3, 4), (LONG, 0), (LONG, LONG + 1), (1, LONG)] {
        let mut incoming = blank::<T>(if rank == 0 { room } else { len });
        let result = channel.exchange(records::<T>(rank, len), peer, &mut incoming);
        assert_error!(result, format!("rank 0 sends {len} records and expects {room}"));
        check_blank(&incoming);

        let mut incoming = blank::<T>(len);
        channel.exchange(records::<T>(rank + 8, len), peer, &mut incoming).unwrap();
        check(&incoming, &values(peer + 8, len));
    }
    // A plain send cannot be told, so its message is kept.
    if rank == 0 && peer == 1 {
        assert_error!(channel.exchange(records::<T>(0, 2), 1, &mut []), "left for the next");
        check(&channel.receive(1).unwrap(), &values(1, LONG));
    } else if rank == 1 {
        channel.send(records::<T>(1, LONG), 0).unwrap();
        check(&channel.receive(0).unwrap(), &values(0, 2));
    }
}

fn wrong_rank<T: Record>(channel: &Channel<T>) {
    for rank in [-1, -2, channel.size(), i32::MIN] {
        let words = format!("rank {rank} is not among the {} ranks", channel.size());
        assert_error!(channel.send([], rank), words);
        assert_error!(channel.receive(rank), words);
        assert_error!(channel.probe(Origin::any_tag(rank)), words);
        assert_error!(channel.exchange([], rank, &mut []), words);
        assert_error!(channel.scope(|scope| scope.receive(rank).map(drop)), words);
    }
}

fn nothing_from_itself<T: Record>(channel: &Channel<T>) {
    let (rank, words) = (channel.rank(), "for a message from itself");
    channel.send(records::<T>(1, 2000), (rank, 1)).unwrap();
    assert_eq!(assert_error!(channel.receive(rank), words).kind(), ErrorKind::Deadlock);
    assert_error!(channel.probe((rank, 2)), words);
    assert_error!(channel.scope(|scope| scope.receive(rank).map(drop)), words);
    check(&channel.receive((rank, 1)).unwrap(), &values(1, 2000));
    if channel.size() == 1 {
        assert_error!(channel.receive(Origin::ANY), words);
    }
}

/// So many are written past the cache, in whole lines and the bytes around those.
#[test]
fn a_long_exchange_fills_a_slice_at_any_address() {
    on_nodes([(2, 2)], |world| {
        let channel = Channel::<[u8; 1001]>::new(world).unwrap();
        let of = |rank| Vec::from_iter((0..17_000).map(|index| [(index + rank) as u8; 1001]));
        let (outgoing, mut incoming) = (of(channel.rank()), vec![[7; 1001]; 17_002]);
        // The transfer does without headers only if both ranks come at about the same time.
        for _ in 0..3 {
            channel.all_gather([]).unwrap();
            channel.exchange(&outgoing, peer_of(&channel), &mut incoming[1..17_001]).unwrap();
        }
        assert!(incoming[1..17_001] == of(peer_of(&channel)));
        assert!([incoming[0], incoming[17_001]] == [[7; 1001]; 2]);
        let mine = channel.redistribute(&outgoing, |_| peer_of(&channel)).unwrap();
        assert!(mine == incoming[1..17_001]);
    });
}
