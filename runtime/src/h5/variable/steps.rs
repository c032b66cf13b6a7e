//! The tree of steps that pairs stored values with a Rust type, for a read or for a write.
#![forbid(unsafe_code)]

use crate::h5::table::Table;
use crate::layout::Field;
use crate::records::{Conversion, Projection, Sequence};

pub(crate) enum Step {
    /// Converts between stored values in memory and values of a fixed size.
    Convert(Conversion),
    /// The stored values are the rows of this table.
    Table(Table, Box<Step>),
    /// The stored values are one member of compounds in memory.
    Member(Projection, Box<Step>),
    Struct(Vec<FieldStep>),
    List(Bounds, Box<Step>),
    /// With no tags, each value is the `Some` of an option. Only an enum in columns has an index.
    Union {
        tags: Option<Box<Step>>,
        index: Option<Box<Step>>,
        variants: Vec<Vec<FieldStep>>,
    },
    /// Reads options into values that must be there.
    Required {
        valid: Box<Step>,
        value: Box<Step>,
    },
    /// Reads into a pointer or a conversion.
    Inner(Box<Step>),
}

/// With no step, a read gives the field its default.
pub(crate) struct FieldStep {
    pub(super) index: usize,
    pub(super) field: &'static Field,
    pub(super) step: Option<Step>,
}

/// How a list's items are found.
pub(crate) enum Bounds {
    /// By a column of offsets.
    Offsets(Box<Step>),
    /// Each row has this many.
    Every(usize),
    Inline(Sequence),
}

impl Step {
    /// The number of stored rows, if it uses any column.
    pub(crate) fn len(&self) -> Option<usize> {
        match self {
            Self::Convert(_) | Self::Member(..) | Self::List(Bounds::Inline(_), _) => None,
            Self::Table(table, _) => Some(table.len()),
            Self::Struct(fields) => len_of_fields(fields),
            Self::List(Bounds::Offsets(offsets), _) => offsets.len()?.checked_sub(1),
            Self::List(Bounds::Every(len), values) => Some(values.len()? / len),
            Self::Union { tags: None, variants, .. } => len_of_fields(&variants[1]),
            Self::Union { tags: Some(step), .. }
            | Self::Required { valid: step, .. }
            | Self::Inner(step) => step.len(),
        }
    }

    /// Whether any table that it uses passes the test.
    pub(crate) fn any_table(&self, test: &dyn Fn(&Table) -> bool) -> bool {
        let has = |step: &Self| step.any_table(test);
        let in_field = |field: &FieldStep| field.step.as_ref().is_some_and(has);
        match self {
            Self::Convert(_) | Self::Member(..) => false,
            Self::Table(table, _) => test(table),
            Self::Struct(fields) => fields.iter().any(in_field),
            Self::List(Bounds::Offsets(first), second)
            | Self::Required { valid: first, value: second } => has(first) || has(second),
            Self::List(_, step) | Self::Inner(step) => has(step),
            Self::Union { tags, index, variants } => {
                tags.iter().chain(index).any(|step| has(step))
                    || variants.iter().flatten().any(in_field)
            }
        }
    }

    /// Whether it converts whole values of a fixed size.
    pub(super) fn is_flat(&self) -> bool {
        match self {
            Self::Convert(_) => true,
            Self::Table(_, step) | Self::Member(_, step) => step.is_flat(),
            _ => false,
        }
    }
}

/// [`Step::len`] for the fields of a struct or a variant, which the planner has found to agree.
pub(super) fn len_of_fields(fields: &[FieldStep]) -> Option<usize> {
    fields.iter().find_map(|field| field.step.as_ref()?.len())
}
