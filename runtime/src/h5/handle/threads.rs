//! Keeping the threads of a rank from using two parallel files at once.
//!
//! HDF5 runs one call at a time in a process. If rank 0 entered a collective call on one file and
//! rank 1 on another, each would wait for the other with HDF5's lock held.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::comm::group::ProcessGroup;
use crate::error::Result;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// A field's default may use another file within a call.
    static IS_HOLDER: Cell<bool> = const { Cell::new(false) };
}

/// The right to make collective HDF5 calls, until it is dropped.
pub(crate) struct CollectiveLock {
    is_outermost: bool,
}

impl CollectiveLock {
    /// Takes it on all ranks or on none, and tries again after a random, growing pause. The ranks
    /// must have just agreed on a call, so that none holds it while it waits for another to come.
    pub(super) fn acquire(ranks: &ProcessGroup) -> Result<Self> {
        let mut most_micros = 16;
        loop {
            let held = Self::try_acquire();
            if let (0, Some(held)) = (ranks.greatest(held.is_none().into())?, held) {
                return Ok(held);
            }
            most_micros = (2 * most_micros).min(4096);
            std::thread::sleep(Duration::from_micros(RandomState::new().hash_one(0) % most_micros));
        }
    }

    fn try_acquire() -> Option<Self> {
        let is_outermost = !IS_HOLDER.get();
        if is_outermost && IS_TAKEN.swap(true, Ordering::Acquire) {
            return None;
        }
        IS_HOLDER.set(true);
        Some(Self { is_outermost })
    }
}

impl Drop for CollectiveLock {
    fn drop(&mut self) {
        if self.is_outermost {
            IS_HOLDER.set(false);
            IS_TAKEN.store(false, Ordering::Release);
        }
    }
}

/// Fails together unless all ranks open a file as `text` says. Tells whether other threads may be
/// using parallel files on some rank.
#[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
pub(super) fn agree_on_open(ranks: &ProcessGroup, text: &dyn std::fmt::Display) -> Result<bool> {
    #[cfg(feature = "parallel")]
    if let Some(comm) = ranks.comm().filter(|comm| comm.size() > 1) {
        let is_alone = mpi::environment::threading_support() != mpi::Threading::Multiple;
        let digest = crate::layout::digest(&text.to_string());
        let ((), [are_alone]) =
            comm.agree_and_min("the file", digest, text, Ok(()), [is_alone.into()])?;
        return Ok(are_alone == 0);
    }
    Ok(false)
}
