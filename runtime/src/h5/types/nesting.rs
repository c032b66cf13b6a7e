//! Lets HDF5 convert between an array of arrays and one array of the same shape.
//!
//! h5mpi and h5py store `[[T; 3]; 4]` as one array of rank 2. The `hdf5` crate can only describe it
//! as arrays of arrays, and HDF5 has no conversion between the two. This adds one, for the bridge.
//! It takes only pairs of types that HDF5 refuses, and h5mpi's own calls never use it.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use hdf5::Datatype;
use hdf5_sys::h5::herr_t;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5t::*;

use super::datatype::of_format;
use crate::convert::{Buffer, Format, copy_runs};
use crate::error::{Result, ensure};
use crate::h5::sys::call::h5call;
use crate::h5::sys::datatype::{self as h5t, New};
use crate::layout::H5MpiType;

/// Adds the conversion, unless it is there.
pub(crate) fn register() -> Result<()> {
    // Under HDF5's lock, which a caller may hold already: a `Once` would be a second lock.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    hdf5::sync::sync(|| {
        if !REGISTERED.swap(true, Ordering::Relaxed) {
            // A soft conversion is offered every pair of types with the classes of these two.
            let array = of_format(&Format::memory(<[u8; 1]>::LAYOUT))?;
            let (soft, name, id) = (H5T_pers_t::H5T_PERS_SOFT, c"h5mpi nesting", array.id());
            // SAFETY: the id is live, and `callback` does what HDF5 asks of a conversion.
            unsafe { h5call!(H5Tregister(soft, name.as_ptr(), id, id, Some(callback))) }?;
        }
        Ok(())
    })
}

extern "C" fn callback(
    from: hid_t,
    to: hid_t,
    request: *mut H5T_cdata_t,
    count: usize,
    stride: usize,
    background_stride: usize,
    values: *mut c_void,
    background: *mut c_void,
    transfer: hid_t,
) -> herr_t {
    // SAFETY: HDF5 passes a request and, with the command to convert, buffers for `count` arrays.
    let outcome = unsafe {
        match (*request).command {
            H5T_cmd_t::H5T_CONV_INIT => Elements::of(from, to).and_then(|elements| {
                let path = elements.from.conv_path(&elements.to);
                ensure!(path.is_some(), Schema, "the elements do not convert");
                // It holds the members of a struct that the source lacks.
                (*request).need_bkg = H5T_bkg_t::H5T_BKG_YES;
                Ok(())
            }),
            H5T_cmd_t::H5T_CONV_CONV => Elements::of(from, to).and_then(|elements| {
                let background = (background.cast_const().cast(), background_stride);
                elements.convert((values.cast(), stride), background, count, transfer)
            }),
            H5T_cmd_t::H5T_CONV_FREE => Ok(()),
        }
    };
    if outcome.is_ok() { 0 } else { -1 }
}

/// What two arrays of one shape are made of.
struct Elements {
    from: Datatype,
    to: Datatype,
    len: usize,
}

impl Elements {
    fn of(from: hid_t, to: hid_t) -> Result<Self> {
        let (from, to) = (h5t::create(New::Copy(from))?, h5t::create(New::Copy(to))?);
        let ranks_differ = h5t::array_ndim(&from)? != h5t::array_ndim(&to)?;
        ensure!(ranks_differ, Schema, "these arrays are for HDF5's own conversion");
        let (mut shape, mut to_shape) = (Vec::new(), Vec::new());
        let (from, to) = (innermost(from, &mut shape)?, innermost(to, &mut to_shape)?);
        ensure!(shape == to_shape, Schema, "the shapes differ");
        Ok(Self { from, to, len: shape.iter().product() })
    }

    /// Converts `count` arrays in place. A stride of zero means that they are adjacent.
    ///
    /// # Safety
    ///
    /// `values` must hold the arrays, with room for the results. `background` is null, or holds
    /// `count` arrays of the new type.
    unsafe fn convert(
        &self,
        (values, stride): (*mut u8, usize),
        (background, background_stride): (*const u8, usize),
        count: usize,
        transfer: hid_t,
    ) -> Result<()> {
        let (from_size, to_size) = (self.len * self.from.size(), self.len * self.to.size());
        let or_adjacent = |stride, size| if stride == 0 { size } else { stride };
        let mut work = Buffer::uninit(count, from_size.max(to_size))?;
        let mut old = Buffer::zeroed(count, to_size)?;
        let (work, old) = (work.as_mut_ptr(), old.as_mut_ptr());
        // SAFETY: HDF5's buffers hold `count` arrays at these strides, and ours as many of either type.
        unsafe {
            copy_runs(values, or_adjacent(stride, from_size), work, from_size, from_size, count);
            if !background.is_null() {
                let stride = or_adjacent(background_stride, to_size);
                copy_runs(background, stride, old, to_size, to_size, count);
            }
            let (from, to, len) = (self.from.id(), self.to.id(), count * self.len);
            h5call!(H5Tconvert(from, to, len, work.cast(), old.cast(), transfer))?;
            copy_runs(work, to_size, values, or_adjacent(stride, to_size), to_size, count);
        }
        Ok(())
    }
}

/// The element of an array, through any arrays within it, whose lengths are added to `shape`.
fn innermost(mut datatype: Datatype, shape: &mut Vec<usize>) -> Result<Datatype> {
    while h5t::class(&datatype) == H5T_ARRAY {
        shape.extend(h5t::array_dims(&datatype)?);
        datatype = h5t::base(&datatype)?;
    }
    Ok(datatype)
}
