//! Tables: arrays of rows, stored as one dataset or as a group of columns.
#![forbid(unsafe_code)]

pub(crate) mod append;
pub(crate) mod attribute;
mod calls;
pub(crate) mod column;
pub(crate) mod contents;
pub(crate) mod create;
mod grow;
pub(crate) mod names;
mod open;
mod sources;
pub(crate) mod storage;
mod stored;
pub(crate) mod text;
mod transfer;
pub(crate) mod units;
pub(crate) mod write;

pub(crate) use stored::{DIMENSIONS_ATTRIBUTE, TIME, Table, VALUES};
