//! Migration, ghosts and balance.

use std::array::from_fn;

use h5mpi::{
    Channel, Decomposition, DecompositionBuilder, ErrorKind, H5MpiType, Operation, ParticleDomain,
    fields,
};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

const LOWER: [f64; 3] = [-2.0, 0.0, 1.0];
const UPPER: [f64; 3] = [6.0, 4.0, 3.0];

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Atom {
    id: u64,
    pos: [f64; 3],
    hits: u32,
}

#[test]
fn particles_and_ghosts_match_a_serial_reference() {
    for (ranks, per_node) in [(1, 1), (2, 2), (6, 4)] {
        let outcome =
            Job::new(ranks).env("H5MPI_RANKS_PER_NODE", per_node.to_string()).on_world(|world| {
                let cells = || Decomposition::builder([8, 4, 4]);
                // Shares of one cell, with an empty one first and last.
                let lengths = Vec::from_iter((0..ranks).map(|rank| match (rank, ranks - rank) {
                    (_, 1) if ranks < 3 => 8,
                    (1, _) => 11 - ranks,
                    (0, _) | (_, 1) => 0,
                    _ => 1,
                }));
                for periodic in [[true; 3], [false, true, false]] {
                    compare(world, cells().periodic(periodic));
                    compare(world, cells().periodic(periodic).lengths(0, &lengths));
                }
                mistakes(world);
                lists_and_single_precision(world);
                clusters_are_balanced(world);
                ghosts_follow_cuts_that_are_rounded_or_moved(world);
            });
        outcome.succeeded();
    }
}

/// Positions are multiples of 1/4, so many are exactly on a cut or a cutoff, and sums are exact.
fn compare(world: &SimpleCommunicator, cells: DecompositionBuilder<3>) {
    let cells = cells.build(world).unwrap();
    let (periodic, lens) = (cells.periodic(), from_fn::<_, 3, _>(|axis| UPPER[axis] - LOWER[axis]));
    let mut domain = ParticleDomain::new(&cells, LOWER, UPPER, fields!(Atom: pos)).unwrap();
    let atom = |id: u64| {
        let places = |axis: usize| (4.0 * lens[axis]) as u64 + u64::from(!periodic[axis]);
        let random =
            |axis: usize| (3 * id + axis as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        Atom {
            id,
            pos: from_fn(|axis| LOWER[axis] + (random(axis) % places(axis)) as f64 / 4.0),
            hits: 0,
        }
    };
    let (all, share) = (Vec::from_iter((0..150).map(atom)), domain.share());
    assert_eq!(share[0].start, LOWER[0] + cells.share()[0].start as f64);

    // They start on any rank, some boxes away.
    let away = |atom: &Atom| {
        let jump =
            |axis: usize| f64::from(periodic[axis]) * (atom.id as f64 % 7.0 - 3.0) * lens[axis];
        Atom { pos: from_fn(|axis| atom.pos[axis] + jump(axis)), ..*atom }
    };
    let mut atoms = Vec::from_iter(
        all.iter().skip(world.rank() as usize).step_by(world.size() as usize).map(away),
    );
    domain.migrate(&mut atoms).unwrap();
    let is_ours = |atom: &&Atom| {
        (0..3).all(|axis| {
            let (x, range) = (atom.pos[axis], &share[axis]);
            range.contains(&x) || x == UPPER[axis] && x == range.end && !range.is_empty()
        })
    };
    assert_eq!(sorted(atoms.clone()), Vec::from_iter(all.iter().filter(is_ours).copied()));
    assert!(atoms.iter().all(|atom| domain.owner(away(atom).pos) == Some(world.rank())));

    let channel = Channel::<u64>::new(world).unwrap();
    for cutoff in [0.0, 0.75, 2.5] {
        let mut expected = Vec::new();
        for image in (0..125).map(|n| [n / 25 - 2, n / 5 % 5 - 2, n % 5 - 2]) {
            if (0..3).any(|axis| share[axis].is_empty() || image[axis] != 0 && !periodic[axis]) {
                continue;
            }
            for atom in all.iter().filter(|atom| image != [0; 3] || !is_ours(atom)) {
                let pos: [f64; 3] =
                    from_fn(|axis| atom.pos[axis] + f64::from(image[axis]) * lens[axis]);
                if (0..3).all(|axis| {
                    (share[axis].start - cutoff..=share[axis].end + cutoff).contains(&pos[axis])
                }) {
                    expected.push(Atom { pos, ..*atom });
                }
            }
        }
        let mut ghosts = domain.ghosts(&atoms, cutoff).unwrap();
        assert_eq!(sorted(ghosts.clone()), sorted(expected));

        // Other fields leave the positions alone, and positions are shifted once.
        let mut moved = Vec::from_iter(atoms.iter().map(|atom| Atom {
            pos: atom.pos.map(|x| x - 0.5),
            hits: 1,
            ..*atom
        }));
        let before = ghosts.clone();
        domain.refresh(&moved, &mut ghosts, fields!(Atom: hits)).unwrap();
        assert!(ghosts.iter().zip(&before).all(|(new, old)| *new == Atom { hits: 1, ..*old }));
        domain.refresh(&moved, &mut ghosts, fields!(Atom: pos)).unwrap();
        assert!(ghosts.iter().zip(&before).all(|(new, old)| new.pos == old.pos.map(|x| x - 0.5)));

        domain.add_back(&ghosts, &mut moved, fields!(Atom: hits)).unwrap();
        let mut counts = [1; 150];
        let ids = channel.all_gather(Vec::from_iter(ghosts.iter().map(|ghost| ghost.id))).unwrap();
        ids.into_iter().for_each(|id| counts[id as usize] += 1);
        assert!(moved.iter().all(|atom| atom.hits == counts[atom.id as usize]));
    }
}

fn sorted(mut atoms: Vec<Atom>) -> Vec<Atom> {
    atoms.sort_by(|a, b| (a.id, a.pos).partial_cmp(&(b.id, b.pos)).unwrap());
    atoms
}

fn mistakes(world: &SimpleCommunicator) {
    let cells =
        Decomposition::builder([8, 4, 4]).periodic([true, false, true]).build(world).unwrap();
    assert_error!(ParticleDomain::new(&cells, LOWER, UPPER, fields!(Atom: id)), "3 numbers");
    assert_error!(ParticleDomain::new(&cells, UPPER, LOWER, fields!(Atom: pos)), "axis 0");
    let mut domain = ParticleDomain::new(&cells, LOWER, UPPER, fields!(Atom: pos)).unwrap();
    let (last, good) =
        (world.size() - 1, Atom { id: 0, pos: domain.share().map(|range| range.start), hits: 0 });
    assert_error!(domain.refresh(&[], &mut [], fields!(Atom: pos)), "call `ghosts`");

    for pos in [[f64::NAN, 1.0, 2.0], [0.0, 4.25, 2.0], [0.0, 1.0, f64::INFINITY]] {
        let mut atoms = vec![good; 3];
        if world.rank() == last {
            atoms[2].pos = pos;
        }
        let errors = [
            domain.migrate(&mut atoms),
            domain.balance(&mut atoms, |_| 1.0),
            domain.ghosts(&atoms, 1.0).map(drop),
        ];
        for error in errors.map(Result::unwrap_err) {
            assert_eq!(
                (error.kind(), error.rank(), error.row()),
                (ErrorKind::Input, Some(last), Some(2)),
                "{error}"
            );
        }
        assert!(atoms.len() == 3 && domain.owner(pos).is_none());
    }
    let mut atoms = vec![good];
    assert_error!(domain.balance(&mut atoms, |_| -1.0), "weight -1");
    assert_error!(domain.ghosts(&atoms, f64::NAN), "cutoff NaN");
    assert_eq!(domain.ghosts(&atoms, 1e9).unwrap_err().kind(), ErrorKind::Limit);
    if last > 0 {
        assert_eq!(
            domain.ghosts(&atoms, world.rank().into()).unwrap_err().kind(),
            ErrorKind::Disagreement
        );
    }
    let mut ghosts = domain.ghosts(&atoms, 1.0).unwrap();
    domain.migrate(&mut atoms).unwrap();
    assert_error!(domain.refresh(&atoms, &mut ghosts, fields!(Atom: pos)), "after each migration");
}

fn lists_and_single_precision(world: &SimpleCommunicator) {
    #[derive(H5MpiType, Debug, Default, PartialEq)]
    struct Tracer {
        hits: u64,
        x: f32,
        history: Vec<u64>,
        y: f32,
    }
    let cells = Decomposition::builder([60, 60]).periodic([true; 2]).build(world).unwrap();
    let mut domain =
        ParticleDomain::new(&cells, [0.0, 0.7], [1.0, 1.7], fields!(Tracer: x, y)).unwrap();
    // Wrapping these gives the upper end, or less than the lower, once it is rounded.
    let places =
        (0..40).map(|n| [n as f32 / 7.0 - 2.0, n as f32 / 9.0]).chain([[-1e-10, 0.7], [1.0, 1.7]]);
    let tracers = (0..).zip(places).map(|(len, [x, y])| Tracer {
        hits: 0,
        x,
        y,
        history: (0..len).collect(),
    });
    let mut tracers = Vec::from_iter(tracers.filter(|_| world.rank() == 0));
    domain.migrate(&mut tracers).unwrap();
    let [xs, ys] = domain.share();
    assert!(
        tracers.iter().all(|it| xs.contains(&it.x.into()) && ys.contains(&it.y.into())),
        "{tracers:?}"
    );

    // With a cutoff of the whole box, each rank has at least two images along each axis.
    let mut ghosts = domain.ghost_fields(&tracers, 1.0, fields!(Tracer: x, y)).unwrap();
    assert!(
        tracers.len() + ghosts.len() >= 4 * 42 && ghosts.iter().all(|it| it.history.is_empty())
    );
    assert!(ghosts.iter().any(|it| it.x < 0.0) && ghosts.iter().any(|it| it.y > 1.7));
    ghosts.iter_mut().for_each(|ghost| ghost.hits = 1);
    domain.add_back(&ghosts, &mut tracers, fields!(Tracer: hits)).unwrap();
    let counts = [tracers.iter().map(|it| it.hits).sum(), ghosts.len() as u64];
    let sums = Channel::<u64>::new(world).unwrap().all_reduce(&counts[..], Operation::Sum).unwrap();
    assert_eq!(sums[0], sums[1]);
    assert_error!(domain.refresh(&tracers, &mut ghosts, fields!(Tracer: history)), "fixed size");

    let histories = Vec::from_iter(tracers.into_iter().map(|tracer| tracer.history));
    let mut all = Channel::new(world).unwrap().all_gather(histories).unwrap().into_vec();
    all.sort();
    assert!(all.into_iter().eq((0..42).map(|len| Vec::from_iter(0..len))));
}

fn clusters_are_balanced(world: &SimpleCommunicator) {
    let cells = Decomposition::builder([8, 4, 4]).ranks([0, 1, 1]).build(world).unwrap();
    let mut domain = ParticleDomain::new(&cells, LOWER, UPPER, fields!(Atom: pos)).unwrap();
    let (even, size) = (domain.share(), world.size() as usize);
    domain.balance(&mut Vec::new(), |_| 1.0).unwrap();
    assert_eq!(domain.share(), even);

    let atom = |id: u64| Atom {
        id,
        pos: [5.0 + (id as f64 / 1200.0).powi(2), 1.0, 2.0],
        hits: 1 + id as u32 / 600,
    };
    let mut atoms = Vec::from_iter((0..1200).filter(|_| world.rank() == 0).map(atom));
    domain.balance(&mut atoms, |_| 1.0).unwrap();
    assert_eq!(atoms.len(), 1200 / size);
    domain.balance(&mut atoms, |atom| atom.hits.into()).unwrap();
    assert_eq!(atoms.iter().map(|atom| atom.hits as usize).sum::<usize>(), 1800 / size);
    assert!(atoms.iter().all(|atom| domain.share()[0].contains(&atom.pos[0])));
}

/// A cutoff of whole shares ends on a cut, where rounding decides whether two ranks are neighbours.
fn ghosts_follow_cuts_that_are_rounded_or_moved(world: &SimpleCommunicator) {
    let cells = Decomposition::builder([6, 1, 1]).ranks([0, 1, 1]).periodic([true, false, false]);
    let (cells, lower, upper) = (cells.build(world).unwrap(), [0.1, 0.0, 0.0], [0.7, 1.0, 1.0]);
    let mut domain = ParticleDomain::new(&cells, lower, upper, fields!(Atom: pos)).unwrap();
    let x = |id: u64| 0.1 + 0.6 * ((id as f64 + 0.37) / 300.0).powi(2);
    let atom = |id| Atom { id, pos: [x(id), 0.5, 1.0], hits: 0 };
    let mut atoms = Vec::from_iter((0..300).filter(|_| world.rank() == 0).map(atom));
    domain.migrate(&mut atoms).unwrap();
    for cutoffs in [&[0.1, 0.2, 0.3, 0.6, 0.05][..], &[0.05, 0.25]] {
        for &cutoff in cutoffs {
            let [share, ..] = domain.share();
            let is_ghost = |&(id, image): &(u64, i32)| {
                let x = x(id) + 0.6 * f64::from(image);
                (share.start - cutoff..share.end + cutoff).contains(&x) && !share.contains(&x)
            };
            let images = (0..300).flat_map(|id| (-2..=2).map(move |image| (id, image)));
            let ghosts = sorted(domain.ghosts(&atoms, cutoff).unwrap());
            assert!(ghosts.iter().map(|it| it.id).eq(images.filter(is_ghost).map(|it| it.0)));
        }
        domain.balance(&mut atoms, |_| 1.0).unwrap();
    }
}
