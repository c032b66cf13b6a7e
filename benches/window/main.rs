//! Windows between ranks on one node.

mod cases;

use cases::{accumulate, deposit, get, put};
use h5mpi_suite::{bench, for_each_shape, shapes::*};

fn main() {
    bench::main(&[
        ("accumulate", |bench| {
            accumulate(bench, "particle", Particle::sample);
            accumulate(bench, "cell", Cell::sample);
            accumulate(bench, "dense", Dense::sample);
            accumulate(bench, "small", Small::sample);
            accumulate(bench, "wide", Wide::sample);
            accumulate(bench, "nested", Nested::sample);
            accumulate(bench, "skipping", Skipping::sample);
            accumulate(bench, "f64", |i| i as f64);
        }),
        ("deposit", deposit),
        ("put", |bench| for_each_shape!(put(bench))),
        ("get", |bench| for_each_shape!(get(bench, true))),
    ]);
}
