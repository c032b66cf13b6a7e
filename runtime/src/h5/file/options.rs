//! How a file is opened.

use std::ffi::CString;
use std::path::Path;
use std::{fmt, fs};

use hdf5::file::{FileAccess, FileCloseDegree, FileCreate, MetadataCacheConfig};
use hdf5::plist::file_access::MetadataWriteStrategy;
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5F_ACC_RDWR, H5F_ACC_TRUNC, H5Fcreate, H5Fopen};
#[cfg(feature = "parallel")]
use mpi::traits::Communicator;

use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::{communicator::Comm, info::Hints, io as mpi_io};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::h5::file::File;
use crate::h5::sys::call::h5call;

/// Changed metadata stays in memory up to this size, so that between flushes the file on disk
/// goes on describing the rows that it had.
const METADATA_CACHE_BYTES: usize = 8 << 20;

/// If HDF5 starts while MPI runs, it shuts down in `MPI_Finalize` and later hands out the same ids
/// again, which the `hdf5` crate and open files still hold. So it starts before `main`.
#[cfg(all(feature = "mpi", unix))]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static START_HDF5_BEFORE_MPI: extern "C" fn() = {
    extern "C" fn start() {
        hdf5::sync::sync(|| ());
    }
    start
};

/// What may be done to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// An existing file is changed in place.
    Change,
    /// A draft is written, which replaces the file when it is closed.
    Create,
}

/// Settings for a parallel file system, from [`File::options`].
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
pub struct FileOptions {
    pub(crate) alignment: usize,
    #[cfg(feature = "parallel")]
    hints: Hints,
}

impl FileOptions {
    /// Starts each new dataset or chunk of at least `bytes` at a multiple of `bytes`, such as the
    /// stripe size of Lustre or the block size of GPFS.
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.alignment = bytes;
        self
    }

    /// [`File::create`] with these settings.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<File> {
        File::new(ProcessGroup::Alone, path.as_ref(), Access::Create, self)
    }

    /// [`File::open`] with these settings.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<File> {
        File::new(ProcessGroup::Alone, path.as_ref(), Access::Read, self)
    }

    /// [`File::open_rw`] with these settings.
    pub fn open_rw(&self, path: impl AsRef<Path>) -> Result<File> {
        File::new(ProcessGroup::Alone, path.as_ref(), Access::Change, self)
    }

    /// Opens the file itself, on every rank of `ranks`.
    pub(crate) fn open_raw(
        &self,
        ranks: &ProcessGroup,
        path: &Path,
        access: Access,
    ) -> Result<hdf5::File> {
        if access != Access::Create && ranks.is_parallel() {
            // MPI-IO words its errors poorly, and parallel HDF5 can hang on a damaged file.
            ranks.on_first(|| self.open_raw(&ProcessGroup::Alone, path, Access::Read).map(drop))?;
        }
        #[cfg(feature = "parallel")]
        if access == Access::Create && ranks.is_parallel() && self.hints.has_striping() {
            ranks.on_first(|| mpi_io::restripe(path, &self.hints))?;
        }
        let prepare = || {
            ensure!(
                fs::metadata(path)?.is_file(),
                Input,
                "it is a directory, or not a regular file"
            );
            let (name, held) = usable_name(ranks, path)?;
            let name = CString::new(name).map_err(|_| error!(Input, "the path holds a NUL"))?;
            let creation = || FileCreate::build().obj_track_times(false).finish();
            let creation = (access == Access::Create).then(creation).transpose()?;
            Ok((name, held, creation, self.access_list(ranks, access)?))
        };
        let (name, _held, creation, list) = ranks.all_ok(prepare())?;
        // SAFETY: the name ends in a NUL, the lists are live, and the result is a new id.
        let opened = unsafe {
            let (name, list) = (name.as_ptr(), list.id());
            match &creation {
                Some(creation) => h5call!(H5Fcreate(name, H5F_ACC_TRUNC, creation.id(), list)),
                None if access == Access::Read => h5call!(H5Fopen(name, H5F_ACC_RDONLY, list)),
                None => h5call!(H5Fopen(name, H5F_ACC_RDWR, list)),
            }
            .and_then(|id| Ok(hdf5::from_id(id)?))
        };
        ranks.all_ok(opened.map_err(|error| match error.kind() {
            ErrorKind::Format => error.within("it is not an HDF5 file, or not a whole one"),
            _ => error,
        }))
    }

    fn access_list(&self, ranks: &ProcessGroup, access: Access) -> Result<FileAccess> {
        let mut list = FileAccess::build();
        if access != Access::Read {
            // This format has checksums and large attributes, and still opens after a crash.
            list.libver_v18().mdc_config(&MetadataCacheConfig {
                initial_size: METADATA_CACHE_BYTES,
                min_size: METADATA_CACHE_BYTES,
                max_size: METADATA_CACHE_BYTES,
                dirty_bytes_threshold: METADATA_CACHE_BYTES,
                min_clean_fraction: 0.0,
                // Otherwise each rank writes a few entries, in no order.
                metadata_write_strategy: MetadataWriteStrategy::ProcessZeroOnly,
                ..Default::default()
            });
            // Room that HDF5 keeps in hand is not listed as free, and makes a flush shrink the file.
            list.meta_block_size(0).small_data_block_size(0);
        }
        if self.alignment > 1 {
            list.alignment(self.alignment as u64, self.alignment as u64);
        }
        if access == Access::Create {
            // Nobody else writes a draft, and a child process would inherit the lock.
            list.file_locking(false);
        }
        if access == Access::Create || ranks.is_parallel() {
            list.fclose_degree(FileCloseDegree::Strong);
        }
        #[cfg(feature = "parallel")]
        if let ProcessGroup::Ranks(comm) = ranks {
            let info = self.hints.to_info()?;
            return Ok(list.mpio(comm.raw(), Some(info.raw())).finish()?);
        }
        Ok(list.finish()?)
    }

    /// A line for each setting, for the ranks to compare.
    pub(crate) fn lines(&self) -> impl fmt::Display {
        let lines = format!("an alignment of {}\n", self.alignment);
        #[cfg(feature = "parallel")]
        let lines = format!("{lines}{}", self.hints);
        lines
    }
}

/// A name by which `ranks` can open `path`, and a file that must be held until it has.
#[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
fn usable_name(ranks: &ProcessGroup, path: &Path) -> Result<(Vec<u8>, Option<fs::File>)> {
    #[cfg(feature = "parallel")]
    if ranks.is_parallel() && mpi_io::plain_name(path)?.is_none() {
        let held = fs::File::open(path)?;
        return Ok((mpi_io::descriptor_name(&held), Some(held)));
    }
    Ok((path.as_os_str().as_encoded_bytes().into(), None))
}

#[cfg(feature = "parallel")]
impl FileOptions {
    /// Passes a hint to MPI-IO, such as `striping_factor` or `cb_nodes`. MPI ignores those that it
    /// does not know.
    pub fn hint(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.hints.set(key, value);
        self
    }

    /// [`File::create_parallel`] with these settings.
    pub fn create_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<File> {
        File::new(ProcessGroup::Ranks(Comm::duplicate(comm)?), path.as_ref(), Access::Create, self)
    }

    /// [`File::open_parallel`] with these settings.
    pub fn open_parallel(&self, comm: &impl Communicator, path: impl AsRef<Path>) -> Result<File> {
        File::new(ProcessGroup::Ranks(Comm::duplicate(comm)?), path.as_ref(), Access::Read, self)
    }

    /// [`File::open_rw_parallel`] with these settings.
    pub fn open_rw_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<File> {
        File::new(ProcessGroup::Ranks(Comm::duplicate(comm)?), path.as_ref(), Access::Change, self)
    }
}
