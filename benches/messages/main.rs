//! Each call of `Channel` beside the `mpi` crate with its own derive, and beside plain MPI on bytes.

mod collectives;
mod pairs;
mod ragged;
mod records;
mod reductions;

use h5mpi_suite::bench;
use h5mpi_suite::shapes::*;

use crate::records::Bytes;

/// The sizes at which the calls that have no target of their own are timed.
const SIZES: [usize; 4] = [1, 32, 1024, 1 << 16];

/// Runs a case against both baselines, on all shapes or on some.
macro_rules! compare {
    ($case:ident $arguments:tt) => {
        compare!($case $arguments, Particle, Cell, Dense, Small, Wide, Nested, Tagged, Skipping)
    };
    (exchanges $arguments:tt, $($shape:ty),+) => {{$(
        exchange::<$shape, <$shape as Shape>::Twin> $arguments;
        exchange_as_bytes::<$shape> $arguments;
    )+}};
    ($case:ident $arguments:tt, $($shape:ty),+) => {{$(
        $case::<$shape, <$shape as Shape>::Twin> $arguments;
        $case::<$shape, Bytes<$shape>> $arguments;
    )+}};
}

fn main() {
    use {collectives::*, pairs::*, reductions::*};
    bench::main(&[
        ("exchange", |bench| compare!(exchanges(bench, &[1024, 1 << 15, 1 << 20]))),
        ("exchange-small", |bench| compare!(exchanges(bench, &[1, 32]))),
        ("redistribute", |bench| compare!(redistribute(bench, false))),
        ("redistribute-into", |bench| compare!(redistribute(bench, true))),
        ("all-reduce", |bench| compare!(reduce(bench, Call::AllReduce, &[1 << 16]))),
        ("all-reduce-small", |bench| compare!(reduce(bench, Call::AllReduce, &SIZES[..3]))),
        ("field-wise-sum", |bench| compare!(field_wise_sum(bench), Particle, Cell, Dense, Small)),
        ("reduce", |bench| compare!(reduce(bench, Call::Reduce, &SIZES))),
        ("scan", |bench| compare!(reduce(bench, Call::Scan, &SIZES))),
        ("ping-pong", |bench| compare!(ping_pong(bench))),
        ("any-length", |bench| compare!(any_length(bench))),
        ("non-blocking", |bench| compare!(non_blocking(bench))),
        ("broadcast", |bench| compare!(broadcast(bench))),
        ("gather", |bench| compare!(gather(bench))),
        ("all-gather", |bench| compare!(all_gather(bench))),
        ("scatter", |bench| compare!(scatter(bench))),
        ("all-to-all", |bench| compare!(all_to_all(bench))),
        ("ragged-exchange", |bench| ragged::exchange(bench, false)),
        ("ragged-exchange-into", |bench| ragged::exchange(bench, true)),
    ]);
}
