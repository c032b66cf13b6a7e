//! The engine over generated pairs of formats, against a slow model and against HDF5.

mod arithmetic;
mod generate;
mod model;
mod numbers;
mod pairs;
mod records;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::column::Fault;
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
fn run(plan: &Plan, source: &[u8]) -> (Vec<u8>, Result<(), Box<Fault>>) {
    let count = source.len() / plan.source_size();
    let mut target = vec![UNTOUCHED; count * plan.target_size()];
    // SAFETY: both sides have `count` records.
    let outcome = unsafe { plan.run(source.as_ptr(), target.as_mut_ptr(), count) };
    (target, outcome)
}
