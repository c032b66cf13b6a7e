//! What a type found in a file is made of.

mod cache;
mod parse;
mod stored;

pub(crate) use stored::{Schema, Values};
