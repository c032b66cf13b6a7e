//! Storing blocks.

use hdf5::Group;

use super::pieces::{self, Piece, Way};
use super::post::{Mail, Post};
use super::{CELLS, METADATA, VERSION, VERSION_ATTRIBUTE, index};
use crate::comm::group::ProcessGroup;
use crate::convert::{Format, Plan};
use crate::error::{Error, Result};
use crate::geometry::Strided;
use crate::grid::GridView;
use crate::grid::blocks::{Blocks, Entry};
use crate::grid::scramble::scramble;
use crate::h5::file::{Call, File};
use crate::h5::table::Table;
use crate::h5::table::names::{create_group, create_whole};
use crate::h5::table::storage::Storage;
use crate::layout::{H5MpiType, Layout};

/// With so many samples for each, no sorter is likely to get twice its share of the index.
const SAMPLES_PER_SORTER: usize = 32;
/// All ranks get the samples of every sorter, so there are no more sorters than have this much to do.
const LEAST_ROWS_PER_SORTER: usize = 1024;

/// A borrowed block with its types forgotten.
struct Borrowed {
    id: u64,
    interior: Strided,
    metadata: *const u8,
}

/// Where a block goes: its row of the index, and the offset of its cells.
type Place = [u64; 2];

/// The order of all blocks, as far as one rank knows it.
struct Order {
    /// Those of this rank's blocks.
    places: Vec<Place>,
    /// The adjacent rows of the index that this rank writes.
    rows: Vec<Entry>,
    blocks: usize,
    cells: usize,
}

impl File {
    /// Stores the blocks of all ranks as the group `name`, in the order of their ids. A rank may
    /// have none. The widths of the ghosts are stored, and their cells are not.
    ///
    /// ```
    /// use h5mpi::{Block, Blocks};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// let block = |id| Block::from_fn(id, [4, 2 + id as usize], [1, 1], |[x, _]| x as f64);
    /// let mesh = (0..5).map(block).collect::<h5mpi::Result<Blocks<f64, 2>>>()?;
    /// file.write_blocks("mesh", &mesh)?;
    /// assert_eq!(file.read_blocks("mesh")?, mesh);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_blocks<T: H5MpiType, const D: usize, M: H5MpiType>(
        &self,
        name: &str,
        blocks: &Blocks<T, D, M>,
    ) -> Result<()> {
        self.write_blocks_with(name, blocks, &Storage::new())
    }

    /// [`write_blocks`](Self::write_blocks) with the cells as columns, in chunks or compressed.
    pub fn write_blocks_with<T: H5MpiType, const D: usize, M: H5MpiType>(
        &self,
        name: &str,
        blocks: &Blocks<T, D, M>,
        storage: &Storage,
    ) -> Result<()> {
        let mut blocks = Vec::from_iter(blocks);
        // They are in order, unless one was overwritten with another.
        blocks.sort_unstable_by_key(|block| block.id());
        let borrowed = blocks.into_iter().map(|block| {
            let (interior, metadata) =
                (GridView::from(block).part()?.interior(), &raw const block.metadata);
            Ok((block.entry(), Borrowed { id: block.id(), interior, metadata: metadata.cast() }))
        });
        // SAFETY: the blocks are borrowed, and these are their types.
        unsafe { self.write_borrowed(name, borrowed.collect(), D, [T::LAYOUT, M::LAYOUT], storage) }
    }

    /// # Safety
    ///
    /// The blocks must be live and sorted by id, and have these axes and layouts.
    unsafe fn write_borrowed(
        &self,
        name: &str,
        borrowed: Result<(Vec<Entry>, Vec<Borrowed>)>,
        axes: usize,
        [cell, metadata]: [&Layout; 2],
        storage: &Storage,
    ) -> Result<()> {
        let detail = format!("{axes} axes\n{}{}", metadata.schema_lines(), storage.line());
        self.call(Call::new("write the blocks", name).of(cell).with(&detail), |handle| {
            let (entries, borrowed) = handle.ranks().all_ok(borrowed)?;
            let Order { places, rows, blocks, cells } = Order::find(handle.ranks(), entries, axes)?;
            // The filters suit any table, but the layout and the chunks were chosen for the cells.
            let mut of_rows = storage.clone();
            (of_rows.columns, of_rows.chunk) = (false, None);

            create_whole(handle, name, |parent, name| {
                let group = create_group(handle, parent, name)?;
                handle.changed(write_version(&group).map_err(Error::from))?;
                index::write(handle, &group, axes, rows, blocks, &of_rows)?;
                let write = |name, layout, len, storage, piece: fn(&Borrowed, Place) -> Piece| {
                    let stored = Format::stored(layout);
                    let plan = Plan::write(&Format::memory(layout), &stored)?;
                    let table = Table::create(handle, &group, name, &stored, &[len], storage)?;
                    let pieces =
                        borrowed.iter().zip(&places).map(|(block, &place)| piece(block, place));
                    // SAFETY: the caller vouches for the records, and their rows follow their ids.
                    unsafe {
                        pieces::transfer(
                            Way::ToFile,
                            handle,
                            &table,
                            &plan,
                            &Vec::from_iter(pieces),
                        )
                    }
                };
                if metadata.packed_size() > 0 {
                    write(METADATA, metadata, blocks, &of_rows, |block, [row, _]| {
                        Piece::metadata(block.id, row, block.metadata.cast_mut())
                    })?;
                }
                write(CELLS, cell, cells, storage, |block, [_, offset]| {
                    Piece::cells(block.id, offset, block.interior)
                })
            })
        })
    }
}

fn write_version(group: &Group) -> hdf5::Result<()> {
    group.new_attr::<u32>().create(VERSION_ATTRIBUTE)?.write_scalar(&VERSION)
}

impl Order {
    /// A sample sort of the entries, which each rank has sorted by id. Collective.
    fn find(ranks: &ProcessGroup, entries: Vec<Entry>, axes: usize) -> Result<Self> {
        let (post, size) = (Post::new(ranks)?, ranks.size());
        let [blocks] = ranks.sums([entries.len() as u64])?;
        let sorters = (blocks as usize / LEAST_ROWS_PER_SORTER).clamp(1, size);
        // Chosen by a hash, the samples follow no pattern that the ids have.
        let one_in = (blocks / (SAMPLES_PER_SORTER * sorters) as u64).max(1);
        let ids = entries.iter().map(|entry| entry.id);
        let mut samples =
            post.all_gather(ids.filter(|&id| scramble(id).is_multiple_of(one_in)).collect())?;
        samples.sort_unstable();
        let sorter = |entry: &Entry| {
            let below = samples.partition_point(|&id| id < entry.id);
            // They are spread over the ranks, and so over the nodes.
            below * sorters / (samples.len() + 1) * size / sorters
        };
        let mut mail = post.deliver(Mail::addressed(entries, size, sorter))?;

        let mut sorted: Vec<_> = mail.values.iter().map(|entry| entry.id).zip(0usize..).collect();
        sorted.sort();
        let twins = sorted.windows(2).find(|pair| pair[0].0 == pair[1].0);
        ranks.all_ok(twins.map_or(Ok(()), |pair| {
            Err(Entry::duplicate(pair[0].0, [pair[0].1, pair[1].1].map(|at| mail.rank_of(at))))
        }))?;

        let len = |entry: &Entry| entry.shape(axes).iter().product::<usize>();
        let (own_rows, blocks) = ranks.share(sorted.len())?;
        let (own_cells, cells) = ranks.share(mail.values.iter().map(len).sum())?;
        let mut offset = own_cells.start;
        let rows = sorted.into_iter().zip(own_rows).map(|((_, at), row)| {
            let entry = &mut mail.values[at];
            (entry.row, entry.offset) = (row as u64, offset as u64);
            offset += len(entry);
            *entry
        });
        let rows = rows.collect();
        let places = mail.answered(|entry| Ok([entry.row, entry.offset]))?;
        Ok(Self { places: post.deliver(places)?.values, rows, blocks, cells })
    }
}
