//! Tables of records of variable size.
//!
//! They are stored as groups of columns with Arrow's offsets, whose leaves are ordinary tables. They
//! are also read from, and by one process written to, HDF5's own variable-length types.
//!
//! ```text
//! groups     the marked groups of the format
//! outline    opens them with no record type
//! describe   tells the command what they hold
//! steps      the tree of steps that pairs what is stored with a type
//! sides      the two sides of such a pair
//! planner    makes the steps, for a read or a write
//! read       runs those of a read
//! outputs    creates or opens the table of each array of a type, to write it
//! shares     counts the items of each array, on all ranks
//! source     makes and writes the rows of one array
//! write      writes and appends columns, from all ranks
//! image      makes rows with pointers, for HDF5's own variable-length types
//! inline     writes and appends such rows
//! ```
#![deny(unsafe_code)]

#[cfg(feature = "cli")]
mod describe;
pub(crate) mod groups;
#[expect(unsafe_code)]
mod image;
mod inline;
mod outline;
mod outputs;
mod planner;
mod read;
mod shares;
mod sides;
mod source;
mod steps;
mod write;

pub(crate) use image::{Image, ImageBuilder};
pub(crate) use outline::Outline;
#[cfg(feature = "cli")]
pub(crate) use outline::read_numbers;
pub(crate) use planner::{Direction, plan_table, plan_value};
pub(crate) use steps::Step;
pub(crate) use write::{append, write_new};
