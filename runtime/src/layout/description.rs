//! [`Layout`] itself.

use super::{Field, Scalar, Variant};

/// How a type lies in memory.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    name: &'static str,
    size: usize,
    align: usize,
    kind: Kind,
    /// Whether the scalar is `usize` or `isize`, which the schema counts as 64 bits everywhere.
    pointer_sized: bool,
    /// Whether `kind` is that of a type inside this one, whose fields are then not this type's own.
    wraps: bool,
}

/// What a [`Layout`] describes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// A number, a `bool` or a `char`. `usize` and `isize` are the integers of their size.
    Scalar(Scalar),
    /// A fieldless enum.
    Enum {
        /// The integer that holds the discriminant.
        repr: Scalar,
        /// The variants, in declared order.
        variants: &'static [Variant],
    },
    /// A [`FixedStr`](crate::FixedStr): UTF-8, filled up with zero bytes.
    Str,
    /// An array.
    Array {
        /// The layout of one element.
        element: &'static Layout,
        /// The number of elements.
        len: usize,
    },
    /// A struct or a tuple, with its fields in declared order.
    Struct(&'static [Field]),
    /// A complex number: the fields `r` and `i`.
    Complex(&'static [Field]),
    /// A [`FixedVec`](crate::FixedVec): the fields `len` and `items`. Items past `len` are zero.
    Sequence(&'static [Field]),
}

impl Layout {
    /// Takes `kind` on trust, as is right for what the compiler laid out.
    #[doc(hidden)]
    pub const fn of<T>(name: &'static str, kind: Kind) -> Self {
        let (size, align) = (size_of::<T>(), align_of::<T>());
        Self { name, size, align, kind, pointer_sized: false, wraps: false }
    }

    /// The layout of `usize` or `isize`.
    pub(crate) const fn pointer_sized<T>(name: &'static str, signed: bool) -> Self {
        let scalar = Scalar::integer(size_of::<T>(), signed).unwrap();
        Self { pointer_sized: true, ..Self::of::<T>(name, Kind::Scalar(scalar)) }
    }

    /// The layout of a `T` that is made of the same bytes as `self`.
    pub(super) const fn as_type<T>(&self, name: &'static str, kind: Kind) -> Self {
        Self { pointer_sized: self.pointer_sized, wraps: true, ..Self::of::<T>(name, kind) }
    }

    /// Whether a path in Rust reaches the [`fields`](Self::fields) by their names.
    pub(super) const fn has_own_fields(&self) -> bool {
        !self.wraps && !matches!(self.kind, Kind::Sequence(_))
    }

    /// What the schema calls this layout's own `scalar`.
    pub(super) const fn schema_scalar(&self, scalar: Scalar) -> Scalar {
        if self.pointer_sized { Scalar::integer(8, scalar.is_signed()).unwrap() } else { scalar }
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
    pub const fn packed_size(&self) -> usize {
        match self.kind {
            Kind::Scalar(_) | Kind::Enum { .. } | Kind::Str => self.size,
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
            Kind::Scalar(_) | Kind::Enum { .. } | Kind::Str => 0,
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

    /// Whether any bytes are a valid value: the type holds numbers and nothing else.
    pub(super) const fn is_all_numbers(&self) -> bool {
        match self.kind {
            Kind::Scalar(scalar) => scalar.is_number(),
            Kind::Enum { .. } | Kind::Str | Kind::Sequence(_) => false,
            Kind::Array { element, .. } => element.is_all_numbers(),
            Kind::Struct(mut fields) | Kind::Complex(mut fields) => {
                while let [field, rest @ ..] = fields {
                    match field.layout() {
                        Some(layout) if layout.is_all_numbers() => fields = rest,
                        _ => return false,
                    }
                }
                true
            }
        }
    }

    /// Whether a field at any depth is skipped, so that a record is more than its bytes.
    pub(crate) const fn has_skipped(&self) -> bool {
        if let Kind::Array { element, len } = self.kind {
            return len > 0 && element.has_skipped();
        }
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            match field.layout() {
                Some(layout) if !layout.has_skipped() => fields = rest,
                _ => return true,
            }
        }
        false
    }
}
