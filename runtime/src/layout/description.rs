//! [`Layout`] itself.

use super::{Field, Scalar, Variant};

/// How a type lies in memory.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    name: &'static str,
    size: usize,
    align: usize,
    kind: Kind,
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
        Self { name, size: size_of::<T>(), align: align_of::<T>(), kind }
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

    /// Whether a field at any depth is skipped, so that a record is more than its bytes.
    pub const fn has_skipped(&self) -> bool {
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
