//! An open table with its plan, and those that a file keeps for the next read.

use std::any::TypeId;
use std::ops::Range;

use crate::convert::{Class, Format, Member, Plan, Role};
use crate::error::Result;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::Layout;

const MAX_KEPT: usize = 16;

/// Gives room for so many records. It is called once.
pub(crate) type Room<'a> = &'a mut dyn FnMut(usize) -> Result<*mut u8>;

/// A table, and the plan from its rows to one type of record. No method involves another rank.
pub(crate) struct Reader {
    pub(crate) table: Table,
    plan: Plan,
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
        layout: &Layout,
        member: Option<&str>,
    ) -> Result<Self> {
        let Some(member) = member else {
            let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
            return Ok(Self { plan: Plan::read_records(table.format(), layout)?, table });
        };
        let open = |path: Vec<&str>| {
            let ours = path.into_iter().rfold(Format::memory(layout), |format, name| {
                let size = format.size;
                let members = vec![Member { name: name.into(), offset: 0, format, field: None }];
                Format { size, class: Class::Struct { members, role: Role::Plain } }
            });
            let table = Table::open(handle, name, Some(&ours))?;
            Ok(Self { plan: Plan::read(table.format(), &ours)?, table })
        };
        // A dot may be part of a name.
        open(vec![member]).or_else(|_: crate::Error| open(member.split('.').collect()))
    }

    /// # Safety
    ///
    /// `room` must give room for the records that this was opened for.
    pub(crate) unsafe fn read(
        &self,
        handle: &Handle,
        rows: Range<usize>,
        room: Room,
    ) -> Result<()> {
        self.table.check_rows(&rows)?;
        let to = room(rows.len())?;
        // SAFETY: the plan starts from the table, and there is room for the rows.
        unsafe { self.table.read_alone(handle, rows, &self.plan, to) }
    }
}
