//! A rollback journal, which makes the changes to a file between two commits atomic.
//!
//! Before committed bytes are overwritten, their old values are put in storage. They are kept in the
//! file itself, past the end of its contents. So a journal follows its file through a rename or a
//! copy, is gone once another program has rewritten the file, and can never be applied to any other.
//! Cutting it off commits the changes.

#![forbid(unsafe_code)]

mod transaction;
mod undo_log;

pub(crate) use transaction::Journal;
pub(crate) use undo_log::{begin_append, committed_len, recover};
