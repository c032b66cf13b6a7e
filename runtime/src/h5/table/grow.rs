//! Changing the length of a table's first axis.

use std::ops::Range;

use hdf5_sys::h5z::H5Z_FILTER_DEFLATE;

use super::create::footprint;
use super::stored::Table;
use crate::error::{Error, Result, ensure, error};
use crate::fs::generation::Freed;
use crate::h5::handle::Handle;
use crate::records::{Records, RecordsMut};
use crate::staging::Selection;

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
        if self.is_filtered() {
            self.is_new = false;
            handle.write_snapshots()?;
        }
        let deflates = self.columns.iter().all(|column| column.has_filter(H5Z_FILTER_DEFLATE));
        let (bytes, chunks) = footprint(&added, self.chunk(), self.format.size, deflates);
        handle.reserve(bytes, chunks.saturating_mul(self.columns.len()))?;
        if self.is_filtered() && self.splits_chunk(len) {
            handle.before_freeing(Freed::LastChunk);
            self.before_overwrite(handle, &self.share_of_planes(handle, len - 1..len))?;
        }
        let resized = handle.changed(self.resize(len + more).map_err(Error::from));
        let filled = resized.and_then(|()| fill(self));
        if filled.is_err() {
            handle.undo(|| self.resize(len));
        }
        filled
    }

    /// Shortens the first axis to `len`. Collective.
    pub(crate) fn truncate(&mut self, handle: &Handle, len: usize) -> Result<()> {
        if let Some(mut times) = self.times.take() {
            return self.truncate(handle, len).and_then(|()| times.truncate(handle, len));
        }
        let old = self.shape.first().copied().unwrap_or(1);
        ensure!(len <= old, Input, "its length is only {old}, so it cannot be cut to {len}");
        if len == old {
            return Ok(());
        }
        let chunk_lens = self.columns.iter().map(|column| column.chunk()?.first().copied());
        let chunk_lens: Option<Vec<usize>> = chunk_lens.collect();
        let Some(chunk_len) = chunk_lens.and_then(|lens| lens.into_iter().max()) else {
            return Err(error!(
                Input,
                "its length is fixed: begin it with `append`, or write it with \
                 `Storage::new().appendable()`"
            ));
        };
        handle.ranks().all_ok(self.check_writable(handle, false))?;
        handle.before_freeing(Freed::Anything);
        if handle.ranks().size() > 1 && self.is_filtered() && self.splits_chunk(len) {
            return self.truncate_and_refill(handle, len - len % chunk_len, len);
        }
        // HDF5 rewrites the chunks that the cut goes through, with zeros behind it.
        let rest = len..if self.splits_chunk(len) { old.min(len + chunk_len) } else { len };
        let planes = if self.is_filtered() && !rest.is_empty() { chunk_len } else { 0 };
        let rewritten = [&[planes], &self.shape[1..]].concat();
        let (bytes, chunks) = footprint(&rewritten, self.chunk(), self.format.size, false);
        handle.reserve(bytes, chunks.saturating_mul(self.columns.len()))?;
        self.before_overwrite(handle, &self.share_of_planes(handle, rest))?;
        let resized = handle.changed(self.resize(len).map_err(Error::from));
        resized.map_err(|error| handle.fail_torn(error))
    }

    /// Cuts at the chunk boundary `start`, and writes the rows up to `len` again. Parallel HDF5 would
    /// have every rank rewrite a filtered chunk that is cut, while the others still read it.
    fn truncate_and_refill(&mut self, handle: &Handle, start: usize, len: usize) -> Result<()> {
        ensure!(
            !self.splits_chunk(start),
            Input,
            "ranks cannot cut filtered columns whose chunks differ in length: use one process"
        );
        let (kept, size) = (self.share_of_planes(handle, start..len), self.format.size);
        let mut rows = vec![0; kept.len() * size];
        let read = self.check_writable(handle, true);
        let read = read.and_then(|()| self.read(&kept, &mut RecordsMut::bytes(&mut rows, size)));
        handle.ranks().all_ok(read)?;
        let refill = |table: &Self| table.write(handle, &kept, &mut Records::bytes(&rows, size));
        (handle.changed(self.resize(start).map_err(Error::from)))
            .and_then(|()| self.grow(handle, len - start, refill))
            .map_err(|error| handle.fail_torn(error))
    }

    /// Whether some column's chunk lies on both sides of `index` on the first axis.
    fn splits_chunk(&self, index: usize) -> bool {
        self.columns
            .iter()
            .filter_map(|column| column.chunk())
            .any(|chunk| !index.is_multiple_of(chunk[0]))
    }

    /// This rank's even share of the rows in `planes` of the first axis.
    fn share_of_planes(&self, handle: &Handle, planes: Range<usize>) -> Selection {
        let plane: usize = self.shape[1..].iter().product();
        let (first, share) =
            (planes.start * plane, handle.ranks().even_share(planes.len() * plane));
        Selection::rows(&self.shape, first + share.start..first + share.end)
    }

    /// Gives the first axis a new length. All ranks must call it, but it does not agree on errors.
    pub(crate) fn resize(&mut self, len: usize) -> hdf5::Result<()> {
        if len < self.shape[0] {
            // HDF5 1.10 remembers the chunk that it looked up last, and while it shrinks a dataset it
            // reads metadata collectively until that misses. So all ranks must remember the same one.
            let first = Selection::rows(&self.shape, 0..self.len().min(1));
            let _ = self.read(&first, &mut |_: Range<usize>, _: Records| Ok(()));
        }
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
