//! Collective calls, open objects and memory do not grow with the data.

use std::ops::Range;

use h5mpi::{Block, Blocks, Decomposition, File, Grid};
use h5mpi_suite::shapes::{Cell, Sample};
use h5mpi_suite::*;
use hdf5_sys::h5f::{H5F_OBJ_ALL, H5Fget_obj_count};
use mpi::traits::*;

use crate::blocks::block;

fn collective_calls() -> libc::c_long {
    // SAFETY: the preloaded library has this counter.
    unsafe { *libc::dlsym(libc::RTLD_DEFAULT, c"collective_calls".as_ptr()).cast() }
}

#[test]
fn ten_times_the_blocks_take_no_more_collective_calls() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/count_collectives.c");
    let job = Job::new(2).preload(compile_shared("count.so", &[&source]));
    let outcome = job.on_world(|world| {
        let [few, many] = [2_000, 20_000].map(|count| {
            let ids = (world.rank() as u64..count).step_by(2);
            let blocks = Blocks::from_iter(ids.map(|id| block(id, [2], [1])));
            let file = File::create_parallel(world, scratch().join("run.h5")).unwrap();
            let before = collective_calls();
            file.write_blocks("mesh", &blocks).unwrap();
            let calls = collective_calls() - before;
            file.close().unwrap();
            calls
        });
        // Each of the three exchanges takes one call more once it is too long to ride with another.
        assert!(0 < many && many <= few + 3, "{few} calls, and then {many}");
    });
    outcome.succeeded();
}

#[test]
fn sixteen_ranks_store_grids_and_blocks_and_leave_nothing_open() {
    on_ranks([16], |world| {
        let file = File::create_parallel(world, scratch().join("run.h5")).unwrap();
        let plate = Decomposition::new(world, [3, 7]).unwrap();
        let grid = Grid::from_fn(&plate, [1, 1], |[x, y]| Cell::sample(7 * x + y)).unwrap();
        file.write_grid("grid", &grid).unwrap();
        file.write_grid("grid", &grid).unwrap_err();
        file.read_region::<Cell, 1>("grid", [Default::default()]).unwrap_err();
        assert_eq!(
            file.read_region::<Cell, 2>("grid", [0..3, 0..7]).unwrap(),
            Cell::samples(0..21)
        );

        let own = |ids: Range<u64>| Blocks::from_iter(ids.map(|id| block(id, [2], [1])));
        let rank = world.rank() as u64;
        file.write_blocks("mesh", &own(rank..rank + 2)).unwrap_err();
        file.write_blocks("mesh", &own(15 - rank..16 - rank)).unwrap();
        file.read_blocks_by_id::<Cell, 1, ()>("mesh", [rank + 1]).unwrap_err();
        assert_eq!(file.read_blocks("mesh").unwrap(), own(rank..rank + 1));
        // SAFETY: the call takes a live id. It counts the file itself.
        assert_eq!(unsafe { H5Fget_obj_count(file.hdf5().id(), H5F_OBJ_ALL) }, 1);
        file.close().unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs gigabytes: ./dev test --large"]
fn large_writes_and_reads_stay_within_64_mib() {
    on_ranks([2], |world| {
        let file = File::create_parallel(world, scratch().join("large.h5")).unwrap();
        let cube = Decomposition::builder([251; 3]).ranks([1, 1, 2]).build(world).unwrap();
        let mut grid = Grid::filled(&cube, [1; 3], Cell::sample(1)).unwrap();
        let ids = (world.rank() as u64..200_000).step_by(2);
        let small =
            |id| Block::<Cell, 3>::from_fn(id, [3; 3], [0; 3], |_| Cell::sample(1)).unwrap();
        let blocks = Blocks::from_iter(ids.map(|id| small(id).with_metadata(id)));
        let growths = [
            peak_growth(|| file.write_blocks("blocks", &blocks).unwrap()),
            peak_growth(|| file.write_grid("grid", &grid).unwrap()),
            peak_growth(|| file.read_grid_into("grid", &mut grid).unwrap()),
        ];
        assert!(growths.iter().all(|&growth| growth <= 64 << 20), "{growths:?} bytes more");
        file.close().unwrap();
    });
}
