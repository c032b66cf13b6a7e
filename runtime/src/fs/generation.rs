//! Telling readers that bytes which they know may now hold other data.
//!
//! Readers take no lock, and find their rows by what the file said when they opened it. So a writer
//! counts, in an extended attribute of the file, each change that gives flushed room to other data.
//! It does so before it overwrites anything, and a reader looks at the count after it has read.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use rustix::io::Errno;

use crate::error::{Result, ensure};

const ATTRIBUTE: &std::ffi::CStr = c"user.h5mpi.generation";

/// What a change frees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Freed {
    Anything,
    /// Only the last, unfilled chunk of a filtered table, which an append writes anew.
    LastChunk,
    /// Only an attribute, or its text.
    Attribute,
}

/// A count for each kind of [`Freed`].
type Counts = [[u8; 8]; 3];

/// A file that is read, and its counts when it was opened.
pub(crate) struct Generation {
    file: Arc<File>,
    counts: Counts,
}

impl Generation {
    /// It holds for the state of the file once that is next seen to have no journal.
    pub(crate) fn of(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { counts: counts(&file)?, file })
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// An error if what has just been read may be wrong, since room of this kind has been freed.
    pub(crate) fn check(&self, kind: Freed) -> Result<()> {
        let now = counts(&self.file)?;
        ensure!(
            [Freed::Anything, kind].iter().all(|&it| now[it as usize] == self.counts[it as usize]),
            Locked,
            "its writer has removed or rewritten data since it was opened: open it again"
        );
        Ok(())
    }
}

/// Counts a change. The caller is the only writer, and the file has a journal.
pub(super) fn advance(file: &File, freed: Freed) -> io::Result<()> {
    let mut counts = counts(file)?;
    let count = &mut counts[freed as usize];
    *count = u64::from_le_bytes(*count).wrapping_add(1).to_le_bytes();
    match fsetxattr(file, ATTRIBUTE, counts.as_flattened(), XattrFlags::empty()) {
        Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn counts(file: &File) -> io::Result<Counts> {
    let mut counts = Counts::default();
    match fgetxattr(file, ATTRIBUTE, counts.as_flattened_mut()) {
        Ok(_) | Err(Errno::NODATA) => Ok(counts),
        // Without extended attributes, every write counts.
        Err(_) => {
            let metadata = file.metadata()?;
            let time =
                metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec());
            Ok([time.to_le_bytes(); 3])
        }
    }
}
