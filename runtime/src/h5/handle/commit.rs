//! Flushing and closing a file: what is committed, what is rolled back, and what becomes of a new one.

use std::ops::Range;
use std::sync::Arc;

use hdf5_sys::h5f::H5Fclose;

use super::Handle;
use super::background::Background;
use super::in_flight::ClosingFile;
use crate::comm::group::ProcessGroup;
use crate::error::{Error, Result, ensure};
use crate::fs::OpenMode;
use crate::h5::sys::call::h5call;
use crate::h5::sys::driver::Driver;
use crate::sync::lock;

/// How a file ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Close,
    /// As `Close`, but a new file gives way to one that has taken its name meanwhile.
    CloseUnlessTaken,
    /// As `Close`, but a thread stores a new file that was never flushed.
    Background,
    Discard,
    /// A new file keeps its temporary name, and the process fails unless the user has seen an error.
    Drop {
        after_error: bool,
    },
}

impl Handle {
    /// Makes all changes so far survive a kill or a loss of power, at once.
    pub(crate) fn flush(&self) -> Result<()> {
        // The caller has had the snapshots written.
        self.chunk_queue.take();
        self.disk().begin_flush();
        let flushed = self.raw.flush().map_err(Error::from);
        let free = self.changed(flushed.and_then(|()| self.free_space()))?;
        if let Some(temp_file) = &self.held.temp_file {
            temp_file.protect();
        }
        self.commit(&free)?;
        self.has_commit.set(true);
        Ok(())
    }

    /// Puts what HDF5 has flushed in storage.
    fn commit(&self, free: &[Range<u64>]) -> Result<()> {
        let store = || {
            self.held.check_lock()?;
            self.disk().store(free);
            Ok(())
        };
        if !self.has_commit.get() {
            // With no earlier state to go back to, the order does not matter.
            return self.stored(store());
        }
        let is_first = self.ranks.rank() == 0;
        self.stored(if is_first { Ok(()) } else { store() })?;
        self.stored(if is_first { store() } else { Ok(()) })
    }

    /// `ending` must be of the same kind on all ranks.
    pub(crate) fn close(self, ending: Ending) -> Result<Option<Arc<ClosingFile>>> {
        if self.access == OpenMode::Read {
            return self.ranks.all_ok(self.close_hdf5()).map(|()| None);
        }
        let (path, ranks) = (self.path.clone(), self.ranks.alias());
        let is_wanted = ending != Ending::Discard && self.failure.get().is_none();
        let step = match self.take_chunks().filter(|_| is_wanted) {
            // HDF5 must be told how long the chunks are, so it keeps the file until they are encoded.
            Some((datasets, chunks)) if ending == Ending::Background => {
                let then = move |encoded| {
                    let _exclusive = self.exclude_other_threads()?;
                    // The handle keeps a failure of this, and reports it as it ends.
                    let _ = self.allocate_chunks(datasets, encoded);
                    self.end(ending)
                };
                Some(Background::start(|| chunks.encode(), then))
            }
            Some((datasets, chunks)) => {
                let _ = self.allocate_chunks(datasets, chunks.encode());
                self.end(ending)?
            }
            None => self.end(ending)?,
        };
        Ok(step.map(|step| ClosingFile::register(path, ranks, step)))
    }

    /// Has HDF5 close a file that is written, and puts it in storage or begins to.
    fn end(mut self, ending: Ending) -> Result<Option<Background>> {
        let is_kept = self.has_commit.get() || self.failure.get().is_none();
        if ending == Ending::Discard || !is_kept {
            self.is_torn.set(true);
            self.disk().abandon();
        }
        // The handle keeps any failure. A file whose ranks are out of step stays open for good.
        if !self.is_out_of_step.get() {
            self.disk().begin_flush();
            let _ = self.changed(self.close_hdf5()).map_err(|error| self.fail_torn(error));
        }
        if ending != Ending::Background || self.is_torn.get() || self.has_commit.get() {
            return self.commit_and_release(ending).map(|()| None);
        }
        if self.ranks.size() == 1 {
            // With no other rank to wait for, the thread needs no MPI to give the file its name too.
            let ranks = std::mem::replace(&mut self.ranks, ProcessGroup::Alone);
            let then = move |outcome| ranks.all_ok(outcome).map(|()| None);
            return Ok(Some(Background::start(move || self.commit_and_release(ending), then)));
        }
        let disk = self.disk.clone();
        let then = move |()| {
            // The file gets its name only if the threads of all ranks have stored it.
            let _ = self.stored(Ok(()));
            self.release(ending).map(|()| None)
        };
        Ok(Some(Background::start(move || lock(&disk).store(&[]), then)))
    }

    fn commit_and_release(self, ending: Ending) -> Result<()> {
        if !self.is_torn.get() {
            // A failure leaves the file torn, and the handle keeps it.
            let _ = self.commit(&[]);
        }
        self.release(ending)
    }

    /// Rolls back a file that is torn, gives up the lock, and reports any failure that the handle keeps.
    fn release(mut self, ending: Ending) -> Result<()> {
        let mut rolled_back = Ok(());
        if self.is_torn.get() && self.held.check_lock().is_ok() {
            // If this fails, the journal stays, and the next open tries again.
            rolled_back = self.disk().roll_back().map_err(Error::from);
        }
        self.held.lock = None;
        let outcome = self.settle(ending);
        self.ranks.all_ok(outcome.and(rolled_back))
    }

    /// Renames, keeps or removes a new file, and tells how the file has ended. Not collective.
    fn settle(&mut self, ending: Ending) -> Result<()> {
        let failure = self.failure.take().filter(|_| ending != Ending::Discard);
        if let Some(temp_file) = self.held.temp_file.take() {
            match (ending, &failure) {
                (Ending::Discard, _) => temp_file.discard(),
                (_, Some(_)) if !self.has_commit.get() => temp_file.discard(),
                (_, Some(_)) | (Ending::Drop { after_error: true }, _) => temp_file.keep(),
                (Ending::Drop { .. }, _) => drop(temp_file),
                (Ending::Close, _) => temp_file.publish()?,
                (Ending::Background, _) => temp_file.publish_without_waiting()?,
                (Ending::CloseUnlessTaken, _) => temp_file.publish_unless_taken()?,
            }
        }
        let outcome = match self.access {
            OpenMode::Create => "a write failed, so any earlier file stays as it was",
            _ if self.is_torn.get() => "a write failed, so it is as it was last flushed",
            _ => "a write failed",
        };
        failure.map_or(Ok(()), |failure| Err(failure.within(outcome)))
    }

    /// Not collective, except within HDF5.
    fn close_hdf5(&self) -> Result<()> {
        // Clones of the `hdf5::File` share its id, and may keep only a serial reader open.
        let lingers = self.access == OpenMode::Read && !self.ranks.is_parallel();
        hdf5::sync::sync(|| {
            let count = if lingers { 1 } else { self.raw.refcount() };
            // SAFETY: the id is counted so often, and an id that is closed is never reused.
            (0..count).try_for_each(|_| unsafe { h5call!(H5Fclose(self.raw.id())) }.map(drop))
        })?;
        ensure!(
            self.access == OpenMode::Read
                || self.held.driver.as_ref().is_none_or(Driver::is_closed),
            Input,
            "it was reopened through `hdf5()`, and is still held"
        );
        Ok(())
    }
}
