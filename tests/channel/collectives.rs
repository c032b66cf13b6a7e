//! The collective calls that move records as they are.

use h5mpi::{Channel, Shares};

use crate::records::*;

/// The length of what one rank sends to another.
type Lengths = fn(i32, i32) -> usize;

/// All empty, few, around what rides with the agreement, several pieces, and past a 16-bit count.
const LENGTHS: [Lengths; 6] = [
    |_, _| 0,
    |from, to| ((from * 2 + to) % 3) as usize,
    |from, to| (40 + from * 30 + to) as usize,
    |from, to| if from == 1 { 0 } else { (700 + from + to) as usize },
    |from, to| if (from + to) % 2 == 0 { 11_000 } else { 1 },
    |from, to| if from == 1 && to == 0 { 66_000 } else { 2 },
];

#[test]
fn every_call_matches_its_serial_reference() {
    on_nodes([(1, 1), (2, 1), (3, 3), (4, 2)], |world| {
        on_each_channel!(world, broadcast);
        on_each_channel!(world, gather);
        on_each_channel!(world, scatter_and_all_to_all);
        on_each_channel!(world, redistribute);
    });
}

#[test]
fn many_ranks_work_together() {
    // Two ranks have no seat in the butterfly, and the last has a node to itself.
    on_nodes([(6, 5)], |world| {
        let channel = open::<Padded>(world, false);
        broadcast(&channel);
        gather(&channel);
        redistribute(&channel);
        crate::reductions::all_methods(&channel);
    });
}

#[test]
fn sixteen_ranks_work_together() {
    on_nodes([(16, 6)], |world| {
        let channel = open::<Noted>(world, true);
        let (rank, size) = (channel.rank(), channel.size());
        for len in [1, 1000] {
            let (own, of) = (records::<Noted>(rank, len), |from| values(from, len));
            let all: Vec<_> = (0..size).flat_map(of).collect();
            check(&channel.all_gather(&own).unwrap(), &all);
            let mine: Vec<_> = all.into_iter().filter(|value| value.2 % size == rank).collect();
            check(&channel.redistribute(&own, |record| record.id % size).unwrap(), &mine);
            check(&channel.broadcast(&own, 7).unwrap(), &of(7));
            let last = |_: &Noted, right: &Noted| Noted::of(right.value());
            check(&channel.all_reduce(&own, last).unwrap(), &of(size - 1));
        }
    });
}

#[test]
fn skipped_fields_are_kept_in_old_records_and_default_in_new_ones() {
    on_nodes([(2, 1), (2, 2)], |world| {
        let channel = open::<Noted>(world, true);
        let (rank, peer) = (channel.rank(), 1 - channel.rank());
        for len in [2, 12_000] {
            let noted = |note: &str| {
                let mut records = records::<Noted>(rank, len);
                records.iter_mut().for_each(|record| record.note = note.into());
                records
            };
            let (outgoing, mut old) = (noted("sent"), noted("kept"));
            let halves = [&outgoing[..len / 2], &outgoing[len / 2..]];
            let sum = h5mpi::Operation::Sum;
            channel.exchange(&outgoing, peer, &mut old).unwrap();
            channel.exchange(&outgoing, rank, &mut old).unwrap();
            channel.broadcast_into(&mut old, 1).unwrap();
            channel.gather_into(halves[0], 0, &mut old).unwrap();
            channel.all_gather_into(halves[0], &mut old).unwrap();
            channel.scatter_into(&[&outgoing; 2], 0, &mut old).unwrap();
            channel.all_to_all_into(&halves, &mut old).unwrap();
            channel.all_reduce_into(&outgoing, sum, &mut old).unwrap();
            channel.scan_into(&outgoing, sum, &mut old).unwrap();
            let noisy = |a: &Noted, b: &Noted| {
                assert!(a.note.is_empty() && b.note.is_empty());
                Noted { note: "made".into(), ..Noted::of(a.value()) }
            };
            channel.reduce_into(&outgoing, noisy, 1, &mut old).unwrap();
            assert!(old.iter().all(|record| record.note == "kept"));

            let new = [
                channel.broadcast(&outgoing, 0).unwrap(),
                channel.all_gather(&outgoing).unwrap().into_vec(),
                channel.redistribute(&outgoing, |record| record.id % 2).unwrap(),
                channel.all_reduce(&outgoing, noisy).unwrap(),
            ];
            assert!(new.iter().flatten().all(|record| record.note.is_empty()));
        }
    });
}

/// A count is handled alike whatever the layout, and converting so many records is slow.
fn all_lengths<T>(channel: &Channel<T>) -> impl Iterator<Item = Lengths> {
    LENGTHS.into_iter().take(LENGTHS.len() - usize::from(channel.converts()))
}

fn ends<T>(channel: &Channel<T>) -> [i32; 2] {
    [0, channel.size() - 1]
}

#[track_caller]
fn check_shares<T: Record>(shares: &Shares<T>, expected: &[Vec<Value>]) {
    check(shares, &expected.concat());
    assert!(shares.shares().map(<[T]>::len).eq(expected.iter().map(Vec::len)));
    (0..).zip(expected).for_each(|(rank, expected)| check(shares.share(rank), expected));
    assert!(shares.share(-1).is_empty() && shares.share(expected.len() as i32).is_empty());
}

fn broadcast<T: Record>(channel: &Channel<T>) {
    for (len, root) in lengths(channel).into_iter().zip(ends(channel).into_iter().cycle()) {
        let mut own = records::<T>(channel.rank(), len);
        let ignored = if channel.rank() == root { len } else { len / 2 };
        check(&channel.broadcast(&own[..ignored], root).unwrap(), &values(root, len));
        channel.broadcast_into(&mut own, root).unwrap();
        check(&own, &values(root, len));
    }
}

fn gather<T: Record>(channel: &Channel<T>) {
    for len in all_lengths(channel) {
        let all: Vec<_> = (0..channel.size()).map(|from| values(from, len(from, 0))).collect();
        let own = make::<T>(&all[channel.rank() as usize]);
        for root in ends(channel) {
            let expected = if channel.rank() == root { &all[..] } else { &[] };
            check_shares(&channel.gather(&own, root).unwrap(), expected);
            let mut incoming = blank::<T>(expected.concat().len());
            channel.gather_into(&own, root, &mut incoming).unwrap();
            check(&incoming, &expected.concat());
        }
        check_shares(&channel.all_gather(&own).unwrap(), &all);
        let mut incoming = blank::<T>(all.concat().len());
        channel.all_gather_into(&own, &mut incoming).unwrap();
        check(&incoming, &all.concat());
    }
}

fn scatter_and_all_to_all<T: Record>(channel: &Channel<T>) {
    let (rank, size) = (channel.rank(), channel.size());
    for len in all_lengths(channel) {
        let part = |from, to| values(from * size + to, len(from, to));
        let parts: Vec<_> = (0..size).map(|to| make::<T>(&part(rank, to))).collect();
        for root in ends(channel) {
            check(&channel.scatter(&parts, root).unwrap(), &part(root, rank));
            let mut incoming = blank::<T>(len(root, rank));
            let parts = if rank == root { &parts[..] } else { &[] };
            channel.scatter_into(parts, root, &mut incoming).unwrap();
            check(&incoming, &part(root, rank));
        }
        let expected: Vec<_> = (0..size).map(|from| part(from, rank)).collect();
        check_shares(&channel.all_to_all(&parts).unwrap(), &expected);
        let mut incoming = blank::<T>(expected.concat().len());
        channel.all_to_all_into(&parts, &mut incoming).unwrap();
        check(&incoming, &expected.concat());
    }
}

fn redistribute<T: Record>(channel: &Channel<T>) {
    let (rank, size) = (channel.rank(), channel.size());
    let owners: [&dyn Fn(Value) -> i32; 2] =
        [&|(kind, _, id)| (id / 5 + i32::from(kind)) % size, &|_| size - 1];
    for (len, owner) in all_lengths(channel).flat_map(|len| owners.map(|owner| (len, owner))) {
        let of = |from| values(from, len(from, 0));
        let mut seen = Vec::new();
        let mine = channel.redistribute(make::<T>(&of(rank)), |record| {
            seen.push(record.value());
            owner(record.value())
        });
        let expected: Vec<_> =
            (0..size).flat_map(of).filter(|&value| owner(value) == rank).collect();
        check(&mine.unwrap(), &expected);
        assert!(seen == of(rank), "the owner of each record is asked for once");

        let (own, mut mine) = (make::<T>(&of(rank)), blank(100));
        channel.redistribute_into(own, |record| owner(record.value()), &mut mine).unwrap();
        check(&mine, &expected);
    }
}
