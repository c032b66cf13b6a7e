//! The last steps of a new file. A thread does those that need no MPI or HDF5 call, and the program's
//! own thread does the others between them.

#![forbid(unsafe_code)]

use std::fs;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use super::disk::Disk;
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::fs::temp_file::TempFile;
use crate::sync::lock;

/// Work on a thread, and what the program's own thread must do after it.
pub(super) struct Background {
    thread: Option<JoinHandle<()>>,
    then: Box<dyn FnOnce() -> Result<Option<Self>> + Send>,
}

impl Background {
    /// `then` may be collective, and gives the next step if there is one.
    pub(super) fn start<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(T) -> Result<Option<Self>> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel();
        // If there is no thread to be had, the work must come back to this one.
        let work = Arc::new(Mutex::new(Some(move || drop(sender.send(work())))));
        let run = move || lock(&work).take().into_iter().for_each(|work| work());
        let thread = thread::Builder::new().name("h5mpi-writer".into()).spawn(run.clone());
        let then = Box::new(move || then(receiver.try_recv().expect("the work is done")));
        Self { thread: thread.inspect_err(|_| run()).ok(), then }
    }

    /// Puts a file that HDF5 has closed in storage. It gets its name once all ranks have done so.
    pub(super) fn store(ranks: ProcessGroup, disk: Disk, mut temp_file: Option<TempFile>) -> Self {
        // With no other rank to wait for, the thread gives the file its name too.
        let unshared = temp_file.take_if(|_| ranks.size() == 1);
        let store = move || {
            let stored = disk.store(&[]);
            unshared.map_or(stored.clone(), |temp_file| publish_or_discard(temp_file, stored))
        };
        Self::start(store, move |stored| {
            let stored = ranks.all_ok(stored);
            let published = temp_file.map(|file| publish_or_discard(file, stored.clone()));
            ranks.all_ok(published.unwrap_or(Ok(()))).and(stored).and(Ok(None))
        })
    }

    pub(super) fn is_running(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits for the thread, and does what follows it. Collective.
    pub(super) fn advance(self) -> Result<Option<Self>> {
        self.thread.into_iter().for_each(|thread| thread.join().expect("the work does not panic"));
        (self.then)()
    }
}

fn publish_or_discard(temp_file: TempFile, stored: Result<()>) -> Result<()> {
    if let Err(error) = stored {
        temp_file.discard();
        return Err(error.within("a write failed, so any earlier file stays as it was"));
    }
    // The system frees the storage of the earlier file at its last close, which can take long.
    let earlier = fs::File::open(temp_file.target());
    temp_file.publish()?;
    if let Ok(earlier) = earlier {
        let _ = thread::Builder::new().spawn(move || drop(earlier));
    }
    Ok(())
}
