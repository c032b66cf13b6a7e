//! From HDF5's description of a type to a format, with every size and offset checked.

use std::collections::HashSet;
use std::ffi::{CStr, c_int, c_uint};

use hdf5::Datatype;
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5s::H5S_MAX_RANK;
use hdf5_sys::h5t::*;

use crate::convert::{Class, Encoding, Format, Label, Member, OddNumber, Order, Role, TextPadding};
use crate::error::{Result, ensure, error};
use crate::h5::sys::call::h5call;
use crate::layout::Scalar;

/// The most structs, arrays and sequences that may enclose a value.
const MAX_NESTING: usize = 64;

/// `H5T_COMPLEX`, which has no name before HDF5 2.
const COMPLEX_CLASS: c_int = 11;

/// A walk down a type. All of it runs under the library's lock.
pub(super) struct Survey {
    pub(super) allocates: bool,
}

impl Survey {
    pub(super) fn format(&mut self, datatype: &Datatype, depth: usize) -> Result<Format> {
        ensure!(depth <= MAX_NESTING, Limit, "the type is nested more than {MAX_NESTING} deep");
        let (id, size) = (datatype.id(), datatype.size());
        ensure!(size > 0, Format, "the type is damaged: a part of it has no size");
        // SAFETY: the id is that of a type.
        let (class, is_var_text) = unsafe { (H5Tget_class(id), H5Tis_variable_str(id) > 0) };
        self.allocates |= is_var_text || matches!(class, H5T_VLEN | H5T_REFERENCE);
        let sized = |class| Format { size, class };
        let format = match class {
            H5T_INTEGER | H5T_BITFIELD => sized(integer(id, size, class == H5T_INTEGER)?),
            H5T_FLOAT => sized(float(id, size)?),
            H5T_ENUM => sized(enumeration(datatype, self.format(&base(id)?, depth)?)?),
            H5T_STRING if is_var_text => Format { size: size_of::<usize>(), class: Class::VarText },
            H5T_STRING => sized(text(id)),
            H5T_VLEN => {
                let item = Box::new(self.format(&base(id)?, depth + 1)?);
                Format { size: size_of::<hvl_t>(), class: Class::VarSequence(item) }
            }
            H5T_ARRAY => array(id, self.format(&base(id)?, depth + 1)?)?,
            H5T_COMPOUND => sized(self.compound(id, size, depth)?),
            H5T_TIME => sized(unsupported("a value of HDF5's time class")),
            H5T_OPAQUE => Format::array(
                &[size],
                Format { size: 1, class: Class::Scalar(Scalar::U8, Order::NATIVE) },
            ),
            H5T_REFERENCE => sized(unsupported("an object or region reference")),
            _ if class as c_int == COMPLEX_CLASS => complex(self.format(&base(id)?, depth + 1)?),
            _ => sized(unsupported(format!("a value of HDF5 class {}", class as c_int))),
        };
        let needed = format.size;
        ensure!(
            needed == size,
            Format,
            "the type is damaged: {format} has {size} bytes, not {needed}"
        );
        Ok(format)
    }

    fn compound(&mut self, id: hid_t, size: usize, depth: usize) -> Result<Class> {
        let mut members = Vec::new();
        for (index, name) in (0..).zip(member_names(id)?) {
            // SAFETY: the id is that of a compound with this member, whose type is a new id.
            let (offset, datatype) = unsafe {
                let datatype = hdf5::from_id(h5call!(H5Tget_member_type(id, index))?)?;
                (H5Tget_member_offset(id, index), datatype)
            };
            let format = self.format(&datatype, depth + 1)?;
            members.push(Member { name, offset, format, field: None });
        }
        check_places(&members, size)?;
        let repeated = repeated(members.iter().map(|member| member.name.as_str()));
        for member in members.iter_mut().filter(|member| repeated.contains(&member.name)) {
            member.format.class = unsupported("one of several members of that name");
        }
        Ok(Class::Struct { members, role: Role::Plain })
    }
}

/// Each member must lie within the struct, and apart from the others.
fn check_places(members: &[Member], size: usize) -> Result<()> {
    let mut by_offset: Vec<_> = members.iter().collect();
    by_offset.sort_by_key(|member| member.offset);
    let mut limit = size;
    for Member { name, offset, format, .. } in by_offset.into_iter().rev() {
        ensure!(
            offset.checked_add(format.size).is_some_and(|end| end <= limit),
            Format,
            "the type is damaged: member `{name}` has {} bytes at offset {offset}, \
             but its room ends at {limit}",
            format.size
        );
        limit = *offset;
    }
    Ok(())
}

fn integer(id: hid_t, size: usize, may_be_signed: bool) -> Result<Class> {
    // SAFETY: the id is that of an integer or a bitfield, and only an integer is asked its sign.
    let (first, len, signed) = unsafe {
        let first = h5call!(H5Tget_offset(id))? as usize;
        (first, H5Tget_precision(id), may_be_signed && H5Tget_sign(id) == H5T_SGN_2)
    };
    let scalar = match (first, len, size) {
        // How PyTables and pandas store a `bool`.
        (0, 1, 1) if !signed => Some(Scalar::Bool),
        _ => Scalar::integer(size, signed).filter(|_| (first, len) == (0, 8 * size)),
    };
    let encoding = Encoding::Integer { bits: first..first + len, signed };
    let class = number(id, size, scalar, encoding);
    Ok(class.unwrap_or_else(|| unsupported(format!("an integer of {len} bits in {size} bytes"))))
}

fn float(id: hid_t, size: usize) -> Result<Class> {
    let [mut sign, mut exponent_at, mut exponent, mut mantissa_at, mut mantissa] = [0; 5];
    // SAFETY: the id is that of a float.
    let (bias, norm) = unsafe {
        h5call!(H5Tget_fields(
            id,
            &mut sign,
            &mut exponent_at,
            &mut exponent,
            &mut mantissa_at,
            &mut mantissa
        ))?;
        (H5Tget_ebias(id), H5Tget_norm(id))
    };
    let leading_one_implied = norm == H5T_NORM_IMPLIED;
    let in_order = (mantissa_at, exponent_at, sign) == (0, mantissa, mantissa + exponent);
    let scalar = match (size, exponent, mantissa, bias) {
        _ if !in_order || !leading_one_implied => None,
        (2, 5, 10, 15) => Some(Scalar::F16),
        (4, 8, 23, 127) => Some(Scalar::F32),
        (8, 11, 52, 1023) => Some(Scalar::F64),
        _ => None,
    };
    let encoding = Encoding::Float {
        sign,
        exponent: exponent_at..exponent_at + exponent,
        mantissa: mantissa_at..mantissa_at + mantissa,
        bias,
        leading_one_implied,
    };
    let class = number(id, size, scalar, encoding).filter(|_| norm != H5T_NORM_MSBSET);
    Ok(class.unwrap_or_else(|| unsupported(format!("a {}-bit float of an unusual kind", 8 * size))))
}

/// The `scalar` that a number is, or else its `encoding`, if the bytes are in an order that we know.
fn number(id: hid_t, size: usize, scalar: Option<Scalar>, encoding: Encoding) -> Option<Class> {
    // SAFETY: the id is that of a number.
    let order = match unsafe { H5Tget_order(id) } {
        _ if size == 1 => Order::NATIVE,
        H5T_ORDER_LE => Order::Little,
        H5T_ORDER_BE => Order::Big,
        _ => return None,
    };
    match scalar {
        Some(scalar) => Some(Class::Scalar(scalar, order)),
        None => OddNumber::new(size, order, encoding).map(Class::Odd),
    }
}

fn enumeration(datatype: &Datatype, base: Format) -> Result<Class> {
    let (id, size) = (datatype.id(), datatype.size());
    let (repr, order) = match base.class {
        Class::Scalar(repr, order) if !repr.is_float() && base.size == size => (repr, order),
        _ => return Ok(unsupported(format!("an enum whose base is {base}"))),
    };
    let mut labels = Vec::new();
    for (index, name) in (0..).zip(member_names(id)?) {
        let mut bytes = [0_u8; 16];
        // SAFETY: the id is that of an enum with this member, whose value has at most 8 bytes.
        unsafe { h5call!(H5Tget_member_value(id, index, bytes.as_mut_ptr().cast()))? };
        if order == Order::Big {
            bytes[..size].reverse();
        }
        let unused = if repr.is_signed() { 128 - 8 * size } else { 0 };
        let value = i128::from_le_bytes(bytes) << unused >> unused;
        labels.push(Label { name, aliases: &[], value });
    }
    // Names that cannot be told apart identify nothing, but the numbers still do.
    Ok(match repeated(labels.iter().map(|label| label.name.as_str())).is_empty() {
        true => Class::Enum { repr, order, labels },
        false => base.class,
    })
}

fn text(id: hid_t) -> Class {
    // SAFETY: the id is that of a string.
    match unsafe { H5Tget_strpad(id) } {
        H5T_STR_NULLTERM => Class::Text(TextPadding::Terminator),
        H5T_STR_NULLPAD => Class::Text(TextPadding::Zeros),
        H5T_STR_SPACEPAD => Class::Text(TextPadding::Spaces),
        _ => unsupported("a string with an unknown kind of padding"),
    }
}

fn array(id: hid_t, element: Format) -> Result<Format> {
    let mut dims = [0; H5S_MAX_RANK as usize];
    // SAFETY: the id is that of an array, and `dims` is filled only if it has room.
    let rank = unsafe {
        let rank = h5call!(H5Tget_array_ndims(id))? as usize;
        ensure!(
            (1..=dims.len()).contains(&rank),
            Format,
            "the type is damaged: an array has rank {rank}"
        );
        h5call!(H5Tget_array_dims2(id, dims.as_mut_ptr()))?;
        rank
    };
    let dims: Vec<_> = dims[..rank].iter().map(|&len| len as usize).collect();
    let size = dims.iter().try_fold(element.size, |size, &len| size.checked_mul(len));
    ensure!(
        size.is_some_and(|size| size > 0),
        Format,
        "the type is damaged: an array has the shape {dims:?}"
    );
    Ok(Format::array(&dims, element))
}

fn complex(part: Format) -> Format {
    let member = |name: &str, offset| Member {
        name: name.to_owned(),
        offset,
        format: part.clone(),
        field: None,
    };
    let members = vec![member("r", 0), member("i", part.size)];
    Format { size: 2 * part.size, class: Class::Struct { members, role: Role::Complex } }
}

fn unsupported(what: impl Into<String>) -> Class {
    Class::Unsupported(what.into())
}

/// What an enum, an array, a sequence or a complex number is made of.
fn base(id: hid_t) -> Result<Datatype> {
    // SAFETY: the result is a new id of a type.
    Ok(unsafe { hdf5::from_id(h5call!(H5Tget_super(id))?) }?)
}

/// The names in a compound or an enum. Bytes that are not UTF-8 become U+FFFD.
fn member_names(id: hid_t) -> Result<Vec<String>> {
    // SAFETY: the id is that of a type.
    let count = unsafe { h5call!(H5Tget_nmembers(id))? } as c_uint;
    let name = |index| {
        // SAFETY: the member exists, and its name is a C string that is ours to free.
        unsafe {
            let raw = H5Tget_member_name(id, index);
            if raw.is_null() {
                return Err(error!(Format, "the type is damaged: member {index} has no name"));
            }
            let name = CStr::from_ptr(raw).to_string_lossy().into_owned();
            H5free_memory(raw.cast());
            Ok(name)
        }
    };
    (0..count).map(name).collect()
}

/// The names that occur more than once, as they may when they were not UTF-8.
fn repeated<'a>(names: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let mut seen = HashSet::new();
    names.filter(|name| !seen.insert(*name)).map(str::to_owned).collect()
}
