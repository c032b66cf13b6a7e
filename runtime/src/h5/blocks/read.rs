//! Reading blocks.

use std::collections::HashMap;
use std::ops::Range;

use super::arrays;
use super::index::{CELLS, INDEX, Index, METADATA, cell_rows, check_version, own_row};
use super::order::{by_rank, concatenated};
use super::write::BlockType;
use crate::convert::Format;
use crate::error::{Result, ensure, error};
use crate::grid::blocks::BlockEntry;
use crate::h5::handle::Handle;
use crate::h5::reader::Reader;
use crate::h5::table::Table;
use crate::records::{CellsMut, Conversion, Records, RecordsMut};
use crate::staging::Selection;

/// The open tables of a group of blocks.
pub(crate) struct StoredBlocks {
    index: Index,
    cells: Table,
    conversion: Conversion,
    /// None if the type that is wanted stores nothing.
    metadata: Option<Reader>,
}

impl StoredBlocks {
    /// It involves no other rank.
    pub(crate) fn open(handle: &Handle, name: &str, kind: BlockType) -> Result<Self> {
        check_version(handle, name)?;
        let check_axes = |part: &str, shape: &[usize]| {
            ensure!(shape.len() == 1, Format, "`{part}` has the shape {shape:?}, not one axis");
            Ok(())
        };
        let open = |part: &str, wanted: Option<&Format>| {
            let table = Table::open(handle, &format!("{name}/{part}"), wanted)?;
            check_axes(part, table.shape()).and(Ok(table))
        };
        let cells = open(CELLS, Some(&Format::memory(kind.cell)))?;
        let conversion = Conversion::unpack(cells.format(), kind.cell);
        let conversion = conversion.map_err(|error| error.within("the cells"))?;
        let index = Index::new(open(INDEX, None)?, kind.ndim, cells.len())?;
        let mut metadata = None;
        if kind.metadata.packed_size() > 0 {
            let reader = Reader::open(handle, &format!("{name}/{METADATA}"), kind.metadata, None);
            let reader = reader.map_err(|error| error.within("the metadata"))?;
            check_axes(METADATA, reader.shape())?;
            let (rows, blocks) = (reader.len(), index.len());
            ensure!(rows == blocks, Format, "it has {rows} rows of metadata for {blocks} blocks");
            metadata = Some(reader);
        }
        Ok(Self { index, cells, conversion, metadata })
    }

    /// The blocks with `ids`, or else an even share of all. They are in the order of their ids, and
    /// checked against the tables. Collective.
    pub(crate) fn entries(
        &self,
        handle: &Handle,
        ids: Option<Vec<u64>>,
    ) -> Result<Vec<BlockEntry>> {
        match ids {
            Some(ids) => look_up(handle, &self.index, ids),
            None => even_share(handle, &self.index),
        }
    }

    /// Fills an interior for each entry. It involves no other rank.
    pub(crate) fn read_cells(
        &self,
        entries: &[BlockEntry],
        interiors: Vec<CellsMut>,
    ) -> Result<()> {
        let mut sink = arrays::sink(&self.conversion, interiors, entries);
        self.cells.read(&cell_rows(entries, self.index.axes), &mut sink)
    }

    /// Fills a record for each entry. It involves no other rank.
    pub(crate) fn read_metadata(
        &self,
        entries: &[BlockEntry],
        mut records: RecordsMut,
    ) -> Result<()> {
        let rows = entries.iter().map(own_row);
        let Some(reader) = &self.metadata else { return Ok(()) };
        let read = match reader.as_fixed() {
            None => reader.read_ranges(rows, records),
            Some((table, conversion)) => {
                table.read(&Selection::ranges(rows), &mut |at: Range<usize>, stored: Records| {
                    conversion.try_run(stored, records.slice(at.clone())).map_err(|fault| {
                        fault.at(format_args!("block {}", entries[at.start + fault.row].id))
                    })
                })
            }
        };
        read.map_err(|error| error.within("the metadata"))
    }
}

/// The entries of this rank's share of the cells, in order. Collective.
fn even_share(handle: &Handle, index: &Index) -> Result<Vec<BlockEntry>> {
    let (ranks, mut entries) = (handle.ranks(), Vec::new());
    index.scan(handle, ranks.even_share(index.len()), &mut |entry| entries.push(entry))?;
    // A block goes to the rank whose even share has its middle. Offsets will not do: they have gaps.
    let cells_of = |entry: &BlockEntry| entry.shape(index.axes).cells();
    let (own, cells) = ranks.share(entries.iter().map(cells_of).sum())?;
    let mut end = own.start;
    let owner = |entry: &BlockEntry| {
        let len = cells_of(entry);
        end += len;
        let middle = (end - len.div_ceil(2)).min(cells.saturating_sub(1));
        (middle as u128 * ranks.size() as u128 / cells.max(1) as u128) as usize
    };
    Ok(concatenated(ranks.sparse_exchange(by_rank(&entries, owner))?))
}

/// The entries of `ids`, in order, from the ranks whose shares of the index have them. Collective.
fn look_up(handle: &Handle, index: &Index, mut ids: Vec<u64>) -> Result<Vec<BlockEntry>> {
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
