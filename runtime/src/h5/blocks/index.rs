//! The format of a group of blocks: its version, and the table that says where each block is.

use std::mem::offset_of;
use std::ops::Range;

use hdf5::Group;

use crate::convert::{Class, Format, Member, Role};
use crate::error::{Error, Result, ensure, error};
use crate::grid::blocks::BlockEntry;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::find;
use crate::h5::table::storage::Storage;
use crate::layout::H5MpiType;
use crate::records::{Conversion, Records, RecordsMut};
use crate::staging::{Pack, Selection};

/// The attribute of the group that holds the version of the format.
const VERSION_ATTRIBUTE: &str = "h5mpi_blocks";
const VERSION: u32 = 1;

pub(crate) const INDEX: &str = "index";
pub(crate) const CELLS: &str = "cells";
pub(crate) const METADATA: &str = "metadata";

/// Planning a read takes time for each row, and a small file may claim any number of them.
const ROWS_PER_READ: usize = 1 << 20;

/// A stored index, which is not trusted.
pub(super) struct Index {
    table: Table,
    conversion: Conversion,
    pub(super) axes: usize,
    /// The length of the table of cells.
    cells: usize,
}

/// The block's row of the index and of the metadata.
pub(super) fn own_row(entry: &BlockEntry) -> Range<usize> {
    entry.row as usize..entry.row as usize + 1
}

/// The rows that the blocks have in the table of cells.
pub(super) fn cell_rows(entries: &[BlockEntry], axes: usize) -> Selection {
    Selection::ranges(
        entries
            .iter()
            .map(|entry| entry.offset as usize..entry.offset as usize + entry.shape(axes).cells()),
    )
}

pub(super) fn mark_version(group: Group) -> Result<Group> {
    group.new_attr::<u32>().create(VERSION_ATTRIBUTE)?.write_scalar(&VERSION)?;
    Ok(group)
}

pub(super) fn check_version(handle: &Handle, name: &str) -> Result<()> {
    let attribute = find(handle.raw(), name)?.attr(VERSION_ATTRIBUTE).map_err(|_| {
        error!(Format, "it holds no blocks: it has no attribute `{VERSION_ATTRIBUTE}`")
    })?;
    let version = attribute.read_scalar::<i64>().ok().filter(|&version| version > 0);
    let version =
        version.ok_or_else(|| error!(Format, "`{VERSION_ATTRIBUTE}` is not a version"))?;
    ensure!(
        version <= VERSION.into(),
        Format,
        "its format has version {version}, but this h5mpi reads up to {VERSION}: use a newer one"
    );
    Ok(())
}

/// The number of blocks in the group `name`, unless it is no group of blocks.
#[cfg(feature = "cli")]
pub(crate) fn count_blocks(handle: &Handle, name: &str) -> Result<Option<usize>> {
    if !crate::h5::sys::dataset::has_attribute(&find(handle.raw(), name)?, VERSION_ATTRIBUTE)? {
        return Ok(None);
    }
    check_version(handle, name)?;
    Ok(Some(Table::open(handle, &format!("{name}/{INDEX}"), None)?.len()))
}

/// The members of the index, where they are in a [`BlockEntry`].
fn entry_format(axes: usize) -> Format {
    let number = || Format::memory(u64::LAYOUT);
    let members = [
        ("id", offset_of!(BlockEntry, id), number()),
        ("offset", offset_of!(BlockEntry, offset), number()),
        ("shape", offset_of!(BlockEntry, shape), Format::array(&[axes], number())),
        ("ghosts", offset_of!(BlockEntry, ghosts), Format::array(&[axes], number())),
    ];
    let member = |(name, offset, format)| Member { offset, ..Member::named(name, format) };
    let class = Class::Struct { members: members.map(member).into(), role: Role::Plain };
    Format { size: size_of::<BlockEntry>(), class }
}

/// Creates an index of `len` rows, of which this rank has those of `entries`, in order. Collective.
pub(super) fn write(
    handle: &Handle,
    group: &Group,
    axes: usize,
    entries: Vec<BlockEntry>,
    len: usize,
    storage: &Storage,
) -> Result<()> {
    let (ours, stored) = (entry_format(axes), entry_format(axes).packed());
    let conversion = &Conversion::between(&ours, &stored)?;
    let table = Table::create(handle, group, INDEX, &stored, &[len], storage)?;
    let rows = entries.first().map(|first| first.row as usize..first.row as usize + entries.len());
    let records = Records::bytes(bytemuck::cast_slice(&entries), size_of::<BlockEntry>());
    table.write(handle, &Selection::ranges(rows), &mut Pack { records, conversion, first_row: 0 })
}

impl Index {
    /// `table` is the index of so many `cells`.
    pub(super) fn new(table: Table, axes: usize, cells: usize) -> Result<Self> {
        let shape = table.format().member("shape").map(|shape| &shape.format.class);
        if let Some(Class::Array { dims, .. }) = shape
            && let &[stored] = &dims[..]
        {
            ensure!(stored == axes, Input, "the blocks have {stored} axes, not {axes}");
        }
        let conversion = Conversion::between(table.format(), &entry_format(axes));
        let conversion = conversion.map_err(|error| error.within("the index"))?;
        Ok(Self { table, conversion, axes, cells })
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    /// Shows each of the `rows` to `visit`, once it is checked against the cells and the row before.
    /// Collective.
    ///
    /// If the ranks scan all rows between them, the ids ascend and the blocks' cells do, too.
    pub(super) fn scan(
        &self,
        handle: &Handle,
        rows: Range<usize>,
        visit: &mut dyn FnMut(BlockEntry),
    ) -> Result<()> {
        let mut reads = crate::split::pieces(rows.len(), ROWS_PER_READ);
        let scanned = reads.try_for_each(|read| {
            self.scan_at_once(rows.start + read.start..rows.start + read.end, visit)
        });
        handle.ranks().all_ok(scanned)
    }

    fn scan_at_once(&self, rows: Range<usize>, visit: &mut dyn FnMut(BlockEntry)) -> Result<()> {
        let first = rows.start.saturating_sub(1);
        let (mut entries, mut before) = (Vec::new(), None);
        let selection = Selection::rows(self.table.shape(), first..rows.end);
        let scanned = self.table.read(&selection, &mut |span: Range<usize>, stored: Records| {
            entries.resize(span.len(), BlockEntry::default());
            let to =
                RecordsMut::bytes(bytemuck::cast_slice_mut(&mut entries), size_of::<BlockEntry>());
            self.conversion.run(stored, to, first + span.start)?;
            for (&entry, row) in entries.iter().zip(first + span.start..) {
                let in_row = |error: Error| error.within(format_args!("row {row}")).with_row(row);
                before = Some((entry.id, self.check(&entry, before).map_err(in_row)?));
                if row >= rows.start {
                    visit(BlockEntry { row: row as u64, ..entry });
                }
            }
            Ok(())
        });
        scanned.map_err(|error| error.within("the index"))
    }

    /// Gives the end of the entry's cells. `before` is the id and the end of the row before.
    fn check(&self, entry: &BlockEntry, before: Option<(u64, u64)>) -> Result<u64> {
        let (id, offset, shape, cells) =
            (entry.id, entry.offset, entry.shape(self.axes), self.cells);
        let end = shape.checked_cells(1).ok().and_then(|len| offset.checked_add(len as u64));
        let end = end.filter(|&end| end <= cells as u64).ok_or_else(|| {
            error!(
                Format,
                "block {id}, of shape {shape:?} at offset {offset}, is not within the {cells} cells"
            )
        })?;
        if let Some((other, other_end)) = before {
            ensure!(id != other, Format, "the block id {id} is a duplicate");
            ensure!(id > other, Format, "the ids are out of order: {id} follows {other}");
            ensure!(
                offset >= other_end,
                Format,
                "block {id} begins at offset {offset}, before block {other} ends at {other_end}"
            );
        }
        Ok(end)
    }
}
