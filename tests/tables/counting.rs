//! What a call costs in reads, writes and collectives, counted by preloaded libraries.

use std::ffi::CStr;

use h5mpi::{Block, Blocks, Channel, Decomposition, File, Grid, Operation, Storage};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

fn source(name: &str) -> String {
    format!("{}/tests/{name}.c", env!("CARGO_MANIFEST_DIR"))
}

/// How much each of the preloaded `counters` grows on this rank during `work`.
fn growth<const N: usize>(counters: [&CStr; N], work: impl FnOnce()) -> [usize; N] {
    // SAFETY: the preloaded libraries have these counters, which are `long`s.
    let read =
        |name: &CStr| unsafe { *libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<usize>() };
    let before = counters.map(read);
    work();
    std::array::from_fn(|index| read(counters[index]) - before[index])
}

fn sums<const N: usize>(world: &SimpleCommunicator, own: [usize; N]) -> [usize; N] {
    let sums = Channel::<usize>::new(world).unwrap().all_reduce(own, Operation::Sum).unwrap();
    sums.try_into().unwrap()
}

#[test]
fn on_33_ranks_a_write_makes_six_small_collectives_and_one_rank_reads_metadata() {
    let sources = ["tables/count_io", "tables/count_small"].map(source);
    let counters = compile_shared("counters.so", &[&sources[0], &sources[1]]);
    let outcome = Job::new(33).preload(counters).on_world(|world| {
        let (rank, path) = (world.rank() as usize, scratch().join("t.h5"));
        let (own, file) = ([Small::sample(rank)], File::create_parallel(world, &path).unwrap());
        let small = |work: &dyn Fn() -> h5mpi::Result<()>| {
            growth([c"small_collectives"], || work().unwrap())[0]
        };
        assert_eq!(small(&|| file.write("rows", own)), 6);
        file.write_with("step/columns", own, &Storage::new().columns()).unwrap();
        file.append("log", own).unwrap();
        assert_eq!(small(&|| file.append("log", own)), 3);
        file.set_attribute("step", "code", "md").unwrap();
        let line = Decomposition::new(world, [33]).unwrap();
        file.write_grid("grid", &Grid::filled(&line, [0], rank).unwrap()).unwrap();
        file.close().unwrap();

        let file = File::open_parallel(world, &path).unwrap();
        // Apart from rank 0, a rank reads its own values of each dataset and nothing else.
        let check = |what: &str, expected: [usize; 2], read: &dyn Fn()| {
            let counts = growth([c"reads", c"bytes_read"], read);
            assert!(
                if rank == 0 { counts > expected } else { counts == expected },
                "{what}: {counts:?}"
            );
        };
        check("rows", [1, 13], &|| assert_eq!(file.read::<Small>("rows").unwrap(), own));
        check("columns", [3, 13], &|| assert_eq!(file.read::<Small>("step/columns").unwrap(), own));
        check("grid", [1, 8], &|| {
            assert_eq!(file.read_grid::<usize, 1>("grid", &line, [0]).unwrap()[[0]], rank)
        });
        check("shape", [0, 0], &|| assert_eq!(file.shape("log").unwrap(), [66]));
        check("text", [0, 0], &|| {
            assert_eq!(file.read_attribute::<String>("step", "code").unwrap(), "md")
        });
        assert_eq!(file.read::<Small>("absent").unwrap_err().kind(), h5mpi::ErrorKind::NotFound);
        file.close().unwrap();
    });
    outcome.succeeded();
}

#[test]
fn collective_buffering_reads_nothing_and_writes_each_byte_once() {
    const ROWS: usize = 200_000;
    let job = Job::new(2)
        .preload(compile_shared("count_io.so", &[&source("tables/count_io")]))
        .env("OMPI_MCA_io", "^ompio");
    let outcome = job.on_world(|world| {
        let options = File::options().hint("romio_cb_write", "enable");
        let file = options.create_parallel(world, scratch().join("t.h5")).unwrap();
        let check = |what: &str, bytes: usize, write: &dyn Fn() -> h5mpi::Result<()>| {
            let own = growth([c"bytes_read", c"bytes_written"], || write().unwrap());
            let [read, written] = sums(world, own);
            // HDF5 may also write a little metadata.
            assert!(
                read == 0 && (bytes..bytes + 16_000).contains(&written),
                "{what}: {read}, {written}"
            );
        };
        let rows = vec![Particle::sample(1); 2 * ROWS];
        let (few, bytes) = (&rows[..1000], |cells: usize| 2 * cells * 63);
        check("one round", bytes(1000), &|| file.write("few", few));
        for (name, storage) in [
            ("rows", Storage::new()),
            ("columns", Storage::new().columns()),
            ("chunks", Storage::new().appendable()),
        ] {
            check(name, bytes(2 * ROWS), &|| file.write_with(name, &rows, &storage));
        }
        check("append", bytes(ROWS), &|| file.append("chunks", &rows[..ROWS]));
        let first = world.rank() as usize * ROWS;
        check("update", bytes(1000), &|| file.update("rows", first, few));

        for (shape, ranks) in
            [([64; 3], [2, 1, 1]), ([64; 3], [1, 1, 2]), ([64, 64, 63], [1, 1, 2])]
        {
            let cube = Decomposition::builder(shape).ranks(ranks).build(world).unwrap();
            let grid = Grid::filled(&cube, [1; 3], Particle::sample(1)).unwrap();
            let name = format!("{shape:?} on {ranks:?}");
            check(&name, bytes(shape.iter().product::<usize>() / 2), &|| {
                file.write_grid(&name, &grid)
            });
        }
        // One rank's blocks are longer than the other's, so equal rounds would drift apart.
        for (len, count) in [(2000, 100), (100, 2000)] {
            let ids = (world.rank() as u64..count).step_by(2);
            let block = |id| {
                Block::from_fn(id, [len + id as usize % 2 * 2 * len], [0], |_| Particle::sample(1))
            };
            let blocks = ids.map(block).collect::<h5mpi::Result<Blocks<_, 1>>>().unwrap();
            let (name, index) = (format!("{count} blocks"), count as usize * 32);
            check(&name, bytes(count as usize * len) + index, &|| {
                file.write_blocks(&name, &blocks)
            });
        }
        file.close().unwrap();
    });
    outcome.succeeded();
}
