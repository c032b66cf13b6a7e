//! The compile-time checks behind the derive's attributes.
#![forbid(unsafe_code)]

use super::message::same_text;
use super::{ConstText, Field, Form, Kind, Layout};
use crate::error::{Result, ensure};

/// Each of these panics unless its condition holds, which in a constant fails the build. They are
/// what the attributes call, and they suit a type that is defined elsewhere.
///
/// ```
/// use h5mpi::H5MpiType;
///
/// const _: () = <[(f32, f32); 4]>::LAYOUT.assert_size(32);
/// ```
impl Layout {
    /// Checks the size in bytes: `#[h5mpi(size = N)]`.
    #[track_caller]
    pub const fn assert_size(&self, expected: usize) {
        if self.size() != expected {
            self.subject().text(" has size ").mismatch(self.size(), expected).fail();
        }
    }

    /// Checks the alignment in bytes: `#[h5mpi(align = N)]`.
    #[track_caller]
    pub const fn assert_align(&self, expected: usize) {
        if self.align() != expected {
            self.subject().text(" has alignment ").mismatch(self.align(), expected).fail();
        }
    }

    /// Checks the offset of the field with this Rust name: `#[h5mpi(offset = N)]`.
    #[track_caller]
    pub const fn assert_offset(&self, name: &str, expected: usize) {
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            if same_text(field.rust_name(), name) {
                return self.assert_offset_at(self.fields().len() - fields.len(), expected);
            }
            fields = rest;
        }
        self.subject().text(" has no field ").name(name).fail();
    }

    /// The same by position. A search for each of 500 names is more than one constant may do.
    #[doc(hidden)]
    #[track_caller]
    pub const fn assert_offset_at(&self, index: usize, expected: usize) {
        let field = &self.fields()[index];
        if field.offset() != expected {
            self.about(field).text(" is at offset ").mismatch(field.offset(), expected).fail();
        }
    }

    /// Checks that there is no padding at any depth: `#[h5mpi(no_padding)]`.
    #[track_caller]
    pub const fn assert_no_padding(&self) {
        if self.padding() > 0 {
            let message = self.subject().text(" has ").bytes(self.padding());
            self.first_hole(message.text(" of padding, expected none: ")).fail();
        }
    }

    /// Checks the [schema fingerprint](Self::schema_fingerprint): `#[h5mpi(schema = N)]`.
    #[track_caller]
    pub const fn assert_schema(&self, expected: u64) {
        let real = self.schema_fingerprint();
        if real != expected {
            (self.subject().text(" has schema 0x").digits(real, 16))
                .text(", expected 0x")
                .digits(expected, 16)
                .text(": a stored name, a type or their order has changed; if that is meant, ")
                .text("pin the new number")
                .fail();
        }
    }

    /// Checks that some byte is sent and stored.
    #[doc(hidden)]
    #[track_caller]
    pub const fn assert_not_empty(&self) {
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            if field.stored().is_some() {
                return;
            }
            fields = rest;
        }
        if self.packed_size() == 0 {
            let message = self.subject().text(" has nothing to send or store");
            message.text(": every field is skipped or has no bytes").fail();
        }
    }

    /// Checks that the type [has a fixed size](Self::has_fixed_size), and names the field that has
    /// none. `reason` says who needs one, as in "a grid keeps its cells in one block of memory".
    #[track_caller]
    pub const fn assert_fixed_size(&self, reason: &str) {
        if self.has_fixed_size() {
            return;
        }
        let (mut path, mut layout) = (ConstText::new(""), self);
        while layout.form().is_none() {
            if let Kind::Array { element, .. } = layout.kind() {
                path = path.text("[]");
                layout = element;
            }
            let mut fields = layout.fields();
            while let [field, rest @ ..] = fields {
                fields = rest;
                if let Some(inner) = field.layout()
                    && !inner.has_fixed_size()
                {
                    let dot = if path.as_str().is_empty() { "" } else { "." };
                    path = path.text(dot).text(field.rust_name());
                    layout = inner;
                    break;
                }
            }
        }
        let message = ConstText::new(reason).text(", but ");
        let message = match path.as_str().as_bytes() {
            [] => message.name(self.name()),
            _ => (message.text("field ").name(path.as_str()).text(" of ").name(self.name()))
                .text(", of type ")
                .name(layout.name())
                .text(","),
        };
        let advice = match (layout.form(), layout.innermost().form()) {
            (_, Some(Form::List { is_text: true, .. })) => "use `FixedStr<N>`",
            (_, Some(Form::List { .. })) => "use an array or `FixedVec<T, N>`",
            (_, Some(Form::Union { is_option: true, .. })) => "use a `bool` beside the value",
            (_, Some(Form::Union { .. })) => "use a struct, with a fieldless enum as the tag",
            (Some(Form::Pointer(_)), _) => "hold the value itself",
            _ => "hold the type that `with` converts it to",
        };
        let or_skip = if path.as_str().is_empty() { "" } else { ", or `#[h5mpi(skip)]`" };
        message.text(" has no fixed size: ").text(advice).text(or_skip).fail();
    }

    /// Refuses what `assert_not_empty` never sees: an empty array, or an instance of a generic type.
    pub(crate) fn require_data(&self) -> Result<()> {
        ensure!(self.packed_size() > 0, Schema, "`{}` has nothing to send or store", self.name());
        Ok(())
    }

    pub(super) const fn subject(&self) -> ConstText {
        ConstText::new("").name(self.name())
    }

    pub(super) const fn about(&self, field: &Field) -> ConstText {
        ConstText::new("field ").name(field.rust_name()).text(" of ").name(self.name())
    }

    /// Says where some of the padding is.
    const fn first_hole(&self, message: ConstText) -> ConstText {
        if let Kind::Array { element, .. } = self.kind() {
            return element.first_hole(message);
        }
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            let hole = self.padding_after(field);
            if hole > 0 {
                let message = message.bytes(hole).text(" after field ").name(field.rust_name());
                return message.text(", at offset ").number(field.offset() + field.size());
            }
            if let Some(layout) = field.layout()
                && layout.padding() > 0
            {
                return layout.first_hole(message.text("in ").name(field.rust_name()).text(", "));
            }
            fields = rest;
        }
        message.text("before the first field")
    }
}
