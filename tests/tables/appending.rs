use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, H5MpiType};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use hdf5::types::VarLenUnicode;

use crate::{check_particles, save, storages, uneven};

#[test]
fn tables_grow_across_reopening_by_one_process_and_by_ranks() {
    let path = scratch().join("t.h5");
    let mut names = vec!["begun"];
    names.extend(storages().map(|(name, _)| name));
    names.retain(|name| !matches!(*name, "rows" | "columns"));
    in_parent(|| {
        let file = File::create(&path).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Particle::samples(0..1000), &storage).unwrap();
        }
        file.append("begun", Particle::samples(0..1000)).unwrap();
        for row in 1000..2000 {
            names.iter().for_each(|name| file.append(name, [Particle::sample(row)]).unwrap());
        }
        assert_error!(file.append("rows", Particle::samples(0..1)), "cannot grow", "appendable");
        file.close().unwrap();
    });
    on_ranks([3], |world| {
        let file = File::open_rw_parallel(world, &path).unwrap();
        let mut len = 2000;
        for more in [0, 1, 2, 17_000, 3].into_iter().chain([4; 20]) {
            let mine = uneven(world, more);
            let mine = Particle::samples(len + mine.start..len + mine.end);
            names.iter().for_each(|name| file.append(name, &mine).unwrap());
            len += more;
            if more == 2 {
                file.flush().unwrap();
            }
        }
        assert_eq!(file.shape("deflated").unwrap(), [len]);
        file.close().unwrap();
    });
    let file = File::open_rw(&path).unwrap();
    names.iter().for_each(|name| file.append(name, Particle::samples(19_086..19_200)).unwrap());
    // Dropping a file that has its name loses nothing.
    drop(file);
    check_particles(&[&path], &names, 19_200);
}

#[test]
fn rows_keep_their_order_under_other_names_types_and_calls() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    file.append("log", [0_u32]).unwrap();
    file.hdf5().link_soft("/log", "alias").unwrap();
    for row in (1..40_u8).step_by(4) {
        file.append("/log", [u32::from(row)]).unwrap();
        file.append("log", [u32::from(row + 1)]).unwrap();
        file.append("log", [row + 2]).unwrap();
        file.append("alias", [u64::from(row + 3)]).unwrap();
    }
    assert_error!(file.append("log", [41, 1_u64 << 32]), "row 42", 4294967296_u64);
    assert_eq!(file.read::<u32>("log").unwrap(), Vec::from_iter(0..41));
    (41..600_000_u32).for_each(|row| file.append("log", [row]).unwrap());
    assert!(file.read::<u32>("log").unwrap().into_iter().eq(0..600_000));
    file.close().unwrap();
}

#[test]
fn rows_that_wait_follow_a_table_that_is_moved_or_deleted() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    file.append("log", [1]).unwrap();
    file.hdf5().relink("log", "old").unwrap();
    file.append("log", [2]).unwrap();
    file.hdf5().unlink("log").unwrap();
    file.append("log", [3]).unwrap();
    file.close().unwrap();
    let left = python("for name, rows in h5py.File('t.h5').items(): print(name, rows[:])", &[]);
    assert_eq!(left, "log [3]\nold [1]\n");
}

#[test]
fn queued_rows_go_to_the_object_and_later_ones_to_whatever_has_its_name() {
    let exercise = |file: File, rank: i32| {
        let (raw, own) = (file.hdf5(), |value: u64| Vec::from_iter((rank == 0).then_some(value)));
        file.append("text", own(0x41)).unwrap();
        raw.unlink("text").unwrap();
        raw.new_dataset::<VarLenUnicode>().chunk(4).shape(0..).create("text").unwrap();
        file.append("real", own(1)).unwrap();
        raw.relink("real", "moved").unwrap();
        raw.new_dataset::<f64>().chunk(4).shape(0..).create("real").unwrap();
        file.append("real", own(2)).unwrap();
        file.append("resized", own(3)).unwrap();
        raw.dataset("resized").unwrap().resize(2).unwrap();
        file.flush().unwrap();
        assert_eq!(file.shape("text").unwrap(), [0]);
        assert_eq!(file.read_rows::<u64>("moved", 0..1).unwrap(), [1]);
        assert_eq!(file.read_rows::<f64>("real", 0..1).unwrap(), [2.0]);
        assert_eq!(file.read_rows::<u64>("resized", 2..3).unwrap(), [3]);
        file.close().unwrap();
    };
    in_parent(|| exercise(File::create(scratch().join("t.h5")).unwrap(), 0));
    on_ranks([2], |world| {
        exercise(File::create_parallel(world, scratch().join("t.h5")).unwrap(), world.rank());
    });
}

#[test]
fn a_small_table_takes_little_disk_and_a_large_one_gets_large_chunks() {
    let (path, tables) = (scratch().join("t.h5"), 1200);
    let file = File::create(&path).unwrap();
    (0..tables).for_each(|index| file.append(&format!("t{index}"), [1.0, 2.0, 3.0]).unwrap());
    file.close().unwrap();
    let len = std::fs::metadata(&path).unwrap().len();
    assert!(len < tables * 5000, "{len} bytes");
    // `EAHD` begins an extensible array, and `TREE` the B-tree whose entries move as it grows.
    let bytes = std::fs::read(&path).unwrap();
    let count = |mark: &[u8]| bytes.windows(4).filter(|window| *window == mark).count() as u64;
    assert_eq!([count(b"EAHD"), count(b"TREE")], [tables, 0]);

    let file = File::open_rw(&path).unwrap();
    assert_eq!(file.read::<f64>("t1199").unwrap(), [1.0, 2.0, 3.0]);
    file.append("large", vec![0.5; 100_000]).unwrap();
    assert_eq!(file.hdf5().dataset("large").unwrap().chunk().unwrap(), [32 << 10]);
    file.close().unwrap();
}

#[test]
fn a_table_from_h5py_grows_in_its_own_type() {
    #[derive(H5MpiType, Clone, Copy)]
    struct Reading {
        value: f64,
        step: u64,
    }
    #[derive(H5MpiType)]
    struct Step {
        step: u64,
    }
    let path = scratch().join("t.h5");
    in_parent(|| {
        python(
            "
            kind = np.dtype(dict(names=['step', 'value'], formats=['>i2', '>f4'], offsets=[0, 8], itemsize=16))
            f = h5py.File('t.h5', 'w')
            f.create_dataset('t', data=np.array([(1, 0.5)], kind), maxshape=(3,), chunks=(2,), compression='gzip')
            ",
            &[],
        );
    });
    let reading = Reading { value: 1.5, step: 2 };
    on_ranks([2], |world| {
        let file = File::open_rw_parallel(world, &path).unwrap();
        assert_error!(file.append("t", [reading]), "use one process");
        file.close().unwrap();
    });
    let file = File::open_rw(&path).unwrap();
    assert_error!(
        file.append("t", [reading, Reading { value: 0.1, ..reading }]),
        "`value`",
        "row 2"
    );
    assert_error!(file.append("t", [Step { step: 2 }]), "`value`", "needs a value");
    file.append("t", [reading; 2]).unwrap();
    assert_eq!(assert_error!(file.append("t", [reading]), "at most 3").kind(), ErrorKind::Limit);
    file.close().unwrap();
    let rows = python("print(h5py.File('t.h5')['t'][:].tolist())", &[]);
    assert_eq!(rows.trim(), "[(1, 0.5), (2, 1.5), (2, 1.5)]");
}

#[test]
fn a_value_that_one_rank_cannot_append_stops_all() {
    let path = scratch().join("t.h5");
    in_parent(|| save(&path, [0_u8]));
    on_ranks([2], |world| {
        let file = File::open_rw_parallel(world, &path).unwrap();
        file.append("log", [world.rank() as u8]).unwrap();
        assert_error!(file.append("log", [255 + world.rank()]), "on rank 1", 256);
        assert_eq!(file.read_rows::<u8>("log", 0..2).unwrap(), [0, 1]);
        assert_eq!(file.shape("log").unwrap(), [2]);
        file.close().unwrap();
    });
}
