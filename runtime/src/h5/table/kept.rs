//! Tables that stay open between the steps of a series, since opening one takes longer than adding a row.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::stored::Table;
use crate::convert::Format;
use crate::error::Result;
use crate::h5::handle::Handle;

/// A table knows its length, so these must be closed before it can change in another way, such as
/// under another name. No method involves another rank.
#[derive(Default)]
pub(crate) struct OpenTables(RefCell<BTreeMap<String, Table>>);

impl OpenTables {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.borrow().contains_key(name)
    }

    /// The table that was kept, or else [`Table::open`].
    pub(crate) fn take(&self, handle: &Handle, name: &str, wanted: &Format) -> Result<Table> {
        let kept = self.0.borrow_mut().remove(name);
        kept.map_or_else(|| Table::open(handle, name, Some(wanted)), Ok)
    }

    /// Closes the table instead if it may hold chunks in memory.
    pub(crate) fn keep(&self, name: &str, table: Table) {
        if table.shape().len() == 1 && !table.is_filtered() {
            self.0.borrow_mut().insert(name.into(), table);
        }
    }

    pub(crate) fn close(&self) {
        self.0.take();
    }
}
