//! An open table, or the format of an attribute, with the steps that read it into one type of record.

use std::ops::Range;

use super::planner::Planner;
use super::read::{Origin, TILE};
use super::sides::Target;
use super::steps::Step;
use crate::convert::{Format, Outcome};
use crate::error::{Result, error};
use crate::h5::handle::Handle;
use crate::layout::Layout;
use crate::positions::Positions;
use crate::records::{Items, Records, RecordsMut};

/// Reads a table if either it or the record type has no fixed size. It involves no other rank.
pub(crate) struct VariableReader {
    root: Step,
    shape: Vec<usize>,
    is_constant: bool,
    is_chunked: bool,
}

impl VariableReader {
    /// For the table `name`, or for the member of it that the names in `member` lead to.
    pub(crate) fn open(
        handle: &Handle,
        name: &str,
        layout: &'static Layout,
        member: &[&str],
    ) -> Result<Self> {
        let mut planner = Planner::reading(Some(handle));
        let root = planner.object(name, Target::record(layout, member))?;
        planner.matcher.finish()?;
        let shape = match (&root, root.len()) {
            (Step::Table(table, _), _) => table.shape().to_vec(),
            (_, Some(len)) => vec![len],
            (_, None) => return Err(error!(Schema, "it is a group with no column for any field")),
        };
        Ok(Self { root, shape, is_constant: planner.is_constant, is_chunked: planner.is_chunked })
    }

    /// For rows that are in memory already, as those of an attribute are.
    pub(crate) fn of_format(stored: &Format, layout: &'static Layout) -> Result<Self> {
        let mut planner = Planner::reading(None);
        let root = planner.inline(stored, Target::record(layout, &[]))?;
        planner.matcher.finish()?;
        Ok(Self { root, shape: Vec::new(), is_constant: true, is_chunked: false })
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the table stays as it is while the file is open.
    pub(crate) fn is_constant(&self) -> bool {
        self.is_constant
    }

    pub(crate) fn is_chunked(&self) -> bool {
        self.is_chunked
    }

    /// Reads these ranges of rows, which the table has, into as many records.
    pub(crate) fn read(
        &self,
        rows: impl IntoIterator<Item = Range<usize>>,
        records: RecordsMut,
    ) -> Result<()> {
        let rows = Positions::of_rows(rows);
        let outcome = self.root.read_tiles(Origin::Rows(rows.clone()), records.places(), TILE);
        let row = |index| rows.each().nth(index).unwrap_or(index);
        outcome.map_err(|fault| fault.renumbered(row).at_row(0))
    }

    /// Converts `rows`, of the format given to [`of_format`](Self::of_format), into as many records.
    pub(crate) fn unpack(&self, rows: Records, records: RecordsMut) -> Outcome {
        self.root.read_tiles(Origin::Memory(Items::from(rows)), records.places(), TILE)
    }
}
