//! Looking at stored values of any format, with no Rust type for them.
#![forbid(unsafe_code)]
// Only the command looks at text and at every value.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use super::element::{Element, Projection};
use super::items::{Items, Sequence};
use super::slice::Records;
use crate::convert::{Class, Format, Member, Wide, unpadded};

/// Adjacent values of one format.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    format: &'a Format,
    rows: Records<'a>,
}

/// One of them.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a>(Values<'a>);

/// What a [`Value`] holds.
pub(crate) enum Content<'a> {
    /// An integer, or the number of an enum.
    Integer(i128),
    Float(f64),
    /// Without its padding. It need not be UTF-8.
    Text(&'a [u8]),
    /// The items of a sequence, or the elements of an array in row-major order.
    Items(Values<'a>),
    /// See [`Value::members`].
    Struct,
    Unsupported,
}

impl<'a> Values<'a> {
    /// The rows must have been read or converted in this format.
    pub(crate) fn new(format: &'a Format, rows: Records<'a>) -> Self {
        rows.element().check_same(Element::stored(format));
        Self { format, rows }
    }

    pub(crate) fn format(self) -> &'a Format {
        self.format
    }

    pub(crate) fn rows(self) -> Records<'a> {
        self.rows
    }

    pub(crate) fn len(self) -> usize {
        self.rows.len()
    }

    /// The `len` values from `start` on.
    pub(crate) fn slice(self, start: usize, len: usize) -> Self {
        Self { rows: self.rows.slice(start..start + len), ..self }
    }

    pub(crate) fn get(self, index: usize) -> Value<'a> {
        Value(self.slice(index, 1))
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Value<'a>> {
        (0..self.len()).map(move |index| self.get(index))
    }
}

impl<'a> Value<'a> {
    pub(crate) fn format(self) -> &'a Format {
        self.0.format
    }

    pub(crate) fn as_values(self) -> Values<'a> {
        self.0
    }

    pub(crate) fn content(self) -> Content<'a> {
        let Values { format, rows } = self.0;
        match &format.class {
            &Class::Scalar(scalar, order) | &Class::Enum { repr: scalar, order, .. } => {
                number(Wide::read(rows.as_bytes(), scalar, order))
            }
            Class::NonNative(stored) => number(stored.widen(rows.as_bytes()).0),
            &Class::Text(padding) => Content::Text(unpadded(rows.as_bytes(), padding)),
            Class::VarText => Content::Text(self.pointees().as_bytes()),
            Class::VarSequence(format) => Content::Items(Values { format, rows: self.pointees() }),
            Class::Array { element, .. } => {
                let rows = rows.project(Projection::elements(format));
                Content::Items(Values { format: element, rows })
            }
            Class::Struct { .. } => Content::Struct,
            Class::Unsupported(_) => Content::Unsupported,
        }
    }

    /// The members of a struct; none for anything else.
    pub(crate) fn members(self) -> impl Iterator<Item = (&'a Member, Self)> {
        Projection::members(self.format()).map(move |(member, projection)| {
            (member, Self(Values { format: &member.format, rows: self.0.rows.project(projection) }))
        })
    }

    /// The items of a variable-length string or sequence.
    fn pointees(self) -> Records<'a> {
        let sequence = Sequence::of(self.format()).expect("a string or a sequence");
        let (_, items) = Items::from(self.0.rows).lists(&sequence).expect("it has no capacity");
        items.as_records().expect("one run")
    }
}

fn number(value: Wide) -> Content<'static> {
    match value {
        Wide::Signed(value) => Content::Integer(value.into()),
        Wide::Unsigned(value) => Content::Integer(value.into()),
        Wide::Float(value) => Content::Float(value),
    }
}
