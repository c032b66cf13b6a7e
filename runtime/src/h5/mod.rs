//! HDF5: datatypes, files, and the tables, grids and blocks in them.

pub(crate) mod attributes;
pub(crate) mod blocks;
pub(crate) mod file;
pub(crate) mod filters;
pub(crate) mod grid;
pub(crate) mod handle;
#[cfg(feature = "cli")]
pub(crate) mod inspect;
#[cfg(feature = "cli")]
pub(crate) mod listing;
mod reader;
pub(crate) mod sys;
pub(crate) mod table;
pub(crate) mod types;
pub(crate) mod variable;
pub(crate) mod vtk;
