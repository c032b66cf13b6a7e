//! The types to declare, each once and after those that it holds.

use super::request::Export;
use crate::error::{Result, ensure};
use crate::layout::{Field, Kind, Layout, Scalar, Variant};

/// HDF5 and NumPy allow no more.
const MAX_DIMENSIONS: usize = 32;

pub(super) struct Definition {
    /// Not yet an identifier of any language, nor unique.
    pub name: String,
    pub layout: &'static Layout,
    pub body: Body,
}

pub(super) enum Body {
    Enum(Scalar, &'static [Variant]),
    /// The stored fields, in declared order.
    Struct(Vec<Member>),
}

pub(super) struct Member {
    pub field: &'static Field,
    pub element: Element,
    /// The alignment of the element in Rust.
    pub align: usize,
    /// Row-major, and empty unless the field is an array.
    pub dims: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Scalar(Scalar),
    /// With the type of its two parts.
    Complex(Scalar),
    /// With its size.
    Text(usize),
    /// The enum at this index of the definitions.
    Enum(usize, Scalar),
    /// The struct at this index of the definitions.
    Struct(usize),
}

/// A stretch of a struct's bytes.
pub(super) enum Span {
    /// The member at this index.
    Member(usize),
    /// This many bytes of padding and skipped fields.
    Gap(usize),
}

pub(super) fn definitions(export: &Export) -> Result<Vec<Definition>> {
    let mut found = Collector { export, definitions: Vec::new() };
    for (name, layout) in &export.types {
        layout.require_data()?;
        let size = layout.size();
        ensure!(
            i32::try_from(size).is_ok(),
            Limit,
            "`{name}` takes {size} bytes, and an exported type must take less than 2 GiB"
        );
        ensure!(
            matches!(layout.kind(), Kind::Struct(_) | Kind::Sequence(_) | Kind::Enum { .. }),
            Input,
            "`{name}` is not stored as a struct or an enum, so there is nothing to declare: \
             export a struct that holds it"
        );
        // A type that the user gave several names is declared under each.
        if !found.definitions.iter().any(|old| old.name == *name && is_same(old.layout, layout)) {
            found.define(layout, name)?;
        }
    }
    Ok(found.definitions)
}

struct Collector<'a> {
    export: &'a Export,
    definitions: Vec<Definition>,
}

impl Collector<'_> {
    /// The index of a type that another holds. It is defined if need be, as `name` unless the user
    /// has named it.
    fn index_of(&mut self, layout: &'static Layout, name: &str) -> Result<usize> {
        if let Some(index) = self.definitions.iter().position(|old| is_same(old.layout, layout)) {
            return Ok(index);
        }
        let given = self.export.types.iter().find(|(_, other)| is_same(other, layout));
        self.define(layout, given.map_or(name, |(name, _)| name))
    }

    fn define(&mut self, layout: &'static Layout, name: &str) -> Result<usize> {
        let body = match layout.kind() {
            Kind::Enum { repr, variants } => Body::Enum(repr, variants),
            _ => {
                let fields = layout.stored_fields();
                let members = fields.map(|(field, layout)| self.member(name, field, layout));
                Body::Struct(members.collect::<Result<_>>()?)
            }
        };
        self.definitions.push(Definition { name: name.to_owned(), layout, body });
        Ok(self.definitions.len() - 1)
    }

    fn member(
        &mut self,
        owner: &str,
        field: &'static Field,
        mut layout: &'static Layout,
    ) -> Result<Member> {
        let mut dims = Vec::new();
        while let Kind::Array { element, len } = layout.kind() {
            dims.push(len);
            layout = element;
        }
        let element = match layout.kind() {
            Kind::Scalar(scalar) => Element::Scalar(scalar),
            Kind::Complex(parts) if parts[0].size() == 4 => Element::Complex(Scalar::F32),
            Kind::Complex(_) => Element::Complex(Scalar::F64),
            Kind::Str => Element::Text(layout.size()),
            Kind::Enum { repr, .. } => Element::Enum(self.index_of(layout, layout.name())?, repr),
            // These have no name of their own, so they are named after the field.
            _ if matches!(layout.name(), "tuple" | "FixedVec" | "SMatrix" | "Unit") => {
                Element::Struct(self.index_of(layout, &format!("{owner}_{}", field.name()))?)
            }
            _ => Element::Struct(self.index_of(layout, layout.name())?),
        };
        let (name, rank) = (field.rust_name(), dims.len());
        ensure!(
            rank <= MAX_DIMENSIONS,
            Limit,
            "field `{name}` of `{owner}` has {rank} dimensions, and the limit is {MAX_DIMENSIONS}"
        );
        Ok(Member { field, element, align: layout.align(), dims })
    }
}

fn is_same(one: &Layout, other: &Layout) -> bool {
    (one.name(), one.align()) == (other.name(), other.align())
        && one.memory_fingerprint() == other.memory_fingerprint()
}

impl Definition {
    /// None for an enum.
    pub(super) fn members(&self) -> &[Member] {
        match &self.body {
            Body::Struct(members) => members,
            Body::Enum(..) => &[],
        }
    }

    /// All the bytes of a struct, in memory order.
    pub(super) fn spans(&self) -> Vec<Span> {
        let mut members = Vec::from_iter(self.members().iter().enumerate());
        members.sort_by_key(|(_, member)| member.field.offset());
        let (mut spans, mut end) = (Vec::new(), 0);
        for (index, Member { field, .. }) in members {
            spans.extend([Span::Gap(field.offset() - end), Span::Member(index)]);
            end = field.offset() + field.size();
        }
        spans.push(Span::Gap(self.layout.size() - end));
        spans.retain(|span| !matches!(span, Span::Gap(0)));
        spans
    }
}

impl Member {
    /// What a declaration of the member as `name` fails to say. `quote` makes a text safe in a comment.
    pub(super) fn remarks(&self, name: &str, quote: fn(&str) -> String) -> Vec<String> {
        let stored = self.field.name();
        let of_element = match self.element {
            Element::Scalar(Scalar::Char) => Some("a Unicode scalar value"),
            Element::Scalar(Scalar::F16) => Some("the bits of an IEEE binary16"),
            Element::Text(_) => Some("UTF-8, filled with zero bytes if shorter"),
            _ => None,
        };
        let remarks = [
            self.field.units().map(|units| format!("in {}", quote(units))),
            self.field.description().map(quote),
            (stored != name).then(|| format!("stored as {}", quote(stored))),
            of_element.map(str::to_owned),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The length of the member's block in an MPI struct.
    pub(super) fn mpi_len(&self) -> usize {
        let each = if let Element::Text(size) = self.element { size } else { 1 };
        each * self.dims.iter().product::<usize>()
    }
}

impl Element {
    /// The name of MPI's own type for it, or else the index of the struct that it is.
    pub(super) fn mpi_type(self) -> Result<String, usize> {
        Ok(match self {
            Self::Scalar(Scalar::Bool) => "MPI_C_BOOL".into(),
            Self::Scalar(Scalar::F32) => "MPI_FLOAT".into(),
            Self::Scalar(Scalar::F64) => "MPI_DOUBLE".into(),
            Self::Scalar(scalar) | Self::Enum(_, scalar) => {
                format!("MPI_{}_T", integer_name(scalar).to_uppercase())
            }
            Self::Complex(Scalar::F32) => "MPI_C_FLOAT_COMPLEX".into(),
            Self::Complex(_) => "MPI_C_DOUBLE_COMPLEX".into(),
            Self::Text(_) => "MPI_UINT8_T".into(),
            Self::Struct(index) => return Err(index),
        })
    }
}

/// The integer that holds a scalar's bits, such as `uint16`.
pub(super) fn integer_name(scalar: Scalar) -> String {
    format!("{}int{}", if scalar.is_signed() { "" } else { "u" }, 8 * scalar.size())
}

/// Numbers between commas.
pub(super) fn list(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(", ")
}
