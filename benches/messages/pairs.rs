//! Calls between two ranks.

use std::cell::RefCell;

use h5mpi::{Channel, Origin};
use h5mpi_suite::bench::{Bench, Timer};
use h5mpi_suite::shapes::Shape;
use mpi::point_to_point::send_receive_into;
use mpi::traits::*;

use crate::SIZES;
use crate::records::*;

pub fn exchange<T: Shape, B: Baseline>(bench: &Bench, sizes: &[usize]) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T, B>(bench, sizes, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let mut exchange = || channel.exchange(&ours.outgoing, peer, &mut ours.incoming).unwrap();
        let (from, to) = (&theirs.outgoing[..], &mut theirs.incoming[..]);
        row.compare(
            B::NAME,
            |timer| timer.batch(|| send_receive_into(from, &process, to, &process)),
            |timer| timer.batch(&mut exchange),
        );
        setup.check(share(peer, setup.row.size()));
    }
}

/// [`exchange`] against MPI on the bytes of the very same buffers. Where the pages of a large
/// buffer happen to lie changes its time by more than the two sides differ.
pub fn exchange_as_bytes<T: Shape + Timed>(bench: &Bench, sizes: &[usize]) {
    let (rank, peer) = (bench.world().rank(), 1 - bench.world().rank());
    let process = bench.world().process_at_rank(peer);
    for row in bench.rows(T::NAME, sizes.to_vec()) {
        let channel = Channel::<T>::new(bench.world()).unwrap();
        let buffers = RefCell::new(Buffers::<T>::new(share(rank, row.size()), row.size()));
        let side = |timer: &mut Timer, is_plain| {
            let buffers = &mut *buffers.borrow_mut();
            buffers.incoming.fill(T::default());
            if is_plain {
                let (from, to) = buffers.as_bytes();
                timer.batch(|| send_receive_into(from, &process, to, &process));
            } else {
                let Buffers { outgoing, incoming } = buffers;
                timer.batch(|| channel.exchange(&*outgoing, peer, incoming).unwrap());
            }
            buffers.check(share(peer, row.size()));
        };
        row.compare(Bytes::<T>::NAME, |timer| side(timer, true), |timer| side(timer, false));
    }
}

/// `send` and `receive_into`, there and back.
pub fn ping_pong<T: Shape, B: Baseline>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T, B>(bench, &SIZES, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        row.compare(
            B::NAME,
            |timer| {
                let send = || process.send(&theirs.outgoing[..]);
                timer.batch(|| {
                    in_turn(peer, send, || process.receive_into(&mut theirs.incoming[..]))
                });
            },
            |timer| {
                let send = || channel.send(&ours.outgoing, peer).unwrap();
                timer.batch(|| {
                    in_turn(peer, send, || channel.receive_into(peer, &mut ours.incoming).unwrap())
                });
            },
        );
        setup.check(share(peer, setup.row.size()));
    }
}

/// `send` and `receive` from any rank, there and back.
pub fn any_length<T: Shape, B: Baseline>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let (process, any) = (bench.world().process_at_rank(peer), bench.world().any_process());
    for mut setup in setups::<T, B>(bench, &SIZES, [1, 0]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        row.compare(
            B::NAME,
            |timer| {
                let send = || process.send(&theirs.outgoing[..]);
                timer.batch(|| in_turn(peer, send, || theirs.incoming = any.receive_vec().0));
            },
            |timer| {
                let send = || channel.send(&ours.outgoing, peer).unwrap();
                timer.batch(|| {
                    in_turn(peer, send, || ours.incoming = channel.receive(Origin::ANY).unwrap())
                });
            },
        );
        // The baseline leaves a skipped field of its new records undefined.
        let keys = share(peer, row.size()).map(|i| B::sample(i).key());
        assert!(theirs.incoming.iter().map(Timed::key).eq(keys));
        ours.check(share(peer, row.size()));
    }
}

pub fn non_blocking<T: Shape, B: Baseline>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T, B>(bench, &SIZES, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let mut plain = || {
            mpi::request::scope(|scope| {
                let receive = process.immediate_receive_into(scope, &mut theirs.incoming[..]);
                process.immediate_send(scope, &theirs.outgoing[..]).wait_without_status();
                receive.wait_without_status();
            });
        };
        let mut scoped = || {
            channel.scope(|scope| {
                scope.receive_into(peer, &mut ours.incoming)?;
                scope.send(&ours.outgoing, peer).map(drop)
            })
        };
        row.compare(
            B::NAME,
            |timer| timer.batch(&mut plain),
            |timer| timer.batch(|| scoped().unwrap()),
        );
        setup.check(share(peer, setup.row.size()));
    }
}

fn in_turn<R>(peer: mpi::Rank, send: impl Fn(), receive: impl FnOnce() -> R) {
    if peer == 1 {
        send();
    }
    receive();
    if peer == 0 {
        send();
    }
}
