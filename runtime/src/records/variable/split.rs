//! Splitting records into arrays.
//!
//! The walk is an `async` function so that a sink can suspend it at any depth when a buffer is
//! full. There is no executor: whoever has new room polls it again.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::shape::{Shape, StoredField};
use crate::convert::Outcome;
use crate::layout::{Places, Shared};
use crate::records::items::Items;
use crate::records::slice::Records;
use crate::split::pieces;

/// The values in a tile. It fixes the order of a stream, so it depends on nothing.
pub(super) const TILE: usize = 256;

/// Takes the items of the arrays. Each array gets its items in order.
pub(super) trait Sink {
    /// Whether an option's arrays have an item for `None` too, which is a placeholder.
    fn fills_options(&self) -> bool;

    /// Whether any of these arrays matters. The walk leaves out parts that have none that does.
    fn wants(&self, _: Range<usize>) -> bool {
        true
    }

    /// A fault has the index of the item.
    async fn put(&mut self, array: usize, items: Items) -> Outcome;
}

/// Records to split: all of a slice, or some that are picked by position.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    pub(super) records: Records<'a>,
    positions: Option<&'a [u32]>,
}

impl<'a> Outgoing<'a> {
    pub(crate) fn all(records: Records<'a>) -> Self {
        Self { records, positions: None }
    }

    pub(crate) fn picked(records: Records<'a>, positions: &'a [u32]) -> Self {
        Self { records, positions: Some(positions) }
    }

    pub(crate) fn len(&self) -> usize {
        self.positions.map_or(self.records.len(), <[u32]>::len)
    }
}

/// Runs a walk that never suspends.
pub(crate) fn run_now<T>(walk: impl Future<Output = T>) -> T {
    match pin!(walk).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the walk never suspends"),
    }
}

/// A fault has the position of its record.
pub(super) async fn split(from: Outgoing<'_>, sink: &mut impl Sink) -> Outcome {
    for tile in pieces(from.len(), TILE) {
        let (places, picked) = match from.positions.map(|positions| &positions[tile.clone()]) {
            Some(picked) => (from.records.places().picked(picked), Some(picked)),
            None => (from.records.slice(tile.clone()).places(), None),
        };
        let position = |index| picked.map_or(tile.start + index, |picked| picked[index] as usize);
        values(places, 0, sink).await.map_err(|fault| fault.renumbered(position))?;
    }
    Ok(())
}

/// Splits any number of values into the arrays from number `array` on.
async fn values(places: Places<'_, Shared>, array: usize, sink: &mut impl Sink) -> Outcome {
    if places.layout().has_fixed_size() {
        return sink.put(array, places.into()).await;
    }
    for (first, tile) in places.tiles(TILE) {
        let outcome = Box::pin(parts(tile, array, sink)).await;
        outcome.map_err(|fault| fault.renumbered(|index| first + index))?;
    }
    Ok(())
}

async fn parts(mut places: Places<'_, Shared>, mut array: usize, sink: &mut impl Sink) -> Outcome {
    match Shape::parts_of(places.layout()) {
        Shape::Fixed => unreachable!("it has no parts"),
        Shape::Struct(fields) => {
            for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                if sink.wants(arrays.clone()) {
                    let outcome = values(places.field(index), arrays.start, sink).await;
                    outcome.map_err(|fault| fault.in_field(field.name()))?;
                }
            }
            Ok(())
        }
        shape @ (Shape::Array { .. } | Shape::List { .. }) => {
            let items = places.items();
            let lens = items.lens();
            if let Shape::List { .. } = shape {
                sink.put(array, Records::of(&lens).into()).await?;
                array += 1;
            }
            if !sink.wants(array..usize::MAX) {
                return Ok(());
            }
            values(items, array, sink).await.map_err(|fault| fault.in_lists(&lens, false))
        }
        Shape::Union { variants, is_option } => {
            let (mut present, mut filled) = (places.reborrow().variants(), None);
            sink.put(array, Records::of(present.tags()).into()).await?;
            array += 1;
            if is_option && sink.fills_options() {
                present = filled.insert(places.without_none()).places().variants();
            }
            for (variant, fields) in variants.iter().map(|variant| variant.fields()).enumerate() {
                for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                    if present.has(variant) && sink.wants(arrays.clone()) {
                        let outcome =
                            values(present.field(variant, index), arrays.start, sink).await;
                        outcome.map_err(|fault| present.locate(fault, variant, field))?;
                    }
                }
            }
            Ok(())
        }
        Shape::Pointer(_) => values(places.pointees(), array, sink).await,
        Shape::Converted(_) => values(places.outgoing()?.places(), array, sink).await,
    }
}
