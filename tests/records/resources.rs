//! Handles, memory, panics and many ranks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use h5mpi::{Channel, Decomposition, Grid, RecordFile};
use h5mpi_suite::{shapes::*, *};
use mpi::traits::*;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn handles_are_freed_and_memory_is_flat() {
    let job = Job::new(1).preload(handle_counter()).on_world(|world| {
        let (path, options) = (scratch().join("steps.bin"), RecordFile::options());
        for _ in 0..3 {
            let striped = options.clone().hint("striping_factor", 2);
            striped.create_parallel(world, &path).unwrap().close().unwrap();
            assert_error!(options.open_parallel(world, scratch().join("missing")), "missing");
        }
        let file = options.open_rw_parallel(world, &path).unwrap();
        let append =
            |count| (0..count).for_each(|step| file.append([Small::sample(step)]).unwrap());
        append(100);
        let growth = lasting_growth(|| append(100_000));
        assert!(growth < 1 << 20, "{growth} bytes more");
        assert_eq!(file.read_rows(100_099..100_100).unwrap(), [Small::sample(99_999)]);
    });
    // That of the open file, that of the last one, which is freed next, and one that lasts for the job.
    job.succeeded().freed_handles(&[("files", 1), ("infos", 1), ("communicators", 3)]);
}

#[test]
fn a_panic_on_one_rank_ends_the_job_even_if_it_is_caught() {
    struct NoDefault;
    impl Default for NoDefault {
        fn default() -> Self {
            panic!("on purpose")
        }
    }
    #[derive(h5mpi::H5MpiType)]
    struct Touchy(u8, #[h5mpi(skip)] NoDefault);

    let path = scratch().join("never.bin");
    let job = Job::new(2).run(|| {
        let universe = mpi::initialize().unwrap();
        let file = RecordFile::create_parallel(&universe.world(), &path).unwrap();
        file.append([Touchy(1, NoDefault)]).unwrap();
        let rows = 0..universe.world().rank() as usize;
        let _ = catch_unwind(AssertUnwindSafe(|| file.read_rows(rows)));
        universe.world().barrier();
        file.close().unwrap();
    });
    job.failed().printed("on purpose");
    assert!(!path.exists());
}

#[test]
fn sixteen_ranks_write_a_grid() {
    let path = scratch().join("grid.bin");
    on_ranks([16], |world| {
        let cuts = Decomposition::new(world, [9, 14]).unwrap();
        let grid = Grid::from_fn(&cuts, [1, 1], |[i, j]| (14 * i + j) as u8).unwrap();
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append_grid(&grid).unwrap();
        file.append([126 + world.rank() as u8]).unwrap();
        file.close().unwrap();
    });
    assert_eq!(std::fs::read(path).unwrap(), Vec::from_iter(0..142));
}

/// The sender waits for the receiver, who is already in the append.
#[test]
fn an_append_serves_a_scope() {
    const LEN: usize = 4 << 20;
    on_ranks([2], |world| {
        let channel = Channel::<u8>::new(world).unwrap();
        let file = RecordFile::create_parallel(world, scratch().join("two.bin")).unwrap();
        let done = channel.scope(|scope| {
            if world.rank() == 0 {
                return channel.send(vec![7; LEN], 1).and_then(|()| file.append([0u8]));
            }
            let receive = scope.receive(0)?;
            file.append([1])?;
            receive.wait().map(|(bytes, _)| assert!(bytes == vec![7; LEN]))
        });
        done.and_then(|()| file.close()).unwrap();
    });
}
