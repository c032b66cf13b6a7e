//! What can be asked of a [`Layout`].
#![forbid(unsafe_code)]

use std::ops::Range;

use super::{Field, Form, Kind, Layout, Meaning};

/// What [`Layout::has`] looks for. A skipped field has only the first.
#[derive(Clone, Copy)]
pub(super) enum Property {
    FixedSize,
    PlainData,
    /// Any bytes are a valid value: the type holds numbers and nothing else.
    AnyBitPattern,
    /// Zeros are the placeholder of the type.
    Zeroable,
}

impl Layout {
    /// Takes `kind` on trust, as is right for what the compiler laid out.
    #[doc(hidden)]
    pub const fn of<T>(name: &'static str, kind: Kind) -> Self {
        let (size, align) = (size_of::<T>(), align_of::<T>());
        Self { name, size, align, kind, wraps: false, meaning: Meaning::Plain }
    }

    pub(crate) const fn with_meaning(self, meaning: Meaning) -> Self {
        Self { meaning, ..self }
    }

    pub(crate) const fn meaning(&self) -> Meaning {
        self.meaning
    }

    /// The layout of a `T` that is made of the same bytes as `self`.
    pub(super) const fn as_type<T>(&self, name: &'static str, kind: Kind) -> Self {
        Self { name, size: size_of::<T>(), align: align_of::<T>(), kind, wraps: true, ..*self }
    }

    /// Whether a path in Rust reaches the [`fields`](Self::fields) by their names.
    pub(super) const fn has_own_fields(&self) -> bool {
        !self.wraps
            && matches!(self.meaning, Meaning::Plain)
            && !matches!(self.kind, Kind::Sequence(_))
    }

    /// The name of the type, without its path or parameters.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The size in bytes, padding included: `size_of`.
    pub const fn size(&self) -> usize {
        self.size
    }

    /// The alignment in bytes: `align_of`.
    pub const fn align(&self) -> usize {
        self.align
    }

    /// What the type is made of.
    pub const fn kind(&self) -> Kind {
        self.kind
    }

    /// The fields in declared order, skipped ones too. Empty for a type that has none.
    pub const fn fields(&self) -> &'static [Field] {
        match self.kind {
            Kind::Struct(fields) | Kind::Complex(fields) | Kind::Sequence(fields) => fields,
            _ => &[],
        }
    }

    /// The fields that are sent and stored, in declared order, each with its layout.
    pub fn stored_fields(&self) -> impl Iterator<Item = (&'static Field, &'static Layout)> + use<> {
        self.fields().iter().filter_map(|field| Some((field, field.stored()?)))
    }

    /// The bytes that are sent and stored: the size without padding and skipped fields.
    ///
    /// A [`Kind::Variable`] counts as its size in memory, and at least one byte.
    pub const fn packed_size(&self) -> usize {
        match self.kind {
            Kind::Variable(_) if self.size == 0 => 1,
            Kind::Scalar(_) | Kind::Enum { .. } | Kind::Str | Kind::Variable(_) => self.size,
            Kind::Array { element, len } => element.packed_size() * len,
            Kind::Struct(mut fields) | Kind::Complex(mut fields) | Kind::Sequence(mut fields) => {
                let mut size = 0;
                while let [field, rest @ ..] = fields {
                    if let Some(layout) = field.layout() {
                        size += layout.packed_size();
                    }
                    fields = rest;
                }
                size
            }
        }
    }

    /// The bytes of padding, at every depth. A skipped field is not padding.
    pub const fn padding(&self) -> usize {
        match self.kind {
            Kind::Scalar(_) | Kind::Enum { .. } | Kind::Str | Kind::Variable(_) => 0,
            Kind::Array { element, len } => element.padding() * len,
            Kind::Struct(mut fields) | Kind::Complex(mut fields) | Kind::Sequence(mut fields) => {
                let mut padding = self.size;
                while let [field, rest @ ..] = fields {
                    padding -= field.size();
                    if let Some(layout) = field.layout() {
                        padding += layout.padding();
                    }
                    fields = rest;
                }
                padding
            }
        }
    }

    /// The bytes between one of this struct's fields and the next in memory, or the struct's end.
    pub(super) const fn padding_after(&self, field: &Field) -> usize {
        let end = field.offset() + field.size();
        let mut next = self.size;
        let mut fields = self.fields();
        while let [other, rest @ ..] = fields {
            if other.size() > 0 && other.offset() >= end && other.offset() < next {
                next = other.offset();
            }
            fields = rest;
        }
        if field.size() > 0 { next.saturating_sub(end) } else { 0 }
    }

    /// The element and the length of an array, or the item and the capacity of a sequence.
    pub(crate) const fn elements(&self) -> Option<(&'static Layout, usize)> {
        match self.kind {
            Kind::Array { element, len } => Some((element, len)),
            Kind::Sequence([_, items]) => items.layout().unwrap().elements(),
            _ => None,
        }
    }

    /// The byte ranges of a fixed-size record that leave out its skipped fields, which other
    /// threads may be changing.
    pub(crate) fn stored_ranges(&self) -> Vec<Range<usize>> {
        fn add(layout: &Layout, offset: usize, ranges: &mut Vec<Range<usize>>) {
            if layout.is_plain_data() {
                return ranges.push(offset..offset + layout.size());
            }
            if let Kind::Array { element, len } = layout.kind() {
                for index in 0..len {
                    add(element, offset + index * element.size(), ranges);
                }
            }
            for (field, inner) in layout.stored_fields() {
                add(inner, offset + field.offset(), ranges);
            }
        }
        let mut ranges = Vec::new();
        add(self, 0, &mut ranges);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = last.end == next.start;
            if touches {
                last.end = next.end;
            }
            touches
        });
        ranges
    }

    /// Whether all of a record's data is in its own bytes: it has no `String`, `Vec`, `Option`,
    /// `Box`, map, enum with data or `with` at any depth. Grids, windows, record files, reductions
    /// and datatypes need that.
    pub const fn has_fixed_size(&self) -> bool {
        self.has(Property::FixedSize)
    }

    /// Whether a copy of a record's bytes is a record: no field at any depth is skipped or of
    /// variable size.
    pub(crate) const fn is_plain_data(&self) -> bool {
        self.has(Property::PlainData)
    }

    /// Whether the type, and every element and field in it, has the property.
    pub(super) const fn has(&self, property: Property) -> bool {
        use Property::{AnyBitPattern, FixedSize, PlainData, Zeroable};
        match (self.kind, property) {
            (Kind::Variable(_), _)
            | (Kind::Enum { .. } | Kind::Str | Kind::Sequence(_), AnyBitPattern) => false,
            (Kind::Scalar(scalar), AnyBitPattern) => scalar.is_number(),
            (Kind::Enum { variants, .. }, Zeroable) => variants[0].value() == 0,
            (Kind::Array { element, len }, _) => len == 0 || element.has(property),
            (_, FixedSize | PlainData) if matches!(self.meaning, Meaning::MapEntry) => false,
            (Kind::Struct(mut fields), _) => {
                while let [field, rest @ ..] = fields {
                    match field.layout() {
                        Some(layout) if layout.has(property) => fields = rest,
                        None if matches!(property, FixedSize) => fields = rest,
                        _ => return false,
                    }
                }
                true
            }
            _ => true,
        }
    }

    /// Whether a field at any depth is skipped, also within lists and variants.
    pub(crate) fn has_skipped_fields(&self) -> bool {
        let in_fields = |fields: &[Field]| {
            fields.iter().any(|field| field.layout().is_none_or(Self::has_skipped_fields))
        };
        match (self.kind, self.form()) {
            (Kind::Array { element: inner, .. }, _)
            | (_, Some(Form::List { item: inner, .. } | Form::Pointer(inner))) => {
                inner.has_skipped_fields()
            }
            (_, Some(Form::Converted { incoming, .. })) => incoming.has_skipped_fields(),
            (_, Some(Form::Union { variants, .. })) => {
                variants.iter().any(|variant| in_fields(variant.fields()))
            }
            _ => in_fields(self.fields()),
        }
    }
}
