//! Reading blocks.

use std::collections::HashMap;

use super::index::Index;
use super::pieces::{self, Piece, Way};
use super::post::{Mail, Post};
use super::{CELLS, INDEX, METADATA, VERSION, VERSION_ATTRIBUTE};
use crate::convert::{Format, NewRecords, Plan};
use crate::error::{Result, ensure, error};
use crate::geometry::Strided;
use crate::grid::GridViewMut;
use crate::grid::blocks::{Block, Blocks, Entry};
use crate::h5::file::{Call, File};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::find;
use crate::layout::{H5MpiType, Layout};

/// Makes the blocks of some entries. Gives their interiors, and room for their metadata.
type Room<'a> = &'a mut dyn FnMut(&[Entry]) -> Result<(Vec<Strided>, *mut u8)>;

/// The open tables of a group of blocks, and the plans from their rows to our records.
struct Stored {
    index: Index,
    cells: (Table, Plan),
    metadata: Option<(Table, Plan)>,
}

impl File {
    /// Reads all blocks. Each rank gets a run of ids, and at most one block more than an even share
    /// of the cells. The ghosts have their stored widths, and default values.
    ///
    /// Cells and metadata are converted as in [`read`](Self::read). If `M` is `()`, any stored
    /// metadata is passed over.
    pub fn read_blocks<T: H5MpiType + Default, const D: usize, M: H5MpiType>(
        &self,
        name: &str,
    ) -> Result<Blocks<T, D, M>> {
        self.read_chosen(name, None)
    }

    /// [`read_blocks`](Self::read_blocks) of only these. Each rank passes its own ids, in any order,
    /// and several may ask for the same block. An id that is not stored is an error.
    pub fn read_blocks_by_id<T: H5MpiType + Default, const D: usize, M: H5MpiType>(
        &self,
        name: &str,
        ids: impl IntoIterator<Item = u64>,
    ) -> Result<Blocks<T, D, M>> {
        self.read_chosen(name, Some(ids.into_iter().collect()))
    }

    fn read_chosen<T: H5MpiType + Default, const D: usize, M: H5MpiType>(
        &self,
        name: &str,
        ids: Option<Vec<u64>>,
    ) -> Result<Blocks<T, D, M>> {
        let (mut blocks, mut metadata) = (Vec::<Block<T, D>>::new(), NewRecords::<M>::new(0)?);
        let room = &mut |entries: &[Entry]| {
            blocks = Block::all_like(entries)?;
            metadata = NewRecords::new(entries.len())?;
            let interior = |block| Ok(GridViewMut::from(block).part()?.interior());
            Ok((blocks.iter_mut().map(interior).collect::<Result<_>>()?, metadata.as_mut_ptr()))
        };
        // SAFETY: the room is for blocks of these types, and a read that succeeds has filled it.
        let metadata = unsafe {
            self.read_stored(name, ids, D, [T::LAYOUT, M::LAYOUT], room)?;
            metadata.finish()
        };
        Ok(blocks.into_iter().zip(metadata).map(|(block, its)| block.with_metadata(its)).collect())
    }

    /// # Safety
    ///
    /// `room` must give writable records of these layouts, in the shapes of the entries.
    unsafe fn read_stored(
        &self,
        name: &str,
        ids: Option<Vec<u64>>,
        axes: usize,
        [cell, metadata]: [&Layout; 2],
        room: Room,
    ) -> Result<()> {
        let which = if ids.is_some() { "some by id" } else { "all of them" };
        let detail = format!("{which}\n{axes} axes\n{}", metadata.schema_lines());
        self.call(Call::new("read the blocks", name).of(cell).with(&detail), |handle| {
            let ranks = handle.ranks();
            let stored = ranks.all_ok(Stored::open(handle, name, axes, cell, metadata))?;
            let entries = match ids {
                Some(ids) => look_up(handle, &stored.index, ids)?,
                None => deal_out(handle, &stored.index)?,
            };
            let (interiors, records) = ranks.all_ok(room(&entries))?;
            if let Some((table, plan)) = &stored.metadata {
                let record = |index: usize| records.wrapping_add(index * metadata.size());
                let pieces = (0..)
                    .zip(&entries)
                    .map(|(at, entry)| Piece::metadata(entry.id, entry.row, record(at)));
                // SAFETY: the caller vouches for the records, and the table has the index's rows.
                unsafe {
                    pieces::transfer(Way::FromFile, handle, table, plan, &Vec::from_iter(pieces))
                }
                .map_err(|error| error.within("the metadata"))?;
            }
            let (table, plan) = &stored.cells;
            let pieces = entries
                .iter()
                .zip(interiors)
                .map(|(entry, at)| Piece::cells(entry.id, entry.offset, at));
            // SAFETY: the caller vouches for the cells, and the whole index was checked.
            unsafe { pieces::transfer(Way::FromFile, handle, table, plan, &Vec::from_iter(pieces)) }
        })
    }
}

impl Stored {
    /// It does not fail together.
    fn open(
        handle: &Handle,
        name: &str,
        axes: usize,
        cell: &Layout,
        metadata: &Layout,
    ) -> Result<Self> {
        check_version(handle, name)?;
        let open = |part: &str, wanted: Option<&Format>| {
            let table = Table::open(handle, &format!("{name}/{part}"), wanted)?;
            let shape = table.shape();
            ensure!(shape.len() == 1, Format, "`{part}` has the shape {shape:?}, not one axis");
            Ok(table)
        };
        let open_as = |part: &str, layout| {
            let table = open(part, Some(&Format::memory(layout)))?;
            let plan = Plan::read_records(table.format(), layout);
            Result::<_>::Ok((
                table,
                plan.map_err(|error| error.within(format_args!("the {part}")))?,
            ))
        };
        let cells = open_as(CELLS, cell)?;
        let index = Index::new(open(INDEX, None)?, axes, cells.0.len())?;
        let metadata =
            (metadata.packed_size() > 0).then(|| open_as(METADATA, metadata)).transpose()?;
        if let Some((table, _)) = &metadata {
            let (rows, blocks) = (table.len(), index.len());
            ensure!(rows == blocks, Format, "it has {rows} rows of metadata for {blocks} blocks");
        }
        Ok(Self { index, cells, metadata })
    }
}

fn check_version(handle: &Handle, name: &str) -> Result<()> {
    let Ok(attribute) = find(handle.raw(), name)?.attr(VERSION_ATTRIBUTE) else {
        return Err(error!(
            Format,
            "it holds no blocks: it has no attribute `{VERSION_ATTRIBUTE}`"
        ));
    };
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

/// The entries of this rank's share of the cells, in order. Collective.
fn deal_out(handle: &Handle, index: &Index) -> Result<Vec<Entry>> {
    let (ranks, mut entries) = (handle.ranks(), Vec::new());
    index.scan(handle, ranks.even_share(index.len()), &mut |entry| entries.push(entry))?;
    // A block goes to the rank whose even share has its middle. Offsets will not do: they have gaps.
    let (own, cells) = ranks.share(entries.iter().map(|entry| index.cells_of(entry)).sum())?;
    let middles = entries.iter().scan(own.start, |end, entry| {
        let len = index.cells_of(entry);
        *end += len;
        Some(*end - len.div_ceil(2))
    });
    let owner = |middle| (middle as u128 * ranks.size() as u128 / cells.max(1) as u128) as usize;
    let owners = Vec::from_iter(middles.map(owner));
    let first_row = entries.first().map_or(0, |entry| entry.row);
    let owner = |entry: &Entry| owners[(entry.row - first_row) as usize];
    Ok(Post::new(ranks)?.deliver(Mail::addressed(entries, ranks.size(), owner))?.values)
}

/// The entries of `ids`, in order, from the ranks whose shares of the index have them. Collective.
fn look_up(handle: &Handle, index: &Index, mut ids: Vec<u64>) -> Result<Vec<Entry>> {
    let (ranks, post) = (handle.ranks(), Post::new(handle.ranks())?);
    let (rows, mut first) = (ranks.even_share(index.len()), Vec::new());
    index.scan(handle, rows.start..rows.end.min(rows.start + 1), &mut |entry| {
        first.push(entry.id)
    })?;
    // Only the last ranks can have no rows.
    let firsts = post.all_gather(first)?;
    let keeper = |&id: &u64| firsts.partition_point(|&first| first <= id).saturating_sub(1);
    ids.sort_unstable();
    ids.dedup();
    let questions = post.deliver(Mail::addressed(ids, ranks.size(), keeper))?;

    let mut found: HashMap<_, _> = questions.values.iter().map(|&id| (id, None)).collect();
    index.scan(handle, rows, &mut |entry| {
        found.entry(entry.id).and_modify(|answer| *answer = Some(entry));
    })?;
    let answers = questions.answered(|id| {
        found[&id]
            .ok_or_else(|| error!(NotFound, "none of its {} blocks has the id {id}", index.len()))
    });
    Ok(post.deliver(ranks.all_ok(answers)?)?.values)
}
