//! HDF5: datatypes, schemas, files and tables.

pub(crate) mod bridge;
pub(crate) mod call;
pub(crate) mod datatype;
mod nesting;
mod schema;

mod append;
mod attribute;
mod collective;
mod column;
mod contents;
mod disk;
pub(crate) mod file;
pub(crate) mod handle;
#[cfg(feature = "cli")]
pub(crate) mod inspect;
pub(crate) mod names;
pub(crate) mod options;
pub(crate) mod read;
mod reader;
pub(crate) mod selection;
mod shelter;
mod sources;
pub(crate) mod storage;
mod superblock;
pub(crate) mod table;
pub(crate) mod team;
mod transfer;
mod write;
