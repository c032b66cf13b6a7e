//! Kills, full disks and failing writes.

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, Storage};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::{check_particles, even, save, storages};

pub(crate) fn temporary_files() -> Vec<PathBuf> {
    let paths = fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "partial")).collect()
}

pub(crate) fn die() {
    // SAFETY: the call takes a number.
    unsafe { libc::raise(libc::SIGKILL) };
}

/// From now on, this process fails to write past `bytes` in any file.
pub(crate) fn limit_files(bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the calls take numbers and a valid limit.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

#[test]
fn a_killed_job_leaves_the_earlier_file_and_its_flushed_rows() {
    let path = scratch().join("t.h5");
    in_parent(|| save(&path, Particle::samples(0..10)));
    let job = Job::new(2).on_world(|world| {
        let file = File::create_parallel(world, &path).unwrap();
        file.append("t", Particle::samples(even(world, 500))).unwrap();
        file.flush().unwrap();
        file.append("t", Particle::samples(0..50_000)).unwrap();
        world.barrier();
        die();
    });
    job.failed();
    check_particles(&[&path], &["t"], 10);
    // Flushed rows are never removed unasked.
    save(&path, [1]);
    assert_eq!(temporary_files().len(), 1);
    check_particles(&temporary_files(), &["t"], 500);
}

#[test]
fn a_checkpoint_is_whole_whenever_its_job_is_killed() {
    const LEN: usize = 3000;
    let path = scratch().join("t.h5");
    let checkpoint = |file: File, step: usize, rows: std::ops::Range<usize>| {
        file.write("t", Small::samples(step + rows.start..step + rows.end)).unwrap();
        file.write_attribute("t", "step", &step).unwrap();
        file.close().unwrap();
    };
    for micros in sample_values(if large() { 50 } else { 4 }, 0..30_000_u64) {
        let job = Job::new(2).on_world(|world| {
            for step in 0.. {
                checkpoint(File::create_parallel(world, &path).unwrap(), step, even(world, LEN));
                if step == 0 && world.rank() as u64 == micros % 2 {
                    std::thread::spawn(move || {
                        std::thread::sleep(Duration::from_micros(micros));
                        die();
                    });
                }
            }
        });
        job.failed();
        in_parent(|| {
            let file = File::open(&path).unwrap();
            let step: usize = file.read_attribute("t", "step").unwrap();
            assert!(file.read::<Small>("t").unwrap() == Small::samples(step..step + LEN));
        });
    }
}

#[test]
fn fifty_kills_of_one_process_each_leave_its_last_checkpoint() {
    const LEN: usize = 3000;
    let path = scratch().join("t.h5");
    let checkpoint = |step: usize| {
        let file = File::create(&path).unwrap();
        file.write("t", Small::samples(step..step + LEN)).unwrap();
        file.write_attribute("t", "step", &step).unwrap();
        file.close().unwrap();
    };
    let job = Job::new(1).run(|| {
        let mut interrupted = 0;
        for permille in sample_values(50, 0..3000_u32) {
            let start = Instant::now();
            checkpoint(0);
            let delay = start.elapsed() * permille / 1000;
            let (mut reports, mut report) = std::io::pipe().unwrap();
            // SAFETY: MPI has not started, and the only other thread waits for this one.
            let child = unsafe { libc::fork() };
            assert!(child >= 0);
            if child == 0 {
                for step in 1..usize::MAX {
                    checkpoint(step);
                    report.write_all(&[0]).unwrap();
                }
            }
            drop(report);
            std::thread::sleep(delay);
            // SAFETY: the call takes numbers.
            unsafe { libc::kill(child, libc::SIGKILL) };
            let closed = reports.read_to_end(&mut Vec::new()).unwrap();
            let file = File::open(&path).unwrap();
            let step: usize = file.read_attribute("t", "step").unwrap();
            assert!(step == closed || step == closed + 1, "step {step} after {closed}");
            assert!(file.read::<Small>("t").unwrap() == Small::samples(step..step + LEN));
            // Each job removes what the last one left, unless that died before it could say so.
            interrupted += usize::from(!temporary_files().is_empty());
        }
        assert!(interrupted > 0, "no kill came during a write");
        checkpoint(0);
        assert!(temporary_files().iter().all(|path| fs::metadata(path).unwrap().len() == 0));
    });
    job.succeeded();
}

#[test]
fn a_kill_between_flushes_leaves_the_flushed_rows_in_place() {
    let path = |ranks: i32| scratch().join(format!("{ranks}.h5"));
    let names = ["chunks", "deflated", "chunked_columns", "deflated_columns"];
    in_parent(|| {
        let file = File::create(path(1)).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Particle::samples(0..100), &storage).unwrap();
        }
        file.close().unwrap();
        fs::copy(path(1), path(2)).unwrap();
    });
    for ranks in [1, 2] {
        let job = Job::new(ranks).on_world(|world| {
            let file = match world.size() {
                1 => File::open_rw(path(1)).unwrap(),
                _ => File::open_rw_parallel(world, path(2)).unwrap(),
            };
            let append = |first: usize, more: usize| {
                let mine = even(world, more);
                let mine = Particle::samples(first + mine.start..first + mine.end);
                names.iter().for_each(|name| file.append(name, &mine).unwrap());
            };
            append(100, 400);
            file.flush().unwrap();
            append(500, 18_000);
            append(18_500, 18_000);
            file.write("unflushed", [1]).unwrap();
            world.barrier();
            die();
        });
        job.failed();
    }
    for ranks in [1, 2] {
        let file = File::open_rw(path(ranks)).unwrap();
        for name in names {
            let rows: Vec<Particle> = file.read(name).unwrap();
            assert!(rows == Particle::samples(0..500), "{name}");
            file.append(name, Particle::samples(rows.len()..37_000)).unwrap();
        }
        file.close().unwrap();
    }
    check_particles(&[path(1), path(2)], &names, 37_000);
}

#[test]
fn a_full_disk_leaves_the_earlier_file() {
    let path = |name: &str| scratch().join(format!("{name}.h5"));
    in_parent(|| {
        ["old", "log"].iter().for_each(|name| save(&path(name), Particle::samples(0..10)))
    });
    on_ranks([2], |world| {
        let noise =
            Vec::from_iter((0..1_500_000_u64).map(|i| i.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
        let log = File::open_rw_parallel(world, path("log")).unwrap();
        let storages = [Storage::new(), Storage::new().appendable(), Storage::new().checksum()];
        let files = storages.each_ref().map(|_| File::create_parallel(world, path("old")).unwrap());
        log.append("grown", Particle::samples(even(world, 10))).unwrap();
        // MPI's own shared memory counts as files, so the limit must leave room for it.
        if world.rank() == 1 {
            limit_files(20 << 20);
        }
        for (file, storage) in files.into_iter().zip(storages) {
            file.write("small", [1]).unwrap();
            let error =
                assert_error!(file.write_with("t", &noise, &storage), "no room", "too large");
            assert_eq!(error.kind(), ErrorKind::Io);
            assert_error!(file.write("later", [1]), "an earlier write failed");
            assert_error!(file.close(), "old.h5", "stays as it was", "no room");
        }
        // Each of these would fit alone.
        log.write("first", &noise[..750_000]).unwrap();
        assert_error!(log.append("grown", Particle::samples(0..90_000)), "no room");
        assert_error!(log.close(), "a write failed");
    });
    check_particles(&[path("old"), path("log")], &["t"], 10);
    check_particles(&[path("log")], &["grown"], 10);
    assert_eq!(temporary_files(), [] as [PathBuf; 0]);
}

#[test]
fn a_full_disk_leaves_the_flushed_rows_of_a_new_file() {
    let job = Job::new(2).on_world(|world| {
        let serial = File::create(scratch().join(format!("{}.h5", world.rank()))).unwrap();
        let parallel = File::create_parallel(world, scratch().join("all.h5")).unwrap();
        limit_files(20 << 20);
        for (file, rows) in [(serial, 0..10), (parallel, even(world, 10))] {
            file.append("t", Particle::samples(rows)).unwrap();
            file.flush().unwrap();
            assert_error!(file.append("t", vec![Particle::default(); 400_000]), "no room");
            assert_error!(file.close(), "no room");
        }
    });
    job.succeeded().printed("all.h5 was not closed");
    assert_eq!(temporary_files().len(), 3);
    check_particles(&temporary_files(), &["t"], 10);
}

#[test]
fn a_write_that_fails_inside_hdf5_leaves_the_earlier_file() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/failing_disk.c");
    let failing_disk = compile_shared("failing_disk.so", &[&source, &"-ldl"]);
    let path = |name: &str| scratch().join(format!("{name}.h5"));
    in_parent(|| {
        ["old", "log"].iter().for_each(|name| save(&path(name), Particle::samples(0..10)))
    });
    let job = Job::new(1).preload(failing_disk).run(|| {
        let with_full_disk = |work: &mut dyn FnMut()| {
            fs::write(scratch().join("full"), "").unwrap();
            work();
            fs::remove_file(scratch().join("full")).unwrap();
        };
        let records = Particle::samples(0..20_000);
        for (_, storage) in storages() {
            let mut file = Some(File::create(path("old")).unwrap());
            with_full_disk(&mut || {
                let file = file.take().unwrap();
                assert_error!(file.write_with("t", &records, &storage), "No space left");
                assert_error!(file.close(), "stays as it was");
            });
        }
        // Here only `close` meets the fault, and a dataset of the user's outlives it.
        let mut file = Some(File::create(path("old")).unwrap());
        file.as_ref().unwrap().write("t", [1]).unwrap();
        let held = file.as_ref().unwrap().hdf5().clone();
        with_full_disk(&mut || drop(assert_error!(file.take().unwrap().close(), "No space left")));
        drop(held);

        let log = File::open_rw(path("log")).unwrap();
        log.append("grown", &records[..10]).unwrap();
        log.flush().unwrap();
        with_full_disk(&mut || drop(assert_error!(log.append("grown", &records), "No space left")));
        assert_error!(log.read::<Particle>("grown"), "an earlier write failed");
        assert_error!(log.close(), "a write failed", "as it was last flushed");
        File::open_rw(path("log")).unwrap().close().unwrap();
        save(&path("after"), &records[..10]);
    });
    job.succeeded();
    check_particles(&[path("old"), path("log"), path("after")], &["t"], 10);
    check_particles(&[path("log")], &["grown"], 10);
    assert_eq!(temporary_files(), [] as [PathBuf; 0]);
}

#[test]
fn a_dropped_file_keeps_its_temporary_name_and_says_so() {
    let path = scratch().join("t.h5");
    in_parent(|| save(&path, Particle::samples(0..10)));
    let job = Job::new(3).on_world(|world| {
        let file = File::create_parallel(world, &path).unwrap();
        file.append("t", Particle::samples(even(world, 20))).unwrap();
        // One rank leaves early, as it would through `?`.
        if world.rank() != 1 {
            let error = assert_error!(file.write("more", [1]), "rank 1");
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Deadlock, Some(1)));
            assert_eq!(assert_error!(file.close(), "cannot close").kind(), ErrorKind::Deadlock);
        }
    });
    job.succeeded().inspect(|output| assert_eq!(output.matches("t.h5 was not closed").count(), 1));
    check_particles(&[&path], &["t"], 10);
    check_particles(&temporary_files(), &["t"], 20);
}

#[test]
fn a_job_that_forgets_to_close_fails_and_one_that_discards_does_not() {
    let path = scratch().join("t.h5");
    let job = Job::new(2).on_world(|world| {
        let serial = File::create(scratch().join(format!("{}.h5", world.rank())));
        for file in [serial, File::create_parallel(world, &path)].map(Result::unwrap) {
            file.append("t", [1]).unwrap();
            file.flush().unwrap();
            file.discard().unwrap();
        }
    });
    job.succeeded();
    in_parent(|| assert_eq!(fs::read_dir(scratch()).unwrap().count(), 0));
    let job = Job::new(1).run(|| File::create(&path).unwrap().write("t", [1]).unwrap());
    job.failed().printed("t.h5 was not closed");
    let job = Job::new(2).on_world(|world| {
        File::create_parallel(world, &path).unwrap().write("t", [1]).unwrap();
    });
    job.failed().printed("t.h5 was not closed");
    assert_eq!(temporary_files().len(), 2);
    assert_eq!(assert_error!(File::open(&path), "t.h5.", ".partial").kind(), ErrorKind::NotFound);
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    let job = Job::new(2).run(|| {
        let universe = mpi::initialize().unwrap();
        let file = File::create_parallel(&universe.world(), scratch().join("t.h5")).unwrap();
        assert_eq!(universe.world().rank(), 0, "one rank gives up");
        file.write("t", [1]).unwrap();
    });
    job.failed().printed("one rank gives up");
    assert!(!scratch().join("t.h5").exists());
}
