//! Joining arrays into records, in the order in which `split` made them.
#![forbid(unsafe_code)]

use super::fault::Outcome;
use super::items::{Runs, Slots};
use super::places::{Exclusive, Places};
use super::shape::{Shape, Tag};
use super::split::TILE;
use crate::error::Result;
use crate::records::slice::RecordsMut;
use crate::split::pieces;

/// Gives the items of the arrays.
pub(super) trait Source {
    async fn get(&mut self, array: usize, slots: &mut impl Slots) -> Outcome;

    /// For lengths and tags, which are the same in every layout.
    async fn numbers<T: bytemuck::Pod>(&mut self, count: usize) -> Vec<T>;
}

pub(super) async fn join(mut records: RecordsMut<'_>, source: &mut impl Source) -> Result<()> {
    for tile in pieces(records.len(), TILE) {
        let places = Places::of(records.slice(tile.clone()));
        values(places, 0, source).await.map_err(|fault| fault.into_error(tile.start))?;
    }
    Ok(())
}

async fn values(places: Places<'_, Exclusive>, array: usize, source: &mut impl Source) -> Outcome {
    match Shape::of(places.layout()) {
        Shape::Fixed => source.get(array, &mut places.leaves()).await,
        shape => Box::pin(parts(shape, places, array, source)).await,
    }
}

async fn parts(
    shape: Shape,
    mut places: Places<'_, Exclusive>,
    mut array: usize,
    source: &mut impl Source,
) -> Outcome {
    match shape {
        Shape::Fixed => unreachable!("it has no parts"),
        Shape::Struct(fields) => {
            for (index, field, layout) in Shape::stored(fields) {
                let outcome = values(places.field(index), array, source).await;
                outcome.map_err(|fault| fault.in_field(field.name()))?;
                array += Shape::count_arrays(layout);
            }
            Ok(())
        }
        Shape::Array { .. } => items(places.elements(), array, source).await,
        Shape::List { item, is_text } => {
            let lens = source.numbers::<u64>(places.len()).await;
            if item.has_skipped() {
                items(places.resize_lists(&lens)?, array + 1, source).await
            } else {
                let outcome = source.get(array + 1, &mut places.refill_lists(&lens)?).await;
                outcome.map_err(|fault| {
                    fault.in_lists(0, lens.iter().map(|&len| len as usize), is_text)
                })
            }
        }
        Shape::Union { variants, .. } => {
            places.select(&source.numbers::<Tag>(places.len()).await)?;
            array += 1;
            let mut present = places.variants();
            for (variant, fields) in variants.iter().map(|variant| variant.fields()).enumerate() {
                for (index, _, layout) in Shape::stored(fields) {
                    if let Some(field) = present.field(variant, index) {
                        let outcome = values(field, array, source).await;
                        outcome.map_err(|fault| present.locate(fault, variant, index))?;
                    }
                    array += Shape::count_arrays(layout);
                }
            }
            Ok(())
        }
        Shape::Pointer(_) => values(places.pointees(), array, source).await,
        Shape::Converted(_) => {
            let mut incoming = places.incoming();
            values(incoming.places(), array, source).await?;
            incoming.finish()
        }
    }
}

async fn items(mut runs: Runs<'_, Exclusive>, array: usize, source: &mut impl Source) -> Outcome {
    loop {
        let first = runs.taken();
        let Some(tile) = runs.next_tile(TILE) else { return Ok(()) };
        values(tile, array, source)
            .await
            .map_err(|fault| fault.in_lists(first, runs.lens(), false))?;
    }
}
