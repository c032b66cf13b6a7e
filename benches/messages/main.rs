//! Each call of `Channel` beside the `mpi` crate with its own derive.

mod collectives;
mod pairs;
mod records;
mod reductions;

use h5mpi_suite::{bench, for_each_shape};

/// The sizes at which the calls that have no target of their own are timed.
const SIZES: [usize; 4] = [1, 32, 1024, 1 << 16];

fn main() {
    use {collectives::*, pairs::*, reductions::*};
    bench::main(&[
        ("exchange", |bench| for_each_shape!(exchange(bench, &[1024, 1 << 15, 1 << 20], true))),
        ("exchange-small", |bench| for_each_shape!(exchange(bench, &[1, 32], false))),
        ("redistribute", |bench| for_each_shape!(redistribute(bench, false))),
        ("redistribute-into", |bench| for_each_shape!(redistribute(bench, true))),
        ("all-reduce", |bench| for_each_shape!(reduce(bench, Call::AllReduce, &[1 << 16]))),
        ("all-reduce-small", |bench| for_each_shape!(reduce(bench, Call::AllReduce, &SIZES[..3]))),
        ("field-wise-sum", field_wise_sums),
        ("reduce", |bench| for_each_shape!(reduce(bench, Call::Reduce, &SIZES))),
        ("scan", |bench| for_each_shape!(reduce(bench, Call::Scan, &SIZES))),
        ("ping-pong", |bench| for_each_shape!(ping_pong(bench))),
        ("any-length", |bench| for_each_shape!(any_length(bench))),
        ("non-blocking", |bench| for_each_shape!(non_blocking(bench))),
        ("broadcast", |bench| for_each_shape!(broadcast(bench))),
        ("gather", |bench| for_each_shape!(gather(bench))),
        ("all-gather", |bench| for_each_shape!(all_gather(bench))),
        ("scatter", |bench| for_each_shape!(scatter(bench))),
        ("all-to-all", |bench| for_each_shape!(all_to_all(bench))),
    ]);
}
