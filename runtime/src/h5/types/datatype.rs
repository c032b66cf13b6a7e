//! HDF5 datatypes from formats.
#![forbid(unsafe_code)]

use hdf5::Datatype;
use hdf5::globals as known;
use hdf5_sys::h5t::{H5T_VARIABLE, H5T_cset_t, H5T_order_t, H5T_str_t};

use crate::convert::{Class, Format, Member, Order, TextPadding};
use crate::error::{Result, error};
use crate::h5::sys::datatype::{self as h5t, New};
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
    const { T::LAYOUT.assert_fixed_size("an HDF5 type describes the bytes of a record") };
    of_layout(T::LAYOUT, Format::memory)
}

/// The HDF5 type of `T` as h5mpi stores it: packed, in declared order.
///
/// # Errors
///
/// As for [`hdf5_memory_type`].
pub fn hdf5_file_type<T: H5MpiType>() -> Result<Datatype> {
    const { T::LAYOUT.assert_fixed_size("an HDF5 type describes the bytes of a record") };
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
        Class::VarText => text(H5T_VARIABLE, TextPadding::Terminator),
        Class::VarSequence(element) => Ok(Datatype::vlen(&of_format(element)?)?),
        Class::Array { dims, element } => {
            h5t::create(New::Array { element: &of_format(element)?, dims })
        }
        Class::Struct { members, .. } => compound(format.size, members),
        Class::NonNative(_) | Class::Unsupported(_) => {
            Err(error!(Schema, "{format} cannot be stored"))
        }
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
    let datatype = h5t::create(New::Copy(little))?;
    if scalar == Scalar::F16 {
        // HDF5 predefines IEEE binary16 only from 1.14.4.
        h5t::set_float_fields(&datatype, 15, 10, 5, 0, 10)?;
        h5t::set_size(&datatype, 2)?;
        h5t::set_exponent_bias(&datatype, 15)?;
    }
    if order == Order::Big {
        h5t::set_order(&datatype, H5T_order_t::H5T_ORDER_BE)?;
    }
    Ok(datatype)
}

fn enumeration<'a>(
    repr: Scalar,
    order: Order,
    labels: impl IntoIterator<Item = (&'a str, i128)>,
) -> Result<Datatype> {
    let datatype = h5t::new_enum(&number(repr, order)?)?;
    for (name, value) in labels {
        let mut bytes = value.to_le_bytes();
        if order == Order::Big {
            bytes[..repr.size()].reverse();
        }
        h5t::insert_label(&datatype, name, bytes)?;
    }
    Ok(datatype)
}

fn text(size: usize, padding: TextPadding) -> Result<Datatype> {
    let padding = match padding {
        TextPadding::Zeros => H5T_str_t::H5T_STR_NULLPAD,
        TextPadding::Terminator => H5T_str_t::H5T_STR_NULLTERM,
        TextPadding::Spaces => H5T_str_t::H5T_STR_SPACEPAD,
    };
    let datatype = h5t::create(New::Copy(*known::H5T_C_S1))?;
    h5t::set_character_set(&datatype, H5T_cset_t::H5T_CSET_UTF8)?;
    h5t::set_text_padding(&datatype, padding)?;
    h5t::set_size(&datatype, size)?;
    Ok(datatype)
}

fn compound(size: usize, members: &[Member]) -> Result<Datatype> {
    let datatype = h5t::create(New::Compound { size })?;
    for Member { name, offset, format, .. } in members {
        let member =
            of_format(format).map_err(|error| error.within(format_args!("member `{name}`")))?;
        h5t::insert_member(&datatype, name, *offset, &member)?;
    }
    Ok(datatype)
}
