//! Windows, on every route between ranks.

mod grids;
mod lifetime;
mod races;
mod reference;
mod resources;

use h5mpi_suite::{Job, is_mpich};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

/// A job with shared memory turned off.
fn apart(ranks: usize) -> Job {
    Job::new(ranks).env("H5MPI_RANKS_PER_NODE", "1")
}

/// A job in which MPI too goes without shared memory.
fn over_network(ranks: usize) -> Job {
    match is_mpich() {
        true => apart(ranks).env("MPIR_CVAR_NOLOCAL", "1"),
        false => apart(ranks).env("OMPI_MCA_btl", "self,tcp").env("OMPI_MCA_osc", "^ucx"),
    }
}

/// Runs `body` on one node, on nodes of one or two ranks, and over the network.
fn on_each_route(ranks: impl IntoIterator<Item = usize>, body: impl Fn(&SimpleCommunicator)) {
    for ranks in ranks {
        let mut jobs = vec![Job::new(ranks)];
        if ranks > 1 {
            let nodes = Job::new(ranks).env("H5MPI_RANKS_PER_NODE", (ranks / 2).to_string());
            jobs.extend([nodes, over_network(ranks)]);
        }
        for job in jobs {
            job.on_world(&body).succeeded();
        }
    }
}

/// One test, since starting the jobs takes longer than what they do.
#[test]
fn calls_grids_and_races_on_each_route() {
    on_each_route([1, 3, 4], |world| {
        reference::calls_give_what_a_serial_program_would(world);
        grids::a_region_may_span_shares(world);
        if world.size() % 2 == 0 {
            races::no_update_is_lost_and_no_value_is_torn(world);
        }
    });
}
