//! One rank's access to the bytes of a file.
//!
//! Each rank opens the file by itself, and every transfer is independent. When a disk fills up,
//! ROMIO's collective write hangs, and a collective read reports bytes that it never read.

use std::ffi::c_int;
use std::fs::{self, File};
use std::path::Path;

use mpi::ffi::{self, MPI_Offset};

use crate::error::{Result, ensure, error};
use crate::mpi_backend::info::Hints;
use crate::mpi_backend::io::{descriptor_name, open, plain_name};
use crate::mpi_backend::runtime::{Owned, call, ready};

/// The most that one call of MPI moves, well below its limit of 2 GiB.
const CALL_BYTES: usize = 1 << 30;

pub(super) struct Handle {
    mpi: Owned<ffi::MPI_File>,
    /// The same file, for errors that name their cause, and for what MPI has no call for.
    pub(super) file: File,
}

impl Handle {
    pub(super) fn open(path: &Path, writable: bool, hints: &Hints) -> Result<Self> {
        // Opening a pipe would wait for its other end.
        ensure!(fs::metadata(path)?.is_file(), Input, "it is not a regular file");
        let file = File::options().read(true).write(writable).open(path)?;
        let name = plain_name(path)?.unwrap_or_else(|| descriptor_name(&file));
        let mode = if writable { ffi::MPI_MODE_RDWR } else { ffi::MPI_MODE_RDONLY };
        Ok(Self { mpi: open(name, mode, hints)?, file })
    }

    /// # Safety
    ///
    /// `bytes` must point to `len` initialised bytes.
    pub(super) unsafe fn write(&self, offset: usize, bytes: *const u8, len: usize) -> Result<()> {
        // SAFETY: each call takes some of the caller's bytes.
        let done = self.transfer(offset, len, |at, skip, count, status| unsafe {
            let (file, bytes) = (self.mpi.raw(), bytes.add(skip).cast());
            call!(MPI_File_write_at(file, at, bytes, count, ffi::RSMPI_UINT8_T, status))
        });
        // Open MPI's own MPI-IO calls a failed write a short one.
        let cause = match done {
            Ok(done) if done == len => {
                self.start_writeback(offset, len);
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
        let done = self.transfer(offset, len, |at, skip, count, status| unsafe {
            let (file, bytes) = (self.mpi.raw(), bytes.add(skip).cast());
            call!(MPI_File_read_at(file, at, bytes, count, ffi::RSMPI_UINT8_T, status))
        })?;
        ensure!(
            done == len,
            Io,
            "only {done} of the {len} bytes at byte {offset} could be read; the file now has {}",
            self.file.metadata()?.len()
        );
        Ok(())
    }

    /// Makes calls until `len` bytes have moved or one moves nothing, and tells how many have.
    fn transfer(
        &self,
        offset: usize,
        len: usize,
        step: impl Fn(MPI_Offset, usize, c_int, *mut ffi::MPI_Status) -> Result<()>,
    ) -> Result<usize> {
        ready()?;
        let mut done = 0;
        while done < len {
            let (asked, mut moved) = ((len - done).min(CALL_BYTES) as c_int, 0);
            // SAFETY: a status is all integers.
            unsafe {
                let mut status = std::mem::zeroed();
                step((offset + done) as MPI_Offset, done, asked, &mut status)?;
                call!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut moved))?;
            }
            if !(1..=asked).contains(&moved) {
                break;
            }
            done += moved as usize;
        }
        Ok(done)
    }

    /// Lets the disk work while the next block is packed, rather than only in `sync`.
    fn start_writeback(&self, offset: usize, len: usize) {
        /// Less than this is better left to join what follows.
        const LEAST_BYTES: usize = 256 << 10;
        if len >= LEAST_BYTES {
            #[cfg(target_os = "linux")]
            // SAFETY: the file is open, and this changes no contents. `sync` reports any failure.
            unsafe {
                use std::os::fd::AsRawFd;
                let flags = libc::SYNC_FILE_RANGE_WRITE;
                libc::sync_file_range(self.file.as_raw_fd(), offset as _, len as _, flags);
            }
            #[cfg(not(target_os = "linux"))]
            let _ = offset;
        }
    }

    /// Puts this rank's writes into storage, and lets it see what others have put there.
    pub(super) fn sync(&self) -> Result<()> {
        ready()?;
        // SAFETY: MPI is running, so the file is open.
        unsafe { call!(MPI_File_sync(self.mpi.raw())) }
    }

    pub(super) fn truncate(&self, len: usize) -> Result<()> {
        self.file.set_len(len as u64)?;
        Ok(self.file.sync_all()?)
    }
}
