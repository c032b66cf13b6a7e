//! Joining arrays into records, in the order in which `split` made them.
#![forbid(unsafe_code)]

use super::shape::{Shape, StoredField};
use super::split::TILE;
use crate::convert::{Fault, Outcome};
use crate::error::error;
use crate::layout::{Exclusive, H5MpiType, Places, Tag};
use crate::records::items::{Slots, refill_lists};
use crate::records::slice::RecordsMut;

/// Gives the items of the arrays.
pub(super) trait ItemSource {
    /// At most how many items are left, if that is known. A damaged length then takes no memory.
    fn most_items(&self) -> Option<u64> {
        None
    }

    /// Fills all the slots. A fault has the index of its slot.
    async fn get(&mut self, array: usize, slots: &mut Slots) -> Outcome;
}

pub(super) async fn join(records: RecordsMut<'_>, source: &mut impl ItemSource) -> Outcome {
    values(records.places(), 0, source).await
}

/// Joins any number of values from the arrays from number `array` on.
async fn values(
    places: Places<'_, Exclusive>,
    array: usize,
    source: &mut impl ItemSource,
) -> Outcome {
    if places.layout().has_fixed_size() {
        return source.get(array, &mut places.into()).await;
    }
    for (first, tile) in places.tiles(TILE) {
        let outcome = Box::pin(parts(tile, array, source)).await;
        outcome.map_err(|fault| fault.renumbered(|index| first + index))?;
    }
    Ok(())
}

async fn parts(
    mut places: Places<'_, Exclusive>,
    mut array: usize,
    source: &mut impl ItemSource,
) -> Outcome {
    match Shape::parts_of(places.layout()) {
        Shape::Fixed => unreachable!("it has no parts"),
        Shape::Struct(fields) => {
            for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                let outcome = values(places.field(index), arrays.start, source).await;
                outcome.map_err(|fault| fault.in_field(field.name()))?;
            }
            Ok(())
        }
        Shape::Array { len, .. } => {
            let count = places.len();
            let outcome = values(places.elements(), array, source).await;
            outcome.map_err(|fault| fault.in_lists(&vec![len as u64; count], false))
        }
        Shape::List { item, .. } => {
            let lens = numbers::<u64>(places.len(), array, source).await?;
            source.most_items().map_or(Ok(()), |most| check_lens(&lens, most))?;
            if item.is_plain_data() {
                let fill = async |slots: &mut Slots| source.get(array + 1, slots).await;
                return refill_lists(places, &lens, fill).await;
            }
            let outcome = values(places.resize(&lens)?, array + 1, source).await;
            outcome.map_err(|fault| fault.in_lists(&lens, false))
        }
        Shape::Union { variants, .. } => {
            let tags = numbers::<Tag>(places.len(), array, source).await?;
            let mut present = places.select(&tags)?;
            array += 1;
            for (variant, fields) in variants.iter().map(|variant| variant.fields()).enumerate() {
                for StoredField { index, field, arrays, .. } in Shape::stored(fields, &mut array) {
                    if present.has(variant) {
                        let outcome =
                            values(present.field(variant, index), arrays.start, source).await;
                        outcome.map_err(|fault| present.locate(fault, variant, field))?;
                    }
                }
            }
            Ok(())
        }
        Shape::Pointer(_) => values(places.pointees(), array, source).await,
        Shape::Converted(_) => {
            let mut incoming = places.incoming();
            values(incoming.places(), array, source).await?;
            places.convert(incoming)
        }
    }
}

fn check_lens(lens: &[u64], mut most_items: u64) -> Outcome {
    for (index, &len) in lens.iter().enumerate() {
        let damaged = || error!(Format, "its length is {len}, but the data ends before that");
        most_items = most_items.checked_sub(len).ok_or_else(|| Fault::of(index, damaged()))?;
    }
    Ok(())
}

/// The next `count` lengths or tags.
async fn numbers<T: H5MpiType + Copy + Default>(
    count: usize,
    array: usize,
    source: &mut impl ItemSource,
) -> Outcome<Vec<T>> {
    let mut numbers = vec![T::default(); count];
    source.get(array, &mut RecordsMut::of(&mut numbers).into()).await?;
    Ok(numbers)
}
