//! Several jobs at one file. Ranks with communicators of their own stand for jobs.

use std::fs;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use h5mpi::{RecordFile, Result};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

type Bytes = RecordFile<u8>;

fn meddler() -> PathBuf {
    compile_shared("meddle.so", &[&concat!(env!("CARGO_MANIFEST_DIR"), "/tests/records/meddle.c")])
}

fn meddle(what: &str) {
    // SAFETY: only the shim reads it, on this thread.
    unsafe { std::env::set_var("MEDDLE", what) };
}

fn read_all(world: &SimpleCommunicator, path: &Path) -> Result<Vec<u8>> {
    let file = Bytes::open_parallel(world, path)?;
    file.read_rows(0..file.len())
}

/// Does `step` on rank 0, between barriers.
fn once<R>(world: &SimpleCommunicator, step: impl FnOnce() -> std::io::Result<R>) {
    world.barrier();
    if world.rank() == 0 {
        step().unwrap();
    }
    world.barrier();
}

#[test]
fn no_record_is_lost_or_torn_by_another_job_or_a_kill() {
    let (shim, path) = (meddler(), scratch().join("killed.bin"));
    in_parent(|| fs::write(&path, [1]).unwrap());
    let killed = Job::new(2).preload(shim.clone()).on_world(|world| {
        let file = Bytes::open_rw_parallel(world, &path).unwrap();
        file.append([2 + world.rank() as u8]).unwrap();
        meddle("kill");
        file.append([9]).unwrap();
    });
    killed.failed();
    // The launcher may return before its last rank is dead.
    in_parent(|| {
        let note = fs::File::open(scratch().join("killed.bin.appending")).unwrap();
        // SAFETY: the file is open.
        assert_eq!(unsafe { libc::flock(note.as_raw_fd(), libc::LOCK_SH) }, 0);
        // SAFETY: as above. Closing would not do, while another test's child shares the file.
        unsafe { libc::flock(note.as_raw_fd(), libc::LOCK_UN) };
    });
    let job = Job::new(2).preload(shim).on_world(|world| {
        after_a_kill(world, &path);
        after_a_loss_of_power(world, &scratch().join("crashed.bin"));
        for locks in ["", "no-locks"] {
            meddle(locks);
            one_writer_at_a_time(world, &scratch().join("shared.bin"));
            racing_writers(world, &scratch().join("raced.bin"));
        }
        intruders(world, &scratch().join("intruded.bin"));
    });
    job.succeeded();
    let names = fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(names.filter(|name| name.extension() == Some("appending".as_ref())).count(), 0);
}

fn after_a_kill(world: &SimpleCommunicator, path: &Path) {
    assert_eq!(fs::read(path).unwrap(), [1, 2, 3, 0, 9]);
    meddle("no-locks");
    assert_eq!(read_all(world, path).unwrap(), [1]);
    assert_error!(Bytes::open_rw_parallel(world, path), "to 3 bytes", "killed.bin.appending");
    meddle("");
    assert_eq!(read_all(world, path).unwrap(), [1, 2, 3]);
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    file.append([4]).and_then(|()| file.close()).unwrap();
    assert_eq!(fs::read(path).unwrap(), [1, 2, 3, 4, 4]);
}

/// The system has written the note back in the middle of an append.
fn after_a_loss_of_power(world: &SimpleCommunicator, path: &Path) {
    let note = path.with_extension("bin.appending");
    for closes in [false, true] {
        once(world, || fs::write(path, [1]));
        let file = Bytes::open_rw_parallel(world, path).unwrap();
        meddle("storage");
        file.append([2]).unwrap();
        if closes { file.close() } else { file.flush().map(|()| drop(file)) }.unwrap();
        meddle("");
        once(world, || fs::rename(path.with_extension("bin.appending.stored"), &note));
        Bytes::open_rw_parallel(world, path).unwrap().close().unwrap();
        assert_eq!(read_all(world, path).unwrap(), [1, 2, 2]);
    }
}

fn one_writer_at_a_time(world: &SimpleCommunicator, path: &Path) {
    let link = path.with_extension("link");
    once(world, || fs::write(path, [1]).and_then(|()| std::os::unix::fs::symlink(path, &link)));
    // Only root or a member can give the file to this group. For others it keeps theirs.
    once(world, || chown(path, None, Some(1)).or(Ok(())));
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    let access = |path: &Path| fs::metadata(path).map(|data| (data.gid(), data.mode())).unwrap();
    assert_eq!(access(&path.with_extension("bin.appending")), access(path));
    assert_error!(Bytes::open_rw_parallel(world, &link), "shared.link", "already open for writing");
    assert_error!(Bytes::create_parallel(world, path), "already open for writing");
    file.append([2]).unwrap();
    assert_eq!(read_all(world, &link).unwrap(), [1]);
    file.flush().unwrap();
    assert_eq!(read_all(world, path).unwrap(), [1, 2, 2]);
    drop(file);
    Bytes::open_rw_parallel(world, path).unwrap().close().unwrap();
    once(world, || fs::remove_file(&link));
}

/// Each append is in the file once, or was refused.
fn racing_writers(world: &SimpleCommunicator, path: &Path) {
    const EACH: usize = 5;
    once(world, || fs::write(path, []));
    let (alone, mark) = (SimpleCommunicator::self_comm(), 1 + world.rank() as u8);
    for _ in 0..EACH {
        let file = loop {
            match Bytes::open_rw_parallel(&alone, path) {
                Ok(file) => break file,
                refused => drop(assert_error!(refused, "already open for writing")),
            }
            std::thread::yield_now();
        };
        file.append([mark]).and_then(|()| file.close()).unwrap();
    }
    world.barrier();
    let mut marks = fs::read(path).unwrap();
    marks.sort_unstable();
    assert_eq!(marks, [[1; EACH], [2; EACH]].concat());
}

fn intruders(world: &SimpleCommunicator, path: &Path) {
    meddle("");
    once(world, || fs::write(path, [1]));
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    once(world, || fs::File::options().append(true).open(path)?.write_all(&[2]));
    assert_error!(file.append([9]), "another program", "2 bytes long, not 1");
    drop(file);

    // A reader holds the note's lock for a moment, just as the note is made.
    meddle("reader");
    Bytes::open_rw_parallel(world, path).unwrap().close().unwrap();

    meddle("local-locks");
    let [first, second] = [(); 2].map(|()| Bytes::open_rw_parallel(world, path).unwrap());
    second.append([3]).unwrap();
    assert_error!(first.append([9]), "taken over");
    drop(first);
    second.close().unwrap();
    assert_eq!(read_all(world, path).unwrap(), [1, 2, 3, 3]);

    meddle("");
    let new = Bytes::create_parallel(world, path).unwrap();
    let old = Bytes::open_rw_parallel(world, path).unwrap();
    old.append([9]).unwrap();
    new.append([4]).and_then(|()| new.close()).unwrap();
    assert_eq!(read_all(world, path).unwrap(), [4, 4]);
    assert_error!(old.close(), "replaced or removed");

    once(world, || fs::write(path.with_extension("bin.new"), [5, 5]));
    meddle("replace");
    let through_mpi = Bytes::options().hint("access_style", "read_once");
    assert_error!(through_mpi.open_parallel(world, path), "replaced just now");
    assert_eq!(read_all(world, path).unwrap(), [5, 5]);

    let foreign = path.with_extension("bin.appending");
    once(world, || fs::write(&foreign, "mine"));
    assert_error!(Bytes::open_rw_parallel(world, path), "in the way");
    once(world, || fs::remove_file(&foreign));
}
