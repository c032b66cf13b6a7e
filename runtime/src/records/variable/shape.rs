//! The tree of arrays that a type is split into. The arrays are numbered in depth-first order.
#![forbid(unsafe_code)]

use crate::layout::{Field, Form, H5MpiType, Kind, Layout, Variant};

/// The position of a variant. That of `None` is 0, and that of `Some` is 1.
pub(crate) type Tag = u16;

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

    /// The fields that hold data, each with its position among all and its layout.
    pub(crate) fn stored(
        fields: &'static [Field],
    ) -> impl Iterator<Item = (usize, &'static Field, &'static Layout)> {
        fields.iter().enumerate().filter_map(|(index, field)| Some((index, field, field.stored()?)))
    }

    /// Visits the item type of each array of `layout`, in the order of their numbers, with the
    /// number of lists or variants whose sizes the items give: one for lengths, and those of an enum.
    pub(crate) fn visit_arrays(
        layout: &'static Layout,
        visit: &mut impl FnMut(&'static Layout, usize),
    ) {
        match Self::of(layout) {
            Self::Fixed => visit(layout, 0),
            Self::Struct(fields) => {
                Self::stored(fields).for_each(|(_, _, inner)| Self::visit_arrays(inner, visit));
            }
            Self::List { item, .. } => {
                visit(u64::LAYOUT, 1);
                Self::visit_arrays(item, visit);
            }
            Self::Union { variants, is_option } => {
                visit(Tag::LAYOUT, if is_option { 0 } else { variants.len() });
                let fields = variants.iter().flat_map(|variant| Self::stored(variant.fields()));
                fields.for_each(|(_, _, inner)| Self::visit_arrays(inner, visit));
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
