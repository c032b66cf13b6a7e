//! Memory, MPI's handles, many ranks and wide records.

use h5mpi::mpi::Threading;
use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, Storage, fields};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::{check_particles, even, storages, uneven};

#[test]
fn no_uninitialised_byte_reaches_a_file() {
    let exercise = |file: File, rows: std::ops::Range<usize>| {
        for (name, storage) in storages() {
            file.write_with(name, Particle::samples(rows.clone()), &storage).unwrap();
            let (changed, mass) = ([Particle::sample(0)], fields!(Particle: mass));
            file.update_fields(name, rows.start, changed, mass).unwrap();
        }
        file.append("deflated", Particle::samples(0..3)).unwrap();
        file.write("skipping", Skipping::samples(0..3)).unwrap();
        file.write_attribute("/", "tagged", &Tagged::sample(1)).unwrap();
        assert_eq!(file.read_rows::<Particle>("columns", 1..2).unwrap(), [Particle::sample(1)]);
        file.close().unwrap();
    };
    let valgrind = |ranks| Job::new(ranks).under(["valgrind", "-q", "--num-callers=40"]);
    let path = scratch().join("t.h5");
    let job = valgrind(1).run(|| exercise(File::create(&path).unwrap(), 0..5));
    // The dynamic loader has findings of its own.
    let is_clean = |output: &str| assert!(!output.contains("h5mpi::"));
    job.succeeded().inspect(is_clean);
    if large() {
        let job = valgrind(2).on_world(|world| {
            exercise(File::create_parallel(world, &path).unwrap(), even(world, 10));
        });
        // MPI's own messages have padding, so only writes to files count.
        job.succeeded().inspect(|output| assert!(!output.contains("Syscall param pwrite")));
    }
}

#[test]
fn memory_is_flat_over_many_calls() {
    let exercise = |file: File, rank: usize, (appends, count): (usize, i32)| {
        file.write("t", Small::samples(0..9)).unwrap();
        file.write_attribute("t", "step", &0).unwrap();
        let rounds = |count| {
            for step in 0..count {
                (0..appends).for_each(|row| file.append("log", [Small::sample(row)]).unwrap());
                file.update("t", rank, [Small::sample(rank)]).unwrap();
                file.update_attribute("t", "step", &step).unwrap();
                assert_eq!(file.read_attribute::<i32>("t", "step").unwrap(), step);
                assert_eq!(file.read::<Small>("t").unwrap().len(), 9);
                file.read::<Small>("absent").unwrap_err();
            }
        };
        rounds(50);
        let growth = lasting_growth(|| rounds(count));
        assert!(growth < 256 << 10, "{growth} bytes more");
        file.close().unwrap();
    };
    on_ranks([2], |world| {
        let (path, rank) = (scratch().join("t.h5"), world.rank() as usize);
        exercise(File::create_parallel(world, &path).unwrap(), rank, (1, 200));
        if rank == 0 {
            exercise(File::create(&path).unwrap(), 0, (95, 1000));
        }
    });
}

#[test]
fn every_communicator_and_file_of_mpi_is_freed() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/count_handles.c");
    let counter = compile_shared("count_handles.so", &[&source]);
    let job = Job::new(2).preload(counter).on_world(|world| {
        let path = scratch().join("t.h5");
        let file = File::create_parallel(world, &path).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Small::samples(even(world, 9)), &storage).unwrap();
        }
        file.close().unwrap();
        for _ in 0..5 {
            File::open_parallel(world, &path).unwrap().read::<Particle>("rows").unwrap_err();
            File::open_rw_parallel(world, &path).unwrap().append("log", [1]).unwrap();
            File::open_parallel(world, scratch().join("absent.h5")).unwrap_err();
        }
        // SAFETY: the call takes a number.
        unsafe { mpi::ffi::MPI_Pcontrol(0) };
    });
    // The ranks keep one communicator until MPI ends. The last two may wait for the other rank.
    job.succeeded().inspect(|output| {
        let count = |live| output.matches(&format!("made some, {live} live")).count();
        assert_eq!((1..=3).map(count).sum::<usize>(), 2, "{output}");
    });
}

#[test]
fn a_parallel_file_respects_the_thread_level() {
    let path = scratch().join("t.h5");
    let job = Job::new(2).run(|| {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
        let file = File::create_parallel(&universe.world(), &path).unwrap();
        let thread = std::thread::spawn(move || {
            assert_error!(file.write("t", [1]), "thread level Funneled");
            file
        });
        let file = thread.join().unwrap();
        file.write("t", Particle::samples(even(&universe.world(), 5))).unwrap();
        file.close().unwrap();
    });
    job.succeeded();
    check_particles(&[path], &["t"], 5);
}

#[test]
fn sixteen_ranks_share_a_file() {
    let path = scratch().join("t.h5");
    on_ranks([16], |world| {
        let file = File::create_parallel(world, &path).unwrap();
        file.write("rows", Particle::samples(uneven(world, 300))).unwrap();
        let (storage, first) = (Storage::new().chunk(70).deflate(1), uneven(world, 200));
        file.write_with("deflated", Particle::samples(first), &storage).unwrap();
        file.append("deflated", &Particle::samples(200..300)[even(world, 100)]).unwrap();
        assert!(file.read::<Particle>("deflated").unwrap() == Particle::samples(even(world, 300)));
        file.close().unwrap();
    });
    check_particles(&[path], &["rows", "deflated"], 300);
}

#[test]
fn a_struct_of_500_fields_is_stored_in_both_layouts() {
    let mut record = Vast::default();
    (record.0, record.249, record.499) = (1, 2.0, 3.0);
    let file = File::create(scratch().join("t.h5")).unwrap();
    for (name, storage) in [("rows", Storage::new()), ("columns", Storage::new().columns())] {
        file.write_with(name, [record; 2], &storage).unwrap();
        let read = file.read::<Vast>(name).unwrap()[1];
        assert_eq!((read.0, read.249, read.250, read.499), (1, 2.0, 0, 3.0));
    }
    file.close().unwrap();
    python(
        "
        f, want = h5py.File('t.h5'), [1] + [0] * 248 + [2] + [0] * 249 + [3]
        assert list(f['rows'][1]) == [column[1] for column in f['columns'].values()] == want
        ",
        &[],
    );
}

#[test]
fn a_type_or_a_name_that_hdf5_cannot_describe_is_refused() {
    type Ten<T> = (T, T, T, T, T, T, T, T, T, T);
    type Thousand = Ten<Ten<Ten<f64>>>;
    let thousand = Thousand::default();
    let (fits, too_many) = ((thousand, thousand), (thousand, thousand, thousand));
    let path = scratch().join("t.h5");
    let file = File::create(&path).unwrap();
    let error = assert_error!(file.write("t", [too_many]), "describe", "columns");
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_error!(file.write_attribute("/", "a", &too_many), "describe");
    assert_error!(file.write_attribute("/", &"a".repeat(70_000), &1), "70000 bytes");
    file.write("t", [fits]).unwrap();
    file.write_attribute("/", "a", &fits).unwrap();
    file.close().unwrap();
    let file = File::open(&path).unwrap();
    assert_eq!(file.read_field::<f64>("t", "1.9.9.9").unwrap(), [0.0]);
    file.read_attribute::<(Thousand, Thousand)>("/", "a").unwrap();
}

#[test]
fn every_rank_syncs_the_file_itself_and_a_flush_costs_three_syncs() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/count_syncs.c");
    let counter = compile_shared("count_syncs.so", &[&source]);
    let job = Job::new(2).preload(counter).on_world(|world| {
        let path = scratch().join("t.h5");
        // SAFETY: the call takes a number.
        let syncs = || unsafe { mpi::ffi::MPI_Pcontrol(0) };
        let file = File::create_parallel(world, &path).unwrap();
        file.append("t", [1]).unwrap();
        file.close().unwrap();
        assert_eq!(syncs(), 1);
        let file = File::open_rw_parallel(world, &path).unwrap();
        file.append("t", [2]).unwrap();
        file.write("more", [3]).unwrap();
        file.flush().unwrap();
        assert_eq!(syncs(), if world.rank() == 0 { 3 } else { 1 });
        file.flush().unwrap();
        assert_eq!(syncs(), 1);
    });
    job.succeeded();
}
