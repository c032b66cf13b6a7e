//! Declarations for other languages, compiled and run.

mod agreement;
mod records;
#[path = "../../examples/interop/ring.rs"]
mod ring;
mod text;

use h5mpi_suite::{Job, compile, in_parent, python_path, scratch};

#[test]
#[cfg_attr(not(mpi4py), ignore = "needs an mpi4py that was built for this MPI")]
fn four_languages_pass_records_round_and_read_the_file_with_mpi4py() {
    in_parent(|| assert!(ring::can_join(&python_path()), "mpi4py was built for another MPI"));
    pass_records_round(true);
}

#[test]
#[cfg(not(mpi4py))]
fn three_languages_pass_records_round_and_read_the_file() {
    pass_records_round(false);
}

fn pass_records_round(python_joins: bool) {
    let source = |name| format!("{}/examples/interop/{name}", env!("CARGO_MANIFEST_DIR"));
    let path = scratch().join("tracks.h5");
    in_parent(|| ring::write_declarations(&scratch()).unwrap());
    let c = compile("c-rank", &[&source("rank.c"), &"-Wall", &"-Werror"]);
    let fortran = compile("fortran-rank", &[&"tracker.f90", &source("rank.f90")]);

    let mut job = Job::new(1).env("PYTHONPATH", scratch());
    job = job.and(1, c, &[&path]).and(1, fortran, &[&path]);
    let mut route = "route RCF,";
    if python_joins {
        job = job.and(1, python_path(), &[&source("rank.py"), &path]);
        route = "route RCFP,";
    }
    job.on_world(|world| ring::lead(world, &path).unwrap()).succeeded().printed(route);
}
