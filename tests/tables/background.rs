//! Checkpoints that are written while the program goes on.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use h5mpi::mpi::traits::*;
use h5mpi::{
    Axis, Block, Blocks, Decomposition, ErrorKind, File, FileOptions, Grid, Storage, VtkStep,
};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::faults::{die, limit_files, temporary_files};
use crate::{check_particles, even, save, storages, uneven};

fn path(name: &str) -> PathBuf {
    scratch().join(format!("{name}.h5"))
}

fn background() -> FileOptions {
    File::options().background()
}

#[test]
fn a_checkpoint_has_the_data_as_it_was_when_the_calls_returned() {
    const LEN: usize = 20_000;
    let budgets = [1 << 30, 100_000, 0];
    on_ranks([3], |world| {
        let exercise = |file: File, rows: std::ops::Range<usize>| {
            let mut records = Particle::samples(rows.clone());
            // Its room is used again while other ranks may still hold its rows.
            file.write("removed", vec![7_u8; 200_000 - rows.len()]).unwrap();
            file.remove("removed").unwrap();
            file.write("updated", vec![Particle::default(); rows.len()]).unwrap();
            file.update("updated", rows.start, &records).unwrap();
            file.write("read", &records).unwrap();
            assert!(
                file.read_rows::<Particle>("read", 0..LEN).unwrap() == Particle::samples(0..LEN)
            );
            // So few rows are still queued when the next call begins.
            let few = rows.start / 100..rows.end / 100;
            file.append("few", Vec::from_iter(few.clone())).unwrap();
            assert!(file.read_rows::<usize>("few", 0..200).unwrap().into_iter().eq(0..200));
            file.append("few", vec![7_usize; few.len()]).unwrap();
            file.update("few", 200 + few.start, Vec::from_iter(few.map(|row| 200 + row))).unwrap();
            assert!(file.read_rows::<usize>("few", 0..400).unwrap().into_iter().eq(0..400));
            for (name, storage) in storages() {
                file.write_with(name, &records, &storage).unwrap();
                file.write_attribute(name, "step", &1).unwrap();
            }
            file.append("log", &records).unwrap();
            let checkpoint = file.close_in_background().unwrap();
            records.fill(Particle::default());
            while !checkpoint.is_complete().unwrap() {
                std::thread::yield_now();
            }
            checkpoint.wait().unwrap();
        };
        for budget in budgets {
            let options = File::options().background_memory(budget);
            let parallel = options.create_parallel(world, path(&format!("all{budget}")));
            exercise(parallel.unwrap(), uneven(world, LEN));
        }
        let budget = budgets[world.rank() as usize];
        let serial =
            File::options().background_memory(budget).create(path(&format!("one{budget}")));
        exercise(serial.unwrap(), 0..LEN);

        let file = background().create_parallel(world, path("grids")).unwrap();
        for shape in [[90, 40, 30], [3, 40, 3000]] {
            let value = |[i, j, k]: [usize; 3]| ((i * shape[1] + j) * shape[2] + k) as u64;
            let grid = Grid::from_fn(&Decomposition::new(world, shape).unwrap(), [1; 3], value);
            file.write_grid(&shape[0].to_string(), &grid.unwrap()).unwrap();
        }
        let names =
            |rows: std::ops::Range<usize>| Vec::from_iter(rows.map(|row| "n".repeat(row % 90)));
        file.write("names", names(even(world, LEN))).unwrap();
        let block = |id: u64| Block::from_fn(id, [40, 50], [1, 1], |[i, j]| id + (i * j) as u64);
        let blocks = even(world, 30).map(|id| block(id as u64).unwrap());
        file.write_blocks("blocks", &Blocks::<u64, 2>::from_iter(blocks)).unwrap();
        file.close_in_background().unwrap().wait().unwrap();
        let file = File::open_parallel(world, path("grids")).unwrap();
        assert!(file.read::<String>("names").unwrap() == names(even(world, LEN)));
        let blocks: Blocks<u64, 2> = file.read_blocks("blocks").unwrap();
        assert!(blocks.len() == 10 && blocks.iter().all(|it| it[[39, 49]] == it.id() + 39 * 49));
    });
    let paths = budgets.map(|budget| ["all", "one"].map(|kind| path(&format!("{kind}{budget}"))));
    let names = [&storages().map(|(name, _)| name)[..], &["updated", "read", "log"]].concat();
    check_particles(paths.as_flattened(), &names, LEN);
    python(
        "
        for name in '90', '3':
            grid = h5py.File('grids.h5')[name]
            assert grid.shape[0] == int(name) and np.array_equal(grid[:].ravel(), np.arange(grid.size))
        ",
        &[],
    );
}

#[test]
fn calls_that_read_what_they_write_work_in_the_background() {
    on_ranks([2], |world| {
        let name = |kind: &str| path(&format!("{kind}{}", world.rank()));
        let file = background().create_parallel(world, path("series")).unwrap();
        let grid = Grid::filled(&Decomposition::new(world, [4, 4]).unwrap(), [0; 2], 1.5).unwrap();
        file.append_vtk(2.5, VtkStep::grid(&grid)).unwrap();
        assert_eq!(file.read_rows::<f64>("VTKHDF/Steps/Values", 0..2).unwrap(), [2.5; 2]);
        // It leaves its bytes in the buffers that the next files use.
        file.write("ones", vec![u8::MAX; 1 << 20]).unwrap();
        file.close().unwrap();

        let link = |file: File, len: usize| {
            file.write_with("t", [(1.0, 2.0); 100], &Storage::new().columns()).unwrap();
            file.link_vtk_points("t", &["0", "1"]).unwrap();
            let points = file.read_rows::<[f64; 3]>("VTKHDF/Points", 0..len).unwrap();
            assert_eq!(points, vec![[1.0, 2.0, 0.0]; len]);
            file.close().unwrap();
        };
        link(background().create_parallel(world, path("points")).unwrap(), 200);
        link(background().create(name("points")).unwrap(), 100);
    });
}

#[test]
fn a_level_that_appears_late_starts_at_zero_in_room_that_is_reused() {
    on_ranks([2], |world| {
        let file = background().create_parallel(world, path("levels")).unwrap();
        file.write("removed", vec![u8::MAX; 1 << 20]).unwrap();
        file.write("kept", [1]).unwrap();
        file.remove("removed").unwrap();
        let block = Block::from_fn(world.rank() as u64, [2, 2], [0; 2], |_| 1.5);
        let blocks = Blocks::from_iter([block.unwrap()]);
        for level in 0..2 {
            let place = |block: &Block<f64, 2>| (level, [2 * block.id() as usize, 0]);
            let axes = ["x", "y"].map(|name| Axis::new(name, 0.5, 1.0));
            file.append_vtk(level as f64, VtkStep::blocks(&blocks, axes, place)).unwrap();
        }
        let offsets = file.read_rows::<i64>("VTKHDF/Steps/Level1/CellOffsets", 0..2);
        assert_eq!(offsets.unwrap(), [0, 0]);
        file.close().unwrap();
    });
}

#[test]
fn rows_wait_in_memory_up_to_the_budget_and_the_memory_is_reused() {
    const BUDGET: usize = 16 << 20;
    on_ranks([2], |world| {
        let rows = Vec::from_iter(even(world, 6 * BUDGET / 8).map(|row| row as u64));
        let checkpoint = |rows: &[u64]| {
            let options = File::options().background_memory(BUDGET);
            let file = options.create_parallel(world, path("t")).unwrap();
            file.write("t", rows).unwrap();
            let written = fs::metadata(&temporary_files()[0]).unwrap().len() as usize;
            assert_eq!(written > 1 << 20, size_of_val(rows) > BUDGET);
            file.close_in_background().unwrap().wait().unwrap();
        };
        checkpoint(&rows[..10]);
        assert!((BUDGET / 2..BUDGET + (4 << 20)).contains(&peak_growth(|| checkpoint(&rows))));
        assert!(peak_growth(|| checkpoint(&rows[..BUDGET / 16])) < 4 << 20);
        checkpoint(&rows);
    });
    python("assert np.array_equal(h5py.File('t.h5')['t'][:], np.arange(12 << 20))", &[]);
}

#[test]
fn compressed_rows_wait_in_memory_until_they_are_needed() {
    const LEN: usize = 60_000;
    const SHAPE: [usize; 3] = [7, 31, 50];
    let zstd = || Storage::new().shuffle().zstd(1);
    // The second has room for some of the chunks, and the third for none.
    let budgets = [1 << 30, 300_000, 5000];
    on_ranks([3], |world| {
        let exercise = |file: File, share: &dyn Fn(usize) -> std::ops::Range<usize>| {
            let rows = |range: std::ops::Range<usize>| Vec::from_iter(range.map(|row| row as u64));
            let (half, deflate) = (share(LEN / 2), Storage::new().chunk(900).deflate(1));
            file.write_with("grown", rows(half.clone()), &deflate).unwrap();
            file.append("grown", rows(LEN / 2 + half.start..LEN / 2 + half.end)).unwrap();
            file.write_with("read", rows(share(LEN)), &deflate).unwrap();
            assert!(file.read_rows::<u64>("read", 0..LEN).unwrap() == rows(0..LEN));
            file.write_with("removed", rows(share(LEN)), &deflate).unwrap();
            file.remove("removed").unwrap();
            file.write_with("checked", rows(share(LEN)), &Storage::new().chunk(700).checksum())
                .unwrap();
            file.write_with("zstd", rows(share(LEN)), &zstd().chunk(1000)).unwrap();
            file.write("plain", rows(share(LEN))).unwrap();
            file.close_in_background().unwrap()
        };
        for budget in budgets {
            let options = File::options().background_memory(budget);
            let file = options.create_parallel(world, path(&format!("all{budget}"))).unwrap();
            let checkpoint = exercise(file, &|len| uneven(world, len));
            while !checkpoint.is_complete().unwrap() {
                std::thread::yield_now();
            }
        }
        let budget = budgets[world.rank() as usize];
        let file = File::options().background_memory(budget).create(path(&format!("one{budget}")));
        exercise(file.unwrap(), &|len| 0..len).wait().unwrap();

        // Until it is closed, the file has only HDF5's compressed zeros.
        let file = background().create_parallel(world, path("shapes")).unwrap();
        let noise =
            |row: usize| (row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(row as u32);
        file.write_with("noise", Vec::from_iter(even(world, LEN).map(noise)), &zstd()).unwrap();
        world.barrier();
        assert!(fs::metadata(&temporary_files()[0]).unwrap().len() < LEN as u64);
        let value = |[i, j, k]: [usize; 3]| ((i * SHAPE[1] + j) * SHAPE[2] + k) as u64;
        let grid =
            Grid::from_fn(&Decomposition::new(world, SHAPE).unwrap(), [1; 3], value).unwrap();
        file.write_grid_with("grid", &grid, &zstd().chunk_shape([4, 8, 16])).unwrap();
        let block =
            |id: u64| Block::from_fn(id, [9, 50], [1, 1], |[i, j]| id * 450 + (i * 50 + j) as u64);
        let blocks = (world.rank() as u64..30).step_by(3).map(|id| block(id).unwrap());
        file.write_blocks_with("blocks", &Blocks::<u64, 2>::from_iter(blocks), &zstd().chunk(1000))
            .unwrap();
        file.close().unwrap();
        let file = File::open_parallel(world, path("shapes")).unwrap();
        assert!(file.read::<u64>("noise").unwrap().into_iter().eq(even(world, LEN).map(noise)));

        // The `hdf5` crate sees the rows, whenever it was given the file.
        let file = background().create(path(&format!("exposed{}", world.rank()))).unwrap();
        file.write_with("before", [1_u8; 100], &zstd()).unwrap();
        let raw = file.hdf5();
        file.write_with("after", [1_u8; 100], &zstd()).unwrap();
        for name in ["before", "after"] {
            assert_eq!(raw.dataset(name).unwrap().read_raw::<u8>().unwrap(), [1; 100]);
        }
        file.discard().unwrap();
    });
    python(
        "
        import glob
        paths = glob.glob('all*.h5') + glob.glob('one*.h5')
        assert len(paths) == 6
        for path in paths:
            for name in 'grown', 'read', 'checked', 'plain':
                assert np.array_equal(h5py.File(path)[name][:], np.arange(60_000)), (path, name)
        ",
        &[],
    );
    let is_counter = |file: &str, name, len| {
        File::open(path(file)).unwrap().read::<u64>(name).unwrap().into_iter().eq(0..len as u64)
    };
    for budget in budgets {
        assert!(["all", "one"].iter().all(|kind| is_counter(
            &format!("{kind}{budget}"),
            "zstd",
            LEN
        )));
    }
    assert!(
        is_counter("shapes", "grid", 7 * 31 * 50) && is_counter("shapes", "blocks/cells", 30 * 450)
    );
}

#[test]
fn a_checkpoint_in_flight_is_completed_by_the_next_one_by_an_open_and_by_the_end() {
    let job = Job::new(2).on_world(|world| {
        let own = format!("rank{}", world.rank());
        let begin = |name: &str, len: usize| {
            let serial = background().create(path(&format!("{own}{name}"))).unwrap();
            let parallel = background().create_parallel(world, path(name)).unwrap();
            for (file, rows) in [(serial, 0..len), (parallel, even(world, len))] {
                file.write("t", Particle::samples(rows.clone())).unwrap();
                if len > 50_000 || name == "a" {
                    file.write_with("z", Particle::samples(rows), &storages()[2].1).unwrap();
                }
                drop(file.close_in_background().unwrap());
            }
        };
        begin("a", 50_000);
        begin("b", 50_000);
        assert!(path("a").exists() && path(&format!("{own}a")).exists() && !path("b").exists());
        assert_eq!(File::open_parallel(world, path("b")).unwrap().shape("t").unwrap(), [50_000]);
        assert_eq!(File::open(path(&format!("{own}b"))).unwrap().shape("t").unwrap(), [50_000]);
        begin("b", 60_000);
    });
    job.succeeded();
    check_particles(&["a", "rank0a", "rank1a"].map(path), &["t", "z"], 50_000);
    check_particles(&["b", "rank0b", "rank1b"].map(path), &["t", "z"], 60_000);
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 6);
}

#[test]
fn a_checkpoint_in_flight_is_neither_lost_nor_put_over_a_newer_file() {
    in_parent(|| fs::create_dir(scratch().join("below")).unwrap());
    let job = Job::new(2).on_world(|world| {
        let begin = |name: &str| {
            let file = background().create_parallel(world, path(name)).unwrap();
            file.write("t", Particle::samples(even(world, 10))).unwrap();
            file.close_in_background().unwrap()
        };
        drop(begin("newer"));
        assert_eq!(assert_error!(File::create(path("below/../newer"))).kind(), ErrorKind::Locked);
        let file = File::create_parallel(world, path("below/../newer")).unwrap();
        file.write("t", Particle::samples(even(world, 20))).unwrap();
        file.close().unwrap();

        let (checkpoint, is_first) = (begin("mixed"), world.rank() == 0);
        let mixed = if is_first { checkpoint.wait() } else { checkpoint.is_complete().map(drop) };
        assert_eq!(assert_error!(mixed).kind(), ErrorKind::Disagreement);

        // The other rank ends instead.
        let checkpoint = begin("left");
        if is_first {
            assert_eq!(assert_error!(checkpoint.wait()).kind(), ErrorKind::Deadlock);
        }
    });
    job.succeeded();
    check_particles(&[path("newer")], &["t"], 20);
    check_particles(&[path("mixed"), path("left")], &["t"], 10);
}

#[test]
fn a_write_that_fails_on_one_rank_comes_back_on_all() {
    in_parent(|| save(&path("t"), Particle::samples(0..10)));
    let job = Job::new(2).on_world(|world| {
        let begin = || {
            limit_files(libc::RLIM_INFINITY);
            let file = background().create_parallel(world, path("t"))?;
            file.write("t", vec![1_u8; 12 << 20])?;
            limit_files(if world.rank() == 1 { 20 << 20 } else { libc::RLIM_INFINITY });
            file.close_in_background()
        };
        let error = assert_error!(begin().unwrap().wait(), "t.h5", "in the background");
        assert_eq!((error.rank(), error.raw_os_error()), (Some(1), Some(libc::EFBIG)));
        limit_files(libc::RLIM_INFINITY);
        let file = background().create_parallel(world, path("t")).unwrap();
        file.write_with("t", vec![1_u8; 1 << 20], &Storage::new().zstd(1)).unwrap();
        let compressed = file.close_in_background().unwrap();
        limit_files(if world.rank() == 1 { 1 << 16 } else { libc::RLIM_INFINITY });
        let error = assert_error!(compressed.wait(), "t.h5", "in the background");
        assert_eq!((error.rank(), error.raw_os_error()), (Some(1), Some(libc::EFBIG)));
        drop(begin().unwrap());
        assert_error!(background().create_parallel(world, path("next")), "t.h5", "too large");
        println!("only the end is left");
        drop(begin().unwrap());
    });
    job.failed().printed("only the end is left").printed("h5mpi: cannot complete");
    check_particles(&[path("t")], &["t"], 10);
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 1);
}

#[test]
fn a_kill_at_any_time_leaves_a_whole_checkpoint() {
    const LEN: usize = 30_000;
    for micros in sample_values(if large() { 50 } else { 4 }, 0..60_000_u64) {
        let job = Job::new(2).on_world(|world| {
            for step in 0_usize.. {
                let file = background().create_parallel(world, path("t")).unwrap();
                file.write("t", Vec::from_iter(even(world, LEN).map(|row| row + step))).unwrap();
                if step % 2 == 1 {
                    file.write_with("z", [step; 1000], &Storage::new().zstd(1)).unwrap();
                }
                file.write_attribute("t", "step", &step).unwrap();
                drop(file.close_in_background().unwrap());
                if step == 1 && world.rank() as u64 == micros % 2 {
                    std::thread::spawn(move || {
                        std::thread::sleep(Duration::from_micros(micros));
                        die();
                    });
                }
            }
        });
        job.failed();
        in_parent(|| {
            let file = File::open(path("t")).unwrap();
            let step: usize = file.read_attribute("t", "step").unwrap();
            assert!(file.read::<usize>("t").unwrap().into_iter().eq(step..step + LEN));
            assert!(step.is_multiple_of(2) || file.read::<usize>("z").unwrap() == [step; 2000]);
        });
    }
}
