//! Storing blocks.

use super::arrays;
use super::index::{self, CELLS, METADATA, cell_rows, own_row};
use super::order::BlockOrder;
use crate::convert::Format;
use crate::error::Result;
use crate::grid::blocks::BlockEntry;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{create_group, create_object};
use crate::h5::table::storage::Storage;
use crate::layout::Layout;
use crate::records::{Cells, Conversion, Destination, Records};
use crate::staging::Selection;

/// What the blocks of a collection have in common.
#[derive(Clone, Copy)]
pub(crate) struct BlockType {
    pub(crate) ndim: usize,
    pub(crate) cell: &'static Layout,
    pub(crate) metadata: &'static Layout,
}

/// The borrowed blocks of one rank, in the order of their ids, with their types erased.
#[derive(Default)]
pub(crate) struct AnyBlocks<'a> {
    pub(crate) entries: Vec<BlockEntry>,
    pub(crate) interiors: Vec<Cells<'a>>,
    pub(crate) metadata: Vec<Records<'a>>,
}

/// Creates the group `name` with the blocks of all ranks. Collective.
pub(crate) fn write_blocks(
    handle: &Handle,
    name: &str,
    AnyBlocks { mut entries, interiors, metadata }: AnyBlocks,
    kind: BlockType,
    room: &mut dyn Destination,
    storage: &Storage,
) -> Result<()> {
    let BlockOrder { rows, blocks, cells } =
        BlockOrder::find(handle.ranks(), &mut entries, kind.ndim)?;
    // The filters suit any table, but the layout and the chunks were chosen for the cells.
    let mut of_rows = storage.clone();
    (of_rows.columns, of_rows.chunk) = (false, None);

    create_object(handle, name, |parent, last| {
        let group = handle.changed(create_group(parent, last).and_then(index::mark_version))?;
        index::write(handle, &group, kind.ndim, rows, blocks, &of_rows)?;
        let write = |name, layout, len, storage, selection, arrays: &[Cells]| {
            let stored = Format::stored(layout);
            let conversion = Conversion::pack(layout, Conversion::ALL, &stored)?;
            let table = Table::create(handle, &group, name, &stored, &[len], storage)?;
            table.write(handle, &selection, &mut arrays::source(&conversion, arrays))
        };
        if !kind.metadata.has_fixed_size() {
            let own = entries.iter().map(|entry| entry.row as usize).zip(metadata);
            let name = format!("{name}/{METADATA}");
            super::metadata::write(handle, (&name, blocks), own, (room, kind.metadata), &of_rows)?;
        } else if kind.metadata.packed_size() > 0 {
            let records = metadata.into_iter().map(|record| Cells::row_major(record, [1].into()));
            let rows = Selection::ranges(entries.iter().map(own_row));
            write(METADATA, kind.metadata, blocks, &of_rows, rows, &Vec::from_iter(records))?;
        }
        write(CELLS, kind.cell, cells, storage, cell_rows(&entries, kind.ndim), &interiors)
    })
}
