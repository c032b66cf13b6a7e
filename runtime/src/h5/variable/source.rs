//! The rows of one table, made by a walk over the records that visits only its array.
//!
//! The walk packs rows into a small queue, and is suspended until the table has taken them.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::Write;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use super::outputs::{Content, Output};
use super::shares::ItemShare;
use crate::convert::{Class, Container, Format, Order, Outcome};
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::Tag;
use crate::records::variable::{ItemSink, Mask, masked_pieces, resume, split};
use crate::records::{BATCH_BYTES, Conversion, Items, Records, RecordsMut, Scratch};
use crate::staging::{Selection, Source};

const CHANGED: &str =
    "the records changed while they were written: `to_stored` must give the same value each time";

/// Writes this rank's share of one array after the first `old_len` rows of its table. Errors count
/// records from `first_row`. Collective.
pub(super) fn write_array(
    handle: &Handle,
    (table, old_len): (&Table, usize),
    Output { array, content, conversion }: &Output,
    (records, first_row): (Records, usize),
    shares: &[ItemShare],
) -> Result<()> {
    let (ItemShare { rows, below, .. }, queue) =
        (&shares[*array], Rc::<RefCell<Vec<u8>>>::default());
    let stored = match content {
        Content::Items => &[][..],
        Content::Offsets { values } => &[Some(*values)],
        Content::Index { values, .. } => values,
    };
    let counts = stored.iter().zip(below).map(|(stored, below)| Some(((*stored)? + below) as i64));
    let mut packer = Packer {
        array: *array,
        content,
        conversion,
        shares,
        format: table.format(),
        counts: counts.collect(),
        queue: queue.clone(),
        scratch: Scratch::default(),
    };
    // A new table of offsets begins with a zero, which the first rank writes as an empty list.
    let has_zero = old_len == 0 && matches!(content, Content::Offsets { .. });
    let (start, writes_zero) =
        (old_len + usize::from(has_zero), has_zero && handle.ranks().rank() == 0);
    let rows = start + rows.start - usize::from(writes_zero)..start + rows.end;
    let walk = Box::pin(async move {
        if writes_zero {
            packer.put(*array, Records::of(&[0_u64]).into(), None).await?;
        }
        let outcome = split(records.into(), &mut packer).await;
        outcome.map_err(|fault| fault.renumbered(|row| first_row + row))
    });
    let mut source = Rows { walk: Some(walk), queue, taken: 0 };
    table.write(handle, &Selection::ranges([rows]), &mut source)?;
    handle.ranks().all_ok(source.finish())
}

/// The end of the queue that the table takes rows from.
struct Rows<'a> {
    walk: Option<Pin<Box<dyn Future<Output = Outcome> + 'a>>>,
    queue: Rc<RefCell<Vec<u8>>>,
    /// The bytes of the queue that the table has.
    taken: usize,
}

impl Rows<'_> {
    /// Whether any rows are left. It resumes the walk if the queue has none.
    fn has_more(&mut self) -> Result<bool> {
        if self.taken == self.queue.borrow().len()
            && let Some(mut walk) = self.walk.take()
        {
            self.queue.borrow_mut().clear();
            self.taken = 0;
            match resume(walk.as_mut()) {
                Poll::Ready(outcome) => outcome.map_err(|fault| fault.at_row(0))?,
                Poll::Pending => self.walk = Some(walk),
            }
        }
        Ok(self.taken < self.queue.borrow().len())
    }

    fn finish(mut self) -> Result<()> {
        ensure!(!self.has_more()?, Value, "{CHANGED}");
        Ok(())
    }
}

impl Source for Rows<'_> {
    fn pack(&mut self, _: Range<usize>, rows: RecordsMut) -> Result<()> {
        let mut room = rows.into_bytes();
        while !room.is_empty() {
            ensure!(self.has_more()?, Value, "{CHANGED}");
            self.taken += room.write(&self.queue.borrow()[self.taken..])?;
        }
        Ok(())
    }
}

/// The end of the queue that the walk adds rows to.
struct Packer<'a> {
    array: usize,
    content: &'a Content,
    conversion: &'a Conversion,
    shares: &'a [ItemShare],
    format: &'a Format,
    /// The last offset, or the next index of each variant that has data.
    counts: Vec<Option<i64>>,
    queue: Rc<RefCell<Vec<u8>>>,
    scratch: Scratch,
}

impl ItemSink for Packer<'_> {
    fn filler_tag(&self, array: usize) -> Option<Tag> {
        Some(self.shares[array].filler_tag)
    }

    fn wants(&self, arrays: Range<usize>) -> bool {
        arrays.contains(&self.array)
    }

    async fn put(&mut self, array: usize, mut items: Items<'_>, mask: Mask<'_>) -> Outcome {
        if array != self.array {
            return Ok(());
        }
        let most = BATCH_BYTES.div_ceil(self.format.size.max(items.element().size()));
        for (batch, mask) in masked_pieces(items.len(), mask, most) {
            let outcome = self.add(items.take(batch.len()), mask);
            outcome.map_err(|fault| fault.renumbered(|index| batch.start + index))?;
            let has_room = || self.queue.borrow().len() < BATCH_BYTES;
            poll_fn(|_| if has_room() { Poll::Ready(()) } else { Poll::Pending }).await;
        }
        Ok(())
    }
}

impl Packer<'_> {
    fn add(&mut self, items: Items, mask: Mask) -> Outcome {
        let mut add = |counter: usize, more: i64| {
            let count = self.counts[counter].as_mut()?;
            *count += more;
            Some(*count)
        };
        let numbers: Vec<i64>;
        let items = match self.content {
            Content::Items => items,
            Content::Offsets { .. } => {
                let offset = |len: u64| add(0, len as i64);
                numbers = items.into_vec().into_iter().filter_map(offset).collect();
                Records::of(&numbers).into()
            }
            Content::Index { .. } => {
                let index = |tag: Tag| add(tag.into(), 1).map_or(0, |count| count - 1);
                numbers = items.into_vec().into_iter().map(index).collect();
                Records::of(&numbers).into()
            }
        };
        let (mut queue, size) = (self.queue.borrow_mut(), self.format.size);
        let start = queue.len();
        items.pack_onto(self.conversion, &mut queue, &mut self.scratch)?;
        if let Some(mask) = mask {
            let (packed, mut filler) = (queue.split_off(start), vec![0; size]);
            name_enums(self.format, &mut filler);
            let mut packed = packed.chunks(size);
            for has_value in mask {
                queue.extend(has_value.then(|| packed.next()).flatten().unwrap_or(&filler));
            }
        }
        Ok(())
    }
}

/// Gives each enum in a zeroed row its first variant, since zero may have no name.
fn name_enums(format: &Format, row: &mut [u8]) {
    match &format.class {
        Class::Enum { order, labels, .. } => {
            let value = labels.first().map_or(0, |label| label.value);
            row.copy_from_slice(&value.to_le_bytes()[..format.size]);
            if *order == Order::Big {
                row.reverse();
            }
        }
        Class::Array { element, .. } => {
            row.chunks_mut(element.size).for_each(|row| name_enums(element, row));
        }
        // The unused items of a `FixedVec` are zero.
        _ if matches!(Container::of(format), Some((Container::Bounded(_), _))) => {}
        _ => format.members().iter().for_each(|member| {
            name_enums(&member.format, &mut row[member.offset..][..member.format.size]);
        }),
    }
}
