//! Values one at a time, in the plainest way.

use half::f16;

use crate::convert::{Class, Format, Order, TextPadding};
use crate::layout::Scalar;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Integer(i128),
    Float(f64),
    Label(String),
    Text(Vec<u8>),
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b || a.is_nan() && b.is_nan(),
            (Self::Integer(a), Self::Float(b)) | (Self::Float(b), Self::Integer(a)) => {
                b.fract() == 0.0 && *b as i128 == *a
            }
            (Self::Label(a), Self::Label(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }
}

/// A value with no parts: its path, its offset and its format.
pub(super) type Leaf<'a> = (String, usize, &'a Format);

pub(super) fn leaves(format: &Format) -> Vec<Leaf<'_>> {
    let within = |outer: String, start: usize, inner| {
        leaves(inner)
            .into_iter()
            .map(move |(path, offset, leaf)| (format!("{outer}{path}"), start + offset, leaf))
    };
    match &format.class {
        Class::Struct { members, .. } => (members.iter())
            .flat_map(|member| within(format!(".{}", member.name), member.offset, &member.format))
            .collect(),
        Class::Array { dims, element } => {
            let subscripts = dims.iter().fold(vec![String::new()], |outer, &len| {
                outer
                    .iter()
                    .flat_map(|outer| (0..len).map(move |index| format!("{outer}[{index}]")))
                    .collect()
            });
            (subscripts.into_iter().enumerate())
                .flat_map(|(index, path)| within(path, index * element.size, element))
                .collect()
        }
        _ => vec![(String::new(), 0, format)],
    }
}

/// The value at the start of `bytes`, if it is valid.
pub(super) fn decode(format: &Format, bytes: &[u8]) -> Option<Value> {
    let bytes = &bytes[..format.size];
    Some(match &format.class {
        &Class::Scalar(scalar, order) => {
            let bits = integer(bytes, scalar, order);
            match scalar {
                Scalar::Bool if bits > 1 => return None,
                Scalar::Char => Value::Integer(u32::from(char::from_u32(bits as u32)?).into()),
                Scalar::F16 => Value::Float(f16::from_bits(bits as u16).into()),
                Scalar::F32 => Value::Float(f32::from_bits(bits as u32).into()),
                Scalar::F64 => Value::Float(f64::from_bits(bits as u64)),
                _ => Value::Integer(bits),
            }
        }
        Class::Enum { repr, order, labels } => {
            let value = integer(bytes, *repr, *order);
            Value::Label(labels.iter().find(|label| label.value == value)?.name.clone())
        }
        Class::Text(padding) => {
            let text = std::str::from_utf8(bytes).ok()?;
            let text = match padding {
                TextPadding::Zeros => text.trim_end_matches('\0'),
                TextPadding::Terminator => text.split('\0').next()?,
                TextPadding::Spaces => text.trim_end_matches(' '),
            };
            Value::Text(text.into())
        }
        class => unreachable!("{class:?} is not a leaf"),
    })
}

/// Bytes that are near `value`. They are right only if they decode to it.
pub(super) fn approximate(format: &Format, value: &Value) -> Vec<u8> {
    let (bits, order) = match (&format.class, value) {
        (Class::Text(padding), Value::Text(text)) => {
            let mut bytes = text.clone();
            bytes.resize(format.size, if *padding == TextPadding::Spaces { b' ' } else { 0 });
            return bytes;
        }
        (Class::Enum { order, labels, .. }, Value::Label(name)) => {
            (labels.iter().find(|label| label.name == *name).map_or(0, |label| label.value), order)
        }
        (Class::Scalar(scalar, order), _) => {
            let (whole, float) = match *value {
                Value::Integer(whole) => (whole, whole as f64),
                Value::Float(float) => (float as i128, float),
                _ => unreachable!("{value:?} is not a number"),
            };
            let bits = match scalar {
                Scalar::F16 => f16::from_f64(float).to_bits().into(),
                Scalar::F32 => (float as f32).to_bits().into(),
                Scalar::F64 => float.to_bits().into(),
                _ => whole,
            };
            (bits, order)
        }
        (class, _) => unreachable!("{class:?} cannot hold {value:?}"),
    };
    let mut bytes = bits.to_le_bytes()[..format.size].to_vec();
    if *order == Order::Big {
        bytes.reverse();
    }
    bytes
}

pub(super) fn holds(format: &Format, value: &Value) -> bool {
    decode(format, &approximate(format, value)).as_ref() == Some(value)
}

fn integer(bytes: &[u8], scalar: Scalar, order: Order) -> i128 {
    let push = |sum: i128, byte: &u8| sum << 8 | i128::from(*byte);
    let unsigned = match order {
        Order::Big => bytes.iter().fold(0, push),
        Order::Little => bytes.iter().rev().fold(0, push),
    };
    let range = 1 << (8 * bytes.len());
    if scalar.is_signed() && unsigned >= range / 2 { unsigned - range } else { unsigned }
}
