//! Opening a record file.

#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use mpi::traits::Communicator;

use super::file::RecordFile;
use super::settings::Settings;
use super::untyped::UntypedFile;
use crate::comm::communicator::Comm;
use crate::convert::Order;
use crate::error::Result;
use crate::fs::OpenMode;
use crate::layout::H5MpiType;

/// Settings to open a file with, from [`RecordFile::options`]. All ranks must make the same ones.
///
/// By default records are packed and in this machine's byte order.
///
/// ```no_run
/// use h5mpi::{H5MpiType, RecordFile};
///
/// #[derive(H5MpiType)]
/// #[repr(C)]
/// struct Hit { layer: u8, energy: f64 }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let from_fwrite = RecordFile::options().padded().big_endian();
/// let hits: Vec<Hit> = from_fwrite.open_parallel(&universe.world(), "hits.bin")?.read()?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[must_use]
pub struct RecordFileOptions<T> {
    settings: Settings,
    record: PhantomData<fn(T) -> T>,
}

impl<T: H5MpiType> RecordFile<T> {
    /// Begins a new file. It is written under a temporary name, and only [`close`](Self::close)
    /// puts it in the place of any earlier file at `path`.
    pub fn create_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().create_parallel(comm, path)
    }

    /// Opens a file for reading. Its length must be a whole number of records.
    ///
    /// If a job is appending to it, it has the records that were flushed by now.
    #[doc(alias = "MPI_File_open")]
    pub fn open_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_parallel(comm, path)
    }

    /// Opens a file that exists, to read it and to append records after its last, in place.
    ///
    /// Until it is closed or dropped, other writers are refused.
    pub fn open_rw_parallel(comm: &impl Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_rw_parallel(comm, path)
    }

    /// Settings for another form of record, or hints for MPI-IO, to create or open a file with.
    pub fn options() -> RecordFileOptions<T> {
        RecordFileOptions { settings: Settings::default(), record: PhantomData }
    }
}

impl<T: H5MpiType> RecordFileOptions<T> {
    /// Records as `fwrite` leaves them: each field where it is in memory, which takes
    /// `#[repr(C)]`. Padding and skipped fields are passed over, and written as zeros.
    pub fn padded(mut self) -> Self {
        self.settings.padded = true;
        self
    }

    /// Numbers with their most significant byte first.
    pub fn big_endian(mut self) -> Self {
        self.settings.order = Some(Order::Big);
        self
    }

    /// Numbers with their least significant byte first.
    pub fn little_endian(mut self) -> Self {
        self.settings.order = Some(Order::Little);
        self
    }

    /// Passes a hint to MPI-IO, such as `striping_factor`. MPI ignores those that it does not know.
    pub fn hint(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.settings.hints.set(key, value);
        self
    }

    /// [`RecordFile::create_parallel`] with these settings.
    pub fn create_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), OpenMode::Create)
    }

    /// [`RecordFile::open_parallel`] with these settings.
    pub fn open_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), OpenMode::Read)
    }

    /// [`RecordFile::open_rw_parallel`] with these settings.
    pub fn open_rw_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), OpenMode::Change)
    }

    fn open(&self, comm: Comm, path: &Path, access: OpenMode) -> Result<RecordFile<T>> {
        const {
            T::LAYOUT
                .assert_fixed_size("a record file has the same number of bytes for each record")
        };
        let untyped = UntypedFile::open(comm, path, access, &self.settings, T::LAYOUT)?;
        Ok(RecordFile { untyped, record: PhantomData })
    }
}

impl<T> Clone for RecordFileOptions<T> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), record: PhantomData }
    }
}

impl<T> fmt::Debug for RecordFileOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordFileOptions").field(&self.settings).finish()
    }
}
