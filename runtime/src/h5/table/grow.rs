//! Changing the length of a table's first axis.

use hdf5_sys::h5z::H5Z_FILTER_DEFLATE;

use super::create::footprint;
use super::stored::Table;
use crate::error::{Error, Result, ensure};
use crate::h5::handle::Handle;

impl Table {
    /// The most that the first axis can grow to, or an error if it cannot grow.
    pub(crate) fn max_len(&self) -> Result<usize> {
        let plane = self.shape.iter().skip(1).product::<usize>() * self.format.size;
        self.columns.iter().try_fold(isize::MAX as usize / plane.max(1), |most, column| {
            ensure!(
                column.chunk().is_some_and(|chunk| !chunk.is_empty()),
                Input,
                "it cannot grow: begin it with `append`, or write it with \
                 `Storage::new().appendable()`"
            );
            Ok(column.dataset.space()?.maxdims()[0].map_or(most, |len| len.min(most)))
        })
    }

    /// Lengthens the first axis by `more`, and has `fill` write the new rows. If that fails, which it
    /// must do on all ranks, the table has its old length again. Collective.
    pub(crate) fn grow(
        &mut self,
        handle: &Handle,
        more: usize,
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let (len, added) = (self.shape[0], [&[more], &self.shape[1..]].concat());
        let deflates = self.columns.iter().all(|column| column.has_filter(H5Z_FILTER_DEFLATE));
        let (bytes, chunks) = footprint(&added, self.chunk(), self.format.size, deflates);
        handle.reserve(bytes, chunks.saturating_mul(self.columns.len()))?;
        let resized = handle.changed(self.resize(len + more).map_err(Error::from));
        let filled = resized.and_then(|()| fill(self));
        if filled.is_err() {
            handle.undo(|| self.resize(len));
        }
        filled
    }

    /// Gives the first axis a new length. All ranks must call it, but it does not agree on errors.
    pub(crate) fn resize(&mut self, len: usize) -> hdf5::Result<()> {
        self.shape[0] = len;
        let resized = self.columns.iter().map(|column| {
            column.dataset.resize([&self.shape[..], &column.contents.trailing].concat())
        });
        // Ranks would wait for one that left out a column.
        resized.fold(Ok(()), Result::and)
    }

    /// Takes the first axis's length from the datasets again, which the `hdf5` crate may have resized.
    pub(super) fn refresh_len(&mut self) -> Result<()> {
        self.shape[0] = self.columns[0].dataset.shape().first().copied().unwrap_or(0);
        let is_whole = self.columns.iter().all(|column| {
            column.dataset.shape() == [&self.shape[..], &column.contents.trailing].concat()
        });
        ensure!(is_whole, Input, "its shape was changed through the `hdf5` crate: `flush` first");
        Ok(())
    }
}
