//! Record files, on real ranks and against other programs.

mod faults;
mod grids;
mod languages;
mod rows;

use h5mpi_suite::{Job, is_mpich};
use mpi::topology::SimpleCommunicator;

/// Runs `body` with each MPI-IO that this MPI has.
fn on_each_back_end(ranks: impl IntoIterator<Item = usize>, body: impl Fn(&SimpleCommunicator)) {
    let back_ends: &[_] = if is_mpich() { &["romio"] } else { &["ompio", "^ompio"] };
    for ranks in ranks {
        for back_end in back_ends {
            Job::new(ranks).env("OMPI_MCA_io", back_end).on_world(&body).succeeded();
        }
    }
}
