//! Blocks in files: a group with an index, the cells and any metadata, all in the order of the ids.
//!
//! Each rank looks after an even part of the index, and only entries travel between ranks. Cells and
//! metadata go straight between their blocks and the file.

mod index;
mod pieces;
mod post;
mod read;
mod write;

/// The attribute of the group that holds the version of the format.
const VERSION_ATTRIBUTE: &str = "h5mpi_blocks";
const VERSION: u32 = 1;

const INDEX: &str = "index";
const CELLS: &str = "cells";
const METADATA: &str = "metadata";
