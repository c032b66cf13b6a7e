//! An open file: who holds it, whether all has gone well, and how it ends.

pub(crate) mod disk;
pub(crate) mod superblock;

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::fs;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use hdf5_sys::h5f::{
    H5F_ACC_RDONLY, H5F_OBJ_ALL, H5F_OBJ_FILE, H5F_OBJ_LOCAL, H5Fclose, H5Fget_file_image,
    H5Fget_intent, H5Fget_obj_ids,
};
use hdf5_sys::h5i::H5Idec_ref;

use crate::comm::group::ProcessGroup;
use crate::error::{Error, Result, ensure};
use crate::fs::system::{check_size_limit, identity};
use crate::fs::temp_file::TempFile;
use crate::h5::file::options::{Access, FileOptions};
use crate::h5::handle::disk::Disk;
use crate::h5::sys::call::h5call;
use crate::sync::lock;

/// Room for the metadata that comes with any change.
const METADATA_BYTES: usize = 64 << 10;

/// Every method that returns a `Result` is collective and fails together, unless it says otherwise.
pub(crate) struct Handle {
    /// Closed by [`close`](Self::close), and by nothing else.
    raw: ManuallyDrop<hdf5::File>,
    ranks: ProcessGroup,
    path: PathBuf,
    access: Access,
    alignment: usize,
    /// The bytes before HDF5's own, in a file that is changed.
    user_block: u64,
    disk: Disk,
    /// Rank 0 holds it.
    draft: Option<TempFile>,
    /// Nothing in it is worth keeping if a write fails: it is a draft that was never flushed.
    is_disposable: Cell<bool>,
    /// The first write that was accepted and then failed. It is the same on all ranks.
    failure: OnceCell<Error>,
    /// HDF5 must not be called to flush: it holds half a change, or its ranks may be out of step.
    is_stuck: Cell<bool>,
}

impl Handle {
    pub(crate) fn open(
        ranks: ProcessGroup,
        path: &Path,
        access: Access,
        options: &FileOptions,
    ) -> Result<Self> {
        let verb = match access {
            Access::Read => "open",
            Access::Change => "change",
            Access::Create => "create",
        };
        let text = format!("a call to {verb} {path:?}\n{}", options.lines());
        let check = || {
            let stuck = stuck_files();
            ensure!(
                access == Access::Create
                    || stuck.is_empty()
                    || identity(path).is_none_or(|file| !stuck.contains(&file)),
                Hdf5,
                "cannot {verb} {}: HDF5 has held it since a write failed; it is as it was last \
                 flushed, and opens once this process has ended",
                path.display()
            );
            Ok(())
        };
        ranks.agree("the file", &text, check())?;
        let draft = match access {
            Access::Create => ranks.on_first(|| TempFile::begin(path))?,
            _ => None,
        };
        let open = || {
            // The ranks may have different working directories, and each may change its own.
            let place = draft.as_ref().map_or(path, TempFile::path);
            let place = std::path::absolute(place).unwrap_or_else(|_| place.into());
            let place = ranks.broadcast(place.into_os_string().into_encoded_bytes())?;
            // SAFETY: the bytes are those of an `OsString` in this job.
            let place = PathBuf::from(unsafe { OsString::from_encoded_bytes_unchecked(place) });
            Ok::<_, Error>((options.open_raw(&ranks, &place, access)?, place))
        };
        match open() {
            Ok((raw, place)) => Ok(Self {
                user_block: if access == Access::Change { raw.userblock() } else { 0 },
                raw: ManuallyDrop::new(raw),
                disk: Disk::new(place, access == Access::Change && ranks.rank() == 0),
                ranks,
                path: path.into(),
                access,
                alignment: options.alignment,
                draft,
                is_disposable: Cell::new(access == Access::Create),
                failure: OnceCell::new(),
                is_stuck: Cell::new(false),
            }),
            Err(error) => {
                draft.into_iter().for_each(TempFile::discard);
                Err(error.within(format_args!("cannot {verb} {}", path.display())))
            }
        }
    }

    pub(crate) fn raw(&self) -> &hdf5::File {
        &self.raw
    }

    pub(crate) fn ranks(&self) -> &ProcessGroup {
        &self.ranks
    }

    /// The path as the user gave it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn access(&self) -> Access {
        self.access
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.disk
    }

    /// Whether HDF5's view of the file stays as it is. It shares that of a serial file with a writer
    /// in this process that came first, and refuses one that comes later.
    pub(crate) fn has_no_writer(&self) -> bool {
        let mut intent = 0;
        // SAFETY: the id is that of a file, and there is a place for the answer.
        unsafe { h5call!(H5Fget_intent(self.raw.id(), &mut intent)) }.is_ok()
            && intent == H5F_ACC_RDONLY
    }

    /// An error unless the file may be changed. It needs no message to be the same on all ranks.
    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(
            self.access != Access::Read,
            Input,
            "the file is open for reading only: use `open_rw{}` to change it",
            if self.ranks.is_parallel() { "_parallel" } else { "" }
        );
        match self.failure.get() {
            Some(failure) => Err(failure.clone().within("an earlier write failed")),
            None => Ok(()),
        }
    }

    /// Records that data is lost: nothing more is written, and a draft replaces no file.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error.clone());
        error
    }

    /// Fails together on what HDF5 said when it was asked to change the file.
    pub(crate) fn changed<T>(&self, local: Result<T>) -> Result<T> {
        self.ranks.all_ok(local).map_err(|error| {
            self.is_stuck.set(self.is_stuck.get() || self.ranks.size() > 1);
            self.fail(error)
        })
    }

    /// Takes back a change that failed, if HDF5 can still be called. The failure is what counts.
    pub(crate) fn undo(&self, undo: impl FnOnce() -> hdf5::Result<()>) {
        if !self.is_stuck.get() && self.changed(undo().map_err(Error::from)).is_err() {
            self.is_stuck.set(true);
        }
    }

    /// Where the space that HDF5 has handed out ends. `H5Fget_filesize` would fail on a parallel
    /// file that has been written to since it was flushed. Not collective.
    pub(crate) fn end(&self) -> Result<u64> {
        // SAFETY: the id is that of a file, and without a buffer the call only gives the length.
        let len = unsafe { h5call!(H5Fget_file_image(self.raw.id(), std::ptr::null_mut(), 0)) }?;
        Ok(self.user_block + len as u64)
    }

    /// Makes sure of room for `pieces` more datasets or chunks of `bytes` in all. A full disk must
    /// show here: HDF5 cannot close a file that it cannot write, and MPI-IO may hang on it.
    pub(crate) fn reserve(&self, bytes: usize, pieces: usize) -> Result<()> {
        let gaps = pieces.saturating_mul(self.alignment).min(bytes);
        let more = [gaps, pieces.saturating_mul(128), METADATA_BYTES]
            .into_iter()
            .fold(bytes, usize::saturating_add);
        // One process needs none for a disposable file, which `close` can empty to make room.
        let reserves =
            self.ranks.rank() == 0 && (self.ranks.is_parallel() || !self.is_disposable.get());
        let no_room = |error| Error::from(error).within(format_args!("no room for {more} bytes"));
        let local = self.end().and_then(|end| {
            let len = end.saturating_add(more as u64);
            check_size_limit(len)
                .and_then(|()| if reserves { self.disk.reserve(len) } else { Ok(()) })
                .map_err(no_room)
        });
        self.ranks.all_ok(local).map_err(|error| self.fail(error))
    }

    /// Has HDF5 write its metadata, after which the file survives the end of the process.
    fn write_metadata(&self) -> Result<()> {
        self.changed(self.raw.flush().map_err(Error::from))?;
        // HDF5 may have cut the file to size, which drops what was reserved past its end.
        self.changed(self.disk.release().map_err(Error::from))
    }

    /// Makes the file survive a loss of power: first the rows, then what points to them.
    pub(crate) fn flush(&self) -> Result<()> {
        self.changed(match self.ranks.rank() {
            0 => self.end().and_then(|end| Ok(self.disk.sync_with_span(self.user_block, end)?)),
            _ => self.disk.sync().map_err(Error::from),
        })?;
        self.write_metadata()?;
        self.is_disposable.set(false);
        // Parallel HDF5 syncs as it flushes.
        if self.ranks.is_parallel() { Ok(()) } else { self.changed(Ok(self.disk.sync()?)) }
    }

    /// Closes the file, and puts a draft in its place if `publish` is true on all ranks.
    pub(crate) fn close(mut self, publish: bool) -> Result<()> {
        let free_storage = |this: &Self| {
            if this.draft.is_some() && this.is_disposable.get() && this.failure.get().is_some() {
                let _ = fs::File::create(this.disk.path());
            }
        };
        if !self.ranks.is_parallel() {
            free_storage(&self);
        }
        if !self.close_hdf5() {
            free_storage(&self);
            if self.access == Access::Change {
                stuck_files().extend(identity(self.disk.path()));
            }
        }
        let draft = self.draft.take();
        if let Some(failure) = self.failure.take() {
            draft.filter(|_| self.is_disposable.get()).into_iter().for_each(TempFile::discard);
            let outcome = match self.access {
                Access::Create => "a write failed, so any earlier file stays as it was",
                _ => "a write failed",
            };
            return self.ranks.all_ok(Ok(())).and(Err(failure.within(outcome)));
        }
        match draft {
            Some(draft) if publish => self.ranks.all_ok(match self.ranks.is_parallel() {
                true => draft.publish_after(|_| self.disk.sync_if_resized()),
                false => draft.publish(),
            }),
            _ => self.ranks.all_ok(Ok(())),
        }
    }

    /// Whether HDF5 closed the file. After a close that fails, it crashes on the half-freed file,
    /// so one that cannot be flushed stays open for good.
    fn close_hdf5(&self) -> bool {
        let flush = || match self.access {
            Access::Read => Ok(()),
            _ if self.is_disposable.get() => self.write_metadata(),
            _ => self.flush(),
        };
        // Clones of the `hdf5::File` share its id, and may keep only a serial reader open.
        let lingers = self.access == Access::Read && !self.ranks.is_parallel();
        let close = || {
            if self.access == Access::Change {
                self.close_objects()?;
            }
            let count = if lingers { 1 } else { self.raw.refcount() };
            // SAFETY: the id is counted so often, and an id that is closed is never reused.
            (0..count).try_for_each(|_| unsafe { h5call!(H5Fclose(self.raw.id())) }.map(drop))
        };
        !self.is_stuck.get() && flush().is_ok() && self.changed(hdf5::sync::sync(close)).is_ok()
    }

    /// Closes what the user opened through this file, which would keep it open and locked.
    fn close_objects(&self) -> Result<()> {
        let kinds = H5F_OBJ_ALL & !H5F_OBJ_FILE | H5F_OBJ_LOCAL;
        let mut id = 0;
        // SAFETY: there is room for one id, and the `hdf5` crate leaves a closed one alone.
        unsafe {
            while h5call!(H5Fget_obj_ids(self.raw.id(), kinds, 1, &mut id))? > 0 {
                h5call!(H5Idec_ref(id))?;
            }
        }
        Ok(())
    }
}

/// The files that could not be closed. HDF5 would share its half-changed view of one with whoever
/// opens it again.
fn stuck_files() -> MutexGuard<'static, Vec<(u64, u64)>> {
    static FILES: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());
    lock(&FILES)
}
