//! Writing records as attributes. All ranks have the same value, and all make the same calls.

use std::fmt::Write;

use hdf5::{Datatype, Extents, Location};

use super::read::fields_of;
use super::stored::{Stored, optional_value, units_name};
use super::value::{AnyValue, AttributeValue};
use crate::convert::{Class, Format, Role};
use crate::error::{Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::sys::call::c_name;
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::attribute::OpenAttribute;
use crate::h5::table::contents::{storable_type, trailing_axes};
use crate::h5::table::names::{create_group, create_object, exists, find};
use crate::layout::{Field, Scalar, digest};
use crate::records::variable::{Codec, Inline, InlineValues, VALID, VALUES, inline_format};

/// What to do about an attribute of the same name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Existing {
    Refuse,
    Replace,
    /// There must be one, and it keeps its type and its shape.
    Overwrite,
}

/// An attribute that is ready to be written.
struct Entry<'a> {
    name: String,
    values: InlineValues<'a>,
    datatype: Datatype,
    /// None if it has no value.
    shape: Option<Vec<usize>>,
}

/// Writes one attribute of `object`. Collective.
pub(crate) fn write_one(
    handle: &Handle,
    object: &str,
    name: &str,
    value: AnyValue,
    existing: Existing,
) -> Result<()> {
    handle.check_writable()?;
    let prepare = || {
        let (owner, ours) = (find(handle.raw(), object)?, inline_format(value.layout));
        let is_refused = existing == Existing::Refuse && has_attribute(&owner, name)?;
        ensure!(!is_refused, Exists, "the name is taken: use `set_attribute`");
        let (format, target) = match existing {
            Existing::Overwrite => match Stored::open(&owner, name, &ours)? {
                Stored::Whole(attribute) => {
                    (Format::clone(&attribute.contents.format), Some(attribute))
                }
                Stored::Empty(_) => {
                    return Err(error!(NotFound, "it has no value to update: use `set_attribute`"));
                }
            },
            Existing::Refuse | Existing::Replace => (with_variable_text(ours), None),
        };
        Ok((Inline::new(value.records, value.layout, format)?, owner, target))
    };
    let (inline, owner, target) = handle.ranks().all_ok(prepare())?;
    let entry = match (&target, value.is_list) {
        (Some(_), _) => Ok(None),
        (None, true) => Entry::new(name, inline.values(), &[value.records.len()]).map(Some),
        (None, false) => Entry::of_value(name, inline.values()).map(Some),
    };
    let entry = agree(handle, value, [(name, inline.values())], entry)?;
    handle.reserve(inline.stored_bytes() + name.len(), 1)?;
    handle.changed(match (entry, target) {
        (Some(entry), _) => entry.write(&owner),
        (None, target) => {
            target.map_or(Ok(()), |attribute| attribute.write(inline.values().rows()))
        }
    })
}

/// Sets an attribute of `object` for each field of a struct. If there is no such object, it becomes a
/// group. Collective.
pub(crate) fn write_fields(handle: &Handle, object: &str, value: AnyValue) -> Result<()> {
    handle.check_writable()?;
    let (mut format, ranks) = (fields_of(value.layout)?, handle.ranks());
    if let Class::Struct { members, .. } = &mut format.class {
        members
            .iter_mut()
            .for_each(|member| member.format = with_variable_text(member.format.clone()));
    }
    let inline = ranks.all_ok(Inline::new(value.records, value.layout, format.packed()))?;
    let (whole, members) = (inline.values(), inline.values().format().members());
    let fields =
        || members.iter().enumerate().map(|(index, member)| (&*member.name, whole.member(index)));
    let entries = fields().map(|(name, values)| {
        Entry::of_value(name, values).map_err(|error| error.with_field(name))
    });
    let entries = agree(handle, value, fields(), entries.collect::<Result<Vec<_>>>())?;

    let write = |owner: &Location| {
        handle.reserve(inline.stored_bytes(), 2 * entries.len())?;
        handle.changed(entries.iter().zip(members).try_for_each(|(entry, member)| {
            entry.write(owner)?;
            set_units(owner, &entry.name, member.field.and_then(Field::units))
        }))
    };
    match ranks.all_ok(exists(handle.raw(), object))? {
        true => write(&ranks.all_ok(find(handle.raw(), object))?),
        false => create_object(handle, object, |parent, name| {
            write(&*handle.changed(create_group(parent, name))?)
        }),
    }
}

/// Units that an earlier value had must not stay with one that has none.
fn set_units(owner: &Location, name: &str, units: Option<&str>) -> Result<()> {
    let name = units_name(name);
    let Some(units) = units else {
        return if has_attribute(owner, &name)? { Ok(owner.delete_attr(&name)?) } else { Ok(()) };
    };
    units.visit(|text| {
        let inline = Inline::new(text.records, text.layout, inline_format(text.layout))?;
        Entry::of_value(&name, inline.values())?.write(owner)
    })
}

/// An error unless all ranks have the same `value`, and `local` is `Ok` on all. Where they differ in one
/// of its named `parts` that is a number, the error shows it.
fn agree<'a, T>(
    handle: &Handle,
    value: AnyValue,
    parts: impl IntoIterator<Item = (&'a str, InlineValues<'a>)>,
    local: Result<T>,
) -> Result<T> {
    if !handle.ranks().is_parallel() {
        return local;
    }
    let mut text = String::new();
    for (name, number) in
        parts.into_iter().filter_map(|(name, values)| Some((name, as_number(values)?)))
    {
        let _ = writeln!(text, "`{name}` = {number}");
    }
    let bytes = Codec::new(value.layout, false).and_then(|codec| codec.to_bytes(value.records, 0));
    let checksum = digest(&format!("{:?}", bytes.as_deref().unwrap_or_default()));
    let _ = write!(text, "one with the checksum {checksum:016x}");
    handle.ranks().agree("the value", &text, bytes.and(local))
}

fn as_number(values: InlineValues) -> Option<String> {
    let Class::Scalar(scalar, crate::convert::Order::NATIVE) = values.format().class else {
        return None;
    };
    let bytes = values.bytes().filter(|bytes| bytes.len() == scalar.size())?;
    macro_rules! shown {
        ($($scalar:ident $type:ty),+) => {
            match scalar {
                $(Scalar::$scalar => Some(format!("{:?}", bytemuck::pod_read_unaligned::<$type>(bytes))),)+
                _ => None,
            }
        };
    }
    shown!(U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32, F64 f64)
}

/// The same format with variable-length strings, wherever h5py would then give a `str`.
fn with_variable_text(format: Format) -> Format {
    let is_optional = optional_value(&format).is_some();
    match format.class {
        Class::Text(_) => Format { size: size_of::<usize>(), class: Class::VarText },
        Class::Array { dims, element } => Format::array(&dims, with_variable_text(*element)),
        Class::VarSequence(item) => {
            Format { class: Class::VarSequence(with_variable_text(*item).into()), ..format }
        }
        Class::Struct { mut members, .. } if is_optional => {
            members
                .iter_mut()
                .for_each(|member| member.format = with_variable_text(member.format.clone()));
            Format { size: 0, class: Class::Struct { members, role: Role::Tagged } }.packed()
        }
        _ => format,
    }
}

impl<'a> Entry<'a> {
    /// For one value, which may be an option or a list.
    fn of_value(name: &str, mut value: InlineValues<'a>) -> Result<Self> {
        let mut is_none = false;
        if optional_value(value.format()).is_some() {
            let index =
                |name| value.format().members().iter().position(|member| member.name == name);
            let [valid, inner] =
                [VALID, VALUES].map(|name| value.member(index(name).expect("an option")));
            (is_none, value) = (valid.bytes() == Some(&[0]), inner);
        }
        let entry = match value.items() {
            Some(items) => Self::new(name, items, &[items.rows().len()]),
            None => Self::new(name, value, &[]),
        };
        entry.map(|entry| Self { shape: entry.shape.filter(|_| !is_none), ..entry })
    }

    /// The attribute has the `shape` of the values, and then the axes of one.
    fn new(name: &str, values: InlineValues<'a>, shape: &[usize]) -> Result<Self> {
        c_name(name)?;
        let (trailing, element) = trailing_axes(values.format(), shape.len());
        let (datatype, shape) = (storable_type(element)?, Some([shape, trailing].concat()));
        Ok(Self { name: name.into(), values, datatype, shape })
    }

    fn write(&self, owner: &Location) -> Result<()> {
        let (name, extents) =
            (&*self.name, self.shape.clone().map_or(Extents::Null, Extents::from));
        let mut attribute = has_attribute(owner, name)?.then(|| owner.attr(name)).transpose()?;
        if let Some(old) = &attribute
            && (old.dtype()? != self.datatype || old.space()?.extents()? != extents)
        {
            drop(attribute.take());
            owner.delete_attr(name)?;
        }
        let create =
            || owner.new_attr_builder().empty_as(&self.datatype).shape(extents).create(name);
        let attribute = OpenAttribute::new(attribute.map_or_else(create, Ok)?, None)?;
        if attribute.len() > 0 { attribute.write(self.values.rows()) } else { Ok(()) }
    }
}
