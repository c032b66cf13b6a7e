//! Fences and locks for ranks that all share memory.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::Zeroable;
use mpi::Rank;

use super::access::Access;
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::{Counter, TicketLock};
use crate::comm::shared::SharedSignals;
use crate::comm::teardown::Teardown;
use crate::error::Result;
use crate::geometry::{Region, Strided};
use crate::records::{Cells, CellsMut, Conversion, Element};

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

/// Each rank has these, in cache lines of their own.
#[derive(Zeroable)]
pub(super) struct Signals {
    lock: Padded<TicketLock>,
    progress: Padded<Counter>,
}

#[derive(Zeroable)]
#[repr(align(128))]
struct Padded<T>(T);

impl IntraNode {
    pub(super) fn new(comm: &Comm, signals: Option<SharedSignals<Signals>>) -> Self {
        let signals = signals.map(Arc::new);
        // MPI may end before the window is dropped, and the other ranks must hear of that too.
        let weak = signals.as_ref().map(Arc::downgrade).unwrap_or_default();
        let close = move |_: &Comm| weak.upgrade().iter().for_each(|signals| leave(signals));
        let _teardown = Teardown::new(comm, Duration::ZERO, |_| ()).polling(close);
        Self { signals, fence: 0, _teardown }
    }

    /// Nobody waits here: `lock` waits for its own target only.
    #[inline]
    pub(super) fn open(&mut self, comm: &Comm) {
        self.fence += STEPS;
        self.of(comm.rank()).inspect(|own| own.progress.0.publish(self.fence + OPENED));
    }

    /// Waits for all ranks that still have the window, and tells whether any has failed.
    #[inline]
    pub(super) fn close(&self, comm: &Comm, has_failed: bool) -> Result<bool> {
        let Some(own) = self.of(comm.rank()) else { return Ok(has_failed) };
        own.progress.0.publish(self.fence + if has_failed { FAILED } else { DONE });
        let mut outcome = Ok(false);
        // Every rank is waited for, even after an error, since it may be in our records. One that
        // has failed goes on to an agreement, so its counter stays as it is until all have seen it.
        for rank in 0..comm.size() {
            let step =
                self.of(rank).and_then(|of| of.progress.0.wait(self.fence + DONE, comm, rank));
            outcome = outcome.and_then(|has_any_failed| {
                Ok(has_any_failed | (step.ok_or_else(|| departure(rank))? == self.fence + FAILED))
            });
        }
        outcome
    }

    #[inline]
    pub(super) fn lock(&self, comm: &Comm, rank: Rank, exclusive: bool) -> Result<()> {
        let Some(Signals { lock, progress }) = self.of(rank) else { return Ok(()) };
        progress.0.wait(self.fence + OPENED, comm, rank).ok_or_else(|| departure(rank))?;
        lock.0.lock(comm, exclusive).map_err(departure)
    }

    #[inline]
    pub(super) fn unlock(&self, rank: Rank, exclusive: bool) {
        self.of(rank).inspect(|target| target.lock.0.unlock(exclusive));
    }

    /// Makes a call on a region of the records of `rank`, under its lock.
    ///
    /// # Safety
    ///
    /// The fence must be open, and `cells` that rank's records. If `is_locked`, this rank must
    /// already have their exclusive lock.
    #[inline]
    pub(super) unsafe fn access(
        &self,
        comm: &Comm,
        (rank, is_locked): (Rank, bool),
        (cells, record, region): (&Strided, Element, &Region),
        access: Access,
        by: &Conversion,
    ) -> Result<()> {
        let (cells, exclusive) = (cells.checked_part(region), access.is_change());
        cells.prefetch_if_small();
        if !is_locked {
            self.lock(comm, rank, exclusive)?;
        }
        let origin = Region::whole(cells.shape).start;
        // SAFETY: the target has opened the fence, so its records are used only under their lock.
        // We hold that, exclusively for a change.
        let done = unsafe {
            match access {
                Access::Get(room) => by.run_cells(Cells::from_raw(cells, record), room, origin),
                change => change.run(by, CellsMut::from_raw(cells, record, true)),
            }
        };
        if !is_locked {
            self.unlock(rank, exclusive);
        }
        done
    }

    #[inline]
    fn of(&self, rank: Rank) -> Option<&Signals> {
        self.signals.as_ref().map(|signals| &signals.of(rank as usize)[0])
    }
}

impl Drop for IntraNode {
    fn drop(&mut self) {
        self.signals.iter().for_each(|signals| leave(signals));
    }
}

fn leave(signals: &SharedSignals<Signals>) {
    signals.of(signals.own_index())[0].progress.0.close();
}
