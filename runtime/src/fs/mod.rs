//! What the operating system does for files: temporary names, locks and write-back.

pub(crate) mod disk;
pub(crate) mod generation;
pub(crate) mod journal;
pub(crate) mod leftovers;
pub(crate) mod lock;
pub(crate) mod names;
pub(crate) mod permissions;
pub(crate) mod ranges;
pub(crate) mod snapshot;
pub(crate) mod system;
pub(crate) mod temp_file;
pub(crate) mod write_back;

/// What may be done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpenMode {
    Read,
    /// An existing file is changed in place.
    Change,
    /// A temporary file is written, which replaces the file when it is closed.
    Create,
}
