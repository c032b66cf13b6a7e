//! Which types the `mpi` and `hdf5` crates may fill with bytes that nobody has checked.

/// A type that implements `mpi::Equivalence` and `hdf5::H5Type` through the derive.
///
/// Those crates turn outside bytes into values without looking at them. So the derive marks a
/// struct only if every bit pattern is valid and no field is skipped. For any other type,
/// `#[h5mpi(unsafe(bridges))]` makes the promise below. h5mpi's own calls validate what they
/// read, and need no bridge.
///
/// # Safety
///
/// Whatever those crates receive or read as this type must be a valid value. They know nothing
/// of a skipped field. `mpi` leaves it as it is, so receive only into existing records. `hdf5` may
/// copy its bytes to and from the file, so any bytes must be valid for it, or the type never read.
#[diagnostic::on_unimplemented(
    message = "the `mpi` and `hdf5` crates cannot safely receive or read `{Self}`",
    label = "some bytes are not a valid `{Self}`, or it has a skipped field",
    note = "those crates check nothing, whereas `h5mpi::Channel` and `h5mpi::File` take any derived type",
    note = "to vouch for the data yourself, put `#[h5mpi(unsafe(bridges))]` on your type"
)]
pub unsafe trait Bridged {}

/// Stands in for the bridge to `mpi`.
#[cfg(not(feature = "mpi"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __mpi_bridge {
    ($($header:tt)*) => {};
}

/// Stands in for the bridge to `hdf5`.
#[cfg(not(feature = "hdf5"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __hdf5_bridge {
    ($($header:tt)*) => {};
}
