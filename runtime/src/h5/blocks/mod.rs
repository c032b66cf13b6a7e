//! Blocks in files: a group with an index, the cells and any metadata, all in the order of the ids.
//!
//! Each rank handles an even part of the index, and only entries travel between ranks. Cells and
//! metadata go straight between their blocks and the file.
#![forbid(unsafe_code)]

pub(crate) mod arrays;
mod index;
mod metadata;
mod order;
pub(crate) mod read;
pub(crate) mod write;

#[cfg(feature = "cli")]
pub(crate) use index::{CELLS, INDEX, METADATA, count_blocks};
