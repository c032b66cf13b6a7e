use h5mpi::{Block, Blocks, ErrorKind, File, H5MpiType, Storage};
use h5mpi_suite::*;

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Point {
    x: f64,
    y: f64,
}

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Atom {
    /// Position in the box
    #[h5mpi(units = "nm")]
    pos: Point,
    #[h5mpi(units = "µm/s")]
    vel: [f32; 2],
    /// Serial number
    id: u64,
}

#[derive(H5MpiType, Clone, Copy, Debug, Default)]
struct InMetres {
    #[h5mpi(units = "m", alias = "pos")]
    place: Point,
}

#[derive(H5MpiType, Clone, Copy, Debug, Default)]
struct Bare {
    pos: Point,
}

#[test]
fn units_and_descriptions_are_stored_and_checked() {
    on_ranks([2], |world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        for (name, storage) in [("rows", Storage::new()), ("columns", Storage::new().columns())] {
            file.write_with(name, [Atom::default()], &storage.appendable()).unwrap();
            assert_eq!(file.read::<Atom>(name).unwrap(), [Atom::default()]);
            assert_eq!(file.read::<Bare>(name).unwrap().len(), 1);
            let other = [InMetres::default()];
            for refused in [
                file.read::<InMetres>(name).map(drop),
                file.append(name, other),
                file.update(name, 0, other),
            ] {
                let error = assert_error!(refused, "\"m\"", "\"nm\"");
                assert_eq!((error.kind(), error.field()), (ErrorKind::Schema, Some("pos.x")));
            }
        }
        file.write("bare", [Bare::default()]).unwrap();
        assert_eq!(file.read::<InMetres>("bare").unwrap().len(), 1);
        file.write_blocks("mesh", &Blocks::<Atom, 1>::from_iter(None::<Block<_, 1>>)).unwrap();
        assert_error!(file.read_blocks::<InMetres, 1, ()>("mesh"), "\"nm\"");
        file.close().unwrap();
    });
    python(
        "
        f = h5py.File('t.h5', 'a')
        assert dict(f['rows'].attrs) == {
            'pos.long_name': 'Position in the box', 'pos.x.units': 'nm', 'pos.y.units': 'nm',
            'vel.units': 'µm/s', 'id.long_name': 'Serial number'}
        found = [dict(f['columns'][name].attrs) for name in ['pos', 'pos/y', 'vel', 'id']]
        assert found == [{'long_name': 'Position in the box'}, {'units': 'nm'}, {'units': 'µm/s'}, {'long_name': 'Serial number'}]
        # As netCDF writes text.
        f['theirs/pos/x'] = f['theirs/pos/y'] = [1.0]
        f['theirs/pos/y'].attrs['units'] = np.bytes_('km')
        ",
        &[],
    );
    let file = File::open(scratch().join("t.h5")).unwrap();
    assert_eq!(assert_error!(file.read::<InMetres>("theirs"), "\"km\"").field(), Some("pos.y"));
}
