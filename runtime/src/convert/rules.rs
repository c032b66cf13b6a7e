//! Which kinds of value convert to which.
#![forbid(unsafe_code)]

use super::cast::{Cast, CastTo};
use super::combine::Fold;
use super::labels::Relabel;
use super::mismatch::list;
use super::plan::Action;
use super::text::Retext;
use super::{Class, Format, Label, Operation, Order, Role};
use crate::layout::Scalar;

/// What a plan is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Read,
    Write,
    Update,
    Combine(Operation),
}

impl Purpose {
    /// Whether a struct is one number to an operation, or none, so that its members must not be
    /// combined one by one.
    pub(super) fn is_indivisible(self, format: &Format) -> bool {
        let (Self::Combine(operation), Class::Struct { role, members }) = (self, &format.class)
        else {
            return false;
        };
        match (role, operation) {
            // One chosen part of a complex number is a real number.
            (Role::Complex, Operation::Product) => members.len() == 2,
            (Role::Complex, _) => operation != Operation::Sum,
            _ => matches!(role, Role::Sequence | Role::WideInteger),
        }
    }

    /// How a value with no parts converts, if it does.
    pub(super) fn leaf(self, from: &Format, to: &Format, lossy: bool) -> Option<Action> {
        if let Self::Combine(operation) = self {
            return Fold::of(operation, to).map(Action::Combine);
        }
        let reading = self == Self::Read;
        match (&from.class, &to.class) {
            (&Class::Scalar(from, from_order), &Class::Scalar(scalar, order)) => {
                self.scalar(from, from_order, CastTo { scalar, order, lossy })
            }
            (Class::NonNative(from), &Class::Scalar(scalar, order)) if from.casts_to(scalar) => {
                let to = CastTo { scalar, order, lossy };
                Some(Action::Cast(Cast::NonNative(from.clone(), to)))
            }
            (Class::Enum { .. }, Class::Enum { .. }) => self.relabel(from, to),
            (Class::Enum { repr, order: from_order, .. }, &Class::Scalar(scalar, order))
                if reading =>
            {
                match (scalar, bool_spelled_as(from)) {
                    (Scalar::Bool, Some(to)) => self.relabel(from, &to),
                    _ if scalar.is_float() || scalar == Scalar::Char => None,
                    _ => self.scalar(*repr, *from_order, CastTo { scalar, order, lossy }),
                }
            }
            (Class::Scalar(Scalar::Bool, _), Class::Enum { .. }) if !reading => {
                self.relabel(&bool_spelled_as(to)?, to)
            }
            (&Class::Text(from_padding), &Class::Text(to_padding)) => {
                let (from, to) = ((from.size, from_padding), (to.size, to_padding));
                Some(match !reading && from == to {
                    true => Action::Copy(to.0),
                    false => Action::Retext(Retext { from: Some(from), to }),
                })
            }
            (Class::VarText, &Class::Text(padding)) => {
                Some(Action::Retext(Retext { from: None, to: (to.size, padding) }))
            }
            _ => None,
        }
    }

    fn scalar(self, from: Scalar, order: Order, to: CastTo) -> Option<Action> {
        let size = to.scalar.size();
        // A `bool` or a `char` from outside must be checked, unless it is read as its integer.
        let as_its_integer =
            !from.is_number() && Scalar::integer(from.size(), false) == Some(to.scalar);
        let is_valid_as_it_is = from == to.scalar && (from.is_number() || self != Self::Read);
        let float_and_not_number = |a: Scalar, b: Scalar| a.is_float() && !b.is_number();
        if float_and_not_number(from, to.scalar) || float_and_not_number(to.scalar, from) {
            None
        } else if !as_its_integer && !is_valid_as_it_is {
            Some(Action::Cast(Cast::Scalar(from, order, to)))
        } else if size == 1 || order == to.order {
            Some(Action::Copy(size))
        } else {
            Some(Action::Swap(size))
        }
    }

    fn relabel(self, from: &Format, to: &Format) -> Option<Action> {
        let relabel = Relabel::new(from, to)?;
        let is_copy = self != Self::Read && relabel.changes_nothing();
        Some(if is_copy { Action::Copy(to.size) } else { Action::Relabel(relabel) })
    }

    /// What the user can do about two formats that do not convert.
    pub(super) fn advice(self, ours: &Format, stored: &Format) -> String {
        match (&ours.class, &stored.class) {
            (_, Class::Unsupported(_)) => "no Rust field can hold it: leave it out".to_owned(),
            (Class::Enum { .. }, Class::Enum { labels, .. }) => {
                format!(
                    "no names in common: it has {}",
                    list(labels.iter().map(|label| label.name.as_str()))
                )
            }
            (Class::Enum { .. }, Class::Scalar(..)) => {
                "a number has no name to match: use a number".to_owned()
            }
            (_, Class::VarText | Class::VarSequence(_)) if self != Self::Read => {
                "a variable-length member can be appended to, but not updated".to_owned()
            }
            (_, Class::NonNative(_)) if self != Self::Read => {
                "it can be read, but not written".to_owned()
            }
            (_, Class::NonNative(number)) => {
                format!("use {}", number.container().unwrap_or(Scalar::F64).name())
            }
            (Class::Array { .. }, Class::Array { .. }) => "the shapes differ".to_owned(),
            (_, Class::Text(_) | Class::VarText) => "use a String or a FixedStr".to_owned(),
            (_, Class::VarSequence(_)) => "use a Vec or a FixedVec".to_owned(),
            (_, Class::Struct { .. }) => {
                let names = list(stored.members().iter().map(|member| member.name.as_str()));
                format!("use a struct with fields among {names}")
            }
            (Class::Struct { role: Role::Plain, .. }, Class::Scalar(..)) => {
                format!("it has no members: use {stored}")
            }
            _ => String::new(),
        }
    }
}

/// The same stored bytes as another type, where that is the only way to read them as `ours`.
pub(super) fn reinterpreted(stored: &Format, ours: &Format) -> Option<Format> {
    match (&stored.class, &ours.class) {
        (Class::Array { dims, .. }, Class::Array { dims: wanted, .. }) if dims == wanted => None,
        (_, Class::Struct { role: Role::Sequence, .. }) => None,
        (Class::Text(_), Class::Array { element, .. }) if element.is_byte() => {
            Some(Format::array(&[stored.size], (**element).clone()))
        }
        (Class::Array { dims, element }, _) => {
            let (wanted, our_element) = ours.as_array();
            let long_axes =
                |dims: &[usize]| Vec::from_iter(dims.iter().copied().filter(|&len| len != 1));
            if matches!(our_element.class, Class::Text(_)) && element.is_byte() {
                stored.as_text()
            } else if long_axes(dims) != long_axes(wanted) {
                None
            } else {
                // Axes of length 1 change nothing in the order of the elements.
                Some(Format::array(wanted, (**element).clone()))
            }
        }
        _ => None,
    }
}

/// A `bool` as an enum with the `stored` enum's spelling of "false" and "true", if it has those names.
fn bool_spelled_as(stored: &Format) -> Option<Format> {
    let Class::Enum { labels, .. } = &stored.class else { return None };
    let label = |name: &str, value| {
        let spelled = labels.iter().find(|label| label.name.eq_ignore_ascii_case(name))?;
        Some(Label { value, ..spelled.clone() })
    };
    let labels = vec![label("false", 0)?, label("true", 1)?];
    Some(Format { size: 1, class: Class::Enum { repr: Scalar::U8, order: Order::NATIVE, labels } })
}
