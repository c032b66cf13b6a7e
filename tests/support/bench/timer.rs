//! Paired, interleaved repetitions.

use std::hint::black_box;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// Long enough to hide the clock, and the skew with which ranks leave a barrier.
const LEAST_BATCH_SECONDS: f64 = 1e-3;
const MOST_PAIRS: usize = 101;

/// Marks the timed part of a repetition.
pub struct Timer<'a> {
    world: &'a SimpleCommunicator,
    calls_per_batch: Option<u32>,
    seconds: Option<f64>,
}

impl<'a> Timer<'a> {
    fn new(world: &'a SimpleCommunicator) -> Self {
        Self { world, calls_per_batch: None, seconds: None }
    }

    /// Times one call, and gives its result, so that dropping it is not timed.
    pub fn once<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let (result, seconds) = self.time(work);
        self.record(seconds);
        result
    }

    /// For a call of which only parts count. It adds up their times itself.
    pub fn parts(&mut self, work: impl FnOnce() -> Duration) {
        self.world.barrier();
        let seconds = slowest(self.world, work());
        self.record(seconds);
    }

    /// Times a call that may be repeated: often, if it is short, and equally often on all ranks.
    pub fn batch<R>(&mut self, mut work: impl FnMut() -> R) {
        let mut batch = |calls| self.time(|| (0..calls).for_each(|_| drop(black_box(work())))).1;
        let calls = self.calls_per_batch.unwrap_or_else(|| {
            batch(1); // The first call may set up connections and touch pages.
            let mut sizes = (0..30).map(|power| 1 << power);
            sizes.find(|&calls| batch(calls) >= LEAST_BATCH_SECONDS).expect("work that takes time")
        });
        let seconds = batch(calls) / f64::from(calls);
        self.calls_per_batch = Some(calls);
        self.record(seconds);
    }

    fn time<R>(&self, work: impl FnOnce() -> R) -> (R, f64) {
        self.world.barrier();
        let start = Instant::now();
        let result = black_box(work());
        (result, slowest(self.world, start.elapsed()))
    }

    fn record(&mut self, seconds: f64) {
        assert!(self.seconds.replace(seconds).is_none(), "a repetition has one timed part");
    }

    fn repeat(&mut self, side: &mut dyn FnMut(&mut Timer)) -> f64 {
        side(self);
        self.seconds.take().expect("a repetition calls `once` or `batch`")
    }
}

fn slowest(world: &SimpleCommunicator, own: Duration) -> f64 {
    let (own, mut most) = (own.as_secs_f64(), 0.0);
    world.all_reduce_into(&own, &mut most, SystemOperation::max());
    most
}

/// One repetition of the baseline, and one of h5mpi.
pub(super) type Sides<'a> = [&'a mut dyn FnMut(&mut Timer); 2];

/// Medians over the pairs. Times are in seconds.
pub(super) struct Times {
    pub(super) baseline: f64,
    pub(super) h5mpi: f64,
    pub(super) ratio: f64,
}

pub(super) fn warm_up(world: &SimpleCommunicator, sides: Sides) {
    for side in sides {
        Timer::new(world).repeat(side);
    }
}

pub(super) fn measure(
    world: &SimpleCommunicator,
    sides: Sides,
    budget: Duration,
    least_pairs: usize,
) -> Times {
    let mut timers = [Timer::new(world), Timer::new(world)];
    let mut pair = |first: usize| {
        let mut seconds = [0.0; 2];
        for side in [first, 1 - first] {
            seconds[side] = timers[side].repeat(sides[side]);
        }
        seconds
    };
    pair(0); // A warm-up, not counted.
    let (start, mut pairs) = (Instant::now(), Vec::new());
    while pairs.len() < least_pairs
        || (pairs.len() < MOST_PAIRS && slowest(world, start.elapsed()) < budget.as_secs_f64())
    {
        // The sides take turns to go first, so that neither always inherits the other's caches.
        pairs.push(pair(pairs.len() % 2));
    }
    let median = |of: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<_> = pairs.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    };
    Times { baseline: median(|s| s[0]), h5mpi: median(|s| s[1]), ratio: median(|s| s[0] / s[1]) }
}
