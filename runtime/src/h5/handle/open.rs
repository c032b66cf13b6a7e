//! Having HDF5 open a file, after any change that a killed writer left is rolled back.

use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use hdf5::file::{FileAccess, FileCloseDegree, FileCreate, MetadataCacheConfig};
use hdf5::plist::file_access::MetadataWriteStrategy;
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5F_ACC_RDWR, H5F_ACC_TRUNC, H5Fcreate, H5Fopen};

use super::shared_reads::FEW_RANKS;
use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::{info::Hints, io as mpi_io};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::fs::OpenMode;
use crate::fs::disk::Disk;
use crate::fs::generation::Generation;
use crate::fs::lock::{self, WriterLock};
use crate::fs::names::leads_to;
use crate::fs::temp_file::TempFile;
use crate::fs::{journal, leftovers, system};
use crate::h5::sys::call::h5call;
use crate::h5::sys::driver::Driver;
use crate::h5::sys::driver_class::open_serial;
use crate::sync;

/// Changed metadata stays in memory up to this size, and so mostly until a flush.
const METADATA_CACHE_BYTES: usize = 8 << 20;
/// How long a reader waits for another process to finish a flush or a rollback.
const JOURNAL_WAIT: Duration = Duration::from_secs(5);
/// How often a reader starts again because the file has been replaced.
const MAX_ATTEMPTS: usize = 1000;

/// If HDF5 starts while MPI runs, it shuts down in `MPI_Finalize` and later hands out the same ids
/// again, which the `hdf5` crate and open files still hold. So it starts before `main`.
#[cfg(feature = "mpi")]
#[used]
#[unsafe(link_section = ".init_array")]
static START_HDF5_BEFORE_MPI: extern "C" fn() = {
    extern "C" fn start() {
        hdf5::sync::sync(|| ());
    }
    start
};

/// What the user has chosen. It displays as a line for each setting, for the ranks to compare.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) alignment: usize,
    /// The bytes that a new file may keep in memory, if it is written in the background.
    pub(crate) snapshot_budget: Option<usize>,
    #[cfg(feature = "parallel")]
    pub(crate) hints: Hints,
}

/// What a rank holds of a file, besides HDF5's handle.
#[derive(Default)]
pub(super) struct Held {
    /// On rank 0, for a new file.
    pub(super) temp_file: Option<TempFile>,
    /// On rank 0, for a file that is changed.
    pub(super) lock: Option<WriterLock>,
    /// On every rank, for a file that is read.
    pub(super) generation: Option<Arc<Generation>>,
    /// None if the file is only read, and by few ranks.
    pub(super) driver: Option<Driver>,
    /// The bytes before HDF5's own, in a file that is changed.
    pub(super) user_block: u64,
}

type Opened = (hdf5::File, Arc<Mutex<Disk>>);

impl OpenMode {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Read => "open",
            Self::Change => "change",
            Self::Create => "create",
        }
    }

    fn failed(self, error: Error, path: &Path) -> Error {
        error.within(format_args!("cannot {} {}", self.verb(), path.display()))
    }
}

impl Held {
    /// Makes the temporary file, or checks one that exists. Only rank 0 does anything.
    fn prepare(ranks: &ProcessGroup, path: &Path, access: OpenMode) -> Result<Self> {
        match access {
            _ if ranks.rank() > 0 => Ok(Self::default()),
            OpenMode::Create => {
                Ok(Self { temp_file: Some(TempFile::begin(path)?), ..Self::default() })
            }
            _ => check_existing(path, access, ranks.is_parallel())
                .map_err(|error| access.failed(leftovers::mention(error, path), path)),
        }
    }

    /// This rank's own descriptor of the file. A reader shares it with its generation.
    fn descriptor(&mut self, path: &Path, access: OpenMode) -> io::Result<Arc<fs::File>> {
        if let Some(generation) = &self.generation {
            return Ok(generation.file().clone());
        }
        let file =
            Arc::new(fs::File::options().read(true).write(access != OpenMode::Read).open(path)?);
        if access == OpenMode::Read {
            self.generation = Some(Generation::of(file.clone())?.into());
        }
        Ok(file)
    }

    /// An error if this rank has the writer's lock, and another job has ignored that.
    pub(super) fn check_lock(&self) -> Result<()> {
        self.lock.as_ref().map_or(Ok(()), WriterLock::check)
    }
}

/// Also brings the file to the state of its last flush.
fn check_existing(path: &Path, access: OpenMode, uses_mpi: bool) -> Result<Held> {
    ensure!(fs::metadata(path)?.is_file(), Input, "it is a directory, or not a regular file");
    let held = match access {
        OpenMode::Read => {
            Held { generation: Some(wait_for_commit(path)?.into()), ..Held::default() }
        }
        _ => Held { lock: Some(lock_and_recover(path, uses_mpi)?), ..Held::default() },
    };
    if uses_mpi || access == OpenMode::Change {
        // Only a serial reader notices another program's mark that it has the file open. Besides,
        // MPI-IO words its errors poorly, and parallel HDF5 can hang on a damaged file.
        let list = Settings::default().access_list(&ProcessGroup::Alone, OpenMode::Read)?;
        open_hdf5(&ProcessGroup::Alone, &c_path(path)?, OpenMode::Read, &list)?;
    }
    Ok(held)
}

fn lock_and_recover(path: &Path, uses_mpi: bool) -> Result<WriterLock> {
    let lock = WriterLock::acquire(path, uses_mpi)?;
    journal::recover(&fs::File::options().read(true).write(true).open(path)?)?;
    Ok(lock)
}

/// Opens a file for reading, at a moment when it has no journal.
fn wait_for_commit(path: &Path) -> Result<Generation> {
    let start = Instant::now();
    loop {
        let generation = Generation::of(fs::File::open(path)?.into())?;
        let file = generation.file();
        // Other HDF5 programs hold an exclusive `flock` while they write.
        let is_held = system::is_refused(&system::lock_shared(file));
        system::unlock(file);
        ensure!(
            !is_held || lock::holder(path)?.is_some(),
            Locked,
            "it is open for writing, in another program"
        );
        if journal::committed_len(file)?.is_none() {
            return Ok(generation);
        }
        ensure!(
            start.elapsed() < JOURNAL_WAIT,
            Locked,
            "another job is overwriting parts of it: try again once that has flushed"
        );
        match lock::holder(path)?.is_none().then(|| lock_and_recover(path, false)) {
            Some(Ok(_)) => {}
            Some(Err(error)) if error.kind() != ErrorKind::Locked => {
                let cure = "its writer was killed, and going back to the last flush needs a write";
                return Err(error.within(cure));
            }
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

impl Settings {
    /// Fills `held`, also if it then fails. It begins by agreeing on `earlier`. Collective.
    pub(super) fn open(
        &self,
        ranks: &ProcessGroup,
        (path, access): (&Path, OpenMode),
        earlier: Result<()>,
        held: &mut Held,
    ) -> Result<Opened> {
        for _ in 0..MAX_ATTEMPTS {
            let prepared = earlier.clone().and_then(|()| Held::prepare(ranks, path, access));
            ranks.all_ok(prepared.map(|ours| *held = ours))?;
            let opened = self.try_open(ranks, path, access, held);
            if let Some(opened) = opened.map_err(|error| access.failed(error, path))? {
                return Ok(opened);
            }
        }
        Err(access.failed(error!(Locked, "another program keeps replacing it"), path))
    }

    /// There is none if a reader's file was replaced meanwhile, so that ranks may have different ones.
    fn try_open(
        &self,
        ranks: &ProcessGroup,
        path: &Path,
        access: OpenMode,
        held: &mut Held,
    ) -> Result<Option<Opened>> {
        // The ranks may have different working directories, and each may change its own.
        let place = held.temp_file.as_ref().map_or(path, TempFile::path);
        let place = std::path::absolute(place).unwrap_or_else(|_| place.into());
        let place = ranks.broadcast(place.into_os_string().into_vec())?;
        let place = PathBuf::from(OsString::from_vec(place));
        #[cfg(feature = "parallel")]
        if access == OpenMode::Create && ranks.is_parallel() && self.hints.has_striping() {
            let restriped = (ranks.rank() == 0).then(|| mpi_io::restripe(&place, &self.hints));
            ranks.all_ok(restriped.transpose())?;
        }
        let mut prepare = || {
            // This copies the communicator, so it comes before anything can fail on one rank.
            let list = self.access_list(ranks, access)?;
            // MPI-IO can hang if only some ranks see the file.
            let file = held.descriptor(&place, access)?;
            Ok((list, usable_name(ranks, &place, &file)?, file))
        };
        let (list, name, file) = ranks.all_ok(prepare())?;
        let raw = ranks.all_ok(open_hdf5(ranks, &name, access, &list))?;
        // Each rank has held its file since before an agreement, so if the name still leads to it
        // on all, they have the same one.
        if access == OpenMode::Read && ranks.greatest((!leads_to(&place, &file)).into())? > 0 {
            return Ok(None);
        }
        let disk = Arc::new(Mutex::new(Disk::new(place, file, ranks.is_parallel())));
        if access != OpenMode::Read || ranks.size() > FEW_RANKS {
            let driver = Driver::interpose(&raw, &list, ranks.is_parallel(), disk.clone());
            held.driver = Some(ranks.all_ok(driver)?);
        }
        if access == OpenMode::Change {
            held.user_block = raw.userblock();
        }
        if access != OpenMode::Read && ranks.rank() == 0 {
            sync::lock(&disk).start_journal(held.user_block, access == OpenMode::Create);
        }
        if let Some(budget) = self.budget(access) {
            sync::lock(&disk).start_snapshot(budget);
        }
        Ok(Some((raw, disk)))
    }

    /// The memory for a snapshot, if the file is written in the background.
    pub(super) fn budget(&self, access: OpenMode) -> Option<usize> {
        self.snapshot_budget.filter(|_| access == OpenMode::Create)
    }

    fn access_list(&self, ranks: &ProcessGroup, access: OpenMode) -> Result<FileAccess> {
        let mut list = FileAccess::build();
        // HDF5's own lock would keep readers from a file that is written, and fails on file systems
        // that have no locks.
        list.file_locking(false);
        if access != OpenMode::Read {
            // This format has checksums and large attributes, and still opens after a crash.
            list.libver_v18().mdc_config(&MetadataCacheConfig {
                initial_size: METADATA_CACHE_BYTES,
                min_size: METADATA_CACHE_BYTES,
                max_size: METADATA_CACHE_BYTES,
                dirty_bytes_threshold: METADATA_CACHE_BYTES,
                min_clean_fraction: 0.0,
                // Rank 0 keeps the journal, and must see every write of metadata.
                metadata_write_strategy: MetadataWriteStrategy::ProcessZeroOnly,
                ..Default::default()
            });
            // Room that HDF5 keeps in hand is not listed as free, and would be lost at each flush.
            list.meta_block_size(0).small_data_block_size(0);
        }
        if self.alignment > 1 {
            list.alignment(self.alignment as u64, self.alignment as u64);
        }
        if access != OpenMode::Read || ranks.is_parallel() {
            list.fclose_degree(FileCloseDegree::Strong);
        }
        #[cfg(feature = "parallel")]
        if let Some(comm) = ranks.comm() {
            let (list, info) = (list.finish()?, self.hints.to_info()?);
            // The builder's own `mpio` would duplicate the communicator twice more.
            // SAFETY: the list, the communicator and the hints are live, and HDF5 copies the last two.
            unsafe { h5call!(hdf5_sys::h5p::H5Pset_fapl_mpio(list.id(), comm.raw(), info.raw())) }?;
            return Ok(list);
        }
        Ok(list.finish()?)
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "an alignment of {}", self.alignment)?;
        let background = if self.snapshot_budget.is_some() { "chosen" } else { "not chosen" };
        writeln!(f, "{background} background writes")?;
        #[cfg(feature = "parallel")]
        self.hints.fmt(f)?;
        Ok(())
    }
}

/// Collective within HDF5, but it does not agree on errors.
fn open_hdf5(
    ranks: &ProcessGroup,
    name: &CStr,
    access: OpenMode,
    list: &FileAccess,
) -> Result<hdf5::File> {
    // SAFETY: the name ends in a NUL, the lists are live, and the result is a new id.
    let open = || unsafe {
        let (name, list) = (name.as_ptr(), list.id());
        let id = match access {
            OpenMode::Read => h5call!(H5Fopen(name, H5F_ACC_RDONLY, list))?,
            OpenMode::Change => h5call!(H5Fopen(name, H5F_ACC_RDWR, list))?,
            OpenMode::Create => {
                let creation = FileCreate::build().obj_track_times(false).finish()?;
                h5call!(H5Fcreate(name, H5F_ACC_TRUNC, creation.id(), list))?
            }
        };
        Ok(hdf5::from_id(id)?)
    };
    let writes = access != OpenMode::Read;
    let opened = if ranks.is_parallel() { open() } else { open_serial(list, writes, open) };
    opened.map_err(|error| match error.kind() {
        ErrorKind::Format => error.within("it is not an HDF5 file, or not a whole one"),
        _ => error,
    })
}

/// A name by which `ranks` can open `path`, for as long as this process has it open as `file`.
#[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
fn usable_name(ranks: &ProcessGroup, path: &Path, file: &fs::File) -> Result<CString> {
    #[cfg(feature = "parallel")]
    if ranks.is_parallel() && mpi_io::plain_name(path)?.is_none() {
        return c_path(OsString::from_vec(mpi_io::descriptor_name(file)).as_ref());
    }
    c_path(path)
}

fn c_path(path: &Path) -> Result<CString> {
    let bytes = path.as_os_str().as_encoded_bytes();
    CString::new(bytes).map_err(|_| error!(Input, "the path holds a NUL"))
}
