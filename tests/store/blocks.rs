//! Blocks that are stored by any ranks, and read or moved to any others.

use std::array::from_fn;
use std::path::Path;
use std::process::Command;

use h5mpi::{Block, Blocks, File, H5MpiType, Storage};
use h5mpi_suite::shapes::{Cell, Sample, Skipping};
use h5mpi_suite::*;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use proptest::prelude::*;

use crate::{CELLS, GHOST, number, on_first};

/// Not `Copy`, and with padding.
#[derive(H5MpiType, Clone, Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) level: u8,
    pub(crate) origin: f64,
    #[h5mpi(skip)]
    pub(crate) notes: Vec<String>,
}

/// Only the first `D` numbers of each array count.
#[derive(Clone, Copy, Debug)]
struct Plan {
    id: u64,
    shape: [usize; 4],
    ghosts: [usize; 4],
    /// Modulo the number of ranks: who has it first, and who later.
    owners: [usize; 2],
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let len = || prop_oneof![1 => Just(0), 30 => 1..6usize];
    let id = prop_oneof![0..200u64, any::<u64>(), Just(u64::MAX)];
    let rest = ([len(), len(), len(), len()], [0..3usize, 0..2, 0..2, 0..3], [0..840usize, 0..840]);
    let some = |len| prop::collection::btree_map(id.clone(), rest.clone(), len);
    prop_oneof![1 => some(0..4), 2 => some(30..90)].prop_map(|plans| {
        let plan = |(id, (shape, ghosts, owners))| Plan { id, shape, ghosts, owners };
        plans.into_iter().map(plan).collect()
    })
}

/// Its cells are the samples from its id modulo 1000 on.
pub(crate) fn block<const D: usize>(
    id: u64,
    shape: [usize; D],
    ghosts: [usize; D],
) -> Block<Cell, D, Patch> {
    let cell = |position| Cell::sample(id as usize % 1000 + number(position, shape));
    let patch = Patch { level: id as u8, origin: (id % 1000) as f64, notes: Vec::new() };
    Block::from_fn(id, shape, ghosts, cell).unwrap().with_metadata(patch)
}

fn build<const D: usize>(plans: &[Plan], chosen: impl Fn(&Plan) -> bool) -> Blocks<Cell, D, Patch> {
    let planned =
        |plan: &Plan| block(plan.id, from_fn(|at| plan.shape[at]), from_fn(|at| plan.ghosts[at]));
    plans.iter().rev().filter(|plan| chosen(plan)).map(planned).collect()
}

/// Gives the first and the last cell, if they are ghosts, a value that is not the default.
fn with_marked_ghosts<const D: usize>(
    mut blocks: Blocks<Cell, D, Patch>,
) -> Blocks<Cell, D, Patch> {
    for block in blocks.iter_mut().filter(|block| block.ghosts() != [0; D]) {
        if let [first, .., last] = block.as_mut_slice() {
            (*first, *last) = (GHOST, GHOST);
        }
    }
    blocks
}

fn sum(comm: &SimpleCommunicator, own: usize) -> (usize, usize) {
    let (mut so_far, mut total) = (0, 0);
    comm.scan_into(&own, &mut so_far, SystemOperation::sum());
    comm.all_reduce_into(&own, &mut total, SystemOperation::sum());
    (so_far - own, total)
}

fn move_write_read<const D: usize>(
    world: &SimpleCommunicator,
    path: &Path,
    [writers, readers]: [usize; 2],
    plans: &[Plan],
    storage: &Storage,
) {
    let rank = world.rank() as usize;
    on_first(world, writers, |comm| {
        let own = |when: usize| build::<D>(plans, |plan| plan.owners[when] % writers == rank);
        let mut blocks = with_marked_ghosts(own(0));
        let plan_of = |id| plans.iter().find(|plan| plan.id == id).unwrap();
        blocks
            .redistribute(comm, |block| (plan_of(block.id()).owners[1] % writers) as i32)
            .unwrap();
        assert_eq!(blocks, with_marked_ghosts(own(1)));

        let file = File::create_parallel(comm, path).unwrap();
        file.write_blocks_with("mesh", &blocks, storage).unwrap();
        file.close().unwrap();
    });
    on_first(world, readers, |comm| {
        let file = File::open_parallel(comm, path).unwrap();
        let blocks: Blocks<Cell, D, Patch> = file.read_blocks("mesh").unwrap();
        let (before, total) = sum(comm, blocks.len());
        assert_eq!(total, plans.len());
        assert_eq!(blocks, build(&plans[before..][..blocks.len()], |_| true));

        let len = |shape: &[usize]| shape.iter().product::<usize>();
        let cells = blocks.iter().map(|block| len(&block.shape())).sum();
        let largest = plans.iter().map(|plan| len(&plan.shape[..D])).max().unwrap_or(0);
        assert!(cells <= sum(comm, cells).1.div_ceil(readers) + largest);

        // The first rank wants none, and the others some of the same.
        let is_wanted = |plan: &Plan| rank > 0 && plan.owners[0].is_multiple_of(rank);
        let ids = || plans.iter().filter(|plan| is_wanted(plan)).map(|plan| plan.id);
        let some = file.read_blocks_by_id("mesh", ids().rev().chain(ids().take(1))).unwrap();
        assert_eq!(some, build::<D>(plans, is_wanted));
    });
}

/// Has h5py check the group `mesh` of each file. Gives the number of blocks in each.
fn check_with_h5py(files: impl Iterator<Item = String>) -> Vec<usize> {
    let script = format!(
        "{CELLS}
for path in sys.argv[1].split():
    mesh = h5py.File(path)['mesh']
    assert list(mesh) == ['index', 'metadata', 'cells'] and dict(mesh.attrs) == dict(h5mpi_blocks=1)
    index, metadata = mesh['index'][:], mesh['metadata'][:]
    assert index.dtype.names == ('id', 'offset', 'shape', 'ghosts')
    ids, offsets = index['id'], index['offset'].astype(int)
    lens = index['shape'].prod(1).astype(int)
    assert (ids[:-1] < ids[1:]).all() and (offsets == lens.cumsum() - lens).all(), path
    assert (metadata['level'] == ids % 256).all() and (metadata['origin'] == ids % 1000).all(), path
    firsts = (ids % 1000).astype(int)
    assert same(mesh['cells'], cells(np.arange(lens.sum()) + np.repeat(firsts - offsets, lens))), path
    print(len(ids))"
    );
    let counts = python(&script, &[&Vec::from_iter(files).join(" ")]);
    counts.lines().map(|count| count.parse().unwrap()).collect()
}

#[test]
fn any_ranks_read_what_any_others_moved_and_wrote() {
    let cases = sample_values(16, (plans(), 1..=8usize));
    on_ranks([8], |world| {
        for (index, (plans, readers)) in cases.iter().enumerate() {
            let check = [
                move_write_read::<1>,
                move_write_read::<2>,
                move_write_read::<3>,
                move_write_read::<4>,
            ][(index + index / 8) % 4];
            let storage = match index % 5 {
                0 => Storage::new().columns(),
                1 => Storage::new().chunk(100).deflate(1).checksum(),
                _ => Storage::new(),
            };
            let path = scratch().join(format!("{index}.h5"));
            check(world, &path, [1 + index % 8, *readers], plans, &storage);
        }
    });
    let counts = check_with_h5py((0..cases.len()).map(|index| format!("{index}.h5")));
    assert!(counts.into_iter().eq(cases.iter().map(|(plans, _)| plans.len())));
}

#[test]
fn many_blocks_make_the_same_file_on_any_ranks() {
    let count = if large() { 100_000 } else { 5000 };
    let small = |id: usize| block(3 * id as u64, [1 + id % 3], [id % 2]);
    on_ranks([3], |world| {
        let rank = world.rank() as usize;
        let mut blocks: Blocks<_, 1, _> = (rank..count).step_by(3).map(small).collect();
        let file = File::create_parallel(world, scratch().join("3.h5")).unwrap();
        file.write_blocks("mesh", &blocks).unwrap();
        let ids = blocks.iter().map(Block::id);
        assert!(file.read_blocks_by_id("mesh", ids).unwrap() == blocks);
        file.close().unwrap();

        blocks.redistribute(world, |_| 1).unwrap();
        if rank == 1 {
            let file = File::create(scratch().join("1.h5")).unwrap();
            file.write_blocks("mesh", &blocks).unwrap();
            file.close().unwrap();
        }
    });
    assert_eq!(run(Command::new("h5diff").current_dir(scratch()).args(["1.h5", "3.h5"])), "");
    assert_eq!(check_with_h5py(["3.h5".into()].into_iter()), [count]);
}

#[test]
fn blocks_larger_than_a_round_are_cut_anywhere() {
    let plan =
        |id, shape, owner| Plan { id, shape, ghosts: [1, 0, 2, 0], owners: [owner + 1, owner] };
    let plans =
        [plan(1, [7, 11, 13, 0], 0), plan(2, [61, 47, 43, 0], 1), plan(5, [3, 9, 4001, 0], 0)];
    on_ranks([2], |world| {
        move_write_read::<3>(world, &scratch().join("large.h5"), [2, 2], &plans, &Storage::new());
    });
    assert_eq!(check_with_h5py(["large.h5".into()].into_iter()), [3]);
}

#[test]
fn gaps_between_blocks_do_not_upset_the_balance() {
    in_parent(|| {
        let source = "
            index = np.zeros(6, [('id', 'u8'), ('offset', 'u8'), ('shape', 'u8', (1,)), ('ghosts', 'u8', (1,))])
            index['id'], index['offset'], index['shape'] = range(6), [0, 4, 8, 12, 20, 900], 4
            with h5py.File('gaps.h5', 'w') as f:
                f['mesh/index'], f['mesh/cells'] = index, np.arange(5000)
                f['mesh'].attrs['h5mpi_blocks'] = 1
        ";
        python(source, &[]);
    });
    on_ranks([3], |world| {
        let file = File::open_parallel(world, scratch().join("gaps.h5")).unwrap();
        let blocks: Blocks<u16, 1> = file.read_blocks("mesh").unwrap();
        let firsts = Vec::from_iter(blocks.iter().map(|block| block[[0]]));
        assert_eq!(firsts, [[0, 4], [8, 12], [20, 900]][world.rank() as usize]);
    });
}

#[test]
fn the_example_writes_the_same_file_on_any_ranks() {
    let directory = |ranks: usize| scratch().join(ranks.to_string());
    for ranks in 1..=4 {
        let example = || {
            std::fs::create_dir_all(directory(ranks)).unwrap();
            std::env::set_current_dir(directory(ranks)).unwrap();
            crate::multiblock::main().unwrap();
        };
        Job::new(ranks).run(example).succeeded().printed("agree with the single grid");
    }
    let file = |ranks| directory(ranks).join("target/demo/multiblock.h5");
    for ranks in 2..=4 {
        assert_eq!(run(Command::new("h5diff").args([file(1), file(ranks)])), "");
    }
}

#[test]
fn the_manuals_python_reads_one_block() {
    let manual = include_str!("../../docs/blocks.md");
    let lines = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(lines.lines().count(), 5);

    let mesh =
        [(3, [2, 2]), (17, [2, 3]), (40, [1, 1])].map(|(id, shape)| block(id, shape, [1, 1]));
    let file = File::create(scratch().join("run.h5")).unwrap();
    file.write_blocks("mesh", &Blocks::from_iter(mesh)).unwrap();
    file.close().unwrap();
    let printed = python(&format!("{lines}print(block['energy'].tolist())"), &[]);
    assert_eq!(printed.trim(), "[[17.0, 18.0, 19.0], [20.0, 21.0, 22.0]]");
}

#[test]
fn metadata_is_optional_and_types_may_change() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Level {
        level: i64,
    }
    #[derive(H5MpiType, Debug, Default, PartialEq)]
    struct Energy {
        energy: u16,
    }
    let file = File::create(scratch().join("run.h5")).unwrap();
    file.write_blocks("full", &Blocks::from_iter([block(9, [2], [0])])).unwrap();
    let less: Blocks<Energy, 1, Level> = file.read_blocks("full").unwrap();
    let only = less.get(9).unwrap();
    assert_eq!((&only.metadata, &only[[1]]), (&Level { level: 9 }, &Energy { energy: 10 }));
    assert_eq!(file.read_blocks::<Cell, 1, ()>("full").unwrap().len(), 1);
    let wide = [(3, 1), (5, 2), (8, 300)].map(|(id, n)| block(id, [2], [0]).with_metadata(n));
    file.write_blocks("wide", &Blocks::from_iter(wide)).unwrap();
    assert_error!(file.read_blocks_by_id::<Cell, 1, u8>("wide", [3, 8]), "metadata", "block 8");

    let plain =
        Blocks::from_iter([Block::from_vec(4, [3, 2], [0, 0], Skipping::samples(0..6)).unwrap()]);
    file.write_blocks("plain", &plain).unwrap();
    assert_eq!(file.read_blocks("plain").unwrap(), plain);
    assert_error!(file.read_blocks::<Skipping, 2, Level>("plain"), "no `metadata`");
    file.close().unwrap();
    assert_eq!(python("print(*h5py.File('run.h5')['plain'])", &[]).trim(), "index cells");
}

#[test]
fn blocks_are_found_and_indexed() {
    let mut blocks: Blocks<_, 2, _> =
        [8, 2, 5].map(|id| block(id, [2, 3], [1, 0])).into_iter().collect();
    assert!(blocks.iter().map(Block::id).eq([2, 5, 8]));
    blocks.get_mut(5).unwrap()[[-1, 2]] = GHOST;
    let taken = blocks.remove(5).unwrap();
    assert!(blocks.len() == 2 && blocks.get(5).is_none() && blocks.remove(5).is_none());
    assert!(panic_message(|| taken[[0, 3]]).contains("outside 0..3"));
    assert_eq!(taken.into_vec()[2..5], [GHOST, Cell::sample(5), Cell::sample(6)]);
}

/// Blocks that alternate between the ranks are exchanged window by window, unless one rank has
/// most of a window.
#[test]
fn many_mebibytes_of_blocks_are_in_order_however_they_are_dealt() {
    const COUNT: u64 = 600;
    let start = |id: u64| (0..id).map(|id| 1 + id * 7919 % 9000).sum::<u64>();
    on_ranks([5], |world| {
        let file = File::create_parallel(world, scratch().join("dealt.h5")).unwrap();
        let evenly: fn(u64) -> u64 = |id| id * id % 7 % 5;
        let mostly_first = |id| if id % 30 == 0 { 1 + id % 4 } else { 0 };
        for (name, owner) in [("evenly", evenly), ("mostly_first", mostly_first)] {
            let block = |id| {
                let cells = start(id)..start(id + 1);
                let shape = [(cells.end - cells.start) as usize];
                Block::from_fn(id, shape, [0], |[at]| cells.start + at as u64).unwrap()
            };
            let ids = (0..COUNT).filter(|&id| owner(id) == world.rank() as u64);
            file.write_blocks(name, &Blocks::<u64, 1>::from_iter(ids.map(block))).unwrap();
        }
        file.close().unwrap();
    });
    python(
        "
        for group in h5py.File('dealt.h5').values():
            assert np.array_equal(group['cells'][:], np.arange(sum(1 + id * 7919 % 9000 for id in range(600))))
        ",
        &[],
    );
}
