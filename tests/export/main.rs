//! Declarations for other languages, compiled and run.

mod agreement;
mod records;
#[path = "../../examples/interop/ring.rs"]
mod ring;
mod text;

use h5mpi_suite::{Job, compile, in_parent, python_path, scratch};

/// Debian's mpi4py is built for Debian's Open MPI, where it must therefore take part.
fn python_joins() -> bool {
    std::env::var("H5MPI_STACK").is_ok_and(|stack| stack == "openmpi")
        || ring::can_join(&python_path())
}

#[test]
fn four_languages_pass_records_round_and_read_the_file() {
    let source = |name| format!("{}/examples/interop/{name}", env!("CARGO_MANIFEST_DIR"));
    let path = scratch().join("tracks.h5");
    in_parent(|| ring::write_declarations(&scratch()).unwrap());
    let c = compile("c-rank", &[&source("rank.c"), &"-Wall", &"-Werror"]);
    let fortran = compile("fortran-rank", &[&"tracker.f90", &source("rank.f90")]);

    let mut job = Job::new(1).env("PYTHONPATH", scratch());
    job = job.and(1, c, &[&path]).and(1, fortran, &[&path]);
    let mut route = "route RCF,";
    if python_joins() {
        job = job.and(1, python_path(), &[&source("rank.py"), &path]);
        route = "route RCFP,";
    }
    job.on_world(|world| ring::lead(world, &path).unwrap()).succeeded().printed(route);
}
