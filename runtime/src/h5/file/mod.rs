//! [`File`]: opening, the frame around every call, and closing.
#![forbid(unsafe_code)]

mod attributes;
mod blocks;
mod call;
pub(crate) mod checkpoint;
mod grids;
mod objects;
pub(crate) mod options;
pub(crate) mod read;
mod vtk;
mod write;

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

pub(crate) use self::call::Call;
use super::handle::{ClosingFile, Ending, Handle};
#[cfg(feature = "parallel")]
use crate::comm::{runtime, teardown::Teardown};
use crate::error::{Error, Result, error};
use crate::exit::report;
#[cfg(feature = "parallel")]
use crate::fs::OpenMode;
use crate::h5::reader::Readers;
use crate::h5::table::append::Appends;
use crate::sync::lock;

/// An HDF5 file of tables, held by one process or by the ranks of a communicator.
///
/// The methods are the same either way. On a file from a `_parallel` constructor each is
/// collective: all ranks call it with the same name and type, and all get the same error if one
/// fails. A table's name may be a path, such as `step/12/particles`.
///
/// ```
/// use h5mpi::{File, H5MpiType};
///
/// #[derive(H5MpiType, Debug, PartialEq)]
/// struct Sample { time: f64, count: u16 }
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("run.h5");
/// let samples = [Sample { time: 0.5, count: 3 }, Sample { time: 1.0, count: 8 }];
/// let file = File::create(&path)?;
/// file.write("probe/samples", &samples)?;
/// file.close()?;
///
/// let again: Vec<Sample> = File::open(&path)?.read("probe/samples")?;
/// assert_eq!(again, samples);
/// # Ok::<(), h5mpi::Error>(())
/// ```
pub struct File {
    /// Ends a parallel file once all ranks have dropped it, or else when MPI ends.
    #[cfg(feature = "parallel")]
    teardown: Option<Teardown>,
    shared: Arc<Shared>,
    raw: hdf5::File,
    /// Whether [`hdf5`](Self::hdf5) was called. The `Cell` also keeps this from being `Sync`:
    /// collective calls from two threads would interleave differently on each rank.
    is_exposed: Cell<bool>,
}

/// Empty once the file is closed. A panic leaves it whole: the only code of the user's that runs
/// during a call is a field's default, before a read.
type Shared = Mutex<Option<State>>;

pub(crate) struct State {
    pub(crate) handle: Handle,
    pub(crate) appends: Appends,
    pub(crate) readers: Readers,
    /// Whether the last call returned an error, which would explain why the file is dropped.
    has_failed: bool,
}

impl File {
    fn new(handle: Handle) -> Self {
        let raw = handle.raw().clone();
        #[cfg(feature = "parallel")]
        let (comm, access) = (handle.ranks().comm().map(|comm| comm.alias()), handle.access());
        let (appends, readers) = Default::default();
        let state = State { handle, appends, readers, has_failed: false };
        let shared = Arc::new(Mutex::new(Some(state)));
        Self {
            #[cfg(feature = "parallel")]
            teardown: comm.map(|comm| {
                runtime::end_before_mpi_io();
                // Only a file that is written is worth a wait: the next call may want to open it.
                let millis = if access == OpenMode::Read { 10 } else { 2000 };
                let (patience, shared) = (std::time::Duration::from_millis(millis), shared.clone());
                Teardown::new(&comm, patience, move |_| end_dropped(&shared))
            }),
            shared,
            raw,
            is_exposed: Cell::new(false),
        }
    }

    /// The file beneath, for all that the `hdf5` crate can do. Do not use it, or objects opened
    /// through it, once this is closed.
    ///
    /// This call is not collective. So on a parallel file, [`flush`](Self::flush) before you read,
    /// move or delete a table that has been appended to or written in the background, and before and
    /// after you write rows.
    pub fn hdf5(&self) -> &hdf5::File {
        self.is_exposed.set(true);
        if let Some(Some(State { handle, appends, .. })) = self.try_lock().as_deref_mut()
            && !handle.ranks().is_parallel()
        {
            // The handle keeps a failure of this, and the next write or `close` reports it.
            let _ = appends.finish(handle).and(handle.stop_queueing());
        }
        &self.raw
    }

    /// Puts all that was written and appended so far into storage, where other programs see it.
    ///
    /// After a kill or a loss of power, the file opens exactly as it was at a flush: the last one
    /// that returned, or one that was under way. A file from [`create`](Self::create) still has its
    /// temporary name.
    #[doc(alias = "H5Fflush")]
    pub fn flush(&self) -> Result<()> {
        self.call(Call::new("flush", "/"), |handle| {
            handle.check_writable()?;
            handle.flush()
        })
    }

    /// Flushes the file to storage and closes it. A file from [`create`](Self::create) now gets its
    /// name, unless a write to it has failed. When this returns, any rank can open the file.
    ///
    /// A new file that is dropped instead keeps its temporary name, and the program then exits with
    /// a failure. Use [`discard`](Self::discard) for one that you do not want.
    #[doc(alias = "H5Fclose")]
    pub fn close(self) -> Result<()> {
        self.end("close", Ending::Close).map(drop)
    }

    /// Closes the file without keeping the changes. A file from [`create`](Self::create) is removed,
    /// and any earlier one stays. A file that is changed in place goes back to its last flush.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("run.h5");
    /// let file = h5mpi::File::create(&path)?;
    /// file.write("density", [1.0, f64::NAN])?;
    /// file.discard()?;
    /// assert!(!path.exists());
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn discard(self) -> Result<()> {
        self.end("discard", Ending::Discard).map(drop)
    }

    #[cfg_attr(not(feature = "parallel"), expect(unused_mut, unused_variables))]
    fn end(mut self, verb: &str, ending: Ending) -> Result<Option<Arc<ClosingFile>>> {
        #[cfg(feature = "parallel")]
        if self.teardown.is_some() {
            runtime::ready()?;
            let mut state = lock(&self.shared);
            let State { handle, has_failed, .. } = state.as_mut().ok_or_else(ended)?;
            if let Err(error) = Call::new(verb, "/").agree(handle.ranks()) {
                // The teardown ends the file instead. A reader has nothing to lose by that.
                *has_failed = true;
                if handle.access() == OpenMode::Read && error.kind() == crate::ErrorKind::Deadlock {
                    return Ok(None);
                }
                return Err(error.within(format_args!("cannot {verb} {}", handle.path().display())));
            }
            if let Some(teardown) = self.teardown.take() {
                teardown.cancel();
            }
        }
        let state = lock(&self.shared).take();
        state.ok_or_else(ended)?.end(ending)
    }

    /// Runs `work`, which must fail together, once the ranks agree on the call and all appended rows
    /// are in the file.
    pub(crate) fn call<T>(&self, call: Call, work: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        self.call_with_readers(call, |handle, _| work(handle))
    }

    fn call_with_readers<T>(
        &self,
        call: Call,
        work: impl FnOnce(&Handle, &mut Readers) -> Result<T>,
    ) -> Result<T> {
        self.enter(call, |State { handle, appends, readers, .. }| {
            appends.finish(handle)?;
            // The appended rows may have gone no further than a snapshot.
            if call.touches_rows {
                handle.write_snapshots()?;
            }
            work(handle, readers)
        })
    }

    /// [`call`](Self::call) that leaves all rows where they wait.
    pub(crate) fn enter<T>(
        &self,
        call: Call,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.try_lock().ok_or_else(|| call.reentered())?;
        let state = state.as_mut().ok_or_else(ended)?;
        let outcome = call.agree(state.handle.ranks()).and_then(|()| {
            let _exclusive = state.handle.exclude_other_threads()?;
            state.handle.check_readable()?;
            self.guarded(|| work(state))
        });
        state.has_failed = outcome.is_err();
        outcome.map_err(|error| call.failed(error, state.handle.path()))
    }

    /// A `File` is not `Sync`, so whoever holds the lock is further up this thread's stack.
    fn try_lock(&self) -> Option<MutexGuard<'_, Option<State>>> {
        match self.shared.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// A panic that was caught would leave the other ranks waiting inside the call.
    fn guarded<T>(&self, work: impl FnOnce() -> T) -> T {
        #[cfg(feature = "parallel")]
        if self.teardown.is_some() {
            return runtime::without_unwinding(work);
        }
        work()
    }
}

fn ended() -> Error {
    error!(Mpi, "MPI has ended, and the file with it: close it before MPI is finalized")
}

/// Ends the file if nothing else has.
fn end_dropped(shared: &Shared) {
    let Some(state) = lock(shared).take() else { return };
    let after_error = state.has_failed || std::thread::panicking();
    let is_first = state.handle.ranks().rank() == 0;
    // All ranks get the same error, so one reports it.
    if let Err(error) = state.end(Ending::Drop { after_error })
        && is_first
    {
        report(error);
    }
}

impl State {
    fn end(self, ending: Ending) -> Result<Option<Arc<ClosingFile>>> {
        let Self { handle, mut appends, readers, .. } = self;
        let _exclusive = handle.exclude_other_threads()?;
        let path = handle.path().to_owned();
        if ending != Ending::Discard {
            // The handle keeps a failure of this, and reports it below.
            let _ = appends.finish(&handle);
        }
        drop((appends, readers));
        let closed = handle.close(ending);
        closed.map_err(|error| error.within(format_args!("cannot close {}", path.display())))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        #[cfg(feature = "parallel")]
        if self.teardown.is_some() {
            return runtime::abort_if_panicking();
        }
        end_dropped(&self.shared);
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.try_lock();
        let path = state.as_ref().and_then(|state| Some(state.as_ref()?.handle.path()));
        f.debug_struct("File").field("path", &path).finish_non_exhaustive()
    }
}
