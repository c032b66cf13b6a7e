//! Several jobs and programs at one file. Ranks with communicators of their own stand for jobs.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use h5mpi::mpi::topology::SimpleCommunicator;
use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, Result};
use h5mpi_suite::file_systems::{meddle, meddler, once};
use h5mpi_suite::*;

use crate::save;

#[track_caller]
fn assert_locked<T>(result: Result<T>) {
    assert_eq!(assert_error!(result, "open for writing").kind(), ErrorKind::Locked);
}

fn begin_log(world: &SimpleCommunicator, path: &Path) {
    let file = File::create_parallel(world, path).unwrap();
    file.append("log", [-1]).and_then(|()| file.close()).unwrap();
}

#[test]
fn a_second_writer_is_refused_on_every_kind_of_file_system() {
    let job = Job::new(2).preload(meddler()).on_world(|world| {
        let path = scratch().join("n".repeat(255));
        for file_system in ["", "no-locks", "nfs"] {
            meddle(file_system);
            one_writer_and_any_readers(world, &path);
            racing_writers(world, &path);
        }
        meddle("");
        a_replaced_file_is_an_error(world, &path);

        meddle("lustre");
        let striped = File::options().hint("striping_factor", 7);
        striped.create_parallel(world, scratch().join("striped.h5")).unwrap().close().unwrap();
    });
    job.succeeded().printed("striped over 7");
    let names = fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains(".h5mpi-")).count(), 0);
}

fn one_writer_and_any_readers(world: &SimpleCommunicator, path: &Path) {
    begin_log(world, path);
    let early = File::create_parallel(world, path).unwrap();
    let writer = File::open_rw_parallel(world, path).unwrap();
    assert_locked(File::open_rw_parallel(world, path));
    assert_locked(File::open_rw(path));
    assert_locked(File::create_parallel(world, path));
    assert_locked(early.close());
    writer.append("log", [world.rank()]).and_then(|()| writer.flush()).unwrap();
    let reader = File::open_parallel(world, path).unwrap();
    assert_eq!(reader.read_rows::<i32>("log", 0..4).unwrap(), [-1, -1, 0, 1]);
    writer.close().unwrap();
    File::open_rw_parallel(world, path).unwrap().close().unwrap();
    reader.close().unwrap();
}

/// Each append is in the file once, or was refused.
fn racing_writers(world: &SimpleCommunicator, path: &Path) {
    const EACH: usize = 4;
    begin_log(world, path);
    for _ in 0..EACH {
        let file = loop {
            let opened = match world.rank() {
                0 => File::open_rw(path),
                _ => File::open_rw_parallel(&SimpleCommunicator::self_comm(), path),
            };
            match opened {
                Ok(file) => break file,
                refused => assert_locked(refused),
            }
            std::thread::yield_now();
        };
        file.append("log", [world.rank()]).and_then(|()| file.close()).unwrap();
    }
    world.barrier();
    let mut rows: Vec<i32> = File::open(path).unwrap().read("log").unwrap();
    rows.sort_unstable();
    assert_eq!(rows, [&[-1; 2][..], &[0; EACH], &[1; EACH]].concat());
    world.barrier();
}

fn a_replaced_file_is_an_error(world: &SimpleCommunicator, path: &Path) {
    let (file, other) = (File::open_rw_parallel(world, path).unwrap(), scratch().join("other"));
    file.append("log", [9]).unwrap();
    once(world, || fs::write(&other, "other").and_then(|()| fs::rename(&other, path)));
    assert_error!(file.close(), "replaced or removed");
    assert_eq!(fs::read(path).unwrap(), b"other");
}

#[test]
fn h5py_reads_while_a_job_writes_but_cannot_write() {
    const LOOK: &str = "
        assert len(h5py.File('log.h5')['log']) == int(sys.argv[1])
        try:
            h5py.File('log.h5', 'a')
        except BlockingIOError:
            print('refused')
        ";
    let path = scratch().join("log.h5");
    on_ranks([2], |world| {
        begin_log(world, &path);
        // This is the lock that a notebook holds.
        let notebook = fs::File::open(&path).unwrap();
        // SAFETY: the descriptor is open.
        assert_eq!(
            unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&notebook), libc::LOCK_SH) },
            0
        );
        let file = File::open_rw_parallel(world, &path).unwrap();
        drop(notebook);
        file.append("log", [1]).and_then(|()| file.flush()).unwrap();
        if world.rank() == 0 {
            assert_eq!(python(LOOK, &[&"4"]), "refused\n");
        }
        file.close().unwrap();
    });
    let file = File::open_rw(&path).unwrap();
    file.append("log", [2]).and_then(|()| file.flush()).unwrap();
    assert_eq!(python(LOOK, &[&"5"]), "refused\n");
    file.close().unwrap();
    assert_eq!(python(LOOK, &[&"5"]), "");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "uses Linux's extended attributes")]
fn a_replaced_file_keeps_its_group_its_acl_and_its_attributes() {
    const SHOW: &str = "import os; print([(name, os.getxattr('t.h5', name)) for name in sorted(os.listxattr('t.h5'))])";
    let path = scratch().join("t.h5");
    let access = || fs::metadata(&path).map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    in_parent(|| {
        save(&path, [1]);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        // Only root or a member can give the file to this group. For others it keeps theirs.
        let _ = chown(&path, None, Some(1));
        python(
            "
            import os, struct
            entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
            acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
            os.setxattr('t.h5', 'system.posix_acl_access', acl)
            os.setxattr('t.h5', 'user.project', b'climate')
            ",
            &[],
        );
    });
    let (before, mut attributes) = (access(), String::new());
    in_parent(|| attributes = python(SHOW, &[]));
    // With a striping hint, MPI creates the file anew.
    on_ranks([2], |world| {
        File::options()
            .hint("striping_factor", 2)
            .create_parallel(world, &path)
            .unwrap()
            .close()
            .unwrap();
    });
    save(&path, [2]);
    assert!(attributes.contains("climate") && attributes.contains("posix_acl"));
    assert_eq!((access(), python(SHOW, &[])), (before, attributes));
}
