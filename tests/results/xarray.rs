use h5mpi::{Axis, Decomposition, ErrorKind, File, Grid, Storage};
use h5mpi_suite::*;
use mpi::traits::*;

use crate::{Cell, axes, cube, grid};

#[test]
fn grids_and_series_open_with_dimensions_coordinates_and_units() {
    on_ranks([1, 4], |world| {
        let (path, cube) = (scratch().join(format!("{}.h5", world.size())), cube(world));
        let plain =
            Grid::from_fn(&cube, [0; 3], |[i, j, k]| [i, j, k].map(|at| at as f32)).unwrap();
        let file = File::create_parallel(world, &path).unwrap();
        file.write_grid_with("cells", &grid(&cube, 0), &Storage::new().columns()).unwrap();
        file.write_grid_with("plain", &plain, &Storage::new().columns()).unwrap();
        file.write_grid("rows", &grid(&cube, 0)).unwrap();
        file.write_attribute("cells", "gravity", &[0.0, 0.0, -9.8]).unwrap();
        for step in [0, 1, 7, 8] {
            file.append_grid("series", step as f64 / 2.0, &grid(&cube, step)).unwrap();
            file.append_grid_with("packed", 0.0, &plain, &Storage::new().deflate(1)).unwrap();
        }
        file.close().unwrap();

        let file = File::open_rw_parallel(world, &path).unwrap();
        file.truncate("series", 2).unwrap();
        assert_eq!(file.shape("series/time").unwrap(), [2]);
        let slabs = Decomposition::builder([3, 4, 5]).ranks([1, 1, 0]).build(world).unwrap();
        file.append_grid("series", 1.0, &grid(&slabs, 2)).unwrap();
        assert_eq!(file.shape("series").unwrap(), [3, 3, 4, 5]);
        for name in ["cells", "plain", "rows", "series"] {
            assert_eq!(file.read_axes(name).unwrap(), axes(), "{name}");
        }
        // netCDF warns about a packed compound anywhere in a file.
        file.remove("rows").unwrap();
        let same = |a: &Grid<Cell, 3>, b: &Grid<Cell, 3>| a.positions().all(|at| a[at] == b[at]);
        let mut read = file.read_grid("cells", &slabs, [1; 3]).unwrap();
        assert!(same(&read, &grid(&slabs, 0)));
        file.read_grid_step_into("series", 1, &mut read).unwrap();
        assert!(same(&read, &grid(&slabs, 1)));
        let mut read = file.read_grid::<[f32; 3], 3>("plain", &cube, [0; 3]).unwrap();
        assert_eq!(read.as_slice(), plain.as_slice());
        read.as_mut_slice().fill([9.0; 3]);
        file.read_grid_step_into("packed", 3, &mut read).unwrap();
        assert_eq!(read.as_slice(), plain.as_slice());
        file.close().unwrap();
    });
    readers(
        "
        import warnings, xarray as xr
        number = np.tensordot([100, 10, 1], np.indices((3, 4, 5)), 1)
        space = ('east', 'north', 'depth')
        import netCDF4
        warnings.simplefilter('error')
        for engine in ['netcdf4', 'h5netcdf']:
            for path in ['1.h5', '4.h5']:
                load = lambda group: xr.load_dataset(path, group=group, engine=engine)
                cells, series = load('cells'), load('series')
                assert set(cells) == set(series) == {'density', 'flow', 'stress', 'phase', 'tag'}, (engine, set(cells))
                assert cells.density.dims == space and np.array_equal(cells.density, number)
                assert cells.density.attrs == {'units': 'kg m-3', 'long_name': 'Mass per volume'}
                assert cells.east.values.tolist() == [1, 1.5, 2] and cells.east.units == 'm'
                assert cells.flow.sel(east=2, north=0, depth=-0.75).values.tolist() == [213, -213, 0.5]
                assert cells.stress.dims[3:] == ('component2', 'component2_2') and cells.gravity[2] == -9.8
                assert np.array_equal(cells.phase, 3 + number % 2 * 4)
                assert load('cells/spin').z.dims == space
                assert series.time.values.tolist() == [0, 0.5, 1] and series.density.dims == ('time', *space)
                assert np.array_equal(series.density.sel(time=1), number + 2000)
                assert load('plain')['values'].sel(east=2, north=0, depth=-0.75).values.tolist() == [2, 1, 3]
                assert load('packed')['values'].shape == (4, 3, 4, 5, 3)
        ",
        &[],
    );
}

#[test]
fn bad_axes_and_steps_are_refused_and_change_nothing() {
    let line = |len, axis| Decomposition::builder([len]).axes([axis]).build_serial();
    for bad in [Axis::new("a/b", 0.0, 1.0), Axis::new("x", 0.0, 0.0), Axis::new("x", f64::NAN, 1.0)]
    {
        assert_eq!(line(2, bad).unwrap_err().kind(), ErrorKind::Input);
    }
    let twins = [Axis::new("x", 0.0, 1.0), Axis::new("x", 0.0, 1.0)];
    assert_error!(Decomposition::builder([2, 2]).axes(twins).build_serial(), "two axes");

    let file = File::create(scratch().join("t.h5")).unwrap();
    let cells = |len, name: &str| grid(&line(len, Axis::new(name, 0.0, 1.0)).unwrap(), 0);
    assert_error!(
        file.write_grid_with("a", &cells(2, "density"), &Storage::new().columns()),
        "`density`"
    );
    assert_error!(file.append_grid("a", 0.0, &cells(2, "time")), "`time`");
    assert_error!(file.append_grid("a", 0.0, &cells(0, "x")), "no cells");
    assert!(!file.contains("a").unwrap());

    file.append_grid("a", 0.0, &cells(2, "x")).unwrap();
    assert_error!(file.append_grid("a", 1.0, &cells(3, "x")), "[1, 2]", "[3]");
    assert_error!(file.append_grid("a", 1.0, &cells(2, "y")), "\"x\"", "\"y\"");
    assert_error!(file.read_grid_step_into("a", 1, &mut cells(2, "x")), "no step 1");
    let plate = Decomposition::serial([1, 2]).unwrap();
    file.append_grid("bytes", 0.0, &Grid::filled(&plate, [0; 2], 1_u8).unwrap()).unwrap();
    let error =
        file.append_grid("bytes", 1.0, &Grid::filled(&plate, [0; 2], 256).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Value);
    file.remove("a/time").unwrap();
    file.hdf5().new_dataset::<f64>().shape((1.., 2)).create("a/time").unwrap();
    assert_error!(file.append_grid("a", 1.0, &cells(2, "x")), "one-dimensional");
    file.remove("a/time").unwrap();
    file.append("a/time", [0.0]).unwrap();
    assert_eq!(["a", "bytes"].map(|name| file.shape(name).unwrap()[0]), [1, 1]);
    file.close().unwrap();
}
