//! One rank's access to the bytes of a file.
//!
//! Each rank opens the file by itself, and every transfer is independent. When a disk fills up,
//! ROMIO's collective write hangs, and a collective read reports bytes that it never read.

use std::ffi::{CString, c_int};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use mpi::ffi::{self, MPI_Offset};

use crate::error::{Result, ensure, error};
use crate::mpi_backend::info::Hints;
use crate::mpi_backend::runtime::{Owned, call, ready};

/// The most that one call of MPI moves, well below its limit of 2 GiB.
const CALL_BYTES: usize = 1 << 30;

pub(crate) struct Handle {
    mpi: Owned<ffi::MPI_File>,
    /// The same file, for errors that name their cause, and for what MPI has no call for.
    file: File,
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

    /// Has MPI create an empty file anew, since only then does it heed hints about striping.
    pub(crate) fn restripe(path: &Path, hints: &Hints) -> Result<()> {
        if let Some(name) = plain_name(path)?.filter(|_| hints.has_striping()) {
            let permissions = fs::metadata(path)?.permissions();
            fs::remove_file(path)?;
            open(name, ffi::MPI_MODE_CREATE | ffi::MPI_MODE_EXCL | ffi::MPI_MODE_WRONLY, hints)?;
            fs::set_permissions(path, permissions)?;
        }
        Ok(())
    }

    /// The length in bytes.
    pub(super) fn len(&self) -> Result<usize> {
        let len = self.file.metadata()?.len();
        len.try_into().map_err(|_| error!(Limit, "{len} bytes are too many for this machine"))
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
            self.len()?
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

/// The absolute path, unless MPI would stumble over it: ROMIO takes what precedes a colon for the
/// name of a file system, and Open MPI 4 overflows a buffer of 256 bytes.
pub(crate) fn plain_name(path: &Path) -> Result<Option<Vec<u8>>> {
    const LONGEST: usize = 220;
    let name = std::path::absolute(path)?.as_os_str().as_bytes().to_vec();
    Ok((name.len() <= LONGEST && !name.contains(&b':')).then_some(name))
}

/// Another name for a file that is open, for when it has no [`plain_name`].
pub(crate) fn descriptor_name(file: &File) -> Vec<u8> {
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

fn open(name: Vec<u8>, mode: u32, hints: &Hints) -> Result<Owned<ffi::MPI_File>> {
    let name = CString::new(name).map_err(|_| error!(Input, "the path holds a NUL"))?;
    let info = hints.to_info()?;
    // SAFETY: `to_info` found MPI running, the name ends in a NUL, and nothing else closes the file.
    unsafe {
        let (alone, mut file) = (ffi::RSMPI_COMM_SELF, ffi::RSMPI_FILE_NULL);
        call!(MPI_File_open(alone, name.as_ptr(), mode as c_int, info.raw(), &mut file))?;
        let file = Owned::new(file, ffi::MPI_File_close);
        call!(MPI_File_set_errhandler(file.raw(), ffi::RSMPI_ERRORS_RETURN))?;
        Ok(file)
    }
}
