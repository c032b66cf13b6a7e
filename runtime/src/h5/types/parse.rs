//! From HDF5's description of a type to a format, with every size and offset checked.
#![forbid(unsafe_code)]

use std::collections::{HashSet, VecDeque};
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use hdf5::Datatype;
use hdf5_sys::h5t::*;

use crate::convert::{
    Class, Encoding, Format, Label, Member, NonNativeNumber, Order, Role, TextPadding,
};
use crate::error::{Result, ensure};
use crate::h5::sys::datatype as h5t;
use crate::layout::Scalar;
use crate::sync::lock;

/// The most structs, arrays and sequences that may enclose a value.
const MAX_NESTING: usize = 64;

/// `H5T_COMPLEX`, which has no name before HDF5 2.
const COMPLEX_CLASS: c_int = 11;

const MAX_CACHED_TYPES: usize = 32;
/// Enough for some hundreds of members.
const MAX_ENCODING_BYTES: usize = 16 << 10;

/// The format of a type, and whether HDF5 allocates memory for each value that it reads.
type Parsed = (Arc<Format>, bool);

/// Parsing takes about ten calls of HDF5 for each member, and a program meets the same few types in
/// table after table, so the latest are cached.
pub(super) fn parse(datatype: &Datatype) -> Result<Parsed> {
    /// The key is a type's encoding, which says all about it and holds no id or file open.
    static CACHE: Mutex<VecDeque<(Vec<u8>, Parsed)>> = Mutex::new(VecDeque::new());

    let encoding = h5t::encode(datatype, MAX_ENCODING_BYTES);
    if let Some((_, found)) = lock(&CACHE).iter().find(|(key, _)| Some(key) == encoding.as_ref()) {
        return Ok(found.clone());
    }
    let mut parser = Parser { allocates: false };
    let format = Arc::new(hdf5::sync::sync(|| parser.format(datatype, 0))?);
    if let Some(encoding) = encoding {
        let mut cache = lock(&CACHE);
        cache.truncate(MAX_CACHED_TYPES - 1);
        cache.push_front((encoding, (format.clone(), parser.allocates)));
    }
    Ok((format, parser.allocates))
}

/// A walk down a type.
struct Parser {
    allocates: bool,
}

impl Parser {
    fn format(&mut self, datatype: &Datatype, depth: usize) -> Result<Format> {
        ensure!(depth <= MAX_NESTING, Limit, "the type is nested more than {MAX_NESTING} deep");
        let size = datatype.size();
        ensure!(size > 0, Format, "the type is damaged: a part of it has no size");
        let (class, is_var_text) = (h5t::class(datatype), h5t::is_variable_text(datatype) > 0);
        self.allocates |= is_var_text || matches!(class, H5T_VLEN | H5T_REFERENCE);
        let sized = |class| Format { size, class };
        let format = match class {
            H5T_INTEGER | H5T_BITFIELD => sized(integer(datatype, size, class == H5T_INTEGER)?),
            H5T_FLOAT => sized(float(datatype, size)?),
            H5T_ENUM => sized(enumeration(datatype, self.format(&h5t::base(datatype)?, depth)?)?),
            H5T_STRING if is_var_text => Format::VAR_TEXT,
            H5T_STRING => sized(text(datatype)),
            H5T_VLEN => Format::sequence(self.format(&h5t::base(datatype)?, depth + 1)?),
            H5T_ARRAY => array(datatype, self.format(&h5t::base(datatype)?, depth + 1)?)?,
            H5T_COMPOUND => sized(self.compound(datatype, size, depth)?),
            H5T_TIME => sized(unsupported("a value of HDF5's time class")),
            H5T_OPAQUE => Format::array(&[size], Format::BYTE),
            H5T_REFERENCE => sized(unsupported("an object or region reference")),
            _ if class as c_int == COMPLEX_CLASS => {
                let part = self.format(&h5t::base(datatype)?, depth + 1)?;
                Format::structure(
                    Role::Complex,
                    ["r", "i"].map(|name| Member::named(name, part.clone())),
                )
            }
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

    fn compound(&mut self, datatype: &Datatype, size: usize, depth: usize) -> Result<Class> {
        let mut members = Vec::new();
        for (index, name) in (0..).zip(h5t::member_names(datatype)?) {
            let format = self.format(&h5t::member_type(datatype, index)?, depth + 1)?;
            let offset = h5t::member_offset(datatype, index);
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
             but the next member or the struct's end is at {limit}",
            format.size
        );
        limit = *offset;
    }
    Ok(())
}

fn integer(datatype: &Datatype, size: usize, may_be_signed: bool) -> Result<Class> {
    let (first, len) = (h5t::bit_offset(datatype)? as usize, h5t::precision(datatype));
    let signed = may_be_signed && h5t::sign(datatype) == H5T_SGN_2;
    let scalar = match (first, len, size) {
        // How PyTables and pandas store a `bool`.
        (0, 1, 1) if !signed => Some(Scalar::Bool),
        _ => Scalar::integer(size, signed).filter(|_| (first, len) == (0, 8 * size)),
    };
    let encoding = Encoding::Integer { bits: first..first + len, signed };
    let class = number(datatype, size, scalar, encoding);
    Ok(class.unwrap_or_else(|| unsupported(format!("an integer of {len} bits in {size} bytes"))))
}

fn float(datatype: &Datatype, size: usize) -> Result<Class> {
    let (sign, exponent, mantissa) = h5t::float_fields(datatype)?;
    let (bias, norm) = (h5t::exponent_bias(datatype), h5t::normalization(datatype));
    let leading_one_implied = norm == H5T_NORM_IMPLIED;
    let in_order = (mantissa.start, exponent.start, sign) == (0, mantissa.end, exponent.end);
    let scalar = match (size, exponent.len(), mantissa.len(), bias) {
        _ if !in_order || !leading_one_implied => None,
        (2, 5, 10, 15) => Some(Scalar::F16),
        (4, 8, 23, 127) => Some(Scalar::F32),
        (8, 11, 52, 1023) => Some(Scalar::F64),
        _ => None,
    };
    let encoding = Encoding::Float { sign, exponent, mantissa, bias, leading_one_implied };
    let class = number(datatype, size, scalar, encoding).filter(|_| norm != H5T_NORM_MSBSET);
    Ok(class.unwrap_or_else(|| unsupported(format!("a {}-bit float of an unusual kind", 8 * size))))
}

/// The `scalar` that a number is, or else its `encoding`, if the bytes are in an order that we know.
fn number(
    datatype: &Datatype,
    size: usize,
    scalar: Option<Scalar>,
    encoding: Encoding,
) -> Option<Class> {
    let order = match h5t::order(datatype) {
        _ if size == 1 => Order::NATIVE,
        H5T_ORDER_LE => Order::Little,
        H5T_ORDER_BE => Order::Big,
        _ => return None,
    };
    match scalar {
        Some(scalar) => Some(Class::Scalar(scalar, order)),
        None => NonNativeNumber::new(size, order, encoding).map(Class::NonNative),
    }
}

fn enumeration(datatype: &Datatype, base: Format) -> Result<Class> {
    let size = datatype.size();
    let (repr, order) = match base.class {
        // An integer of one bit is a `bool` only where it has no names.
        Class::Scalar(Scalar::Bool, order) if size == 1 => (Scalar::U8, order),
        Class::Scalar(repr, order) if repr.is_integer() && base.size == size => (repr, order),
        _ => return Ok(unsupported(format!("an enum whose base is {base}"))),
    };
    let mut labels = Vec::new();
    for (index, name) in (0..).zip(h5t::member_names(datatype)?) {
        let mut bytes = h5t::label_value(datatype, index)?;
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

fn text(datatype: &Datatype) -> Class {
    match h5t::text_padding(datatype) {
        H5T_STR_NULLTERM => Class::Text(TextPadding::Terminator),
        H5T_STR_NULLPAD => Class::Text(TextPadding::Zeros),
        H5T_STR_SPACEPAD => Class::Text(TextPadding::Spaces),
        _ => unsupported("a string with an unknown kind of padding"),
    }
}

fn array(datatype: &Datatype, element: Format) -> Result<Format> {
    let dims = h5t::array_dims(datatype)?;
    let size = dims.iter().try_fold(element.size, |size, &len| size.checked_mul(len));
    ensure!(
        size.is_some_and(|size| size > 0),
        Format,
        "the type is damaged: an array has the shape {dims:?}"
    );
    Ok(Format::array(&dims, element))
}

fn unsupported(what: impl Into<String>) -> Class {
    Class::Unsupported(what.into())
}

/// The names that occur more than once, as they may when they were not UTF-8.
fn repeated<'a>(names: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let mut seen = HashSet::new();
    names.filter(|name| !seen.insert(*name)).map(str::to_owned).collect()
}
