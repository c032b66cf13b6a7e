//! A directory for the files of the checks, which every rank can write to.
#![forbid(unsafe_code)]

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use crate::comm::communicator::Comm;
use crate::comm::io::plain_name;
use crate::error::{Error, Result, ensure};

/// Rank 0 removes it, with all that it holds, at the latest when this is dropped.
pub(super) struct Directory {
    pub(super) path: PathBuf,
    is_ours: bool,
}

impl Directory {
    /// Collective. Each rank looks for it within its own `parent`.
    pub(super) fn create(comm: &Comm, parent: &Path) -> Result<Self> {
        let [number] = comm.least([(RandomState::new().hash_one(()) as u32).into()])?;
        let path = parent.join(format!("h5mpi-doctor-{number:08x}"));
        let mut directory = Self { path, is_ours: false };
        let (probe, shown) = (directory.path.join("probe"), parent.display());
        let mut create = || {
            // The longest name is that of a temporary file.
            ensure!(
                plain_name(&directory.path.join("99.4294967295-0.partial"))?.is_some(),
                Input,
                "its full path is too long for some MPI libraries, or holds a colon, which they \
                 take for the end of a prefix: give a symbolic link to it"
            );
            if comm.rank() == 0 {
                fs::create_dir(&directory.path)?;
                directory.is_ours = true;
                fs::write(&probe, "probe")?;
            }
            Ok(())
        };
        comm.all_ok(create().map_err(|error| error.within(format!("cannot write to {shown}"))))?;
        comm.all_ok(fs::File::options().write(true).open(&probe).map_err(|error| {
            Error::from(error).within(format_args!(
                "give a directory that all ranks share, since the file that rank 0 made cannot \
                 be opened in {shown}"
            ))
        }))?;
        Ok(directory)
    }

    /// Not collective.
    pub(super) fn remove(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_ours) {
            return Ok(());
        }
        fs::remove_dir_all(&self.path).map_err(|error| {
            Error::from(error).within(format_args!("cannot remove {}", self.path.display()))
        })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}
