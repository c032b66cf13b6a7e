//! Constructors for layouts. The public ones check what a hand-written implementation claims.

use super::message::same_text;
use super::{ConstText, Field, H5MpiType, Kind, Layout, Scalar, Variant};

impl Layout {
    /// The layout of a struct `T`, for an implementation written by hand.
    ///
    /// ```
    /// use h5mpi::H5MpiType;
    /// use h5mpi::layout::{Field, Layout};
    /// use std::mem::offset_of;
    ///
    /// struct Probe { id: u32, value: f64 }
    ///
    /// // SAFETY: both fields are listed, with their types and offsets.
    /// unsafe impl H5MpiType for Probe {
    ///     const LAYOUT: &'static Layout = &Layout::structure::<Self>("Probe", &[
    ///         Field::new::<u32>("id", offset_of!(Self, id)),
    ///         Field::new::<f64>("value", offset_of!(Self, value)),
    ///     ]);
    /// }
    /// assert_eq!(Probe::LAYOUT.padding(), 4);
    /// ```
    ///
    /// # Panics
    ///
    /// At compile time, if fields overlap or end past the struct, if a name is empty, holds a NUL
    /// or is used twice, or if nothing is stored.
    #[track_caller]
    pub const fn structure<T>(name: &'static str, fields: &'static [Field]) -> Self {
        let layout = Self::of::<T>(name, Kind::Struct(fields));
        layout.check_fields();
        layout.assert_not_empty();
        layout
    }

    /// The layout of a fieldless enum `T` with `#[repr(Repr)]`, for an implementation written by
    /// hand.
    ///
    /// # Panics
    ///
    /// At compile time, if `Repr` is not an integer of the size of `T`, if there are no variants,
    /// if a value does not fit or is used twice, or if a name is empty, holds a NUL or is used
    /// twice.
    #[track_caller]
    pub const fn enumeration<T, Repr: H5MpiType>(
        name: &'static str,
        variants: &'static [Variant],
    ) -> Self {
        let layout = Self::of_enum::<T, Repr>(name, variants);
        layout.check_variants();
        layout
    }

    /// Takes the variants on trust, as is right for those that the compiler numbered.
    #[doc(hidden)]
    #[track_caller]
    pub const fn of_enum<T, Repr: H5MpiType>(
        name: &'static str,
        variants: &'static [Variant],
    ) -> Self {
        let layout = match Repr::LAYOUT.kind() {
            Kind::Scalar(repr) if repr.is_integer() => {
                Repr::LAYOUT.as_type::<T>(name, Kind::Enum { repr, variants })
            }
            _ => ConstText::new("the `repr` of ").name(name).text(" must be an integer").fail(),
        };
        layout.assert_size(size_of::<Repr>());
        layout
    }

    /// The layout of a fieldless enum with no integer `repr`. `values` has one of each variant, to
    /// check that the compiler stores it as its discriminant.
    #[doc(hidden)]
    #[track_caller]
    pub const fn of_plain_enum<T>(
        name: &'static str,
        variants: &'static [Variant],
        values: &[T],
    ) -> Self {
        let (mut signed, mut is_integer, mut index) = (false, true, 0);
        while index < variants.len() {
            let value = variants[index].value();
            let stored = (&raw const values[index]).cast::<u8>();
            // SAFETY: this runs in a constant, where reading a byte that is not data fails the build.
            is_integer &= unsafe {
                match size_of::<T>() {
                    1 => stored.read() == value as u8,
                    2 => stored.cast::<u16>().read_unaligned() == value as u16,
                    4 => stored.cast::<u32>().read_unaligned() == value as u32,
                    8 => stored.cast::<u64>().read_unaligned() == value as u64,
                    _ => false,
                }
            };
            signed |= value < 0;
            index += 1;
        }
        match Scalar::integer(size_of::<T>(), signed) {
            Some(repr) if is_integer => Self::of::<T>(name, Kind::Enum { repr, variants }),
            _ => ConstText::new("").name(name).text(" needs a `repr` such as `#[repr(u8)]`").fail(),
        }
    }

    /// The layout of a struct `T` that is stored as the one field that fills it.
    #[doc(hidden)]
    #[track_caller]
    pub const fn transparent<T>(name: &'static str, fields: &'static [Field]) -> Self {
        let whole = Self::of::<T>(name, Kind::Struct(fields));
        let (mut layout, mut unseen) = (whole, fields);
        while let [field, rest @ ..] = unseen {
            match field.layout() {
                Some(inner) if inner.packed_size() > 0 => {
                    layout = inner.as_type::<T>(name, inner.kind());
                }
                Some(inner) if inner.is_plain_data() => {}
                // The layout would forget the field, and a read would make one out of nothing.
                _ => (whole.about(field))
                    .text(" cannot be skipped, since a `repr(transparent)` struct is stored as ")
                    .text("its one field: use a `PhantomData`, which needs no `skip`")
                    .fail(),
            }
            unseen = rest;
        }
        layout
    }

    #[track_caller]
    const fn check_fields(&self) {
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            let end = field.offset().saturating_add(field.size());
            if end > self.size() {
                let message = self.about(field).text(" ends at byte ").number(end);
                message.text(", past the struct's size of ").number(self.size()).fail();
            }
            if let Some(inner) = field.layout()
                && !inner.has_fixed_size()
                && (self.align() < inner.align() || field.offset() % inner.align() != 0)
            {
                self.about(field).text(" has no fixed size, so it must be aligned").fail();
            }
            let names = Names(field.name(), field.aliases());
            self.check_name(names);
            let mut others = rest;
            while let [other, rest @ ..] = others {
                let other_end = other.offset().saturating_add(other.size());
                let both_have_bytes = field.size() > 0 && other.size() > 0;
                if both_have_bytes && field.offset() < other_end && other.offset() < end {
                    (self.about(field).text(" at bytes ").range(field.offset(), end))
                        .text(" overlaps ")
                        .name(other.rust_name())
                        .text(" at bytes ")
                        .range(other.offset(), other_end)
                        .fail();
                }
                if field.layout().is_some() && other.layout().is_some() {
                    self.check_distinct(names, Names(other.name(), other.aliases()));
                }
                others = rest;
            }
            fields = rest;
        }
    }

    #[track_caller]
    const fn check_variants(&self) {
        let Kind::Enum { repr, mut variants } = self.kind() else { return };
        if variants.is_empty() {
            self.subject().text(" has no variants").fail();
        }
        let count = 1 << (8 * repr.size());
        let lowest = if repr.is_signed() { -count / 2 } else { 0 };
        while let [variant, rest @ ..] = variants {
            if variant.value() < lowest || variant.value() >= lowest + count {
                let message = self.subject().text(": the value of ").name(variant.name());
                message.text(" does not fit in ").text(repr.name()).fail();
            }
            let names = Names(variant.name(), variant.aliases());
            self.check_name(names);
            let mut others = rest;
            while let [other, rest @ ..] = others {
                if variant.value() == other.value() {
                    let message = self.subject().text(": ").name(variant.name()).text(" and ");
                    message.name(other.name()).text(" have the same value").fail();
                }
                self.check_distinct(names, Names(other.name(), other.aliases()));
                others = rest;
            }
            variants = rest;
        }
    }

    #[track_caller]
    const fn check_name(&self, Names(name, _): Names) {
        let mut bytes = name.as_bytes();
        while let [1..=u8::MAX, rest @ ..] = bytes {
            bytes = rest;
        }
        if name.is_empty() || !bytes.is_empty() {
            self.subject().text(": HDF5 cannot hold a name that is empty or has a NUL").fail();
        }
    }

    #[track_caller]
    const fn check_distinct(&self, one: Names, other: Names) {
        if let Some(name) = one.shared_with(other) {
            self.subject().text(" has the stored name ").name(name).text(" twice").fail();
        }
    }
}

/// A stored name and its aliases.
#[derive(Clone, Copy)]
pub(super) struct Names(pub &'static str, pub &'static [&'static str]);

impl Names {
    pub(super) const fn shared_with(self, other: Self) -> Option<&'static str> {
        match self {
            Self(name, _) if other.include(name) => Some(name),
            Self(_, [alias, rest @ ..]) => Self(alias, rest).shared_with(other),
            Self(_, []) => None,
        }
    }

    const fn include(self, wanted: &str) -> bool {
        same_text(self.0, wanted)
            || matches!(self.1, [alias, rest @ ..] if Self(alias, rest).include(wanted))
    }
}
