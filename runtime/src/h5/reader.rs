//! An open table with its conversion, and those that a file keeps for the next read.
#![forbid(unsafe_code)]

use std::any::TypeId;
use std::ops::Range;

use crate::convert::Format;
use crate::error::{Error, Result, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::variable::groups::Marked;
use crate::h5::variable::{Direction, Step, plan_table};
use crate::layout::Layout;
use crate::positions::Positions;
use crate::records::variable::has_variable_parts;
use crate::records::{Conversion, Destination, RecordsMut};
use crate::staging::{Selection, Unpack};

const MAX_KEPT: usize = 16;

/// The steps from the rows of a table to one type of record. No method involves another rank.
pub(crate) struct Reader {
    root: Step,
    len: usize,
}

/// What a reader was opened for.
#[derive(PartialEq)]
pub(crate) struct ReaderKey {
    pub(crate) name: String,
    pub(crate) member: Option<String>,
    pub(crate) record: TypeId,
}

/// The readers that were used last, oldest first, of tables that cannot change.
#[derive(Default)]
pub(crate) struct Readers(Vec<(ReaderKey, Reader)>);

impl Readers {
    pub(crate) fn take(&mut self, key: &ReaderKey) -> Option<Reader> {
        let index = self.0.iter().position(|(kept, _)| kept == key);
        let found = index.map(|index| self.0.remove(index).1);
        // A chunked table holds chunks in memory, so it is kept only until the next read.
        self.0.retain(|(_, reader)| !reader.is_chunked());
        found
    }

    pub(crate) fn keep(&mut self, key: ReaderKey, reader: Reader) {
        if self.0.len() == MAX_KEPT {
            self.0.remove(0);
        }
        self.0.push((key, reader));
    }
}

impl Reader {
    /// For records of `layout`, or for the one `member` of each row.
    pub(crate) fn open(
        handle: &Handle,
        name: &str,
        layout: &'static Layout,
        member: Option<&str>,
    ) -> Result<Self> {
        let open = |path: &[&str]| Self::open_member(handle, name, layout, path);
        let Some(member) = member else { return open(&[]) };
        // A dot may be part of a name.
        open(&[member]).or_else(|_: Error| open(&Vec::from_iter(member.split('.'))))
    }

    fn open_member(
        handle: &Handle,
        name: &str,
        layout: &'static Layout,
        path: &[&str],
    ) -> Result<Self> {
        if layout.has_fixed_size() {
            let table = Table::open(handle, name, Some(&Format::memory(layout).nested_in(path)));
            let is_dataset = table.as_ref().is_ok_and(|table| table.columns[0].path.is_empty());
            if is_dataset || Marked::open(handle.raw(), name)?.is_none() {
                let table = table?;
                let conversion = match path {
                    [] => Conversion::unpack(table.format(), layout),
                    _ => Conversion::unpack_member(table.format(), path, layout),
                };
                if conversion.is_ok() || !has_variable_parts(table.format()) {
                    let (len, convert) = (table.len(), Step::Convert(conversion?));
                    return Ok(Self { root: Step::Table(table, convert.into()), len });
                }
            }
        }
        let root = plan_table(Direction::Read, handle, name, layout, path)?;
        let no_column = || error!(Schema, "it is a group with no column for any field");
        Ok(Self { len: root.len().ok_or_else(no_column)?, root })
    }

    pub(crate) fn shape(&self) -> &[usize] {
        match &self.root {
            Step::Table(table, _) => table.shape(),
            _ => std::slice::from_ref(&self.len),
        }
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_chunked(&self) -> bool {
        self.root.any_table(&|table| table.chunk().is_some())
    }

    /// Whether the table stays as it is while the file is open.
    pub(crate) fn is_constant(&self, handle: &Handle) -> bool {
        !self.root.any_table(&|table| !table.is_constant(handle))
    }

    /// The table and its conversion, if both its rows and the records have a fixed size.
    pub(crate) fn as_fixed(&self) -> Option<(&Table, &Conversion)> {
        let Step::Table(table, step) = &self.root else { return None };
        if let Step::Convert(conversion) = &**step { Some((table, conversion)) } else { None }
    }

    pub(crate) fn read(&self, rows: Range<usize>, to: &mut dyn Destination) -> Result<()> {
        crate::split::check_rows(&rows, self.len)?;
        let records = to.reserve(rows.len())?;
        // Records of a fixed size are filled in place, with no buffer if nothing is converted.
        if let Some((table, conversion)) = self.as_fixed() {
            let mut sink = Unpack { records, conversion, first_row: rows.start };
            return table.read(&Selection::rows(table.shape(), rows), &mut sink);
        }
        self.read_ranges([rows], records)
    }

    /// Reads these ranges of rows, which the table has, into as many records.
    pub(crate) fn read_ranges(
        &self,
        rows: impl IntoIterator<Item = Range<usize>>,
        records: RecordsMut,
    ) -> Result<()> {
        self.root.read_rows(Positions::of_rows(rows), records)
    }
}
