//! One rank's access to the records of a file.
//!
//! Every transfer is independent. When a disk fills up, ROMIO's collective write hangs, and a
//! collective read reports bytes that it never read.
//!
//! A file that is only read, with no hints, goes without MPI-IO, which has nothing to add there. To
//! open it, Open MPI would have every rank create and remove a file in the same directory.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;

use rustix::io::pread;

use crate::comm::communicator::Comm;
use crate::comm::info::Hints;
use crate::comm::io::MpiFile;
use crate::error::{Result, ensure, error};
use crate::fs::write_back::WriteBack;
use crate::records::{Element, Loaded, Records, RecordsMut};
use crate::staging::{Round, Rounds, Selection, Sink, Source, Store};

/// What is packed for one call of MPI-IO: still in the cache, and a whole stripe on most systems.
const ROUND_BYTES: usize = 1 << 20;

pub(super) struct Handle {
    mpi: Option<MpiFile>,
    /// The same file, for errors that name their cause, and for what MPI has no call for.
    pub(super) file: File,
    pub(super) record_size: usize,
    write_back: WriteBack,
}

impl Handle {
    /// Collective, and fails together.
    pub(super) fn open(
        comm: &Comm,
        path: &Path,
        writable: bool,
        hints: &Hints,
        record_size: usize,
    ) -> Result<Self> {
        let open = || {
            // Opening a pipe would wait for its other end.
            ensure!(fs::metadata(path)?.is_file(), Input, "it is not a regular file");
            Ok(File::options().read(true).write(writable).open(path)?)
        };
        let file = comm.all_ok(open())?;
        let uses_mpi_io = writable || !hints.is_empty();
        let mpi =
            uses_mpi_io.then(|| MpiFile::open(comm, path, &file, writable, hints)).transpose()?;
        Ok(Self { mpi, file, record_size, write_back: WriteBack::default() })
    }

    pub(super) fn write_rows(&self, rows: Range<usize>, source: &mut dyn Source) -> Result<()> {
        let (selection, limit) =
            (&Selection::ranges([rows]), ROUND_BYTES.div_ceil(self.record_size));
        Rounds { selection, unit: vec![1], limit }.write(self, source)
    }

    pub(super) fn read_rows(&self, rows: Range<usize>, sink: &mut dyn Sink) -> Result<()> {
        // Records that need no buffer are read in one round.
        let bytes = if sink.as_rows().is_some() { usize::MAX } else { ROUND_BYTES };
        let (selection, limit) = (&Selection::ranges([rows]), bytes.div_ceil(self.record_size));
        Rounds { selection, unit: vec![1], limit }.read(self, sink)
    }

    pub(super) fn write_at(&self, row: usize, records: Records) -> Result<()> {
        let (offset, bytes, mpi) = (row * self.record_size, records.as_bytes(), self.mpi());
        let len = bytes.len();
        // Open MPI's own MPI-IO calls a failed write a short one.
        let cause = match repeat(len, |done| mpi.write_at(offset + done, &bytes[done..])) {
            Ok(done) if done == len => {
                let span = offset as u64..(offset + len) as u64;
                self.write_back.wrote(&self.file, Some(span), len);
                return Ok(());
            }
            Ok(done) => format!("only {done} were written"),
            Err(error) => error.to_string(),
        };
        Err(error!(Io, "cannot write {len} bytes at byte {offset}; is the disk full? {cause}"))
    }

    pub(super) fn read_at<'a>(&self, row: usize, mut room: RecordsMut<'a>) -> Result<Loaded<'a>> {
        let (offset, len, first) = (row * self.record_size, room.byte_len(), room.as_mut_ptr());
        assert!(matches!(room.element(), Element::Bytes(_)));
        // SAFETY: the room is `len` bytes of any value, borrowed exclusively for `'a`. They are only
        // given out once the reads have filled them all.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(first.cast(), len);
            let done = repeat(len, |done| match &self.mpi {
                Some(mpi) => mpi.read_at(offset + done, &mut bytes[done..]),
                None => {
                    let read = pread(&self.file, &mut bytes[done..], (offset + done) as u64);
                    Ok(read.map_err(io::Error::from)?.0.len())
                }
            })?;
            ensure!(
                done == len,
                Io,
                "only {done} of the {len} bytes at byte {offset} could be read; the file now has {}",
                self.file.metadata()?.len()
            );
            Ok(Loaded::new(Records::from_raw(first, room.len(), room.element()), None))
        }
    }

    /// Puts this rank's writes into storage. Collective.
    pub(super) fn sync(&self) -> Result<()> {
        // In MPICH 4 and 5, `MPI_File_sync` does nothing after a write by the Lustre driver.
        self.mpi().sync().and(self.file.sync_data().map_err(Into::into))
    }

    /// Lets this rank see what the others have synced, once they are known to have. Collective.
    pub(super) fn refresh(&self) -> Result<()> {
        self.mpi().sync()
    }

    /// Collective.
    pub(super) fn close(self) -> Result<()> {
        self.mpi.map_or(Ok(()), MpiFile::close)
    }

    fn mpi(&self) -> &MpiFile {
        self.mpi.as_ref().expect("a file that is open for writing")
    }
}

impl Store for Handle {
    fn elements(&self) -> Vec<Element> {
        vec![Element::Bytes(self.record_size)]
    }

    fn read<'a>(&'a self, _: usize, round: &Round, room: RecordsMut<'a>) -> Result<Loaded<'a>> {
        self.read_at(round.tiles[0].start[0], room)
    }

    fn write(&self, _: usize, round: &Round, records: Records) -> Result<()> {
        self.write_at(round.tiles[0].start[0], records)
    }
}

/// Calls `step` with the bytes done so far until it has moved `len`, or moves none. Gives the total.
fn repeat(len: usize, mut step: impl FnMut(usize) -> Result<usize>) -> Result<usize> {
    let mut done = 0;
    while done < len {
        match step(done)? {
            0 => break,
            moved => done += moved,
        }
    }
    Ok(done)
}
