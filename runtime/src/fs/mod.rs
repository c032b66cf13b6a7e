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
