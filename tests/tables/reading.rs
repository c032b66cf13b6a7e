use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, H5MpiType};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use ndarray::{Array0, Array2, Array3, ArrayD};

use crate::{even, storages};

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Point {
    id: i64,
    pos: [f64; 3],
}

/// Datasets of many ranks and layouts, each holding 0, 1, 2 and so on.
fn write_shapes() {
    python(
        "
        f = h5py.File('shapes.h5', 'w')
        cube = np.arange(5 * 7 * 3, dtype='>i4').reshape(5, 7, 3)
        f['cube'] = cube
        f.create_dataset('chunked', data=cube, chunks=(2, 3, 2))
        f.create_dataset('gzip', data=cube, chunks=(2, 3, 2), compression='gzip')
        big = np.arange(40 * 300 * 100).reshape(40, 300, 100)
        f.create_dataset('big', data=big, chunks=(40, 70, 30), fletcher32=True)
        f['scalar'] = 2.5
        f['empty'] = np.zeros((0, 4))
        f['null'] = h5py.Empty('f8')
        f['type'] = np.dtype([('id', 'i2'), ('pos', 'f4', 3)])
        f.create_dataset('committed', (2,), dtype=f['type'])[1] = (7, (1, 2, 3))
        f['group/id'], f['group/pos'] = np.arange(4), np.arange(12.0).reshape(4, 3)
        f['group/unrelated'], f['group/a.b'] = 'text', np.arange(2)
        f['group/cycle'] = f['group']
        for name, chunks in ('never', None), ('never_chunked', (10,)):
            dcpl = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            dcpl.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            if chunks:
                dcpl.set_chunk(chunks)
            h5py.h5d.create(f.id, name.encode(), h5py.h5t.STD_I64LE, h5py.h5s.create_simple((1000,)), dcpl)
        f['never_chunked'][:10] = 1
        ",
        &[],
    );
}

fn counting(rows: std::ops::Range<usize>) -> Vec<i64> {
    rows.map(|i| i as i64).collect()
}

#[test]
fn datasets_of_any_rank_are_flat_rows_or_arrays() {
    in_parent(write_shapes);
    on_ranks([4], |world| {
        let file = File::open_parallel(world, scratch().join("shapes.h5")).unwrap();
        let rank = world.rank() as usize;
        for name in ["cube", "chunked", "gzip"] {
            assert_eq!(file.read::<i64>(name).unwrap(), counting(even(world, 105)));
            let rows = 2 * rank..31 * rank;
            assert_eq!(file.read_rows::<i64>(name, rows.clone()).unwrap(), counting(rows));
            let (slab, planes): (Array3<i64>, _) = (file.read_array(name).unwrap(), even(world, 5));
            assert_eq!(slab.dim(), (planes.len(), 7, 3));
            assert_eq!(slab[[0, 6, 1]] as usize, planes.start * 21 + 19);
        }
        assert_eq!(file.read::<f64>("scalar").unwrap().len(), usize::from(rank == 0));
        assert_eq!(file.read_array::<f64, ndarray::Ix0>("scalar").unwrap()[()], 2.5);
    });

    let file = File::open(scratch().join("shapes.h5")).unwrap();
    assert!(file.read::<i64>("big").unwrap() == counting(0..1_200_000));
    assert!(file.read_rows::<u32>("big", 77..1_100_003).unwrap().into_iter().eq(77..1_100_003));
    // One range after another, as the type and the table change.
    for first in [3, 50, 4] {
        assert_eq!(
            file.read_rows::<i64>("gzip", first..first + 2).unwrap(),
            counting(first..first + 2)
        );
    }
    assert_eq!(file.read_rows::<f32>("gzip", 1..3).unwrap(), [1.0, 2.0]);
    assert_eq!(file.read_rows::<f32>("scalar", 0..1).unwrap(), [2.5]);
    assert_eq!(file.shape("cube").unwrap(), [5, 7, 3]);
    let triples: Array2<[u8; 3]> = file.read_array("gzip").unwrap();
    assert_eq!((triples.dim(), triples[[1, 2]]), ((5, 7), [27, 28, 29]));
    let whole: Array0<[[[f32; 3]; 7]; 5]> = file.read_array("cube").unwrap();
    assert_eq!(whole[()][4][6][2], 104.0);
    let empty: ArrayD<f64> = file.read_array("empty").unwrap();
    assert_eq!(empty.shape(), [0, 4]);
    assert_eq!(file.read::<f64>("null").unwrap().len(), 0);
    assert_eq!(file.read::<f64>("scalar").unwrap(), [2.5]);
    assert_error!(file.read_array::<i64, ndarray::Ix2>("cube"), "[5, 7, 3]", "2 axes");
    assert_error!(file.read::<[i64; 4]>("cube"), "[i64; 4]", "i32");

    let committed = [Point::default(), Point { id: 7, pos: [1.0, 2.0, 3.0] }];
    assert_eq!(file.read::<Point>("committed").unwrap(), committed);
    assert_error!(file.read::<Point>("type"), "committed type");

    assert_eq!(file.read::<Point>("group").unwrap()[3], Point { id: 3, pos: [9.0, 10.0, 11.0] });
    assert_eq!(file.read_field::<u8>("group", "a.b").unwrap(), [0, 1]);
    assert_error!(file.read::<Particle>("group"), "`mass`", "`unrelated`");
    assert_eq!(assert_error!(file.shape("group"), "64 deep").kind(), ErrorKind::Limit);

    // HDF5 leaves the buffer alone where such a dataset was never written.
    for (name, sum) in [("never", 0), ("never_chunked", 10)] {
        let mut records = [-1_i64; 1000];
        file.read_into(name, &mut records).unwrap();
        assert_eq!(records.iter().sum::<i64>(), sum);
    }
}

#[test]
fn parts_of_a_table_read_alike_from_both_layouts() {
    const LEN: usize = 2001;
    on_ranks([1, 3], |world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        let (share, rank) = (even(world, LEN), world.rank() as usize);
        let mine = Nested::samples(share.clone());
        for (name, storage) in storages() {
            file.write_with(name, &mine, &storage).unwrap();
            let ids = Vec::from_iter(mine.iter().map(|record| u64::from(record.id)));
            assert_eq!(file.read_field::<u64>(name, "id").unwrap(), ids);
            let momenta = Vec::from_iter(mine.iter().map(|record| record.cell.momentum));
            assert_eq!(file.read_field::<[f64; 3]>(name, "cell.momentum").unwrap(), momenta);
            let cells = Vec::from_iter(mine.iter().map(|record| record.cell));
            assert_eq!(file.read_field::<Cell>(name, "cell").unwrap(), cells);
            assert_error!(file.read_field::<u8>(name, "levels"), "`level`");

            let rows = 690 * rank..1000 * rank;
            assert!(file.read_rows::<Nested>(name, rows.clone()).unwrap() == Nested::samples(rows));
            let mut few = [Nested::default(); 3];
            file.read_rows_into(name, 899 + rank, &mut few).unwrap();
            assert_eq!(few[..], Nested::samples(899 + rank..902 + rank));

            let batches = file.read_batches::<Nested>(name, 333).unwrap();
            let batches = Vec::from_iter(batches.map(Result::unwrap));
            assert_eq!(batches.len(), if world.size() == 1 { 7 } else { 3 });
            assert!(batches.iter().all(|batch| batch.len() <= 333) && batches.concat() == mine);
        }
        file.write("one", &[7_u8][..usize::from(rank == 0)]).unwrap();
        assert_eq!(file.read_batches::<u8>("one", 5).unwrap().count(), 1);
        file.close().unwrap();
    });
}

#[test]
fn a_bad_value_on_one_rank_is_the_same_error_on_all() {
    #[derive(H5MpiType, Clone, Copy, Debug)]
    struct Narrow {
        id: i16,
    }
    #[derive(H5MpiType)]
    struct Broad {
        id: i64,
        x: f64,
    }
    on_ranks([3], |world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        let record = |row| Broad { id: if row == 90_001 { 100_000 } else { 1 }, x: 0.0 };
        let mine = Vec::from_iter(even(world, 150_000).map(record));
        for (name, storage) in [&storages()[0], &storages()[3]] {
            file.write_with(name, &mine, storage).unwrap();
            let mut records = vec![Narrow { id: 2 }; 50_000];
            let error =
                assert_error!(file.read_into(name, &mut records), "`id`", "row 90001", 100000);
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Value, Some(1)));
            assert!(records.iter().all(|record| matches!(record.id, 1 | 2)));
            let outcomes =
                file.read_batches::<Narrow>(name, 15_000).unwrap().map(|batch| batch.is_ok());
            assert_eq!(Vec::from_iter(outcomes), [true, true, false]);
        }
        file.close().unwrap();
    });
}

#[test]
fn each_open_sees_the_last_flush_of_a_writer_in_this_process() {
    let [path, outer] = ["t.h5", "outer.h5"].map(|name| scratch().join(name));
    crate::save(&path, [1_u8]);
    let file = File::create(&outer).unwrap();
    file.hdf5().link_external(path.to_str().unwrap(), "t", "t").unwrap();
    file.close().unwrap();

    // HDF5 would share the view of a reader that stays open with those that come later.
    let mut readers = vec![File::open(&path).unwrap()];
    let writer = File::open_rw(&path).unwrap();
    for len in 1..4 {
        writer.remove("t").unwrap();
        writer.write("t", vec![len + 1; len as usize + 1]).unwrap();
        for path in [&path, &outer] {
            readers.push(File::open(path).unwrap());
            assert_eq!(readers.last().unwrap().read::<i32>("t").unwrap(), vec![len; len as usize]);
        }
        writer.flush().unwrap();
    }
}

#[test]
fn reads_of_many_tables_types_and_members_do_not_mix() {
    let path = scratch().join("t.h5");
    let file = File::create(&path).unwrap();
    (0..40_u8).for_each(|i| file.write(&format!("t{i}"), [(i, i + 1)]).unwrap());
    file.close().unwrap();
    let file = File::open(&path).unwrap();
    for i in (0..40_u8).flat_map(|i| [i, i / 2]) {
        let name = format!("t{i}");
        assert_eq!(file.read::<(u8, u8)>(&name).unwrap(), [(i, i + 1)]);
        assert_eq!(file.read::<(u32, i64)>(&name).unwrap(), [(i.into(), i64::from(i) + 1)]);
        assert_eq!(file.read_field::<u8>(&name, "0").unwrap(), [i]);
        assert_eq!(file.read_field::<u8>(&name, "1").unwrap(), [i + 1]);
    }
    // SAFETY: the call takes a live id.
    let open = unsafe {
        hdf5_sys::h5f::H5Fget_obj_count(file.hdf5().id(), hdf5_sys::h5f::H5F_OBJ_DATASET)
    };
    assert!(open <= 16, "{open} datasets are held");
}
