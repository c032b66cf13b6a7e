//! Work that a thread does whenever it waits for other ranks.
//!
//! MPI cannot post a receive of unknown length. A scope that has one is therefore a task here, so
//! that its sender is not held up while this rank waits in some other call.

use std::cell::Cell;

pub(crate) trait Task {
    /// Does a little of what can be done without waiting.
    fn run(&self);
}

/// An entry of a list that lives on the stack.
struct Entry<'a> {
    task: &'a dyn Task,
    outer: *const Entry<'static>,
}

thread_local! {
    static INNERMOST: Cell<*const Entry<'static>> = const { Cell::new(std::ptr::null()) };
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

/// Has every wait in `body` run `task` too.
#[inline]
pub(crate) fn with_task<R>(task: &dyn Task, body: impl FnOnce() -> R) -> R {
    let entry = Entry { task, outer: INNERMOST.get() };
    INNERMOST.set((&raw const entry).cast());
    body()
}

/// Tells whether there are any.
#[inline]
pub(crate) fn run_tasks() -> bool {
    // SAFETY: an entry is in the list only while the call of `with_task` that owns it runs.
    let entry = |entry: *const Entry<'static>| unsafe { entry.as_ref() };
    let entries = std::iter::successors(entry(INNERMOST.get()), |inner| entry(inner.outer));
    entries.inspect(|entry| entry.task.run()).count() > 0
}

/// For the end of MPI, which may come inside a scope.
pub(super) fn stop_tasks() {
    INNERMOST.set(std::ptr::null());
}
