//! The constant description of a type, which the rest of h5mpi reads.

mod assert;
mod bridge;
mod build;
mod compare;
mod description;
mod field;
mod fingerprint;
mod map;
mod message;
mod scalar;
mod selection;

pub use bridge::Bridged;
pub use description::{Kind, Layout};
pub use field::{Field, Variant};
pub use scalar::Scalar;
pub use selection::Fields;

#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub(crate) use fingerprint::digest;
pub(crate) use message::Message;
#[cfg(any(feature = "mpi", feature = "hdf5"))]
pub(crate) use selection::Paths;
#[cfg(feature = "cli")]
pub(crate) use {fingerprint::quoted, map::Part};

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
    note = "for a struct or a fieldless enum of your own, add `#[derive(H5MpiType)]`; for a `bytemuck::Pod` type of another crate, give the field `#[h5mpi(as = Type)]`",
    note = "a pointer, a reference, a `Box`, a `Vec` or a `String` is only an address, not the data: use `FixedStr<N>` for text, an array or `FixedVec<T, N>` for a few items, `Grid` or `Blocks` for a mesh",
    note = "to leave a field out, give it `#[h5mpi(skip)]`"
)]
pub unsafe trait H5MpiType: Sized + 'static {
    /// The type's size, alignment and fields, as the compiler laid them out.
    const LAYOUT: &'static Layout;
}
