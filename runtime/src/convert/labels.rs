//! Enums from one numbering to another, by name.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use super::leaves::Leaves;
use super::number::Wide;
use super::{Class, Format, Label, Order, Outcome};
use crate::layout::Scalar;

/// The table from one numbering to another.
#[derive(Debug)]
pub(super) struct Relabel {
    from: (Scalar, Order),
    to: (Scalar, Order),
    /// The bits before and after, for each name that both sides have, sorted by the former.
    pairs: Vec<(u64, u64)>,
    from_labels: Vec<Label>,
    to_names: String,
}

impl Relabel {
    /// Nothing unless both are enums, and some name is on both sides.
    pub(super) fn new(from: &Format, to: &Format) -> Option<Self> {
        let Class::Enum { repr: from_repr, order: from_order, ref labels } = from.class else {
            return None;
        };
        let Class::Enum { repr, order, labels: ref targets } = to.class else { return None };
        let by_name: HashMap<_, _> = (targets.iter())
            .flat_map(|label| label.aliases.iter().map(move |alias| (*alias, label)))
            .chain(targets.iter().map(|label| (label.name.as_str(), label)))
            .collect();
        let pair = |label: &Label| {
            let mut names =
                std::iter::once(label.name.as_str()).chain(label.aliases.iter().copied());
            let twin = names.find_map(|name| by_name.get(name))?;
            Some((bits(label.value, from_repr), bits(twin.value, repr)))
        };
        let mut pairs: Vec<_> = labels.iter().filter_map(pair).collect();
        pairs.sort_unstable();
        (!pairs.is_empty()).then(|| Self {
            from: (from_repr, from_order),
            to: (repr, order),
            pairs,
            from_labels: labels.clone(),
            to_names: super::mismatch::list(targets.iter().map(|label| label.name.as_str())),
        })
    }

    /// Whether every named value keeps its bytes.
    pub(super) fn changes_nothing(&self) -> bool {
        let (size, order) = (self.from.0.size(), self.from.1);
        size == self.to.0.size()
            && (size == 1 || order == self.to.1)
            && self.pairs.len() == self.from_labels.len()
            && self.pairs.iter().all(|(before, after)| before == after)
    }

    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.from.0.size(), self.to.0.size())
    }

    pub(super) fn run(&self, leaves: Leaves) -> Outcome {
        match self.sizes() {
            // Constant widths for the usual cases, so that their loops make no calls.
            (1, 1) => self.translate(leaves, 1, 1),
            (4, 1) => self.translate(leaves, 4, 1),
            (4, 4) => self.translate(leaves, 4, 4),
            (from_width, to_width) => self.translate(leaves, from_width, to_width),
        }
    }

    #[inline(always)]
    fn translate(&self, leaves: Leaves, from_width: usize, to_width: usize) -> Outcome {
        let (pairs, from_order, to_order) = (self.pairs.as_slice(), self.from.1, self.to.1);
        let lowest = pairs.first().map_or(0, |pair| pair.0);
        leaves.try_each(
            (from_width, to_width),
            #[inline(always)]
            |from, to| {
                let mut bytes = [0; 8];
                bytes[..from_width].copy_from_slice(from);
                let before = reorder(u64::from_le_bytes(bytes), from_width, from_order);
                // Most enums count up by one, and then the value is its own index.
                let after = match pairs.get(before.wrapping_sub(lowest) as usize) {
                    Some(&(key, after)) if key == before => after,
                    _ => match pairs.binary_search_by_key(&before, |pair| pair.0) {
                        Ok(index) => pairs[index].1,
                        Err(_) => return Err(self.refusal(before)),
                    },
                };
                to.write(&reorder(after, to_width, to_order).to_le_bytes()[..to_width], 0);
                Ok(())
            },
        )
    }

    #[cold]
    fn refusal(&self, before: u64) -> String {
        let repr = self.from.0;
        let value = Wide::read(&before.to_le_bytes()[..repr.size()], repr, Order::Little);
        match self.from_labels.iter().find(|label| bits(label.value, repr) == before) {
            Some(label) => format!("`{}` ({value}) is not one of {}", label.name, self.to_names),
            None => format!("the enum has no name for the value {value}"),
        }
    }
}

/// The bits of `value` in an integer of type `repr`.
fn bits(value: i128, repr: Scalar) -> u64 {
    value as u64 & u64::MAX >> (64 - 8 * repr.size())
}

/// Turns the low `width` bytes from little-endian to `order`, or back.
#[inline(always)]
fn reorder(bits: u64, width: usize, order: Order) -> u64 {
    match order {
        Order::Little => bits,
        Order::Big => bits.swap_bytes() >> (64 - 8 * width),
    }
}
