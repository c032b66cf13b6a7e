//! The one engine that moves records between two layouts.
//!
//! A [`Format`] says how records lie in some bytes: in memory, in a message or in a file. Matching
//! two formats by name gives a [`Plan`], a short list of steps. A plan takes a cache-sized tile of
//! records at a time and runs each step down the tile as one tight loop, so the cost of
//! interpreting it is spread over the tile and nothing is compiled per type.

mod cast;
mod column;
mod combine;
#[cfg(feature = "hdf5")]
mod flatten;
mod format;
mod labels;
mod leaves;
mod matching;
mod memory;
mod mismatch;
mod non_native;
mod number;
mod order;
mod plan;
mod row_copy;
mod rules;
mod scattered;
mod sequence;
#[cfg(test)]
pub(crate) mod tests;
mod text;

pub(crate) use column::copy_runs;
pub use combine::Operation;
pub(crate) use format::{Class, Format, Label, Member, Role, TextPadding};
pub(crate) use matching::Matcher;
pub(crate) use memory::{Buffer, allocate};
pub(crate) use mismatch::{list, nearest};
#[cfg(feature = "hdf5")]
pub(crate) use non_native::{Encoding, NonNativeNumber};
pub(crate) use number::Wide;
pub(crate) use order::Order;
pub(crate) use plan::Plan;
pub(crate) use scattered::{Scattered, TILE_ROWS};
pub(crate) use sequence::Container;
pub(crate) use text::{fit_text, unpadded};

pub(crate) use crate::layout::{Fault, Outcome};
