//! Keeping flushed rows safe while the filtered chunk that holds them is rewritten.
//!
//! HDF5 frees such a chunk and then finds room for the new one, which is mostly the same room, while
//! the index on disk still describes the old one. So the rows first move to a new chunk, and the old
//! one's room is taken by datasets with no name until the index has been flushed.

use hdf5::Dataset;
use hdf5::dataset::{AllocTime, FillTime};
use hdf5::file::FreeSection;

use super::selection::Selection;
use crate::convert::{Buffer, Plan};
use crate::error::Result;
use crate::h5::handle::Handle;
use crate::h5::table::Table;

/// Each holder takes a freed section or, now and then, another of the same size.
const MAX_HOLDERS_PER_COLUMN: usize = 64;

impl Table {
    /// Has `change` rewrite the last chunks of a filtered table of rank 1, which are not full, and
    /// flushes the file. It fails together.
    pub(crate) fn change_last_chunks(
        &mut self,
        handle: &Handle,
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if handle.is_disposable() {
            return change(self);
        }
        let _holders = match self.chunk() {
            Some(chunk)
                if self.columns.iter().all(|column| column.chunk.as_deref() == Some(chunk)) =>
            {
                self.move_last_chunks(handle, chunk[0])?
            }
            _ => Vec::new(),
        };
        change(self)?;
        handle.flush()
    }

    /// Gives the holders of their old room.
    fn move_last_chunks(&mut self, handle: &Handle, chunk_len: usize) -> Result<Vec<Dataset>> {
        let (len, row_size, ranks) = (self.len(), self.format().size, handle.ranks());
        let first = len - len % chunk_len;
        let mine = if ranks.rank() == 0 { first..len } else { 0..0 };
        let mut buffer = ranks.all_ok(Buffer::zeroed(mine.len(), row_size))?;
        let (rows, copy) = (Selection::ranges([mine]), Plan::verbatim(row_size));
        // SAFETY: the plan copies stored rows, for which there is room.
        unsafe { self.read_records(handle, &rows, first, &copy, buffer.as_mut_ptr()) }?;
        handle.reserve(3 * chunk_len * row_size, 3 * self.columns.len())?;

        let most = MAX_HOLDERS_PER_COLUMN * self.columns.len();
        let holders = handle.changed(hold_freed(handle, most, || self.resize(first)));
        let moved = holders.and_then(|holders| {
            self.grow(handle, len - first, |table| {
                // SAFETY: the buffer has the rows that were read above.
                unsafe { table.write_records(handle, &rows, &copy, buffer.as_ptr(), false) }
            })?;
            Ok(holders)
        });
        // The table now lacks rows that it still has on disk.
        moved.inspect_err(|_| handle.never_flush())
    }
}

/// Takes the room that `free` frees, with at most `most` holders.
fn hold_freed(
    handle: &Handle,
    most: usize,
    free: impl FnOnce() -> hdf5::Result<()>,
) -> Result<Vec<Dataset>> {
    let file = handle.raw();
    let hold = |bytes: u64| {
        let builder = file.new_dataset::<u8>().fill_time(FillTime::Never);
        builder.alloc_time(Some(AllocTime::Early)).shape(bytes as usize).create(None)
    };
    // Room at the end of the file is given up rather than listed, so something must lie behind it.
    let (end, mut fence) = (handle.end()?, Vec::new());
    while fence.len() < most && handle.end()? == end {
        fence.push(hold(0)?);
    }
    let old = file.free_sections()?;
    let is_new = |new: &FreeSection| {
        !old.iter().any(|old| old.addr <= new.addr && new.addr + new.size <= old.addr + old.size)
    };
    free()?;
    let (alignment, mut holders) = (handle.alignment().max(1) as u64, Vec::new());
    while holders.len() < most
        && let Some(FreeSection { addr, size }) = file.free_sections()?.into_iter().find(is_new)
    {
        // HDF5 aligns all that is as long as the alignment.
        let aligned = (addr + size).saturating_sub(addr.next_multiple_of(alignment));
        holders.push(hold(if aligned >= alignment { aligned } else { size.min(alignment - 1) })?);
    }
    Ok(holders)
}
