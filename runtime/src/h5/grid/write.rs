//! Writing the interior of a grid.

use super::axes::{Dimensions, write_axes};
use super::chunks;
use super::source::AnyGrid;
use crate::comm::group::ProcessGroup;
use crate::convert::Format;
use crate::error::Result;
use crate::geometry::{Axes, MAX_AXES, Region};
use crate::grid::Axis;
use crate::grid::placement::Placement;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{create_object, find};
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
    /// Empty unless its decomposition has any.
    pub(crate) axes: &'a [Axis],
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
    let dimensions = (storage.columns && !tile.axes.is_empty())
        .then_some(Dimensions { axes: tile.axes, has_time: false });
    let stored =
        dimensions.as_ref().map_or(Ok(stored), |dimensions| dimensions.columns_for(tile.layout))?;
    create_object(handle, name, |parent, name| {
        let table = Table::create(handle, parent, name, &stored, &tile.shape, &storage)?;
        if let Some(dimensions) = dimensions {
            dimensions.attach(handle, parent, name, &table)?;
        } else if !tile.axes.is_empty() {
            write_axes(handle, &handle.ranks().all_ok(find(parent, name))?, tile.axes)?;
        }
        #[cfg(feature = "parallel")]
        if let Some(comm) = handle.ranks().comm().filter(|_| is_two_phase) {
            let slab = crate::staging::Slab::new(comm, tile.region, tile.shape, stored.size)?;
            return table.write_each(handle, |write| {
                slab.gather(&source, &mut |block, mut rows| {
                    write(&Selection::rows(&tile.shape, block), &mut rows)
                })
            });
        }
        debug_assert!(!is_two_phase);
        table.write(handle, &Selection::region(&tile.region.start, &tile.region.shape), &mut source)
    })
}

impl<'a> Tile<'a> {
    /// Collective.
    pub(crate) fn new(ranks: &ProcessGroup, grid: AnyGrid<'a>) -> Result<Self> {
        let AnyGrid { layout, interior, axes } = grid;
        let shape = interior.as_ref().map(|(_, at)| at.global_shape).unwrap_or_default();
        let (cells, Placement { region, .. }) = ranks.agree(
            "the grid",
            &format_args!("the global shape {shape:?}\nthe axes {axes:?}"),
            interior,
        )?;
        shape.checked_cells(layout.packed_size())?;
        check_tiling(region, shape, &|numbers| ranks.sums(numbers))?;
        Ok(Self { cells, layout, region, shape, axes })
    }

    /// The greatest length of any rank's part along each axis. Collective.
    pub(crate) fn largest_part(&self, ranks: &ProcessGroup) -> Result<Axes> {
        let mut lens = [0; MAX_AXES];
        if self.region.cells() > 0 {
            lens[..self.shape.len()].copy_from_slice(&self.region.shape);
        }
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
        let size = chunks::chunked_size(stored, &storage);
        let is_filtered = storage.is_filtered();
        if is_filtered || chunks::has_short_runs(shape, share, stored.size) {
            let chunk = chunks::following(shape, share, size, is_filtered);
            let is_ragged = chunks::has_short_runs_in(chunk, self.region, size);
            if !is_filtered && ranks.greatest(is_ragged.into())? > 0 {
                return Ok((storage, true));
            }
            storage.chunk = Some(chunk.to_vec());
        }
        Ok((storage, false))
    }
}
