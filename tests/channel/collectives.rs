//! The collective calls that move records as they are.

use h5mpi::{Channel, Operation, Shares};

use crate::records::*;

/// The length of what one rank sends to another.
type Lengths = fn(i32, i32) -> usize;

/// All empty, few, short, uneven, several pieces, several rounds, and all equal.
const LENGTHS: [Lengths; 7] = [
    |_, _| 0,
    |from, to| ((from * 2 + to) % 3) as usize,
    |from, to| (40 + from * 30 + to) as usize,
    |from, to| if from == 1 { 0 } else { (700 + from + to) as usize },
    |from, to| if (from + to) % 2 == 0 { 11_000 } else { 1 },
    |from, to| if from == 1 && to == 0 { 90_000 } else { 2 },
    |_, _| 5,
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
    // Two ranks are past a power of two, and all share memory.
    on_nodes([(6, 6)], |world| {
        let channel = open::<Padded>(world, false);
        broadcast(&channel);
        gather(&channel);
        redistribute(&channel);
        crate::reductions::all_methods(&channel);
    });
}

/// MPI chooses other algorithms here, and a rank has more partners than it serves at a time.
#[test]
fn thirty_three_ranks_work_together() {
    fn every_call<T: Record>(channel: &Channel<T>) {
        let (rank, size) = (channel.rank(), channel.size());
        let of = |from| values(from, 60 + from as usize % 3);
        let (own, all) = (make::<T>(&of(rank)), Vec::from_iter((0..size).map(of)));
        check_shares(&channel.all_gather(&own).unwrap(), &all);
        check_shares(&channel.gather(&own, 32).unwrap(), if rank == 32 { &all } else { &[] });
        check(&channel.broadcast(&own, 7).unwrap(), &of(7));

        let part = |from: i32, to: i32| values(from * size + to, (from + to) as usize % 4);
        let parts = Vec::from_iter((0..size).map(|to| make::<T>(&part(rank, to))));
        check(&channel.scatter(&parts, 5).unwrap(), &part(5, rank));
        let expected = Vec::from_iter((0..size).map(|from| part(from, rank)));
        check_shares(&channel.all_to_all(&parts).unwrap(), &expected);
        let mine = Vec::from_iter(all.concat().into_iter().filter(|value| value.2 % size == rank));
        check(&channel.redistribute(&own, |record| record.value().2 % size).unwrap(), &mine);

        let sum = |a: Value, b: Value| (a.0.wrapping_add(b.0), a.1 + b.1, a.2 + b.2);
        for len in [1, 2600] {
            let up_to = |end| {
                (0..end)
                    .map(|rank| values(rank, len))
                    .reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| sum(a, b)).collect())
            };
            let own = records::<T>(rank, len);
            check(&channel.all_reduce(&own, Operation::Sum).unwrap(), &up_to(size).unwrap());
            let below = channel.exclusive_scan(&own, Operation::Sum).unwrap();
            check(&below, &up_to(rank).unwrap_or_default());
        }
    }
    on_nodes([(33, 6)], |world| on_each_channel!(world, every_call));
}

#[test]
fn mpis_collectives_carry_the_records() {
    for per_node in [1, 3] {
        let outcome = watched(3, per_node).on_world(|world| {
            let channel = open::<Padded>(world, false);
            let own = records::<Padded>(0, 1000);
            channel.broadcast(&own, 1).unwrap();
            channel.gather(&own[..500], 1).unwrap();
            channel.all_gather(&own[..200]).unwrap();
            channel.scatter(&[&own[..300]; 3], 1).unwrap();
            channel.all_to_all(&[&own[..400]; 3]).unwrap();
            // On one node, so few travel with the agreement.
            channel.all_gather(&own[..10]).unwrap();
        });
        let all_gathered = if per_node == 1 { 5040 } else { 4800 };
        outcome.succeeded().printed(&format!(
            "rank 2: 0 messages, Bcast 24000, Gatherv 12000, Allgatherv {all_gathered}, Scatterv 7200, Alltoallv 28800"
        ));
    }
}

/// No rank may overwrite what it has attached to one agreement while another still reads it.
#[test]
fn small_calls_in_quick_succession_keep_their_records_apart() {
    fn calls<T: Record>(channel: &Channel<T>) {
        let (rank, size) = (channel.rank(), channel.size());
        let [most, _] = around(channel, 4096);
        for (turn, len) in (0..150).zip([1, most / 3, most / 3 + 1, most, most + 1].repeat(30)) {
            let (of, root) = (|from| values(turn * size + from, len), turn % size);
            let own = make::<T>(&of(rank));
            check(&channel.broadcast(&own, root).unwrap(), &of(root));
            check_shares(&channel.all_gather(&own).unwrap(), &Vec::from_iter((0..size).map(of)));
            let parts = Vec::from_iter((0..size).map(|to| make::<T>(&of(to))));
            check(&channel.scatter(&parts, root).unwrap(), &of(rank));
            let last = |_: &T, upper: &T| T::of(upper.value());
            check(&channel.all_reduce(&own, last).unwrap(), &of(size - 1));
        }
    }
    on_nodes([(3, 3)], |world| on_each_channel!(world, calls));
}

#[test]
fn redistribute_talks_only_to_the_ranks_that_get_records() {
    let outcome = watched(6, 1).on_world(|world| {
        let channel = open::<Padded>(world, false);
        let next = (channel.rank() + 1) % 6;
        assert_eq!(channel.redistribute(records::<Padded>(0, 100), |_| next).unwrap().len(), 100);
    });
    // One for the count, and one for the records.
    outcome
        .succeeded()
        .printed("rank 2: 2 messages, Bcast 0, Gatherv 0, Allgatherv 0, Scatterv 0, Alltoallv 0");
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
            let sum = Operation::Sum;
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
                channel.all_gather(&outgoing).unwrap().into_iter().collect(),
                channel.redistribute(&outgoing, |record| record.id % 2).unwrap(),
                channel.all_reduce(&outgoing, noisy).unwrap(),
            ];
            assert!(new.iter().flatten().all(|record| record.note.is_empty()));
        }
    });
}

fn ends<T>(channel: &Channel<T>) -> [i32; 2] {
    [0, channel.size() - 1]
}

#[track_caller]
fn check_shares<T: Record>(shares: &Shares<T>, expected: &[Vec<Value>]) {
    check(shares, &expected.concat());
    assert_eq!(shares.into_iter().count(), shares.len());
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
    for len in LENGTHS {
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
    for len in LENGTHS {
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
    for (len, owner) in LENGTHS.into_iter().flat_map(|len| owners.map(|owner| (len, owner))) {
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
