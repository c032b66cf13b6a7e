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
use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::teardown::Teardown;
use crate::error::{Result, ensure};
use crate::exit;
use crate::fs::OpenMode;
use crate::fs::names::resolve;
use crate::sync::lock;

/// In the order in which they began, which is the same on all ranks for those of one thread.
static FILES: Mutex<Vec<Arc<ClosingFile>>> = Mutex::new(Vec::new());

/// The methods are collective over the file's ranks.
pub(crate) struct ClosingFile {
    /// As the user gave it, and so the same on all ranks.
    path: PathBuf,
    place: Option<PathBuf>,
    thread: ThreadId,
    is_parallel: bool,
    is_first_rank: bool,
    state: Mutex<State>,
}

struct State {
    /// None once the file is complete.
    step: Option<(ProcessGroup, Background)>,
    #[cfg(feature = "parallel")]
    teardown: Option<Teardown>,
    outcome: Result<()>,
}

impl ClosingFile {
    pub(super) fn register(path: PathBuf, ranks: ProcessGroup, step: Background) -> Arc<Self> {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| exit::call_at_exit(finish_serial_files));
        #[cfg(feature = "parallel")]
        let comm = ranks.comm().map(|comm| comm.alias());
        let this = Arc::new(Self {
            place: place_of(&path),
            path,
            thread: thread::current().id(),
            is_parallel: ranks.is_parallel(),
            is_first_rank: ranks.rank() == 0,
            state: Mutex::new(State {
                step: Some((ranks, step)),
                #[cfg(feature = "parallel")]
                teardown: None,
                outcome: Ok(()),
            }),
        });
        #[cfg(feature = "parallel")]
        if let Some(comm) = comm {
            let file = this.clone();
            let at_the_end = move |_: &_| file.finish_unasked();
            lock(&this.state).teardown = Some(Teardown::new(&comm, Default::default(), at_the_end));
        }
        lock(&FILES).push(this.clone());
        this
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes the next step if no rank would have to wait, and tells whether the file is complete.
    pub(crate) fn poll(&self) -> Result<bool> {
        let mut state = lock(&self.state);
        if let Some((ranks, step)) = &state.step
            && ranks.greatest_if_ok(Ok(()), [step.is_running().into()])?.1 == [0]
        {
            self.advance(&mut state);
        }
        state.outcome.clone().and(Ok(state.step.is_none()))
    }

    /// Waits until the file is complete. Later calls give the same result.
    pub(crate) fn finish(&self) -> Result<()> {
        let mut state = lock(&self.state);
        while let Some((ranks, _)) = &state.step {
            // If this fails, the file stays in flight, and is completed when MPI ends.
            ranks.agree("the call", &"a call to wait for a checkpoint", Ok(()))?;
            self.advance(&mut state);
        }
        state.outcome.clone()
    }

    fn advance(&self, state: &mut State) {
        let Some((ranks, step)) = state.step.take() else { return };
        let place = format!("cannot complete {} in the background", self.path.display());
        match step.advance() {
            Ok(Some(next)) => return state.step = Some((ranks, next)),
            Ok(None) => {}
            Err(error) => state.outcome = Err(error.within(place)),
        }
        #[cfg(feature = "parallel")]
        if let Some(teardown) = state.teardown.take() {
            teardown.cancel();
        }
        lock(&FILES).retain(|file| !std::ptr::eq(&**file, self));
    }

    /// No call is left to return an error, so it makes the process fail.
    fn finish_unasked(&self) {
        // All ranks get the same error, so one reports it.
        if let Err(error) = self.finish()
            && self.is_first_rank
        {
            exit::fail_at_exit(error.to_string());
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
            let own = state.step.as_ref().and_then(|(ranks, _)| ranks.comm());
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
    access: OpenMode,
    begins_next: bool,
) -> Result<()> {
    let files = lock(&FILES).clone();
    let (earlier, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.precedes(ranks, path, begins_next));
    earlier.iter().map(|file| file.finish()).fold(Ok(()), Result::and)?;
    ensure!(
        access == OpenMode::Read || !others.iter().any(|file| file.is_for(path)),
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
    for file in files.iter().filter(|file| !file.is_parallel) {
        file.finish_unasked();
    }
}
