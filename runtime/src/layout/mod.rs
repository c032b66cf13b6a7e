//! The constant description of a type, which the rest of h5mpi reads.

mod assert;
mod bridge;
mod build;
mod compare;
mod description;
mod fault;
mod field;
mod fingerprint;
mod map;
mod message;
mod model;
mod placeholder;
mod places;
mod reinterpret;
mod scalar;
mod selection;
mod variable;

pub use bridge::Bridged;
pub use model::{Field, Kind, Layout, Variable, Variant};
pub use scalar::Scalar;
pub use selection::Fields;
#[doc(hidden)]
pub use {
    placeholder::placeholder,
    reinterpret::{Probe, Unknown},
    variable::{Matches, With, address},
};

pub(crate) use fault::{Fault, Outcome};
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub(crate) use fingerprint::digest;
pub(crate) use message::ConstText;
pub(crate) use model::{Exclusive, Form, ListAccess, Meaning, Places, Shared, Tag};
pub(crate) use placeholder::{DefaultValue, Missing, fill_up};
pub(crate) use places::Variants;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub(crate) use selection::Paths;
pub(crate) use variable::Convert;
#[cfg(feature = "cli")]
pub(crate) use {fingerprint::quoted, map::MapLine};

/// A type whose values h5mpi can send and store. Derive it.
///
/// ```
/// use h5mpi::H5MpiType;
///
/// #[derive(H5MpiType)]
/// #[h5mpi(size = 32)]
/// #[repr(C)]
/// struct Particle {
///     id: u32,
///     #[h5mpi(offset = 8, rename = "position")]
///     pos: [f64; 3],
/// }
///
/// assert_eq!(Particle::LAYOUT.padding(), 4);
/// println!("{}", Particle::LAYOUT); // a byte map
/// ```
///
/// # Safety
///
/// [`LAYOUT`](Self::LAYOUT) must be the truth about `Self`: every field that holds data is listed
/// with its real type and offset, and any valid values of those fields make a valid `Self`.
#[diagnostic::on_unimplemented(
    message = "h5mpi cannot send or store `{Self}`",
    label = "not an `H5MpiType`",
    note = "for a struct or an enum of your own, add `#[derive(H5MpiType)]`; for a type of another crate, give the field `#[h5mpi(with = module)]`",
    note = "the types of glam and nalgebra need h5mpi's features of those names",
    note = "to leave a field out, give it `#[h5mpi(skip)]`"
)]
pub unsafe trait H5MpiType: Sized + 'static {
    /// The type's size, alignment and fields, as the compiler laid them out.
    const LAYOUT: &'static Layout;
}
