//! Irregular exchange, against what one process works out from all the lists.

use std::thread::sleep;
use std::time::Duration;

use h5mpi::Operation::{Max, Min, Sum};
use h5mpi::{
    Decomposition, ErrorKind, Exchange, Fields, FixedStr, H5MpiType, ParticleDomain, fields,
};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::ALLOCATIONS;

/// Runs `body` on one node, on nodes of two ranks, and with no shared memory.
fn on_each_route(ranks: usize, body: impl Fn(&SimpleCommunicator)) {
    for ranks_per_node in [ranks, 2, 1].into_iter().take(if ranks > 2 { 3 } else { 1 }) {
        let job = Job::new(ranks).env("H5MPI_RANKS_PER_NODE", ranks_per_node.to_string());
        job.on_world(&body).succeeded();
    }
}

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Node {
    level: u8,
    pos: [f64; 3],
    count: i32,
}

fn node(seed: u64) -> Node {
    let real = (seed % 1009) as f64;
    Node { level: (seed % 251) as u8, pos: [real, -real, 0.5], count: (seed % 977) as i32 - 400 }
}

/// One test, since starting the jobs takes longer than what they do.
#[test]
fn plans_on_each_route() {
    for ranks in [1, 5] {
        on_each_route(ranks, |world| {
            random_plans_match_a_serial_program(world);
            any_fields_travel_and_skipped_ones_stay(world);
            particles_are_refreshed_with_no_allocation(world);
            if world.size() > 1 {
                long_lists_go_in_rounds(world);
                bad_lists_are_named_on_every_rank(world);
                bad_calls_hang_no_rank(world);
            }
        });
    }
}

/// One plan is set again and again, in all three ways.
fn random_plans_match_a_serial_program(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let mut plan = Exchange::<Node>::from_ids(world, &[], &[]).unwrap();
    // The owner of each record, and the record and the rank of each ghost.
    let case = (vec(0..size, 1..150), vec((any::<usize>(), 0..size), 0..300), 0..=size);
    for (turn, (owners, ghosts, idle)) in sample_values(18, case).into_iter().enumerate() {
        let id = |record: usize| (record as u64).wrapping_mul([1, 700, u64::MAX / 149][turn / 6]);
        let owner = |record: usize| if owners[record] == idle { 0 } else { owners[record] };
        let index = |record| (0..record).filter(|&other| owner(other) == owner(record)).count();
        let mine = Vec::from_iter((0..owners.len()).filter(|&record| owner(record) == rank));
        let ghosts = ghosts.iter().filter(|ghost| ghost.1 != idle);
        let mut ghosts = Vec::from_iter(ghosts.map(|&(record, on)| (record % owners.len(), on)));
        if turn % 3 == 2 {
            ghosts.sort_by_key(|&(record, _)| owner(record));
        }
        let here = Vec::from_iter((0..ghosts.len()).filter(|&ghost| ghosts[ghost].1 == rank));
        let needed = Vec::from_iter(here.iter().map(|&ghost| ghosts[ghost].0));
        let ids = |records: &[usize]| Vec::from_iter(records.iter().map(|&record| id(record)));
        let sources = needed.iter().map(|&record| (owner(record) as i32, index(record)));
        let sent = ghosts.iter().filter(|&&(record, _)| owner(record) == rank);
        let destinations = sent.map(|&(record, on)| (index(record), on as i32));
        match turn % 3 {
            0 => plan.set_ids(&ids(&mine), &ids(&needed)),
            1 => plan.set_sources(mine.len(), &Vec::from_iter(sources)),
            _ => plan.set_destinations(mine.len(), &Vec::from_iter(destinations)),
        }
        .unwrap();
        assert_eq!((plan.owned_len(), plan.ghost_len()), (mine.len(), needed.len()));

        let nodes = |records: &[usize]| Vec::from_iter(ids(records).into_iter().map(node));
        let (owned, mut copies) = (nodes(&mine), vec![Node::default(); needed.len()]);
        plan.start_forward(&owned, fields!(Node: pos)).unwrap().finish(&mut copies).unwrap();
        let only_pos = nodes(&needed).into_iter().map(|it| Node { pos: it.pos, ..Node::default() });
        assert_eq!(copies, Vec::from_iter(only_pos));
        let before = ALLOCATIONS.get();
        plan.forward(&owned, &mut copies).unwrap();
        plan.forward_fields(&owned, &mut copies, fields!(Node: pos)).unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
        assert_eq!(copies, nodes(&needed));
        assert_eq!(plan.new_ghosts(&owned).unwrap(), copies);

        let deposit = |ghost: usize| node(31 * ghost as u64);
        let deposits = Vec::from_iter(here.iter().map(|&ghost| deposit(ghost)));
        let [mut sums, mut least, mut greatest] = [(); 3].map(|()| owned.clone());
        let before = ALLOCATIONS.get();
        plan.reverse(&deposits, &mut sums, Sum).unwrap();
        plan.start_reverse(&deposits, Fields::ALL, Min).unwrap().finish(&mut least).unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
        plan.reverse_fields(&deposits, &mut greatest, fields!(Node: count), Max).unwrap();
        for (at, &record) in mine.iter().enumerate() {
            let of_record = (0..ghosts.len()).filter(|&ghost| ghosts[ghost].0 == record);
            let all = Vec::from_iter(of_record.map(deposit).chain([owned[at]]));
            let counts = all.iter().map(|node| node.count);
            let level = all.iter().fold(0u8, |sum, node| sum.wrapping_add(node.level));
            let pos = [0, 1, 2].map(|axis| all.iter().map(|node| node.pos[axis]).sum());
            assert_eq!(sums[at], Node { level, pos, count: counts.clone().sum() });
            assert_eq!(Some(least[at].count), counts.clone().min());
            assert_eq!(greatest[at], Node { count: counts.max().unwrap(), ..owned[at] });
        }
    }
}

fn any_fields_travel_and_skipped_ones_stay(world: &SimpleCommunicator) {
    #[derive(H5MpiType, Clone, Debug, Default, PartialEq)]
    struct Tagged {
        name: FixedStr<7>,
        is_fixed: bool,
        #[h5mpi(skip)]
        cache: Vec<u8>,
    }
    let tagged = |rank: i32, index: usize, cache: &[u8]| Tagged {
        name: FixedStr::new(&format!("{rank}.{index}")).unwrap(),
        is_fixed: index == 2,
        cache: cache.into(),
    };
    let next = (world.rank() + 1) % world.size();
    let mut plan = Exchange::from_sources(world, 3, &[(next, 2), (next, 0)]).unwrap();
    let owned = [0, 1, 2].map(|index| tagged(world.rank(), index, &[1]));
    let mut ghosts = [tagged(9, 9, &[2]), tagged(9, 9, &[3])];
    plan.forward(&owned, &mut ghosts).unwrap();
    assert_eq!(ghosts, [tagged(next, 2, &[2]), tagged(next, 0, &[3])]);
    assert_eq!(plan.new_ghosts(&owned).unwrap(), [tagged(next, 2, &[]), tagged(next, 0, &[])]);
    let sum = plan.reverse_fields(&ghosts, &mut owned.clone(), fields!(Tagged: is_fixed), Sum);
    assert_error!(sum, "`is_fixed`");
}

fn particles_are_refreshed_with_no_allocation(world: &SimpleCommunicator) {
    let cells = Decomposition::builder([10; 3]).periodic([true; 3]).build(world).unwrap();
    let mut domain = ParticleDomain::new(&cells, [0.0; 3], [1.0; 3], fields!(Node: pos)).unwrap();
    let mut nodes = [Node { pos: domain.share().map(|range| range.start), ..node(1) }];
    let mut ghosts = domain.ghosts(&nodes, 0.01).unwrap();
    let allocations = [(); 2].map(|()| {
        let before = ALLOCATIONS.get();
        domain.refresh(&nodes, &mut ghosts, fields!(Node: pos)).unwrap();
        domain.add_back(&ghosts, &mut nodes, fields!(Node: count)).unwrap();
        ALLOCATIONS.get() - before
    });
    assert_eq!((allocations[1], nodes[0].count), (0, 15 * node(1).count));
}

/// Rank 0 has megabytes of ghosts from rank 1, and the others have none.
fn long_lists_go_in_rounds(world: &SimpleCommunicator) {
    const LEN: usize = 3000;
    let sources = Vec::from_iter((0..2 * LEN).map(|ghost| (1, ghost * 7 % LEN)));
    let sources = &sources[..if world.rank() == 0 { 2 * LEN } else { 0 }];
    let mut owned = Vec::from_iter((0..LEN as u64).map(|index| [index; 100]));
    let mut plan = Exchange::from_sources(world, LEN, sources).unwrap();
    let ghosts = plan.new_ghosts(&owned).unwrap();
    assert!(ghosts.iter().zip(sources).all(|(ghost, source)| *ghost == owned[source.1]));
    plan.reverse(&ghosts, &mut owned, Sum).unwrap();
    let factor = if world.rank() == 1 { 3 } else { 1 };
    assert!(owned.iter().zip(0..).all(|(record, index)| *record == [factor * index; 100]));
}

fn bad_lists_are_named_on_every_rank(world: &SimpleCommunicator) {
    let (rank, odd) = (world.rank() as u64, world.rank() == 1);
    let next = (rank + 1) % world.size() as u64;
    let mut plan = Exchange::<u64>::from_ids(world, &[rank], &[next]).unwrap();
    let unowned = plan.set_ids(&[rank], &[if odd { 7777 } else { next }]);
    assert_eq!(assert_error!(unowned, "no rank owns id 7777", "rank 1").kind(), ErrorKind::Input);
    assert_error!(plan.set_ids(&[if odd { 3 } else { rank }], &[]), "id 3", "rank 1 and rank 3");
    assert_error!(plan.set_ids(&[rank, rank + 9 * u64::from(!odd)], &[]), "id 1", "twice");
    let index = plan.set_sources(4, &[(2, if odd { 4 } else { 3 })]);
    assert_eq!(assert_error!(index, "rank 1 needs index 4 of rank 2", "owns 4").row(), Some(4));
    assert_error!(plan.set_sources(1, &[(0, 0), (-i32::from(odd), 0)]), "ghost 1", "rank -1");
    assert_error!(plan.set_destinations(2, &[(1 + usize::from(odd), 0)]), "index 2", "the 2 owned");
    assert_error!(plan.set_destinations(2, &[(1, 99 * i32::from(odd))]), "index 1", "rank 99");
    let mixed = if odd { plan.set_ids(&[], &[]) } else { plan.set_sources(0, &[]) };
    assert_eq!(assert_error!(mixed, "from ids").kind(), ErrorKind::Disagreement);
    assert_eq!(plan.new_ghosts(&[rank]).unwrap(), [next]);
    plan.set_sources(usize::MAX, &[(0, usize::MAX - 1); 2]).unwrap();

    let types = match odd {
        true => Exchange::<i64>::from_ids(world, &[], &[]).map(drop),
        false => Exchange::<f64>::from_ids(world, &[], &[]).map(drop),
    };
    assert_error!(types, "f64", "i64");
}

fn bad_calls_hang_no_rank(world: &SimpleCommunicator) {
    let next = (world.rank() + 1) % world.size();
    for mistake in ["length", "fields", "unfinished", "dropped"] {
        let mut plan = Exchange::<Node>::from_sources(world, 1, &[(next, 0)]).unwrap();
        let (owned, mut ghosts) = ([node(1)], [node(2)]);
        match (world.rank(), mistake) {
            (0, "length") => {
                assert_error!(plan.forward(&owned, &mut []), "for 1 ghosts", "the slice has 0");
            }
            (0, "fields") => {
                let error =
                    assert_error!(plan.forward_fields(&owned, &mut ghosts, fields!(Node: pos)));
                assert_eq!((error.kind(), ghosts), (ErrorKind::Disagreement, [node(2)]));
            }
            (0, "unfinished") => drop(plan.start_forward(&owned, Fields::ALL)),
            (0, _) => continue,
            _ => {}
        }
        assert_error!((0..world.size()).try_for_each(|_| plan.forward(&owned, &mut ghosts)));
        assert_error!(plan.set_sources(0, &[]));
    }
}

#[test]
fn a_plan_may_move_to_another_thread() {
    let job = Job::new(2).run(|| {
        let threads = mpi::Threading::Multiple;
        let (universe, _) = h5mpi::mpi::initialize_with_threading(threads).unwrap();
        let rank = universe.world().rank();
        let mut plan = Exchange::from_sources(&universe.world(), 1, &[(1 - rank, 0)]).unwrap();
        let ghosts = std::thread::spawn(move || plan.new_ghosts(&[rank])).join().unwrap();
        assert_eq!(ghosts.unwrap(), [1 - rank]);
    });
    job.succeeded();
}

#[test]
fn sums_have_the_same_bits_on_any_route_and_at_any_pace() {
    on_ranks([4], |world| {
        let sums = [("1", 0), ("2", 1), ("4", 2), ("4", 3)].map(|(ranks_per_node, slow)| {
            // SAFETY: no other thread of a rank reads the environment by now.
            unsafe { std::env::set_var("H5MPI_RANKS_PER_NODE", ranks_per_node) };
            let sources = Vec::from_iter((0..200).map(|ghost| (ghost % 4, ghost as usize % 3)));
            let mut plan = Exchange::from_sources(world, 3, &sources).unwrap();
            let term = |ghost| (f64::from(ghost) + f64::from(world.rank()) / 7.0).tan();
            let (ghosts, mut owned) = (Vec::from_iter((0..200).map(term)), [0.1; 3]);
            sleep(Duration::from_millis(if world.rank() == slow { 20 } else { 0 }));
            plan.reverse(&ghosts, &mut owned, Sum).unwrap();
            owned
        });
        assert!(sums.iter().all(|sum| *sum == sums[0]));
    });
}
