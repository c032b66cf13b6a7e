//! Writing the interior of a grid.

use super::chunks;
use super::source::AnyGrid;
use crate::comm::group::ProcessGroup;
use crate::convert::Format;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::grid::placement::Placement;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::create_object;
use crate::h5::table::storage::Storage;
use crate::layout::Layout;
use crate::records::Conversion;
use crate::staging::{Array, PackArray, Selection, check_tiling};

/// This rank's part of a grid, once the parts of all ranks are known to tile it.
pub(crate) struct Tile<'a> {
    pub(crate) cells: Box<dyn Array + 'a>,
    pub(crate) layout: &'static Layout,
    pub(crate) region: Region,
    /// Of the whole grid.
    pub(crate) shape: Axes,
}

/// Creates the dataset or the group `name`, of the grid's global shape. Collective.
pub(crate) fn write_grid(
    handle: &Handle,
    name: &str,
    grid: AnyGrid,
    storage: &Storage,
) -> Result<()> {
    let tile = Tile::new(handle.ranks(), grid)?;
    let stored = Format::stored(tile.layout);
    let (storage, is_two_phase) = tile.choose_chunks(handle.ranks(), storage, &stored)?;
    let conversion = &Conversion::pack(tile.layout, Conversion::ALL, &stored)?;
    let mut source = PackArray { array: &*tile.cells, conversion };
    create_object(handle, name, |group, name| {
        let table = Table::create(handle, group, name, &stored, &tile.shape, &storage)?;
        match handle.ranks() {
            #[cfg(feature = "parallel")]
            ProcessGroup::Ranks(comm) if is_two_phase => {
                let mut slab =
                    crate::staging::Slab::new(comm, tile.region, tile.shape, stored.size)?;
                table.write_each(handle, |write| {
                    slab.gather(&source, &mut |block, mut rows| {
                        write(&selection(&block), &mut rows)
                    })
                })
            }
            _ => {
                debug_assert!(!is_two_phase);
                table.write(handle, &selection(&tile.region), &mut source)
            }
        }
    })
}

fn selection(region: &Region) -> Selection {
    Selection::region(&region.start, &region.shape)
}

impl<'a> Tile<'a> {
    /// Collective.
    pub(crate) fn new(ranks: &ProcessGroup, grid: AnyGrid<'a>) -> Result<Self> {
        let AnyGrid { layout, interior } = grid;
        let shape = interior.as_ref().map(|(_, at)| at.global_shape).unwrap_or_default();
        let (cells, Placement { region, .. }) =
            ranks.agree("the grid", &format_args!("the global shape {shape:?}"), interior)?;
        shape.checked_cells(layout.packed_size())?;
        check_tiling(region, shape, &|numbers| ranks.sums(numbers))?;
        Ok(Self { cells, layout, region, shape })
    }

    /// The greatest length of any rank's part along each axis. Collective.
    pub(crate) fn largest_part(&self, ranks: &ProcessGroup) -> Result<Axes> {
        let own = self.region.shape.iter().copied().filter(|_| self.region.cells() > 0);
        let mut lens = own.chain(std::iter::repeat(0));
        let lens = [(); crate::geometry::MAX_AXES].map(|()| lens.next().unwrap_or(0));
        let ((), largest) = ranks.greatest_if_ok(Ok(()), lens)?;
        Ok(Axes::from_fn(self.shape.len(), |axis| largest[axis]))
    }

    /// Adds chunks that follow the parts, where the caller chose none and they help. Also tells
    /// whether the ranks must instead exchange cells, so as to write long runs. Collective.
    fn choose_chunks(
        &self,
        ranks: &ProcessGroup,
        storage: &Storage,
        stored: &Format,
    ) -> Result<(Storage, bool)> {
        let (shape, mut storage) = (self.shape, storage.clone());
        if storage.chunk.is_some() || shape.len() == 1 || shape.contains(&0) {
            return Ok((storage, false));
        }
        let share = self.largest_part(ranks)?;
        let columns = stored.members().iter().filter(|_| storage.columns);
        let size = columns.map(|column| column.format.size).max().unwrap_or(stored.size);
        if storage.is_filtered() {
            // A round holds a chunk of every column.
            storage.chunk = Some(chunks::following(shape, share, stored.size, true).to_vec());
        } else if chunks::has_short_runs(shape, share, stored.size) {
            let size = size.max(stored.size / 8);
            let chunk = chunks::following(shape, share, size, false);
            if ranks.greatest(chunks::has_short_runs_in(chunk, self.region, size).into())? > 0 {
                return Ok((storage, true));
            }
            storage.chunk = Some(chunk.to_vec());
        }
        Ok((storage, false))
    }
}
