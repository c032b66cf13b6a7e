//! The groups that hold the parts of variable-size values. docs/formats.md specifies them.
#![forbid(unsafe_code)]

use hdf5::{Group, IndexType, IterationOrder};
use hdf5_sys::h5i::H5I_GROUP;

use crate::convert::Member;
use crate::error::{Error, Result, ensure, error};
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::names::{create_group, find};
use crate::layout::Layout;
use crate::records::variable::Shape;
pub(crate) use crate::records::variable::{TAGS, VALID, VALUES, VARIANTS};

/// Where each list starts among the values, and then where the last one ends.
pub(crate) const OFFSETS: &str = "offsets";
/// For each value of an enum, its row among those of its variant.
pub(crate) const INDEX: &str = "index";
/// The attribute that has the length of each array.
const LENGTH: &str = "length";

const VERSION: u32 = 1;

/// Bounds a walk through groups, whose links may form cycles.
pub(crate) const MAX_DEPTH: usize = 256;

/// What a marked group holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Struct,
    List,
    Text,
    Option,
    Enum,
    Array(usize),
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Struct, Self::List, Self::Text, Self::Option, Self::Enum, Self::Array(0)];

    /// The kind of group that values of `layout` are stored in, unless they are an ordinary table.
    pub(super) fn of(layout: &Layout) -> Option<Self> {
        Some(match Shape::of(layout) {
            Shape::Fixed => return None,
            Shape::Pointer(inner) | Shape::Converted(inner) => return Self::of(inner),
            Shape::Struct(_) => Self::Struct,
            Shape::Array { len, .. } => Self::Array(len),
            Shape::List { is_text: true, .. } => Self::Text,
            Shape::List { .. } => Self::List,
            Shape::Union { is_option: true, .. } => Self::Option,
            Shape::Union { .. } => Self::Enum,
        })
    }

    /// The attribute that marks it. Its value is the version of the format.
    fn attribute(self) -> &'static str {
        match self {
            Self::Struct => "h5mpi_struct",
            Self::List => "h5mpi_list",
            Self::Text => "h5mpi_text",
            Self::Option => "h5mpi_option",
            Self::Enum => "h5mpi_enum",
            Self::Array(_) => "h5mpi_array",
        }
    }

    /// What to read it into, where another type has been refused.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Text => "use a String",
            Self::List | Self::Array(_) => "use a Vec",
            Self::Enum => "use an enum",
            Self::Struct | Self::Option => "",
        }
    }

    pub(crate) fn describe(self) -> String {
        match self {
            Self::Struct => "struct".into(),
            Self::List => "list".into(),
            Self::Text => "text".into(),
            Self::Option => "option".into(),
            Self::Enum => "enum with data".into(),
            Self::Array(len) => format!("array of {len}"),
        }
    }
}

/// A group with the mark of its kind. No method involves another rank.
pub(crate) struct Marked {
    pub(crate) group: Group,
    pub(crate) kind: Kind,
    /// Its path in the file.
    pub(crate) name: String,
}

impl Marked {
    /// The object at `name`, unless it is a dataset or an ordinary group.
    pub(crate) fn open(root: &Group, name: &str) -> Result<Option<Self>> {
        let found = find(root, name)?;
        if found.id_type() != H5I_GROUP {
            return Ok(None);
        }
        let group = found.as_group()?;
        let number = |attribute: &str| {
            let number = group.attr(attribute).and_then(|found| found.read_scalar::<i64>()).ok();
            let number = number.and_then(|number| usize::try_from(number).ok());
            let error = || error!(Format, "`{attribute}` of `{name}` is not a positive number");
            number.filter(|&number| number > 0).ok_or_else(error)
        };
        for kind in Kind::ALL {
            if has_attribute(&group, kind.attribute())? {
                let version = number(kind.attribute())?;
                ensure!(
                    version <= VERSION as usize,
                    Format,
                    "its format has version {version}, but this h5mpi reads up to {VERSION}: use a \
                     newer one"
                );
                let kind = if kind == Kind::Array(0) { Kind::Array(number(LENGTH)?) } else { kind };
                return Ok(Some(Self { group, kind, name: name.to_owned() }));
            }
        }
        Ok(None)
    }

    /// The path of one of its members.
    pub(crate) fn child(&self, member: &str) -> String {
        format!("{}/{member}", self.name)
    }

    /// Whether it has this member, whose name may have several steps.
    pub(crate) fn has(&self, member: &str) -> bool {
        crate::h5::table::names::exists(&self.group, member).unwrap_or(false)
    }

    /// In the order in which they were created. Only their names are known.
    pub(crate) fn members(&self) -> Result<Vec<Member>> {
        let in_order =
            self.group.member_names_by(IndexType::CreationOrder, IterationOrder::Increasing);
        let names = in_order.or_else(|_| self.group.member_names())?;
        Ok(names.iter().map(|name| Member::unopened(name)).collect())
    }
}

/// Creates a marked group. It does not agree on errors.
pub(super) fn create(parent: &Group, name: &str, kind: Kind) -> Result<Group> {
    let group = create_group(parent, name)?;
    group.new_attr::<u32>().create(kind.attribute())?.write_scalar(&VERSION)?;
    if let Kind::Array(len) = kind {
        group.new_attr::<u64>().create(LENGTH)?.write_scalar(&(len as u64))?;
    }
    Ok(group)
}

pub(super) fn damaged(path: &str, problem: impl std::fmt::Display) -> Error {
    match path.strip_prefix('.').unwrap_or(path) {
        "" => error!(Format, "the table is damaged: {problem}"),
        path => error!(Format, "field `{path}` is damaged: {problem}").with_field(path),
    }
}
