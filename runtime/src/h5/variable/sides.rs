//! The two sides that the planner pairs: a stored value, and a part of a Rust type.
#![forbid(unsafe_code)]

use super::groups::{Kind, Marked, VALID};
use crate::convert::{Class, Format, Member};
use crate::error::Result;
use crate::h5::table::units::Labels;
use crate::layout::{Field, H5MpiType, Layout, Tag};
use crate::records::variable::{Shape, tags, validity};

/// Something stored: a marked group, or a value within the rows of a table.
#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Group(&'a Marked),
    Inline(&'a Format),
}

/// The Rust side of a pair.
#[derive(Clone, Copy)]
pub(super) struct RustSide<'a> {
    pub(super) layout: &'static Layout,
    /// The option or the enum, if the values are its tags.
    pub(super) tags_of: Option<&'static Layout>,
    /// The members that lead from the stored value to the one that is wanted.
    pub(super) member: &'a [&'a str],
    pub(super) path: &'a str,
    pub(super) lossy: bool,
    pub(super) labels: Labels,
}

impl Stored<'_> {
    pub(super) fn has(self, name: &str) -> bool {
        match self {
            Self::Group(marked) => marked.has(name),
            Self::Inline(format) => format.member(name).is_some(),
        }
    }

    pub(super) fn is_option(self) -> bool {
        match self {
            Self::Group(marked) => marked.kind == Kind::Option,
            Self::Inline(format) => validity(format).is_some(),
        }
    }

    /// Whether it is an option and `layout` is the type of its value.
    pub(super) fn is_option_around(self, layout: &Layout) -> bool {
        let is_valid = |field: &Field| field.name() == VALID || field.aliases().contains(&VALID);
        match (self, Shape::parts_of(layout)) {
            (_, Shape::Union { is_option: true, .. }) => false,
            // A compound with the members of an option may well be a struct of the user's.
            (Self::Inline(_), Shape::Struct(_))
                if layout.stored_fields().any(|(field, _)| is_valid(field)) =>
            {
                false
            }
            _ => self.is_option(),
        }
    }

    /// Whether it has the tags of an enum with data.
    pub(super) fn is_enum(self) -> bool {
        match self {
            Self::Group(marked) => marked.kind == Kind::Enum,
            Self::Inline(format) => tags(format).is_some(),
        }
    }

    /// Nothing unless it is a struct.
    pub(super) fn members(self) -> Result<Option<Vec<Member>>> {
        Ok(match self {
            Self::Group(marked) if marked.kind == Kind::Struct => Some(marked.members()?),
            Self::Inline(Format { class: Class::Struct { members, .. }, .. }) => {
                Some(members.clone())
            }
            _ => None,
        })
    }
}

impl<'a> RustSide<'a> {
    pub(super) fn record(layout: &'static Layout, member: &'a [&'a str]) -> Self {
        Self { layout, tags_of: None, member, path: "", lossy: false, labels: Labels::default() }
    }

    pub(super) fn of(self, layout: &'static Layout) -> Self {
        Self { layout, tags_of: None, ..self }
    }

    pub(super) fn tags(self) -> Self {
        Self { tags_of: Some(self.layout), ..self.numbers::<Tag>() }
    }

    /// The numbers that say where its values are.
    pub(super) fn numbers<T: H5MpiType>(self) -> Self {
        Self { path: self.path, ..Self::record(T::LAYOUT, &[]) }
    }
}
