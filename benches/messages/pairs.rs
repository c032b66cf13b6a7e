//! Calls between two ranks.

use std::cell::RefCell;

use h5mpi::Origin;
use h5mpi_suite::bench::Bench;
use h5mpi_suite::shapes::{Sample, Shape};
use mpi::ffi;
use mpi::point_to_point::send_receive_into;
use mpi::traits::*;

use crate::SIZES;
use crate::records::*;

pub fn exchange<T: Shape>(bench: &Bench, sizes: &[usize], against_bytes: bool) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T>(bench, sizes, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let (outgoing, incoming) = (&ours.outgoing[..], RefCell::new(&mut ours.incoming[..]));
        let exchange = || channel.exchange(outgoing, peer, &mut incoming.borrow_mut()).unwrap();
        if against_bytes {
            let as_bytes = || exchange_bytes(bench, outgoing, peer, &mut incoming.borrow_mut());
            row.compare("raw-bytes", |timer| timer.batch(as_bytes), |timer| timer.batch(exchange));
            incoming.borrow_mut().fill(T::default());
        }
        let (from, to) = (&theirs.outgoing[..], &mut theirs.incoming[..]);
        row.compare(
            "rsmpi-derive",
            |timer| timer.batch(|| send_receive_into(from, &process, to, &process)),
            |timer| timer.batch(exchange),
        );
        setup.check(share(peer, setup.row.size()));
    }
}

/// `send` and `receive_into`, there and back.
pub fn ping_pong<T: Shape>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T>(bench, &SIZES, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        row.compare(
            "rsmpi-derive",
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
pub fn any_length<T: Shape<Twin: Timed>>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let (process, any) = (bench.world().process_at_rank(peer), bench.world().any_process());
    for mut setup in setups::<T>(bench, &SIZES, [1, 0]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        row.compare(
            "rsmpi-derive",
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
        let keys = share(peer, row.size()).map(|i| T::Twin::sample(i).key());
        assert!(theirs.incoming.iter().map(Timed::key).eq(keys));
        ours.check(share(peer, row.size()));
    }
}

pub fn non_blocking<T: Shape>(bench: &Bench) {
    let peer = 1 - bench.world().rank();
    let process = bench.world().process_at_rank(peer);
    for mut setup in setups::<T>(bench, &SIZES, [1, 1]) {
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
            "rsmpi-derive",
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

fn exchange_bytes<T>(bench: &Bench, outgoing: &[T], peer: mpi::Rank, incoming: &mut [T]) {
    let (from, to) = (outgoing.as_ptr().cast(), incoming.as_mut_ptr().cast());
    let (sent, room) = (size_of_val(outgoing) as i32, size_of_val(incoming) as i32);
    // SAFETY: the slices have so many bytes, and those that come are whole records.
    unsafe {
        let (byte, world, status) =
            (ffi::RSMPI_UINT8_T, bench.world().as_raw(), ffi::RSMPI_STATUS_IGNORE);
        ffi::MPI_Sendrecv(from, sent, byte, peer, 0, to, room, byte, peer, 0, world, status);
    }
}
