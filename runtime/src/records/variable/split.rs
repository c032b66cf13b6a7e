//! Splitting records into arrays.
//!
//! The walk is an `async` function so that a sink can suspend it at any depth when a buffer is
//! full. There is no executor: whoever has new room polls it again.
#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use super::shape::{Shape, StoredField};
use crate::convert::Outcome;
use crate::layout::{H5MpiType, Places, Shared, Tag};
use crate::records::items::Items;
use crate::records::slice::Records;
use crate::records::subset::Subset;
use crate::split::pieces;

/// The values in a tile. It decides the order of a stream, so it must be the same on all ranks.
pub(super) const TILE: usize = 256;

/// For each row of an array, whether it holds a value. The other rows are *fillers*, which keep the
/// arrays inside an option as long as its tags. With no mask, there are no fillers.
pub(crate) type Mask<'a> = Option<&'a [bool]>;

/// Takes the items of the arrays. Each array gets its items in order.
pub(crate) trait ItemSink {
    /// The variant that a filler has in this array of tags, or `None` if the sink wants no fillers.
    fn filler_tag(&self, _array: usize) -> Option<Tag> {
        None
    }

    /// Whether any of these arrays matters. The walk leaves out parts that have none that does.
    fn wants(&self, _: Range<usize>) -> bool {
        true
    }

    /// A fault has the index of the item. Lengths and tags come with no mask, since their fillers
    /// are among the items.
    async fn put(&mut self, array: usize, items: Items, mask: Mask) -> Outcome;
}

/// Runs a walk until it ends or is suspended.
pub(crate) fn resume<F: Future + ?Sized>(walk: Pin<&mut F>) -> Poll<F::Output> {
    walk.poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs a walk that never suspends.
pub(crate) fn run_now<T>(walk: impl Future<Output = T>) -> T {
    let Poll::Ready(result) = resume(pin!(walk)) else { unreachable!("the walk never suspends") };
    result
}

/// Cuts the rows for `len` values into pieces of `most`, each with its values and its mask.
pub(crate) fn masked_pieces(
    len: usize,
    mask: Mask<'_>,
    most: usize,
) -> impl Iterator<Item = (Range<usize>, Mask<'_>)> {
    pieces(mask.map_or(len, <[bool]>::len), most).scan(0, move |done, rows| {
        let (first, mask) = (*done, mask.map(|mask| &mask[rows.clone()]));
        *done += mask.map_or(rows.len(), count_values);
        Some((first..*done, mask))
    })
}

fn count_values(mask: &[bool]) -> usize {
    mask.iter().filter(|&&has_value| has_value).count()
}

/// A fault has the position of its record.
pub(crate) async fn split(from: Subset<'_>, sink: &mut impl ItemSink) -> Outcome {
    for tile in pieces(from.len(), TILE) {
        let Subset { records, positions: picked } = from.slice(tile.clone());
        let places = picked.map_or(records.places(), |picked| records.places().picked(picked));
        let position = |index| picked.map_or(tile.start + index, |picked| picked[index] as usize);
        values(places, None, 0, sink).await.map_err(|fault| fault.renumbered(position))?;
    }
    Ok(())
}

/// Splits any number of values into the arrays from number `array` on.
async fn values(
    mut places: Places<'_, Shared>,
    mask: Mask<'_>,
    array: usize,
    sink: &mut impl ItemSink,
) -> Outcome {
    if places.layout().has_fixed_size() {
        return sink.put(array, places.into(), mask).await;
    }
    for (tile, mask) in masked_pieces(places.len(), mask, TILE) {
        let outcome = Box::pin(parts(places.take(tile.len()), mask, array, sink)).await;
        outcome.map_err(|fault| fault.renumbered(|index| tile.start + index))?;
    }
    Ok(())
}

async fn parts(
    mut places: Places<'_, Shared>,
    mask: Mask<'_>,
    mut array: usize,
    sink: &mut impl ItemSink,
) -> Outcome {
    match Shape::parts_of(places.layout()) {
        Shape::Fixed => unreachable!("it has no parts"),
        Shape::Struct(fields) => {
            for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                if sink.wants(arrays.clone()) {
                    let outcome = values(places.field(index), mask, arrays.start, sink).await;
                    outcome.map_err(|fault| fault.in_field(field.name()))?;
                }
            }
            Ok(())
        }
        Shape::Array { len, .. } => {
            let (count, repeat) = (places.len(), |&row| std::iter::repeat_n(row, len));
            let mask = mask.map(|mask| Vec::from_iter(mask.iter().flat_map(repeat)));
            let outcome = values(places.elements(), mask.as_deref(), array, sink).await;
            outcome.map_err(|fault| fault.in_lists(&vec![len as u64; count], false))
        }
        Shape::List { .. } => {
            let items = places.items();
            let lens = items.lens();
            numbers(&lens, 0, mask, array, sink).await?;
            if !sink.wants(array + 1..usize::MAX) {
                return Ok(());
            }
            values(items, None, array + 1, sink).await.map_err(|fault| fault.in_lists(&lens, false))
        }
        Shape::Union { variants, is_option } => {
            let (mut present, filler) = (places.variants(), sink.filler_tag(array));
            let tags = numbers(present.tags(), filler.unwrap_or(0), mask, array, sink).await?;
            // An option's value has a row for every tag, and an enum's variant only for its own.
            let (masked, mask) = match (filler, mask) {
                (Some(_), _) if is_option => {
                    (1, Some(Vec::from_iter(tags.iter().map(|&tag| tag == 1))))
                }
                (Some(filler), Some(mask)) => {
                    let rows = mask.iter().zip(&*tags).filter(|row| *row.1 == filler);
                    (filler.into(), Some(rows.map(|row| *row.0).collect()))
                }
                _ => (0, None),
            };
            array += 1;
            for (variant, fields) in variants.iter().map(|variant| variant.fields()).enumerate() {
                let mask = mask.as_deref().filter(|_| variant == masked);
                for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                    if (present.has(variant) || mask.is_some()) && sink.wants(arrays.clone()) {
                        let outcome =
                            values(present.field(variant, index), mask, arrays.start, sink).await;
                        outcome.map_err(|fault| present.locate(fault, variant, field))?;
                    }
                }
            }
            Ok(())
        }
        Shape::Pointer(_) => values(places.pointees(), mask, array, sink).await,
        Shape::Converted(_) => values(places.outgoing()?.places(), mask, array, sink).await,
    }
}

/// Puts lengths or tags, with `filler` where the mask has no value, and returns what it put.
async fn numbers<'a, T: H5MpiType + Copy>(
    numbers: &'a [T],
    filler: T,
    mask: Mask<'_>,
    array: usize,
    sink: &mut impl ItemSink,
) -> Outcome<Cow<'a, [T]>> {
    let mut rest = numbers.iter();
    let row = |&has_value: &bool| *has_value.then(|| rest.next()).flatten().unwrap_or(&filler);
    let rows = mask.map_or(Cow::Borrowed(numbers), |mask| mask.iter().map(row).collect());
    let index = |row| mask.map_or(row, |mask| count_values(&mask[..row]));
    let outcome = sink.put(array, Records::of(&rows).into(), None).await;
    outcome.map(|()| rows).map_err(|fault| fault.renumbered(index))
}
