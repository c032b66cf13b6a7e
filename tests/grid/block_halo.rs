//! The ghosts of blocks, against what one process works out cell by cell.

use std::array::from_fn;
use std::collections::HashMap;

use h5mpi::{Block, BlockHalo, Blocks, Decomposition, Fields, Ghosts, H5MpiType, fields};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use proptest::array::uniform;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::ALLOCATIONS;

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Probe {
    count: i32,
    value: f64,
}

/// The metadata is the origin.
type Placed<const D: usize> = Block<Probe, D, [usize; D]>;

#[test]
fn blocks_fill_each_other() {
    on_ranks([1, 4], |world| {
        random_meshes::<1>(world);
        random_meshes::<2>(world);
        random_meshes::<3>(world);
        random_meshes::<4>(world);
        a_block_of_ghosts_fetches_cells_for_interpolation(world);
        if world.size() > 1 {
            large_faces_go_in_rounds(world);
            mistakes_are_named(world);
        }
    });
}

/// Boxes that tile `shape`, from cutting one box after another, so that faces do not line up.
fn tiles<const D: usize>(shape: [usize; D], cuts: &[usize]) -> Vec<([usize; D], [usize; D])> {
    let mut boxes = vec![([0; D], shape)];
    for cut in cuts {
        let (which, axis) = (cut % boxes.len(), cut / 101 % D);
        let (mut origin, mut rest) = boxes[which];
        let len = (cut / 1009) % rest[axis].max(2).saturating_sub(1) + 1;
        boxes[which].1[axis] = len.min(rest[axis]);
        origin[axis] += boxes[which].1[axis];
        rest[axis] -= boxes[which].1[axis];
        boxes.push((origin, rest));
    }
    boxes
}

/// Each position in a block, ghosts included, in the order of its cells.
fn all_positions<const D: usize>(block: &Placed<D>) -> Vec<[isize; D]> {
    let whole = Block::<u8, D>::new(0, block.shape_with_ghosts(), [0; D]).unwrap();
    whole.positions().map(|at| from_fn(|axis| at[axis] - block.ghosts()[axis] as isize)).collect()
}

/// Meshes with holes and empty blocks, and with ghosts wider than a neighbour or than the space.
fn random_meshes<const D: usize>(world: &SimpleCommunicator) {
    let space = (uniform::<_, D>(1..[24usize, 12, 6, 4][D - 1]), uniform::<_, D>(any::<bool>()));
    let per_block = vec((0..world.size(), uniform::<_, D>(0..6 - D), 0..8), 12);
    let case = (space, vec(any::<usize>(), 0..12), per_block);
    for (turn, ((shape, periodic), cuts, choices)) in
        sample_values(24 / D, case).into_iter().enumerate()
    {
        let (ghosts, partly) = ([Ghosts::All, Ghosts::Faces][turn % 2], turn % 5 == 4);
        let make = |(id, (origin, shape)): (usize, _)| {
            let mut block =
                Block::new(id as u64, shape, choices[id].1).unwrap().with_metadata(origin);
            for (cell, count) in block.as_mut_slice().iter_mut().zip(100_000 * id as i32..) {
                *cell = Probe { count, value: f64::from(count) / 4.0 };
            }
            block
        };
        let all: Vec<Placed<D>> = tiles(shape, &cuts).into_iter().enumerate().map(make).collect();
        let is_placed = |block: &Placed<D>| choices[block.id() as usize].2 > 0;
        let global = |block: &Placed<D>, at: [isize; D]| -> [isize; D] {
            from_fn(|axis| {
                let position = block.metadata[axis] as isize + at[axis];
                if periodic[axis] { position.rem_euclid(shape[axis] as isize) } else { position }
            })
        };
        let placed = || all.iter().enumerate().filter(|(_, block)| is_placed(block));
        let owners: HashMap<_, _> = placed()
            .flat_map(|(id, block)| block.positions().map(move |at| (global(block, at), (id, at))))
            .collect();
        let (mut filled, mut added) = (all.clone(), all.clone());
        for (id, block) in placed() {
            for at in all_positions(block) {
                let is_outside =
                    |&axis: &usize| !(0..block.shape()[axis] as isize).contains(&at[axis]);
                let crossed = (0..D).filter(is_outside).count();
                let is_reached = crossed == 1 || crossed > 1 && ghosts == Ghosts::All;
                if let Some(&(owner, there)) = owners.get(&global(block, at)).filter(|_| is_reached)
                {
                    filled[id][at].count = all[owner][there].count;
                    added[owner][there].count += block[at].count;
                    if !partly {
                        filled[id][at].value = all[owner][there].value;
                        added[owner][there].value += block[at].value;
                    }
                }
            }
        }

        let mine = |blocks: &[Placed<D>]| {
            let is_mine = |block: &&Placed<D>| choices[block.id() as usize].0 == world.rank();
            Blocks::from_iter(blocks.iter().filter(is_mine).cloned())
        };
        let space =
            Decomposition::builder(shape).periodic(periodic).ranks_per_node([4, 2, 1][turn % 3]);
        let (space, mut first, mut second) = (space.build(world).unwrap(), mine(&all), mine(&all));
        let chosen = if partly { fields!(Probe: count) } else { Fields::ALL };
        let origin = |block: &Placed<D>| is_placed(block).then_some(block.metadata);
        let mut halo = BlockHalo::with_fields(&space, &first, ghosts, chosen, origin).unwrap();
        let before = ALLOCATIONS.get();
        halo.exchange(&mut first).unwrap();
        halo.add_to_owners(&mut second).unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
        assert!(first == mine(&filled) && second == mine(&added), "{D} dimensions, case {turn}");
    }
}

/// As the manual describes it.
fn a_block_of_ghosts_fetches_cells_for_interpolation(world: &SimpleCommunicator) {
    let mut level = Blocks::new();
    if world.rank() == 0 {
        level.push(
            Block::from_fn(0, [8, 8], [0, 0], |[x, y]| 10 * x + y).unwrap().with_metadata([0, 0]),
        );
    }
    level.push(Block::new(1 + world.rank() as u64, [0, 0], [1, 2]).unwrap().with_metadata([4, 4]));
    let space = Decomposition::new(world, [8, 8]).unwrap();
    let mut halo = BlockHalo::new(&space, &level, Ghosts::All, |block| block.metadata).unwrap();
    halo.exchange(&mut level).unwrap();
    assert_eq!(level.iter().last().unwrap().as_slice(), [32, 33, 34, 35, 42, 43, 44, 45]);
}

/// The ghosts are wider on one side of each face than on the other.
fn large_faces_go_in_rounds(world: &SimpleCommunicator) {
    const LEN: usize = 1500;
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let cell = |x: usize, y: usize| [(x % (2 * size) * LEN + y) as u64; 100];
    for ranks_per_node in [1, 4] {
        let space = Decomposition::builder([2 * size, LEN]).periodic([true, false]);
        let space = space.ranks_per_node(ranks_per_node).build(world).unwrap();
        let (width, len) = (1 + rank % 2, (4 + 2 * (rank % 2)) * LEN);
        let mut block = Block::from_vec(7, [2, LEN], [width, 0], vec![[0; 100]; len]).unwrap();
        block
            .positions()
            .for_each(|[x, y]| block[[x, y]] = cell(2 * rank + x as usize, y as usize));
        let mut mesh = Blocks::from_iter([block]);
        let mut halo = BlockHalo::new(&space, &mesh, Ghosts::Faces, |_| [2 * rank, 0]).unwrap();
        halo.exchange(&mut mesh).unwrap();
        let expected = (0..len).map(|at| cell(2 * (size + rank) - width + at / LEN, at % LEN));
        assert!(mesh.get(7).unwrap().as_slice().iter().copied().eq(expected));
    }
}

fn mistakes_are_named(world: &SimpleCommunicator) {
    let (rank, odd) = (world.rank() as usize, usize::from(world.rank() == 1));
    let space = Decomposition::builder([16]).periodic([true]).build(world).unwrap();
    let block = |len| Block::<f64, 1>::new(10 + rank as u64, [len], [1]).unwrap();
    let mut mesh = Blocks::from_iter([block(4)]);
    let plan = |mesh: &Blocks<_, 1>, shift| {
        BlockHalo::new(&space, mesh, Ghosts::All, |_| [4 * rank + shift])
    };
    assert_error!(plan(&mesh, odd), "blocks 11 and 12", "[8..9]");
    assert_error!(plan(&mesh, 9 * odd), "block 11", "at [13]", "index space [16]");
    assert_error!(plan(&mesh, (usize::MAX - 4) * odd), "block 11", "not inside");
    assert_error!(plan(&(0..=odd).map(|_| block(0)).collect(), 0), "two blocks", "11");
    let ghosts = [Ghosts::Faces, Ghosts::All][odd];
    assert_error!(BlockHalo::new(&space, &mesh, ghosts, |_| [4 * rank]), "Faces", "All");

    let mut halo = plan(&mesh, 0).unwrap();
    if odd == 1 {
        assert_error!(halo.exchange(&mut Blocks::from_iter([block(3)])), "block 11 of shape [4]");
    }
    assert_error!((0..3).try_for_each(|_| halo.exchange(&mut mesh)));
}
