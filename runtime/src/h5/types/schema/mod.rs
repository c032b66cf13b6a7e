//! What a type found in a file is made of.

mod memo;
mod survey;

use std::sync::Arc;

use hdf5::{Dataspace, Datatype};
#[cfg(not(hdf5_1_12))]
use hdf5_sys::h5d::H5Dvlen_reclaim as H5Treclaim;
use hdf5_sys::h5p::H5P_DEFAULT;
#[cfg(hdf5_1_12)]
use hdf5_sys::h5t::H5Treclaim;

use crate::convert::Format;
use crate::error::Result;
use crate::h5::sys::call::h5call;

/// The type of a dataset, an attribute or a committed type, as it lies in memory once read.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    format: Arc<Format>,
    memory_type: Datatype,
    allocates: bool,
}

impl Schema {
    /// Describes what `H5Dget_type`, `H5Aget_type` or `H5Topen` gave. These have the offsets and
    /// sizes of memory, where a variable-length part is a pointer.
    pub(crate) fn new(datatype: Datatype) -> Result<Self> {
        let memo::Findings { format, allocates } = memo::survey(&datatype)?;
        Ok(Self { format, memory_type: datatype, allocates })
    }

    /// How a row lies in memory after a read with [`memory_type`](Self::memory_type).
    pub(crate) fn format(&self) -> &Arc<Format> {
        &self.format
    }

    /// The type with which HDF5 converts nothing but the variable-length parts.
    pub(crate) fn memory_type(&self) -> &Datatype {
        &self.memory_type
    }

    /// Whether HDF5 allocates memory for each row that it reads. If not, a row in memory has the
    /// same bytes as in the file.
    pub(crate) fn allocates(&self) -> bool {
        self.allocates
    }

    /// Call it before a read into `rows`, and keep the result while the rows are in use: dropping
    /// it frees what HDF5 allocated. It clears the rows first, since a read that fails, or meets
    /// storage that was never written, leaves them as they were. Unless the type
    /// [`allocates`](Self::allocates), it does nothing.
    ///
    /// # Safety
    ///
    /// `rows` must have room for `count` rows until the result is dropped, and be written by
    /// nothing but one read with [`memory_type`](Self::memory_type).
    pub(crate) unsafe fn reclaim_on_drop(&self, rows: *mut u8, count: usize) -> Reclaim<'_> {
        let count = if self.allocates { count } else { 0 };
        // SAFETY: the caller vouches for the room.
        unsafe { rows.write_bytes(0, count * self.format.size) };
        Reclaim { memory_type: &self.memory_type, rows, count }
    }
}

/// Frees the variable-length parts of some rows when it is dropped.
#[must_use]
pub(crate) struct Reclaim<'a> {
    memory_type: &'a Datatype,
    rows: *mut u8,
    count: usize,
}

impl Reclaim<'_> {
    fn run(&self) -> Result<()> {
        let space = Dataspace::try_new(self.count)?;
        // SAFETY: each of the rows is zero or was read with this type, and is not used again.
        unsafe {
            h5call!(H5Treclaim(self.memory_type.id(), space.id(), H5P_DEFAULT, self.rows.cast()))?;
        }
        Ok(())
    }
}

impl Drop for Reclaim<'_> {
    fn drop(&mut self) {
        if self.count > 0 {
            // A failure to free loses no data, and there is no caller to tell.
            let _ = self.run();
        }
    }
}
