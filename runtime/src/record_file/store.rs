//! A record file with no type: opening, adding, reading and closing, with all ranks in step.

use std::cell::Cell;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::append_mark::{Appender, readable_len};
use super::handle::Handle;
use super::options::Settings;
use super::rows::Rows;
use crate::comm::communicator::Comm;
use crate::comm::info::Hints;
use crate::comm::io::restripe;
use crate::error::{Error, Result, ensure, error};
use crate::fs::names::leads_to;
use crate::fs::temp_file::TempFile;
use crate::layout::Layout;
use crate::records::{Conversion, Records, RecordsMut};
use crate::split::{check_rows, even_part};
use crate::staging::{Pack, Selection, Sink, Unpack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Create,
    Read,
    Change,
}

pub(crate) struct Store {
    pub(super) handle: Handle,
    pub(super) comm: Comm,
    pub(super) pack: Conversion,
    pub(super) unpack: Conversion,
    path: PathBuf,
    access: Access,
    /// On rank 0, for a new file.
    draft: Option<TempFile>,
    /// On rank 0, for a file that grows in place.
    appender: Option<Appender>,
    len: Cell<usize>,
    /// So many records are known to be in storage.
    flushed: Cell<usize>,
    /// The first write that failed.
    failure: Cell<Option<Error>>,
}

impl Store {
    pub(super) fn open(
        comm: Comm,
        path: &Path,
        access: Access,
        settings: &Settings,
        layout: &'static Layout,
    ) -> Result<Self> {
        let plans = settings.format(layout).and_then(|stored| {
            Ok((
                Conversion::pack(layout, Conversion::ALL, &stored)?,
                Conversion::unpack(&stored, layout)?,
            ))
        });
        let text = format!("the path {path:?}\n{access:?} access\n{}", settings.lines(layout));
        let (pack, unpack) = comm.agree("the record file", &text, plans)?;

        let within = |error: Error| error.within(format_args!("cannot open {}", path.display()));
        let (draft, appender) = comm.all_ok(match access {
            Access::Create if comm.rank() == 0 => {
                TempFile::begin(path).map(|new| (Some(new), None))
            }
            Access::Change if comm.rank() == 0 => {
                Appender::open(path).map(|appender| (None, Some(appender))).map_err(within)
            }
            _ => Ok((None, None)),
        })?;
        let opened = open_handle(&comm, path, access, &settings.hints, draft.as_ref())
            .and_then(|(handle, bytes)| Ok((handle, count(bytes, pack.target().size(), layout)?)));
        match opened {
            Ok((handle, len)) => Ok(Self {
                handle,
                comm,
                pack,
                unpack,
                path: path.to_owned(),
                access,
                draft,
                appender,
                len: len.into(),
                flushed: len.into(),
                failure: None.into(),
            }),
            Err(error) => {
                draft.into_iter().for_each(TempFile::discard);
                Err(within(error))
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    pub(super) fn record_size(&self) -> usize {
        self.pack.target().size()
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

    /// The first row of this rank's `count`, if those of all ranks make up the file. Collective.
    pub(super) fn start_of_share(&self, count: usize) -> Result<usize> {
        let (share, len) = (self.comm.share(count)?, self.len());
        ensure!(
            share.total == len,
            Input,
            "it has {len} rows, but there is room for {}",
            share.total
        );
        Ok(share.rows.start)
    }

    /// Every read starts here, on all ranks, which lets each see what the others have written.
    pub(super) fn check_rows(&self, rows: &Range<usize>) -> Result<()> {
        self.flush()?;
        check_rows(rows, self.len())
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Rows { handle: &self.handle, size: self.record_size() }
    }

    /// Fills `records` from `first_row` on. Not collective.
    pub(super) fn read(&self, first_row: usize, records: RecordsMut) -> Result<()> {
        let (file, rows) = (self.rows(), first_row..first_row + records.len());
        let mut sink = Unpack { records, conversion: &self.unpack, first_row };
        file.rounds(&Selection::ranges([rows]), sink.as_rows().is_some()).read(&file, &mut sink)
    }

    /// Collective.
    pub(super) fn write(&self, records: Records) -> Result<()> {
        let (file, share) = (self.rows(), self.comm.share(records.len())?);
        self.extend(share.total, |end| {
            let rows = end + share.rows.start..end + share.rows.end;
            let mut source = Pack { records, conversion: &self.pack, first_row: rows.start };
            file.rounds(&Selection::ranges([rows]), false).write(&file, &mut source)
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
            self.access != Access::Read,
            Input,
            "it is open for reading: use `open_rw_parallel` to add records"
        );
        let most = isize::MAX as usize / self.record_size();
        ensure!(total <= most - end, Limit, "a file holds at most {most} such records");
        let bytes = |rows| (rows * self.record_size()) as u64;
        self.with_appender(|appender| appender.begin(bytes(end), bytes(end + total)))?;
        self.comm.all_ok(write(end)).map_err(|error| self.cut_back(end, error))?;
        self.with_appender(|appender| appender.end(bytes(end + total)))?;
        self.len.set(end + total);
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
        if self.flushed.get() < self.len() {
            // The second round is how MPI makes writes through one handle visible through another.
            let sync = || self.comm.all_ok(self.handle.sync());
            sync()
                .and_then(|()| sync())
                .map_err(|error| self.cut_back(self.flushed.get(), error))?;
            self.with_appender(|appender| {
                appender.flushed((self.len() * self.record_size()) as u64)
            })?;
            self.flushed.set(self.len());
        }
        Ok(())
    }

    /// Collective. A new file needs no appender, since nobody else knows its name.
    fn with_appender(&self, step: impl FnOnce(&Appender) -> Result<()>) -> Result<()> {
        match self.access {
            Access::Change => self.comm.all_ok(self.appender.as_ref().map_or(Ok(()), step)),
            Access::Create | Access::Read => Ok(()),
        }
    }

    /// Drops all but `len` records after `error`, which every rank has.
    #[cold]
    fn cut_back(&self, len: usize, error: Error) -> Error {
        // Bytes that linger in some node's cache would make the file grow again.
        let _ = self.comm.all_ok(self.handle.sync());
        let bytes = len * self.record_size();
        let cut = match &self.appender {
            Some(appender) => appender.end(bytes as u64).and_then(|()| self.handle.truncate(bytes)),
            None if self.comm.rank() == 0 => self.handle.truncate(bytes),
            None => Ok(()),
        };
        let error = match self.comm.all_ok(cut) {
            Ok(()) => error,
            Err(second) => error!(Io, "{error}; nor can it be cut back to {bytes} bytes: {second}"),
        };
        self.len.set(len);
        self.failure.set(self.failure.take().or(Some(error.clone())));
        error
    }

    pub(super) fn close(self) -> Result<()> {
        self.call("close", "close", || {
            if let Some(failure) = self.failure.take().filter(|_| self.access == Access::Create) {
                return Err(failure.within("the new file is not published, since a write failed"));
            }
            if self.flushed.get() < self.len() {
                let synced = self.comm.all_ok(self.handle.sync());
                synced.map_err(|error| self.cut_back(self.flushed.get(), error))?;
            }
            self.with_appender(|appender| {
                appender.flushed((self.len() * self.record_size()) as u64)
            })
        })?;
        drop((self.handle, self.appender));
        self.comm.all_ok(match self.draft {
            Some(draft) if self.len.get() == 0 => draft.publish(),
            // Each rank has put its own records into storage.
            Some(draft) => draft.publish_after(|_| Ok(())),
            None => Ok(()),
        })
    }
}

/// Opens the file, or else rank 0's draft of it, on all ranks. Also gives its length in bytes.
fn open_handle(
    comm: &Comm,
    path: &Path,
    access: Access,
    hints: &Hints,
    draft: Option<&TempFile>,
) -> Result<(Handle, usize)> {
    if access == Access::Create {
        comm.all_ok(draft.map_or(Ok(()), |draft| restripe(draft.path(), hints)))?;
        let name = draft.map_or(&[][..], |draft| draft.path().as_os_str().as_bytes());
        let path = PathBuf::from(OsString::from_vec(comm.broadcast(0, name.to_vec())?));
        return Ok((comm.all_ok(Handle::open(&path, true, hints))?, 0));
    }
    let (handle, whole) =
        comm.all_ok(Handle::open(path, access == Access::Change, hints).and_then(|handle| {
            let whole = (comm.rank() == 0).then(|| readable_len(path, &handle.file));
            Ok((handle, whole.transpose()?.unwrap_or(0)))
        }))?;
    let [bytes] = comm.sums([whole])?;
    // All have opened the path by now, so if they have different files, one of them sees it here.
    let check = || {
        let len = handle.file.metadata()?.len();
        ensure!(leads_to(path, &handle.file), Io, "it was replaced just now: open it again");
        ensure!(len >= bytes, Io, "it has {len} bytes, where rank 0 expects {bytes}");
        bytes.try_into().map_err(|_| error!(Limit, "{bytes} bytes are too many for this machine"))
    };
    let bytes = comm.all_ok(check())?;
    Ok((handle, bytes))
}

/// The number of records of `size` in a file of `bytes`.
fn count(bytes: usize, size: usize, layout: &Layout) -> Result<usize> {
    let (whole, rest) = (bytes / size, bytes % size);
    let guess = match [layout.size(), layout.packed_size()] {
        [padded, _] if bytes.is_multiple_of(padded) => {
            format!("; padded ones of {padded} would fit")
        }
        [_, packed] if bytes.is_multiple_of(packed) => {
            format!("; packed ones of {packed} would fit")
        }
        _ => String::new(),
    };
    ensure!(
        rest == 0,
        Format,
        "its {bytes} bytes are {whole} `{}` records of {size} bytes, and {rest} bytes more{guess}",
        layout.name()
    );
    Ok(whole)
}
