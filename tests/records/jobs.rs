//! Several jobs at one file. Ranks with communicators of their own stand for jobs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use h5mpi::{ErrorKind, RecordFile, Result};
use h5mpi_suite::{file_systems::*, *};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

type Bytes = RecordFile<u8>;

fn read_all(world: &SimpleCommunicator, path: &Path) -> Result<Vec<u8>> {
    let file = Bytes::open_parallel(world, path)?;
    file.read_rows(0..file.len())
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
    in_parent(|| wait_for_unlock(&path));
    let job = Job::new(2).preload(shim).on_world(|world| {
        a_backup_is_never_cut(world, &path);
        after_a_kill(world, &path);
        for locks in ["", "no-locks", "nfs"] {
            meddle(locks);
            one_writer_at_a_time(world, &scratch().join("shared.bin"));
            racing_writers(world, &scratch().join("raced.bin"));
        }
        intruders(world, &scratch().join("intruded.bin"));
    });
    job.succeeded();
    let names = fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(names.filter(|name| name.extension() == Some("h5mpi-lock".as_ref())).count(), 0);
}

/// The backup begins with the same records, has the same inode, and ends within the lost append.
fn a_backup_is_never_cut(world: &SimpleCommunicator, killed: &Path) {
    let (torn, backup) = (fs::read(killed).unwrap(), [1, 2, 3, 7]);
    once(world, || fs::write(killed, backup));
    assert_eq!(read_all(world, killed).unwrap(), backup);
    let stale = fs::read(lock_file(killed)).unwrap();
    Bytes::open_rw_parallel(world, killed).unwrap().close().unwrap();
    assert_eq!(fs::read(killed).unwrap(), backup);
    once(world, || fs::write(killed, torn).and_then(|()| fs::write(lock_file(killed), stale)));
}

fn after_a_kill(world: &SimpleCommunicator, path: &Path) {
    assert_eq!(fs::read(path).unwrap()[..5], [1, 2, 3, 0, 9]);
    let copy = path.with_extension("copy");
    once(world, || fs::copy(path, &copy));
    assert_eq!(read_all(world, &copy).unwrap(), [1, 2, 3]);
    assert_eq!(read_all(world, path).unwrap(), [1, 2, 3]);

    // With no locks, nothing shows that a job on another node has ended.
    meddle("no-locks");
    let stale = fs::read_to_string(lock_file(path)).unwrap();
    once(world, || fs::write(lock_file(path), stale.replace('/', "-elsewhere/")));
    assert_eq!(read_all(world, path).unwrap(), [1]);
    let error = assert_error!(Bytes::open_rw_parallel(world, path), "killed.bin.h5mpi-lock");
    assert_eq!(error.kind(), ErrorKind::Locked);
    once(world, || fs::write(lock_file(path), stale));
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    file.append([4]).and_then(|()| file.close()).unwrap();
    assert_eq!(fs::read(path).unwrap(), [1, 2, 3, 4, 4]);
}

fn one_writer_at_a_time(world: &SimpleCommunicator, path: &Path) {
    let link = path.with_extension("link");
    once(world, || fs::write(path, [1]).and_then(|()| std::os::unix::fs::symlink(path, &link)));
    // Only root or a member can give the file to this group. For others it keeps theirs.
    once(world, || chown(path, None, Some(1)).or(Ok(())));
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    let access = |path: &Path| fs::metadata(path).map(|data| (data.gid(), data.mode())).unwrap();
    assert_eq!(access(&lock_file(path)), access(path));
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

    let hard_link = path.with_extension("link");
    once(world, || fs::hard_link(path, &hard_link));
    let file = Bytes::open_rw_parallel(world, path).unwrap();
    assert_error!(Bytes::open_rw_parallel(world, &hard_link), "under another name");
    once(world, || fs::write(path.with_extension("other"), [1, 2]));
    once(world, || fs::rename(path.with_extension("other"), path));
    assert_error!(file.close(), "replaced or removed");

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
    assert_error!(new.append([4]).and_then(|()| new.close()), "already open", ".partial");
    old.close().unwrap();
    assert_eq!(read_all(world, path).unwrap(), [1, 2, 3, 3, 9, 9]);

    once(world, || fs::write(path.with_extension("bin.new"), [5, 5]));
    meddle("replace");
    let through_mpi = Bytes::options().hint("access_style", "read_once");
    assert_error!(through_mpi.open_parallel(world, path), "replaced just now");
    assert_eq!(read_all(world, path).unwrap(), [5, 5]);

    let foreign = lock_file(path);
    once(world, || fs::write(&foreign, "mine"));
    assert_error!(Bytes::open_rw_parallel(world, path), "in the way");
    once(world, || fs::remove_file(&foreign));
}
