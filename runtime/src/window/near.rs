//! Fences and locks for ranks that all share memory, made of atomic counters in it.

use std::sync::atomic::{AtomicU64, Ordering::*};

use mpi::Rank;

use crate::comm::communicator::Comm;
use crate::comm::roll_call::RollCall;
use crate::comm::shared::{Node, SharedMemory, wait_until};
use crate::error::{Result, ensure};

/// Writers count in the low half of a lock's counters, and readers in the high half.
const WRITER: u64 = 1;
const READER: u64 = 1 << 32;
/// What a rank has entered once it has dropped the window, or has been shut out.
const GONE: u64 = u64::MAX;

pub(super) struct Near {
    signals: SharedMemory,
    /// The number of the latest fence, from 1.
    fence: u64,
    /// Whether a fence has found a rank gone.
    is_deserted: bool,
    roll_call: Option<&'static RollCall>,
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
    /// On rank 0: how many ranks are gone.
    gone: AtomicU64,
    /// On rank 0: the latest fence in which some rank failed.
    failed: AtomicU64,
}

impl Near {
    /// Collective. All get `None` if shared memory is short.
    pub(super) fn new(comm: &Comm, node: &Node) -> Result<Option<Self>> {
        Ok(node.allocate(size_of::<Signals>())?.map(|signals| Self {
            signals,
            fence: 0,
            is_deserted: false,
            roll_call: comm.roll_call(),
        }))
    }

    /// Nobody waits here: `lock` waits for its own target only.
    pub(super) fn open(&mut self, comm: &Comm) -> Result<()> {
        all_present(!self.is_deserted)?;
        let entered = &self.own().entered;
        all_present(
            entered.compare_exchange(self.fence, self.fence + 1, Release, Relaxed).is_ok(),
        )?;
        self.fence += 1;
        comm.begin_step();
        Ok(())
    }

    /// Waits for all ranks that still have the window, and tells whether any has failed.
    pub(super) fn close(&mut self, comm: &Comm, failed: bool) -> Result<bool> {
        let (shared, all) = (&self.signals(0).progress, self.fence * comm.size() as u64);
        if failed {
            shared.failed.store(self.fence, Relaxed);
        }
        shared.finished.fetch_add(1, AcqRel);
        // `gone` is read first: a rank that went after this fence had seen all finish it.
        self.wait(comm, || shared.gone.load(Acquire) + shared.finished.load(Acquire) >= all);
        // After a failure the ranks meet again, so no later fence can have overwritten this.
        let any_failed = shared.failed.load(Relaxed) == self.fence;
        self.is_deserted = shared.finished.load(Acquire) < all;
        all_present(!self.is_deserted).map(|()| any_failed)
    }

    #[inline]
    pub(super) fn lock(&self, comm: &Comm, rank: Rank, exclusive: bool) -> Result<()> {
        let Signals { lock, progress } = self.signals(rank);
        self.wait(comm, || progress.entered.load(Acquire) >= self.fence);
        all_present(progress.entered.load(Relaxed) != GONE)?;
        let (unit, awaited) = if exclusive { (WRITER, u64::MAX) } else { (READER, READER - 1) };
        let earlier = lock.asked.fetch_add(unit, Relaxed);
        self.wait(comm, || (lock.released.load(Acquire) ^ earlier) & awaited == 0);
        Ok(())
    }

    #[inline]
    pub(super) fn unlock(&self, rank: Rank, exclusive: bool) {
        self.signals(rank)
            .lock
            .released
            .fetch_add(if exclusive { WRITER } else { READER }, Release);
    }

    /// Goes on waiting even if MPI fails or ends, since other ranks may still be in our records.
    #[inline]
    fn wait(&self, comm: &Comm, mut done: impl FnMut() -> bool) {
        if comm.wait_in_step(&mut done).is_err() {
            self.shut_out_the_absent(comm);
            while wait_until(comm, &mut done).is_err() {
                std::thread::yield_now();
            }
        }
    }

    /// Makes the ranks that have not entered this fence count as gone, and so keeps them from it.
    #[cold]
    fn shut_out_the_absent(&self, comm: &Comm) {
        for rank in 0..comm.size() {
            let entered = &self.signals(rank).progress.entered;
            if entered.compare_exchange(self.fence - 1, GONE, Relaxed, Relaxed).is_ok() {
                self.signals(0).progress.gone.fetch_add(1, Release);
            }
        }
    }

    fn own(&self) -> &Progress {
        // SAFETY: as in `signals`.
        &unsafe { &*self.signals.own_segment().cast::<Signals>() }.progress
    }

    #[inline]
    fn signals(&self, rank: Rank) -> &Signals {
        // SAFETY: a segment starts on a page, was zero at first, and is only ever used as this.
        unsafe { &*self.signals.segment(rank as usize).cast() }
    }
}

impl Drop for Near {
    fn drop(&mut self) {
        // No fence waits for this rank any more, so a slow one must not be blamed on it.
        self.roll_call.inspect(|roll_call| roll_call.excuse());
        if self.own().entered.swap(GONE, Release) != GONE {
            self.signals(0).progress.gone.fetch_add(1, Release);
        }
    }
}

#[inline]
fn all_present(holds: bool) -> Result<()> {
    ensure!(
        holds,
        Input,
        "a fence needs all ranks, but one has dropped the window or left the fence out"
    );
    Ok(())
}
