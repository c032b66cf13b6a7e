//! The tree of arrays that a type is split into. The arrays are numbered in depth-first order.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::convert::Fault;
use crate::layout::{Field, Form, H5MpiType, Kind, Layout, Tag, Variant, Variants};

/// One level of the tree.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// One array of the values themselves.
    Fixed,
    /// The arrays of each field.
    Struct(&'static [Field]),
    /// The arrays of the elements, with `len` items for each value.
    Array { element: &'static Layout, len: usize },
    /// An array of `u64` lengths, then the arrays of the items.
    List { item: &'static Layout, is_text: bool },
    /// An array of [`Tag`]s, then the arrays of each field of each variant.
    Union { variants: &'static [Variant], is_option: bool },
    /// The arrays of the value that it points to.
    Pointer(&'static Layout),
    /// The arrays of the value that it is stored as.
    Converted(&'static Layout),
}

/// A field that holds data.
pub(crate) struct StoredField {
    /// Its position among all the fields of its struct or variant.
    pub(crate) index: usize,
    pub(crate) field: &'static Field,
    pub(crate) layout: &'static Layout,
    pub(crate) arrays: Range<usize>,
}

impl Shape {
    #[inline]
    pub(crate) fn of(layout: &Layout) -> Self {
        if layout.has_fixed_size() { Self::Fixed } else { Self::parts_of(layout) }
    }

    /// The same, but a struct or an array is taken apart even if it has a fixed size.
    pub(crate) fn parts_of(layout: &Layout) -> Self {
        match (layout.kind(), layout.form()) {
            (Kind::Struct(fields), _) => Self::Struct(fields),
            (Kind::Array { element, len }, _) => Self::Array { element, len },
            (_, Some(Form::List { item, is_text, .. })) => Self::List { item, is_text },
            (_, Some(Form::Union { variants, is_option, .. })) => {
                Self::Union { variants, is_option }
            }
            (_, Some(Form::Pointer(inner))) => Self::Pointer(inner),
            (_, Some(Form::Converted { incoming, .. })) => Self::Converted(incoming),
            (_, None) => Self::Fixed,
        }
    }

    /// The fields that hold data. Their arrays are numbered from `next_array` on, which moves past them.
    pub(crate) fn stored(
        fields: &'static [Field],
        next_array: &mut usize,
    ) -> impl Iterator<Item = StoredField> {
        fields.iter().enumerate().filter_map(move |(index, field)| {
            let (layout, first) = (field.stored()?, *next_array);
            *next_array += Self::count_arrays(layout);
            Some(StoredField { index, field, layout, arrays: first..*next_array })
        })
    }

    /// Visits the item type of each array of `layout`, in the order of their numbers. It comes with
    /// how many running counts a file keeps for it: one for lengths, and one for each variant of an enum.
    pub(crate) fn visit_arrays(
        layout: &'static Layout,
        visit: &mut impl FnMut(&'static Layout, usize),
    ) {
        let visit_fields = |fields: &[Field], visit: &mut _| {
            fields
                .iter()
                .filter_map(Field::stored)
                .for_each(|inner| Self::visit_arrays(inner, visit));
        };
        match Self::of(layout) {
            Self::Fixed => visit(layout, 0),
            Self::Struct(fields) => visit_fields(fields, visit),
            Self::List { item, .. } => {
                visit(u64::LAYOUT, 1);
                Self::visit_arrays(item, visit);
            }
            Self::Union { variants, is_option } => {
                visit(Tag::LAYOUT, if is_option { 0 } else { variants.len() });
                variants.iter().for_each(|variant| visit_fields(variant.fields(), visit));
            }
            Self::Array { element: inner, .. } | Self::Pointer(inner) | Self::Converted(inner) => {
                Self::visit_arrays(inner, visit);
            }
        }
    }

    pub(crate) fn count_arrays(layout: &'static Layout) -> usize {
        let mut count = 0;
        Self::visit_arrays(layout, &mut |_, _| count += 1);
        count
    }
}

impl<Access> Variants<'_, Access> {
    /// A fault in one field of the values of one variant, seen from the whole tile.
    #[cold]
    pub(crate) fn locate(&self, fault: Box<Fault>, variant: usize, field: &Field) -> Box<Fault> {
        let fault = fault.renumbered(|index| self.indices(variant).nth(index).unwrap_or(index));
        match Shape::of(self.layout()) {
            Shape::Union { variants, is_option: false } => {
                fault.in_field(field.name()).in_field(variants[variant].name())
            }
            _ => fault,
        }
    }
}
