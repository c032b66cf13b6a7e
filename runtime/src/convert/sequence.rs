//! Sequences of any kind into the bounded kind.

use super::column::{Column, Fault, Outcome};
use super::text::{Fixed, text_at};
use super::{Class, Format, Order, Plan};
use crate::layout::Scalar;

/// The parts of `{len: u32, items: [T; capacity]}`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounded {
    len_offset: usize,
    order: Order,
    items_offset: usize,
    capacity: usize,
}

/// Where a sequence keeps its length and its items.
#[derive(Clone, Copy, Debug)]
pub(super) enum Container {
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
    pub(super) item: Plan,
}

impl Container {
    /// How `format` holds a sequence, and the format of one item.
    pub(super) fn of(format: &Format) -> Option<(Self, Format)> {
        let byte = Format { size: 1, class: Class::Scalar(Scalar::U8, Order::NATIVE) };
        match &format.class {
            &Class::Text(padding) => Some((Self::Text(Some((format.size, padding))), byte)),
            Class::VarText => Some((Self::Text(None), byte)),
            Class::VarSequence(item) => Some((Self::Variable, (**item).clone())),
            Class::Array { dims, element } => {
                let item = match &dims[1..] {
                    [] => (**element).clone(),
                    inner => Format::array(inner, (**element).clone()),
                };
                Some((Self::Full(dims[0]), item))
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

    pub(super) unsafe fn items_at(self, place: *const u8) -> Result<(*const u8, usize), String> {
        match self {
            Self::Full(len) => Ok((place, len)),
            Self::Text(fixed) => {
                // SAFETY: the caller vouches for the string.
                let text = unsafe { text_at(place, fixed) };
                Ok((text.as_ptr(), text.len()))
            }
            // SAFETY: the caller vouches for an `hvl_t`, which is a length and then a pointer.
            Self::Variable => Ok(unsafe {
                let items = place.add(size_of::<usize>()).cast::<*const u8>().read_unaligned();
                (items, place.cast::<usize>().read_unaligned())
            }),
            Self::Bounded(Bounded { len_offset, order, items_offset, capacity }) => {
                // SAFETY: the caller vouches for the struct that these offsets came from.
                let len = unsafe { place.add(len_offset).cast::<u32>().read_unaligned() };
                match reorder(len, order) as usize {
                    len if len <= capacity => Ok((place.wrapping_add(items_offset), len)),
                    len => {
                        Err(format!("the length is {len}, but only {capacity} items are stored"))
                    }
                }
            }
        }
    }
}

impl Resequence {
    pub(super) unsafe fn run(&self, column: Column) -> Outcome {
        let Bounded { len_offset, order, items_offset, capacity } = self.to;
        let item_size = self.item.target_size();
        for (row, from, to) in column.places() {
            // SAFETY: the caller vouches for the place.
            let (items, len) =
                unsafe { self.from.items_at(from) }.map_err(|problem| Fault::new(row, problem))?;
            if len > capacity {
                let problem =
                    format!("{len} items do not fit in {capacity}: they need FixedVec<_, {len}>");
                return Err(Fault::new(row, problem));
            }
            // SAFETY: the source has `len` items and the destination room for `capacity`.
            unsafe {
                let slots = to.add(items_offset);
                let outcome = self.item.run(items, slots, len);
                // After a fault some slots may hold no value, so none may count.
                let used = if outcome.is_ok() { len } else { 0 };
                to.add(len_offset).cast::<u32>().write_unaligned(reorder(used as u32, order));
                slots.add(used * item_size).write_bytes(0, (capacity - used) * item_size);
                outcome.map_err(|fault| {
                    let index = format!("[{}]", fault.row);
                    fault.inside(row, &index)
                })?;
            }
        }
        Ok(())
    }
}

fn reorder(len: u32, order: Order) -> u32 {
    if order == Order::NATIVE { len } else { len.swap_bytes() }
}
