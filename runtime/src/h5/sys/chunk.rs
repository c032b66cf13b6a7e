//! A chunk's bytes as they are stored, past HDF5's filters.

use std::ffi::c_int;

use hdf5::dataset::DatasetCreate;
use hdf5::{Dataset, Datatype};
use hdf5_sys::h5d::H5Dwrite_chunk;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_fill_value};

use super::call::h5call;
use crate::error::{Result, ensure, error};

unsafe extern "C" {
    /// Unlike `H5Dget_chunk_info_by_coord`, it does not walk the whole index.
    fn H5Dget_chunk_storage_size(dataset: hid_t, start: *const u64, bytes: *mut u64) -> c_int;
}

/// Reads the chunk that begins at the cell `start`, unless it was never written. The result has a
/// bit for each filter that the chunk did not go through.
pub(crate) fn read(
    dataset: &Dataset,
    start: &[usize],
    max_len: usize,
    bytes: &mut Vec<u8>,
) -> Result<Option<u32>> {
    let (id, start, mut len, mut skipped) = (dataset.id(), padded(start), 0, 0);
    // SAFETY: `start` has a number for any axis. HDF5 writes the `len` bytes that it has just
    // reported, since we hold its lock throughout, and `bytes` has that length.
    hdf5::sync::sync(|| unsafe {
        // HDF5 takes a chunk that is missing for an error. Only then is the slow call needed.
        if let Err(error) = h5call!(H5Dget_chunk_storage_size(id, start.as_ptr(), &mut len)) {
            let (mut address, info) = (0, hdf5_sys::h5d::H5Dget_chunk_info_by_coord);
            h5call!(info(id, start.as_ptr(), &mut skipped, &mut address, &mut len))?;
            return if len == 0 { Ok(None) } else { Err(error) };
        }
        if len == 0 {
            return Ok(None);
        }
        ensure!(len <= max_len as u64, Format, "it claims to take {len} bytes");
        (bytes.try_reserve((len as usize).saturating_sub(bytes.len())))
            .map_err(|_| error!(Limit, "there is no memory for its {len} bytes"))?;
        bytes.resize(len as usize, 0);
        let (start, to) = (start.as_ptr(), bytes.as_mut_ptr().cast());
        #[cfg(not(hdf5_2_0))]
        h5call!(hdf5_sys::h5d::H5Dread_chunk(id, H5P_DEFAULT, start, &mut skipped, to))?;
        #[cfg(hdf5_2_0)]
        h5call!(hdf5_sys::h5d::H5Dread_chunk(
            id,
            H5P_DEFAULT,
            start,
            &mut skipped,
            to,
            &mut (len as usize)
        ))?;
        Ok(Some(skipped))
    })
}

/// Allocates room for `bytes`, writes them, and enters them in the index as the chunk at `start`.
pub(crate) fn write(dataset: &Dataset, start: &[usize], bytes: &[u8]) -> Result<()> {
    let (start, from) = (padded(start), bytes.as_ptr().cast());
    // SAFETY: `start` has a number for any axis, and HDF5 reads `bytes.len()` bytes.
    unsafe {
        h5call!(H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0, start.as_ptr(), bytes.len(), from))
    }
    .map(drop)
}

/// The bytes of a cell that was never written. `datatype` must hold no variable-length data.
pub(crate) fn fill_value(creation: &DatasetCreate, datatype: &Datatype) -> Vec<u8> {
    let mut value = vec![0; datatype.size()];
    // SAFETY: `value` has the size of the type. The call fails, and leaves it, if none is defined.
    let _ = unsafe {
        h5call!(H5Pget_fill_value(creation.id(), datatype.id(), value.as_mut_ptr().cast()))
    };
    value
}

/// A dataset has at most 32 axes, and HDF5 counts the bytes of a cell as one more.
fn padded(start: &[usize]) -> [u64; 33] {
    std::array::from_fn(|axis| start.get(axis).map_or(0, |&at| at as u64))
}
