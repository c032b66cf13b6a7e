//! Grids in files. A grid is a table of its global shape, of which each rank moves a box.
#![forbid(unsafe_code)]

pub(crate) mod axes;
mod chunks;
mod nested;
pub(crate) mod read;
pub(crate) mod series;
pub(crate) mod source;
pub(crate) mod write;

pub use nested::NestedView;
pub use source::GridSource;
