use std::fs;

use h5mpi::mpi::traits::*;
use h5mpi::{File, FixedStr, FixedVec, H5MpiType, Storage};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::{check_particles, even, save, storages, uneven};

#[test]
fn every_shape_survives_every_storage() {
    fn check<T: Shape>(file: &File) {
        for (storage_name, storage) in storages() {
            for len in [0, 1, 2500] {
                let name = format!("{}/{storage_name}/{len}", T::NAME);
                file.write_with(&name, T::samples(0..len), &storage).unwrap();
                assert!(file.read::<T>(&name).unwrap() == T::samples(0..len), "{name}");
                assert_eq!(file.shape(&name).unwrap(), [len]);
            }
        }
    }
    let file = File::create(scratch().join("shapes.h5")).unwrap();
    for_each_shape!(check(&file));
    file.close().unwrap();
}

#[test]
fn h5py_reads_what_any_number_of_ranks_wrote_and_so_do_they() {
    const LEN: usize = 5003;
    let path = |ranks: i32| scratch().join(format!("{ranks}.h5"));
    in_parent(|| {
        let file = File::create(path(0)).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Particle::samples(0..LEN), &storage).unwrap();
        }
        file.close().unwrap();
    });
    on_ranks([3, 1, 4, 2], |world| {
        let file = File::create_parallel(world, path(world.size())).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Particle::samples(uneven(world, LEN)), &storage).unwrap();
            file.write_with::<Tagged>(&format!("empty/{name}"), [], &storage).unwrap();
            assert_eq!(file.read::<Tagged>(&format!("empty/{name}")).unwrap(), []);
        }
        file.close().unwrap();
        let all: Vec<Particle> = File::open(path(world.size())).unwrap().read("rows").unwrap();
        assert!(all == Particle::samples(0..LEN));

        for writers in [0, 3] {
            let file = File::open_parallel(world, path(writers)).unwrap();
            for (name, _) in storages() {
                assert!(
                    file.read::<Particle>(name).unwrap() == Particle::samples(even(world, LEN))
                );
                let mut mine = vec![Particle::default(); uneven(world, LEN).len()];
                file.read_into(name, &mut mine).unwrap();
                assert!(mine == Particle::samples(uneven(world, LEN)), "{name}");
            }
        }
    });
    check_particles(&[0, 1, 2, 3, 4].map(path), &storages().map(|(name, _)| name), LEN);
}

#[test]
fn ranks_may_need_different_numbers_of_rounds() {
    const LEN: usize = 200_000;
    let path = scratch().join("long.h5");
    on_ranks([3], |world| {
        let file = File::create_parallel(world, &path).unwrap();
        let mine = uneven(world, LEN);
        file.write("rows", Particle::samples(mine.clone())).unwrap();
        let summed = Storage::new().checksum();
        file.write_with("summed", Particle::samples(mine.clone()), &summed).unwrap();
        file.write("dense", Dense::samples(mine)).unwrap();
        assert!(file.read::<Dense>("dense").unwrap() == Dense::samples(even(world, LEN)));
        file.close().unwrap();
    });
    check_particles(&[&path], &["rows", "summed"], LEN);
}

#[test]
fn parallel_writes_reach_mpi_as_collective_calls() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/count_writes.c");
    let counter = compile_shared("count_writes.so", &[&source]);
    let job = Job::new(2).preload(counter).on_world(|world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        // A compressed chunk is written whole, by the one rank that owns it.
        for (name, storage) in storages().into_iter().filter(|(name, _)| !name.contains("deflated"))
        {
            file.write_with(name, Particle::samples(0..20_000), &storage).unwrap();
        }
        file.close().unwrap();
    });
    job.succeeded().inspect(|output| {
        let sum = |label| -> usize {
            output.lines().filter_map(|line| line.strip_prefix(label)?.parse::<usize>().ok()).sum()
        };
        // Every row goes in a collective call, so at most metadata is written independently.
        assert_eq!(sum("collective "), 4 * 40_000 * 63, "{output}");
        assert!(sum("independent ") < 200_000, "{output}");
    });
}

#[test]
fn equal_values_give_equal_files_whatever_the_padding_holds() {
    #[derive(H5MpiType, Clone, Copy)]
    #[repr(C)]
    struct Holey {
        small: u8,
        large: u64,
    }
    let write = |name: &str, litter: u8| {
        let mut records = Vec::<Holey>::with_capacity(100);
        // SAFETY: there is room for 100, and any bytes are a `Holey`.
        unsafe {
            records.as_mut_ptr().write_bytes(litter, 100);
            records.set_len(100);
        }
        records.iter_mut().for_each(|record| (record.small, record.large) = (1, 2));
        let file = File::create(scratch().join(name)).unwrap();
        for (name, storage) in storages() {
            file.write_with(&format!("in/a/group/{name}"), &records, &storage).unwrap();
        }
        file.write_attribute("in", "first", &records[0]).unwrap();
        file.close().unwrap();
        fs::read(scratch().join(name)).unwrap()
    };
    let first = write("first.h5", 0xAA);
    // HDF5's time stamps count seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(first == write("second.h5", 0x55));
    assert!(!first.windows(7).any(|bytes| bytes == [0xAA; 7]));
}

#[test]
fn storage_is_as_asked() {
    let path = scratch().join("t.h5");
    let file = File::options().alignment(4096).create(&path).unwrap();
    for (name, storage) in storages() {
        file.write_with(name, Nested::samples(0..3000), &storage).unwrap();
    }
    file.close().unwrap();
    python(
        "
        f = h5py.File(sys.argv[1])
        rows, deflated = f['rows'], f['deflated']
        assert rows.chunks is None and rows.id.get_offset() % 4096 == 0
        assert rows.dtype.itemsize == 2 + 44 + 2 * 13 + 4
        assert f['chunks'].chunks == (700,) and f['chunks'].maxshape == (None,)
        assert (deflated.shuffle, deflated.compression_opts, deflated.fletcher32) == (True, 1, True)
        assert deflated.id.get_storage_size() < rows.id.get_storage_size() / 3
        assert np.array_equal(f['columns/cell/momentum'][:], rows[:]['cell']['momentum'])
        assert np.array_equal(f['columns/ends'][:], rows[:]['ends'])
        ",
        &[&path],
    );
}

#[test]
fn hints_and_alignment_reach_a_parallel_file() {
    on_ranks([2], |world| {
        let options = File::options()
            .alignment(1 << 16)
            .hint("cb_buffer_size", 1 << 20)
            .hint("striping_factor", 2);
        let file = options.create_parallel(world, scratch().join("t.h5")).unwrap();
        file.write("t", Particle::samples(0..2000)).unwrap();
        assert_eq!(file.hdf5().dataset("t").unwrap().offset().unwrap() % (1 << 16), 0);
        let (mut value, mut found) = ([0_u8; 32], 0);
        // SAFETY: the file's driver is MPI-IO, and the value has the stated room.
        unsafe {
            let (mut comm, mut info) = (mpi::ffi::RSMPI_COMM_NULL, mpi::ffi::RSMPI_INFO_NULL);
            let list = file.hdf5().fapl().unwrap();
            assert!(hdf5_sys::h5p::H5Pget_fapl_mpio(list.id(), &mut comm, &mut info) >= 0);
            let (key, value) = (c"cb_buffer_size".as_ptr(), value.as_mut_ptr().cast());
            mpi::ffi::MPI_Info_get(info, key, 31, value, &mut found);
        }
        assert!(found != 0 && value.starts_with(b"1048576\0"));
        file.close().unwrap();
    });
}

#[test]
fn ranks_can_use_paths_that_mpi_cannot() {
    let deep = scratch().join("d".repeat(150)).join("e".repeat(150));
    let paths = [scratch().join("at 12:30.h5"), deep.join("t.h5")];
    in_parent(|| fs::create_dir_all(&deep).unwrap());
    on_ranks([3], |world| {
        // The ranks' next descriptors then differ.
        let _held = Vec::from_iter((0..world.rank()).map(|_| fs::File::open(&deep).unwrap()));
        for path in &paths {
            let file = File::create_parallel(world, path).unwrap();
            file.append("t", Particle::samples(even(world, 50))).unwrap();
            file.close().unwrap();
            let file = File::open_rw_parallel(world, path).unwrap();
            file.append("t", &Particle::samples(50..100)[even(world, 50)]).unwrap();
            file.close().unwrap();
        }
    });
    check_particles(&paths, &["t"], 100);
}

#[test]
fn records_may_own_memory_in_skipped_fields() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Owner {
        name: FixedStr<8>,
        items: FixedVec<u16, 3>,
        #[h5mpi(skip)]
        note: String,
    }
    let owner = |note: &str| Owner {
        name: "µ-meson".try_into().unwrap(),
        items: [4, 5].as_slice().try_into().unwrap(),
        note: note.into(),
    };
    let path = scratch().join("t.h5");
    save(&path, [owner("written")]);
    let file = File::open(&path).unwrap();
    assert_eq!(file.read::<Owner>("t").unwrap(), [owner("")]);
    let mut kept = [Owner { name: FixedStr::default(), ..owner("kept") }];
    file.read_into("t", &mut kept).unwrap();
    assert_eq!(kept, [owner("kept")]);
}

#[test]
fn a_large_table_needs_little_memory() {
    let len = (if large() { 5 << 30 } else { 140 << 20 }) / 2 / Small::LAYOUT.packed_size();
    let job = Job::new(2).timeout(std::time::Duration::from_secs(900)).on_world(|world| {
        let first = world.rank() as usize * len;
        let mut mine = Small::samples(first..first + len);
        let growth = peak_growth(|| {
            let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
            file.write("t", &mine).unwrap();
            mine.fill(Small::default());
            file.read_into("t", &mut mine).unwrap();
            file.close().unwrap();
        });
        assert!(growth < 64 << 20, "{growth} bytes more");
        assert!(mine.iter().zip(first..).all(|(record, i)| *record == Small::sample(i)));
    });
    job.succeeded();
}

#[test]
#[expect(clippy::needless_borrows_for_generic_args)]
fn the_type_is_inferred_from_any_sequence() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    let mut pairs = vec![[0.5, 1.5]];
    file.append("t", &pairs).unwrap();
    file.append("t", &mut pairs).unwrap();
    file.append("t", &pairs[..]).unwrap();
    file.append("t", [[0.5, 1.5]]).unwrap();
    file.append("t", &[[0.5, 1.5]]).unwrap();
    file.append("t", pairs.clone().into_boxed_slice()).unwrap();
    file.update("t", 0, &pairs).unwrap();
    file.write("u", pairs).unwrap();
    let mut all = vec![[0.0; 2]; 6];
    file.read_into("t", &mut all).unwrap();
    assert_eq!(all, [[0.5, 1.5]; 6]);
    file.close().unwrap();
}
