//! Naming and opening a file for MPI-IO, as record files and parallel HDF5 both must.

use std::ffi::{CString, c_int};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use mpi::ffi;

use super::info::Hints;
use super::runtime::{Owned, call, end_before_mpi_io};
use crate::error::{Result, error};
use crate::fs::permissions::Inherited;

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
        let inherited = Inherited::from(path)?;
        fs::remove_file(path)?;
        // Not `MPI_MODE_EXCL`: Open MPI's Lustre driver creates the file, and then opens it.
        open(name, ffi::MPI_MODE_CREATE | ffi::MPI_MODE_RDWR, hints)?;
        inherited.apply(&File::open(path)?)?;
    }
    Ok(())
}

/// Opens a file on this rank alone.
pub(crate) fn open(name: Vec<u8>, mode: u32, hints: &Hints) -> Result<Owned<ffi::MPI_File>> {
    let name = CString::new(name).map_err(|_| error!(Input, "the path holds a NUL"))?;
    let info = hints.to_info()?;
    // SAFETY: `to_info` found MPI running, the name ends in a NUL, and nothing else closes the file.
    unsafe {
        let (alone, mut file) = (ffi::RSMPI_COMM_SELF, ffi::RSMPI_FILE_NULL);
        call!(MPI_File_open(alone, name.as_ptr(), mode as c_int, info.raw(), &mut file))?;
        end_before_mpi_io();
        let file = Owned::new(file, ffi::MPI_File_close);
        call!(MPI_File_set_errhandler(file.raw(), ffi::RSMPI_ERRORS_RETURN))?;
        Ok(file)
    }
}
