//! Sequences of any kind into the bounded kind.

use super::column::{Column, Places};
use super::text::{Fixed, text_at};
use super::{Class, Format, Order};
use super::{Fault, Outcome};
use crate::layout::Scalar;

/// The parts of `{len: u32, items: [T; capacity]}`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounded {
    len_offset: usize,
    order: Order,
    items_offset: usize,
    capacity: usize,
}

/// Where a sequence keeps its length and its items.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Container {
    Bounded(Bounded),
    /// HDF5's `hvl_t`.
    Variable,
    /// An array: always this many items.
    Full(usize),
    /// The bytes of a string, without its padding.
    Text(Option<Fixed>),
}

/// Converts the items that are in use, and zeroes the rest.
#[derive(Debug)]
pub(super) struct Resequence {
    pub(super) from: Container,
    pub(super) to: Bounded,
    pub(super) item_size: usize,
}

impl Container {
    /// How `format` holds a sequence, and the format of one item.
    pub(crate) fn of(format: &Format) -> Option<(Self, Format)> {
        match &format.class {
            &Class::Text(padding) => Some((Self::Text(Some((format.size, padding))), Format::BYTE)),
            Class::VarText => Some((Self::Text(None), Format::BYTE)),
            Class::VarSequence(item) => Some((Self::Variable, (**item).clone())),
            Class::Array { dims, element } => {
                Some((Self::Full(dims[0]), Format::array(&dims[1..], (**element).clone())))
            }
            _ if format.members().len() == 2 => {
                let (len, items) = (format.member("len")?, format.member("items")?);
                let Class::Scalar(Scalar::U32, order) = len.format.class else { return None };
                let (Self::Full(capacity), item) = Self::of(&items.format)? else { return None };
                let bounded =
                    Bounded { len_offset: len.offset, order, items_offset: items.offset, capacity };
                Some((Self::Bounded(bounded), item))
            }
            _ => None,
        }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Text(_))
    }

    /// Gives the zeroed array or bounded sequence in `place` a length, and gives its room for items.
    pub(crate) fn set_len(self, place: &mut [u8], len: usize) -> Result<&mut [u8], String> {
        match self {
            Self::Full(stored) if stored == len => Ok(place),
            Self::Bounded(Bounded { len_offset, order, items_offset, capacity })
                if len <= capacity =>
            {
                place[len_offset..][..4].copy_from_slice(&reorder(len as u32, order).to_ne_bytes());
                Ok(&mut place[items_offset..])
            }
            Self::Full(stored) | Self::Bounded(Bounded { capacity: stored, .. }) => {
                Err(format!("it has {len} items, but the stored type has room for {stored}"))
            }
            Self::Variable | Self::Text(_) => unreachable!("it has no items of its own"),
        }
    }

    /// The first item and the number of items.
    ///
    /// # Safety
    ///
    /// `place` must hold a sequence of this kind, whose pointer is live.
    pub(crate) unsafe fn items_at(self, place: *const u8) -> Result<(*const u8, usize), String> {
        // SAFETY: the place holds this container: a string, an `hvl_t`, which is a length and then a
        // pointer, or the struct that the offsets came from.
        unsafe {
            match self {
                Self::Full(len) => Ok((place, len)),
                Self::Text(fixed) => {
                    let text = text_at(place, fixed);
                    Ok((text.as_ptr(), text.len()))
                }
                Self::Variable => {
                    let [len, address] = place.cast::<[usize; 2]>().read_unaligned();
                    Ok((std::ptr::with_exposed_provenance(address), len))
                }
                Self::Bounded(Bounded { len_offset, order, items_offset, capacity }) => {
                    match reorder(place.add(len_offset).cast::<u32>().read_unaligned(), order)
                        as usize
                    {
                        len if len <= capacity => Ok((place.add(items_offset), len)),
                        len => Err(format!(
                            "the length is {len}, but only {capacity} items are stored"
                        )),
                    }
                }
            }
        }
    }
}

impl Resequence {
    pub(super) unsafe fn run(
        &self,
        column: Column,
        convert_items: impl Fn(*const u8, *mut u8, usize) -> Outcome,
    ) -> Outcome {
        let Bounded { len_offset, order, items_offset, capacity } = self.to;
        let item_size = self.item_size;
        for (row, from, to) in column.places() {
            // SAFETY: each place of the column holds a container of the source kind.
            let (items, len) =
                unsafe { self.from.items_at(from) }.map_err(|problem| Fault::new(row, problem))?;
            if len > capacity {
                return Err(Fault::past_capacity(row, len as u64, capacity));
            }
            // SAFETY: the source has `len` items and the destination room for `capacity`.
            unsafe {
                let slots = to.add(items_offset);
                let outcome = convert_items(items, slots, len);
                // After a fault some slots may hold no value, so none may count.
                let used = if outcome.is_ok() { len } else { 0 };
                to.add(len_offset).cast::<u32>().write_unaligned(reorder(used as u32, order));
                slots.add(used * item_size).write_bytes(0, (capacity - used) * item_size);
                if let Err(fault) = outcome {
                    let subscript = format!("[{}]", fault.row);
                    return Err(fault.inside(&subscript).renumbered(|_| row));
                }
            }
        }
        Ok(())
    }
}

fn reorder(len: u32, order: Order) -> u32 {
    if order == Order::NATIVE { len } else { len.swap_bytes() }
}
