//! The last steps of a new file. A thread does those that need no MPI or HDF5 call, and the program's
//! own thread does the others between them.

#![forbid(unsafe_code)]

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::Result;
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
        let run = move || {
            if let Some(work) = lock(&work).take() {
                work();
            }
        };
        let thread = thread::Builder::new().name("h5mpi-writer".into()).spawn(run.clone());
        let then = Box::new(move || then(receiver.try_recv().expect("the work is done")));
        Self { thread: thread.inspect_err(|_| run()).ok(), then }
    }

    pub(super) fn is_running(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits for the thread, and does what follows it. Collective.
    pub(super) fn advance(self) -> Result<Option<Self>> {
        if let Some(thread) = self.thread {
            thread.join().expect("the work does not panic");
        }
        (self.then)()
    }
}
