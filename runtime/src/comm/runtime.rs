//! MPI's own lifetime: whether it may be called, its errors, and freeing handles before it ends.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;

use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};
use mpi::{Threading, ffi};

use crate::error::{Error, Result, ensure, error};
use crate::sync::lock;

type Release = Box<dyn FnOnce() + Send>;

/// How to free each live handle, in the order in which they were made.
static RELEASES: Mutex<BTreeMap<u64, Release>> = Mutex::new(BTreeMap::new());
static BEFORE_RELEASES: OnceLock<fn()> = OnceLock::new();
static ENDED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static MAY_CALL: Cell<bool> = const { Cell::new(false) };
}

/// Calls an MPI function and turns its code into a `Result`. It needs an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::comm::runtime::check(::mpi::ffi::$function($($argument),*), stringify!($function))
    };
}
pub(crate) use call;

#[inline]
pub(crate) fn check(code: c_int, function: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(code, function)) }
}

#[cold]
fn failure(code: c_int, function: &str) -> Error {
    let (mut text, mut len) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    error!(Mpi, "{function} failed: {}", String::from_utf8_lossy(&text[..len as usize]).trim_end())
}

/// Succeeds if MPI is running and this thread may call it. Every public call starts here.
#[inline]
pub(crate) fn ready() -> Result<()> {
    if MAY_CALL.get() && !ENDED.load(Ordering::Relaxed) { Ok(()) } else { first_use() }
}

#[cold]
fn first_use() -> Result<()> {
    ensure!(mpi::is_initialized(), Mpi, "MPI has not started: call `mpi::initialize()` first");
    ensure!(
        !ENDED.load(Ordering::Relaxed) && !mpi::is_finalized(),
        Mpi,
        "MPI has ended: start it with `h5mpi::mpi::initialize()`, and it runs until the process exits"
    );
    let (level, mut is_main) = (mpi::environment::threading_support(), 0);
    // SAFETY: MPI is running, and any thread may ask.
    unsafe { call!(MPI_Is_thread_main(&mut is_main)) }?;
    // `Serialized` is not enough: nothing would keep two threads from calling at once.
    ensure!(
        is_main != 0 || level == Threading::Multiple,
        Mpi,
        "MPI runs at thread level {level:?}, so only the thread that started it may use h5mpi with it: \
         start it with `mpi::initialize_with_threading(Threading::Multiple)`"
    );
    static WATCH: Once = Once::new();
    WATCH.call_once(watch_for_the_end);
    MAY_CALL.set(true);
    Ok(())
}

/// `MPI_TAG_UB`, which is at least 32,767.
pub(crate) fn greatest_tag() -> Result<usize> {
    ready()?;
    let (mut bound, mut is_found) = (std::ptr::null::<c_int>(), 0);
    // SAFETY: MPI is running, and this attribute points to an `int`.
    unsafe {
        let (key, place) = (ffi::MPI_TAG_UB as c_int, (&raw mut bound).cast());
        call!(MPI_Comm_get_attr(ffi::RSMPI_COMM_WORLD, key, place, &mut is_found))?;
        Ok(if is_found != 0 { *bound as usize } else { 32_767 })
    }
}

/// Call it once MPI has opened a file. ROMIO shuts down through an attribute that it sets then, and
/// the newest goes first, so ours must be set again for handles to be freed while files still work.
pub(crate) fn end_before_mpi_io() {
    static WATCH: Once = Once::new();
    WATCH.call_once(watch_for_the_end);
}

/// Has `hook` run when MPI ends, before any handle is freed. Only the first hook is kept.
pub(super) fn before_releases(hook: fn()) {
    BEFORE_RELEASES.get_or_init(|| hook);
}

/// Lets the thread that ends the process call MPI, whichever it is.
pub(super) fn admit_this_thread() {
    MAY_CALL.set(true);
}

/// A number that no other live thread has. Unlike `std::thread::current`, it works in exit handlers.
pub(super) fn this_thread() -> usize {
    MAY_CALL.with(|flag| std::ptr::from_ref(flag).addr())
}

/// Frees every handle. MPI must not be called through h5mpi afterwards.
pub(super) fn release_all() {
    if ENDED.load(Ordering::Relaxed) {
        return;
    }
    abort_if_panicking();
    BEFORE_RELEASES.get().inspect(|hook| hook());
    // One at a time and unlocked, because freeing one handle may drop another.
    for (_, release) in std::iter::from_fn(|| lock(&RELEASES).pop_last()) {
        release();
    }
    ENDED.store(true, Ordering::Relaxed);
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, while MPI still works.
fn watch_for_the_end() {
    extern "C" fn on_delete(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        release_all();
        0
    }
    extern "C" fn never_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a place for the answer.
        unsafe { is_copied.write(0) };
        0
    }
    let (mut key, no_value) = (0, std::ptr::null_mut());
    // SAFETY: MPI is running, and a key outlives its freeing for as long as it is in use.
    unsafe {
        ffi::MPI_Comm_create_keyval(Some(never_copy), Some(on_delete), &mut key, no_value);
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, no_value);
        ffi::MPI_Comm_free_keyval(&mut key);
    }
}

/// Ends the job if this thread is unwinding. Call it before anything collective in a `Drop`: the
/// other ranks are not dropping, so it would wait for them forever.
pub(crate) fn abort_if_panicking() {
    /// What a Rust program exits with after a panic.
    const PANIC_EXIT_CODE: c_int = 101;
    let is_running = || mpi::is_initialized() && !mpi::is_finalized();
    if std::thread::panicking() && is_running() && SimpleCommunicator::world().size() > 1 {
        abort(PANIC_EXIT_CODE);
    }
}

/// For what no error can report, since other ranks use this one's memory or will never stop waiting.
pub(crate) fn end_job(why: impl Display) -> ! {
    crate::exit::report(why);
    abort(1)
}

pub(super) fn abort(exit_code: c_int) -> ! {
    // MPICH's launcher throws away what it has not yet read, which is the reason for the abort.
    let is_unread =
        |pipe: BorrowedFd| rustix::io::ioctl_fionread(pipe).is_ok_and(|bytes| bytes > 0);
    (0..1000)
        .take_while(|_| is_unread(stderr().as_fd()) || is_unread(stdout().as_fd()))
        .for_each(|_| std::thread::sleep(Duration::from_millis(2)));
    // SAFETY: the process ends either way.
    unsafe {
        ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, exit_code);
        // MPICH 5 returns once it has asked the launcher, and this rank would run on.
        libc::_exit(exit_code)
    }
}

/// Ends the job if `work` panics: other ranks wait for this one, or use its memory.
pub(crate) fn without_unwinding<R>(work: impl FnOnce() -> R) -> R {
    on_unwind(|| (), work)
}

/// [`without_unwinding`], and `clean_up` where a panic goes on because there is no other rank.
#[inline]
pub(crate) fn on_unwind<R>(clean_up: impl FnMut(), work: impl FnOnce() -> R) -> R {
    struct Guard<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Guard<F> {
        fn drop(&mut self) {
            abort_if_panicking();
            self.0();
        }
    }
    let guard = Guard(clean_up);
    let result = work();
    std::mem::forget(guard);
    result
}

/// An MPI handle that is freed exactly once: when this is dropped, or just before MPI ends if that
/// comes first, newest first. The handle is valid while [`ready`] succeeds.
///
/// Freeing it must not wait for other ranks. A `Teardown` frees the handles for which it does.
pub(crate) struct Owned<H> {
    raw: AnyThread<H>,
    key: u64,
}

#[derive(Clone, Copy)]
pub(super) struct AnyThread<H>(pub(super) H);

// SAFETY: a handle is a name for something inside MPI, and `ready` checks each thread that uses it.
unsafe impl<H> Send for AnyThread<H> {}
// SAFETY: a shared handle can only be copied, and its copies are checked in the same way.
unsafe impl<H> Sync for AnyThread<H> {}

impl<H: Copy + 'static> Owned<H> {
    /// Takes over `raw`, with the function that frees it, such as `MPI_Type_free`.
    ///
    /// # Safety
    ///
    /// `raw` must be a live MPI handle that `free` accepts, and that nothing else frees.
    pub(crate) unsafe fn new(raw: H, free: unsafe extern "C" fn(*mut H) -> c_int) -> Self {
        let raw = AnyThread(raw);
        let release = move || {
            let mut handle = raw;
            // SAFETY: this runs once, while MPI works, and nothing else frees the handle.
            unsafe { free(&mut handle.0) };
        };
        Self::with_release(raw.0, release)
    }

    /// Takes over `raw`, which `release` frees.
    pub(crate) fn with_release(raw: H, release: impl FnOnce() + Send + 'static) -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        lock(&RELEASES).insert(key, Box::new(release));
        Self { raw: AnyThread(raw), key }
    }

    #[inline]
    pub(crate) fn raw(&self) -> H {
        self.raw.0
    }
}

// SAFETY: the handle is live for as long as this is, or until MPI ends.
unsafe impl<H: Copy> AsRaw for Owned<H> {
    type Raw = H;

    fn as_raw(&self) -> H {
        self.raw.0
    }
}

impl<H> Drop for Owned<H> {
    fn drop(&mut self) {
        // A thread that may not call MPI leaves the handle for the end.
        if ready().is_ok() {
            let release = lock(&RELEASES).remove(&self.key);
            if let Some(release) = release {
                release();
            }
        }
    }
}
