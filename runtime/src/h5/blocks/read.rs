//! Reading blocks.

use std::collections::HashMap;

use super::arrays::{self, Located};
use super::index::{CELLS, INDEX, Index, METADATA, check_version};
use super::order::{by_rank, concatenated};
use super::write::BlockType;
use crate::convert::Format;
use crate::error::{Result, ensure, error};
use crate::grid::blocks::Entry;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::variable::VariableReader;
use crate::h5::variable::groups::Marked;
use crate::records::{CellsMut, Conversion, RecordsMut};

/// The open tables of a group of blocks, and the blocks that this rank reads from them.
pub(crate) struct StoredBlocks {
    /// In the order of their ids, and checked against the tables.
    pub(crate) entries: Vec<Entry>,
    cells: (Table, Conversion),
    metadata: Metadata,
}

enum Metadata {
    None,
    Fixed(Table, Conversion),
    /// The stored type or the wanted one has no fixed size.
    Variable(VariableReader),
}

impl StoredBlocks {
    /// Finds the blocks with `ids`, or else an even share of all. Collective.
    pub(crate) fn open(
        handle: &Handle,
        name: &str,
        kind: BlockType,
        ids: Option<Vec<u64>>,
    ) -> Result<Self> {
        let opened = handle.read_metadata(|| Self::open_tables(handle, name, kind));
        let (tables, index) = handle.ranks().all_ok(opened)?;
        let entries = match ids {
            Some(ids) => look_up(handle, &index, ids),
            None => even_share(handle, &index),
        };
        Ok(Self { entries: entries?, ..tables })
    }

    /// Fills an interior and a record of `metadata` for each entry. It involves no other rank.
    pub(crate) fn read(&self, interiors: Vec<CellsMut>, metadata: RecordsMut) -> Result<()> {
        if let Metadata::Variable(reader) = &self.metadata {
            let rows = self.entries.iter().map(|entry| entry.row as usize..entry.row as usize + 1);
            reader.read(rows, metadata).map_err(|error| error.within("the metadata"))?;
        } else if let Metadata::Fixed(table, conversion) = &self.metadata {
            let (mut rest, mut records) = (metadata, Vec::new());
            for entry in &self.entries {
                let record;
                (record, rest) = rest.split_at(1);
                let cells = CellsMut::row_major(record, [1].into());
                records.push(Located { id: entry.id, first_row: entry.row, cells });
            }
            arrays::read(table, conversion, &mut records)
                .map_err(|error| error.within("the metadata"))?;
        }
        let interiors = (self.entries.iter().zip(interiors)).map(|(entry, cells)| Located {
            id: entry.id,
            first_row: entry.offset,
            cells,
        });
        arrays::read(&self.cells.0, &self.cells.1, &mut Vec::from_iter(interiors))
    }

    fn open_tables(handle: &Handle, name: &str, kind: BlockType) -> Result<(Self, Index)> {
        check_version(handle, name)?;
        let open = |part: &str, wanted: Option<&Format>| {
            let table = Table::open(handle, &format!("{name}/{part}"), wanted)?;
            let shape = table.shape();
            ensure!(shape.len() == 1, Format, "`{part}` has the shape {shape:?}, not one axis");
            Ok(table)
        };
        let open_as = |part: &str, layout| {
            let table = open(part, Some(&Format::memory(layout)))?;
            let conversion = Conversion::unpack(table.format(), layout);
            conversion
                .map(|it| (table, it))
                .map_err(|error| error.within(format_args!("the {part}")))
        };
        let cells = open_as(CELLS, kind.cell)?;
        let index = Index::new(open(INDEX, None)?, kind.ndim, cells.0.len())?;
        let of_metadata = &format!("{name}/{METADATA}");
        let (metadata, rows) = if kind.metadata.packed_size() == 0 {
            (Metadata::None, index.len())
        } else if kind.metadata.has_fixed_size()
            && Marked::open(handle.raw(), of_metadata)?.is_none()
        {
            let (table, conversion) = open_as(METADATA, kind.metadata)?;
            let rows = table.len();
            (Metadata::Fixed(table, conversion), rows)
        } else {
            let reader = VariableReader::open(handle, of_metadata, kind.metadata, &[]);
            let reader = reader.map_err(|error| error.within("the metadata"))?;
            let rows = reader.shape().iter().product();
            (Metadata::Variable(reader), rows)
        };
        let blocks = index.len();
        ensure!(rows == blocks, Format, "it has {rows} rows of metadata for {blocks} blocks");
        Ok((Self { entries: Vec::new(), cells, metadata }, index))
    }
}

/// The entries of this rank's share of the cells, in order. Collective.
fn even_share(handle: &Handle, index: &Index) -> Result<Vec<Entry>> {
    let (ranks, mut entries) = (handle.ranks(), Vec::new());
    index.scan(handle, ranks.even_share(index.len()), &mut |entry| entries.push(entry))?;
    // A block goes to the rank whose even share has its middle. Offsets will not do: they have gaps.
    let (own, cells) = ranks.share(entries.iter().map(|entry| index.cells_of(entry)).sum())?;
    let mut end = own.start;
    let owner = |entry: &Entry| {
        let len = index.cells_of(entry);
        end += len;
        let middle = (end - len.div_ceil(2)).min(cells.saturating_sub(1));
        (middle as u128 * ranks.size() as u128 / cells.max(1) as u128) as usize
    };
    Ok(concatenated(ranks.sparse_exchange(by_rank(&entries, owner))?))
}

/// The entries of `ids`, in order, from the ranks whose shares of the index have them. Collective.
fn look_up(handle: &Handle, index: &Index, mut ids: Vec<u64>) -> Result<Vec<Entry>> {
    let ranks = handle.ranks();
    let (rows, mut first) = (ranks.even_share(index.len()), Vec::new());
    index.scan(handle, rows.start..rows.end.min(rows.start + 1), &mut |entry| {
        first.push(entry.id)
    })?;
    // Only the last ranks can have no rows.
    let firsts = ranks.all_gather_varying(first)?;
    let holder = |&id: &u64| firsts.partition_point(|&first| first <= id).saturating_sub(1);
    ids.sort_unstable();
    ids.dedup();
    let questions = ranks.sparse_exchange(by_rank(&ids, holder))?;

    let asked = questions.iter().flat_map(|(_, ids)| ids);
    let mut found: HashMap<_, _> = asked.map(|&id| (id, None)).collect();
    index.scan(handle, rows, &mut |entry| {
        found.entry(entry.id).and_modify(|answer| *answer = Some(entry));
    })?;
    let answer = |id: &u64| {
        found[id]
            .ok_or_else(|| error!(NotFound, "none of its {} blocks has the id {id}", index.len()))
    };
    let answers = questions
        .iter()
        .map(|(rank, ids)| Ok((*rank, ids.iter().map(answer).collect::<Result<_>>()?)));
    Ok(concatenated(ranks.sparse_exchange(ranks.all_ok(answers.collect())?)?))
}
