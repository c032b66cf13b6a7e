//! C and Fortran read our files, and we read theirs.

use std::fs;
use std::process::Command;

use h5mpi::{H5MpiType, RecordFile};
use h5mpi_suite::*;
use mpi::traits::*;

#[derive(H5MpiType, Debug, PartialEq)]
#[repr(C)]
struct Hit {
    layer: i8,
    pos: [f64; 2],
    id: i32,
}

/// The same members, in whatever order the compiler likes.
#[derive(H5MpiType, Debug, PartialEq)]
struct Reordered {
    layer: i8,
    pos: [f64; 2],
    id: i32,
}

fn hit(row: i32) -> Hit {
    Hit { layer: row as i8, pos: [f64::from(row) + 0.5, f64::from(-row)], id: 1000 * row }
}

#[test]
fn eight_records_from_four_ranks_pass_to_c_and_fortran_and_back() {
    let source = |name| format!("{}/tests/records/{name}", env!("CARGO_MANIFEST_DIR"));
    let (c, fortran) = (compile("c", &[&source("hits.c")]), compile("f", &[&source("hits.f90")]));
    let path = |name| scratch().join(name);
    on_ranks([4], |world| {
        let hits = [0, 1].map(|index| hit(2 * world.rank() + index));
        let file = RecordFile::create_parallel(world, path("ours.bin")).unwrap();
        file.append(hits.map(|Hit { layer, pos, id }| Reordered { layer, pos, id })).unwrap();
        file.close().unwrap();
    });
    Job::of(2, &c, &[&scratch()]).launch().succeeded();
    in_parent(|| {
        run(Command::new(&fortran).current_dir(scratch()));
        assert_eq!(fs::read(path("ours.bin")).unwrap(), fs::read(path("mpi.bin")).unwrap());
    });
    on_ranks([4], |world| {
        let options = RecordFile::<Hit>::options;
        for (name, options) in [
            ("mpi.bin", options()),
            ("fwrite.bin", options().padded()),
            ("fortran.bin", options().big_endian()),
        ] {
            let hits: Vec<Hit> = options.open_parallel(world, path(name)).unwrap().read().unwrap();
            assert_eq!(hits, [0, 1].map(|index| hit(2 * world.rank() + index)), "{name}");
        }
        let as_packed = RecordFile::<Hit>::open_parallel(world, path("fwrite.bin"));
        assert_error!(as_packed, "256 bytes", "12 `Hit` records of 21", "4 bytes more", "padded");
        let reordered =
            RecordFile::<Reordered>::options().padded().open_parallel(world, path("fwrite.bin"));
        assert_error!(reordered, "Reordered", "#[repr(C)]");
    });
}
