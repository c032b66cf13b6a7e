//! Record files, on real ranks and against other programs.

mod faults;
mod grids;
mod jobs;
mod languages;
mod resources;
mod rows;

use h5mpi_suite::{Job, is_mpich};
use mpi::topology::SimpleCommunicator;

fn each_back_end(ranks: usize) -> impl Iterator<Item = Job> {
    let back_ends: &[_] = if is_mpich() { &["romio"] } else { &["ompio", "^ompio"] };
    back_ends.iter().map(move |back_end| Job::new(ranks).env("OMPI_MCA_io", back_end))
}

/// Runs `body` with each MPI-IO that this MPI has.
fn on_each_back_end(ranks: impl IntoIterator<Item = usize>, body: impl Fn(&SimpleCommunicator)) {
    for ranks in ranks {
        for job in each_back_end(ranks) {
            job.on_world(&body).succeeded();
        }
    }
}
