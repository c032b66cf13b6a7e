//! The ways to open a [`File`].

use std::path::Path;

#[cfg(feature = "parallel")]
use mpi::traits::Communicator;

use super::File;
#[cfg(feature = "parallel")]
use crate::comm::communicator::Comm;
use crate::comm::group::ProcessGroup;
use crate::error::{ErrorKind, Result};
use crate::fs::OpenMode;
use crate::h5::handle::{Ending, Handle, Settings};

impl File {
    /// Begins a new file. It is written under a temporary name, and only [`close`](Self::close)
    /// puts it in the place of any earlier file at `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create(path)
    }

    /// Opens a file for reading.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Opens a file to read it and to change it in place. It is an error if it has another writer.
    pub fn open_rw(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw(path)
    }

    /// [`open_rw`](Self::open_rw), after making an empty file if there is none. It has its name at
    /// once, so this suits a log that other programs watch and a later run continues.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("log.h5");
    /// for run in 0..2_u32 {
    ///     let log = h5mpi::File::open_or_create(&path)?;
    ///     log.append("runs", [run])?;
    ///     log.close()?;
    /// }
    /// assert_eq!(h5mpi::File::open(&path)?.read::<u32>("runs")?, [0, 1]);
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_or_create(path)
    }

    /// [`create`](Self::create) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn create_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create_parallel(comm, path)
    }

    /// [`open`](Self::open) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn open_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_parallel(comm, path)
    }

    /// [`open_rw`](Self::open_rw) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn open_rw_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw_parallel(comm, path)
    }

    /// [`open_or_create`](Self::open_or_create) on all ranks of `comm`.
    #[cfg(feature = "parallel")]
    pub fn open_or_create_parallel(
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<Self> {
        Self::options().open_or_create_parallel(comm, path)
    }

    /// Settings to open a file with.
    pub fn options() -> FileOptions {
        FileOptions::default()
    }
}

/// What a process may hold for a file that it writes in the background, unless the user says.
const SNAPSHOT_BYTES: usize = 1 << 30;

/// Settings for checkpoints and for parallel file systems, from [`File::options`].
///
/// ```no_run
/// # #[cfg(feature = "parallel")] {
/// # let universe = h5mpi::mpi::initialize().unwrap();
/// let file = h5mpi::File::options()
///     .alignment(4 << 20)
///     .hint("striping_unit", 4 << 20)
///     .hint("striping_factor", 16)
///     .create_parallel(&universe.world(), "run.h5")?;
/// # }
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FileOptions(Settings);

impl FileOptions {
    /// Starts each new dataset or chunk of at least `bytes` at a multiple of `bytes`, such as the
    /// stripe size of Lustre or the block size of GPFS.
    #[doc(alias = "H5Pset_alignment")]
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.0.alignment = bytes;
        self
    }

    /// Has a new file copy its rows into memory, for [`File::close_in_background`] to write while the
    /// program goes on. A process uses up to 1 GiB for that, and keeps it for its next file.
    ///
    /// Creating the file first completes those that the same ranks have in flight.
    pub fn background(self) -> Self {
        self.background_memory(SNAPSHOT_BYTES)
    }

    /// [`background`](Self::background) with up to so many `bytes` on this process. A call that has
    /// more waits while the oldest rows are written.
    pub fn background_memory(mut self, bytes: usize) -> Self {
        self.0.snapshot_budget = Some(bytes);
        self
    }

    /// [`File::create`] with these settings.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<File> {
        self.open_as(ProcessGroup::Alone, path.as_ref(), OpenMode::Create)
    }

    /// [`File::open`] with these settings.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<File> {
        self.open_as(ProcessGroup::Alone, path.as_ref(), OpenMode::Read)
    }

    /// [`File::open_rw`] with these settings.
    pub fn open_rw(&self, path: impl AsRef<Path>) -> Result<File> {
        self.open_as(ProcessGroup::Alone, path.as_ref(), OpenMode::Change)
    }

    /// [`File::open_or_create`] with these settings.
    pub fn open_or_create(&self, path: impl AsRef<Path>) -> Result<File> {
        self.open_or_create_as(&|| Ok(ProcessGroup::Alone), path.as_ref())
    }

    fn open_as(&self, ranks: ProcessGroup, path: &Path, access: OpenMode) -> Result<File> {
        Handle::open(ranks, path, access, &self.0).map(File::new)
    }

    /// The empty file is complete before it gets its name, so no kill can leave half of one.
    fn open_or_create_as(
        &self,
        ranks: &dyn Fn() -> Result<ProcessGroup>,
        path: &Path,
    ) -> Result<File> {
        match self.open_as(ranks()?, path, OpenMode::Change) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.open_as(ranks()?, path, OpenMode::Create)?
                    .end("create", Ending::CloseUnlessTaken)?;
                self.open_as(ranks()?, path, OpenMode::Change)
            }
            opened => opened,
        }
    }
}

#[cfg(feature = "parallel")]
impl FileOptions {
    /// Passes a hint to MPI-IO, such as `striping_factor` or `cb_nodes`. MPI ignores those that it
    /// does not know.
    #[doc(alias = "MPI_Info_set")]
    pub fn hint(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.0.hints.set(key, value);
        self
    }

    /// [`File::create_parallel`] with these settings.
    pub fn create_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<File> {
        self.open_as(ranks_of(comm)?, path.as_ref(), OpenMode::Create)
    }

    /// [`File::open_parallel`] with these settings.
    pub fn open_parallel(&self, comm: &impl Communicator, path: impl AsRef<Path>) -> Result<File> {
        self.open_as(ranks_of(comm)?, path.as_ref(), OpenMode::Read)
    }

    /// [`File::open_rw_parallel`] with these settings.
    pub fn open_rw_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<File> {
        self.open_as(ranks_of(comm)?, path.as_ref(), OpenMode::Change)
    }

    /// [`File::open_or_create_parallel`] with these settings.
    pub fn open_or_create_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<File> {
        self.open_or_create_as(&|| ranks_of(comm), path.as_ref())
    }
}

#[cfg(feature = "parallel")]
fn ranks_of(comm: &impl Communicator) -> Result<ProcessGroup> {
    Comm::duplicate(comm).map(ProcessGroup::Ranks)
}
