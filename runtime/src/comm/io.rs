//! Naming and opening a file for MPI-IO, as record files and parallel HDF5 both must.

use std::ffi::{CStr, CString, c_int};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use super::communicator::Comm;
use super::info::Hints;
use super::runtime::{AnyThread, Owned, call, end_before_mpi_io, ready};
use super::teardown::Teardown;
use crate::error::{Result, error};
use crate::fs::permissions::Inherited;

/// The most that one call of MPI moves, well below its limit of 2 GiB.
const CALL_BYTES: usize = 1 << 30;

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

/// Has MPI create an empty file anew, since only then does it heed hints about striping.
pub(crate) fn restripe(path: &Path, hints: &Hints) -> Result<()> {
    if let Some(name) = plain_name(path)?.filter(|_| hints.has_striping()) {
        let (inherited, (name, info)) = (Inherited::from(path)?, arguments(name, hints)?);
        fs::remove_file(path)?;
        // Not `MPI_MODE_EXCL`: Open MPI's Lustre driver creates the file, and then opens it.
        let (alone, mode) =
            (SimpleCommunicator::self_comm(), ffi::MPI_MODE_CREATE | ffi::MPI_MODE_RDWR);
        close(open(alone.as_raw(), &name, mode, &info)?)?;
        inherited.apply(&File::open(path)?)?;
    }
    Ok(())
}

/// A file that all ranks of a communicator have open, for independent transfers of bytes.
///
/// If it is dropped, the communicator's teardown closes it.
pub(crate) struct MpiFile {
    raw: AnyThread<ffi::MPI_File>,
    teardown: Teardown,
}

impl MpiFile {
    /// Opens `path`, which every rank has already opened as `file`: MPI-IO can hang if only some can.
    /// Collective, and fails together.
    ///
    /// On `MPI_COMM_SELF`, Open MPI would have all ranks create and lock the same test file.
    pub(crate) fn open(
        comm: &Comm,
        path: &Path,
        file: &File,
        writable: bool,
        hints: &Hints,
    ) -> Result<Self> {
        let name = plain_name(path).map(|name| name.unwrap_or_else(|| descriptor_name(file)));
        let (name, info) = comm.all_ok(name.and_then(|name| arguments(name, hints)))?;
        let mode = if writable { ffi::MPI_MODE_RDWR } else { ffi::MPI_MODE_RDONLY };
        // If only some ranks have it, none can close it.
        let raw = comm.all_ok(open(comm.raw(), &name, mode, &info))?;
        let teardown = Teardown::new(comm, Duration::ZERO, move |_| drop(close(raw)));
        Ok(Self { raw, teardown })
    }

    /// The handle, which is valid while `self` lives and [`ready`] succeeds.
    pub(crate) fn raw(&self) -> ffi::MPI_File {
        self.raw.0
    }

    /// Writes some of `bytes`, and tells how many.
    pub(crate) fn write_at(&self, offset: usize, bytes: &[u8]) -> Result<usize> {
        self.transfer(offset, Buffer::From(bytes))
    }

    /// Fills some of `bytes`, and tells how many.
    pub(crate) fn read_at(&self, offset: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<usize> {
        self.transfer(offset, Buffer::To(bytes))
    }

    fn transfer(&self, offset: usize, buffer: Buffer) -> Result<usize> {
        ready()?;
        let (file, at, mut moved) = (self.raw.0, offset as ffi::MPI_Offset, 0);
        let count = match &buffer {
            Buffer::From(bytes) => bytes.len().min(CALL_BYTES) as c_int,
            Buffer::To(bytes) => bytes.len().min(CALL_BYTES) as c_int,
        };
        // SAFETY: the file is open while MPI runs, the buffer has `count` bytes, and a status is all
        // integers.
        unsafe {
            let (byte, mut status) = (ffi::RSMPI_UINT8_T, std::mem::zeroed());
            match buffer {
                Buffer::From(bytes) => {
                    let from = bytes.as_ptr().cast();
                    call!(MPI_File_write_at(file, at, from, count, byte, &mut status))?;
                }
                Buffer::To(bytes) => {
                    let to = bytes.as_mut_ptr().cast();
                    call!(MPI_File_read_at(file, at, to, count, byte, &mut status))?;
                }
            }
            call!(MPI_Get_count(&status, byte, &mut moved))?;
        }
        Ok(if (0..=count).contains(&moved) { moved as usize } else { 0 })
    }

    /// Collective.
    pub(crate) fn sync(&self) -> Result<()> {
        ready()?;
        // SAFETY: the file is open while MPI runs.
        unsafe { call!(MPI_File_sync(self.raw.0)) }
    }

    /// Collective.
    pub(crate) fn close(self) -> Result<()> {
        ready()?;
        self.teardown.cancel();
        close(self.raw)
    }
}

enum Buffer<'a> {
    From(&'a [u8]),
    To(&'a mut [MaybeUninit<u8>]),
}

fn arguments(name: Vec<u8>, hints: &Hints) -> Result<(CString, Owned<ffi::MPI_Info>)> {
    let name = CString::new(name).map_err(|_| error!(Input, "the path holds a NUL"))?;
    Ok((name, hints.to_info()?))
}

/// The result must be given to [`close`] once.
fn open(
    comm: ffi::MPI_Comm,
    name: &CStr,
    mode: u32,
    info: &Owned<ffi::MPI_Info>,
) -> Result<AnyThread<ffi::MPI_File>> {
    // SAFETY: `info` shows that MPI is running, and the name ends in a NUL.
    unsafe {
        let mut file = ffi::RSMPI_FILE_NULL;
        call!(MPI_File_open(comm, name.as_ptr(), mode as c_int, info.raw(), &mut file))?;
        end_before_mpi_io();
        call!(MPI_File_set_errhandler(file, ffi::RSMPI_ERRORS_RETURN)).map(|()| AnyThread(file))
    }
}

fn close(mut file: AnyThread<ffi::MPI_File>) -> Result<()> {
    // SAFETY: the file is from `open`, and either `MpiFile::close` or the teardown comes here, not both.
    unsafe { call!(MPI_File_close(&mut file.0)) }
}
