//! Work that is done as the process exits, when its exit status is known.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use crate::sync::lock;

/// Whether exit handlers are told the exit status. Only glibc has `on_exit`.
pub(crate) const KNOWS_STATUS: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

static HOOKS: Mutex<Vec<fn(i32)>> = Mutex::new(Vec::new());
static FAILURES: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// A forked child inherits the exit handlers, but not the duties.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Has the process print `message` as it exits, and fail, unless that is cancelled before.
pub(crate) fn fail_at_exit(message: String) {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(register);
    lock(&FAILURES).push(message);
}

/// Takes back a call of [`fail_at_exit`] with the same `message`.
pub(crate) fn cancel_failure(message: &str) {
    let mut failures = lock(&FAILURES);
    if let Some(index) = failures.iter().position(|failure| failure == message) {
        failures.remove(index);
    }
}

/// Has `hook` called with the exit status, before the exit handlers that are registered so far and
/// before any failure is reported.
pub(crate) fn call_at_exit(hook: fn(i32)) {
    lock(&HOOKS).push(hook);
    register();
}

/// Prints one line on standard error, in one write, so that those of several ranks do not mix.
pub(crate) fn report(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("h5mpi: {message}\n").as_bytes());
}

/// Whether the process must fail, although `status` says that it succeeded.
fn run_handler(status: i32) -> bool {
    if PROCESS.load(Relaxed) != std::process::id() {
        return false;
    }
    // A hook may add another, so the list is not locked while one runs.
    let next_hook = || lock(&HOOKS).pop();
    while let Some(hook) = next_hook() {
        hook(status);
    }
    let failures = std::mem::take(&mut *lock(&FAILURES));
    failures.iter().for_each(report);
    status == 0 && !failures.is_empty()
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn register() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void)
        -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        if run_handler(status) {
            // SAFETY: glibc lets a handler call `exit`, and then runs the others with the new status.
            unsafe { libc::exit(1) }
        }
    }
    PROCESS.store(std::process::id(), Relaxed);
    on_exit(handler, std::ptr::null_mut());
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn register() {
    extern "C" fn handler() {
        if run_handler(0) {
            // SAFETY: the call has no preconditions.
            unsafe { libc::_exit(1) }
        }
    }
    PROCESS.store(std::process::id(), Relaxed);
    // SAFETY: the handler is a function, and so lives as long as the process.
    unsafe { libc::atexit(handler) };
}
