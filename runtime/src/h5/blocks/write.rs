//! Storing blocks.

use super::arrays::{self, Located};
use super::index::{self, CELLS, METADATA};
use super::order::Order;
use crate::convert::Format;
use crate::error::Result;
use crate::grid::blocks::Entry;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{create_group, create_object};
use crate::h5::table::storage::Storage;
use crate::layout::Layout;
use crate::records::{Cells, Conversion, Records};
use crate::staging::Destination;

/// What the blocks of a collection have in common.
#[derive(Clone, Copy)]
pub(crate) struct BlockType {
    pub(crate) ndim: usize,
    pub(crate) cell: &'static Layout,
    pub(crate) metadata: &'static Layout,
}

/// A borrowed block with its types erased.
pub(crate) struct AnyBlock<'a> {
    pub(crate) interior: Cells<'a>,
    pub(crate) metadata: Records<'a>,
}

/// Creates the group `name` with the blocks of all ranks, which each has sorted by id. Collective.
pub(crate) fn write_blocks(
    handle: &Handle,
    name: &str,
    (entries, blocks): (Vec<Entry>, Vec<AnyBlock>),
    BlockType { ndim, cell, metadata }: BlockType,
    room: &mut dyn Destination,
    storage: &Storage,
) -> Result<()> {
    let ids = Vec::from_iter(entries.iter().map(|entry| entry.id));
    let Order { places, rows, blocks: len, cells } = Order::find(handle.ranks(), entries, ndim)?;
    // The filters suit any table, but the layout and the chunks were chosen for the cells.
    let mut of_rows = storage.clone();
    (of_rows.columns, of_rows.chunk) = (false, None);
    let each = || ids.iter().zip(&places).zip(&blocks);

    let of_metadata = format!("{name}/{METADATA}");
    create_object(handle, name, |parent, name| {
        let group = handle.changed(create_group(parent, name).and_then(index::mark_version))?;
        index::write(handle, &group, ndim, rows, len, &of_rows)?;
        let write = |name, layout, len, storage, arrays: Vec<_>| {
            let stored = Format::stored(layout);
            let conversion = Conversion::pack(layout, Conversion::ALL, &stored)?;
            let table = Table::create(handle, &group, name, &stored, &[len], storage)?;
            arrays::write(handle, &table, &conversion, &arrays)
        };
        if !metadata.has_fixed_size() {
            let own = each().map(|((_, &[row, _]), block)| (row as usize, block.metadata));
            super::metadata::write(handle, (&of_metadata, len), own, (room, metadata), &of_rows)?;
        } else if metadata.packed_size() > 0 {
            let records = each().map(|((&id, &[first_row, _]), block)| Located {
                id,
                first_row,
                cells: Cells::row_major(block.metadata, [1].into()),
            });
            write(METADATA, metadata, len, &of_rows, records.collect())?;
        }
        let interiors = each().map(|((&id, &[_, first_row]), block)| Located {
            id,
            first_row,
            cells: block.interior,
        });
        write(CELLS, cell, cells, storage, interiors.collect())
    })
}
