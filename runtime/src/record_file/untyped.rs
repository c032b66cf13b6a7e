//! A record file with no type: opening, adding, reading and closing, with all ranks in step.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::appender::{Appender, readable_len};
use super::handle::Handle;
use super::settings::{Settings, count_records};
use crate::comm::communicator::Comm;
use crate::comm::info::Hints;
use crate::comm::io::restripe;
use crate::comm::scalar::Share;
use crate::error::{Error, Result, ensure, error};
use crate::fs::OpenMode;
use crate::fs::leftovers;
use crate::fs::names::leads_to;
use crate::fs::temp_file::TempFile;
use crate::layout::Layout;
use crate::records::{Conversion, Destination, Records, RecordsMut};
use crate::split::{check_rows, even_part};
use crate::staging::{Pack, Unpack};

pub(super) struct UntypedFile {
    pub(super) handle: Handle,
    pub(super) comm: Comm,
    pub(super) pack: Conversion,
    pub(super) unpack: Conversion,
    pub(super) path: PathBuf,
    access: OpenMode,
    /// On rank 0, for a new file.
    temp_file: Option<TempFile>,
    /// On rank 0, for a file that grows in place.
    appender: Option<Appender>,
    len: Cell<usize>,
    /// So many records are known to be in storage.
    flushed: Cell<usize>,
    /// The first write that failed.
    failure: Cell<Option<Error>>,
}

impl UntypedFile {
    pub(super) fn open(
        comm: Comm,
        path: &Path,
        access: OpenMode,
        settings: &Settings,
        layout: &'static Layout,
    ) -> Result<Self> {
        let conversions = settings.format(layout).and_then(|stored| {
            let pack = Conversion::pack(layout, Conversion::ALL, &stored)?;
            Ok((pack, Conversion::unpack(&stored, layout)?))
        });
        let text = format!("the path {path:?}\n{access:?} access\n{}", settings.lines(layout));
        let (pack, unpack) = comm.agree("the record file", &text, conversions)?;

        let is_first_for = |wanted| access == wanted && comm.rank() == 0;
        let temp_file = is_first_for(OpenMode::Create).then(|| TempFile::begin(path)).transpose();
        let (mut temp_file, size) = (comm.all_ok(temp_file)?, pack.target().size());
        let open = || {
            if access == OpenMode::Create {
                return Ok((open_new(&comm, temp_file.as_ref(), &settings.hints, size)?, None, 0));
            }
            let appender = is_first_for(OpenMode::Change).then(|| Appender::open(path)).transpose();
            let (appender, writable) = (comm.all_ok(appender)?, access == OpenMode::Change);
            let handle = Handle::open(&comm, path, writable, &settings.hints, size)?;
            let len = count_records(agree_on_len(&comm, path, &handle)?, size, layout)?;
            Ok((handle, appender, len))
        };
        let (handle, appender, len) = open().map_err(|error| {
            if let Some(temp_file) = temp_file.take() {
                temp_file.discard();
            }
            leftovers::mention(error, path).within(format_args!("cannot open {}", path.display()))
        })?;
        let (path, len, flushed, failure) = (path.into(), len.into(), len.into(), None.into());
        Ok(Self {
            handle,
            comm,
            pack,
            unpack,
            path,
            access,
            temp_file,
            appender,
            len,
            flushed,
            failure,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    /// Runs `body` if all ranks are in the same call, and says in an error what could not be done.
    pub(super) fn call<R>(
        &self,
        verb: &str,
        call: &str,
        body: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        (self.comm.agree("the call", call, Ok(())).and_then(|()| body()))
            .map_err(|error| error.within(format_args!("cannot {verb} {}", self.path.display())))
    }

    pub(super) fn even_share(&self) -> Range<usize> {
        even_part(self.len(), self.comm.size() as usize, self.comm.rank() as usize)
    }

    /// Fills the `records` of all ranks, which must make up the file. Collective.
    pub(super) fn read_share(&self, mut records: RecordsMut) -> Result<()> {
        self.call("read", "read_into", || {
            let (Share { rows, total }, len) = (self.comm.share(records.len())?, self.len());
            ensure!(total == len, Input, "it has {len} rows, but there is room for {total}");
            self.comm.all_ok(self.read(rows, &mut records))
        })
    }

    /// Collective.
    pub(super) fn read_rows(&self, rows: Range<usize>, to: &mut dyn Destination) -> Result<()> {
        self.call("read", "read_rows", || self.comm.all_ok(self.read(rows, to)))
    }

    /// Collective, but it does not agree on errors.
    fn read(&self, rows: Range<usize>, to: &mut dyn Destination) -> Result<()> {
        self.check_rows(&rows)?;
        let (records, first_row) = (to.reserve(rows.len())?, rows.start);
        self.handle.read_rows(rows, &mut Unpack { records, conversion: &self.unpack, first_row })
    }

    /// Every read starts here, on all ranks, which lets each see what the others have written.
    pub(super) fn check_rows(&self, rows: &Range<usize>) -> Result<()> {
        self.flush()?;
        check_rows(rows, self.len())
    }

    /// Collective.
    pub(super) fn append(&self, records: Records) -> Result<()> {
        self.call("append to", "append", || {
            let Share { rows, total } = self.comm.share(records.len())?;
            self.extend(total, |end| {
                let (rows, first_row) = (end + rows.start..end + rows.end, end + rows.start);
                self.handle
                    .write_rows(rows, &mut Pack { records, conversion: &self.pack, first_row })
            })
        })
    }

    /// Adds `total` records, or none. `write` takes the row where they start. Collective.
    pub(super) fn extend(
        &self,
        total: usize,
        write: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        let end = self.len();
        ensure!(
            self.access != OpenMode::Read,
            Input,
            "it is open for reading: use `open_rw_parallel` to add records"
        );
        let most = isize::MAX as usize / self.handle.record_size;
        ensure!(total <= most - end, Limit, "a file holds at most {most} such records");
        self.with_appender(|appender| appender.begin(self.bytes(end), self.bytes(end + total)))?;
        self.comm.all_ok(write(end)).map_err(|error| self.cut_back(end, error))?;
        self.with_appender(|appender| appender.end(self.bytes(end + total)))?;
        self.len.set(end + total);
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
        if self.flushed.get() < self.len() {
            self.temp_file.iter().for_each(TempFile::protect);
            self.sync()?;
            // Sync, barrier, sync is how MPI makes one rank's writes visible to another.
            self.comm.all_ok(self.handle.refresh())?;
        }
        Ok(())
    }

    /// Puts all records in storage, and lets the readers of other jobs have them.
    fn sync(&self) -> Result<()> {
        if self.flushed.get() < self.len() {
            let synced = self.comm.all_ok(self.handle.sync());
            synced.map_err(|error| self.cut_back(self.flushed.get(), error))?;
        }
        self.with_appender(|appender| appender.announce_flushed(self.bytes(self.len())))?;
        self.flushed.set(self.len());
        Ok(())
    }

    fn bytes(&self, rows: usize) -> u64 {
        (rows * self.handle.record_size) as u64
    }

    /// Collective. A new file needs no appender, since nobody else knows its name.
    fn with_appender(&self, step: impl FnOnce(&Appender) -> Result<()>) -> Result<()> {
        match self.access {
            OpenMode::Change => self.comm.all_ok(self.appender.as_ref().map_or(Ok(()), step)),
            OpenMode::Create | OpenMode::Read => Ok(()),
        }
    }

    /// Drops all but `len` records. Collective.
    fn truncate(&self, len: usize) -> Result<()> {
        // Bytes that linger in some node's cache would make the file grow again.
        let _ = self.comm.all_ok(self.handle.sync());
        self.len.set(len);
        let cut = || {
            self.appender.iter().try_for_each(|appender| appender.end(self.bytes(len)))?;
            self.handle.file.set_len(self.bytes(len))?;
            Ok(self.handle.file.sync_all()?)
        };
        self.comm.all_ok(if self.comm.rank() == 0 { cut() } else { Ok(()) })
    }

    /// [`truncate`](Self::truncate) after `error`, which every rank has.
    #[cold]
    fn cut_back(&self, len: usize, error: Error) -> Error {
        let error = match self.truncate(len) {
            Ok(()) => error,
            Err(second) => {
                error!(Io, "{error}; nor can it be cut back to {} bytes: {second}", self.bytes(len))
            }
        };
        self.failure.set(self.failure.take().or(Some(error.clone())));
        error
    }

    pub(super) fn close(self) -> Result<()> {
        let synced = self.call("close", "close", || match self.failure.take() {
            Some(failure) if self.access == OpenMode::Create => {
                Err(failure.within("the new file is not published, since a write failed"))
            }
            // Even an empty file must be in storage before it takes another's place.
            _ if self.access == OpenMode::Create && self.len() == 0 => {
                self.comm.all_ok(self.handle.sync())
            }
            _ => self.sync(),
        });
        // After an error the ranks may be in different calls, so the teardown closes the handle.
        let closed = synced.map(|()| self.handle.close());
        drop(self.appender);
        match closed.and_then(|closed| self.comm.all_ok(closed)) {
            Ok(()) if self.access != OpenMode::Create => Ok(()),
            Ok(()) => self.comm.all_ok(self.temp_file.map_or(Ok(()), TempFile::publish)),
            Err(error) => {
                self.temp_file.into_iter().for_each(TempFile::keep);
                Err(error)
            }
        }
    }

    pub(super) fn discard(self) -> Result<()> {
        let undone = self.call("discard", "discard", || match self.access {
            OpenMode::Change if self.flushed.get() < self.len() => {
                self.truncate(self.flushed.get())
            }
            _ => Ok(()),
        });
        let closed = undone.map(|()| self.handle.close());
        drop(self.appender);
        self.temp_file.into_iter().for_each(TempFile::discard);
        closed.and_then(|closed| self.comm.all_ok(closed))
    }
}

/// Opens rank 0's temporary file on all ranks.
fn open_new(
    comm: &Comm,
    temp_file: Option<&TempFile>,
    hints: &Hints,
    record_size: usize,
) -> Result<Handle> {
    let path = temp_file.map(TempFile::path);
    if hints.has_striping() {
        comm.all_ok(path.map_or(Ok(()), |path| restripe(path, hints)))?;
    }
    let name =
        comm.broadcast(0, path.map_or(&[][..], |path| path.as_os_str().as_bytes()).into())?;
    Handle::open(comm, Path::new(&OsString::from_vec(name)), true, hints, record_size)
}

/// The bytes that can be read, as rank 0 sees them, if all ranks have opened the same file.
fn agree_on_len(comm: &Comm, path: &Path, handle: &Handle) -> Result<usize> {
    let bytes = if comm.rank() == 0 { readable_len(path, &handle.file) } else { Ok(0) };
    let [bytes] = comm.sums([comm.all_ok(bytes)?])?;
    // All have opened the path by now, so if they have different files, one of them sees it here.
    let check = || {
        let len = handle.file.metadata()?.len();
        ensure!(leads_to(path, &handle.file), Io, "it was replaced just now: open it again");
        ensure!(len >= bytes, Io, "it has {len} bytes, where rank 0 expects {bytes}");
        bytes.try_into().map_err(|_| error!(Limit, "{bytes} bytes are too many for this machine"))
    };
    comm.all_ok(check())
}
