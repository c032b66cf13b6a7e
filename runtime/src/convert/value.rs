//! Looking at one value of any format, for tools that have no Rust type for it.

use half::f16;

use super::sequence::Container;
use super::text::text_at;
use super::{Class, Format, Member, Order};
use crate::layout::Scalar;

/// A value where it lies.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    format: &'a Format,
    place: *const u8,
}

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

/// Adjacent values of one format.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    format: &'a Format,
    first: *const u8,
    len: usize,
}

impl<'a> Values<'a> {
    /// # Safety
    ///
    /// For all of `'a`, `first` must point to `len` values of the format, whose members are
    /// initialised and whose variable-length parts are alive.
    pub(crate) unsafe fn new(format: &'a Format, first: *const u8, len: usize) -> Self {
        Self { format, first, len }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// The `len` values from `start` on.
    pub(crate) fn slice(self, start: usize, len: usize) -> Self {
        assert!(start <= self.len && len <= self.len - start, "a slice lies within its values");
        Self { first: self.first.wrapping_add(start * self.format.size), len, ..self }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let Self { format, first, len } = self;
        (0..len).map(move |index| Value { format, place: first.wrapping_add(index * format.size) })
    }
}

impl<'a> Value<'a> {
    pub(crate) fn format(self) -> &'a Format {
        self.format
    }

    pub(crate) fn content(self) -> Content<'a> {
        let Self { format, place } = self;
        // SAFETY: the place holds a value of this format, and so of this class.
        unsafe {
            let bytes = || std::slice::from_raw_parts(place, format.size);
            match &format.class {
                &Class::Scalar(scalar, order) | &Class::Enum { repr: scalar, order, .. } => {
                    number(bytes(), scalar, order)
                }
                Class::Odd(odd) => {
                    number(&odd.widen(bytes()).0.to_le_bytes(), odd.wide_scalar(), Order::Little)
                }
                &Class::Text(padding) => {
                    Content::Text(text_at(place, Some((format.size, padding))))
                }
                Class::VarText => Content::Text(text_at(place, None)),
                Class::VarSequence(item) => match Container::Variable.items_at(place) {
                    Ok((first, len)) => Content::Items(Values::new(item, first, len)),
                    Err(_) => Content::Unsupported,
                },
                Class::Array { dims, element } => {
                    Content::Items(Values::new(element, place, dims.iter().product()))
                }
                Class::Struct { .. } => Content::Struct,
                Class::Unsupported(_) => Content::Unsupported,
            }
        }
    }

    /// The members of a struct; none for anything else.
    pub(crate) fn members(self) -> impl Iterator<Item = (&'a Member, Self)> {
        self.format.members().iter().map(move |member| {
            (member, Self { format: &member.format, place: self.place.wrapping_add(member.offset) })
        })
    }
}

fn number(bytes: &[u8], scalar: Scalar, order: Order) -> Content<'static> {
    let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
    let bits = match order {
        Order::Big => bytes.iter().fold(0, append),
        Order::Little => bytes.iter().rfold(0, append),
    };
    let unused = 64 - 8 * bytes.len();
    match scalar {
        Scalar::F16 => Content::Float(f16::from_bits(bits as u16).into()),
        Scalar::F32 => Content::Float(f32::from_bits(bits as u32).into()),
        Scalar::F64 => Content::Float(f64::from_bits(bits)),
        _ if scalar.is_signed() => {
            Content::Integer(((bits << unused).cast_signed() >> unused).into())
        }
        _ => Content::Integer(bits.into()),
    }
}
