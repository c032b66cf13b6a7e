//! Fences and locks for ranks that all share memory, made of atomic counters in it.

use std::sync::atomic::{AtomicU64, Ordering::*};

use mpi::Rank;

use crate::error::Result;
use crate::mpi_backend::comm::Comm;
use crate::mpi_backend::shared::{Node, SharedMemory, wait_until};

/// Writers count in the low half of a lock's counters, and readers in the high half.
const WRITER: u64 = 1;
const READER: u64 = 1 << 32;

pub(super) struct Near {
    signals: SharedMemory,
    /// The number of the latest fence, from 1.
    fence: u64,
}

/// Each rank has these.
#[repr(C)]
struct Signals {
    lock: Lock,
    progress: Progress,
}

/// A ticket lock: first come, first served, so a rank that polls cannot starve one that writes.
#[repr(C, align(128))]
struct Lock {
    asked: AtomicU64,
    released: AtomicU64,
}

#[repr(C, align(128))]
struct Progress {
    /// The latest fence that the rank has entered.
    entered: AtomicU64,
    /// On rank 0: how often any rank has reached the end of a fence.
    finished: AtomicU64,
    /// On rank 0: the latest fence in which some rank failed.
    failed: AtomicU64,
}

impl Near {
    /// Collective. All get `None` if shared memory is short.
    pub(super) fn new(node: &Node) -> Result<Option<Self>> {
        Ok(node.allocate(size_of::<Signals>())?.map(|signals| Self { signals, fence: 0 }))
    }

    /// Nobody waits here: `lock` waits for its own target only.
    pub(super) fn open(&mut self) {
        self.fence += 1;
        // SAFETY: as in `signals`.
        let own = unsafe { &*self.signals.own_segment().cast::<Signals>() };
        own.progress.entered.store(self.fence, Release);
    }

    /// Waits for all ranks, and tells whether any has failed.
    pub(super) fn close(&self, comm: &Comm, failed: bool) -> bool {
        let (shared, all) = (&self.signals(0).progress, self.fence * comm.size() as u64);
        if failed {
            shared.failed.store(self.fence, Relaxed);
        }
        shared.finished.fetch_add(1, AcqRel);
        wait(comm, || shared.finished.load(Acquire) >= all);
        // After a failure the ranks meet again, so no later fence can have overwritten this.
        shared.failed.load(Relaxed) == self.fence
    }

    #[inline]
    pub(super) fn lock(&self, comm: &Comm, rank: Rank, exclusive: bool) {
        let Signals { lock, progress } = self.signals(rank);
        wait(comm, || progress.entered.load(Acquire) == self.fence);
        let (unit, awaited) = if exclusive { (WRITER, u64::MAX) } else { (READER, READER - 1) };
        let earlier = lock.asked.fetch_add(unit, Relaxed);
        wait(comm, || (lock.released.load(Acquire) ^ earlier) & awaited == 0);
    }

    #[inline]
    pub(super) fn unlock(&self, rank: Rank, exclusive: bool) {
        self.signals(rank)
            .lock
            .released
            .fetch_add(if exclusive { WRITER } else { READER }, Release);
    }

    #[inline]
    fn signals(&self, rank: Rank) -> &Signals {
        // SAFETY: a segment starts on a page, was zero at first, and is only ever used as this.
        unsafe { &*self.signals.segment(rank as usize).cast() }
    }
}

/// Goes on waiting even if MPI fails or ends, since other ranks may still be in our records.
#[inline]
fn wait(comm: &Comm, mut done: impl FnMut() -> bool) {
    while wait_until(comm, &mut done).is_err() {
        std::thread::yield_now();
    }
}
