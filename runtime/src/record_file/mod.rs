//! Headerless files of records, through MPI-IO.
//!
//! `file` and `options` are the typed interface. Below them `untyped` keeps the ranks in step,
//! `handle` is one rank's access to the bytes, and `appender` is rank 0's lock and journal.

mod appender;
mod file;
mod grid;
mod handle;
mod options;
mod settings;
mod untyped;

pub use file::RecordFile;
pub use options::RecordFileOptions;
