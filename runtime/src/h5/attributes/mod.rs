//! Values of any type as attributes, in the forms that h5py gives them.
//!
//! Text is a variable-length string, a list is an axis, and `None` is an attribute with no value.
#![forbid(unsafe_code)]

pub(crate) mod read;
mod stored;
mod value;
pub(crate) mod write;

pub(crate) use value::AnyValue;
pub use value::AttributeValue;
