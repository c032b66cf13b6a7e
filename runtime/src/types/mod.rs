//! The field types that need no derive.

#[cfg(feature = "complex")]
mod complex;
mod containers;
mod converted;
mod fixed_str;
mod fixed_vec;
#[cfg(any(feature = "glam", feature = "nalgebra"))]
mod linear;
mod primitive;

pub use fixed_str::FixedStr;
pub use fixed_vec::FixedVec;
