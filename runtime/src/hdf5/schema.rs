//! What a type found in a file is made of.

use std::collections::HashSet;
use std::ffi::{CStr, c_int, c_uint};

use hdf5::{Dataspace, Datatype};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5s::{H5S_MAX_RANK, H5Screate_simple};
use hdf5_sys::h5t::*;

use super::call::h5call;
use crate::convert::{Class, Format, Label, Member, Order, Role, TextPadding};
use crate::error::{Result, ensure, error};
use crate::layout::Scalar;

/// The most structs, arrays and sequences that may enclose a value.
const MAX_NESTING: usize = 64;

/// `H5T_COMPLEX`, which has no name before HDF5 2.
const COMPLEX_CLASS: c_int = 11;

/// The type of a dataset, an attribute or a committed type, as it lies in memory once read.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    format: Format,
    memory_type: Datatype,
    allocates: bool,
}

impl Schema {
    /// Describes what `H5Dget_type`, `H5Aget_type` or `H5Topen` gave. These have the offsets and
    /// sizes of memory, where a variable-length part is a pointer.
    pub(crate) fn new(datatype: Datatype) -> Result<Self> {
        let mut survey = Survey { allocates: false };
        let format = hdf5::sync::sync(|| survey.format(&datatype, 0))?;
        Ok(Self { format, memory_type: datatype, allocates: survey.allocates })
    }

    /// How a row lies in memory after a read with [`memory_type`](Self::memory_type).
    pub(crate) fn format(&self) -> &Format {
        &self.format
    }

    /// The type with which HDF5 converts nothing but the variable-length parts.
    pub(crate) fn memory_type(&self) -> &Datatype {
        &self.memory_type
    }

    /// Whether HDF5 allocates memory for each row that it reads. If not, a row in memory has the
    /// same bytes as in the file.
    pub(crate) fn allocates(&self) -> bool {
        self.allocates
    }

    /// Call it before a read into `rows`, and keep the result while the rows are in use: dropping
    /// it frees what HDF5 allocated. It clears the rows first, since a read that fails, or meets
    /// storage that was never written, leaves them as they were. Unless the type
    /// [`allocates`](Self::allocates), it does nothing.
    ///
    /// # Safety
    ///
    /// `rows` must have room for `count` rows until the result is dropped, and be written by
    /// nothing but one read with [`memory_type`](Self::memory_type).
    pub(crate) unsafe fn reclaim_on_drop(&self, rows: *mut u8, count: usize) -> Reclaim<'_> {
        let count = if self.allocates { count } else { 0 };
        // SAFETY: the caller vouches for the room.
        unsafe { rows.write_bytes(0, count * self.format.size) };
        Reclaim { memory_type: &self.memory_type, rows, count }
    }
}

/// Frees the variable-length parts of some rows when it is dropped.
#[must_use]
pub(crate) struct Reclaim<'a> {
    memory_type: &'a Datatype,
    rows: *mut u8,
    count: usize,
}

impl Reclaim<'_> {
    fn run(&self) -> Result<()> {
        #[cfg(not(hdf5_1_12))]
        use hdf5_sys::h5d::H5Dvlen_reclaim as H5Treclaim;

        let dims = [self.count as u64];
        // SAFETY: each of the rows is zero or was read with this type, and is not used again.
        unsafe {
            let space = h5call!(H5Screate_simple(1, dims.as_ptr(), std::ptr::null()))?;
            let space: Dataspace = hdf5::from_id(space)?;
            h5call!(H5Treclaim(self.memory_type.id(), space.id(), H5P_DEFAULT, self.rows.cast()))?;
        }
        Ok(())
    }
}

impl Drop for Reclaim<'_> {
    fn drop(&mut self) {
        if self.count > 0 {
            // A failure to free loses no data, and there is no caller to tell.
            let _ = self.run();
        }
    }
}

/// A walk down a type. All of it runs under the library's lock.
struct Survey {
    allocates: bool,
}

impl Survey {
    fn format(&mut self, datatype: &Datatype, depth: usize) -> Result<Format> {
        ensure!(depth <= MAX_NESTING, Limit, "the type is nested more than {MAX_NESTING} deep");
        let (id, size) = (datatype.id(), datatype.size());
        ensure!(size > 0, Format, "the type is damaged: a part of it has no size");
        // SAFETY: the id is that of a type.
        let (class, is_var_text) = unsafe { (H5Tget_class(id), H5Tis_variable_str(id) > 0) };
        self.allocates |= is_var_text || matches!(class, H5T_VLEN | H5T_REFERENCE);
        let sized = |class| Format { size, class };
        let format = match class {
            H5T_INTEGER | H5T_BITFIELD => sized(integer(id, size, class == H5T_INTEGER)),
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
            H5T_OPAQUE => sized(unsupported(format!("an opaque value of {size} bytes"))),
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

fn integer(id: hid_t, size: usize, may_be_signed: bool) -> Class {
    // SAFETY: the id is that of an integer or a bitfield, and only an integer is asked its sign.
    let (bits, signed) =
        unsafe { (H5Tget_precision(id), may_be_signed && H5Tget_sign(id) == H5T_SGN_2) };
    match (Scalar::integer(size, signed), order(id, size)) {
        (Some(scalar), Some(order)) => Class::Scalar(scalar, order),
        _ => unsupported(format!("an integer of {bits} bits in {size} bytes")),
    }
}

fn float(id: hid_t, size: usize) -> Result<Class> {
    let [mut sign_at, mut exponent_at, mut exponent, mut mantissa_at, mut mantissa] = [0; 5];
    // SAFETY: the id is that of a float.
    let (bias, norm) = unsafe {
        h5call!(H5Tget_fields(
            id,
            &mut sign_at,
            &mut exponent_at,
            &mut exponent,
            &mut mantissa_at,
            &mut mantissa
        ))?;
        (H5Tget_ebias(id), H5Tget_norm(id))
    };
    let ieee = match (size, exponent, mantissa, bias) {
        (2, 5, 10, 15) => Some(Scalar::F16),
        (4, 8, 23, 127) => Some(Scalar::F32),
        (8, 11, 52, 1023) => Some(Scalar::F64),
        _ => None,
    };
    let usual = (mantissa_at, exponent_at, sign_at) == (0, mantissa, mantissa + exponent)
        && norm == H5T_NORM_IMPLIED;
    Ok(match (ieee, order(id, size)) {
        (Some(scalar), Some(order)) if usual => Class::Scalar(scalar, order),
        _ if size > 8 => unsupported(format!("a long double of {size} bytes")),
        _ => unsupported(format!(
            "a non-IEEE float with {exponent} bits of exponent and {mantissa} of mantissa"
        )),
    })
}

/// The byte order of a number that uses all of its bits, if it is big- or little-endian.
fn order(id: hid_t, size: usize) -> Option<Order> {
    // SAFETY: the id is that of a number.
    let (bits, first_bit, order) =
        unsafe { (H5Tget_precision(id), H5Tget_offset(id), H5Tget_order(id)) };
    match order {
        _ if (bits, first_bit) != (8 * size, 0) => None,
        _ if size == 1 => Some(Order::NATIVE),
        H5T_ORDER_LE => Some(Order::Little),
        H5T_ORDER_BE => Some(Order::Big),
        _ => None,
    }
}

fn enumeration(datatype: &Datatype, base: Format) -> Result<Class> {
    let (id, size) = (datatype.id(), datatype.size());
    let (repr, order) = match base.class {
        Class::Scalar(repr, order) if !repr.is_float() && base.size == size => (repr, order),
        _ => return Ok(unsupported(format!("an enum of {base}"))),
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
