//! Splitting records into arrays.
//!
//! The walk is an `async` function so that a sink can suspend it at any depth when a buffer is
//! full. There is no executor: whoever has new room polls it again.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::fault::Outcome;
use super::items::{Items, Runs};
use super::places::{Filler, Places, Shared, layout_of};
use super::shape::Shape;
use crate::error::Result;
use crate::layout::Layout;
use crate::records::slice::Records;
use crate::split::pieces;

/// The values in a tile. It fixes the order of a stream, so it depends on nothing.
pub(super) const TILE: usize = 256;

/// Takes the items of the arrays. Each array gets its items in order.
pub(crate) trait Sink {
    /// Whether an option's arrays have an item for `None` too, which is a placeholder.
    fn fills_options(&self) -> bool;

    /// Whether any of these arrays matters. The walk leaves out parts that have none that does.
    fn wants(&self, _: Range<usize>) -> bool {
        true
    }

    /// A fault has the index of the item.
    async fn put(&mut self, array: usize, items: &mut impl Items) -> Outcome;
}

/// Records to split: all of a slice, or some that are picked by position.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    records: Records<'a>,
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

    pub(super) fn layout(&self) -> &'static Layout {
        layout_of(self.records.element())
    }

    fn position(&self, index: usize) -> usize {
        self.positions.map_or(index, |positions| positions[index] as usize)
    }
}

/// Splits records for a sink that never suspends. Errors count positions from `first_row`.
pub(crate) fn split_now(records: Outgoing, first_row: usize, sink: &mut impl Sink) -> Result<()> {
    match pin!(split(records, first_row, sink)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the sink never suspends"),
    }
}

pub(super) async fn split(
    records: Outgoing<'_>,
    first_row: usize,
    sink: &mut impl Sink,
) -> Result<()> {
    for tile in pieces(records.len(), TILE) {
        let places =
            Places::among(records.records, tile.clone().map(|index| records.position(index)));
        values(places, 0, sink).await.map_err(|fault| {
            fault.renumbered(|index| records.position(tile.start + index)).into_error(first_row)
        })?;
    }
    Ok(())
}

/// Splits a tile of values into the arrays from number `array` on.
async fn values(places: Places<'_, Shared>, array: usize, sink: &mut impl Sink) -> Outcome {
    match Shape::of(places.layout()) {
        Shape::Fixed => sink.put(array, &mut places.leaves()).await,
        shape => Box::pin(parts(shape, places, array, sink)).await,
    }
}

async fn parts(
    shape: Shape,
    mut places: Places<'_, Shared>,
    mut array: usize,
    sink: &mut impl Sink,
) -> Outcome {
    match shape {
        Shape::Fixed => unreachable!("it has no parts"),
        Shape::Struct(fields) => {
            for (index, field, layout) in Shape::stored(fields) {
                let end = array + Shape::count_arrays(layout);
                if sink.wants(array..end) {
                    let outcome = values(places.field(index), array, sink).await;
                    outcome.map_err(|fault| fault.in_field(field.name()))?;
                }
                array = end;
            }
            Ok(())
        }
        Shape::Array { .. } => items(places.elements(), array, sink).await,
        Shape::List { item, .. } => {
            let runs = places.items();
            let lens = Vec::from_iter(runs.lens().map(|len| len as u64));
            sink.put(array, &mut Records::of(&lens)).await?;
            let arrays = array + 1..array + 1 + Shape::count_arrays(item);
            if sink.wants(arrays) { items(runs, array + 1, sink).await } else { Ok(()) }
        }
        Shape::Union { variants, is_option } => {
            let filler = (is_option && sink.fills_options()).then(|| Filler::new(places.layout()));
            let mut present = places.variants();
            sink.put(array, &mut Records::of(present.tags())).await?;
            array += 1;
            let mut filled;
            if let Some(filler) = &filler {
                filled = places.or(filler);
                present = filled.variants();
            }
            for (variant, fields) in variants.iter().map(|variant| variant.fields()).enumerate() {
                for (index, _, layout) in Shape::stored(fields) {
                    let end = array + Shape::count_arrays(layout);
                    if sink.wants(array..end)
                        && let Some(field) = present.field(variant, index)
                    {
                        let outcome = values(field, array, sink).await;
                        outcome.map_err(|fault| present.locate(fault, variant, index))?;
                    }
                    array = end;
                }
            }
            Ok(())
        }
        Shape::Pointer(_) => values(places.pointees(), array, sink).await,
        Shape::Converted(_) => values(places.converted()?.places(), array, sink).await,
    }
}

async fn items(mut runs: Runs<'_, Shared>, array: usize, sink: &mut impl Sink) -> Outcome {
    if runs.layout().has_fixed_size() {
        let outcome = sink.put(array, &mut runs).await;
        return outcome.map_err(|fault| fault.in_lists(0, runs.lens(), false));
    }
    loop {
        let first = runs.taken();
        let Some(tile) = runs.next_tile(TILE) else { return Ok(()) };
        values(tile, array, sink)
            .await
            .map_err(|fault| fault.in_lists(first, runs.lens(), false))?;
    }
}
