//! Calls between two ranks.

use h5mpi::Origin;
use h5mpi_suite::bench::Bench;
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
