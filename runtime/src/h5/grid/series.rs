//! Series of grids: tables whose first axis is time, and grows by one for each grid.

use hdf5::Group;

use super::axes::{Dimensions, read_axes};
use super::chunks;
use super::source::AnyGrid;
use super::write::Tile;
use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::grid::Axis;
use crate::h5::handle::Handle;
use crate::h5::table::names::{create_object, exists, find};
use crate::h5::table::storage::Storage;
use crate::h5::table::write::append_at;
use crate::h5::table::{TIME, Table};
use crate::records::Conversion;
use crate::staging::{PackArray, Selection};

/// Adds a grid and its `time` to the group `name`, which is created if need be. Collective.
pub(crate) fn append_grid(
    handle: &Handle,
    name: &str,
    time: f64,
    grid: AnyGrid,
    storage: &Storage,
) -> Result<()> {
    handle.check_writable()?;
    let (ranks, tile) = (handle.ranks(), Tile::new(handle.ranks(), grid)?);
    let axes = Axis::or_default(tile.axes, tile.shape.len());
    if !ranks.all_ok(exists(handle.raw(), name))? {
        let dimensions = Dimensions { axes: &axes, has_time: true };
        let stored = dimensions.columns_for(tile.layout)?;
        create_object(handle, name, |parent, name| {
            let table = tile.create_series(handle, parent, name, &stored, storage)?;
            dimensions.attach(handle, parent, name, &table)
        })?;
    }
    let times = format!("{name}/{TIME}");
    let open = || {
        let table = Table::open(handle, name, Some(&Format::memory(tile.layout)))?;
        tile.check_series(handle, &table)?;
        let stored = read_axes(&find(handle.raw(), name)?, axes.len())?;
        ensure!(
            tile.axes.is_empty() || stored == axes,
            Input,
            "it has the axes {stored:?}, not {axes:?}"
        );
        Table::open(handle, &times, None)?;
        Ok((Conversion::pack(tile.layout, Conversion::ALL, table.format())?, table))
    };
    let (conversion, mut table) = ranks.all_ok(open())?;
    let step = table.shape()[0];
    tile.append_to(handle, &mut table, &conversion)?;
    append_at(handle, &times, step, &[time]).inspect_err(|_| handle.undo(|| table.resize(step)))
}

impl Tile<'_> {
    /// Creates a table of columns with no steps yet, for grids like this one. Collective.
    pub(crate) fn create_series(
        &self,
        handle: &Handle,
        parent: &Group,
        name: &str,
        stored: &Format,
        storage: &Storage,
    ) -> Result<Table> {
        let (shape, mut storage) = (self.shape, storage.clone().columns());
        ensure!(!shape.contains(&0), Input, "a grid of shape {shape:?} has no cells to append");
        let chunk = match &storage.chunk {
            Some(chunk) if chunk.len() != shape.len() => chunk.clone(),
            Some(chunk) => {
                chunk.iter().zip(shape.iter()).map(|(&len, &whole)| len.min(whole)).collect()
            }
            None => {
                let (part, is_filtered) =
                    (self.largest_part(handle.ranks())?, storage.is_filtered());
                let size = chunks::chunked_size(stored, &storage);
                chunks::following(shape, part, size, is_filtered).to_vec()
            }
        };
        (storage.chunk, storage.is_series) = (Some([&[1], &chunk[..]].concat()), true);
        Table::create(handle, parent, name, stored, &[&[0], &shape[..]].concat(), &storage)
    }

    /// An error unless `table` can take this grid as another step.
    pub(crate) fn check_series(&self, handle: &Handle, table: &Table) -> Result<()> {
        let (stored, shape) = (table.shape(), self.shape);
        ensure!(
            stored.get(1..) == Some(&shape[..]),
            Input,
            "it has the shape {stored:?}, so it is no series of grids of shape {shape:?}"
        );
        let most = table.max_len()?;
        ensure!(stored[0] < most, Limit, "it can have at most {most} steps");
        table.check_writable(handle, true)
    }

    /// Collective.
    pub(crate) fn append_to(
        &self,
        handle: &Handle,
        table: &mut Table,
        conversion: &Conversion,
    ) -> Result<()> {
        let (start, shape) = (&self.region.start[..], &self.region.shape[..]);
        let selection =
            Selection::region(&[&table.shape()[..1], start].concat(), &[&[1], shape].concat());
        let mut source = PackArray { array: &*self.cells, conversion };
        table.grow(handle, 1, |table| table.write(handle, &selection, &mut source))
    }
}
