//! The ghosts of 500 blocks, against lists of copies that are packed by hand.

use h5mpi::{Block, BlockHalo, Blocks, Decomposition, Ghosts};
use h5mpi_suite::bench::{Bench, Row};
use h5mpi_suite::shapes::{Cell, Shape, Small};
use mpi::traits::*;

use crate::baseline::swap_bytes;

/// The sides of the blocks along each axis.
const SIDES: [&[usize]; 3] = [
    &[8, 32, 16, 24, 12, 28, 20, 10, 30, 18],
    &[24, 8, 20, 32, 14, 26, 16, 12, 28, 22],
    &[16, 32, 8, 24, 20],
];
const BLOCKS: usize = 500;

pub fn compare(bench: &Bench) {
    // In runs of ids, as they are read from a file, or dealt out, so that most faces are remote.
    let [in_runs, dealt]: [fn(usize) -> usize; 2] = [|id| 2 * id / BLOCKS, |id| id % 2];
    for row in bench.rows("cell", [1, 2]) {
        faces::<Cell>(bench, &row, in_runs);
    }
    for row in bench.rows("cell/dealt", [1, 2]) {
        faces::<Cell>(bench, &row, dealt);
    }
    for row in bench.rows("small", [2]) {
        faces::<Small>(bench, &row, in_runs);
    }
}

fn place(id: usize) -> [usize; 3] {
    [id / 50, id / 5 % 10, id % 5]
}

fn shape(id: usize) -> [usize; 3] {
    [0, 1, 2].map(|axis| SIDES[axis][place(id)[axis]])
}

/// A box of cells in a block, as lines along the last axis.
#[derive(Clone, Copy)]
struct Slab {
    id: usize,
    first: usize,
    shape: [usize; 3],
    strides: [usize; 2],
}

impl Slab {
    /// `width` layers along `axis`, from `layer` on. Layers count from the first ghost.
    fn new(id: usize, width: usize, axis: usize, layer: usize) -> Self {
        let (mut start, mut shape) = ([width; 3], shape(id));
        let strides = [(shape[1] + 2 * width) * (shape[2] + 2 * width), shape[2] + 2 * width];
        (start[axis], shape[axis]) = (layer, width);
        Self { id, first: start[0] * strides[0] + start[1] * strides[1] + start[2], shape, strides }
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn packed(&self, first: usize) -> Self {
        Self { first, strides: [self.shape[1] * self.shape[2], self.shape[2]], ..*self }
    }

    /// Line by line, or cell by cell across the last axis.
    fn copy<T: Copy>(&self, from: &[T], target: &Self, to: &mut [T]) {
        let [planes, lines, len] = self.shape;
        for plane in 0..planes {
            for line in 0..lines {
                let [at, into] = [self, target]
                    .map(|it| it.first + plane * it.strides[0] + line * it.strides[1]);
                match len {
                    1 => to[into] = from[at],
                    2 => to[into..into + 2].copy_from_slice(&from[at..at + 2]),
                    _ => to[into..into + len].copy_from_slice(&from[at..at + len]),
                }
            }
        }
    }
}

/// The row's size is the width of the ghosts. All axes are periodic.
fn faces<T: Shape>(bench: &Bench, row: &Row, owner: fn(usize) -> usize) {
    let (world, width) = (bench.world(), row.size());
    let rank = world.rank() as usize;
    let cells = |id: usize| {
        let len = shape(id).map(|side| side + 2 * width).iter().product();
        T::samples(id..id + if owner(id) == rank { len } else { 0 })
    };
    let mut arrays = Vec::from_iter((0..BLOCKS).map(cells));
    let block = |id| Block::from_vec(id as u64, shape(id), [width; 3], cells(id)).unwrap();
    let mut mesh = Blocks::from_iter((0..BLOCKS).filter(|&id| owner(id) == rank).map(block));
    let space = Decomposition::builder(SIDES.map(|sides| sides.iter().sum())).periodic([true; 3]);
    let origin = |block: &Block<T, 3>| {
        [0, 1, 2].map(|axis| SIDES[axis][..place(block.id() as usize)[axis]].iter().sum::<usize>())
    };
    let mut halo =
        BlockHalo::new(&space.build(world).unwrap(), &mesh, Ghosts::Faces, origin).unwrap();

    let (mut local, mut sends, mut receives) = (Vec::new(), Vec::new(), Vec::new());
    for (id, axis, is_high) in (0..6 * BLOCKS).map(|face| (face / 6, face / 2 % 3, face % 2 == 1)) {
        let (mut at, count) = (place(id), SIDES[axis].len());
        at[axis] = (at[axis] + if is_high { 1 } else { count - 1 }) % count;
        let other = 50 * at[0] + 5 * at[1] + at[2];
        let from = Slab::new(other, width, axis, if is_high { width } else { shape(other)[axis] });
        let to = Slab::new(id, width, axis, if is_high { width + shape(id)[axis] } else { 0 });
        match (owner(other) == rank, owner(id) == rank) {
            (true, true) => local.push((from, to)),
            (true, false) => sends.push(from),
            (false, true) => receives.push(to),
            (false, false) => {}
        }
    }
    let [mut outgoing, mut incoming] =
        [&sends, &receives].map(|slabs| vec![T::sample(1); slabs.iter().map(Slab::len).sum()]);
    let mut by_hand = || {
        sends.iter().fold(0, |at, slab| {
            slab.copy(&arrays[slab.id], &slab.packed(at), &mut outgoing);
            at + slab.len()
        });
        swap_bytes(world, &outgoing, &mut incoming, || {
            for (from, to) in &local {
                let [source, target] = arrays.get_disjoint_mut([from.id, to.id]).unwrap();
                from.copy(source, to, target);
            }
        });
        receives.iter().fold(0, |at, slab| {
            slab.packed(at).copy(&incoming, slab, &mut arrays[slab.id]);
            at + slab.len()
        });
    };
    row.compare(
        "hand-pack",
        |timer| timer.batch(&mut by_hand),
        |timer| timer.batch(|| halo.exchange(&mut mesh).unwrap()),
    );
    for block in &mesh {
        let id = block.id() as usize;
        assert!(block.as_slice() == arrays[id] && arrays[id] != cells(id));
    }
}
