//! h5mpi's codecs as filters of HDF5.
//!
//! HDF5 calls these where h5mpi does not move the chunks itself: for virtual datasets, for
//! variable-length values, beside a filter such as N-bit, and to fill new chunks.

use std::ffi::{c_int, c_uint, c_void};
use std::panic::catch_unwind;
use std::slice;
use std::sync::Once;

use hdf5_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_FLAG_REVERSE, H5Z_class2_t, H5Z_func_t, H5Zregister};

use super::pipeline::{BITSHUFFLE, BLOSC, BLOSC2, Context, LZ4, Pipeline, ZSTD, filter_name};
use crate::h5::sys::call::h5call;

/// A filter is not told how long its chunk is, so this is the limit of the file format.
const MAX_CHUNK_BYTES: usize = u32::MAX as usize;

/// Registers each filter for which the program has neither its own nor a plugin, which could also
/// write what ours only reads.
pub(crate) fn register() {
    static REGISTERED: Once = Once::new();
    let filters: [(c_int, H5Z_func_t); 5] = [
        (ZSTD, Some(callback::<ZSTD>)),
        (LZ4, Some(callback::<LZ4>)),
        (BLOSC, Some(callback::<BLOSC>)),
        (BLOSC2, Some(callback::<BLOSC2>)),
        (BITSHUFFLE, Some(callback::<BITSHUFFLE>)),
    ];
    let register_missing = || {
        for (id, filter) in filters {
            let class = H5Z_class2_t {
                version: H5Z_CLASS_T_VERS.cast_signed(),
                id,
                encoder_present: (id == ZSTD).into(),
                decoder_present: 1,
                name: filter_name(id).unwrap_or_default().as_ptr(),
                can_apply: None,
                set_local: None,
                filter,
            };
            if !hdf5::filters::Filter::get_info(id).is_available {
                // SAFETY: HDF5 copies the class, whose name and function are static. After a
                // failure the filter is reported as missing.
                let _ = unsafe { h5call!(H5Zregister((&raw const class).cast())) };
            }
        }
    };
    // HDF5's lock comes first, as it does for a caller that holds it already.
    hdf5::sync::sync(|| REGISTERED.call_once(register_missing));
}

/// Replaces the first `len` bytes of `*buffer`, and gives their new length, or 0 for a failure.
unsafe extern "C" fn callback<const ID: c_int>(
    flags: c_uint,
    parameter_count: usize,
    parameters: *const c_uint,
    len: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: HDF5 passes that many parameters, and a buffer from its own allocator that holds `len`
    // bytes. It owns whatever buffer we leave there, and the copy fits the new one.
    unsafe {
        let parameters = match parameter_count {
            0 => &[],
            count => slice::from_raw_parts(parameters, count),
        };
        if len == 0 {
            return 0;
        }
        let input = slice::from_raw_parts((*buffer).cast(), len);
        let output = catch_unwind(|| run(ID, parameters, flags & H5Z_FLAG_REVERSE != 0, input));
        let Ok(Some(output)) = output else { return 0 };
        let new = H5allocate_memory(output.len(), 0);
        if new.is_null() {
            return 0;
        }
        new.cast::<u8>().copy_from_nonoverlapping(output.as_ptr(), output.len());
        H5free_memory(buffer.replace(new));
        capacity.write(output.len());
        output.len()
    }
}

fn run(id: c_int, parameters: &[u32], decodes: bool, input: &[u8]) -> Option<Vec<u8>> {
    let pipeline = Pipeline::new(vec![(id, parameters.into())])?;
    let (mut bytes, context) = (Vec::new(), &mut Context::default());
    if decodes {
        bytes.extend(input);
        pipeline.decode(&mut bytes, 0, MAX_CHUNK_BYTES, context).ok()?;
    } else {
        pipeline.encode(input, &mut bytes, context).ok()?;
    }
    Some(bytes).filter(|bytes| !bytes.is_empty())
}
