//! Assertions and seeded property tests.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Asserts that a `Result` is an error whose message holds each of the words. Gives the error.
#[macro_export]
macro_rules! assert_error {
    ($result:expr $(, $word:expr)* $(,)?) => {
        match $result {
            Ok(_) => panic!("expected an error from `{}`", stringify!($result)),
            Err(error) => {
                $(
                    let (message, word) = (error.to_string(), $word.to_string());
                    assert!(message.contains(&word), "no {word:?} in the error: {message}");
                )*
                error
            }
        }
    };
}

thread_local! {
    /// Set while a panic is caught on purpose, and so must not end the job.
    pub(crate) static PANIC_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs code that must panic, and gives the message. On a rank, this panic leaves the job running.
#[track_caller]
pub fn panic_message<R>(body: impl FnOnce() -> R) -> String {
    let before = PANIC_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    PANIC_EXPECTED.set(before);
    let payload = result.err().expect("expected a panic");
    let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
    literal.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default()
}

/// Whether a test should use its full size, as under `./dev test --large`. One that has no small
/// size is marked `#[ignore = "needs gigabytes: ./dev test --large"]` instead.
pub fn large() -> bool {
    std::env::var_os("H5MPI_LARGE").is_some()
}

/// Settings that give the same cases on every run and rank. `PROPTEST_RNG_SEED` picks other ones.
pub fn proptest_config(cases: u32) -> Config {
    let mut config = Config { cases, failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0x4835_4d50);
    }
    config
}

/// Checks a property, written with plain assertions, on seeded values, and shrinks a failure.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, values: S, property: impl Fn(S::Value)) {
    let result = TestRunner::new(proptest_config(cases)).run(&values, |value| {
        property(value);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

/// Seeded values, the same on every rank.
pub fn sample_values<S: Strategy>(count: usize, values: S) -> Vec<S::Value> {
    let mut runner = TestRunner::new(proptest_config(1));
    (0..count).map(|_| values.new_tree(&mut runner).expect("a value").current()).collect()
}
