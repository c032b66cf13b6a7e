//! An open table with its conversion, and those that a file keeps for the next read.

use std::any::TypeId;
use std::ops::Range;

use super::stored::Table;
use crate::convert::Format;
use crate::error::{Error, Result};
use crate::h5::handle::Handle;
use crate::layout::Layout;
use crate::records::Conversion;
use crate::staging::{Destination, Selection, Unpack};

const MAX_KEPT: usize = 16;

/// A table, and the conversion from its rows to one type of record. No method involves another rank.
pub(crate) struct Reader {
    pub(crate) table: Table,
    conversion: Conversion,
}

/// What a reader was opened for.
#[derive(PartialEq)]
pub(crate) struct Purpose {
    pub(crate) name: String,
    pub(crate) member: Option<String>,
    pub(crate) record: TypeId,
}

/// The readers that were used last, oldest first, of tables that cannot change.
#[derive(Default)]
pub(crate) struct Readers(Vec<(Purpose, Reader)>);

impl Readers {
    pub(crate) fn take(&mut self, purpose: &Purpose) -> Option<Reader> {
        let index = self.0.iter().position(|(kept, _)| kept == purpose);
        let found = index.map(|index| self.0.remove(index).1);
        // A chunked table holds chunks in memory, so it is kept only until the next read.
        self.0.retain(|(_, reader)| reader.table.chunk().is_none());
        found
    }

    pub(crate) fn keep(&mut self, purpose: Purpose, reader: Reader) {
        if self.0.len() == MAX_KEPT {
            self.0.remove(0);
        }
        self.0.push((purpose, reader));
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
        let Some(member) = member else {
            let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
            return Ok(Self { conversion: Conversion::unpack(table.format(), layout)?, table });
        };
        let open = |path: &[&str]| {
            let table = Table::open(handle, name, Some(&Format::memory(layout).nested_in(path)))?;
            Ok(Self { conversion: Conversion::unpack_member(table.format(), path, layout)?, table })
        };
        // A dot may be part of a name.
        open(&[member]).or_else(|_: Error| open(&Vec::from_iter(member.split('.'))))
    }

    /// Reads a range of the rows, counted in row-major order.
    pub(crate) fn read(&self, rows: Range<usize>, to: &mut dyn Destination) -> Result<()> {
        let Self { table, conversion } = self;
        table.check_rows(&rows)?;
        let mut sink =
            Unpack { records: to.reserve(rows.len())?, conversion, first_row: rows.start };
        table.read(&Selection::rows(table.shape(), rows), &mut sink)
    }
}
