//! What the user asks to export. The file of each language has the call that writes it.

use crate::layout::{H5MpiType, Layout};

/// Writes declarations of derived types for C, C++, Fortran and Python, with the offsets that they
/// have in this build. The types that they hold are declared too.
///
/// It needs neither MPI nor HDF5, so it suits a test or a build script.
///
/// ```
/// use h5mpi::{Export, H5MpiType};
///
/// #[derive(H5MpiType)]
/// #[repr(C)]
/// struct Hit { layer: u8, energy: f64 }
///
/// let header = Export::new("detector").with::<Hit>().c()?;
/// assert!(header.contains("} detector_Hit;"));
/// assert!(header.contains("MPI_Datatype detector_Hit_mpi_type(void)"));
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Export {
    pub(super) name: String,
    pub(super) types: Vec<(String, &'static Layout)>,
    pub(super) mpi: bool,
    pub(super) hdf5: bool,
}

impl Export {
    /// Starts with no types. `name` is the prefix of the names in C, and the Fortran module.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), types: Vec::new(), mpi: true, hdf5: true }
    }

    /// Adds a struct or an enum.
    pub fn with<T: H5MpiType>(self) -> Self {
        self.with_named::<T>(T::LAYOUT.name())
    }

    /// Adds a type under another name, as suits an instance of a generic type.
    pub fn with_named<T: H5MpiType>(mut self, name: &str) -> Self {
        const { T::LAYOUT.assert_fixed_size("an export declares the bytes of a record") };
        self.types.push((name.to_owned(), T::LAYOUT));
        self
    }

    /// Leaves out the functions that build MPI datatypes, and so the need for MPI.
    pub fn without_mpi(self) -> Self {
        Self { mpi: false, ..self }
    }

    /// Leaves out the functions that build HDF5 types, and so the need for HDF5.
    pub fn without_hdf5(self) -> Self {
        Self { hdf5: false, ..self }
    }
}
