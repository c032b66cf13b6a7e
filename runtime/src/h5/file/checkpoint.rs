//! Closing a file in the background.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::File;
use crate::error::Result;
use crate::h5::handle::{ClosingFile, Ending};

impl File {
    /// [`close`](Self::close) that leaves it to a thread to put a new file in storage. The thread
    /// makes no MPI or HDF5 call, so any thread level will do.
    ///
    /// With [`FileOptions::background`](crate::FileOptions::background), that thread also compresses
    /// and writes the rows, and the program stops only to copy them. Any earlier file is replaced once the bytes of
    /// all ranks are in storage. A file that is changed in place, or was flushed, is closed at once.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("checkpoint.h5");
    /// let mut state = vec![1.0_f64; 1000];
    /// let file = h5mpi::File::options().background().create(&path)?;
    /// file.write("state", &state)?;
    /// let checkpoint = file.close_in_background()?;
    ///
    /// state.fill(2.0); // The program goes on.
    ///
    /// checkpoint.wait()?;
    /// assert_eq!(h5mpi::File::open(&path)?.read::<f64>("state")?, [1.0; 1000]);
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn close_in_background(self) -> Result<Checkpoint> {
        let file = self.end("close in the background", Ending::Background)?;
        Ok(Checkpoint { file, not_sync: PhantomData })
    }
}

/// A file on its way to storage, from [`File::close_in_background`].
///
/// For a parallel file the methods are collective, and all ranks get the same answer. It takes such a
/// call to give a parallel or compressed file its name, so ask [`is_complete`](Self::is_complete) at every step.
///
/// Dropping this does not wait. The file is completed at the latest when its ranks open it or begin
/// their next one in the background, which then returns any error, or when the program ends.
#[must_use = "a parallel or compressed file gets its name only when `is_complete` or `wait` finds it in storage"]
pub struct Checkpoint {
    /// None if it was closed at once.
    file: Option<Arc<ClosingFile>>,
    not_sync: PhantomData<Cell<()>>,
}

impl Checkpoint {
    /// Whether the file is in storage and has its name. It does not wait for the disk, and once it
    /// has said yes it costs nothing. It is an error if a write has failed on any rank.
    #[doc(alias = "MPI_Test")]
    pub fn is_complete(&self) -> Result<bool> {
        self.file.as_deref().map_or(Ok(true), ClosingFile::poll)
    }

    /// Waits until the file is in storage and has its name. After an error, any earlier file stays.
    #[doc(alias = "MPI_Wait")]
    pub fn wait(self) -> Result<()> {
        self.file.as_deref().map_or(Ok(()), ClosingFile::finish)
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.file.as_deref().map(ClosingFile::path);
        f.debug_struct("Checkpoint").field("path", &path).finish_non_exhaustive()
    }
}
