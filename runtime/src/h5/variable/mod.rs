//! Tables of records of variable size.
//!
//! They are stored as groups of columns with Arrow's offsets, whose leaves are ordinary tables. They
//! are also read from, and by one process written to, HDF5's own variable-length types.
//!
//! ```text
//! groups     the marked groups of the format
//! outline    opens them with no record type
//! describe   tells the command what they hold
//! matching   pairs what is stored with a type, which gives a tree of steps
//! read       runs those steps
//! arrays     creates or opens the table of each array of a type, to write it
//! write      writes and appends columns, from all ranks
//! inline     writes and appends rows of HDF5's own variable-length types
//! ```
#![forbid(unsafe_code)]

mod arrays;
#[cfg(feature = "cli")]
mod describe;
pub(crate) mod groups;
mod inline;
mod matching;
mod outline;
mod read;
mod write;

pub(crate) use matching::VariableReader;
pub(crate) use outline::Outline;
#[cfg(feature = "cli")]
pub(crate) use outline::read_numbers;
pub(crate) use write::{append, write_new};
