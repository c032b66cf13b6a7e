//! Records of variable size, split into flat arrays of fixed-size records and joined again.
//!
//! As in Arrow, a type is a tree of arrays. Each largest part of a fixed size is one array. A list or
//! a text is an array of lengths and the arrays of its items. An option or an enum is an array of
//! tags and the arrays of each variant's fields.
//!
//! The work goes depth first through a tile of values at a time, so memory does not grow with the
//! data, and no code is compiled for a type but the few functions in its layout. Joining always
//! overwrites whole records, which stay valid wherever it stops.
//!
//! ```text
//! shape     the tree of arrays
//! places    the addresses of a tile of values, and safe steps from them to their parts
//! items     the items of a tile of lists
//! split     hands each array's items to a sink
//! join      takes them from a source
//! stream    all arrays as one stream of bytes, for messages
//! ```

mod fault;
mod items;
#[cfg(feature = "mpi")]
mod join;
mod places;
mod shape;
mod split;
#[cfg(feature = "mpi")]
mod stream;
#[cfg(all(test, feature = "mpi"))]
mod tests;

pub(crate) use fault::{Fault, Outcome};
pub(crate) use items::{Items, Slots};
pub(crate) use places::{Exclusive, Places, resize};
pub(crate) use shape::{Shape, Tag};
pub(crate) use split::{Outgoing, Sink, split_now};
#[cfg(feature = "mpi")]
pub(crate) use stream::{Codec, Decoder, Encoder};
