//! The public calls.

use super::model::{Model, Request};
use super::{c, fortran, json, numpy};
use crate::error::Result;
use crate::layout::H5MpiType;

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
pub struct Export(Request);

impl Export {
    /// Starts with no types. `name` is the prefix of the names in C, and the Fortran module.
    pub fn new(name: &str) -> Self {
        Self(Request { name: name.to_owned(), types: Vec::new(), mpi: true, hdf5: true })
    }

    /// Adds a struct or an enum.
    pub fn with<T: H5MpiType>(self) -> Self {
        self.with_named::<T>(T::LAYOUT.name())
    }

    /// Adds a type under another name, as suits an instance of a generic type.
    pub fn with_named<T: H5MpiType>(mut self, name: &str) -> Self {
        const { T::LAYOUT.assert_fixed_size("an export declares the bytes of a record") };
        self.0.types.push((name.to_owned(), T::LAYOUT));
        self
    }

    /// Leaves out the functions that build MPI datatypes, and so the need for MPI.
    pub fn without_mpi(self) -> Self {
        Self(Request { mpi: false, ..self.0 })
    }

    /// Leaves out the functions that build HDF5 types, and so the need for HDF5.
    pub fn without_hdf5(self) -> Self {
        Self(Request { hdf5: false, ..self.0 })
    }

    /// A header for C11 and C++11, with static assertions of every size and offset.
    ///
    /// # Errors
    ///
    /// If a type is not a struct or an enum, stores nothing, takes 2 GiB or more, or has arrays
    /// nested more than 32 deep.
    pub fn c(&self) -> Result<String> {
        Ok(c::header(&Model::new(&self.0)?))
    }

    /// A Fortran 2008 module of `bind(C)` types, which uses `mpi_f08` and `hdf5`.
    ///
    /// # Errors
    ///
    /// As for [`c`](Self::c), and for what Fortran cannot express: a field that packing has
    /// misaligned, more than 15 dimensions, or a stored name that ends in a space.
    pub fn fortran(&self) -> Result<String> {
        fortran::module(&Model::new(&self.0)?)
    }

    /// A Python module of NumPy dtypes, with a function that makes their datatypes for mpi4py.
    ///
    /// # Errors
    ///
    /// As for [`c`](Self::c).
    pub fn numpy(&self) -> Result<String> {
        Ok(numpy::module(&Model::new(&self.0)?))
    }

    /// The layouts as JSON, for generators of your own. Any type can be described.
    pub fn json(&self) -> String {
        json::document(&self.0)
    }
}
