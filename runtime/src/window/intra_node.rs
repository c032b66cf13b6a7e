//! Fences and locks for ranks that all share memory.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use bytemuck::Zeroable;
use mpi::Rank;

use super::access::Lock;
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::{Counter, TicketLock};
use crate::comm::shared::SharedSignals;
use crate::comm::teardown::Teardown;
use crate::error::Result;

/// A rank's counter is `STEPS` times the number of its latest fence, plus one of these.
const OPENED: u64 = 0;
const DONE: u64 = 1;
const FAILED: u64 = 2;
const STEPS: u64 = 3;

pub(super) struct IntraNode {
    /// A lone rank needs none.
    signals: Option<Arc<SharedSignals<Signals>>>,
    /// The counter's value when the latest fence opened.
    fence: u64,
    _teardown: Teardown,
}

/// So many ranks have their counters in one cache line, which a fence then fetches once for all.
const RANKS_PER_LINE: usize = 8;

/// Each rank has these, in cache lines of their own.
#[derive(Zeroable)]
pub(super) struct Signals {
    lock: Padded<TicketLock>,
    /// Used on the first rank of each line only.
    progress: Padded<[Counter; RANKS_PER_LINE]>,
}

#[derive(Zeroable)]
#[repr(align(128))]
struct Padded<T>(T);

impl IntraNode {
    pub(super) fn new(comm: &Comm, signals: Option<SharedSignals<Signals>>) -> Self {
        let signals = signals.map(Arc::new);
        // MPI may end before the window is dropped, and the other ranks must hear of that too.
        let weak = signals.as_ref().map(Arc::downgrade).unwrap_or_default();
        let close = move |_: &Comm| leave(weak.upgrade().as_deref());
        let _teardown = Teardown::new(comm, Duration::ZERO, |_| ()).polling(close);
        Self { signals, fence: 0, _teardown }
    }

    /// Nobody waits here: `lock` waits for its own target only.
    #[inline]
    pub(super) fn open(&mut self, comm: &Comm) {
        self.fence += STEPS;
        if let Some(own) = self.progress(comm.rank()) {
            own.publish(self.fence + OPENED);
        }
    }

    /// Waits for all ranks that still have the window, and tells whether any has failed.
    #[inline]
    pub(super) fn close(&self, comm: &Comm, has_failed: bool) -> Result<bool> {
        let Some(own) = self.progress(comm.rank()) else { return Ok(has_failed) };
        own.publish(self.fence + if has_failed { FAILED } else { DONE });
        let (mut departed, mut has_any_failed) = (None, false);
        // Every rank is waited for, even after an error, since it may be in our records. One that
        // has failed goes on to an agreement, so its counter stays as it is until all have seen it.
        for rank in 0..comm.size() {
            match self.progress(rank).and_then(|of| of.wait(self.fence + DONE, comm, rank)) {
                Some(step) => has_any_failed |= step == self.fence + FAILED,
                None => departed = departed.or(Some(rank)),
            }
        }
        departed.map_or(Ok(has_any_failed), |rank| Err(departure(rank)))
    }

    #[inline]
    pub(super) fn lock(&self, comm: &Comm, rank: Rank, lock: Lock) -> Result<()> {
        let Some(signals) = &self.signals else { return Ok(()) };
        let opened = progress(signals, rank as usize).wait(self.fence + OPENED, comm, rank);
        opened.ok_or_else(|| departure(rank))?;
        signals.of(rank as usize)[0].lock.0.lock(comm, lock == Lock::Exclusive).map_err(departure)
    }

    #[inline]
    pub(super) fn unlock(&self, rank: Rank, lock: Lock) {
        if let Some(signals) = &self.signals {
            signals.of(rank as usize)[0].lock.0.unlock(lock == Lock::Exclusive);
        }
    }

    #[inline]
    fn progress(&self, rank: Rank) -> Option<&Counter> {
        self.signals.as_ref().map(|signals| progress(signals, rank as usize))
    }
}

impl Drop for IntraNode {
    fn drop(&mut self) {
        leave(self.signals.as_deref());
    }
}

#[inline]
fn progress(signals: &SharedSignals<Signals>, rank: usize) -> &Counter {
    &signals.of(rank - rank % RANKS_PER_LINE)[0].progress.0[rank % RANKS_PER_LINE]
}

fn leave(signals: Option<&SharedSignals<Signals>>) {
    if let Some(signals) = signals {
        progress(signals, signals.own_index()).close();
    }
}
