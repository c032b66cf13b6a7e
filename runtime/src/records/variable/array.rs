//! The arrays of some records, one at a time, as files take them.
//!
//! Here an option's arrays have an item for each `None` too, so that they are as long as its mask.

use std::mem::MaybeUninit;

use super::fault::{Fault, Outcome};
use super::items::Items;
use super::places::layout_of;
use super::shape::{Shape, Tag};
use super::split::{Outgoing, Sink, split_now};
use super::stream::{Codec, Encoder};
use crate::error::{Result, ensure};
use crate::layout::Layout;
use crate::records::conversion::Conversion;
use crate::records::element::Element;
use crate::records::slice::Records;

/// The bytes of items that are checked together.
const BATCH_BYTES: usize = 16 << 10;

/// How much each array of some records holds.
pub(crate) struct Census {
    pub(crate) items: Vec<usize>,
    /// For an array of lengths, their sum. For the tags of an enum, the values of each variant.
    pub(crate) inside: Vec<Vec<usize>>,
}

struct Counter<'a> {
    census: Census,
    checks: &'a [(usize, &'a Conversion)],
    buffer: Vec<MaybeUninit<u8>>,
}

impl Census {
    /// It is an error if a value cannot be stored, or if the conversion in `checks` for its array
    /// refuses it. Errors count rows from `first_row`.
    pub(crate) fn take(
        records: Records,
        first_row: usize,
        checks: &[(usize, &Conversion)],
    ) -> Result<Self> {
        let mut inside = Vec::new();
        Shape::visit_arrays(layout_of(records.element()), &mut |_, counters| {
            inside.push(vec![0; counters])
        });
        let census = Self { items: vec![0; inside.len()], inside };
        let mut counter = Counter { census, checks, buffer: Vec::new() };
        split_now(Outgoing::all(records), first_row, &mut counter).map(|()| counter.census)
    }
}

impl Sink for Counter<'_> {
    fn fills_options(&self) -> bool {
        true
    }

    async fn put(&mut self, array: usize, items: &mut impl Items) -> Outcome {
        let (layout, total) = (items.layout(), items.remaining());
        self.census.items[array] += total;
        let (inside, check) =
            (&mut self.census.inside[array], self.checks.iter().find(|check| check.0 == array));
        while items.remaining() > 0 && (check.is_some() || !inside.is_empty()) {
            let (done, count) = (
                total - items.remaining(),
                items.remaining().min(BATCH_BYTES.div_ceil(layout.size())),
            );
            items.copy_to(room(&mut self.buffer, count * layout.size()));
            // SAFETY: the buffer has just been given the stored fields of `count` items.
            let batch = unsafe {
                Records::from_raw(self.buffer.as_ptr().cast(), count, Element::Record(layout))
            };
            if let Some((_, conversion)) = check {
                conversion
                    .find_fault(batch)?
                    .map_or(Ok(()), |fault| Err(Fault::of_plan(done, &fault)))?;
            }
            match (&mut inside[..], layout.size() == size_of::<Tag>()) {
                ([], _) => {}
                (counts, true) => {
                    batch.to_vec::<Tag>().iter().for_each(|&tag| counts[usize::from(tag)] += 1)
                }
                (sum, false) => sum[0] += batch.to_vec::<u64>().iter().sum::<u64>() as usize,
            }
        }
        Ok(())
    }
}

fn room(buffer: &mut Vec<MaybeUninit<u8>>, len: usize) -> &mut [MaybeUninit<u8>] {
    buffer.resize(buffer.len().max(len), MaybeUninit::uninit());
    &mut buffer[..len]
}

/// The items of one array, in order.
pub(crate) struct ArrayItems<'a> {
    encoder: Encoder<'a>,
    item: &'static Layout,
    buffer: Vec<MaybeUninit<u8>>,
}

const CHANGED: &str = "the records changed while they were written: `to_stored` must give the same \
                       value each time";

impl<'a> ArrayItems<'a> {
    pub(crate) fn new(records: Records<'a>, array: usize) -> Self {
        let (layout, mut items) = (layout_of(records.element()), Vec::new());
        Shape::visit_arrays(layout, &mut |item, _| items.push(item));
        let encoder = Codec::encoder_of_array(Outgoing::all(records), array);
        Self { encoder, item: items[array], buffer: Vec::new() }
    }

    pub(crate) fn next(&mut self, count: usize) -> Result<Records<'_>> {
        let room = room(&mut self.buffer, count * self.item.size());
        ensure!(self.encoder.fill(room)? == room.len(), Value, "{CHANGED}");
        // SAFETY: the encoder has written the stored fields of `count` items, as they lie in memory.
        Ok(unsafe { Records::from_raw(room.as_ptr().cast(), count, Element::Record(self.item)) })
    }

    /// An error if items are left.
    pub(crate) fn finish(mut self) -> Result<()> {
        ensure!(self.encoder.fill(&mut [MaybeUninit::uninit()])? == 0, Value, "{CHANGED}");
        Ok(())
    }
}
