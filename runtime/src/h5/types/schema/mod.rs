//! What a type found in a file is made of.

mod cache;
mod stored;
mod survey;

pub(crate) use stored::{Schema, Values};
