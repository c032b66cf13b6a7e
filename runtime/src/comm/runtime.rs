//! MPI's own lifetime: whether it may be called, its errors, and freeing handles before it ends.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Once};
use std::time::Duration;

use mpi::{Threading, ffi};

use crate::error::{Error, Result, ensure, error};
use crate::sync::lock;

type Release = Box<dyn FnOnce() + Send>;
type OnDelete = extern "C" fn(ffi::MPI_Comm, c_int, *mut c_void, *mut c_void) -> c_int;
/// A handle's stage, when it was made, and a number that orders those of the same time.
type Key = (Stage, u64, u64);

/// What is freed when MPI ends, from last to first. No rank waits inside MPI for the others until
/// the roll calls have told them that it is ending.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Leftovers,
    Handles,
    RollCalls,
    Early,
}

/// How to free each live handle, last first.
static RELEASES: Mutex<BTreeMap<Key, Release>> = Mutex::new(BTreeMap::new());
static CLOCK: AtomicU64 = AtomicU64::new(1);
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
        "MPI has ended: keep the `Universe` from `mpi::initialize()` alive until the last use"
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

/// Call it once MPI has opened a file. ROMIO shuts down through an attribute that it sets then, and
/// the newest goes first, so ours must be set again for handles to be freed while files still work.
pub(crate) fn end_before_mpi_io() {
    static WATCH: Once = Once::new();
    WATCH.call_once(watch_for_the_end);
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, while MPI still works.
fn watch_for_the_end() {
    extern "C" fn at_the_end(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        abort_if_panicking();
        super::progress::stop_serving();
        // One at a time and unlocked, because freeing one handle may drop another.
        for (_, release) in std::iter::from_fn(|| lock(&RELEASES).pop_last()) {
            release();
        }
        ENDED.store(true, Ordering::Relaxed);
        0
    }
    // SAFETY: MPI is running, and a key outlives its freeing for as long as it is in use.
    unsafe {
        let mut key = attribute_key(Some(at_the_end));
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, std::ptr::null_mut());
        ffi::MPI_Comm_free_keyval(&mut key);
    }
}

/// A key for an attribute of communicators, which their duplicates do not inherit.
///
/// # Safety
///
/// MPI must be running.
pub(crate) unsafe fn attribute_key(on_delete: Option<OnDelete>) -> c_int {
    unsafe extern "C" fn never_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a place for the answer.
        unsafe { copied.write(0) };
        0
    }
    extern "C" fn do_nothing(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        0
    }
    let (mut key, on_delete) = (0, on_delete.unwrap_or(do_nothing));
    // SAFETY: passed on from the caller.
    unsafe {
        ffi::MPI_Comm_create_keyval(
            Some(never_copy),
            Some(on_delete),
            &mut key,
            std::ptr::null_mut(),
        )
    };
    key
}

/// Ends the job if this thread is unwinding. Call it before anything collective in a `Drop`: the
/// other ranks are not dropping, so it would wait for them forever.
pub(crate) fn abort_if_panicking() {
    /// What a Rust program exits with after a panic.
    const PANIC_EXIT_CODE: c_int = 101;
    if std::thread::panicking() && mpi::is_initialized() && !mpi::is_finalized() {
        let mut size = 0;
        // SAFETY: MPI is running.
        unsafe { ffi::MPI_Comm_size(ffi::RSMPI_COMM_WORLD, &mut size) };
        if size > 1 {
            abort(PANIC_EXIT_CODE);
        }
    }
}

/// For what no error can report, since other ranks use this one's memory or will never stop waiting.
pub(crate) fn end_job(why: impl Display) -> ! {
    let _ = std::io::stderr().write_all(format!("h5mpi: {why}\n").as_bytes());
    abort(1)
}

fn abort(exit_code: c_int) -> ! {
    // MPICH's launcher throws away what it has not yet read, which is the reason for the abort.
    let is_unread = |_: &_| {
        let mut bytes: c_int = 0;
        // SAFETY: this request writes one `int`.
        unsafe { libc::ioctl(libc::STDERR_FILENO, libc::FIONREAD, &mut bytes) == 0 && bytes > 0 }
    };
    (0..1000).take_while(is_unread).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
    // SAFETY: the process ends either way.
    unsafe {
        ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, exit_code);
        // MPICH 5 returns once it has asked the launcher, and this rank would run on.
        libc::_exit(exit_code)
    }
}

/// Has `release` run just before MPI ends. There is room for one such function in each stage.
pub(crate) fn when_ending(stage: Stage, release: fn()) {
    lock(&RELEASES).insert((stage, 0, 0), Box::new(release));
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
pub(crate) struct Owned<H> {
    raw: Shared<H>,
    key: Key,
}

#[derive(Clone, Copy)]
struct Shared<H>(H);

// SAFETY: a handle is a name for something inside MPI, and `ready` checks each thread that uses it.
unsafe impl<H> Send for Shared<H> {}
// SAFETY: as above.
unsafe impl<H> Sync for Shared<H> {}

impl<H: Copy + 'static> Owned<H> {
    /// Takes over `raw`, with the function that frees it, such as `MPI_Type_free`.
    ///
    /// # Safety
    ///
    /// `raw` must be a live MPI handle that `free` accepts, and that nothing else frees.
    pub(crate) unsafe fn new(raw: H, free: unsafe extern "C" fn(*mut H) -> c_int) -> Self {
        let raw = Shared(raw);
        let release = move || {
            let mut handle = raw;
            // SAFETY: this runs once, while MPI works, on the handle that the caller gave up.
            unsafe { free(&mut handle.0) };
        };
        Self::with_release(raw.0, release)
    }

    /// Takes over `raw`, which `release` frees.
    pub(crate) fn with_release(raw: H, release: impl FnOnce() + Send + 'static) -> Self {
        let key = (Stage::Handles, CLOCK.fetch_add(1, Ordering::Relaxed), 0);
        lock(&RELEASES).insert(key, Box::new(release));
        Self { raw: Shared(raw), key }
    }

    /// When the handle was made, by this rank's clock.
    pub(crate) fn time(&self) -> u64 {
        self.key.1
    }

    /// Makes the handle count as made at `time`, which is no earlier, with an `id` that is not zero.
    ///
    /// Ranks must free collective handles in one order, but threads may make them in any.
    pub(crate) fn postdate(&mut self, time: u64, id: u64) {
        CLOCK.fetch_max(time + 1, Ordering::Relaxed);
        self.move_to((self.key.0, time, id));
    }

    /// Has the end of MPI free this while the other ranks can still make agreements with this one.
    /// Its release must wait for them in no other way.
    pub(crate) fn free_early(&mut self) {
        self.move_to((Stage::Early, self.key.1, self.key.2));
    }

    fn move_to(&mut self, key: Key) {
        let (mut releases, old) = (lock(&RELEASES), std::mem::replace(&mut self.key, key));
        if let Some(release) = releases.remove(&old) {
            releases.insert(self.key, release);
        }
    }

    /// Leaves the freeing to `release` instead.
    pub(crate) fn release_with(&mut self, release: impl FnOnce(H) + Send + 'static) {
        let raw = self.raw;
        lock(&RELEASES).insert(self.key, Box::new(move || release({ raw }.0)));
    }

    #[inline]
    pub(crate) fn raw(&self) -> H {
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
