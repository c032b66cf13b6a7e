//! The engine over generated pairs of formats, against a slow model and against HDF5.

mod arithmetic;
mod generate;
mod model;
mod numbers;
mod pairs;
mod records;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::Outcome;
use super::{Class, Format, Order, Plan};
use crate::layout::Scalar;

/// What a destination holds before a run.
const UNTOUCHED: u8 = 0xA5;

const NUMBERS: [Scalar; 11] = {
    use Scalar::*;
    [U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64]
};

pub(crate) fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |value| {
        check(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, check).unwrap();
}

fn scalar(scalar: Scalar, order: Order) -> Format {
    Format { size: scalar.size(), class: Class::Scalar(scalar, order) }
}

/// Runs the plan on all the records in `source`.
fn run(plan: &Plan, source: &[u8]) -> (Vec<u8>, Outcome) {
    run_strided(plan, source, plan.from_size, plan.target_size())
}

/// The same for records that start so many bytes after each other.
fn run_strided(plan: &Plan, source: &[u8], from: usize, to: usize) -> (Vec<u8>, Outcome) {
    assert!(from >= plan.from_size && to >= plan.target_size());
    let count = source.len() / from;
    let mut target = vec![UNTOUCHED; count * to];
    // SAFETY: both sides have `count` strides, each of which holds a record.
    let outcome = unsafe { plan.run(source.as_ptr(), from, target.as_mut_ptr(), to, count) };
    (target, outcome)
}
