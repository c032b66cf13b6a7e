//! The check that two types lie alike in memory.
#![forbid(unsafe_code)]

use super::build::Names;
use super::message::same_text;
use super::{ConstText, Field, Kind, Layout, Scalar};

impl Layout {
    /// Checks that two types have the same size and alignment, and at every depth the same fields
    /// at the same offsets. Use it to tie a struct to the one that bindgen made from a C header.
    ///
    /// Fields are paired by Rust name, stored name or alias, in any order. As C spells things
    /// differently, an enum, a `char` or an `f16` may face an integer of its size, and a
    /// [`FixedStr`](crate::FixedStr) an array of bytes. A skipped field must face the same bytes
    /// under the same name, or no field at all.
    ///
    /// ```
    /// use h5mpi::H5MpiType;
    ///
    /// #[derive(H5MpiType)]
    /// #[repr(C)]
    /// struct Hit { #[h5mpi(alias = "e")] energy: f64, layer: u8 }
    ///
    /// #[derive(H5MpiType)] // added by bindgen's `--with-derive-custom`
    /// #[repr(C)]
    /// struct CHit { e: f64, layer: std::ffi::c_uchar }
    ///
    /// const _: () = Hit::LAYOUT.assert_same_as(CHit::LAYOUT);
    /// ```
    ///
    /// # Panics
    ///
    /// If they differ, naming the field and both numbers. In a constant, that fails the build.
    #[track_caller]
    pub const fn assert_same_as(&self, other: &Layout) {
        self.assert_fixed_size("only bytes can be compared");
        other.assert_fixed_size("only bytes can be compared");
        let context = self.subject().text(" differs from ").name(other.name()).text(": ");
        let root = Place { context: &context, field: None };
        root.compare(self, other);
        if self.align() != other.align() {
            root.it().text("has alignment ").mismatch(self.align(), other.align()).fail();
        }
    }
}

/// Where a comparison has got to.
#[derive(Clone, Copy)]
struct Place<'a> {
    context: &'a ConstText,
    field: Option<(&'a Place<'a>, &'a Field)>,
}

impl Place<'_> {
    #[track_caller]
    const fn compare(&self, one: &Layout, other: &Layout) {
        match (one.kind(), other.kind()) {
            (Kind::Array { element, len }, Kind::Array { element: facing, len: expected }) => {
                if len != expected {
                    self.it().text("has length ").mismatch(len, expected).fail();
                }
                self.compare(element, facing);
            }
            _ if !one.fields().is_empty() && !other.fields().is_empty() => {
                self.compare_fields(one.fields(), other.fields());
            }
            _ if fits(one, other) || fits(other, one) => {}
            _ => {
                let message = self.it().text("has type ").name(one.name());
                message.text(", expected ").name(other.name()).fail();
            }
        }
        if one.size() != other.size() {
            self.it().text("has size ").mismatch(one.size(), other.size()).fail();
        }
    }

    #[track_caller]
    const fn compare_fields(&self, ours: &[Field], theirs: &[Field]) {
        let mut fields = ours;
        while let [field, rest @ ..] = fields {
            let place = self.inside(field);
            match partner(field, theirs, ours.len() - fields.len()) {
                Some(other) if field.offset() != other.offset() => {
                    place.it().text("is at offset ").mismatch(field.offset(), other.offset()).fail()
                }
                Some(other) => match (field.layout(), other.layout()) {
                    (Some(one), Some(other)) => place.compare(one, other),
                    _ if field.size() == other.size() => {}
                    _ => place.it().text("has size ").mismatch(field.size(), other.size()).fail(),
                },
                None if is_data(field) => place.it().text("is only in the first").fail(),
                None => {}
            }
            fields = rest;
        }
        fields = theirs;
        while let [field, rest @ ..] = fields {
            if is_data(field) && partner(field, ours, theirs.len() - fields.len()).is_none() {
                self.inside(field).it().text("is only in the second").fail();
            }
            fields = rest;
        }
    }

    const fn inside<'a>(&'a self, field: &'a Field) -> Place<'a> {
        Place { context: self.context, field: Some((self, field)) }
    }

    /// The start of a message, up to its verb.
    const fn it(&self) -> ConstText {
        let message = *self.context;
        match self.field {
            None => message.text("it "),
            Some(_) => self.path(message.text("field `")).text("` "),
        }
    }

    const fn path(&self, message: ConstText) -> ConstText {
        match self.field {
            None => message,
            Some((Place { field: None, .. }, field)) => message.text(field.rust_name()),
            Some((outer, field)) => outer.path(message).text(".").text(field.rust_name()),
        }
    }
}

/// The search starts at `index` and wraps round, so that two long lists in much the same order
/// stay within the compiler's limit on const evaluation.
const fn partner<'a>(field: &Field, others: &'a [Field], index: usize) -> Option<&'a Field> {
    let (mut by_rust_name, mut step) = (None, 0);
    while step < others.len() {
        let other = &others[(index + step) % others.len()];
        let names = Names(field.name(), field.aliases());
        if names.shared_with(Names(other.name(), other.aliases())).is_some() {
            return Some(other);
        }
        if same_text(field.rust_name(), other.rust_name()) {
            by_rust_name = Some(other);
        }
        step += 1;
    }
    by_rust_name
}

/// bindgen spells out some padding as fields.
const fn is_data(field: &Field) -> bool {
    const PREFIX: &str = "__bindgen_padding";
    let start = field.rust_name().split_at_checked(PREFIX.len());
    field.stored().is_some() && !matches!(start, Some((start, _)) if same_text(start, PREFIX))
}

/// Whether `other` is the same leaf as `one`, or what C would use for it. Sizes are checked apart.
const fn fits(one: &Layout, other: &Layout) -> bool {
    match (one.kind(), other.kind()) {
        (Kind::Enum { .. } | Kind::Scalar(Scalar::Char | Scalar::F16), Kind::Scalar(scalar))
            if scalar.is_integer() =>
        {
            true
        }
        (Kind::Scalar(one), Kind::Scalar(other)) => one as u8 == other as u8,
        (Kind::Enum { variants: mut ours, .. }, Kind::Enum { variants: theirs, .. }) => {
            // C prefixes its names, so only the values can be compared.
            let mut same = ours.len() == theirs.len();
            while let [variant, rest @ ..] = ours {
                let mut others = theirs;
                while let [other, rest @ ..] = others
                    && other.value() != variant.value()
                {
                    others = rest;
                }
                same &= !others.is_empty();
                ours = rest;
            }
            same
        }
        (Kind::Str, Kind::Array { element, .. }) => {
            matches!(element.kind(), Kind::Scalar(Scalar::U8 | Scalar::I8))
        }
        (Kind::Str, Kind::Str) | (Kind::Struct([]), Kind::Struct([])) => true,
        _ => false,
    }
}
