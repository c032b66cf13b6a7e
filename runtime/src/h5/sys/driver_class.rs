//! The table of a file driver, and the two variants of the POSIX driver that serial files use.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use hdf5::file::FileAccess;
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5F_ACC_RDWR};
use hdf5_sys::h5fd::{H5FDclose, H5FDopen, H5FDregister};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5Pset_driver;

use super::call::h5call;
use crate::error::{Error, Result, error};

/// `H5FD_t`, which `hdf5-sys` declares without `access_flags`.
#[repr(C)]
pub(super) struct RawFile {
    pub(super) driver_id: hid_t,
    pub(super) class: *const Class,
    _number: c_ulong,
    _access_flags: c_uint,
    _feature_flags: c_ulong,
    _addresses_and_alignment: [u64; 4],
    _is_paged: bool,
}

/// An address that only HDF5 follows.
pub(super) type Unused = usize;
type Open = unsafe extern "C" fn(*const c_char, c_uint, hid_t, u64) -> *mut RawFile;
type Transfer = unsafe extern "C" fn(*mut RawFile, c_int, hid_t, u64, usize, *mut c_void) -> c_int;

/// `H5FD_class_t`, which `hdf5-sys` declares as it was in HDF5 1.8.
#[repr(C)]
pub(super) struct Class {
    #[cfg(hdf5_1_14)]
    pub(super) version: c_uint,
    #[cfg(hdf5_1_14)]
    pub(super) value: c_int,
    pub(super) name: Unused,
    pub(super) _max_address: u64,
    pub(super) _close_degree: c_int,
    pub(super) _terminate_to_dxpl_free: [Unused; 11],
    pub(super) open: Open,
    pub(super) close: unsafe extern "C" fn(*mut RawFile) -> c_int,
    pub(super) cmp: Unused,
    pub(super) _query_to_free: [Unused; 4],
    pub(super) get_eoa: unsafe extern "C" fn(*const RawFile, c_int) -> u64,
    pub(super) set_eoa: unsafe extern "C" fn(*mut RawFile, c_int, u64) -> c_int,
    pub(super) _get_eof: Unused,
    pub(super) get_handle: unsafe extern "C" fn(*mut RawFile, hid_t, *mut *mut c_void) -> c_int,
    pub(super) read: Transfer,
    pub(super) write: Transfer,
    /// The reads and writes of vectors and of selections. Only MPI-IO has them, for raw data.
    pub(super) batched: [AtomicUsize; if cfg!(hdf5_1_14) { 4 } else { 0 }],
    pub(super) _flush: Unused,
    pub(super) truncate: Unused,
    pub(super) lock_and_unlock: [Unused; 2],
    pub(super) _delete_and_ctl: [Unused; if cfg!(hdf5_1_14) { 2 } else { 0 }],
    pub(super) _free_list_map: [c_int; 7],
}

impl Class {
    pub(super) fn has_known_layout(&self) -> bool {
        #[cfg(hdf5_1_14)]
        return self.version == 1;
        #[cfg(not(hdf5_1_14))]
        true
    }
}

pub(super) fn unknown_layout() -> Error {
    let (major, minor, release) = hdf5::library_version();
    error!(Hdf5, "h5mpi does not know the file drivers of HDF5 {major}.{minor}.{release}")
}

/// HDF5's POSIX driver, registered twice more with small changes.
struct Variants {
    /// Gives each open a view of its own. HDF5 would hand out the view that an earlier open in this
    /// process has, however stale, or refuse to write while one exists.
    reader: hid_t,
    /// Also has no lock. With one, HDF5 marks a file of its newest format as open, which keeps
    /// readers out, and after a kill everybody.
    writer: hid_t,
    posix_open: Open,
}

static VARIANTS: OnceLock<Result<Variants>> = OnceLock::new();
/// Whether the file that HDF5 is opening is the one that we asked for. HDF5's lock guards it.
static IS_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Has `open` open a serial file with `list`, once that has been given one of the variants.
pub(crate) fn open_serial<T>(
    list: &FileAccess,
    writes: bool,
    open: impl FnOnce() -> Result<T>,
) -> Result<T> {
    hdf5::sync::sync(|| {
        let variants = VARIANTS.get_or_init(register).as_ref().map_err(Error::clone)?;
        let driver = if writes { variants.writer } else { variants.reader };
        // SAFETY: both ids are live, and the POSIX driver takes no settings.
        unsafe { h5call!(H5Pset_driver(list.id(), driver, null())) }?;
        IS_REQUESTED.store(true, Relaxed);
        let opened = open();
        IS_REQUESTED.store(false, Relaxed);
        opened
    })
}

fn register() -> Result<Variants> {
    let list = FileAccess::build().sec2().finish()?;
    // SAFETY: HDF5's lock is held. An open file points to its class, which is copied only if it has
    // the layout that is declared here. `H5FDregister` copies a class in turn, but for its name.
    unsafe {
        let file = H5FDopen(c"/dev/null".as_ptr(), H5F_ACC_RDONLY, list.id(), u64::MAX);
        let class = file.cast::<RawFile>().as_ref().map(|file| file.class);
        let posix = class.filter(|&class| (*class).has_known_layout()).ok_or_else(unknown_layout);
        let posix = posix?;
        let variant = || Class {
            name: c"h5mpi".as_ptr().expose_provenance(),
            // The numbers from 256 to 511 are for drivers that need none of their own.
            #[cfg(hdf5_1_14)]
            value: 405,
            cmp: 0,
            ..posix.read()
        };
        let reader = variant();
        let writer = Class { open: open_for_writer, lock_and_unlock: [0; 2], ..variant() };
        h5call!(H5FDclose(file))?;
        Ok(Variants {
            reader: h5call!(H5FDregister((&raw const reader).cast()))?,
            writer: h5call!(H5FDregister((&raw const writer).cast()))?,
            posix_open: reader.open,
        })
    }
}

/// HDF5 also opens the targets of external links with it. One that has a writer, perhaps this very
/// process, would be damaged by a second.
unsafe extern "C" fn open_for_writer(
    name: *const c_char,
    flags: c_uint,
    list: hid_t,
    max_address: u64,
) -> *mut RawFile {
    // SAFETY: HDF5 passes a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes());
    let has_writer = || matches!(crate::fs::lock::holder(path.as_ref()), Ok(Some(_)));
    match VARIANTS.get() {
        Some(Ok(variants))
            if IS_REQUESTED.load(Relaxed) || flags & H5F_ACC_RDWR == 0 || !has_writer() =>
        {
            // SAFETY: these are the arguments that HDF5 would have given to that function.
            unsafe { (variants.posix_open)(name, flags, list, max_address) }
        }
        _ => null_mut(),
    }
}
