//! Each mistake gives every rank an error that names it, and leaves the file usable.

use h5mpi::{Block, Blocks, Decomposition, ErrorKind, File, Grid, GridView, GridViewMut, Storage};
use h5mpi_suite::shapes::{Cell, Small};
use h5mpi_suite::*;
use mpi::traits::*;

use crate::blocks::{Patch, block};

#[test]
fn bad_grids_are_refused_on_every_rank() {
    on_ranks([3], |world| {
        let rank = world.rank() as usize;
        let on_last = |odd: usize, usual: usize| if rank == 2 { odd } else { usual };
        let file = File::create_parallel(world, scratch().join("grids.h5")).unwrap();
        let cells = [1.5; 8];
        let view = |rows| GridView::new(&cells, [rows, 4]);
        let write = |view| file.write_grid("grid", view);

        let short = view(on_last(3, 2)).at([2 * rank, 0], [6, 4]);
        assert_error!(write(short), "on rank 2", "`grid`", "[3, 4] has 12 cells", "slice has 8");
        let other_shape = view(2).at([2 * rank, 0], [on_last(7, 6), 4]);
        assert_error!(write(other_shape), "disagree", "[6, 4]", "rank 2", "[7, 4]");
        assert_error!(write(view(2).at([on_last(5, 0), 0], [6, 4])), "at [5, 0] is not a part");
        assert_error!(write(view(2).with_ghosts([on_last(2, 0), 0])), "no room for ghosts [2, 0]");
        assert_error!(write(view(2)), "overlap", "3 ranks have cell [0, 0]", "share_of");
        assert_error!(write(view(2).at([2 * rank, 0], [6, 5])), "hole", "cell [0, 4]");
        // As many cells as the array has, in the wrong places.
        let shifted = view(2).at([on_last(3, 2 * rank), 0], [6, 4]);
        assert_error!(write(shifted), "overlap", "2 ranks have cell [3, 0]");
        let huge = assert_error!(write(view(2).at([0, 0], [1 << 31, 1 << 31])), "overflows");
        assert_eq!(huge.kind(), ErrorKind::Limit);
        assert_error!(write(view(2).at([0, 0], [usize::MAX, 4])), "overflows");
        let ragged = vec![vec![vec![0.5; 2]; 2], vec![vec![0.5; 2], vec![0.5; on_last(3, 2)]]];
        assert_error!(file.write_grid("grid", &ragged), "ragged", "[1, 1] has length 3", "has 2");
        let mixed = match rank {
            0 => file.write_grid("grid", GridView::new(&cells, [8])),
            _ => write(view(2)),
        };
        assert_error!(mixed, "disagree", "[8]", "[2, 4]");
        let good = view(2).at([2 * rank, 0], [6, 4]);
        let rows = Storage::new().chunk(2);
        assert_error!(file.write_grid_with("grid", good, &rows), "chunk of shape [2]", "[6, 4]");
        write(good).unwrap();
        assert_eq!(assert_error!(write(good)).kind(), ErrorKind::Exists);

        let larger = Decomposition::new(world, [6, 5]).unwrap();
        assert_error!(file.read_grid::<f64, 2>("grid", &larger, [1, 1]), "[6, 4], not [6, 5]");
        assert_error!(file.read_grid::<f64, 2>("grid", &larger, [usize::MAX, 1]), "overflows");
        let alone = Decomposition::serial([6, 5]).unwrap();
        let mixed = file.read_grid::<f64, 2>("grid", [&larger, &alone][on_last(1, 0)], [1, 1]);
        assert_error!(mixed, "disagree", "rank 2 has one over other ranks");
        assert_error!(file.read_region::<f64, 3>("grid", [0..1, 0..1, 0..1]), "[6, 4]", "3 axes");
        let outside = file.read_region::<f64, 2>("grid", [0..on_last(7, 6), 0..1]);
        assert_error!(outside, "on rank 2", "[0..7, 0..1]", "[6, 4]");
        let mut room = [0.0; 4];
        let start = [0, on_last(usize::MAX, 0)];
        assert_error!(
            file.read_region_into("grid", start, GridViewMut::new(&mut room, [2, 2])),
            "not a part"
        );
        assert_error!(
            file.read_grid_into("grid", GridViewMut::new(&mut room, [6, 4])),
            "slice has 4"
        );
        assert_error!(file.read_region::<Cell, 2>("grid", [0..1, 0..1]), "`grid`");
        assert_error!(file.read_region::<f64, 2>("gird", [0..1, 0..1]), "did you mean `grid`");

        // A share is not all that a file of one process needs.
        let share = Grid::<f64, 2>::new(&larger, [0, 0]).unwrap();
        let own = File::create(scratch().join(format!("own{rank}.h5"))).unwrap();
        assert_error!(own.write_grid("grid", &share), "hole", "create_parallel");
        own.close().unwrap();
        file.close().unwrap();
    });
    let left = python("f = h5py.File('grids.h5'); print(*f, f['grid'][:].sum())", &[]);
    assert_eq!(left.trim(), "grid 36.0");
}

#[test]
fn a_bad_value_is_named_by_its_position() {
    in_parent(|| {
        let source = "
            cells = np.zeros((6, 7, 8), [('value', 'f8'), ('id', 'i8'), ('flag', 'u1')])
            cells['id'][4, 5, 6] = -3
            with h5py.File('bad.h5', 'w') as f:
                f['rows'] = cells
                f.create_dataset('chunks', data=cells, chunks=(4, 3, 5), compression='gzip')
                for name in cells.dtype.names:
                    f['columns/' + name] = cells[name]
        ";
        python(source, &[]);
    });
    on_ranks([2], |world| {
        let file = File::open_parallel(world, scratch().join("bad.h5")).unwrap();
        let cube = Decomposition::builder([6, 7, 8]).ranks([1, 1, 2]).build(world).unwrap();
        for name in ["rows", "chunks", "columns"] {
            let grid = file.read_grid::<Small, 3>(name, &cube, [1, 2, 1]);
            assert_error!(grid, "on rank 1", "field `id`", "cell [4, 5, 6]", "-3");
            let region = file.read_region::<Small, 3>(name, [3..5, 5..6, 2..8]);
            assert_eq!(assert_error!(region, "cell [4, 5, 6]").kind(), ErrorKind::Value);
            assert_eq!(file.read_region::<Small, 3>(name, [0..4, 0..7, 0..8]).unwrap().len(), 224);
        }
    });
}

#[test]
fn bad_blocks_are_refused_on_every_rank() {
    assert_error!(Block::<Cell, 2>::new(4, [1 << 31, 1 << 31], [0, 0]), "block 4", "overflows");
    assert_error!(Block::<Cell, 2>::new(4, [1, 1], [0, usize::MAX]), "block 4", "overflows");
    assert_error!(Block::<Cell, 1>::new(4, [1 << 50], [0]), "not enough memory", "block 4");
    assert_error!(Block::from_vec(4, [2, 2], [1, 0], vec![0; 4]), "has 8 cells", "vector has 4");
    on_ranks([3], |world| {
        let rank = world.rank() as u64;
        let file = File::create_parallel(world, scratch().join("blocks.h5")).unwrap();
        let own = || Blocks::from_iter((0..200).map(|i| block(3 * i + rank, [2, 1], [0, 1])));
        for (extra, cause) in [(301, "ranks 1 and 2 have it"), (5, "rank 2 has it twice")] {
            let mut blocks = own();
            blocks.extend((rank == 2).then(|| block(extra, [1, 1], [0, 0])));
            assert_error!(file.write_blocks("mesh", &blocks), "duplicate", extra, cause);
            let before = blocks.clone();
            assert_error!(blocks.redistribute(world, |_| 0), "duplicate", extra, cause);
            assert_eq!(blocks, before);
        }
        let mut blocks = own();
        for stray in [3, -1] {
            let moved = blocks.redistribute(world, |block| if block.id() == 7 { stray } else { 0 });
            assert_error!(moved, format!("block 7 is rank {stray}"), "3 ranks");
            assert_eq!(blocks, own());
        }
        let (mut flat, mut bare) = (Blocks::<Cell, 1, Patch>::new(), Blocks::<Cell, 2>::new());
        if rank == 1 {
            assert_error!(file.write_blocks("mesh", &flat), "disagree", "2 axes", "1 axes");
            assert_error!(file.write_blocks("mesh", &bare), "disagree", "`level`");
            assert_error!(flat.redistribute(world, |_| 0), "disagree", "2 axes", "1 axes");
            assert_error!(bare.redistribute(world, |_| 0), "disagree", "`level`");
        } else {
            (0..2)
                .for_each(|_| drop(assert_error!(file.write_blocks("mesh", &blocks), "disagree")));
            (0..2).for_each(|_| drop(assert_error!(blocks.redistribute(world, |_| 0), "disagree")));
        }
        file.write_blocks("mesh", &blocks).unwrap();
        assert_eq!(assert_error!(file.write_blocks("mesh", &blocks)).kind(), ErrorKind::Exists);

        let missing = file.read_blocks_by_id::<Cell, 2, ()>("mesh", [rank * 300]);
        assert_eq!(assert_error!(missing, "600 blocks", "id 600").kind(), ErrorKind::NotFound);
        assert_error!(file.read_blocks::<Cell, 3, ()>("mesh"), "2 axes, not 3");
        assert_error!(file.read_blocks::<Small, 2, ()>("mesh"), "the cells", "`value`");
        assert_error!(file.read_blocks::<Cell, 2, Small>("mesh"), "the metadata", "`value`");
        assert_error!(file.read_blocks::<Cell, 2, ()>("mesh/cells"), "holds no blocks");
        assert_error!(file.read_blocks::<Cell, 2, ()>("mash"), "did you mean `mesh`");
        file.close().unwrap();
    });
}

#[test]
fn blocks_that_fit_only_one_by_one_are_refused() {
    let source = "
        index = np.zeros(100000, [('id', 'u8'), ('offset', 'u8'), ('shape', 'u8', 3), ('ghosts', 'u8', 3)])
        index['id'], index['ghosts'] = range(100000), 400
        with h5py.File('ghosts.h5', 'w') as f:
            f['mesh/index'], f['mesh/cells'] = index, np.zeros(0)
            f['mesh'].attrs['h5mpi_blocks'] = 1
    ";
    python(source, &[]);
    // Each takes 4 GB, and together they are past the addresses that a process has.
    let file = File::open(scratch().join("ghosts.h5")).unwrap();
    assert_error!(file.read_blocks::<f64, 3, ()>("mesh"), "100000 blocks", "not enough memory");
}

#[test]
fn a_panic_in_the_default_of_a_cell_ends_the_job() {
    #[derive(h5mpi::H5MpiType)]
    struct Fussy {
        density: f64,
    }
    impl Default for Fussy {
        fn default() -> Self {
            assert_eq!(mpi::topology::SimpleCommunicator::world().rank(), 0, "no default");
            Self { density: 0.0 }
        }
    }
    for name in ["grid", "mesh"] {
        let outcome = Job::new(2).run(|| {
            let universe = mpi::initialize().unwrap();
            let world = universe.world();
            let file = File::create_parallel(&world, scratch().join(name)).unwrap();
            let line = Decomposition::new(&world, [2]).unwrap();
            if name == "grid" {
                file.write_grid(name, &Grid::<Cell, 1>::new(&line, [0]).unwrap()).unwrap();
                let _ = file.read_grid::<Fussy, 1>(name, &line, [0]);
            } else {
                let blocks = Blocks::from_iter([block(world.rank() as u64, [1], [0])]);
                file.write_blocks(name, &blocks).unwrap();
                let _ = file.read_blocks::<Fussy, 1, ()>(name);
            }
        });
        outcome.failed().printed("no default");
    }
}

#[test]
fn a_panic_in_the_owner_ends_the_job() {
    let outcome = Job::new(2).run(|| {
        let universe = mpi::initialize().unwrap();
        let world = universe.world();
        let mut blocks = Blocks::from_iter([block(world.rank() as u64, [1], [0])]);
        let _ = blocks
            .redistribute(&world, |block| if block.id() == 1 { panic!("no owner") } else { 0 });
    });
    outcome.failed().printed("no owner");
}

/// A group's name, the Python that damages its six blocks of 2 by 2, and words from the error.
const DAMAGE: &[(&str, &str, &str)] = &[
    ("newer", "g.attrs['h5mpi_blocks'] = 2", "version 2, but this h5mpi reads up to 1"),
    ("text", "g.attrs['h5mpi_blocks'] = 'one'", "is not a version"),
    ("outside", "index['offset'][5] = 21", "block 50, of shape [2, 2] at offset 21, is not within"),
    ("wrapping", "index['offset'][5] = 2**64 - 2", "is not within the 24 cells"),
    ("vast", "index['shape'][0] = 2**32", "block 0, of shape [4294967296, 4294967296]"),
    ("ghosts", "index['ghosts'][1] = 2**63", "block 10: the size"),
    // Rows 2 and 4 are the first of a rank's share of the index.
    ("twins", "index['id'][2] = 10", "row 2: the block id 10 is a duplicate"),
    ("unsorted", "index['id'][4] = 5", "out of order: 5 follows 30"),
    ("overlap", "index['offset'][2] = 7", "block 20 begins at offset 7, before block 10 ends at 8"),
    ("short", "put(g, 'cells', g['cells'][:23])", "is not within the 23 cells"),
    ("square", "put(g, 'cells', g['cells'][:].reshape(4, 6))", "`cells` has the shape [4, 6]"),
    ("few", "put(g, 'metadata', g['metadata'][:5])", "5 rows of metadata for 6 blocks"),
    (
        "endless",
        "index = stretch(g, 'index'); stretch(g, 'metadata')",
        "the block id 0 is a duplicate",
    ),
    ("no_offset", "index = index[['id', 'shape', 'ghosts']]", "`offset`"),
    ("no_cells", "del g['cells']", "there is no `cells`"),
    ("value", "put(g, 'cells', widened(g['cells'][:]))", "block 10: field `material`, cell [1, 0]"),
];

#[test]
fn damaged_groups_of_blocks_are_explained_on_every_rank() {
    let path = scratch().join("damaged.h5");
    let mesh = Blocks::from_iter((0..6).map(|i| block(10 * i, [2, 2], [1, 1])));
    in_parent(|| {
        let file = File::create(&path).unwrap();
        file.write_blocks("good", &mesh).unwrap();
        file.close().unwrap();
        let source = "
            def put(g, name, data):
                del g[name]
                g[name] = data
            def stretch(g, name):
                return g.create_dataset(name, (2**55,), g.pop(name).dtype)
            def widened(cells):
                cells = cells.astype(cells.dtype.descr[:3] + [('material', 'f8')])
                cells['material'][6] = 0.5
                return cells
            with h5py.File('damaged.h5', 'r+') as f:
                for line in sys.argv[1].splitlines():
                    name, damage = line.split(' ', 1)
                    f.copy('good', name)
                    g, index = f[name], f[name]['index'][:]
                    exec(damage)
                    put(g, 'index', index)
                # Another program may use other integers.
                numbers = [('id', '>i4'), ('offset', 'u1'), ('shape', 'i2', 2), ('ghosts', 'i8', 2)]
                put(f['good'], 'index', f['good/index'][:].astype(numbers))
        ";
        let lines = DAMAGE.iter().map(|(name, damage, _)| format!("{name} {damage}\n"));
        python(source, &[&String::from_iter(lines)]);
    });
    on_ranks([3], |world| {
        let file = File::open_parallel(world, &path).unwrap();
        for (name, _, cause) in DAMAGE {
            assert_error!(file.read_blocks::<Cell, 2, Patch>(name), name, cause);
            assert_error!(file.read_blocks_by_id::<Cell, 2, Patch>(name, [10]), name, cause);
        }
        assert_eq!(file.read_blocks_by_id("good", mesh.iter().map(Block::id)).unwrap(), mesh);
    });
}
