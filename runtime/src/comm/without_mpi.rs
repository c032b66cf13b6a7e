//! What is left of this module in a build without MPI.
#![forbid(unsafe_code)]

pub(crate) mod group;

/// No memory is shared, so these types have no values.
pub(crate) mod shared {
    pub(crate) enum Node {}
    pub(crate) enum SharedMemory {}
}
