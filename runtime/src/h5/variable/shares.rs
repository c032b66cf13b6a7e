//! Counting the items of each array, which gives every rank its place in each table.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::outputs::{Content, Output};
use crate::convert::Outcome;
use crate::error::Result;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::Tag;
use crate::records::variable::{ItemSink, Mask, Shape, run_now, split};
use crate::records::{Items, Records, Scratch};

/// Where this rank's items of one array go among those of all ranks.
pub(super) struct ItemShare {
    pub(super) rows: Range<usize>,
    pub(super) total: usize,
    /// What the lower ranks have: for lengths the items of their lists, and for the tags of an enum
    /// the values of each variant.
    pub(super) below: Vec<usize>,
    /// See [`ItemSink::filler_tag`].
    pub(super) filler_tag: Tag,
}

/// The share of each array. It is an error if a value cannot be stored, or if one of the tables that
/// exist already cannot hold it. Errors count rows from `first_row`. Collective.
pub(super) fn shares(
    handle: &Handle,
    records: Records,
    first_row: usize,
    existing: &[(Table, Output)],
) -> Result<Vec<ItemShare>> {
    let (ranks, mut arrays) = (handle.ranks(), Vec::new());
    Shape::visit_arrays(records.element().layout(), &mut |_, len| {
        arrays.push(Count { inside: vec![0; len], ..Count::default() });
    });
    for (_, output) in existing {
        match output.content {
            Content::Items if output.conversion.can_fail() => {
                arrays[output.array].check = Some(output)
            }
            Content::Index { filler_tag, .. } => arrays[output.array].filler_tag = filler_tag,
            _ => {}
        }
    }
    let mut counter = Counter { arrays, scratch: Scratch::default() };
    let outcome = run_now(split(records.into(), &mut counter));
    ranks.all_ok(outcome.map_err(|fault| fault.at_row(first_row)))?;
    let share = |Count { rows, inside, filler_tag, .. }| {
        let (rows, total) = ranks.share(rows)?;
        let below =
            inside.into_iter().map(|count| ranks.sum_below(count)).collect::<Result<_>>()?;
        Ok(ItemShare { rows, total, below, filler_tag })
    };
    counter.arrays.into_iter().map(share).collect()
}

/// What this rank has of one array.
#[derive(Default)]
struct Count<'a> {
    rows: usize,
    /// For lengths their sum, and for the tags of an enum the values of each variant.
    inside: Vec<usize>,
    filler_tag: Tag,
    /// The table, if it could refuse a value.
    check: Option<&'a Output>,
}

struct Counter<'a> {
    arrays: Vec<Count<'a>>,
    scratch: Scratch,
}

impl ItemSink for Counter<'_> {
    fn filler_tag(&self, array: usize) -> Option<Tag> {
        Some(self.arrays[array].filler_tag)
    }

    async fn put(&mut self, array: usize, mut items: Items<'_>, mask: Mask<'_>) -> Outcome {
        let (Count { rows, inside, check, .. }, total) = (&mut self.arrays[array], items.len());
        *rows += mask.map_or(total, <[bool]>::len);
        match &mut inside[..] {
            [] => {}
            counts if items.element().size() == size_of::<Tag>() => {
                for tag in items.clone().into_vec::<Tag>() {
                    counts[usize::from(tag)] += 1;
                }
            }
            sum => sum[0] += items.clone().into_vec::<u64>().iter().sum::<u64>() as usize,
        }
        while let (Some(Output { conversion, .. }), left @ 1..) = (*check, items.len()) {
            let outcome = conversion.try_validate(items.next_batch(left, &mut self.scratch)?);
            outcome.map_err(|fault| fault.renumbered(|index| total - left + index))?;
        }
        Ok(())
    }
}
