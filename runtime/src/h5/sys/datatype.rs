//! Safe forms of the `H5T` calls that the `hdf5` crate lacks.

use std::ffi::{CStr, c_int, c_uint};
use std::ops::Range;

use hdf5::Datatype;
use hdf5_sys::h5::{H5free_memory, herr_t};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5t::*;

use super::call::{c_text, h5call};
use crate::error::{Result, ensure, error};

/// Wraps calls that take a type's id, numbers and places for single numbers. What they return is
/// passed through `plain`, checked with `checked`, or given an owner with `owned`.
macro_rules! wrap {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $finish:ident($call:ident);)+) => {$(
        pub(crate) fn $name(datatype: &Datatype, $($argument: $kind),*) -> $result {
            // SAFETY: HDF5 checks ids and numbers, and writes one number to each place. Only calls
            // that return a new id go to `owned`.
            hdf5::sync::sync(|| unsafe { $finish($call(datatype.id(), $($argument),*)) })
        }
    )+};
}

wrap! {
    fn class() -> H5T_class_t = plain(H5Tget_class);
    fn order() -> H5T_order_t = plain(H5Tget_order);
    fn sign() -> H5T_sign_t = plain(H5Tget_sign);
    fn precision() -> usize = plain(H5Tget_precision);
    fn bit_offset() -> Result<c_int> = checked(H5Tget_offset);
    fn exponent_bias() -> usize = plain(H5Tget_ebias);
    fn normalization() -> H5T_norm_t = plain(H5Tget_norm);
    fn text_padding() -> H5T_str_t = plain(H5Tget_strpad);
    fn is_variable_text() -> c_int = plain(H5Tis_variable_str);
    fn array_ndim() -> Result<c_int> = checked(H5Tget_array_ndims);
    fn member_count() -> Result<c_int> = checked(H5Tget_nmembers);
    fn member_offset(index: c_uint) -> usize = plain(H5Tget_member_offset);
    fn member_type(index: c_uint) -> Result<Datatype> = owned(H5Tget_member_type);
    fn base() -> Result<Datatype> = owned(H5Tget_super);
    fn new_enum() -> Result<Datatype> = owned(H5Tenum_create);
    fn set_size(size: usize) -> Result<herr_t> = checked(H5Tset_size);
    fn set_order(order: H5T_order_t) -> Result<herr_t> = checked(H5Tset_order);
    fn set_exponent_bias(bias: usize) -> Result<herr_t> = checked(H5Tset_ebias);
    fn set_character_set(set: H5T_cset_t) -> Result<herr_t> = checked(H5Tset_cset);
    fn set_text_padding(padding: H5T_str_t) -> Result<herr_t> = checked(H5Tset_strpad);
    fn set_float_fields(
        sign: usize, exponent_at: usize, exponent: usize, mantissa_at: usize, mantissa: usize
    ) -> Result<herr_t> = checked(H5Tset_fields);
    fn get_float_fields(
        a: &mut usize, b: &mut usize, c: &mut usize, d: &mut usize, e: &mut usize
    ) -> Result<herr_t> = checked(H5Tget_fields);
}

fn plain<T>(answer: T) -> T {
    answer
}

fn checked(answer: c_int) -> Result<c_int> {
    h5call!(answer)
}

/// # Safety
///
/// Nothing else may close `id`.
unsafe fn owned(id: hid_t) -> Result<Datatype> {
    // SAFETY: the result is the only owner of the id.
    Ok(unsafe { hdf5::from_id(h5call!(id)?) }?)
}

/// A new type with no members yet, or one made from another.
pub(crate) enum New<'a> {
    /// A copy of the type with this id, such as a predefined one.
    Copy(hid_t),
    Compound {
        size: usize,
    },
    Array {
        element: &'a Datatype,
        dims: &'a [usize],
    },
}

pub(crate) fn create(new: New) -> Result<Datatype> {
    // SAFETY: each call returns a new id, and the only pointer is to `dims.len()` lengths.
    hdf5::sync::sync(|| unsafe {
        owned(match new {
            New::Copy(id) => H5Tcopy(id),
            New::Compound { size } => H5Tcreate(H5T_class_t::H5T_COMPOUND, size),
            New::Array { element, dims } => {
                let dims = Vec::from_iter(dims.iter().map(|&len| len as u64));
                H5Tarray_create2(element.id(), dims.len() as _, dims.as_ptr())
            }
        })
    })
}

pub(crate) fn insert_member(
    compound: &Datatype,
    name: &str,
    offset: usize,
    member: &Datatype,
) -> Result<()> {
    let name = c_text(name)?;
    // SAFETY: the name ends in a NUL.
    unsafe { h5call!(H5Tinsert(compound.id(), name.as_ptr(), offset, member.id())) }.map(drop)
}

/// `value` starts with the bytes of the enum's base type.
pub(crate) fn insert_label(enumeration: &Datatype, name: &str, value: [u8; 16]) -> Result<()> {
    assert!(enumeration.size() <= value.len());
    let (name, value) = (c_text(name)?, value.as_ptr().cast());
    // SAFETY: the name ends in a NUL, and the value is at least as long as the type.
    unsafe { h5call!(H5Tenum_insert(enumeration.id(), name.as_ptr(), value)) }.map(drop)
}

/// The bytes of a label's value, followed by zeros.
pub(crate) fn label_value(enumeration: &Datatype, index: c_uint) -> Result<[u8; 16]> {
    let mut value = [0; 16];
    assert!(enumeration.size() <= value.len());
    // SAFETY: the value is at least as long as the type.
    unsafe { h5call!(H5Tget_member_value(enumeration.id(), index, value.as_mut_ptr().cast())) }?;
    Ok(value)
}

/// The names in a compound or an enum. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn member_names(datatype: &Datatype) -> Result<Vec<String>> {
    // SAFETY: a name that is not null is a C string that is ours to free.
    let name = |index| unsafe {
        let raw = H5Tget_member_name(datatype.id(), index);
        if raw.is_null() {
            return Err(error!(Format, "the type is damaged: member {index} has no name"));
        }
        let name = CStr::from_ptr(raw).to_string_lossy().into_owned();
        H5free_memory(raw.cast());
        Ok(name)
    };
    hdf5::sync::sync(|| (0..member_count(datatype)?.cast_unsigned()).map(name).collect())
}

/// The bit of a float's sign, and the bits of its exponent and of its mantissa.
pub(crate) fn float_fields(float: &Datatype) -> Result<(usize, Range<usize>, Range<usize>)> {
    let mut fields = [0; 5];
    let [a, b, c, d, e] = &mut fields;
    get_float_fields(float, a, b, c, d, e)?;
    let [sign, exponent_at, exponent, mantissa_at, mantissa] = fields;
    Ok((sign, exponent_at..exponent_at + exponent, mantissa_at..mantissa_at + mantissa))
}

pub(crate) fn array_dims(array: &Datatype) -> Result<Vec<usize>> {
    let ndim = array_ndim(array)?;
    ensure!((1..=32).contains(&ndim), Format, "the type is damaged: an array has {ndim} axes");
    let mut dims = vec![0; ndim as usize];
    // SAFETY: there is a place for each axis.
    unsafe { h5call!(H5Tget_array_dims2(array.id(), dims.as_mut_ptr())) }?;
    Ok(dims.into_iter().map(|len| len as usize).collect())
}

/// Bytes that say all about a type, unless there are more than `limit`.
pub(crate) fn encode(datatype: &Datatype, limit: usize) -> Option<Vec<u8>> {
    let (id, mut len) = (datatype.id(), 0);
    // SAFETY: without a buffer the call only gives the length, which the buffer then has.
    unsafe {
        h5call!(H5Tencode(id, std::ptr::null_mut(), &mut len)).ok()?;
        let mut bytes = (len <= limit).then(|| vec![0_u8; len])?;
        h5call!(H5Tencode(id, bytes.as_mut_ptr().cast(), &mut len)).ok().and(Some(bytes))
    }
}
