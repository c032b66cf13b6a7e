//! The constant description of a type, which the rest of h5mpi reads.

mod description;
mod field;
mod message;
mod scalar;

pub use description::{Kind, Layout};
pub use field::{Field, Variant};
pub use scalar::Scalar;

pub(crate) use field::Maker;
pub(crate) use message::Message;

/// A type whose values h5mpi can send and store. Derive it.
///
/// # Safety
///
/// [`LAYOUT`](Self::LAYOUT) must be the truth about `Self`: every field that holds data is listed
/// with its real type and offset, and any valid values of those fields make a valid `Self`.
pub unsafe trait H5MpiType: Sized + 'static {
    /// The type's size, alignment and fields, as the compiler laid them out.
    const LAYOUT: &'static Layout;
}
