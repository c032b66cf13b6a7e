//! Ghost particles beside what a user of the `mpi` crate would write.
//!
//! Two ranks share a periodic cube with one particle in each unit of volume. A repetition selects the
//! ghosts and sends them, and then, once or more, updates their positions and adds a vector back.

use std::array::from_fn;

use h5mpi::{Decomposition, ParticleDomain, fields};
use h5mpi_suite::bench::{self, Bench};
use h5mpi_suite::shapes::{Particle, ParticleTwin, Sample};
use mpi::point_to_point::send_receive_into;
use mpi::topology::Process;
use mpi::traits::*;

const CUTOFF: f64 = 1.0;

fn main() {
    bench::main(&[
        ("ghost-particles", |bench| compare(bench, 1)),
        ("ghost-particles-10-steps", |bench| compare(bench, 10)),
    ]);
}

fn compare(bench: &Bench, steps: usize) {
    let (world, rank) = (bench.world(), bench.world().rank());
    for row in bench.rows("particle", [1000, 30_000, 1_000_000]) {
        let side = (2.0 * row.size() as f64).cbrt();
        let cells = Decomposition::builder([2; 3])
            .ranks([2, 1, 1])
            .periodic([true; 3])
            .build(world)
            .unwrap();
        let mut domain =
            ParticleDomain::new(&cells, [0.0; 3], [side; 3], fields!(Particle: pos)).unwrap();
        let share = domain.share();
        let pos = |i: usize| {
            from_fn(|axis| {
                let mixed = ((3 * i + axis + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let unit = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as f64
                    / 2f64.powi(32);
                share[axis].start + unit * (share[axis].end - share[axis].start)
            })
        };
        let ids = rank as usize * row.size()..(rank as usize + 1) * row.size();
        let mut ours =
            Vec::from_iter(ids.clone().map(|i| Particle { pos: pos(i), ..Particle::sample(i) }));
        let theirs =
            Vec::from_iter(ids.map(|i| ParticleTwin { pos: pos(i), ..ParticleTwin::sample(i) }));
        let (peer, mut ghosts) = (world.process_at_rank(1 - rank), Vec::new());
        let mut by_hand = ByHand { all: theirs, owned: row.size(), ..ByHand::default() };

        let mut plain = || {
            by_hand.rebuild(&peer, &share, side);
            (0..steps).for_each(|_| by_hand.step(&peer));
        };
        let mut with_domain = || {
            ghosts = domain.ghosts(&ours, CUTOFF)?;
            (0..steps).try_for_each(|_| {
                domain.refresh(&ours, &mut ghosts, fields!(Particle: pos))?;
                ghosts.iter_mut().for_each(|ghost| ghost.vel = [1.0; 3]);
                domain.add_back(&ghosts, &mut ours, fields!(Particle: vel))
            })
        };
        row.compare(
            "hand-pack",
            |timer| timer.batch(&mut plain),
            |timer| timer.batch(|| with_domain().unwrap()),
        );

        // One more step on each side, from rest, counts the ghosts of each particle.
        ours.iter_mut().for_each(|particle| particle.vel = [0.0; 3]);
        by_hand.all.iter_mut().for_each(|particle| particle.vel = [0.0; 3]);
        domain.add_back(&ghosts, &mut ours, fields!(Particle: vel)).unwrap();
        by_hand.step(&peer);
        assert!(ours.iter().zip(&by_hand.all).all(|(ours, theirs)| ours.vel == theirs.vel));
        let key = |id, pos: [f64; 3]| (id, pos.map(f64::to_bits));
        let mut keys = [
            Vec::from_iter(ghosts.iter().map(|ghost| key(ghost.id, ghost.pos))),
            Vec::from_iter(by_hand.all[row.size()..].iter().map(|ghost| key(ghost.id, ghost.pos))),
        ];
        keys.iter_mut().for_each(|keys| keys.sort_unstable());
        assert!(keys[0] == keys[1]);
    }
}

/// The usual six swaps, of which the later pass on the ghosts of the earlier. It keeps its buffers.
#[derive(Default)]
struct ByHand {
    /// The particles, and then the ghosts.
    all: Vec<ParticleTwin>,
    owned: usize,
    swaps: [Swap; 6],
    records: Vec<ParticleTwin>,
    vectors: [Vec<[f64; 3]>; 2],
}

#[derive(Default)]
struct Swap {
    sent: Vec<usize>,
    ghosts: std::ops::Range<usize>,
    shift: [f64; 3],
}

impl ByHand {
    fn rebuild(&mut self, peer: &Process, share: &[std::ops::Range<f64>; 3], side: f64) {
        let all = &mut self.all;
        all.truncate(self.owned);
        for (axis, [down, up]) in self.swaps.as_chunks_mut().0.iter_mut().enumerate() {
            let (start, end) = (share[axis].start, share[axis].end);
            down.sent.clear();
            up.sent.clear();
            for (index, particle) in all.iter().enumerate() {
                if particle.pos[axis] <= start + CUTOFF {
                    down.sent.push(index);
                }
                if particle.pos[axis] >= end - CUTOFF {
                    up.sent.push(index);
                }
            }
            down.shift[axis] = if start == 0.0 { side } else { 0.0 };
            up.shift[axis] = if end == side { -side } else { 0.0 };
            for swap in [down, up] {
                let shifted =
                    |&at: &usize| ParticleTwin { pos: sum(all[at].pos, swap.shift), ..all[at] };
                self.records.clear();
                self.records.extend(swap.sent.iter().map(shifted));
                let first = all.len();
                if axis == 0 {
                    let mut len = 0;
                    send_receive_into(&self.records.len(), peer, &mut len, peer);
                    all.resize(first + len, ParticleTwin::default());
                    send_receive_into(&self.records[..], peer, &mut all[first..], peer);
                } else {
                    all.extend_from_slice(&self.records);
                }
                swap.ghosts = first..all.len();
            }
        }
    }

    fn step(&mut self, peer: &Process) {
        let (all, vectors) = (&mut self.all, &mut self.vectors);
        for (number, swap) in self.swaps.iter().enumerate() {
            let positions = swap.sent.iter().map(|&at| sum(all[at].pos, swap.shift));
            let positions =
                pass(vectors, positions, (number < 2).then_some(peer), swap.ghosts.len());
            all[swap.ghosts.clone()]
                .iter_mut()
                .zip(positions)
                .for_each(|(ghost, pos)| ghost.pos = *pos);
        }
        all[self.owned..].iter_mut().for_each(|ghost| ghost.vel = [1.0; 3]);
        for (number, swap) in self.swaps.iter().enumerate().rev() {
            let forces = all[swap.ghosts.clone()].iter().map(|ghost| ghost.vel);
            let forces = pass(vectors, forces, (number < 2).then_some(peer), swap.sent.len());
            swap.sent
                .iter()
                .zip(forces)
                .for_each(|(&at, force)| all[at].vel = sum(all[at].vel, *force));
        }
    }
}

/// Packs vectors, and gives the `len` of the peer, or these if there is none.
fn pass<'a>(
    [outgoing, incoming]: &'a mut [Vec<[f64; 3]>; 2],
    vectors: impl Iterator<Item = [f64; 3]>,
    peer: Option<&Process>,
    len: usize,
) -> &'a [[f64; 3]] {
    outgoing.clear();
    outgoing.extend(vectors);
    let Some(peer) = peer else { return outgoing };
    incoming.resize(incoming.len().max(len), [0.0; 3]);
    send_receive_into(outgoing.as_flattened(), peer, incoming[..len].as_flattened_mut(), peer);
    &incoming[..len]
}

fn sum(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    from_fn(|axis| a[axis] + b[axis])
}
