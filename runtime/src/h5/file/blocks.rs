//! The calls of [`File`] that read and write blocks.

use crate::error::Result;
use crate::grid::blocks::{Block, Blocks};
use crate::grid::{GridView, GridViewMut};
use crate::h5::blocks::read::StoredBlocks;
use crate::h5::blocks::write::{AnyBlocks, BlockType, write_blocks};
use crate::h5::file::{Call, File};
use crate::h5::table::storage::Storage;
use crate::layout::H5MpiType;
use crate::records::{NewVec, Records, fill_vec};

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
        let erase = || {
            let mut erased = AnyBlocks::default();
            for block in blocks {
                erased.entries.push(block.entry());
                erased.interiors.push(GridView::from(block).interior()?.0);
                erased.metadata.push(Records::of_any(std::slice::from_ref(&block.metadata)));
            }
            Ok(erased)
        };
        let kind = BlockType { ndim: D, cell: T::LAYOUT, metadata: M::LAYOUT };
        let detail = format!("{D} axes\n{}{}", M::LAYOUT.schema_lines(), storage.line());
        let call = Call::new("write the blocks", name).of(T::LAYOUT).leaving_rows_alone();
        self.call(call.with(&detail), |handle| {
            let (erased, room) =
                (handle.ranks().all_ok(erase())?, &mut NewVec::<M>::reusing(Vec::new()));
            write_blocks(handle, name, erased, kind, room, storage)
        })
    }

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
        let which = if ids.is_some() { "some by id" } else { "all of them" };
        let detail = format!("{which}\n{D} axes\n{}", M::LAYOUT.schema_lines());
        let kind = BlockType { ndim: D, cell: T::LAYOUT, metadata: M::LAYOUT };
        let call = Call::new("read the blocks", name).of(T::LAYOUT).with(&detail);
        let (metadata, blocks) = fill_vec::<M, _>(Vec::new(), |metadata| {
            self.call(call, |handle| {
                let stored = handle.read_metadata(|| StoredBlocks::open(handle, name, kind));
                let stored = handle.ranks().all_ok(stored)?;
                let entries = stored.entries(handle, ids)?;
                let mut read = || {
                    let mut blocks = Block::<T, D>::all_like(&entries)?;
                    let interiors = blocks
                        .iter_mut()
                        .map(|block| Ok(GridViewMut::from(block).into_interior()?.0));
                    stored.read_metadata(&entries, metadata.reserve(entries.len())?)?;
                    stored.read_cells(&entries, interiors.collect::<Result<_>>()?)?;
                    Ok(blocks)
                };
                handle.ranks().all_ok(read())
            })
        })?;
        Ok(blocks.into_iter().zip(metadata).map(|(block, its)| block.with_metadata(its)).collect())
    }
}
