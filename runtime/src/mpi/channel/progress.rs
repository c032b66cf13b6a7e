//! The channels on which this thread has messages under way.
//!
//! A long message needs our help to move, so a thread that waits on one channel serves them all.

use std::cell::Cell;
use std::ptr;

pub(super) trait Progress {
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
pub(super) fn serving<R>(channel: &dyn Progress, body: impl FnOnce() -> R) -> R {
    let entry = Entry { channel, outer: INNERMOST.get() };
    INNERMOST.set((&raw const entry).cast());
    body()
}

#[inline]
pub(super) fn advance_all() {
    all(|channel| {
        channel.advance();
        true
    });
}

/// Whether no channel but this one could need serving.
#[inline]
pub(super) fn is_only(channel: &dyn Progress) -> bool {
    all(|other| ptr::addr_eq(other, channel))
}

#[inline]
fn all(visit: impl Fn(&dyn Progress) -> bool) -> bool {
    // SAFETY: an entry is in the list only while the call of `serving` that owns it runs.
    let entry = |entry: *const Entry<'static>| unsafe { entry.as_ref() };
    std::iter::successors(entry(INNERMOST.get()), |inner| entry(inner.outer))
        .all(|entry| visit(entry.channel))
}
