//! A grid as an `ImageData`.
//!
//! VTK's first index varies fastest, and our last does. So its indices are ours in reverse, and its
//! `Direction` matrix turns them back, which puts our first axis on x with no transposing.

use super::arrays::{Chosen, open_same};
use super::root::{Header, commit_step, link_offsets, repeat_first_step};
use crate::error::{Result, ensure};
use crate::grid::Axis;
use crate::h5::grid::source::AnyGrid;
use crate::h5::grid::write::Tile;
use crate::h5::handle::Handle;
use crate::h5::table::write::append_at;

pub(super) const CELL_DATA: &str = "CellData";
/// For each step, its index along the first axis of the arrays.
const OFFSETS: &str = "VTKHDF/Steps/CellOffsets";

/// Collective.
pub(super) fn append(handle: &Handle, time: f64, grid: AnyGrid, chosen: &Chosen) -> Result<()> {
    let tile = Tile::new(handle.ranks(), grid)?;
    let (stored, conversion) = chosen.cell_arrays(tile.shape.len())?;
    let header = header(&tile.shape, &Axis::or_default(tile.axes, tile.shape.len()))?;
    let step = header.begin_step(handle, time, |root| {
        tile.create_series(handle, root, CELL_DATA, &stored, &chosen.storage)?;
        append_at::<i64>(handle, OFFSETS, 0, &[])?;
        link_offsets(handle, root, "Steps/CellOffsets", "Steps/CellDataOffsets", &stored)
    })?;
    let table = open_same(handle, "VTKHDF/CellData", &stored)
        .and_then(|table| tile.check_series(handle, &table).and(Ok(table)));
    let mut table = handle.ranks().all_ok(table)?;
    table.truncate(handle, step)?;
    tile.append_to(handle, &mut table, &conversion)?;
    append_at(handle, OFFSETS, step, &[step as i64])?;
    commit_step(handle, step, time)?;
    if step == 0 { repeat_first_step(handle) } else { Ok(()) }
}

pub(super) fn header(shape: &[usize], axes: &[Axis]) -> Result<Header> {
    ensure!(
        (1..=3).contains(&shape.len())
            && shape.iter().all(|&len| (1..i32::MAX as usize).contains(&len)),
        Input,
        "VTK cannot show a grid of shape {shape:?}"
    );
    let (mut extent, mut origin, mut spacing, mut direction) =
        ([0; 6], vec![0.0; 3], vec![1.0; 3], vec![0.0; 9]);
    for index in 0..3 {
        let Some(ours) = shape.len().checked_sub(index + 1) else {
            direction[4 * index] = 1.0;
            continue;
        };
        let axis = &axes[ours];
        (extent[2 * index + 1], spacing[index]) = (shape[ours] as i64, axis.spacing.abs());
        (origin[ours], direction[3 * ours + index]) = (corner(axis), axis.spacing.signum());
    }
    let geometry = vec![("Origin", origin), ("Spacing", spacing), ("Direction", direction)];
    Ok(Header { kind: "ImageData", extent: Some(extent), geometry })
}

/// Where the first cell begins.
pub(super) fn corner(axis: &Axis) -> f64 {
    axis.origin - axis.spacing / 2.0
}
