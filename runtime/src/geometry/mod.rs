//! Boxes of cells in up to four dimensions, and moving records between them.

mod box_tree;
mod region;
mod strided;

pub(crate) use box_tree::BoxTree;
pub(crate) use region::{Axes, MAX_AXES, Region};
pub(crate) use strided::Strided;
