//! A whole attribute, of any shape, seen as one value. Nothing here involves another rank.

use hdf5::Location;

use crate::convert::{Class, Format, Role};
use crate::error::{Result, ensure};
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::attribute::OpenAttribute;
use crate::h5::variable::Image;
use crate::records::variable::{VALUES, validity};

pub(super) enum Stored {
    /// All of its axes are part of its one row.
    Whole(OpenAttribute),
    /// It stands for `None` or for an empty list.
    Empty(Format, Image),
}

impl Stored {
    /// Opens the attribute `name` for a value whose inline format is `ours`.
    pub(super) fn open(owner: &Location, name: &str, ours: &Format) -> Result<Self> {
        let inner = optional_value(ours);
        if inner.is_some() && !has_attribute(owner, name)? {
            return Ok(Self::empty(ours.clone()));
        }
        let wanted = inner.unwrap_or(ours);
        let is_list = matches!(
            wanted.class,
            Class::VarSequence(_) | Class::Struct { role: Role::Sequence, .. }
        );
        let mut attribute = OpenAttribute::open(owner, name, Some(wanted).filter(|_| !is_list))?;
        if inner.is_some() && attribute.is_null()? {
            return Ok(Self::empty(ours.clone()));
        }
        let contents = &mut attribute.contents;
        let shape = contents.shape.clone();
        if is_list && shape.first() == Some(&0) {
            return Ok(Self::empty(match wanted.class {
                Class::VarSequence(_) => wanted.clone(),
                _ => Format::sequence(Format::clone(&contents.format)),
            }));
        }
        ensure!(
            shape.iter().all(|&len| len == 1 || is_list && len > 0),
            Input,
            "it has the shape {shape:?}, not one value: use an array type, a `Vec` or \
             `read_attribute_values`"
        );
        if is_list {
            let class = &contents.format.class;
            if shape.is_empty()
                && matches!(class, Class::Scalar(..) | Class::Enum { .. } | Class::VarText)
            {
                contents.shape.push(1);
            }
            contents.keep_axes(0);
        }
        Ok(Self::Whole(attribute))
    }

    fn empty(format: Format) -> Self {
        let zero = Image::zero(&format);
        Self::Empty(format, zero)
    }

    pub(super) fn format(&self) -> &Format {
        match self {
            Self::Whole(attribute) => &attribute.contents.format,
            Self::Empty(format, _) => format,
        }
    }
}

/// What an option holds, if it is stored as just that. An option of an option needs its flag.
pub(super) fn optional_value(format: &Format) -> Option<&Format> {
    let is_option = |format: &Format| {
        matches!(format.class, Class::Struct { role: Role::Tagged, .. })
            && validity(format).is_some()
    };
    Some(&format.member(VALUES)?.format).filter(|inner| is_option(format) && !is_option(inner))
}

/// The name of the attribute that has the units of the attribute `name`.
pub(super) fn units_name(name: &str) -> String {
    format!("{name}.{}", crate::h5::table::units::UNITS)
}
