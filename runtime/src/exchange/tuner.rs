//! Choosing between lending a grid to its neighbours, and copying it to them through a buffer.
//!
//! Lending is one copy, and is quicker for cores that share a cache, or for cells that have not
//! changed. But each changed cache line then moves between the cores twice, where a buffer's moves
//! once. The second move comes when the program next writes the cell, so what is timed is the whole
//! step from one exchange to the next. All ranks try each way at the same exchanges.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

const EXCHANGES_PER_TRIAL: u32 = 8;
/// The first of a trial let the caches settle, and the quickest of the others counts.
const SETTLING_EXCHANGES: u32 = 2;
const EXCHANGES_PER_CHOICE: u32 = 512;
/// A smaller gain may be noise, and the buffer makes no rank wait for a reader.
const LEAST_GAIN: f64 = 1.05;

#[derive(Default)]
pub(super) struct Tuner {
    exchanges: u32,
    last_start: Option<Instant>,
    /// The seconds of a step with the buffer, and when lending.
    steps: [f64; 2],
}

impl Tuner {
    /// Whether the exchange that starts `now` should lend.
    #[inline]
    pub(super) fn lends(&mut self, now: impl FnOnce() -> Instant) -> bool {
        let (trial, turn) =
            (self.exchanges / EXCHANGES_PER_TRIAL, self.exchanges % EXCHANGES_PER_TRIAL);
        self.exchanges = (self.exchanges + 1) % EXCHANGES_PER_CHOICE;
        let Some(least) = self.steps.get_mut(trial as usize) else {
            return self.steps[1] * LEAST_GAIN < self.steps[0];
        };
        let now = now();
        let step = self.last_start.replace(now).map_or(Duration::ZERO, |last| now - last);
        *least = if turn > SETTLING_EXCHANGES { least.min(step.as_secs_f64()) } else { f64::MAX };
        trial == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_quicker_way_as_that_changes() {
        let (mut tuner, mut clock) = (Tuner::default(), Instant::now());
        // How many of 1,024 exchanges use the buffer, when a step takes so many microseconds each way.
        let mut buffered = |micros: [u64; 2]| {
            let exchange = |_: &_| {
                let uses_buffer = !tuner.lends(|| clock);
                clock += Duration::from_micros(micros[usize::from(uses_buffer)]);
                uses_buffer
            };
            (0..1024).filter(exchange).count()
        };
        assert_eq!(buffered([30, 45]), 16);
        assert_eq!(buffered([150, 70]), 1008);
        assert_eq!(buffered([30, 45]), 16);
        assert_eq!(buffered([1000, 1010]), 1008);
    }
}
