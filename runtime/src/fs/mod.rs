//! What the operating system does for files: temporary names, locks and write-back.

pub(crate) mod system;
pub(crate) mod temp_file;
