//! Writing records as attributes. All ranks have the same value, and all make the same calls.

use std::fmt::Write;

use hdf5::{Datatype, Extents, Location};

use super::read::fields_of;
use super::stored::{Stored, optional_value, units_name};
use super::value::{AnyValue, AttributeValue};
use crate::convert::{Class, Format, Member};
use crate::error::{Result, ensure, error};
use crate::fs::generation::Freed;
use crate::h5::handle::Handle;
use crate::h5::sys::call::c_name;
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::attribute::OpenAttribute;
use crate::h5::table::contents::{storable_type, trailing_axes};
use crate::h5::table::names::{create_group, create_object, exists, find};
use crate::h5::variable::{Image, ImageBuilder};
use crate::layout::{Field, Scalar, digest};
use crate::records::variable::{Codec, inline_format};
use crate::records::{Content, Value, Values};

/// What to do about an attribute of the same name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Existing {
    Refuse,
    Replace,
    /// There must be one, and it keeps its type and its shape.
    Overwrite,
}

/// An attribute that is ready to be written.
struct NewAttribute<'a> {
    name: String,
    values: Values<'a>,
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
    if existing == Existing::Overwrite {
        return update_one(handle, object, name, value);
    }
    let format = with_variable_text(inline_format(value.layout));
    let prepare = || {
        let owner = find(handle.raw(), object)?;
        let is_refused = existing == Existing::Refuse && has_attribute(&owner, name)?;
        ensure!(!is_refused, Exists, "the name is taken: use `set_attribute`");
        Ok((convert(value, &format)?, owner))
    };
    let (image, owner) = handle.ranks().all_ok(prepare())?;
    let values = Values::new(&format, image.rows());
    let entry = match value.is_list {
        true => NewAttribute::new(name, values, &[value.records.len()]),
        false => NewAttribute::of_value(name, values.get(0)),
    };
    let entry = agree(handle, value, [(name, values)], entry)?;
    handle.reserve(stored_bytes(&image) + name.len(), 1)?;
    handle.changed(entry.write(handle, &owner))
}

fn update_one(handle: &Handle, object: &str, name: &str, value: AnyValue) -> Result<()> {
    let ours = inline_format(value.layout);
    let prepare = || match Stored::open(&find(handle.raw(), object)?, name, &ours)? {
        Stored::Whole(attribute) => Ok((convert(value, &attribute.contents.format)?, attribute)),
        Stored::Empty(..) => {
            Err(error!(NotFound, "it has no value to update: use `set_attribute`"))
        }
    };
    let (image, attribute) = handle.ranks().all_ok(prepare())?;
    let values = Values::new(&attribute.contents.format, image.rows());
    agree(handle, value, [(name, values)], Ok(()))?;
    handle.reserve(stored_bytes(&image) + name.len(), 1)?;
    handle.changed(overwrite(handle, &attribute, values))
}

fn convert(value: AnyValue, format: &Format) -> Result<Image> {
    let image = ImageBuilder::new(value.layout, format)?.build(value.records, usize::MAX);
    image.map_err(|fault| if value.is_list { fault.at_index("element", 0) } else { fault.alone() })
}

/// At most what the values take in a file.
fn stored_bytes(image: &Image) -> usize {
    2 * image.bytes().len() + image.heap_bytes()
}

/// Sets an attribute of `object` for each field of a struct. If there is no such object, it becomes a
/// group. Collective.
pub(crate) fn write_fields(handle: &Handle, object: &str, value: AnyValue) -> Result<()> {
    handle.check_writable()?;
    let (format, ranks) = (&with_variable_members(fields_of(value.layout)?), handle.ranks());
    let image = ranks.all_ok(convert(value, format))?;
    let fields = || Values::new(format, image.rows()).get(0).members();
    let entries = fields().map(|(Member { name, .. }, value)| {
        NewAttribute::of_value(name, value).map_err(|error| error.with_field(name))
    });
    let named = fields().map(|(member, value)| (&*member.name, value.as_values()));
    let entries = agree(handle, value, named, entries.collect::<Result<Vec<_>>>())?;

    let write = |owner: &Location| {
        handle.reserve(stored_bytes(&image), 2 * entries.len())?;
        handle.changed(entries.iter().zip(format.members()).try_for_each(|(entry, member)| {
            entry.write(handle, owner)?;
            set_units(handle, owner, &entry.name, member.field.and_then(Field::units))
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
fn set_units(handle: &Handle, owner: &Location, name: &str, units: Option<&str>) -> Result<()> {
    let name = units_name(name);
    let Some(units) = units else {
        return if has_attribute(owner, &name)? { delete(handle, owner, &name) } else { Ok(()) };
    };
    let image = units.visit(|text| convert(text, &Format::VAR_TEXT))?;
    NewAttribute::of_value(&name, Values::new(&Format::VAR_TEXT, image.rows()).get(0))?
        .write(handle, owner)
}

fn delete(handle: &Handle, owner: &Location, name: &str) -> Result<()> {
    handle.before_freeing(Freed::Attribute);
    Ok(owner.delete_attr(name)?)
}

/// Numbers change in place, but text and lists lie in a heap, where the old ones are freed.
fn overwrite(handle: &Handle, attribute: &OpenAttribute, values: Values) -> Result<()> {
    if attribute.contents.schema.allocates() {
        handle.before_freeing(Freed::Attribute);
    }
    attribute.write(values.rows())
}

/// An error unless all ranks have the same `value`, and `local` is `Ok` on all. Where they differ in one
/// of its named `parts` that is a number, the error shows it.
fn agree<'a, T>(
    handle: &Handle,
    value: AnyValue,
    parts: impl IntoIterator<Item = (&'a str, Values<'a>)>,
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
    let bytes = Codec::new(value.layout, false)
        .and_then(|codec| codec.to_bytes(value.records).map_err(|fault| fault.alone()));
    let checksum = digest(&format!("{:?}", bytes.as_deref().unwrap_or_default()));
    let _ = write!(text, "one with the checksum {checksum:016x}");
    handle.ranks().agree("the value", &text, bytes.and(local))
}

fn as_number(values: Values) -> Option<String> {
    let Class::Scalar(scalar, _) = values.format().class else { return None };
    match (values.len() == 1).then(|| values.get(0).content())? {
        Content::Integer(number) if scalar.is_number() => Some(number.to_string()),
        Content::Float(number) if scalar == Scalar::F64 => Some(format!("{number:?}")),
        Content::Float(number) => Some(format!("{:?}", number as f32)),
        _ => None,
    }
}

/// The same format with variable-length strings, wherever h5py would then give a `str`.
fn with_variable_text(format: Format) -> Format {
    match format.class {
        Class::Text(_) => Format::VAR_TEXT,
        Class::Array { dims, element } => Format::array(&dims, with_variable_text(*element)),
        Class::VarSequence(item) => Format::sequence(with_variable_text(*item)),
        _ if optional_value(&format).is_some() => with_variable_members(format),
        _ => format,
    }
}

/// [`with_variable_text`] for each member of a struct.
fn with_variable_members(format: Format) -> Format {
    let Class::Struct { members, role } = format.class else { return format };
    let change = |member: Member| Member { format: with_variable_text(member.format), ..member };
    Format::structure(role, members.into_iter().map(change))
}

impl<'a> NewAttribute<'a> {
    /// For one value, which may be an option or a list.
    fn of_value(name: &str, mut value: Value<'a>) -> Result<Self> {
        let mut is_none = false;
        if optional_value(value.format()).is_some()
            && let [(_, valid), (_, inner)] = Vec::from_iter(value.members())[..]
        {
            (is_none, value) = (matches!(valid.content(), Content::Integer(0)), inner);
        }
        let entry = match (&value.format().class, value.content()) {
            (Class::VarSequence(_), Content::Items(items)) => {
                Self::new(name, items, &[items.len()])
            }
            _ => Self::new(name, value.as_values(), &[]),
        };
        entry.map(|entry| Self { shape: entry.shape.filter(|_| !is_none), ..entry })
    }

    /// The attribute has the `shape` of the values, and then the axes of one.
    fn new(name: &str, values: Values<'a>, shape: &[usize]) -> Result<Self> {
        c_name(name)?;
        let (trailing, element) = trailing_axes(values.format(), shape.len());
        let (datatype, shape) = (storable_type(element)?, Some([shape, trailing].concat()));
        Ok(Self { name: name.into(), values, datatype, shape })
    }

    fn write(&self, handle: &Handle, owner: &Location) -> Result<()> {
        let (name, extents) =
            (&*self.name, self.shape.clone().map_or(Extents::Null, Extents::from));
        let mut attribute = has_attribute(owner, name)?.then(|| owner.attr(name)).transpose()?;
        if let Some(old) = &attribute
            && (old.dtype()? != self.datatype || old.space()?.extents()? != extents)
        {
            drop(attribute.take());
            delete(handle, owner, name)?;
        }
        let create =
            || owner.new_attr_builder().empty_as(&self.datatype).shape(extents).create(name);
        let is_new = attribute.is_none();
        match OpenAttribute::new(attribute.map_or_else(create, Ok)?, None)? {
            attribute if attribute.len() == 0 => Ok(()),
            attribute if is_new => attribute.write(self.values.rows()),
            attribute => overwrite(handle, &attribute, self.values),
        }
    }
}
