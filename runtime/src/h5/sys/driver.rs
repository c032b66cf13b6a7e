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
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hdf5::file::FileAccess;
use hdf5_sys::h5f::H5Fget_vfd_handle;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_driver};

use super::call::h5call;
use super::driver_class::{Class, RawFile, Unused, unknown_layout};
use crate::error::Result;
use crate::fs::disk::Disk;
use crate::sync::lock;

/// `H5FD_MEM_DRAW`: the values of a dataset, as opposed to metadata.
const RAW_DATA: c_int = 3;

/// The most that [`Mode::Record`] keeps.
const MAX_RECORDED_BYTES: usize = 4 << 20;

/// The interposed driver of one file. It passes what HDF5 asks of the file to a [`Disk`], except for
/// raw data that goes through MPI-IO, whose place is hidden in MPI datatypes. Offsets count from the
/// start of the file. HDF5 never truncates it.
pub(crate) struct Driver(Arc<Hooks>);

/// What an interposed file points to instead of its class, until it is closed.
#[repr(C)]
struct Hooks {
    class: Class,
    /// Before 1.14, the class of MPI-IO goes on with `get_rank`, `get_size` and `get_comm`. Some
    /// versions have a fourth entry, for collective metadata writes, which we do not turn on.
    mpi_entries: [Unused; 4],
    original: Class,
    original_address: AtomicPtr<Class>,
    uses_mpi: bool,
    disk: Arc<Mutex<Disk>>,
    mode: Mutex<(Mode, Trace)>,
}

/// What happens to transfers during [`Driver::in_mode`].
#[derive(Default)]
pub(crate) enum Mode {
    #[default]
    Plain,
    /// The [`Disk`] sees raw data being written, also under MPI-IO.
    InterposeRawWrites,
    /// The ranges from which raw data is read are noted.
    TraceRawReads,
    /// Raw data is not written, and the ranges that it was for are noted.
    DropRawWrites,
    /// What is read is kept, metadata included.
    Record,
    /// These bytes, by their offsets, need not be read.
    Replay(BTreeMap<u64, Vec<u8>>),
}

/// What a [`Mode`] has noted.
#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) ranges: Vec<Range<u64>>,
    /// For each read that was recorded, its offset and its length as little-endian `u64`, and its bytes.
    pub(crate) reads: Vec<u8>,
}

impl Driver {
    /// Has `disk` see all further reads and writes of `file`, and tells it where the file ends. It
    /// was opened with `list`, for the MPI-IO driver if `uses_mpi` and else the POSIX one.
    pub(crate) fn interpose(
        file: &hdf5::File,
        list: &FileAccess,
        uses_mpi: bool,
        disk: Arc<Mutex<Disk>>,
    ) -> Result<Self> {
        hdf5::sync::sync(|| {
            let raw = raw_file(file, list)?.as_ptr();
            // SAFETY: `raw_file` has checked the file and its class, and we hold HDF5's lock. The
            // MPI-IO class of these versions has three more entries. The file holds a count of the
            // hooks until `close` gives it up.
            unsafe {
                let (address, mut mpi_entries) = ((*raw).class, [0; 4]);
                if uses_mpi && cfg!(not(hdf5_1_14)) {
                    mpi_entries[..3]
                        .copy_from_slice(slice::from_raw_parts(address.add(1).cast(), 3));
                }
                let hooks = Arc::new(Hooks {
                    class: Class { close, set_eoa, read, write, truncate: 0, ..address.read() },
                    mpi_entries,
                    original: address.read(),
                    original_address: address.cast_mut().into(),
                    uses_mpi,
                    disk,
                    mode: Mutex::default(),
                });
                lock(&hooks.disk).set_end((hooks.original.get_eoa)(raw, 0));
                (*raw).class = Arc::into_raw(hooks.clone()).cast();
                Ok(Self(hooks))
            }
        })
    }

    /// Whether HDF5 has closed the file, and so has written all that it held.
    pub(crate) fn is_closed(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Drops the raw data that `work` writes, and gives the ranges that it was for.
    pub(crate) fn without_raw_writes(
        &self,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Range<u64>>> {
        let (outcome, trace) = self.in_mode(Mode::DropRawWrites, work);
        outcome.map(|()| trace.ranges)
    }

    /// Runs `work`, whose transfers on this file must be independent.
    pub(crate) fn in_mode<T>(&self, mode: Mode, work: impl FnOnce() -> T) -> (T, Trace) {
        let Hooks { class, original, mode: current, .. } = &*self.0;
        // The lock keeps other threads from making a collective transfer meanwhile.
        hdf5::sync::sync(|| {
            *lock(current) = (mode, Trace::default());
            // Without these entries, HDF5 makes a plain transfer of each piece.
            for entry in &class.batched {
                entry.store(0, Relaxed);
            }
            let outcome = work();
            for (entry, original) in class.batched.iter().zip(&original.batched) {
                entry.store(original.load(Relaxed), Relaxed);
            }
            let (_, trace) = std::mem::take(&mut *lock(current));
            (outcome, trace)
        })
    }
}

/// The driver's struct for `file`, which was opened with `list`. Both drivers begin theirs with an
/// `H5FD_t`, as they must, and go on with the handle, whose address HDF5 gives out. HDF5's lock must
/// be held.
fn raw_file(file: &hdf5::File, list: &FileAccess) -> Result<NonNull<RawFile>> {
    let (mut handle, mut again) = (null_mut(), null_mut());
    // SAFETY: the ids are live. The handle lies behind an `H5FD_t`, so `raw` is within the driver's
    // struct, and its class is only followed once the driver's id has been found in its place.
    let (raw, is_known) = unsafe {
        h5call!(H5Fget_vfd_handle(file.id(), H5P_DEFAULT, &mut handle))?;
        let raw = handle.cast::<RawFile>().sub(1);
        let is_known = raw.is_aligned()
            && (*raw).driver_id == h5call!(H5Pget_driver(list.id()))?
            && (*(*raw).class).has_known_layout()
            && ((*(*raw).class).get_handle)(raw, H5P_DEFAULT, &mut again) >= 0;
        (raw, is_known && again == handle)
    };
    NonNull::new(raw).filter(|_| is_known).ok_or_else(unknown_layout)
}

unsafe extern "C" fn close(file: *mut RawFile) -> c_int {
    // SAFETY: the class of an interposed file is a count of its hooks. HDF5 closes a file once.
    unsafe {
        let hooks = Arc::from_raw((*file).class.cast::<Hooks>());
        (*file).class = hooks.original_address.load(Relaxed);
        (hooks.original.close)(file)
    }
}

unsafe extern "C" fn set_eoa(file: *mut RawFile, kind: c_int, end: u64) -> c_int {
    // SAFETY: HDF5 passes the interposed file, which is also one of the original class.
    unsafe {
        let hooks = &*(*file).class.cast::<Hooks>();
        lock(&hooks.disk).set_end(end);
        (hooks.original.set_eoa)(file, kind, end)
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
        let (hooks, is_raw_data) = (&*(*file).class.cast::<Hooks>(), kind == RAW_DATA);
        if let (Mode::Replay(reads), _) = &*lock(&hooks.mode)
            && let Some(bytes) = reads.get(&offset).and_then(|bytes| bytes.get(..len))
        {
            to.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), len);
            return 0;
        }
        let status = (hooks.original.read)(file, kind, list, offset, len, to);
        if status < 0 || len == 0 {
            return status;
        }
        let bytes = || slice::from_raw_parts_mut(to.cast::<u8>(), len);
        match &mut *lock(&hooks.mode) {
            (Mode::TraceRawReads, Trace { ranges, .. }) if is_raw_data => {
                ranges.push(offset..offset + len as u64);
            }
            (Mode::Record, Trace { reads, .. }) if reads.len() + len <= MAX_RECORDED_BYTES => {
                reads.extend([offset, len as u64].map(u64::to_le_bytes).as_flattened());
                reads.extend_from_slice(bytes());
            }
            _ => {}
        }
        let is_hidden = hooks.uses_mpi && is_raw_data;
        if is_hidden || lock(&hooks.disk).update_read(offset, bytes(), is_raw_data) {
            0
        } else {
            -1
        }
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
        let hooks = &*(*file).class.cast::<Hooks>();
        let bytes = || slice::from_raw_parts(from.cast::<u8>(), len);
        let is_raw_data = kind == RAW_DATA && !(len > 1 && is_global_heap(bytes()));
        let is_visible = match &mut *lock(&hooks.mode) {
            (Mode::DropRawWrites, Trace { ranges, .. }) if is_raw_data => {
                ranges.push(offset..offset + len as u64);
                return 0;
            }
            (Mode::InterposeRawWrites, _) => true,
            _ => !(hooks.uses_mpi && is_raw_data),
        };
        if is_visible && len > 0 && lock(&hooks.disk).take_write(offset, bytes(), is_raw_data) {
            return 0;
        }
        (hooks.original.write)(file, kind, list, offset, len, from)
    }
}

/// Global heaps hold text attributes. They are metadata, but HDF5 tells its driver that they are raw
/// data. Rows that looked like one would only be saved to the journal without need.
fn is_global_heap(bytes: &[u8]) -> bool {
    let rest = bytes.strip_prefix(b"GCOL\x01\0\0\0");
    rest.is_some_and(|rest| rest.starts_with(&(bytes.len() as u32).to_le_bytes()))
}
