//! Collective calls that move records. Where the counts may be uneven, both sides have to send them.

use h5mpi_suite::bench::Bench;
use h5mpi_suite::shapes::Shape;
use mpi::Count;
use mpi::datatype::{Partition, PartitionMut};
use mpi::traits::*;

use crate::SIZES;
use crate::records::*;

pub fn redistribute<T: Shape + Timed, B: Baseline>(bench: &Bench, reuses: bool) {
    let (world, rank) = (bench.world(), bench.world().rank());
    for mut setup in setups::<T, B>(bench, &[1024, 1 << 15, 1 << 20], [1, 2]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let (mut sorted, mut len) = (theirs.outgoing.clone(), 0);
        let mut plain = || {
            let mut counts = [0; 2];
            theirs.outgoing.iter().for_each(|record| counts[record.owner() as usize] += 1);
            let mut next = [0, counts[0] as usize];
            for record in &theirs.outgoing {
                let next = &mut next[record.owner() as usize];
                sorted[*next] = *record;
                *next += 1;
            }
            len = all_to_all_uneven(world, &sorted, counts, &mut theirs.incoming);
        };
        let mut redistribute = || match reuses {
            true => channel.redistribute_into(&ours.outgoing, T::owner, &mut ours.incoming),
            false => {
                ours.incoming = Vec::new();
                channel.redistribute(&ours.outgoing, T::owner).map(|mine| ours.incoming = mine)
            }
        };
        row.compare(
            B::NAME,
            |timer| timer.batch(&mut plain),
            |timer| timer.batch(|| redistribute().unwrap()),
        );
        theirs.incoming.truncate(len);
        setup.check((0..2 * setup.row.size()).filter(|&i| T::sample(i).owner() == rank));
    }
}

pub fn broadcast<T: Shape, B: Baseline>(bench: &Bench) {
    let root = bench.world().process_at_rank(0);
    for mut setup in setups::<T, B>(bench, &SIZES, [1, 0]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        (theirs.incoming, ours.incoming) = (theirs.outgoing.clone(), ours.outgoing.clone());
        row.compare(
            B::NAME,
            |timer| timer.batch(|| root.broadcast_into(&mut theirs.incoming[..])),
            |timer| timer.batch(|| channel.broadcast_into(&mut ours.incoming, 0).unwrap()),
        );
        setup.check(0..setup.row.size());
    }
}

pub fn gather<T: Shape, B: Baseline>(bench: &Bench) {
    let (root, is_root) = (bench.world().process_at_rank(0), bench.world().rank() == 0);
    for mut setup in setups::<T, B>(bench, &SIZES, [1, if is_root { 2 } else { 0 }]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let mut plain = || {
            let (own, count, mut counts) =
                (&theirs.outgoing[..], theirs.outgoing.len() as Count, [0; 2]);
            if is_root {
                root.gather_into_root(&count, &mut counts[..]);
                root.gather_varcount_into_root(own, &mut places(&mut theirs.incoming, counts));
            } else {
                root.gather_into(&count);
                root.gather_varcount_into(own);
            }
        };
        let mut gather = || channel.gather_into(&ours.outgoing, 0, &mut ours.incoming).unwrap();
        row.compare(B::NAME, |timer| timer.batch(&mut plain), |timer| timer.batch(&mut gather));
        setup.check(0..setup.ours.incoming.len());
    }
}

pub fn all_gather<T: Shape, B: Baseline>(bench: &Bench) {
    let world = bench.world();
    for mut setup in setups::<T, B>(bench, &SIZES, [1, 2]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let mut plain = || {
            let (own, mut counts) = (&theirs.outgoing[..], [0; 2]);
            world.all_gather_into(&(own.len() as Count), &mut counts[..]);
            world.all_gather_varcount_into(own, &mut places(&mut theirs.incoming, counts));
        };
        let mut gather = || channel.all_gather_into(&ours.outgoing, &mut ours.incoming).unwrap();
        row.compare(B::NAME, |timer| timer.batch(&mut plain), |timer| timer.batch(&mut gather));
        setup.check(0..2 * setup.row.size());
    }
}

pub fn scatter<T: Shape, B: Baseline>(bench: &Bench) {
    let (root, rank) = (bench.world().process_at_rank(0), bench.world().rank());
    for mut setup in setups::<T, B>(bench, &SIZES, [2, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let mut plain = || {
            let (counts, mut count) = ([row.size() as Count; 2], 0);
            if rank == 0 {
                root.scatter_into_root(&counts[..], &mut count);
                let share = &mut theirs.incoming[..count as usize];
                root.scatter_varcount_into_root(&parts(&theirs.outgoing, counts), share);
            } else {
                root.scatter_into(&mut count);
                root.scatter_varcount_into(&mut theirs.incoming[..count as usize]);
            }
        };
        let halves: [_; 2] = ours.outgoing.split_at(row.size()).into();
        let mut scatter = || channel.scatter_into(&halves, 0, &mut ours.incoming).unwrap();
        row.compare(B::NAME, |timer| timer.batch(&mut plain), |timer| timer.batch(&mut scatter));
        setup.check(share(rank, setup.row.size()));
    }
}

pub fn all_to_all<T: Shape, B: Baseline>(bench: &Bench) {
    let (world, rank) = (bench.world(), bench.world().rank());
    for mut setup in setups::<T, B>(bench, &SIZES, [2, 2]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let (len, counts) = (row.size(), [row.size() as Count; 2]);
        let halves: [_; 2] = ours.outgoing.split_at(len).into();
        row.compare(
            B::NAME,
            |timer| {
                timer.batch(|| {
                    all_to_all_uneven(world, &theirs.outgoing, counts, &mut theirs.incoming)
                })
            },
            |timer| timer.batch(|| channel.all_to_all_into(&halves, &mut ours.incoming).unwrap()),
        );
        setup.check(share(rank, len).chain(share(2 + rank, len)));
    }
}

/// Gives the number of records that came.
fn all_to_all_uneven<T: Equivalence>(
    world: &impl Communicator,
    outgoing: &[T],
    counts: [Count; 2],
    incoming: &mut [T],
) -> usize {
    let mut coming = [0; 2];
    world.all_to_all_into(&counts[..], &mut coming[..]);
    world.all_to_all_varcount_into(&parts(outgoing, counts), &mut places(incoming, coming));
    (coming[0] + coming[1]) as usize
}

type Two = [Count; 2];

fn parts<T: Equivalence>(records: &[T], counts: Two) -> Partition<'_, [T], Two, Two> {
    Partition::new(records, counts, [0, counts[0]])
}

fn places<T: Equivalence>(records: &mut [T], counts: Two) -> PartitionMut<'_, [T], Two, Two> {
    PartitionMut::new(records, counts, [0, counts[0]])
}
