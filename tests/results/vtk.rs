use h5mpi::{
    Axis, Block, Blocks, Decomposition, ErrorKind, File, H5MpiType, Storage, VtkStep, fields,
};
use h5mpi_suite::*;
use mpi::traits::*;

use crate::{Cell, axes, cube, grid};

/// Python that reads with VTK's own reader, to which any warning is an error.
pub(crate) const READ: &str = "
from vtkmodules.util.numpy_support import vtk_to_numpy as to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkIOHDF import vtkHDFReader
complaints = vtkStringOutputWindow()
vtkOutputWindow.SetInstance(complaints)

def times(path):
    reader = vtkHDFReader(file_name=path)
    reader.UpdateInformation()
    return list(reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS()))

def read(path, time=None):
    reader = vtkHDFReader(file_name=path)
    reader.Update() if time is None else reader.UpdateTimeStep(time)
    assert not complaints.GetOutput(), complaints.GetOutput()
    return reader.GetOutputDataObject(0)

def arrays(data):
    return {data.GetArrayName(i): to_numpy(data.GetArray(i)) for i in range(data.GetNumberOfArrays())}

def centres(image):
    finder = vtkCellCenters(input_data=image)
    finder.Update()
    return to_numpy(finder.GetOutput().GetPoints().GetData()).copy()

def blocks(mesh):
    for level in range(mesh.GetNumberOfLevels()):
        for index in range(mesh.GetNumberOfBlocks(level)):
            yield level, mesh.GetDataSetAsImageData(level, index)

def check_cells(found, n, prefix=''):
    expected = dict(
        density=n, flow=np.stack([n, -n, 0 * n + 0.5], 1), phase=3 + n % 2 * 4, spin_up=n % 2, spin_z=n / 2,
        stress=np.stack([n % 1000, 0 * n + 1, 0 * n + 2, -(n % 1000)], 1))
    for name, values in expected.items():
        assert np.array_equal(found.pop(prefix + name), values), name
";

#[derive(H5MpiType)]
struct Particle {
    pos: [f64; 3],
    cell: Cell,
}

#[derive(H5MpiType)]
struct Disc {
    y: f32,
    x: f32,
    vel: [f64; 2],
    name: String,
}

#[test]
fn grids_have_their_values_at_their_positions() {
    on_ranks([1, 3, 4], |world| {
        let path = |name: &str| scratch().join(format!("{name}{}.vtkhdf", world.size()));
        let (cube, file) = (cube(world), File::create_parallel(world, path("cube")).unwrap());
        file.write("beside", [1]).unwrap();
        for step in [0, 1, 5, 6] {
            file.append_vtk(step as f64, VtkStep::grid(&grid(&cube, step))).unwrap();
        }
        file.close().unwrap();
        let file = File::open_rw_parallel(world, path("cube")).unwrap();
        file.truncate_vtk(1.5).unwrap();
        file.append_vtk(2.0, VtkStep::grid(&grid(&cube, 2))).unwrap();
        file.close().unwrap();

        let file = File::create_parallel(world, path("plate")).unwrap();
        let plate = grid(&Decomposition::new(world, [1, 7]).unwrap(), 0);
        let step = VtkStep::grid(&plate).fields(fields!(Cell: density, spin.z));
        file.append_vtk(0.0, step.storage(&Storage::new().deflate(1))).unwrap();
        file.close().unwrap();

        let file = File::create_parallel(world, path("linked")).unwrap();
        file.write_grid_with("run/cells", &grid(&cube, 0), &Storage::new().columns()).unwrap();
        file.link_vtk_grid("run/cells").unwrap();
        file.close().unwrap();
    });
    let checks = "
for ranks in [1, 3, 4]:
    assert times(f'cube{ranks}.vtkhdf') == [0, 1, 2]
    for name, step in [('cube', 0), ('cube', 1), ('cube', 2), ('linked', None)]:
        image = read(f'{name}{ranks}.vtkhdf', step)
        index = (centres(image) - [1, -2, 0]) / [0.5, 2, -0.25]
        found = arrays(image.GetCellData())
        check_cells(found, index @ [100, 10, 1] + 1000 * (step or 0))
        assert len(index) == 60 and not found
    plate = read(f'plate{ranks}.vtkhdf', 0)
    found = arrays(plate.GetCellData())
    assert sorted(found) == ['density', 'spin_z'] and np.array_equal(found['density'], centres(plate)[:, 1])
    f = h5py.File(f'linked{ranks}.vtkhdf')
    for ours, theirs in [('density', 'density'), ('flow', 'flow'), ('spin/z', 'spin_z')]:
        assert f['run/cells'][ours] == f['VTKHDF/CellData'][theirs]
";
    readers(&format!("{READ}{checks}"), &[]);
}

#[test]
fn particles_may_come_and_go() {
    const COUNTS: [usize; 6] = [5, 5, 0, 3000, 2, 2];
    on_ranks([1, 3], |world| {
        let (rank, size) = (world.rank() as usize, world.size() as usize);
        let path = |name: &str| scratch().join(format!("{name}{size}.vtkhdf"));
        let own = |step: usize, count: usize| {
            let particle =
                |at| Particle { pos: [at as f64, step as f64, 0.5], cell: Cell::of(at + step) };
            Vec::from_iter((count * rank / size..count * (rank + 1) / size).map(particle))
        };
        let file = File::open_or_create_parallel(world, path("gas")).unwrap();
        for (step, count) in COUNTS.into_iter().enumerate() {
            // A first attempt at each step is dropped again.
            for count in [7, count] {
                file.truncate_vtk(step as f64 - 0.5).unwrap();
                file.append_vtk(
                    step as f64,
                    VtkStep::points(&own(step, count), fields!(Particle: pos)),
                )
                .unwrap();
            }
        }
        file.close().unwrap();

        let file = File::create_parallel(world, path("linked")).unwrap();
        file.write_with("gas", own(0, 5), &Storage::new().columns()).unwrap();
        file.link_vtk_points("gas", &["pos"]).unwrap();
        file.close().unwrap();

        let file = File::create_parallel(world, path("cut")).unwrap();
        for step in 0..3 {
            let particles = own(step, 5 + step);
            file.append_vtk(step as f64, VtkStep::points(&particles, fields!(Particle: pos)))
                .unwrap();
        }
        file.truncate_vtk(0.0).unwrap();
        file.close().unwrap();

        let file = File::create_parallel(world, path("discs")).unwrap();
        let discs = [Disc { y: 2.0, x: rank as f32, vel: [3.0, 4.0], name: "a".into() }];
        file.append_vtk(0.0, VtkStep::points(&discs, fields!(Disc: x, y))).unwrap();
        file.close().unwrap();
    });
    let checks = "
for ranks in [1, 3]:
    steps = [('gas', step, count) for step, count in enumerate([5, 5, 0, 3000, 2, 2])]
    for name, step, count in steps + [('linked', None, 5), ('cut', 0, 5)]:
        gas, at = read(f'{name}{ranks}.vtkhdf', step), np.arange(count)
        assert gas.GetNumberOfPoints() == gas.GetNumberOfVerts() == gas.GetNumberOfCells() == count
        if count:
            assert np.array_equal(centres(gas), np.stack([at, 0 * at + (step or 0), 0 * at + 0.5], 1))
            found = arrays(gas.GetPointData())
            check_cells(found, at + (step or 0), 'cell_')
            assert not found
    f = h5py.File(f'linked{ranks}.vtkhdf')
    assert f['gas/pos'] == f['VTKHDF/Points']
    discs = read(f'discs{ranks}.vtkhdf', 0)
    assert centres(discs).tolist() == [[rank, 2, 0] for rank in range(ranks)]
    assert {name: values.tolist() for name, values in arrays(discs.GetPointData()).items()} == {'vel': [[3, 4, 0]] * ranks}
";
    readers(&format!("{READ}{checks}"), &[]);
}

#[test]
fn blocks_have_their_values_at_their_positions_as_levels_come_and_go() {
    fn write<const D: usize>(world: &impl Communicator) {
        let path = scratch().join(format!("{D}d{}.vtkhdf", world.size()));
        let file = File::create_parallel(world, path).unwrap();
        for (step, levels) in [&[0, 0][..], &[0, 2, 0, 2], &[], &[1]].into_iter().enumerate() {
            let start =
                |id: u64| std::array::from_fn(|axis| if axis == 0 { 2 * id as usize } else { 1 });
            let own = (0..).zip(levels).skip(world.rank() as usize).step_by(world.size() as usize);
            let blocks = Blocks::from_iter(own.map(|(id, &level)| {
                let start: [usize; D] = start(id);
                let number = |at: [usize; D]| {
                    (0..D).fold(0, |number, axis| 10 * number + start[axis] + at[axis])
                };
                let cell = |at| Cell::of(1000 * step + number(at));
                Block::from_fn(id, std::array::from_fn(|axis| 2 + axis), [1; D], cell)
                    .unwrap()
                    .with_metadata(level)
            }));
            let axes = std::array::from_fn(|axis| {
                Axis::new(["x", "y", "z"][axis], 1.0, 2.0 + axis as f64)
            });
            let picture =
                VtkStep::blocks(&blocks, axes, |block| (block.metadata, start(block.id())));
            file.append_vtk(step as f64, picture).unwrap();
        }
        file.close().unwrap();
    }
    on_ranks([1, 3], |world| {
        write::<2>(world);
        write::<3>(world);
    });
    let checks = "
for ranks, ndim in [(1, 2), (1, 3), (3, 2), (3, 3)]:
    for step, levels in enumerate([[0, 0], [0, 0, 2, 2], [], [1]]):
        mesh = list(blocks(read(f'{ndim}d{ranks}.vtkhdf', step)))
        assert [level for level, _ in mesh] == levels
        for level, block in mesh:
            found, spacing = arrays(block.GetCellData()), np.array([2, 3, 4][:ndim])
            block.GetCellData().RemoveArray('vtkGhostType')
            index = (centres(block)[:, :ndim] - (1 - spacing / 2)) / spacing * 2**level - 0.5
            check_cells(found, index.round(6) @ [100, 10, 1][-ndim:] + 1000 * step)
";
    readers(&format!("{READ}{checks}"), &[]);
}

#[test]
fn a_step_that_does_not_fit_is_refused_on_every_rank() {
    #[derive(H5MpiType)]
    struct Clash {
        pos: [f32; 3],
        a: (u8,),
        a_0: u8,
    }
    on_ranks([2], |world| {
        let file = File::create_parallel(world, scratch().join("t.vtkhdf")).unwrap();
        let (cells, clash) = (grid(&cube(world), 0), [Clash { pos: [0.0; 3], a: (0,), a_0: 0 }]);
        let kind = |refused: h5mpi::Result<()>| refused.unwrap_err().kind();
        assert_error!(
            file.append_vtk(0.0, VtkStep::points(&clash, fields!(Clash: pos))),
            "`a.0`",
            "`a_0`"
        );
        assert_error!(
            file.append_vtk(0.0, VtkStep::points(&clash, fields!(Clash: a_0))),
            "floats",
            "u8"
        );
        assert_error!(
            file.append_vtk(0.0, VtkStep::grid(&cells).fields(fields!(Cell: tag))),
            "no number"
        );
        assert_eq!(kind(file.append_vtk(f64::NAN, VtkStep::grid(&cells))), ErrorKind::Input);
        assert_eq!(
            kind(file.append_vtk(world.rank().into(), VtkStep::grid(&cells))),
            ErrorKind::Disagreement
        );
        file.write_grid("rows", &cells).unwrap();
        assert_error!(file.link_vtk_grid("rows"), "columns()");
        assert!(!file.contains("VTKHDF").unwrap());

        file.append_vtk(1.0, VtkStep::grid(&cells)).unwrap();
        assert_error!(file.append_vtk(1.0, VtkStep::grid(&cells)), "truncate_vtk");
        let fewer = VtkStep::grid(&cells).fields(fields!(Cell: density));
        assert_error!(file.append_vtk(2.0, fewer), "flow: [f32; 3]", "(density: f64)");
        let points = VtkStep::points(&clash, fields!(Clash: pos)).fields(fields!(Clash: a));
        assert_error!(file.append_vtk(2.0, points), "ImageData", "PolyData");
        let longer = Decomposition::builder([4, 4, 5]).axes(axes()).build(world).unwrap();
        assert_error!(file.append_vtk(2.0, VtkStep::grid(&grid(&longer, 0))), "WholeExtent");
        let moved = Decomposition::new(world, [3, 4, 5]).unwrap();
        assert_error!(file.append_vtk(2.0, VtkStep::grid(&grid(&moved, 0))), "Origin");
        file.append_vtk(2.0, VtkStep::grid(&cells)).unwrap();
        file.close().unwrap();
    });
    readers(&format!("{READ}assert times('t.vtkhdf') == [1, 2] and read('t.vtkhdf', 2)"), &[]);
}

#[test]
fn a_step_sees_what_other_calls_did_since_the_last() {
    #[derive(H5MpiType)]
    struct Point {
        pos: [f64; 3],
    }
    on_ranks([2], |world| {
        let file = File::create_parallel(world, scratch().join("t.vtkhdf")).unwrap();
        let steps = |times: [f64; 2]| {
            for time in times {
                let points = [Point { pos: [time; 3] }];
                file.append_vtk(time, VtkStep::points(&points, fields!(Point: pos))).unwrap();
            }
        };
        steps([5.0, 6.0]);
        file.remove("VTKHDF").unwrap();
        steps([3.0, 4.0]);
        file.remove("VTKHDF/Points").unwrap();
        file.hdf5().new_dataset::<f64>().shape((4.., 2, 3)).create("VTKHDF/Points").unwrap();
        let step = VtkStep::points(&[Point { pos: [0.0; 3] }], fields!(Point: pos));
        assert_error!(file.append_vtk(5.0, step), "one-dimensional");
        file.hdf5().unlink("VTKHDF").unwrap();
        steps([1.0, 2.0]);
        file.close().unwrap();
    });
    let check = "
import h5py
assert times('t.vtkhdf') == [1, 2]
assert list(h5py.File('t.vtkhdf')['VTKHDF/Points'][:, 0]) == [1, 1, 2, 2]";
    readers(&format!("{READ}{check}"), &[]);
}
