//! Bad input and failing disks: an error on every rank, with nothing lost.

use std::fs;

use h5mpi::{Decomposition, ErrorKind, Grid, RecordFile};
use h5mpi_suite::{shapes::*, *};
use mpi::traits::*;

use crate::{each_back_end, on_each_back_end};

/// Makes this rank's writes fail past so many bytes of a file, the first of them short.
fn limit_files_to(bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: these set properties of the process.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

#[test]
fn a_full_disk_loses_nothing() {
    on_each_back_end([3], |world| {
        let path = scratch().join("kept.bin");
        let cuts = Decomposition::builder([3, 60_000]).ranks([1, 0]).build(world).unwrap();
        let grid = Grid::<Cell, 2>::new(&cuts, [0, 0]).unwrap();
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append([Cell::sample(world.rank() as usize)]).unwrap();
        file.close().unwrap();
        let before = fs::read(&path).unwrap();

        // The last rank succeeds, so the file's length does not betray the hole.
        if world.rank() == 1 {
            limit_files_to(3 << 20);
        }
        for as_grid in [false, true] {
            let write = |file: &RecordFile<Cell>| match as_grid {
                true => file.append_grid(&grid),
                false => file.append(grid.as_slice()),
            };
            let file = RecordFile::create_parallel(world, &path).unwrap();
            let error = assert_error!(write(&file), "kept.bin", "disk full");
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Io, Some(1)));
            assert_error!(file.close(), "not published", "disk full");
            assert!(fs::read(&path).unwrap() == before);

            let file = RecordFile::open_rw_parallel(world, &path).unwrap();
            assert_error!(write(&file), "disk full");
            assert_eq!(file.read_rows(0..file.len()).unwrap(), Cell::samples(0..3));
            file.close().unwrap();
            assert!(fs::read(&path).unwrap() == before);
        }
    });
}

#[test]
fn bad_input_is_an_error_on_every_rank() {
    on_each_back_end([3], |world| {
        let (path, rank) = (scratch().join("eight.bin"), world.rank() as usize);
        let missing = RecordFile::<u8>::open_parallel(world, scratch().join("missing.bin"));
        assert_eq!(assert_error!(missing, "missing.bin").kind(), ErrorKind::NotFound);
        assert_error!(RecordFile::<u8>::open_parallel(world, scratch()), "not a regular file");
        assert_error!(
            RecordFile::<u8>::create_parallel(world, scratch().join("no/such")),
            "no/such"
        );
        let own_name = scratch().join(format!("rank{rank}"));
        assert_error!(RecordFile::<u8>::create_parallel(world, own_name), "rank0", "rank1");
        let other_type = match rank {
            2 => RecordFile::<Cell>::create_parallel(world, &path).map(drop),
            _ => RecordFile::<Small>::create_parallel(world, &path).map(drop),
        };
        assert_error!(other_type, "disagree", "rank 2");

        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append(if rank == 0 { &[0u8, 1, 1, 0, 1, 0, 2, 1][..] } else { &[] }).unwrap();
        let mixed = if rank == 1 { file.append([1]) } else { file.read().map(drop) };
        assert_error!(mixed, "disagree about the call", "rank 1 has append");
        file.close().unwrap();
        let early = RecordFile::create_parallel(world, &path).unwrap();
        let mixed = if rank == 1 { early.append([1u8]) } else { early.close() };
        assert_error!(mixed, "rank 0 has close", "rank 1 has append");
        assert_error!(
            RecordFile::<[u8; 3]>::open_parallel(world, &path),
            "8 bytes",
            "2 bytes more"
        );

        let file = RecordFile::<(bool, bool)>::open_parallel(world, &path).unwrap();
        assert_error!(file.read(), "on rank 2", "eight.bin", "field `0`", "row 3");
        assert_error!(file.read_rows(0..1 + 2 * rank), "rows 0..5", "among its 4");
        assert_error!(file.read_rows_into(usize::MAX, &mut [(true, true)]), "among its 4");
        assert_error!(file.read_into(&mut [(true, true)]), "4 rows", "room for 3");
        assert_error!(file.append([(true, true)]), "open for reading");
        assert_eq!(file.read_rows(0..2).unwrap(), [(false, true), (true, false)]);

        if rank == 0 {
            fs::File::options().write(true).open(&path).unwrap().set_len(3).unwrap();
        }
        world.barrier();
        assert_error!(file.read_rows(0..3), "only 3 of the 6 bytes");
    });
}

#[test]
fn paths_may_have_colons_and_be_long() {
    on_each_back_end([2], |world| {
        let deep = scratch().join("d".repeat(200)).join("e".repeat(200));
        fs::create_dir_all(&deep).unwrap();
        let longest = scratch().join("n".repeat(255));
        for path in [scratch().join("12:30:00.bin"), deep.join("long.bin"), longest] {
            let file = RecordFile::create_parallel(world, &path).unwrap();
            file.append([world.rank() as u8]).unwrap();
            file.close().unwrap();
            assert_eq!(fs::read(&path).unwrap(), [0, 1]);
            let read: Vec<u8> = RecordFile::open_parallel(world, &path).unwrap().read().unwrap();
            assert_eq!(read, [world.rank() as u8]);

            let file = RecordFile::open_rw_parallel(world, &path).unwrap();
            assert_error!(RecordFile::<u8>::open_rw_parallel(world, &path), "already open");
            file.append([2u8]).and_then(|()| file.close()).unwrap();
            assert_eq!(fs::read(&path).unwrap(), [0, 1, 2, 2]);
        }
    });
}

#[test]
fn a_discarded_file_leaves_what_was_there() {
    on_ranks([2], |world| {
        let path = scratch().join("kept.bin");
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append([1u8]).and_then(|()| file.close()).unwrap();
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append([9u8]).and_then(|()| file.discard()).unwrap();
        let file = RecordFile::open_rw_parallel(world, &path).unwrap();
        file.append([2u8]).and_then(|()| file.flush()).unwrap();
        file.append([9]).and_then(|()| file.discard()).unwrap();
        assert_eq!(fs::read(&path).unwrap(), [1, 1, 2, 2]);
    });
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 1);
}

#[test]
fn a_dropped_file_is_not_published_and_may_outlive_mpi() {
    let path = scratch().join("old.bin");
    in_parent(|| fs::write(&path, "old").unwrap());
    for job in each_back_end(2) {
        let job = job.run(|| {
            let universe = mpi::initialize().unwrap();
            let (world, file) =
                (universe.world(), RecordFile::create_parallel(&universe.world(), &path));
            let mut file = Some(file.unwrap());
            file.as_ref().unwrap().append([7u8]).unwrap();
            file.take_if(|_| world.rank() == 0);
            world.barrier();
            drop(universe);
            if let Some(file) = file {
                assert_error!(file.append([8]), "MPI has ended");
            }
        });
        job.failed().printed("old.bin was not closed");
    }
    assert_eq!(fs::read(path).unwrap(), b"old");
}
