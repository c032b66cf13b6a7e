//! Files that grow while others watch, and runs that are resumed.

#[path = "../../examples/resume.rs"]
#[expect(dead_code)]
mod resume;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, Storage};
use h5mpi_suite::file_systems::once;
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::faults::die;
use crate::{check_particles, even, storages};

#[test]
fn objects_are_found_listed_removed_and_cut() {
    let paths = ["all.h5", "one.h5"].map(|name| scratch().join(name));
    let names = ["chunks", "deflated", "chunked_columns", "deflated_columns"];
    on_ranks([3], |world| {
        let exercise = |file: File, share: &dyn Fn(usize) -> std::ops::Range<usize>| {
            assert!(file.list("/").unwrap().is_empty() && file.contains("/").unwrap());
            for (name, storage) in storages() {
                file.write_with(name, Particle::samples(share(3000)), &storage).unwrap();
            }
            file.append("a/b/log", [1]).unwrap();
            let has = |name| file.contains(name).unwrap();
            assert!(has("a/b/log") && has("/a//b/") && !has("a/c/log") && !has("rows/below"));
            assert_eq!(file.list("a").unwrap(), ["b"]);
            assert_eq!(assert_error!(file.list("rows"), "not a group").kind(), ErrorKind::Input);
            assert_eq!(assert_error!(file.remove("a/c"), "`b`").kind(), ErrorKind::NotFound);
            assert_eq!(assert_error!(file.remove("/")).kind(), ErrorKind::Input);
            assert_eq!(assert_error!(file.truncate("absent", 0)).kind(), ErrorKind::NotFound);
            assert_error!(file.truncate("rows", 5), "length is fixed");
            assert_error!(file.truncate("chunks", 3001), "only 3000");
            file.flush().unwrap();
            ["/a/", "rows", "columns"].iter().for_each(|name| file.remove(name).unwrap());
            for name in names {
                for len in [3000, 2700, 1234] {
                    file.truncate(name, len).unwrap();
                }
                let more = share(766);
                file.append(name, Particle::samples(1234 + more.start..1234 + more.end)).unwrap();
            }
            let mut sorted = names;
            sorted.sort();
            assert_eq!(file.list("/").unwrap(), sorted);
            file.close().unwrap();
        };
        let file = File::open_or_create_parallel(world, &paths[0]).unwrap();
        assert!(paths[0].exists());
        assert_eq!(
            assert_error!(file.truncate("t", world.rank() as usize)).kind(),
            ErrorKind::Disagreement
        );
        exercise(file, &|len| even(world, len));
        assert_error!(
            File::open_parallel(world, &paths[0]).unwrap().remove("chunks"),
            "reading only"
        );
        if world.rank() == 0 {
            exercise(File::open_or_create(&paths[1]).unwrap(), &|len| 0..len);
        }
    });
    check_particles(&paths, &names, 2000);
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 2);
}

#[test]
fn a_reader_gets_its_own_rows_or_an_error_whatever_the_writer_frees() {
    const LEN: usize = 250;
    let path = scratch().join("held.h5");
    on_ranks([2], |world| {
        for is_parallel in [false, true] {
            // Gives the tables that a reader, which has the file all the while, can no longer read.
            let lost_by = |change: &dyn Fn(&File) -> h5mpi::Result<()>| {
                let file = File::create_parallel(world, &path).unwrap();
                let (rows, chunks) = (Vec::from_iter(even(world, LEN)), Storage::new().chunk(100));
                file.write("fixed", &rows).unwrap();
                file.write_with("plain", &rows, &chunks).unwrap();
                file.write_with("deflated", &rows, &chunks.deflate(1)).unwrap();
                file.close().unwrap();
                let lost = |reader: &File| {
                    let reads =
                        [("fixed", LEN), ("plain", LEN), ("deflated", 200), ("deflated", LEN)];
                    reads.map(|(name, len)| match reader.read_rows::<usize>(name, 0..len) {
                        Ok(rows) => {
                            assert!(rows.into_iter().eq(0..len), "{name}");
                            false
                        }
                        Err(error) => {
                            assert_eq!(error.kind(), ErrorKind::Locked, "{error}");
                            true
                        }
                    })
                };
                let early = File::open_parallel(world, &path).unwrap();
                assert_eq!(lost(&early), [false; 4]);
                let writer = match is_parallel {
                    true => Some(File::open_rw_parallel(world, &path).unwrap()),
                    false => (world.rank() == 0).then(|| File::open_rw(&path).unwrap()),
                };
                writer.iter().for_each(|writer| change(writer).unwrap());
                world.barrier();
                // One process has overwritten nothing yet, so this reader has the old state too.
                let late = (!is_parallel).then(|| File::open(&path).unwrap());
                lost(&early);
                world.barrier();
                writer.into_iter().for_each(|writer| writer.close().unwrap());
                world.barrier();
                let outcome = lost(&early);
                assert!(late.is_none_or(|late| lost(&late) == outcome));
                File::open_parallel(world, &path).unwrap().read::<usize>("plain").unwrap();
                outcome
            };
            let more = [7_usize; LEN];
            let replace = |file: &File| file.remove("fixed").and(file.write("other", more));
            assert_eq!(lost_by(&replace), [true; 4]);
            let cut = |file: &File| file.truncate("plain", 10).and(file.append("plain", more));
            assert_eq!(lost_by(&cut), [true; 4]);
            let update = |file: &File| file.update("deflated", world.rank() as usize, [7_usize]);
            assert_eq!(lost_by(&update), [true; 4]);
            assert_eq!(lost_by(&|file| file.append("deflated", more)), [false, false, false, true]);
            let add = |file: &File| file.append("plain", more).and(file.write("other", more));
            assert_eq!(lost_by(&add), [false; 4]);
        }
    });
}

#[test]
fn a_reader_never_gets_the_text_of_a_replaced_attribute() {
    let path = scratch().join("held.h5");
    let file = File::open_or_create(&path).unwrap();
    file.write("t", [1]).unwrap();
    file.set_attribute("/", "step", &1).unwrap();
    file.set_attribute("/", "state", "running").unwrap();
    file.flush().unwrap();
    let reader = File::open(&path).unwrap();
    file.set_attribute("/", "step", &2).unwrap();
    file.flush().unwrap();
    assert!(reader.read_attribute::<i32>("/", "step").is_ok());
    // The room of the old text goes to the text of another attribute.
    file.set_attribute("/", "state", "").unwrap();
    file.set_attribute("/", "owner", "another").unwrap();
    file.close().unwrap();
    let state = reader.read_attribute::<String>("/", "state");
    assert_eq!(assert_error!(state).kind(), ErrorKind::Locked);
    assert_eq!(assert_error!(reader.read_axes::<1>("t")).kind(), ErrorKind::Locked);
    assert_eq!(reader.read::<i32>("t").unwrap(), [1]);
}

#[test]
fn all_ranks_open_the_same_file_while_it_is_replaced() {
    let path = |name: &str| scratch().join(name);
    in_parent(|| {
        for (name, value) in [("a", 1), ("b", 2), ("t", 1)] {
            crate::save(&path(name), [value; 2]);
        }
    });
    on_ranks([2], |world| {
        let channel = h5mpi::Channel::<i32>::new(world).unwrap();
        let count = if world.rank() == 0 { 300 } else { 0 };
        let replace = || {
            for name in ["a", "b"].iter().cycle().take(count) {
                fs::copy(path(name), path("next")).unwrap();
                fs::rename(path("next"), path("t")).unwrap();
                std::thread::sleep(Duration::from_micros(200));
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(replace);
            for _ in 0..50 {
                let own = File::open_parallel(world, path("t")).unwrap().read::<i32>("t").unwrap();
                let sum = channel.all_reduce(&own, h5mpi::Operation::Sum).unwrap();
                assert_eq!(sum, [2 * own[0]]);
            }
        });
    });
}

/// Holds the file all the time, and for each line that it gets opens it anew and checks its rows.
const WATCHER: &str = "
import subprocess, sys, h5py, numpy as np
held = h5py.File('held.h5')
print('holding', flush=True)
for line in sys.stdin:
    held.close()
    held = h5py.File('held.h5')
    for name in 'plain', 'deflated':
        assert np.array_equal(held[name][:], np.arange(int(line))), (name, line)
    print('seen', flush=True)
";

#[test]
fn python_reads_the_flushed_rows_while_the_job_runs() {
    let path = scratch().join("held.h5");
    in_parent(|| {
        let file = File::create(&path).unwrap();
        for (name, storage) in [("plain", &storages()[1].1), ("deflated", &storages()[2].1)] {
            file.write_with::<usize>(name, [], storage).unwrap();
        }
        file.close().unwrap();
    });
    on_ranks([2], |world| {
        let mut watcher = (world.rank() == 0).then(|| {
            let mut python = Command::new(python_path());
            python.env_remove("OMPI_COMM_WORLD_SIZE").env_remove("MPI_LOCALNRANKS");
            python.args(["-c", WATCHER]).current_dir(scratch());
            python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
        });
        let mut answers =
            watcher.as_mut().map(|python| BufReader::new(python.stdout.take().unwrap()).lines());
        let mut expect = |word: &str| {
            answers.as_mut().map(|lines| assert_eq!(lines.next().unwrap().unwrap(), word))
        };
        expect("holding");
        let mut grow =
            |file: File, first: usize, share: &dyn Fn(usize) -> std::ops::Range<usize>| {
                for len in (first..first + 1500).step_by(500) {
                    let rows = Vec::from_iter(share(500).map(|row| len + row));
                    ["plain", "deflated"].iter().for_each(|name| file.append(name, &rows).unwrap());
                    for flushed in [len, len + 500] {
                        watcher.iter().for_each(|python| {
                            writeln!(python.stdin.as_ref().unwrap(), "{flushed}").unwrap()
                        });
                        expect("seen");
                        file.flush().unwrap();
                    }
                }
                assert_eq!(assert_error!(File::open_or_create(&path)).kind(), ErrorKind::Locked);
                file.close().unwrap();
            };
        grow(File::open_or_create_parallel(world, &path).unwrap(), 0, &|len| even(world, len));
        if world.rank() == 0 {
            grow(File::open_or_create(&path).unwrap(), 1500, &|len| 0..len);
        }
        watcher.iter_mut().for_each(|python| assert!(python.wait().unwrap().success()));
    });
}

#[test]
fn a_run_that_is_killed_and_resumed_ends_with_the_files_of_an_unbroken_one() {
    let directory = |name: &str| scratch().join(name);
    in_parent(|| {
        ["broken", "unbroken"].iter().for_each(|name| fs::create_dir(directory(name)).unwrap())
    });
    for (index, micros) in
        sample_values(if large() { 40 } else { 6 }, 0..150_000_u64).into_iter().enumerate()
    {
        let job = Job::new(2 + index % 2).on_world(|world| {
            once(world, || wait_for_killed_writer(&directory("broken")));
            if world.rank() as u64 == micros % 2 {
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_micros(micros));
                    die();
                });
            }
            resume::run(world, &directory("broken"), usize::MAX).unwrap();
        });
        job.failed();
    }
    on_ranks([2], |world| {
        once(world, || wait_for_killed_writer(&directory("broken")));
        let last = File::open(directory("broken").join("walkers.h5"));
        let steps = last.map_or(0, |file| file.read_attribute("walkers", "step").unwrap()) + 60;
        for name in ["broken", "unbroken"] {
            resume::run(world, &directory(name), steps).unwrap();
        }
    });
    python(
        "
        for path, name in ('walk.h5', 'spread'), ('walkers.h5', 'walkers'):
            broken, unbroken = (h5py.File(f'{run}/{path}')[name] for run in ('broken', 'unbroken'))
            assert len(broken) >= 60 and np.array_equal(broken[:], unbroken[:]), path
            assert dict(broken.attrs) == dict(unbroken.attrs)
        ",
        &[],
    );
}

/// A launcher may return before all ranks of a killed job are dead.
fn wait_for_killed_writer(directory: &std::path::Path) -> std::io::Result<()> {
    let log = directory.join("walk.h5");
    if file_systems::lock_file(&log).exists() {
        file_systems::wait_for_unlock(&log);
    }
    Ok(())
}
