//! The files that this process is closing in the background.
//!
//! They are listed here and not owned by the user's handle, so that dropping that involves no other
//! rank. Whatever the program does with it, a file is complete before the next one begins, before it
//! is opened, and before the process ends.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::thread::{self, ThreadId};

use super::background::Background;
use super::open::Access;
use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::teardown::Teardown;
use crate::error::{Result, ensure};
use crate::exit::{self, Unfinished};
use crate::fs::names::resolve;
use crate::sync::lock;

/// In the order in which they began, which is the same on all ranks for those of one thread.
static FILES: Mutex<Vec<Arc<InFlight>>> = Mutex::new(Vec::new());

/// The methods are collective over the file's ranks.
pub(crate) struct InFlight {
    /// As the user gave it, and so the same on all ranks.
    path: PathBuf,
    place: Option<PathBuf>,
    thread: ThreadId,
    is_parallel: bool,
    state: Mutex<State>,
}

struct State {
    background: Option<Background>,
    #[cfg(feature = "parallel")]
    teardown: Option<Teardown>,
    outcome: Result<()>,
}

impl InFlight {
    pub(super) fn register(path: PathBuf, background: Background) -> Arc<Self> {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| exit::call_at_exit(finish_serial_files));
        #[cfg(feature = "parallel")]
        let comm = background.ranks().comm().map(|comm| comm.alias());
        let this = Arc::new(Self {
            place: place_of(&path),
            path,
            thread: thread::current().id(),
            is_parallel: background.ranks().is_parallel(),
            state: Mutex::new(State {
                background: Some(background),
                #[cfg(feature = "parallel")]
                teardown: None,
                outcome: Ok(()),
            }),
        });
        #[cfg(feature = "parallel")]
        if let Some(comm) = comm {
            let (file, is_first) = (this.clone(), comm.rank() == 0);
            let at_the_end = move |_: &_| file.finish_unasked(is_first);
            lock(&this.state).teardown = Some(Teardown::new(&comm, Default::default(), at_the_end));
        }
        lock(&FILES).push(this.clone());
        this
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// [`finish`](Self::finish) if that needs no wait, and tells whether the file is complete.
    pub(crate) fn poll(&self) -> Result<bool> {
        let is_stored =
            lock(&self.state).background.as_ref().map_or(Ok(true), Background::is_stored);
        if is_stored? { self.finish().map(|()| true) } else { Ok(false) }
    }

    /// Waits until the file is complete. Later calls give the same result.
    pub(crate) fn finish(&self) -> Result<()> {
        let mut state = lock(&self.state);
        if let Some(background) = &state.background {
            // If this fails, the file stays in flight, and is completed when MPI ends.
            background.ranks().agree("the call", &"a call to wait for a checkpoint", Ok(()))?;
        }
        #[cfg(feature = "parallel")]
        state.teardown.take().into_iter().for_each(Teardown::cancel);
        if let Some(background) = state.background.take() {
            let place = format!("cannot complete {} in the background", self.path.display());
            state.outcome = background.finish().map_err(|error| error.within(place));
            lock(&FILES).retain(|file| !std::ptr::eq(&**file, self));
        }
        state.outcome.clone()
    }

    /// No call is left to return an error, so it makes the process fail.
    fn finish_unasked(&self, reports: bool) {
        if let (Err(error), true) = (self.finish(), reports) {
            Unfinished::new(error.to_string());
        }
    }

    fn is_for(&self, path: &Path) -> bool {
        self.place.is_some() && self.place == place_of(path)
    }

    /// Whether it must be complete before this thread and `ranks` open `path`.
    fn precedes(&self, ranks: &ProcessGroup, path: &Path, begins_next: bool) -> bool {
        let is_own = self.thread == thread::current().id();
        if !self.is_parallel {
            return is_own && begins_next && !ranks.is_parallel() || self.is_for(path);
        }
        #[cfg(feature = "parallel")]
        // All ranks must decide alike, and only the spelling of a path is the same on all.
        if is_own && (begins_next || self.path.file_name() == path.file_name()) {
            let state = lock(&self.state);
            let own = state.background.as_ref().and_then(|background| background.ranks().comm());
            return own.zip(ranks.comm()).is_some_and(|(own, other)| own.has_ranks_of(other));
        }
        false
    }
}

/// Completes the file that is in flight for `path`. If `ranks` begin the next file in the background,
/// it completes all of theirs. Collective, but only the errors of parallel files are agreed on.
pub(super) fn finish_earlier(
    ranks: &ProcessGroup,
    path: &Path,
    access: Access,
    begins_next: bool,
) -> Result<()> {
    let files = lock(&FILES).clone();
    let (earlier, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.precedes(ranks, path, begins_next));
    earlier.iter().map(|file| file.finish()).fold(Ok(()), Result::and)?;
    ensure!(
        access == Access::Read || !others.iter().any(|file| file.is_for(path)),
        Locked,
        "a checkpoint in flight would replace what is written to {}: `wait` for it first",
        path.display()
    );
    Ok(())
}

/// One spelling for all paths that lead to the same name, which need not exist.
fn place_of(path: &Path) -> Option<PathBuf> {
    let path = resolve(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Parallel files are completed as MPI ends.
fn finish_serial_files(_status: i32) {
    let files = lock(&FILES).clone();
    files.iter().filter(|file| !file.is_parallel).for_each(|file| file.finish_unasked(true));
}
