//! Files beside the start and the end of MPI, other handles, and threads.

use std::time::Duration;

use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, fields};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use hdf5_sys::h5f::{H5F_OBJ_ALL, H5Fget_obj_count};

use crate::{check_particles, even, save, storages};

#[test]
fn serial_files_outlive_mpi_and_parallel_ones_end_with_it() {
    let path = |name: &str| scratch().join(format!("{name}.h5"));
    for used_before in [false, true] {
        let job = Job::new(2).run(|| {
            let own = |name: &str| path(&format!("{name}{}", std::process::id()));
            if used_before {
                save(&own("before"), [1]);
            }
            let universe = mpi::initialize().unwrap();
            let world = universe.world();
            let serial = File::create(own("across")).unwrap();
            serial.append("t", [1]).unwrap();
            let name = format!("log{used_before}");
            File::create_parallel(&world, path(&name)).unwrap().close().unwrap();
            let [closed, dropped] =
                [(); 2].map(|()| File::open_parallel(&world, path("logfalse")).unwrap());
            if used_before {
                let log = File::open_rw_parallel(&world, path(&name)).unwrap();
                log.append("t", Particle::samples(even(&world, 10))).unwrap();
                std::mem::forget(log);
            }
            let group = dropped.hdf5().group("/").unwrap();
            drop(universe);

            assert_eq!(
                assert_error!(closed.read::<u8>("t"), "MPI has ended").kind(),
                ErrorKind::Mpi
            );
            assert_error!(closed.close(), "MPI has ended");
            drop((dropped, group));
            serial.append("t", [2]).unwrap();
            serial.close().unwrap();
            assert_eq!(File::open(own("across")).unwrap().read::<i32>("t").unwrap(), [1, 2]);
            assert_error!(File::create_parallel(&world, path("late")), "MPI has ended");
        });
        job.succeeded().inspect(|output| assert!(!output.contains("HDF5-DIAG"), "{output}"));
    }
    check_particles(&[path("logtrue")], &["t"], 10);
}

#[test]
fn other_handles_do_not_keep_a_file_from_closing() {
    let finish = |file: File, records: Vec<Particle>| {
        file.write("t", records).unwrap();
        let (clone, dataset) = (file.hdf5().clone(), file.hdf5().dataset("t").unwrap());
        dataset.new_attr::<u8>().create("theirs").unwrap().write_scalar(&3).unwrap();
        file.close().unwrap();
        assert!(!clone.is_valid() && !dataset.is_valid());
    };
    let paths = ["parallel.h5", "serial.h5"].map(|name| scratch().join(name));
    on_ranks([2], |world| {
        finish(File::create_parallel(world, &paths[0]).unwrap(), Particle::samples(even(world, 9)));
    });
    finish(File::create(&paths[1]).unwrap(), Particle::samples(0..9));
    check_particles(&paths, &["t"], 9);
    let (ours, theirs) = (File::open(&paths[0]).unwrap(), hdf5::File::open(&paths[0]).unwrap());
    assert_eq!(ours.read_attribute::<u8>("t", "theirs").unwrap(), 3);
    ours.close().unwrap();
    assert_eq!(theirs.dataset("t").unwrap().size(), 9);
}

#[test]
fn a_changed_file_is_unlocked_by_close_whatever_else_is_held() {
    let path = scratch().join("t.h5");
    save(&path, Particle::samples(0..9));
    let file = File::open_rw(&path).unwrap();
    let (dataset, root) = (file.hdf5().dataset("t").unwrap(), file.hdf5().group("/").unwrap());
    let (twin, attribute) = (dataset.clone(), root.new_attr::<u8>().create("a").unwrap());
    let unrelated = h5mpi::hdf5_file_type::<u8>().unwrap();
    file.close().unwrap();
    assert!(!twin.is_valid() && !root.is_valid() && !attribute.is_valid());
    assert!(unrelated.is_valid());
    check_particles(&[&path], &["t"], 9);
}

#[test]
fn closing_a_file_leaves_alone_one_that_has_taken_its_place() {
    let path = scratch().join("t.h5");
    save(&path, Particle::samples(0..9));
    let old = File::open_rw(&path).unwrap();
    save(&scratch().join("next.h5"), Particle::samples(0..900));
    std::fs::rename(scratch().join("next.h5"), &path).unwrap();
    assert_error!(old.close(), "replaced");
    check_particles(&[&path], &["t"], 900);
}

#[test]
fn threads_use_files_at_once_and_pass_them_on() {
    let directory = scratch();
    std::thread::scope(|scope| {
        for index in 0..4 {
            let path = directory.join(format!("{index}.h5"));
            let file = File::create(&path).unwrap();
            scope.spawn(move || {
                for (name, storage) in storages() {
                    file.write_with(name, Tagged::samples(index..2000), &storage).unwrap();
                    assert!(file.read::<Tagged>(name).unwrap() == Tagged::samples(index..2000));
                }
                file.close().unwrap();
            });
        }
    });
}

#[test]
fn no_id_or_descriptor_leaks() {
    on_ranks([1], |world| {
        let path = scratch().join("t.h5");
        let exercise = |file: File| {
            for (name, storage) in storages() {
                file.write_with(name, Nested::samples(0..9), &storage).unwrap();
                file.update_fields(name, 1, [Nested::sample(1)], fields!(Nested: id)).unwrap();
                let _ = file.append(name, [Nested::sample(9)]);
                file.write_attribute(name, "a", &Tagged::sample(0)).unwrap();
                file.read_attribute::<Tagged>(name, "a").unwrap();
                file.read::<Nested>(name).unwrap();
                file.read::<Tagged>(name).unwrap_err();
                file.read::<Tagged>("absent").unwrap_err();
            }
            // SAFETY: the call takes a live id. It counts the file itself.
            assert_eq!(unsafe { H5Fget_obj_count(file.hdf5().id(), H5F_OBJ_ALL) }, 1);
            file.close().unwrap();
        };
        let cycle = || {
            exercise(File::create(&path).unwrap());
            exercise(File::create_parallel(world, &path).unwrap());
        };
        // Ids count up within each kind, so every id between two new ones must be dead by now.
        let new_ids = || {
            let (space, list) = (hdf5::Dataspace::try_new(1), hdf5::plist::LinkCreate::try_new());
            [space.unwrap().id(), list.unwrap().id(), h5mpi::hdf5_file_type::<u8>().unwrap().id()]
        };
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        cycle();
        let (first, open) = (new_ids(), descriptors());
        cycle();
        for (first, last) in first.into_iter().zip(new_ids()) {
            assert!(last - first > 100);
            // SAFETY: any number may be asked about.
            assert!((first..last).all(|id| unsafe { hdf5_sys::h5i::H5Iis_valid(id) } == 0));
        }
        assert_eq!(descriptors(), open);
    });
}

#[test]
fn two_threads_use_a_parallel_file_each() {
    let path = |index: usize| scratch().join(format!("{index}.h5"));
    let job = Job::new(2).run(|| {
        let (universe, level) =
            h5mpi::mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        assert_eq!(level, mpi::Threading::Multiple);
        let world = universe.world();
        let files =
            [0, 1].map(|index| (File::create_parallel(&world, path(index)).unwrap(), index));
        let (records, rank) = (Particle::samples(even(&world, 100)), world.rank() as usize);
        std::thread::scope(|scope| {
            for (file, index) in files {
                let records = &records;
                scope.spawn(move || {
                    // Each rank begins with another file.
                    std::thread::sleep(Duration::from_millis(if index == rank { 0 } else { 20 }));
                    for round in 0..10 {
                        for (name, storage) in &storages()[..3] {
                            file.write_with(&format!("{round}/{name}"), records, storage).unwrap();
                        }
                    }
                    file.close().unwrap();
                });
            }
        });
    });
    job.succeeded();
    check_particles(&[path(0), path(1)], &["0/rows", "9/deflated"], 100);
}

#[test]
fn ranks_may_let_go_of_a_file_that_they_read_at_different_times() {
    let path = scratch().join("t.h5");
    in_parent(|| save(&path, [1, 2, 3]));
    let job = Job::new(3).on_world(|world| {
        let channel = h5mpi::Channel::<i32>::new(world).unwrap();
        for closes in [false, true] {
            let file = File::open_parallel(world, &path).unwrap();
            let mine: Vec<i32> = file.read("t").unwrap();
            let file = (world.rank() == 0).then_some(file);
            assert_eq!(channel.all_reduce(&mine, h5mpi::Operation::Sum).unwrap(), [6]);
            file.into_iter().filter(|_| closes).for_each(|file| file.close().unwrap());
        }
    });
    job.succeeded().inspect(|output| assert!(!output.contains("h5mpi:"), "{output}"));
}
