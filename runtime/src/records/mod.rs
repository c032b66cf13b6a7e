//! Records whose type is erased, but whose layout, length and lifetime are kept.
//!
//! Public calls wrap the caller's slices and grids in these types, and inner code passes them on.
//! A [`Conversion`] checks that both sides hold what it was made for, so running it is safe.

mod bytes;
mod cells;
mod conversion;
mod destination;
mod element;
mod items;
mod slice;
mod subset;
mod transfer;
#[cfg(feature = "hdf5")]
mod value;
pub(crate) mod variable;

pub(crate) use bytes::{Loaded, Scratch};
pub(crate) use cells::{Cells, CellsMut};
pub(crate) use conversion::{BATCH_BYTES, Conversion};
pub(crate) use destination::{Destination, NewVec, fill_vec, new_vec};
pub(crate) use element::{Element, Projection};
pub(crate) use items::{Items, Sequence, Slots, extract_column, refill_lists};
pub(crate) use slice::{Records, RecordsMut};
pub(crate) use subset::Subset;
pub(crate) use transfer::{OPERATIONS, Transfer, Transfers, chosen_fields};
#[cfg(feature = "hdf5")]
pub(crate) use value::{Content, Value, Values};
