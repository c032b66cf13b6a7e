//! The arrays of some records, one at a time, as files take them.
//!
//! Here an option's arrays have an item for each `None` too, so that they are as long as its mask.

use std::mem::MaybeUninit;

use super::shape::Shape;
use super::split::{Outgoing, Sink, run_now, split};
use super::stream::Encoder;
use crate::convert::Outcome;
use crate::error::Result;
use crate::layout::{Layout, Tag};
use crate::records::bytes::Scratch;
use crate::records::conversion::Conversion;
use crate::records::element::Element;
use crate::records::items::Items;
use crate::records::slice::Records;

/// How much each array of some records holds.
pub(crate) struct ArrayCounts {
    pub(crate) items: Vec<usize>,
    /// For an array of lengths, their sum. For the tags of an enum, the values of each variant.
    pub(crate) inside: Vec<Vec<usize>>,
}

struct Counter<'a> {
    counts: ArrayCounts,
    checks: &'a [(usize, &'a Conversion)],
    scratch: Scratch,
}

impl ArrayCounts {
    /// It is an error if a value cannot be stored, or if the conversion in `checks` for its array
    /// refuses it. Errors count rows from `first_row`.
    pub(crate) fn of(
        records: Records,
        first_row: usize,
        checks: &[(usize, &Conversion)],
    ) -> Result<Self> {
        let mut inside = Vec::new();
        Shape::visit_arrays(records.element().layout(), &mut |_, len| inside.push(vec![0; len]));
        let counts = Self { items: vec![0; inside.len()], inside };
        let mut counter = Counter { counts, checks, scratch: Scratch::default() };
        let outcome = run_now(split(Outgoing::all(records), &mut counter));
        outcome.map(|()| counter.counts).map_err(|fault| fault.at_row(first_row))
    }
}

impl Sink for Counter<'_> {
    fn fills_options(&self) -> bool {
        true
    }

    async fn put(&mut self, array: usize, mut items: Items<'_>) -> Outcome {
        let total = items.len();
        self.counts.items[array] += total;
        match &mut self.counts.inside[array][..] {
            [] => {}
            counts if items.element().size() == size_of::<Tag>() => {
                items
                    .clone()
                    .into_vec()
                    .into_iter()
                    .for_each(|tag: Tag| counts[usize::from(tag)] += 1);
            }
            sum => sum[0] += items.clone().into_vec::<u64>().iter().sum::<u64>() as usize,
        }
        let check = self.checks.iter().find(|check| check.0 == array);
        while let (Some((_, conversion)), left @ 1..) = (check, items.len()) {
            let outcome = conversion.try_validate(items.next_batch(left, &mut self.scratch)?);
            outcome.map_err(|fault| fault.renumbered(|index| total - left + index))?;
        }
        Ok(())
    }
}

/// The items of one array, in order.
pub(crate) struct ArrayItems<'a> {
    encoder: Encoder<'a>,
    item: &'static Layout,
    buffer: Vec<MaybeUninit<u8>>,
}

impl<'a> ArrayItems<'a> {
    pub(crate) fn new(records: Records<'a>, array: usize) -> Self {
        let mut items = Vec::new();
        Shape::visit_arrays(records.element().layout(), &mut |item, _| items.push(item));
        Self { encoder: Encoder::of_array(records, array), item: items[array], buffer: Vec::new() }
    }

    pub(crate) fn next(&mut self, count: usize) -> Result<Records<'_>> {
        self.buffer.resize(count * self.item.size(), MaybeUninit::uninit());
        self.encoder.fill_exactly(&mut self.buffer).map_err(|fault| fault.at_row(0))?;
        let (first, element) = (self.buffer.as_ptr().cast(), Element::Record(self.item));
        // SAFETY: the encoder has written the stored fields of `count` items, as they lie in memory.
        Ok(unsafe { Records::from_raw(first, count, element) })
    }

    /// An error if items are left.
    pub(crate) fn finish(self) -> Result<()> {
        self.encoder.finish().map_err(|fault| fault.at_row(0))
    }
}
