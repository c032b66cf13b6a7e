//! Two arrangements of one schema, and values for them.

use proptest::prelude::*;
use proptest::sample::select;

use super::model::Value;
use super::{NUMBERS, scalar};
use crate::convert::{Class, Format, Label, Member, Order, Role, TextPadding};
use crate::layout::Scalar;

/// A stored format, and a format in memory with some of its members.
pub(super) fn pairs() -> impl Strategy<Value = (Format, Format)> {
    let part = leaves().prop_recursive(3, 12, 4, |inner| {
        let dims = prop_oneof![4 => prop::collection::vec(1..4usize, 1..3), 1 => Just(vec![40])];
        let arrays = (dims, inner.clone())
            .prop_map(|(dims, (from, to))| (Format::array(&dims, from), Format::array(&dims, to)));
        prop_oneof![arrays, structs(inner)]
    });
    structs(part).prop_filter("small enough to be quick", |(from, _)| from.size < 1500)
}

fn order() -> impl Strategy<Value = Order> {
    select(&[Order::Little, Order::Big][..])
}

fn leaves() -> impl Strategy<Value = (Format, Format)> {
    let pair = |(from, to, order)| (scalar(from, order), scalar(to, Order::NATIVE));
    let (number, integer) = (|| select(&NUMBERS[..]), || select(&NUMBERS[..8]));
    let padding = select(&[TextPadding::Zeros, TextPadding::Terminator, TextPadding::Spaces][..]);
    let text = |size, padding| Format { size, class: Class::Text(padding) };
    prop_oneof![
        4 => (number(), order()).prop_map(move |(both, order)| pair((both, both, order))),
        2 => (number(), number(), order()).prop_map(pair),
        1 => (integer(), select(&[Scalar::Bool, Scalar::Char][..]), order()).prop_map(pair),
        1 => (order().prop_flat_map(enums), enums(Order::NATIVE)),
        1 => (3..12usize, padding, 2..12usize)
            .prop_map(move |(from, padding, to)| (text(from, padding), text(to, TextPadding::Zeros))),
    ]
}

/// Two or three of the names `a`, `b` and `c`, numbered in any way.
fn enums(order: Order) -> impl Strategy<Value = Format> {
    let values = prop_oneof![Just(vec![0, 1, 2]), Just(vec![1, 2, 3]), Just(vec![127, 5, 64])];
    (select(&NUMBERS[..8]), values.prop_shuffle(), 2..=3usize).prop_map(
        move |(repr, values, count)| {
            let shift = if repr.is_signed() { -2 } else { 0 };
            let label = |(name, value): (&str, i128)| Label {
                name: name.into(),
                aliases: &[],
                value: value + shift,
            };
            let labels = ["a", "b", "c"].into_iter().zip(values).take(count).map(label).collect();
            Format { size: repr.size(), class: Class::Enum { repr, order, labels } }
        },
    )
}

fn structs(
    part: impl Strategy<Value = (Format, Format)>,
) -> impl Strategy<Value = (Format, Format)> {
    let place = || {
        (prop_oneof![3 => Just(0u8), 1 => any::<u8>()], prop_oneof![2 => Just(0), 1 => 0..9usize])
    };
    prop::collection::vec((part, place(), place(), prop::bool::weighted(0.85)), 1..6).prop_map(
        |parts| {
            let (mut stored, mut ours) = (Vec::new(), Vec::new());
            for (index, ((from, to), from_place, to_place, kept)) in parts.into_iter().enumerate() {
                stored.push((index, from, from_place));
                if kept || index == 0 {
                    ours.push((index, to, to_place));
                }
            }
            (arrange(stored), arrange(ours))
        },
    )
}

/// Lays out members by their keys, each followed by its gap.
fn arrange(mut parts: Vec<(usize, Format, (u8, usize))>) -> Format {
    parts.sort_by_key(|(_, _, (key, _))| *key);
    let mut size = 0;
    let member = |(index, format, (_, gap)): (usize, Format, (u8, usize))| {
        let offset = size;
        size += format.size + gap;
        Member { name: format!("m{index}"), offset, format, field: None }
    };
    let mut members: Vec<_> = parts.into_iter().map(member).collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    Format { size, class: Class::Struct { members, role: Role::Plain } }
}

/// Numbers on both sides of every limit.
pub(super) fn edge_numbers() -> Vec<Value> {
    let around = |bits: u32| [-1, 0, 1].map(|step| (1i128 << bits) + step);
    let integers = [0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64].into_iter().flat_map(around);
    let floats =
        [0.5, 0.1, 65504.0, 65520.0, 1e-7, 1e-46, 3.5e38, 1e300, 5e-324, f64::INFINITY, f64::NAN];
    (integers.chain([0xD800, 0x10_FFFF, 0x11_0000]))
        .flat_map(|value| [Value::Integer(value), Value::Integer(-value)])
        .chain(floats.into_iter().flat_map(|value| [Value::Float(value), Value::Float(-value)]))
        .collect()
}

/// Values to try in a leaf.
pub(super) fn candidates(leaf: &Format) -> Vec<Value> {
    match leaf.class {
        Class::Enum { .. } => ["a", "b", "c"].map(|name| Value::Label(name.into())).into(),
        Class::Text(_) => {
            ["", "x", "é", "a b", "quark", "antiproton"].map(|text| Value::Text(text.into())).into()
        }
        _ => edge_numbers(),
    }
}
