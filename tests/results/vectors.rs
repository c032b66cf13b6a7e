use h5mpi::{File, FixedVec, H5MpiType, Storage};
use h5mpi_suite::*;
use mpi::traits::*;

use crate::Cell;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Motion {
    pos: [f64; 3],
    vel: [f64; 3],
}

#[test]
fn arrays_are_trailing_axes_but_not_within_a_compound() {
    on_ranks([2], |world| {
        let (rank, columns) = (world.rank() as usize, Storage::new().columns());
        let (real, file) =
            (rank as f64, File::create_parallel(world, scratch().join("t.h5")).unwrap());
        let motion = Motion { pos: [real, 1.0, 2.0], vel: [-real; 3] };
        file.write("pos", [motion.pos]).unwrap();
        file.write("rows", [motion]).unwrap();
        file.write_with("motion", [motion], &columns).unwrap();
        file.write_with("cells", [Cell::of(rank)], &columns.chunk(3).deflate(1)).unwrap();
        file.append("cells", [Cell::of(2 + rank)]).unwrap();
        for _ in 0..2 {
            file.append("log", [[[rank as u8, 1], [2, 3]]]).unwrap();
        }
        file.update("pos", 1 - rank, [[1.0 - real, 5.0, 6.0]]).unwrap();
        file.write_attribute("/", "box", &[[1, 2, 3], [4, 5, 6]]).unwrap();

        let shapes = ["pos", "motion", "cells", "log"].map(|name| file.shape(name).unwrap());
        assert_eq!(shapes, [&[2, 3][..], &[2], &[4], &[4, 2, 2]]);
        assert_eq!(file.read::<Motion>("motion").unwrap(), [motion]);
        assert_eq!(
            file.read::<Cell>("cells").unwrap(),
            [Cell::of(2 * rank), Cell::of(2 * rank + 1)]
        );
        assert_eq!(file.read_field::<[f64; 3]>("motion", "vel").unwrap(), [motion.vel]);
        assert_eq!(file.read::<FixedVec<f64, 4>>("pos").unwrap()[0][..], [real, 5.0, 6.0]);
        let error = file.read_field::<f64>("motion", "vel").unwrap_err();
        assert_eq!(error.field(), Some("vel"));
        assert_error!(file.append("log", [1_u8]), "[4, 2, 2]", "one-dimensional");
        file.close().unwrap();
    });
    python(
        "
        f = h5py.File('t.h5')
        assert f['pos'][:, 0].tolist() == f['motion/pos'][:, 0].tolist() == [0, 1]
        assert f['pos'][0].tolist() == [0, 5, 6] and f['log'][:, 0, 0].tolist() == [0, 1, 0, 1]
        assert f['cells/stress'][:, 1, 1].tolist() == [0, -1, -2, -3] and f['cells/stress'].chunks == (3, 2, 2)
        assert f['rows'].shape == (2,) and f['rows'].dtype['pos'].shape == (3,)
        box = f.attrs.get_id('box')
        assert (box.shape, box.dtype) == ((2, 3), 'i4')
        ",
        &[],
    );
}

#[test]
fn the_array_types_of_release_0_1_still_read_and_append() {
    let path = scratch().join("t.h5");
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1.0/tables.h5");
    std::fs::write(&path, std::fs::read(old).unwrap()).unwrap();
    let vector = python(
        "
        columns = h5py.File('t.h5')['chunked/columns']
        print(*[name for name, column in columns.items() if getattr(column, 'dtype', np.dtype(int)).shape])
        ",
        &[],
    );
    let name = format!("chunked/columns/{}", vector.trim());
    let file = File::open_rw(&path).unwrap();
    let mut rows = file.read::<[f32; 2]>(&name).unwrap();
    file.append(&name, [[1.0_f32, 2.0]]).unwrap();
    rows.push([1.0, 2.0]);
    assert_eq!(
        (file.read::<[f32; 2]>(&name).unwrap(), file.shape(&name).unwrap()),
        (rows, vec![7])
    );
    file.close().unwrap();
}
