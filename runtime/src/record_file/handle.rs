//! One rank's access to the bytes of a file.
//!
//! Each rank opens the file by itself, and every transfer is independent. When a disk fills up,
//! ROMIO's collective write hangs, and a collective read reports bytes that it never read.
//!
//! A file that is only read, with no hints, goes without MPI-IO, which has nothing to add there. To
//! open it, Open MPI would have every rank create and remove a file in the same directory.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

use mpi::ffi::{self, MPI_Offset};

use crate::comm::info::Hints;
use crate::comm::io::{descriptor_name, open, plain_name};
use crate::comm::runtime::{Owned, call, ready};
use crate::error::{Result, ensure, error};
use crate::fs::write_back::WriteBack;

/// The most that one call of MPI moves, well below its limit of 2 GiB.
const CALL_BYTES: usize = 1 << 30;

pub(super) struct Handle {
    mpi: Option<Owned<ffi::MPI_File>>,
    /// The same file, for errors that name their cause, and for what MPI has no call for.
    pub(super) file: File,
    write_back: WriteBack,
}

impl Handle {
    pub(super) fn open(path: &Path, writable: bool, hints: &Hints) -> Result<Self> {
        // Opening a pipe would wait for its other end.
        ensure!(fs::metadata(path)?.is_file(), Input, "it is not a regular file");
        let file = File::options().read(true).write(writable).open(path)?;
        if !writable && hints.is_empty() {
            return Ok(Self { mpi: None, file, write_back: WriteBack::default() });
        }
        let name = plain_name(path)?.unwrap_or_else(|| descriptor_name(&file));
        let mode = if writable { ffi::MPI_MODE_RDWR } else { ffi::MPI_MODE_RDONLY };
        Ok(Self { mpi: Some(open(name, mode, hints)?), file, write_back: WriteBack::default() })
    }

    /// # Safety
    ///
    /// `bytes` must point to `len` initialised bytes.
    pub(super) unsafe fn write(&self, offset: usize, bytes: *const u8, len: usize) -> Result<()> {
        // SAFETY: each call takes some of the caller's bytes.
        let done = transfer(offset, len, |at, skip, count| unsafe {
            let (file, bytes, byte) =
                (self.for_writing(), bytes.add(skip).cast(), ffi::RSMPI_UINT8_T);
            moved(|status| call!(MPI_File_write_at(file, at, bytes, count, byte, status)))
        });
        // Open MPI's own MPI-IO calls a failed write a short one.
        let cause = match done {
            Ok(done) if done == len => {
                let span = offset as u64..(offset + len) as u64;
                self.write_back.wrote(Some(span), len, || Ok(&self.file));
                return Ok(());
            }
            Ok(done) => format!("only {done} were written"),
            Err(error) => error.to_string(),
        };
        Err(error!(Io, "cannot write {len} bytes at byte {offset}; is the disk full? {cause}"))
    }

    /// # Safety
    ///
    /// `bytes` must point to room for `len` bytes.
    pub(super) unsafe fn read(&self, offset: usize, bytes: *mut u8, len: usize) -> Result<()> {
        // SAFETY: each call takes some of the caller's room.
        let done = transfer(offset, len, |at, skip, count| unsafe {
            let (bytes, byte) = (bytes.add(skip).cast(), ffi::RSMPI_UINT8_T);
            match &self.mpi {
                Some(file) => moved(|status| {
                    call!(MPI_File_read_at(file.raw(), at, bytes, count, byte, status))
                }),
                None => match libc::pread(self.file.as_raw_fd(), bytes, count as usize, at as _) {
                    ..0 => Err(std::io::Error::last_os_error().into()),
                    count => Ok(count as c_int),
                },
            }
        })?;
        ensure!(
            done == len,
            Io,
            "only {done} of the {len} bytes at byte {offset} could be read; the file now has {}",
            self.file.metadata()?.len()
        );
        Ok(())
    }

    /// Puts this rank's writes into storage, and lets it see what others have put there.
    pub(super) fn sync(&self) -> Result<()> {
        ready()?;
        // SAFETY: MPI is running, so the file is open.
        unsafe { call!(MPI_File_sync(self.for_writing())) }?;
        // In MPICH 4 and 5 that call does nothing after a write by the Lustre driver.
        Ok(self.file.sync_data()?)
    }

    fn for_writing(&self) -> ffi::MPI_File {
        self.mpi.as_ref().expect("a file that is open for writing").raw()
    }

    pub(super) fn truncate(&self, len: usize) -> Result<()> {
        self.file.set_len(len as u64)?;
        Ok(self.file.sync_all()?)
    }
}

/// Makes calls until `len` bytes have moved or one moves nothing, and tells how many have.
fn transfer(
    offset: usize,
    len: usize,
    step: impl Fn(MPI_Offset, usize, c_int) -> Result<c_int>,
) -> Result<usize> {
    ready()?;
    let mut done = 0;
    while done < len {
        let asked = (len - done).min(CALL_BYTES) as c_int;
        let moved = step((offset + done) as MPI_Offset, done, asked)?;
        if !(1..=asked).contains(&moved) {
            break;
        }
        done += moved as usize;
    }
    Ok(done)
}

/// How many bytes a call of MPI-IO says that it has moved.
fn moved(step: impl FnOnce(*mut ffi::MPI_Status) -> Result<()>) -> Result<c_int> {
    // SAFETY: a status is all integers, and MPI has just run.
    unsafe {
        let (mut status, mut moved) = (std::mem::zeroed(), 0);
        step(&mut status)?;
        call!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut moved)).map(|()| moved)
    }
}
