//! What the command needs to know of any table: its type, its labels and its datasets.
#![forbid(unsafe_code)]

use super::groups::{TAGS, VALID, VALUES, VARIANTS};
use super::outline::Outline;
use crate::convert::{Class, Format, Member, Role};
use crate::h5::table::Table;
use crate::h5::table::names::find;
use crate::h5::table::text::read_text;
use crate::h5::table::units::LONG_NAME;
use crate::records::variable::compound;

impl Outline {
    /// The type of a row, as if it were one HDF5 value. Only a plain table has rows of this format.
    pub(crate) fn format(&self) -> Format {
        match self {
            Self::Table(table) => table.format().clone(),
            Self::Struct(_, fields) => {
                plain(fields.iter().map(|(name, field)| Member::named(name, field.format())))
            }
            Self::List { is_text: true, .. } => Format::VAR_TEXT,
            Self::List { values, .. } => Format::sequence(values.format()),
            Self::Array { len, values } => {
                let class = Class::Array { dims: vec![*len], element: values.format().into() };
                Format { size: 0, class }
            }
            Self::Option { valid, values } => {
                let values = values.as_deref().map(Self::format);
                compound([(VALID, Some(valid.format().clone())), (VALUES, values)])
            }
            Self::Enum { tags, variants, .. } => {
                let data = plain(variants.iter().filter_map(|(name, _, data)| {
                    Some(Member::named(name, data.as_ref()?.format()))
                }));
                compound([(TAGS, Some(tags.format().clone())), (VARIANTS, Some(data))])
            }
        }
    }

    /// The `units` or the `long_name` of the field that these names of fields and variants lead to.
    pub(crate) fn label(&self, path: &[&str], key: &str) -> Option<String> {
        match (self, path) {
            (Self::Table(table), _) => table.label(path, key),
            (Self::Struct(group, _), [name]) if key == LONG_NAME => {
                read_text(&find(group, name).ok()?, key)
            }
            (Self::Struct(_, fields), [name, rest @ ..]) => {
                fields.iter().find(|field| field.0 == *name)?.1.label(rest, key)
            }
            (Self::Enum { variants, .. }, [name, rest @ ..]) => {
                variants.iter().find(|variant| variant.0 == *name)?.2.as_ref()?.label(rest, key)
            }
            (Self::List { values, .. } | Self::Array { values, .. }, _) => values.label(path, key),
            (Self::Option { values, .. }, _) => values.as_ref()?.label(path, key),
            (_, []) => None,
        }
    }

    /// Every table in it.
    pub(crate) fn tables(&self) -> Vec<&Table> {
        let (own, parts): (Vec<&Table>, Vec<&Self>) = match self {
            Self::Table(table) => (vec![table], vec![]),
            Self::Struct(_, fields) => (vec![], fields.iter().map(|field| &field.1).collect()),
            Self::List { offsets, values, .. } => (vec![offsets], vec![values]),
            Self::Array { values, .. } => (vec![], vec![values]),
            Self::Option { valid, values } => {
                (vec![valid], values.as_deref().into_iter().collect())
            }
            Self::Enum { tags, index, variants } => (
                vec![tags, index],
                variants.iter().filter_map(|variant| variant.2.as_ref()).collect(),
            ),
        };
        own.into_iter().chain(parts.into_iter().flat_map(Self::tables)).collect()
    }
}

/// It has no size, since its members are not in one row.
fn plain(members: impl Iterator<Item = Member>) -> Format {
    Format { size: 0, class: Class::Struct { members: members.collect(), role: Role::Plain } }
}
