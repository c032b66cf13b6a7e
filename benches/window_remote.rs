//! Windows between nodes, imitated by loopback TCP with no shared memory on either side.
//!
//! The baselines of Open MPI 5 copy through memory all the same, so its ratios mean nothing.

#[path = "window/cases.rs"]
mod cases;

use cases::{accumulate, deposit, get, put};
use h5mpi_suite::{bench, shapes::*};

const NETWORK: [(&str, &str); 6] = [
    ("H5MPI_RANKS_PER_NODE", "1"),
    ("OMPI_MCA_btl", "self,tcp"),
    ("OMPI_MCA_osc", "^ucx,sm"),
    ("MPIR_CVAR_NOLOCAL", "1"),
    ("UCX_TLS", "self,tcp"),
    ("UCX_NET_DEVICES", "lo"),
];

fn main() {
    for (name, value) in NETWORK.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    bench::main(&[
        ("accumulate-remote", |bench| {
            accumulate(bench, "cell", Cell::sample);
            accumulate(bench, "f64", |i| i as f64);
        }),
        ("deposit-remote", deposit),
        ("put-remote", put::<Cell>),
        ("get-remote", |bench| get::<Cell>(bench, true)),
        ("get-later-remote", |bench| get::<Cell>(bench, false)),
    ]);
}
