//! The channels on which this thread has messages under way.
//!
//! A long message needs our help to move, so a thread that waits on one channel, for an
//! agreement or for a neighbour serves them all.

use std::cell::Cell;
use std::ptr;

use mpi::ffi;

use super::runtime::call;
use crate::error::Result;

pub(crate) trait Progress {
    /// Does what can be done without waiting. A failure is kept for the channel's next call.
    fn advance(&self);
}

/// A list that lives on the stack.
struct Entry<'a> {
    channel: &'a dyn Progress,
    outer: *const Entry<'static>,
}

thread_local! {
    static INNERMOST: Cell<*const Entry<'static>> = const { Cell::new(ptr::null()) };
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

/// Has every wait in `body` serve `channel` too.
#[inline]
pub(crate) fn serving<R>(channel: &dyn Progress, body: impl FnOnce() -> R) -> R {
    let entry = Entry { channel, outer: INNERMOST.get() };
    INNERMOST.set((&raw const entry).cast());
    body()
}

#[inline]
pub(crate) fn advance_all() {
    all(|channel| {
        channel.advance();
        true
    });
}

/// Waits for a request, and serves the thread's channels meanwhile.
///
/// # Safety
///
/// MPI must be running, the request live, and `status` writable or `MPI_STATUS_IGNORE`.
#[inline]
pub(crate) unsafe fn wait(
    mut request: ffi::MPI_Request,
    status: *mut ffi::MPI_Status,
) -> Result<()> {
    let mut is_complete = 0;
    // SAFETY: passed on from the caller.
    unsafe {
        while is_complete == 0 && !INNERMOST.get().is_null() {
            advance_all();
            call!(MPI_Test(&mut request, &mut is_complete, status))?;
        }
        if is_complete == 0 { call!(MPI_Wait(&mut request, status)) } else { Ok(()) }
    }
}

/// Waits for all ranks, any of which may be held up by a message that this one has yet to fetch.
///
/// # Safety
///
/// MPI must be running, and the communicator live.
pub(crate) unsafe fn barrier(comm: ffi::MPI_Comm) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut all_here = ffi::RSMPI_REQUEST_NULL;
        call!(MPI_Ibarrier(comm, &mut all_here))?;
        wait(all_here, ffi::RSMPI_STATUS_IGNORE)
    }
}

/// For the end of MPI, which may come inside a scope.
pub(crate) fn stop_serving() {
    INNERMOST.set(ptr::null());
}

/// Whether no channel could need serving.
pub(crate) fn is_idle() -> bool {
    INNERMOST.get().is_null()
}

/// Whether no channel but this one could need serving.
#[inline]
pub(crate) fn is_only(channel: &dyn Progress) -> bool {
    all(|other| ptr::addr_eq(other, channel))
}

#[inline]
fn all(visit: impl Fn(&dyn Progress) -> bool) -> bool {
    // SAFETY: an entry is in the list only while the call of `serving` that owns it runs.
    let entry = |entry: *const Entry<'static>| unsafe { entry.as_ref() };
    std::iter::successors(entry(INNERMOST.get()), |inner| entry(inner.outer))
        .all(|entry| visit(entry.channel))
}
