//! HDF5 datatypes from formats.

use hdf5::Datatype;
use hdf5::globals as known;
use hdf5_sys::h5::hsize_t;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5t::{self, H5T_class_t, H5T_cset_t, H5T_order_t, H5T_str_t};

use crate::convert::{Class, Format, Member, Order, TextPadding};
use crate::error::{Result, error};
use crate::h5::sys::call::{c_text, h5call};
use crate::layout::{H5MpiType, Layout, Scalar};

/// The HDF5 type of `T` as it lies in memory, for calls of the `hdf5` crate and, through `id`, of
/// HDF5. Padding and skipped fields are gaps.
///
/// ```
/// use h5mpi::H5MpiType;
///
/// #[derive(H5MpiType)]
/// struct Hit { energy: f64, layer: u8 }
///
/// assert_eq!(h5mpi::hdf5_memory_type::<Hit>()?.size(), 16);
/// assert_eq!(h5mpi::hdf5_file_type::<Hit>()?.size(), 9);
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// # Errors
///
/// If `T` stores nothing, or has arrays nested more than 32 deep.
pub fn hdf5_memory_type<T: H5MpiType>() -> Result<Datatype> {
    of_layout(T::LAYOUT, Format::memory)
}

/// The HDF5 type of `T` as h5mpi stores it: packed, in declared order.
///
/// # Errors
///
/// As for [`hdf5_memory_type`].
pub fn hdf5_file_type<T: H5MpiType>() -> Result<Datatype> {
    of_layout(T::LAYOUT, Format::stored)
}

fn of_layout(layout: &Layout, format: fn(&Layout) -> Format) -> Result<Datatype> {
    layout.require_data()?;
    of_format(&format(layout))
}

/// The HDF5 type whose bytes `format` describes.
pub(crate) fn of_format(format: &Format) -> Result<Datatype> {
    match &format.class {
        // The form that h5py reads as `bool`.
        Class::Scalar(Scalar::Bool, order) => {
            enumeration(Scalar::I8, *order, [("FALSE", 0), ("TRUE", 1)])
        }
        Class::Scalar(scalar, order) => number(*scalar, *order),
        Class::Enum { repr, order, labels } => {
            enumeration(*repr, *order, labels.iter().map(|label| (&*label.name, label.value)))
        }
        Class::Text(padding) => text(format.size, *padding),
        Class::VarText => text(h5t::H5T_VARIABLE, TextPadding::Terminator),
        Class::VarSequence(element) => {
            let element = of_format(element)?;
            // SAFETY: the call takes a live id, and returns a new one.
            unsafe { own(h5call!(h5t::H5Tvlen_create(element.id()))?) }
        }
        Class::Array { dims, element } => {
            let element = of_format(element)?;
            let dims = Vec::from_iter(dims.iter().map(|&len| len as hsize_t));
            let rank = dims.len() as _;
            // SAFETY: there are `rank` lengths, and the call returns a new id.
            unsafe { own(h5call!(h5t::H5Tarray_create2(element.id(), rank, dims.as_ptr()))?) }
        }
        Class::Struct { members, .. } => compound(format.size, members),
        Class::Odd(_) | Class::Unsupported(_) => Err(error!(Schema, "{format} cannot be stored")),
    }
}

fn number(scalar: Scalar, order: Order) -> Result<Datatype> {
    let little = match scalar {
        Scalar::U8 | Scalar::Bool => *known::H5T_STD_U8LE,
        Scalar::U16 => *known::H5T_STD_U16LE,
        Scalar::U32 | Scalar::Char => *known::H5T_STD_U32LE,
        Scalar::U64 => *known::H5T_STD_U64LE,
        Scalar::I8 => *known::H5T_STD_I8LE,
        Scalar::I16 => *known::H5T_STD_I16LE,
        Scalar::I32 => *known::H5T_STD_I32LE,
        Scalar::I64 => *known::H5T_STD_I64LE,
        Scalar::F16 | Scalar::F32 => *known::H5T_IEEE_F32LE,
        Scalar::F64 => *known::H5T_IEEE_F64LE,
    };
    // SAFETY: the calls take live ids and numbers, and the copy is a new id.
    unsafe {
        let datatype = own(h5call!(h5t::H5Tcopy(little))?)?;
        if scalar == Scalar::F16 {
            // HDF5 predefines IEEE binary16 only from 1.14.4.
            h5call!(h5t::H5Tset_fields(datatype.id(), 15, 10, 5, 0, 10))?;
            h5call!(h5t::H5Tset_size(datatype.id(), 2))?;
            h5call!(h5t::H5Tset_ebias(datatype.id(), 15))?;
        }
        if order == Order::Big {
            h5call!(h5t::H5Tset_order(datatype.id(), H5T_order_t::H5T_ORDER_BE))?;
        }
        Ok(datatype)
    }
}

fn enumeration<'a>(
    repr: Scalar,
    order: Order,
    labels: impl IntoIterator<Item = (&'a str, i128)>,
) -> Result<Datatype> {
    let base = number(repr, order)?;
    // SAFETY: the call takes a live id, and returns a new one.
    let datatype = unsafe { own(h5call!(h5t::H5Tenum_create(base.id()))?) }?;
    for (name, value) in labels {
        let (name, mut bytes) = (c_text(name)?, value.to_le_bytes());
        if order == Order::Big {
            bytes[..repr.size()].reverse();
        }
        // SAFETY: the name ends in a NUL, and the bytes start with a value of the base type.
        unsafe {
            h5call!(h5t::H5Tenum_insert(datatype.id(), name.as_ptr(), bytes.as_ptr().cast()))
        }?;
    }
    Ok(datatype)
}

fn text(size: usize, padding: TextPadding) -> Result<Datatype> {
    let padding = match padding {
        TextPadding::Zeros => H5T_str_t::H5T_STR_NULLPAD,
        TextPadding::Terminator => H5T_str_t::H5T_STR_NULLTERM,
        TextPadding::Spaces => H5T_str_t::H5T_STR_SPACEPAD,
    };
    // SAFETY: the calls take live ids and numbers, and the copy is a new id.
    unsafe {
        let datatype = own(h5call!(h5t::H5Tcopy(*known::H5T_C_S1))?)?;
        h5call!(h5t::H5Tset_cset(datatype.id(), H5T_cset_t::H5T_CSET_UTF8))?;
        h5call!(h5t::H5Tset_strpad(datatype.id(), padding))?;
        h5call!(h5t::H5Tset_size(datatype.id(), size))?;
        Ok(datatype)
    }
}

fn compound(size: usize, members: &[Member]) -> Result<Datatype> {
    // SAFETY: the call takes numbers, and returns a new id.
    let datatype = unsafe { own(h5call!(h5t::H5Tcreate(H5T_class_t::H5T_COMPOUND, size))?) }?;
    for Member { name, offset, format, .. } in members {
        let part =
            of_format(format).map_err(|error| error.within(format_args!("member `{name}`")))?;
        let name = c_text(name)?;
        // SAFETY: the ids are live, and the name ends in a NUL.
        unsafe { h5call!(h5t::H5Tinsert(datatype.id(), name.as_ptr(), *offset, part.id())) }?;
    }
    Ok(datatype)
}

/// # Safety
///
/// Nothing else may close `id`.
pub(crate) unsafe fn own(id: hid_t) -> Result<Datatype> {
    // SAFETY: passed on from the caller.
    Ok(unsafe { hdf5::from_id(id) }?)
}
