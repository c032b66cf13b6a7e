//! Appending. Small appends are queued in memory, and go to the file together.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::{LocationInfo, LocationToken};

use super::names::{exists, find};
use super::storage::Storage;
use super::stored::Table;
use super::write::write_new;
use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::records::{Conversion, Records, RecordsMut};
use crate::staging::{Pack, Selection, Source};

/// The most bytes, summed over the ranks, that are queued for one table and for all of a file.
const TABLE_BYTES: usize = 1 << 20;
const FILE_BYTES: usize = 16 << 20;
/// The most tables that have a queue.
const MAX_TABLES: usize = 1024;

/// The tables that have been appended to since the last call of another kind. Its methods are
/// collective, and what they decide depends only on what all ranks know.
#[derive(Default)]
pub(crate) struct Appends {
    queues: BTreeMap<String, Queue>,
    bytes: usize,
}

/// The records of one `append`.
#[derive(Clone, Copy)]
pub(crate) struct Addition<'a> {
    pub(crate) records: Records<'a>,
    pub(crate) type_id: TypeId,
    /// Whether the `hdf5` crate may have given the name to another object since the last append.
    pub(crate) may_be_renamed: bool,
}

/// The queued rows of one table. It holds the table open, so they reach that object whatever
/// becomes of its name.
struct Queue {
    table: Table,
    /// A table can have several names, which must not have a queue each.
    object: (u64, LocationToken),
    /// The record type that `conversion` starts from, which ranks may change at different times.
    type_id: TypeId,
    conversion: Conversion,
    max_len: usize,
    /// This rank's rows in the stored format, and where they go, counted from the table's end.
    bytes: Vec<u8>,
    rows: Vec<Range<usize>>,
    /// The rows of all ranks.
    total: usize,
}

impl Appends {
    /// Says whether it has taken the records, which it does not for a table of HDF5's variable-length
    /// types.
    pub(crate) fn add(&mut self, handle: &Handle, name: &str, addition: Addition) -> Result<bool> {
        let (ranks, records) = (handle.ranks(), addition.records);
        let start = ranks.sum_below(records.len())?;
        let queue = self.queues.get_mut(name).filter(|queue| queue.serves(handle, name, addition));
        let is_valid = queue.as_ref().is_some_and(|queue| queue.validate(records, start).is_ok());
        let own = [records.len() as u64, queue.is_none().into(), (!is_valid).into()];
        let [total, without_queue, not_validated] = ranks.sums(own)?.map(|sum| sum as usize);
        let queue = match queue {
            Some(queue) if without_queue == 0 => queue,
            _ => {
                if !self.begin(handle, name, addition, total)? {
                    return Ok(false);
                }
                self.queues.get_mut(name).expect("the queue that was begun")
            }
        };
        if not_validated > 0 {
            ranks.all_ok(queue.validate(records, start))?;
        }
        let (len, most) = ((queue.table.len() + queue.total).saturating_add(total), queue.max_len);
        ensure!(len <= most, Limit, "it can have at most {most} rows, not {len}");

        let (rows, size) = (start..start + records.len(), queue.table.format().size);
        let bytes = total.saturating_mul(size);
        if (queue.total * size).saturating_add(bytes) > TABLE_BYTES {
            self.bytes -= queue.total * size;
            queue.flush(handle)?;
        }
        if bytes > TABLE_BYTES {
            let mut source = Pack { records, conversion: &queue.conversion, first_row: 0 };
            return extend(&mut queue.table, handle, &[rows], total, &mut source).and(Ok(true));
        }
        queue.push(records, rows, total)?;
        self.bytes += bytes;
        if self.bytes > FILE_BYTES {
            self.finish(handle)?;
        }
        Ok(true)
    }

    /// Makes the queue for `name`, and if need be a table that suits a first append of `total` rows.
    /// It says whether the table can have a queue.
    #[cold]
    fn begin(
        &mut self,
        handle: &Handle,
        name: &str,
        addition: Addition,
        total: usize,
    ) -> Result<bool> {
        let Addition { records, type_id, .. } = addition;
        let (ranks, layout) = (handle.ranks(), records.element().layout());
        if !ranks.all_ok(exists(handle.raw(), name))? {
            let storage = Storage::for_log(total, layout.packed_size());
            write_new(handle, name, records.slice(0..0), &storage)?;
        }
        let info = find(handle.raw(), name).and_then(|found| Ok(found.loc_info()?));
        let object = identity(ranks.all_ok(info)?);
        if self.queues.len() >= MAX_TABLES
            || self.queues.contains_key(name)
            || self.queues.values().any(|queue| queue.object == object)
        {
            self.finish(handle)?;
        }
        let open = || {
            let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
            table.check_appendable(handle)?;
            if table.format().has_pointers() {
                return Ok(None);
            }
            let max_len = table.max_len()?;
            let conversion = Conversion::pack(layout, Conversion::ALL, table.format())?;
            let (bytes, rows) = (Vec::new(), Vec::new());
            Ok(Some(Queue { table, object, type_id, conversion, max_len, bytes, rows, total: 0 }))
        };
        let Some(queue) = ranks.all_ok(open())? else { return Ok(false) };
        self.queues.insert(name.to_owned(), queue);
        Ok(true)
    }

    /// Writes all queued rows and closes the tables, which other calls may now change.
    pub(crate) fn finish(&mut self, handle: &Handle) -> Result<()> {
        self.bytes = 0;
        std::mem::take(&mut self.queues).into_iter().try_for_each(|(name, mut queue)| {
            queue.flush(handle).map_err(|error| error.within(format_args!("rows for `{name}`")))
        })
    }
}

impl Queue {
    fn serves(&self, handle: &Handle, name: &str, addition: Addition) -> bool {
        let is_named =
            || handle.raw().loc_info_by_name(name).is_ok_and(|info| identity(info) == self.object);
        self.type_id == addition.type_id && (!addition.may_be_renamed || is_named())
    }

    /// An error if the table cannot hold a value of `records`, which go `start` rows past the queue.
    fn validate(&self, records: Records, start: usize) -> Result<()> {
        self.conversion.validate(records, self.table.shape()[0] + self.total + start)
    }

    /// The records must have been validated. `rows` are counted from the end of the queue.
    fn push(&mut self, records: Records, rows: Range<usize>, total: usize) -> Result<()> {
        let (end, size) = (self.bytes.len(), self.table.format().size);
        self.bytes.resize(end + records.len() * size, 0);
        self.conversion.run(records, RecordsMut::bytes(&mut self.bytes[end..], size), 0)?;
        let rows = self.total + rows.start..self.total + rows.end;
        match self.rows.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ if rows.is_empty() => {}
            _ => self.rows.push(rows),
        }
        self.total += total;
        Ok(())
    }

    fn flush(&mut self, handle: &Handle) -> Result<()> {
        let (bytes, rows) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.rows));
        let mut source = Records::bytes(&bytes, self.table.format().size);
        extend(&mut self.table, handle, &rows, std::mem::take(&mut self.total), &mut source)
    }
}

fn identity(info: LocationInfo) -> (u64, LocationToken) {
    (info.fileno, info.token)
}

/// Adds `total` rows to a table, of which this rank has `rows`, counted from its present end.
fn extend(
    table: &mut Table,
    handle: &Handle,
    rows: &[Range<usize>],
    total: usize,
    source: &mut dyn Source,
) -> Result<()> {
    if total == 0 {
        return Ok(());
    }
    let mut write = || {
        handle.check_writable()?;
        handle.ranks().all_ok(table.refresh_len())?;
        let end = table.len();
        let selection = Selection::ranges(rows.iter().map(|rows| end + rows.start..end + rows.end));
        table.grow(handle, total, |table| table.write(handle, &selection, source))
    };
    write().map_err(|error| handle.fail(error))
}
