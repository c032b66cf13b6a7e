//! Appending. Small appends wait in memory, and go to the file together.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::LocationToken;

use super::names::{exists, find};
use super::selection::Selection;
use super::storage::Storage;
use super::write::{AnyRecords, write_new};
use crate::convert::{Format, Plan};
use crate::error::{Result, ensure};
use crate::h5::file::{Call, File, State};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::H5MpiType;

/// The most bytes, summed over the ranks, that wait for one table and for all of a file.
const TABLE_BYTES: usize = 1 << 20;
const FILE_BYTES: usize = 16 << 20;
/// The most tables for which rows wait.
const MAX_TABLES: usize = 1024;

impl File {
    /// Adds the records of all ranks, in rank order, to the end of a table. If there is none, it
    /// is created as by [`Storage::appendable`].
    ///
    /// If the stored type cannot hold some value exactly, nothing is added. Small appends are
    /// collected in memory, so a full disk may show only in a later call. Rows are safe from a crash
    /// once [`flush`](Self::flush) returns.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("log.h5");
    /// # h5mpi::File::create(&path)?.close()?;
    /// let file = h5mpi::File::open_rw(&path)?;
    /// for step in 0..1000_u32 {
    ///     file.append("residual", [(step, 1.0 / f64::from(step + 1))])?;
    /// }
    /// file.flush()?;
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn append<T: H5MpiType>(&self, name: &str, records: impl AsRef<[T]>) -> Result<()> {
        self.append_records(name, TypeId::of::<T>(), AnyRecords::of(records.as_ref()))
    }

    fn append_records(&self, name: &str, type_id: TypeId, records: AnyRecords) -> Result<()> {
        self.enter(
            Call::new("append to", name).of(records.layout),
            |State { handle, appends, .. }| {
                handle.check_writable()?;
                appends.add(handle, name, type_id, records)
            },
        )
    }
}

/// The tables that have been appended to since the last call of another kind. Its methods are
/// collective, and what they decide depends only on what all ranks know.
#[derive(Default)]
pub(crate) struct Appends {
    queues: BTreeMap<String, Queue>,
    bytes: usize,
}

/// The rows that wait for one table.
struct Queue {
    /// A table can have several names, which must not have a queue each.
    object: (u64, LocationToken),
    /// The record type that `plan` starts from, which ranks may change at different times.
    type_id: TypeId,
    ours: Format,
    stored: Format,
    plan: Plan,
    /// The length of the table without the rows that wait, and the most that it can have.
    len: usize,
    max_len: usize,
    /// This rank's rows, in the stored format, and where they go.
    bytes: Vec<u8>,
    rows: Vec<Range<usize>>,
    /// The rows of all ranks.
    total: usize,
}

impl Appends {
    fn add(
        &mut self,
        handle: &Handle,
        name: &str,
        type_id: TypeId,
        records: AnyRecords,
    ) -> Result<()> {
        let ranks = handle.ranks();
        let is_known = self.queues.get(name).is_some_and(|queue| queue.type_id == type_id);
        if ranks.greatest((!is_known).into())? > 0 {
            self.begin(handle, name, type_id, records)?;
        }
        let queue = self.queues.get_mut(name).expect("a queue that was found or begun");
        let (rows, total) = ranks.share(records.count)?;
        let end = queue.len + queue.total;
        let rows = end + rows.start..end + rows.end;
        let (len, most) = (end.saturating_add(total), queue.max_len);
        ensure!(len <= most, Limit, "it can have at most {most} rows, not {len}");
        // SAFETY: the plan starts from the type of the records.
        ranks.all_ok(unsafe { records.validate(&queue.plan, rows.start) })?;

        let bytes = total.saturating_mul(queue.stored.size);
        if (queue.total * queue.stored.size).saturating_add(bytes) > TABLE_BYTES {
            self.bytes -= queue.total * queue.stored.size;
            queue.empty(handle, name)?;
        }
        if bytes > TABLE_BYTES {
            // SAFETY: as above, and there is a row for each record.
            return unsafe {
                queue.write(handle, name, &[rows], total, &queue.plan, records.first)
            }
            .map(|()| queue.len += total);
        }
        // SAFETY: as above.
        unsafe { queue.push(records, rows, total) };
        self.bytes += bytes;
        if self.bytes > FILE_BYTES { self.finish(handle) } else { Ok(()) }
    }

    #[cold]
    fn begin(
        &mut self,
        handle: &Handle,
        name: &str,
        type_id: TypeId,
        records: AnyRecords,
    ) -> Result<()> {
        let ranks = handle.ranks();
        if !ranks.all_ok(exists(handle.raw(), name))? {
            let mut none = records;
            none.count = 0;
            write_new(handle, name, none, &Storage::new().appendable())?;
        }
        let info =
            ranks.all_ok(find(handle.raw(), name).and_then(|found| Ok(found.loc_info()?)))?;
        let object = (info.fileno, info.token);
        if self.queues.len() >= MAX_TABLES
            || self.queues.values().any(|queue| queue.object == object)
        {
            self.finish(handle)?;
        }
        let prepare = || {
            let ours = Format::memory(records.layout);
            let table = Table::open(handle, name, Some(&ours))?;
            let max_len = table.max_len()?;
            table.check_writable(handle, true)?;
            let (stored, len) = (table.format().clone(), table.len());
            let plan = Plan::write(&ours, &stored)?;
            let (bytes, rows) = (Vec::new(), Vec::new());
            Ok(Queue { object, type_id, ours, stored, plan, len, max_len, bytes, rows, total: 0 })
        };
        self.queues.insert(name.to_owned(), ranks.all_ok(prepare())?);
        Ok(())
    }

    /// Writes all rows that wait, and forgets the tables, which other calls may now change.
    pub(crate) fn finish(&mut self, handle: &Handle) -> Result<()> {
        self.bytes = 0;
        std::mem::take(&mut self.queues).into_iter().try_for_each(|(name, mut queue)| {
            (queue.empty(handle, &name))
                .map_err(|error| error.within(format_args!("rows for `{name}`")))
        })
    }
}

impl Queue {
    /// # Safety
    ///
    /// The records must be of the queue's type, and have been rehearsed.
    unsafe fn push(&mut self, records: AnyRecords, rows: Range<usize>, total: usize) {
        let start = self.bytes.len();
        self.bytes.resize(start + records.count * self.stored.size, 0);
        // SAFETY: there is room, and a plan to a stored format writes no uninitialised byte.
        let packed = unsafe {
            self.plan.run(records.first, self.bytes.as_mut_ptr().add(start), records.count)
        };
        debug_assert!(packed.is_ok());
        match self.rows.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ if rows.is_empty() => {}
            _ => self.rows.push(rows),
        }
        self.total += total;
    }

    fn empty(&mut self, handle: &Handle, name: &str) -> Result<()> {
        let (bytes, rows) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.rows));
        let (total, plan) = (std::mem::take(&mut self.total), Plan::verbatim(self.stored.size));
        // SAFETY: the bytes are these rows in the stored format.
        unsafe { self.write(handle, name, &rows, total, &plan, bytes.as_ptr()) }?;
        self.len += total;
        Ok(())
    }

    /// Adds `total` rows to the table, of which this rank has `rows`.
    ///
    /// # Safety
    ///
    /// `plan` must lead to the stored format, and `from` point to one of its sources for each row.
    unsafe fn write(
        &self,
        handle: &Handle,
        name: &str,
        rows: &[Range<usize>],
        total: usize,
        plan: &Plan,
        mut from: *const u8,
    ) -> Result<()> {
        if total == 0 {
            return Ok(());
        }
        let reopen = || {
            let table = Table::open(handle, name, Some(&self.ours))?;
            ensure!(
                table.shape() == [self.len] && table.format().size == self.stored.size,
                Input,
                "it was changed through the `hdf5` crate while rows waited: `flush` first"
            );
            Ok(table)
        };
        let mut write = || {
            handle.check_writable()?;
            let mut table = handle.ranks().all_ok(reopen())?;
            // Rows that may have been flushed share their last chunk with the first new ones.
            let end = self.len + total;
            let shared_end = match table.chunk().filter(|_| table.is_filtered()) {
                Some(chunk) => self.len.next_multiple_of(chunk[0]).min(end),
                None => self.len,
            };
            for (part, is_shared) in [(self.len..shared_end, true), (shared_end..end, false)] {
                if part.is_empty() {
                    continue;
                }
                let mine =
                    rows.iter().map(|rows| rows.start.max(part.start)..rows.end.min(part.end));
                let selection = Selection::ranges(mine.clone());
                let add = |table: &mut Table| {
                    table.grow(handle, part.len(), |table| {
                        // SAFETY: `from` points to the sources of the rows from this part on.
                        unsafe { table.write_records(handle, &selection, plan, from, false) }
                    })
                };
                if is_shared { table.change_last_chunks(handle, add) } else { add(&mut table) }?;
                from = from
                    .wrapping_add(mine.map(|rows| rows.len()).sum::<usize>() * plan.source_size());
            }
            Ok(())
        };
        write().map_err(|error| handle.fail(error))
    }
}
