//! What is written on one decomposition is what h5py, and any other decomposition, reads.

use std::array::from_fn;
use std::path::Path;
use std::process::Command;

use h5mpi::{Decomposition, File, Grid, GridView, GridViewMut, NestedView, Storage};
use h5mpi_suite::shapes::{Cell, Dense, Sample, Skipping};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use ndarray::{Array3, ShapeBuilder, s};
use proptest::prelude::*;

use crate::{CELLS, GHOST, number, on_first};

/// Only the first `D` numbers of each array count.
#[derive(Clone, Debug)]
struct Case {
    shape: [usize; 4],
    ghosts: [[usize; 4]; 2],
    /// The axis that all ranks cut, when writing and when reading. Past the last, any.
    cut: [usize; 2],
    corners: [[usize; 4]; 2],
    readers: usize,
}

fn cases() -> impl Strategy<Value = Case> {
    let len = || prop_oneof![1 => Just(0), 24 => 1..10usize];
    let ghosts = || [0..3usize, 0..3, 0..3, 0..3];
    let axes = ([len(), len(), len(), len()], [ghosts(), ghosts()], [0..6usize, 0..6]);
    (axes, any::<[[usize; 4]; 2]>(), 1..=8usize).prop_map(
        |((shape, ghosts, cut), corners, readers)| Case { shape, ghosts, cut, corners, readers },
    )
}

fn storage(index: usize) -> Storage {
    match index % 5 {
        0 => Storage::new().columns(),
        1 => Storage::new().shuffle().deflate(1),
        3 => Storage::new().columns().checksum(),
        _ => Storage::new(),
    }
}

fn cut<const D: usize>(
    comm: &SimpleCommunicator,
    shape: [usize; D],
    axis: usize,
) -> Decomposition<D> {
    let ranks = from_fn(|other| usize::from(axis < D && other != axis));
    Decomposition::builder(shape).ranks(ranks).build(comm).unwrap()
}

/// A grid that holds the part of the samples of `whole` that begins at `start`.
fn samples<const D: usize>(
    decomposition: &Decomposition<D>,
    ghosts: [usize; D],
    start: [usize; D],
    whole: [usize; D],
) -> Grid<Cell, D> {
    let mut grid = Grid::filled(decomposition, ghosts, GHOST).unwrap();
    for position in grid.positions() {
        let global = grid.to_global(position);
        grid[position] = Cell::sample(number(from_fn(|at| global[at] as usize + start[at]), whole));
    }
    grid
}

fn write_then_read<const D: usize>(
    world: &SimpleCommunicator,
    path: &Path,
    writers: usize,
    case: &Case,
    storage: &Storage,
) {
    let first = |numbers: [usize; 4]| from_fn::<_, D, _>(|axis| numbers[axis]);
    let (shape, ghosts) = (first(case.shape), case.ghosts.map(first));
    on_first(world, writers, |comm| {
        let grid = samples(&cut(comm, shape, case.cut[0]), ghosts[0], [0; D], shape);
        let file = File::create_parallel(comm, path).unwrap();
        file.write_grid_with("cells", &grid, storage).unwrap();
        file.close().unwrap();
    });
    on_first(world, case.readers, |comm| {
        let file = File::open_parallel(comm, path).unwrap();
        let all = cut(comm, shape, case.cut[1]);
        let mut grid = Grid::filled(&all, ghosts[1], GHOST).unwrap();
        file.read_grid_into("cells", &mut grid).unwrap();
        assert!(grid.as_slice() == samples(&all, ghosts[1], [0; D], shape).as_slice(), "{case:?}");

        let [a, b] = case.corners.map(|at| from_fn::<_, D, _>(|axis| at[axis] % (shape[axis] + 1)));
        let start = from_fn(|axis| a[axis].min(b[axis]));
        let size = from_fn(|axis| a[axis].abs_diff(b[axis]));
        let some = cut(comm, size, case.cut[0]);
        let mut grid = Grid::filled(&some, ghosts[0], GHOST).unwrap();
        file.read_region_into("cells", start, &mut grid).unwrap();
        assert!(grid.as_slice() == samples(&some, ghosts[0], start, shape).as_slice(), "{case:?}");

        let share = some.share();
        let region =
            from_fn::<_, D, _>(|at| start[at] + share[at].start..start[at] + share[at].end);
        let cells: Vec<Cell> = file.read_region("cells", region).unwrap();
        assert!(cells.into_iter().eq(grid.positions().map(|position| grid[position])), "{case:?}");
    });
}

/// Has h5py check that the datasets of each file in the directory hold the samples in order.
fn check_with_h5py(files: usize) {
    let script = format!(
        "{CELLS}
import glob
for path in glob.glob('*.h5'):
    for stored in h5py.File(path).values():
        shape = (stored['energy'] if isinstance(stored, h5py.Group) else stored).shape
        assert same(stored, cells(np.arange(np.prod(shape)).reshape(shape))), (path, stored.name)
print(len(glob.glob('*.h5')))"
    );
    assert_eq!(python(&script, &[]).trim(), files.to_string());
}

#[test]
fn any_decomposition_reads_what_any_other_wrote() {
    const CASES: usize = 24;
    on_ranks([8], |world| {
        for (index, case) in sample_values(CASES, cases()).iter().enumerate() {
            let check = [
                write_then_read::<1>,
                write_then_read::<2>,
                write_then_read::<3>,
                write_then_read::<4>,
            ][(index + index / 8) % 4];
            let path = scratch().join(format!("{index}.h5"));
            check(world, &path, 1 + index % 8, case, &storage(index));
        }
    });
    check_with_h5py(CASES);
}

#[test]
fn large_uneven_grids_are_equal_and_compact_on_any_ranks() {
    const SHAPE: [usize; 4] = [53, 61, 67, 0];
    // Writers, the axis that they cut, and how they store it. Each takes several rounds.
    const WRITES: [(usize, usize, usize); 6] =
        [(1, 0, 2), (2, 2, 2), (3, 1, 2), (4, 5, 2), (3, 2, 0), (2, 2, 1)];
    on_ranks([4], |world| {
        for (index, (writers, axis, how)) in WRITES.into_iter().enumerate() {
            let case = Case {
                shape: SHAPE,
                ghosts: [[1, 2, 1, 0], [0; 4]],
                cut: [axis, (index + 2) % 3],
                corners: [[3, 50, 7, 0], [41, 9, 60, 0]],
                readers: 1 + (index + 2) % 4,
            };
            let path = scratch().join(format!("{index}.h5"));
            write_then_read::<3>(world, &path, writers, &case, &storage(how));
        }

        // The ranks of one slab have more rounds than those of the other, of which one has no cells.
        let (shape, rank) = ([53, 61, 67], world.rank() as usize);
        let start = [[0, 0, 0], [0, 0, 40], [50, 0, 0], [0; 3]][rank];
        let [planes, lines, len] = [[50, 61, 40], [50, 61, 27], [3, 61, 67], [0; 3]][rank];
        let cell =
            |[i, j, k]: [usize; 3]| Cell::sample(number([start[0] + i, j, start[2] + k], shape));
        let line = |i, j| Vec::from_iter((0..len).map(|k| cell([i, j, k])));
        let nested =
            Vec::from_iter((0..planes).map(|i| Vec::from_iter((0..lines).map(|j| line(i, j)))));
        let file = File::create_parallel(world, scratch().join("slabs.h5")).unwrap();
        file.write_grid("cells", h5mpi::NestedView::from(&nested).at(start, shape)).unwrap();
        file.close().unwrap();
    });
    check_with_h5py(WRITES.len() + 1);
    for index in [1, 2, 3, 5] {
        let other = format!("{index}.h5");
        assert_eq!(run(Command::new("h5diff").current_dir(scratch()).args(["0.h5", &other])), "");
        let len = scratch().join(other).metadata().unwrap().len() as usize;
        assert!(len < 53 * 61 * 67 * 44 * 110 / 100, "file {index} has {len} bytes");
    }
    let chunks = python("print(*(h5py.File(f'{i}.h5')['cells'].chunks for i in range(3)))", &[]);
    assert_eq!(chunks.trim(), "None None (53, 1, 67)");
}

#[test]
fn arrays_of_the_users_own_are_written_and_read() {
    const SHAPE: [usize; 3] = [2, 5, 4];
    on_ranks([1, 3], |world| {
        let file = File::create_parallel(world, scratch().join(format!("{}.h5", world.size())));
        let file = file.unwrap();
        // With three ranks, one has no cells.
        for axis in [0, 2] {
            let parts = cut(world, SHAPE, axis);
            let (ghosts, start) = ([0, 1, 2], parts.share().map(|range| range.start));
            let grid = samples(&parts, ghosts, [0; 3], SHAPE);
            let (extent, name) = (grid.shape_with_ghosts(), |kind| format!("{kind}{axis}"));
            let mut fortran = Array3::default(extent.f());
            fortran.assign(&grid.array_with_ghosts());
            let by_columns = fortran.as_slice_memory_order().unwrap();
            let nested: Vec<Vec<Vec<Cell>>> = (fortran.outer_iter())
                .map(|plane| plane.outer_iter().map(|line| line.to_vec()).collect())
                .collect();

            let views = [
                ("slice", GridView::new(grid.as_slice(), extent).with_ghosts(ghosts)),
                ("columns", GridView::column_major(by_columns, extent).with_ghosts(ghosts)),
                ("array", GridView::from(grid.array())),
                ("fortran", GridView::from(fortran.view()).with_ghosts(ghosts)),
            ];
            for (kind, view) in views {
                file.write_grid(&name(kind), view.at(start, SHAPE)).unwrap();
            }
            let view = NestedView::from(&nested).with_ghosts(ghosts).share_of(&parts);
            file.write_grid(&name("nested"), view).unwrap();

            let mut again = vec![GHOST; by_columns.len()];
            let view = GridViewMut::column_major(&mut again, extent).with_ghosts(ghosts);
            file.read_grid_into(&name("nested"), view.share_of(&parts)).unwrap();
            assert_eq!(again, by_columns);
        }
        // Every rank reads it all, into every other cell of an array.
        let mut wide = Array3::from_elem([2, 5, 8], GHOST);
        file.read_grid_into("slice0", wide.slice_mut(s![.., .., ..;2])).unwrap();
        let expected = Cell::samples(0..40).into_iter().flat_map(|cell| [cell, GHOST]);
        assert!(wide.into_iter().eq(expected));
        file.close().unwrap();
    });
    check_with_h5py(2);
}

#[test]
fn one_process_needs_no_mpi() {
    let path = scratch().join("serial.h5");
    let rows: Vec<_> = (0..3).map(|row| Cell::samples(4 * row..4 * row + 4)).collect();
    let file = File::create(&path).unwrap();
    file.write_grid("rows", &rows).unwrap();
    file.write_grid_with("tiles", &rows, &Storage::new().chunk_shape([2, 3]).checksum()).unwrap();
    file.close().unwrap();
    check_with_h5py(1);
    assert_eq!(python("print(h5py.File('serial.h5')['tiles'].chunks)", &[]).trim(), "(2, 3)");

    let file = File::open_rw(&path).unwrap();
    let plate = Decomposition::serial([3, 4]).unwrap();
    let grid: Grid<Cell, 2> = file.read_grid("tiles", &plate, [1, 0]).unwrap();
    assert_eq!((grid[[2, 1]], grid[[-1, 1]]), (Cell::sample(9), Cell::default()));

    // Records with no padding go to and from HDF5 in place.
    let dense = Dense::samples(0..12);
    file.write_grid("dense", GridView::new(&dense, [3, 4])).unwrap();
    assert_eq!(file.read::<Dense>("dense").unwrap(), dense);
    let corner: Vec<Dense> = file.read_region("dense", [1..3, 3..4]).unwrap();
    assert_eq!(corner, [dense[7], dense[11]]);

    file.write_grid("skipping", GridView::new(&Skipping::samples(0..12), [3, 4])).unwrap();
    let corner: Vec<Skipping> = file.read_region("skipping", [2..3, 1..3]).unwrap();
    assert_eq!(corner, file.read_rows::<Skipping>("skipping", 9..11).unwrap());
    file.close().unwrap();
}

#[test]
fn grids_of_other_programs_are_converted() {
    #[derive(h5mpi::H5MpiType, Debug, PartialEq)]
    struct Flow {
        p: f64,
        rho: f64,
    }
    python(
        "
        with h5py.File('theirs.h5', 'w') as f:
            i = np.arange(35).reshape(5, 7)
            flow = np.rec.fromarrays([i, -i, 2 * i], [('rho', '>f4'), ('u', 'i1'), ('p', '>i2')])
            f.create_dataset('flow', data=flow, chunks=(2, 3), compression='gzip')
            f['velocity'] = np.arange(105.0).reshape(5, 7, 3)
        ",
        &[],
    );
    let file = File::open(scratch().join("theirs.h5")).unwrap();
    let flow: Vec<Flow> = file.read_region("flow", [1..3, 6..7]).unwrap();
    assert_eq!(flow, [Flow { p: 26.0, rho: 13.0 }, Flow { p: 40.0, rho: 20.0 }]);
    let velocity: Vec<[f64; 3]> = file.read_region("velocity", [4..5, 1..2]).unwrap();
    assert_eq!(velocity, [[87.0, 88.0, 89.0]]);
}
