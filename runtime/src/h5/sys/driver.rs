//! Interposing on the file driver of an open file.
//!
//! HDF5 calls its driver through a table that each open file points to. We point one file at a copy
//! of that table, with five entries replaced, and leave the rest to HDF5's own POSIX or MPI-IO driver.
//! Registering a driver would not do: before 1.14, `H5FDregister` drops the entries for MPI.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::slice;
use std::sync::{Arc, Mutex};

use hdf5_sys::h5f::H5Fget_vfd_handle;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_driver};

use super::call::h5call;
use super::driver_class::{Class, RawFile, Unused, unknown_layout};
use crate::error::{Result, ensure};
use crate::sync::lock;

/// `H5FD_MEM_DRAW`: the values of a dataset, as opposed to metadata.
const RAW_DATA: c_int = 3;

/// Sees what HDF5 asks of a file, except for raw data that goes through MPI-IO, whose place is
/// hidden in MPI datatypes. Offsets count from the start of the file. HDF5 never truncates it.
pub(crate) trait Interposer: Send {
    /// True if the write has been taken care of. Otherwise HDF5's own driver makes it.
    fn write(&mut self, offset: u64, bytes: &[u8], is_raw_data: bool) -> bool;

    /// May correct what was read. False makes the read fail.
    fn read(&mut self, offset: u64, bytes: &mut [u8], is_raw_data: bool) -> bool;

    /// The space that HDF5 has allocated now ends at `end`.
    fn set_end(&mut self, end: u64);
}

/// Bytes of a file, by their offsets.
pub(crate) type Reads = BTreeMap<u64, Vec<u8>>;

/// What an interposed file points to instead of its class. Closing the file frees it.
#[repr(C)]
struct Hooks {
    class: Class,
    /// Before 1.14, the class of MPI-IO goes on with `get_rank`, `get_size` and `get_comm`. Some
    /// versions have a fourth entry, for collective metadata writes, which we do not turn on.
    mpi_entries: [Unused; 4],
    original: *const Class,
    uses_mpi: bool,
    interposer: Arc<Mutex<dyn Interposer>>,
    raw_mode: RawMode,
}

/// What happens to raw data.
enum RawMode {
    Plain,
    /// The interposer sees it being written, also under MPI-IO.
    Interposed,
    /// These ranges have been read.
    Traced(Vec<Range<u64>>),
    /// These bytes have been read, metadata included, and so many more may be kept.
    Recorded(Reads, usize),
    /// These bytes need not be read.
    Replayed(Reads),
    Unwritten,
}

/// Has `interposer` see all further reads and writes of `file`, and tells it where the file ends.
/// `file` must use the MPI-IO driver if `uses_mpi`, and the POSIX driver otherwise.
pub(crate) fn interpose(
    file: &hdf5::File,
    uses_mpi: bool,
    interposer: Arc<Mutex<dyn Interposer>>,
) -> Result<()> {
    hdf5::sync::sync(|| {
        let raw = raw_file(file, uses_mpi)?.as_ptr();
        // SAFETY: `raw_file` has checked the file and its class, and we hold HDF5's lock. The MPI-IO
        // class of these versions has three more entries. The hooks live until `close` frees them.
        unsafe {
            let (original, mut mpi_entries) = ((*raw).class, [std::ptr::null(); 4]);
            if uses_mpi && cfg!(not(hdf5_1_14)) {
                mpi_entries[..3].copy_from_slice(slice::from_raw_parts(original.add(1).cast(), 3));
            }
            lock(&interposer).set_end(((*original).get_eoa)(raw, 0));
            let mut class = *original;
            (class.close, class.set_eoa, class.truncate) = (CLOSE, set_eoa, std::ptr::null());
            (class.read, class.write) = (read, write);
            let hooks = Hooks {
                class,
                mpi_entries,
                original,
                uses_mpi,
                interposer,
                raw_mode: RawMode::Plain,
            };
            (*raw).class = Box::into_raw(Box::new(hooks)).cast();
        }
        Ok(())
    })
}

/// The bytes of an interposed `file` from which `work` reads raw data. Its reads must be independent.
pub(crate) fn trace_reads(
    file: &hdf5::File,
    work: impl FnOnce() -> Result<()>,
) -> Result<Vec<Range<u64>>> {
    hdf5::sync::sync(|| {
        set_raw_mode(file, RawMode::Traced(Vec::new()))?;
        match work().and(set_raw_mode(file, RawMode::Plain))? {
            RawMode::Traced(ranges) => Ok(ranges),
            _ => Ok(Vec::new()),
        }
    })
}

/// Also gives the first few MiB that `work` reads from an interposed `file`. Its reads must be
/// independent.
pub(crate) fn record_reads<T>(
    file: &hdf5::File,
    work: impl FnOnce() -> Result<T>,
) -> (Result<T>, Reads) {
    const MAX_BYTES: usize = 4 << 20;
    hdf5::sync::sync(|| {
        let outcome =
            set_raw_mode(file, RawMode::Recorded(Reads::new(), MAX_BYTES)).and_then(|_| work());
        match set_raw_mode(file, RawMode::Plain) {
            Ok(RawMode::Recorded(reads, _)) => (outcome, reads),
            _ => (outcome, Reads::new()),
        }
    })
}

/// Has `work` take what it can from `reads`, and not from the interposed `file`. Its reads must be
/// independent.
pub(crate) fn replay_reads<T>(
    file: &hdf5::File,
    reads: Reads,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    hdf5::sync::sync(|| {
        set_raw_mode(file, RawMode::Replayed(reads))?;
        let outcome = work();
        set_raw_mode(file, RawMode::Plain).and(outcome)
    })
}

/// Has the interposer of `file` see the raw data that `work` writes. Its writes must be independent.
pub(crate) fn interpose_raw_writes(
    file: &hdf5::File,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // The lock keeps other threads from making a collective write to the file meanwhile.
    hdf5::sync::sync(|| {
        set_raw_mode(file, RawMode::Interposed)?;
        work().and(set_raw_mode(file, RawMode::Plain)).map(drop)
    })
}

/// Drops the raw data that `work` writes to an interposed `file`. Its writes must be independent.
pub(crate) fn without_raw_writes(
    file: &hdf5::File,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    hdf5::sync::sync(|| {
        set_raw_mode(file, RawMode::Unwritten)?;
        work().and(set_raw_mode(file, RawMode::Plain)).map(drop)
    })
}

/// Gives the mode that it replaces. HDF5's lock must be held.
fn set_raw_mode(file: &hdf5::File, mode: RawMode) -> Result<RawMode> {
    let mut handle = null_mut();
    // SAFETY: `interpose` has checked where this file's driver has its handle. Doing so again would
    // copy the access list, which is collective. The class is the first field of our hooks if it has
    // our `close`, and we hold HDF5's lock, so no callback uses them meanwhile.
    unsafe {
        h5call!(H5Fget_vfd_handle(file.id(), H5P_DEFAULT, &mut handle))?;
        let raw = handle.cast::<RawFile>().sub(1);
        let is_ours = std::ptr::fn_addr_eq((*(*raw).class).close, CLOSE);
        ensure!(is_ours, Hdf5, "the file is not open for writing");
        let hooks = hooks(raw);
        hooks.class.batched = (*hooks.original).batched;
        if !matches!(mode, RawMode::Plain) {
            // Without these entries, HDF5 makes a plain transfer of each piece.
            hooks.class.batched.fill(std::ptr::null());
        }
        Ok(std::mem::replace(&mut hooks.raw_mode, mode))
    }
}

/// The driver's struct for `file`. Both drivers begin theirs with an `H5FD_t`, as they must, and go
/// on with the handle, whose address HDF5 gives out. HDF5's lock must be held.
///
/// Asking a parallel file for its driver copies a communicator. All ranks must do that or none,
/// whatever files each has opened before, so a collective caller passes `always_asks`.
fn raw_file(file: &hdf5::File, always_asks: bool) -> Result<NonNull<RawFile>> {
    /// The drivers that have been met.
    static DRIVERS: Mutex<Vec<hid_t>> = Mutex::new(Vec::new());
    let (mut drivers, mut handle, mut again) = (lock(&DRIVERS), null_mut(), null_mut());
    // SAFETY: the ids are live. The handle lies behind an `H5FD_t`, so `raw` is within the driver's
    // struct, and its class is only followed once the driver's id has been found in its place.
    let (raw, is_known) = unsafe {
        h5call!(H5Fget_vfd_handle(file.id(), H5P_DEFAULT, &mut handle))?;
        let raw = handle.cast::<RawFile>().sub(1);
        if always_asks || !raw.is_aligned() || !drivers.contains(&(*raw).driver_id) {
            let list = file.access_plist()?;
            let driver = h5call!(H5Pget_driver(list.id()))?;
            drivers.retain(|&known| known != driver);
            drivers.push(driver);
        }
        let is_known = raw.is_aligned()
            && drivers.contains(&(*raw).driver_id)
            && (*(*raw).class).has_known_layout()
            && ((*(*raw).class).get_handle)(raw, H5P_DEFAULT, &mut again) >= 0;
        (raw, is_known && again == handle)
    };
    NonNull::new(raw).filter(|_| is_known).ok_or_else(unknown_layout)
}

/// # Safety
///
/// `file` must be open and interposed, and this the only reference to its hooks. That holds within a
/// callback, because HDF5 runs one call at a time.
unsafe fn hooks<'a>(file: *mut RawFile) -> &'a mut Hooks {
    // SAFETY: `interpose` made the class pointer from a box of `Hooks`.
    unsafe { &mut *(*file).class.cast::<Hooks>().cast_mut() }
}

/// One address for [`close`], which may be compiled more than once.
static CLOSE: unsafe extern "C" fn(*mut RawFile) -> c_int = close;

unsafe extern "C" fn close(file: *mut RawFile) -> c_int {
    // SAFETY: HDF5 closes a file once, and does not look at its class afterwards.
    unsafe {
        let original = Box::from_raw((*file).class.cast::<Hooks>().cast_mut()).original;
        (*file).class = original;
        ((*original).close)(file)
    }
}

unsafe extern "C" fn set_eoa(file: *mut RawFile, kind: c_int, end: u64) -> c_int {
    // SAFETY: HDF5 passes the interposed file, which is also one of the original class.
    unsafe {
        let hooks = hooks(file);
        lock(&hooks.interposer).set_end(end);
        ((*hooks.original).set_eoa)(file, kind, end)
    }
}

unsafe extern "C" fn read(
    file: *mut RawFile,
    kind: c_int,
    list: hid_t,
    offset: u64,
    len: usize,
    to: *mut c_void,
) -> c_int {
    // SAFETY: HDF5 passes the interposed file, which is also one of the original class. Except for
    // collective reads of raw data, `to` is `len` adjacent bytes, which a read that succeeds fills.
    unsafe {
        if let RawMode::Replayed(reads) = &hooks(file).raw_mode
            && let Some(bytes) = reads.get(&offset).and_then(|bytes| bytes.get(..len))
        {
            to.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), len);
            return 0;
        }
        let status = ((*hooks(file).original).read)(file, kind, list, offset, len, to);
        let (hooks, is_raw_data) = (hooks(file), kind == RAW_DATA);
        if let (RawMode::Traced(traced), true) = (&mut hooks.raw_mode, is_raw_data) {
            traced.push(offset..offset + len as u64);
        }
        if let RawMode::Recorded(reads, room) = &mut hooks.raw_mode
            && status >= 0
            && (1..=*room).contains(&len)
        {
            *room -= len;
            reads.insert(offset, slice::from_raw_parts(to.cast(), len).to_vec());
        }
        if status < 0 || len == 0 || hooks.uses_mpi && is_raw_data {
            return status;
        }
        let bytes = slice::from_raw_parts_mut(to.cast(), len);
        if lock(&hooks.interposer).read(offset, bytes, is_raw_data) { 0 } else { -1 }
    }
}

unsafe extern "C" fn write(
    file: *mut RawFile,
    kind: c_int,
    list: hid_t,
    offset: u64,
    len: usize,
    from: *mut c_void,
) -> c_int {
    // SAFETY: HDF5 passes the interposed file, which is also one of the original class. `from` has
    // `len` adjacent bytes, unless a collective write of raw data passes one MPI datatype as `len` 1.
    unsafe {
        let (hooks, bytes) = (hooks(file), || slice::from_raw_parts(from.cast::<u8>(), len));
        let is_raw_data = kind == RAW_DATA && !(len > 1 && is_global_heap(bytes()));
        let is_visible = match hooks.raw_mode {
            RawMode::Unwritten if is_raw_data => return 0,
            RawMode::Interposed => true,
            _ => !(hooks.uses_mpi && is_raw_data),
        };
        if is_visible && len > 0 && lock(&hooks.interposer).write(offset, bytes(), is_raw_data) {
            return 0;
        }
        ((*hooks.original).write)(file, kind, list, offset, len, from)
    }
}

/// Global heaps hold text attributes. They are metadata, but HDF5 tells its driver that they are raw
/// data. Rows that looked like one would only be saved to the journal without need.
fn is_global_heap(bytes: &[u8]) -> bool {
    let rest = bytes.strip_prefix(b"GCOL\x01\0\0\0");
    rest.is_some_and(|rest| rest.starts_with(&(bytes.len() as u32).to_le_bytes()))
}
