//! Every check can fail: `spoil.c` gives the last rank's MPI the bugs that a test names.

use std::path::PathBuf;

use h5mpi::ErrorKind;
use h5mpi_suite::*;

use crate::{assert_cleaned_up, checks, directory, doctor};

fn shim() -> PathBuf {
    compile_shared("spoil.so", &[&concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doctor/spoil.c")])
}

/// A bug's name in `spoil.c`, the checks that it fails, and words of their reports.
type Bug<'a> = (&'a str, &'a [&'a str], &'a [&'a str]);

/// Exactly the checks of these bugs fail, and the run goes on to its end. Bugs that share a run
/// must fail different checks.
#[track_caller]
fn assert_found(bugs: &[Bug<'_>]) {
    let names = Vec::from_iter(bugs.iter().map(|bug| bug.0));
    let outcome = doctor(2).preload(shim()).env("SPOIL", names.join(" ")).launch();
    outcome.failed().inspect(|output| {
        let mut failing = Vec::from_iter(bugs.iter().flat_map(|bug| bug.1).copied());
        let mut failed = checks(output, "FAILED");
        failing.sort_unstable();
        failed.sort_unstable();
        assert_eq!(failed, failing);
        let skipped = checks(output, "skipped: HDF5 would hang after the failures above");
        assert_eq!(checks(output, "ok").len() + failing.len() + skipped.len(), 26);
        assert_eq!(output.matches("error: these checks failed").count(), 1);
    });
    for words in bugs.iter().flat_map(|bug| bug.2) {
        outcome.printed(words);
    }
    assert_cleaned_up();
}

#[test]
fn bugs_in_messages_windows_and_compression() {
    assert_found(&[
        ("version", &["same versions on all ranks"], &["but rank 1 has ?"]),
        ("subarray", &["subarrays"], &["MPI_Type_create_subarray", "expected {kind: "]),
        ("sum", &["sums"], &["MPI_Allreduce", "at index 10006: expected 20015.0, got 0.0"]),
        ("put", &["put and get"], &["MPI_Put", "index 1023: expected -2048.0, got 1024.0"]),
        (
            "accumulate",
            &["accumulate", "accumulate, dynamic window"],
            &["MPI_Accumulate", "512 wrong of 1024 values", "at index 0: expected 4.0, got 2.0"],
        ),
        ("fetch", &["fetch and add"], &["MPI_Fetch_and_op", "expected 3, got 4"]),
        ("shared", &["shared window"], &["expected (8192, -8192), got (8192, 0)"]),
        (
            "write",
            &["MPI-IO independent write"],
            &["6616: expected {kind: 217, id: 6616, x: 6616.5}, got {kind: 217, id: 6616, x: 0.0}"],
        ),
        ("zlib", &["HDF5 compressed"], &["H5Dwrite", "got 0"]),
    ]);
}

#[test]
fn bugs_in_collective_transfers_and_a_call_that_fails_on_one_rank() {
    assert_found(&[
        ("refusal", &["subarrays"], &["on rank 1: MPI_Type_create_subarray failed"]),
        (
            "tail",
            &[
                "MPI-IO collective write",
                "MPI-IO interleaved write",
                "HDF5 contiguous, uneven ranks",
                "HDF5 contiguous, empty ranks",
                "HDF5 contiguous, interleaved",
                "HDF5 chunked, interleaved",
                "HDF5 unlimited, uneven ranks",
                "HDF5 unlimited, empty ranks",
                "HDF5 unlimited, extended",
            ],
            &["collective H5Dwrite, read back without MPI: 1 wrong of 3308 values"],
        ),
        (
            "read",
            &["MPI-IO collective read", "HDF5 collective read"],
            &["MPI_File_read_at_all", "collective H5Dread", "at index 0: expected 8, got 9"],
        ),
    ]);
}

#[test]
fn a_wrong_extent() {
    assert_found(&[(
        "extent",
        &[
            "struct extents",
            "struct messages",
            "subarrays",
            "MPI-IO independent write",
            "MPI-IO collective write",
            "MPI-IO interleaved write",
            "MPI-IO collective read",
        ],
        &["on rank 1: MPI_Type_get_extent of a resized struct: expected (0, 24), got (0, 16)"],
    )]);
}

/// Which of the HDF5 checks fail too depends on its version.
#[test]
fn a_wrong_element_count() {
    let outcome = doctor(2).preload(shim()).env("SPOIL", "count").launch();
    outcome
        .failed()
        .printed("MPI_Get_elements_x after receiving 4 structs of 3 fields as pairs: expected 12, got 11")
        .printed("MPI_Get_elements_x after MPI_File_write_at_all")
        .printed("error: these checks failed: element counts; MPI-IO element counts");
    assert_cleaned_up();
}

#[test]
fn a_crash_shows_where() {
    let outcome = doctor(2).preload(shim()).env("SPOIL", "crash").launch();
    outcome.failed().printed("subarrays ....").inspect(|output| {
        assert_eq!(checks(output, "ok").last(), Some(&"element counts"));
    });
}

#[test]
fn the_library_call_fails_on_every_rank() {
    let job = Job::new(2).preload(shim()).env("SPOIL", "sum");
    job.on_world(|world| {
        let error =
            assert_error!(h5mpi::doctor(world, directory(), std::io::sink()), "failed: sums");
        assert_eq!(error.kind(), ErrorKind::Value);
    })
    .succeeded();
}
