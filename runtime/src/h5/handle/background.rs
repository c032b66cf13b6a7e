//! The last step of a new file, on a thread that makes no MPI or HDF5 call.

#![forbid(unsafe_code)]

use std::fs;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::disk::Disk;
use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::fs::temp_file::TempFile;
use crate::sync::lock;

/// A file that HDF5 has closed, on its way to storage. Its methods are collective.
pub(super) struct Background {
    ranks: ProcessGroup,
    /// Rank 0 holds it, unless there is no other rank to wait for.
    temp_file: Option<TempFile>,
    progress: Progress,
}

enum Progress {
    Running(JoinHandle<Result<()>>),
    Done(Result<()>),
}

impl Background {
    /// Not collective.
    pub(super) fn start(ranks: ProcessGroup, disk: Disk, mut temp_file: Option<TempFile>) -> Self {
        let own = temp_file.take_if(|_| ranks.size() == 1);
        let store = move || {
            let stored = disk.store(&[]);
            own.map_or(stored.clone(), |temp_file| settle(temp_file, stored))
        };
        // If there is no thread to be had, the work must come back to this one.
        let work = Arc::new(Mutex::new(Some(store)));
        let run = move || lock(&work).take().map_or(Ok(()), |store| store());
        let progress = match thread::Builder::new().name("h5mpi-writer".into()).spawn(run.clone()) {
            Ok(thread) => Progress::Running(thread),
            Err(_) => Progress::Done(run()),
        };
        Self { ranks, temp_file, progress }
    }

    pub(super) fn ranks(&self) -> &ProcessGroup {
        &self.ranks
    }

    /// Whether [`finish`](Self::finish) would not have to wait.
    pub(super) fn is_stored(&self) -> Result<bool> {
        let is_running =
            matches!(&self.progress, Progress::Running(thread) if !thread.is_finished());
        Ok(self.ranks.greatest_if_ok(Ok(()), [is_running.into()])?.1 == [0])
    }

    /// Waits until the bytes of all ranks are in storage, and gives the file its name.
    pub(super) fn finish(self) -> Result<()> {
        let stored = self.ranks.all_ok(match self.progress {
            Progress::Running(thread) => thread.join().expect("the writer does not panic"),
            Progress::Done(stored) => stored,
        });
        let settled = self.temp_file.map(|file| settle(file, stored.clone()));
        self.ranks.all_ok(settled.unwrap_or(Ok(()))).and(stored)
    }
}

fn settle(temp_file: TempFile, stored: Result<()>) -> Result<()> {
    if let Err(error) = stored {
        temp_file.discard();
        return Err(error.within("a write failed, so any earlier file stays as it was"));
    }
    // The system frees the storage of the earlier file at its last close, which can take long.
    let earlier = fs::File::open(temp_file.target());
    temp_file.publish_after(|_| Ok(()))?;
    if let Ok(earlier) = earlier {
        let _ = thread::Builder::new().spawn(move || drop(earlier));
    }
    Ok(())
}
