//! Choosing between reading a neighbour's grid in place, and copying it through a buffer.
//!
//! In place is one copy, and is quicker for cores that share a cache, or for cells that have not
//! changed. But each changed cache line then moves between the cores twice, where a buffer's moves
//! once. Between sockets or chiplets that makes the buffer three times as quick. The topology does
//! not tell which holds, so a link times both.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

/// The first two exchanges of a trial let the caches settle, and the quicker of the others counts.
const EXCHANGES_PER_TRIAL: u32 = 4;
const SETTLING_EXCHANGES: u32 = 2;
/// One trial in so many goes the slower way, in case it no longer is.
const TRIALS_PER_RETRY: u32 = 64;

#[derive(Default)]
pub(super) struct Tuner {
    pub(super) prefers_buffer: bool,
    exchanges: u32,
    /// On copying, in this exchange. Waiting does not count.
    spent: Duration,
    /// Of an exchange in the latest trial in place, and in the latest with the buffer.
    costs: [Duration; 2],
}

impl Tuner {
    /// Runs a copy, and counts its time if the exchange `has_choice`.
    #[inline]
    pub(super) fn time<R>(&mut self, has_choice: bool, copy: impl FnOnce() -> R) -> R {
        let is_timed = has_choice && self.exchanges % EXCHANGES_PER_TRIAL >= SETTLING_EXCHANGES;
        let start = is_timed.then(Instant::now);
        let result = copy();
        self.spent += start.map_or(Duration::ZERO, |start| start.elapsed());
        result
    }

    /// Ends an exchange that could have gone either way.
    pub(super) fn end_exchange(&mut self) {
        let (trial, turn) =
            (self.exchanges / EXCHANGES_PER_TRIAL, self.exchanges % EXCHANGES_PER_TRIAL);
        let (spent, cost) =
            (std::mem::take(&mut self.spent), &mut self.costs[usize::from(self.prefers_buffer)]);
        if turn >= SETTLING_EXCHANGES {
            *cost = if turn == SETTLING_EXCHANGES { spent } else { spent.min(*cost) };
        }
        if turn + 1 == EXCHANGES_PER_TRIAL {
            let is_retry = trial % TRIALS_PER_RETRY == 0;
            self.prefers_buffer =
                if is_retry { !self.prefers_buffer } else { self.costs[1] < self.costs[0] };
        }
        self.exchanges = self.exchanges.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 exchanges use the buffer, when each way takes so many microseconds.
    fn buffered(tuner: &mut Tuner, micros: [u64; 2]) -> usize {
        let exchange = |_: &_| {
            let uses_buffer = tuner.prefers_buffer;
            tuner.spent = Duration::from_micros(micros[usize::from(uses_buffer)]);
            tuner.end_exchange();
            uses_buffer
        };
        (0..1000).filter(exchange).count()
    }

    #[test]
    fn it_follows_the_quicker_way_as_that_changes() {
        let mut tuner = Tuner::default();
        assert!(buffered(&mut tuner, [30, 45]) < 20);
        assert!(buffered(&mut tuner, [150, 70]) > 970);
        assert!(buffered(&mut tuner, [30, 45]) < 270);
        assert!(buffered(&mut tuner, [30, 45]) < 20);
    }
}
