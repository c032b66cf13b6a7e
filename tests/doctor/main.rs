//! `h5mpi doctor` and `h5mpi::doctor`, on sound libraries and on spoiled ones.

mod faults;
mod surroundings;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use h5mpi::mpi::ffi;
use h5mpi::mpi::topology::Color;
use h5mpi::mpi::traits::*;
use h5mpi_suite::*;

const COMMAND: &str = env!("CARGO_BIN_EXE_h5mpi-command");

/// An empty directory for the doctor's files.
fn directory() -> PathBuf {
    let directory = scratch().join("files");
    fs::create_dir_all(&directory).unwrap();
    directory
}

fn doctor(ranks: usize) -> Job {
    Job::of(ranks, COMMAND, &[&"doctor", &directory()])
}

#[track_caller]
fn assert_cleaned_up() {
    assert_eq!(fs::read_dir(directory()).unwrap().count(), 0, "files were left behind");
}

/// The checks whose line ends in `verdict`.
fn checks<'a>(output: &'a str, verdict: &str) -> Vec<&'a str> {
    let lines = output.lines().filter_map(|line| line.strip_suffix(verdict)?.strip_suffix(". "));
    lines.map(|name| name.trim_end_matches(['.', ' '])).collect()
}

#[test]
fn passes_on_any_number_of_ranks() {
    let (major, minor, release) = h5mpi::hdf5::library_version();
    for ranks in [1, 3] {
        doctor(ranks)
            .launch()
            .succeeded()
            .printed(if is_mpich() { "MPI    MPICH " } else { "MPI    Open MPI v" })
            .printed(&format!("HDF5   {major}.{minor}.{release}, from /"))
            .printed(&format!("ranks  {ranks}, on 1 node"))
            .inspect(|output| assert_eq!(checks(output, "ok").len(), 25 + usize::from(ranks > 1)));
        assert_cleaned_up();
    }
}

#[test]
fn runs_without_a_launcher_in_the_working_directory() {
    let mut command = Command::new(COMMAND);
    // Open MPI removes its directory of sessions as another job may be making it.
    command
        .arg("doctor")
        .current_dir(directory())
        .env("TMPDIR", scratch())
        .env("UCX_TLS", "self,sm");
    let output = run(command.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "self"));
    assert!(output.ends_with("25 passed, 0 failed, 1 skipped\n"), "{output}");
    assert_cleaned_up();
}

#[test]
fn the_library_call_keeps_to_its_communicator_and_restores_the_error_handler() {
    on_ranks([4], |world| {
        let part = world.split_by_color(Color::with_value(world.rank() / 2)).unwrap();
        let mut report = Vec::new();
        h5mpi::doctor(&part, directory(), &mut report).unwrap();
        let report = String::from_utf8(report).unwrap();
        assert_eq!(report.contains(&format!("ranks  {},", part.size())), part.rank() == 0);
        assert_eq!(report.is_empty(), part.rank() > 0);
        // SAFETY: MPI is running, and the answer has a place.
        unsafe {
            let mut handler = ffi::RSMPI_ERRORS_RETURN;
            ffi::MPI_Comm_get_errhandler(world.as_raw(), &mut handler);
            assert_eq!(handler, ffi::RSMPI_ERRORS_ARE_FATAL);
        }
        // It fills up after the head, when the directory exists.
        let full = h5mpi::doctor(world, directory(), &mut [0; 600][..]);
        assert_error!(full, "on rank 0", "cannot write the report");
    });
    assert_cleaned_up();
}
