//! [`File`]: opening, the frame around every call, and closing.

mod attributes;
mod blocks;
mod grids;
pub(crate) mod options;
pub(crate) mod read;
mod write;

use std::cell::Cell;
use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

#[cfg(feature = "parallel")]
use mpi::traits::Communicator;

use super::handle::Handle;
use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::{runtime, teardown::Teardown};
use crate::error::{Error, Result, error};
use crate::h5::file::options::{Access, FileOptions};
use crate::h5::table::append::Appends;
use crate::h5::table::reader::Readers;
use crate::layout::Layout;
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
    /// Drops a parallel file when this is dropped, or before MPI ends if that comes first.
    #[cfg(feature = "parallel")]
    ending: Option<Teardown>,
    shared: Arc<Shared>,
    raw: hdf5::File,
    /// Whether [`hdf5`](Self::hdf5) was called. The `Cell` also keeps this from being `Sync`:
    /// collective calls from two threads would interleave differently on each rank.
    is_exposed: Cell<bool>,
}

/// Empty once the file is closed. A panic leaves it whole: the only code of the user's that runs
/// during a call is a field's default, before a read.
struct Shared(Mutex<Option<State>>);

pub(crate) struct State {
    pub(crate) handle: Handle,
    pub(crate) appends: Appends,
    pub(crate) readers: Readers,
}

/// A call, as the ranks compare it and as its errors name it.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    verb: &'a str,
    name: &'a str,
    detail: &'a dyn Display,
    layout: Option<&'a Layout>,
}

impl<'a> Call<'a> {
    /// Its errors begin "cannot `verb` `name` in the file".
    pub(crate) fn new(verb: &'a str, name: &'a str) -> Self {
        Self { verb, name, detail: &"", layout: None }
    }

    /// With records of this type.
    pub(crate) fn of(self, layout: &'a Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// With other arguments that must be the same on all ranks, one a line.
    pub(crate) fn with(self, detail: &'a dyn Display) -> Self {
        Self { detail, ..self }
    }

    /// The same for two calls whose text is the same.
    #[cfg(feature = "parallel")]
    pub(crate) fn digest(self) -> u64 {
        let schema = self.layout.map_or(0, Layout::schema_fingerprint);
        schema ^ crate::layout::digest(&Self { layout: None, ..self }.to_string())
    }
}

impl Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, name, detail, layout } = self;
        let schema = layout.map(Layout::schema_lines).unwrap_or_default();
        write!(f, "a call to {verb} {name:?}\n{schema}{detail}")
    }
}

impl File {
    /// Begins a new file. It is written under a temporary name, and only [`close`](Self::close)
    /// puts it in the place of any earlier file at `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create(path)
    }

    /// Opens a file for reading.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Opens a file to read it and to change it in place.
    pub fn open_rw(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw(path)
    }

    /// [`create`](Self::create) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn create_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create_parallel(comm, path)
    }

    /// [`open`](Self::open) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn open_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_parallel(comm, path)
    }

    /// [`open_rw`](Self::open_rw) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn open_rw_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw_parallel(comm, path)
    }

    /// Settings to open a file with.
    pub fn options() -> FileOptions {
        FileOptions::default()
    }

    pub(crate) fn new(
        ranks: ProcessGroup,
        path: &Path,
        access: Access,
        options: &FileOptions,
    ) -> Result<Self> {
        let handle = Handle::open(ranks, path, access, options)?;
        let raw = handle.raw().clone();
        #[cfg(feature = "parallel")]
        let comm = handle.ranks().comm().map(|comm| comm.alias());
        let shared = Arc::new(Shared(Mutex::new(Some(State {
            handle,
            appends: Appends::default(),
            readers: Readers::default(),
        }))));
        Ok(Self {
            #[cfg(feature = "parallel")]
            ending: comm.map(|comm| {
                runtime::end_before_mpi_io();
                let shared = Arc::clone(&shared);
                let patience = std::time::Duration::from_millis(if access == Access::Read {
                    10
                } else {
                    2000
                });
                Teardown::new(&comm, patience, move |_| shared.abandon())
            }),
            shared,
            raw,
            is_exposed: Cell::new(false),
        })
    }

    /// The file beneath, for all that the `hdf5` crate can do. Do not use it, or objects opened
    /// through it, once this is closed.
    ///
    /// This call is not collective. So on a parallel file, [`flush`](Self::flush) before you read,
    /// move or delete a table that has been appended to.
    pub fn hdf5(&self) -> &hdf5::File {
        self.is_exposed.set(true);
        if let Some(Some(State { handle, appends, .. })) = self.shared.try_lock().as_deref_mut()
            && !handle.ranks().is_parallel()
        {
            // The handle keeps a failure of this, and the next write or `close` reports it.
            let _ = appends.finish(handle);
        }
        &self.raw
    }

    /// Puts all that was written and appended so far into storage, where it survives a crash.
    ///
    /// A file from [`create`](Self::create) still has its temporary name.
    pub fn flush(&self) -> Result<()> {
        self.call(Call::new("flush", "/"), |handle| {
            handle.check_writable()?;
            handle.flush()
        })
    }

    /// Flushes the file to storage and closes it. A file from [`create`](Self::create) now gets its
    /// name, unless a write to it has failed. When this returns, any rank can open the file.
    ///
    /// A new file that is dropped instead keeps its temporary name, and a line on standard error
    /// says so.
    #[cfg_attr(not(feature = "parallel"), expect(unused_mut))]
    pub fn close(mut self) -> Result<()> {
        #[cfg(feature = "parallel")]
        if self.ending.is_some() {
            runtime::ready()?;
            // If another rank has dropped the file, this fails and the teardown closes it.
            self.enter(Call::new("close", "/"), |_| Ok(()))?;
            self.ending.take().into_iter().for_each(Teardown::cancel);
        }
        self.shared.end(true)
    }

    /// Runs `work`, which must fail together, once the ranks agree on the call and all appended rows
    /// are in the file.
    pub(crate) fn call<T>(&self, call: Call, work: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        self.enter(call, |State { handle, appends, .. }| {
            appends.finish(handle)?;
            work(handle)
        })
    }

    pub(crate) fn enter<T>(
        &self,
        call: Call,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.shared.try_lock().ok_or_else(|| reentered(call))?;
        let state = state.as_mut().ok_or_else(ended)?;
        let checked = call.layout.map_or(Ok(()), Layout::require_data);
        let agreed = state.handle.ranks().agree_on_call(call, checked);
        let outcome = agreed.and_then(|()| self.guarded(|| work(state)));
        outcome.map_err(|error| in_call(error, call, &state.handle))
    }

    /// A panic that was caught would leave the other ranks waiting inside the call.
    fn guarded<T>(&self, work: impl FnOnce() -> T) -> T {
        #[cfg(feature = "parallel")]
        if self.ending.is_some() {
            return runtime::without_unwinding(work);
        }
        work()
    }
}

#[cold]
fn in_call(error: Error, Call { verb, name, .. }: Call, handle: &Handle) -> Error {
    error.within(format_args!("cannot {verb} `{name}` in {}", handle.path().display()))
}

#[cold]
fn reentered(Call { verb, name, .. }: Call) -> Error {
    error!(Input, "cannot {verb} `{name}` within another call on the file, such as from a default")
}

fn ended() -> Error {
    error!(Mpi, "MPI has ended, and the file with it: close it before the `Universe` is dropped")
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        lock(&self.0)
    }

    /// A `File` is not `Sync`, so whoever holds the lock is further up this thread's stack.
    fn try_lock(&self) -> Option<MutexGuard<'_, Option<State>>> {
        match self.0.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn end(&self, closed: bool) -> Result<()> {
        let State { handle, mut appends, readers } = self.lock().take().ok_or_else(ended)?;
        drop(readers);
        let (ranks, path) = (handle.ranks(), handle.path().to_owned());
        let is_closed = ranks.greatest((!closed).into())? == 0;
        let is_draft = handle.access() == Access::Create;
        // The handle keeps a failure of this, and reports it below.
        let _ = appends.finish(&handle);
        let outcome =
            handle.close(is_closed).and_then(|()| match closed && !is_closed && is_draft {
                true => Err(error!(Input, "another rank dropped it, so any earlier file stays")),
                false => Ok(()),
            });
        outcome.map_err(|error| error.within(format_args!("cannot close {}", path.display())))
    }

    fn abandon(&self) {
        let rank = self.lock().as_ref().map(|state| state.handle.ranks().rank());
        // All ranks get the same error, so one reports it.
        if let Some(rank) = rank
            && let Err(error) = self.end(false)
            && rank == 0
        {
            let _ = std::io::stderr().write_all(format!("h5mpi: {error}\n").as_bytes());
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        #[cfg(feature = "parallel")]
        if self.ending.is_some() {
            return runtime::abort_if_panicking();
        }
        self.shared.abandon();
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.shared.try_lock();
        let path = state.as_ref().and_then(|state| Some(state.as_ref()?.handle.path()));
        f.debug_struct("File").field("path", &path).finish_non_exhaustive()
    }
}
