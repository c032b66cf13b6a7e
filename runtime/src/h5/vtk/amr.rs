//! Blocks as an `OverlappingAMR`: for each level, a table of boxes and a table of their cells.
//!
//! This format has no `Direction`, so the cells of each block are transposed as they are packed. It
//! always has three dimensions, along which a block with fewer is one cell thick.

use hdf5::Group;

use super::arrays::{Chosen, open_rows};
use super::image::{CELL_DATA, corner};
use super::root::{
    Header, ROOT, append_share, check_same, commit_step, create_columns, link_offsets, read_row,
};
use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::geometry::Axes;
use crate::grid::Axis;
use crate::h5::blocks;
use crate::h5::handle::Handle;
use crate::h5::table::names::{create_group, create_object, exists, find};
use crate::h5::table::storage::Storage;
use crate::h5::table::text::write_list;
use crate::h5::table::write::append_at;
use crate::layout::H5MpiType;
use crate::records::{Cells, Records};

/// VTK counts cells in 32 bits, so a deeper level could not be addressed.
const MAX_LEVEL: usize = 30;

/// For each step of a level: where its boxes and its cells begin, and how many there are.
const STEP_TABLES: [&str; 4] =
    ["AMRBoxOffsets", "NumberOfAMRBoxes", "CellOffsets", "NumberOfCells"];

/// The first and the last cell along x, y and z.
type Corners = [i32; 6];

/// A block and its place.
pub(super) struct Patch<'a> {
    pub(super) id: u64,
    pub(super) level: usize,
    pub(super) start: Axes,
    pub(super) cells: Cells<'a>,
}

/// This rank's blocks on one level.
#[derive(Default)]
struct Level<'a> {
    boxes: Vec<Corners>,
    cells: Vec<Cells<'a>>,
}

/// Collective.
pub(super) fn append(
    handle: &Handle,
    time: f64,
    patches: Result<Vec<Patch>>,
    axes: &[Axis],
    chosen: &Chosen,
) -> Result<()> {
    Axis::check(axes)?;
    ensure!(
        axes.iter().all(|axis| axis.spacing > 0.0),
        Input,
        "VTK needs a positive spacing for blocks"
    );
    let (ranks, (stored, conversion)) = (handle.ranks(), chosen.cell_arrays(axes.len())?);
    let own = patches.and_then(by_level);
    let depth = own.as_ref().map_or(0, Vec::len);
    let (mut own, [depth]) = ranks.greatest_if_ok(own, [depth])?;

    let origin = (0..3).map(|index| axes.get(index).map_or(0.0, corner)).collect();
    let header =
        Header { kind: "OverlappingAMR", extent: None, geometry: vec![("Origin", origin)] };
    let step = header.begin_step(handle, time, |_| Ok(()))?;
    let count_levels = || {
        let mut count = 0;
        loop {
            let name = format!("{ROOT}/Level{count}");
            if !exists(handle.raw(), &name)? {
                return Ok(count);
            }
            check_same(&find(handle.raw(), &name)?, "Spacing", &spacing(axes, count))?;
            open_rows(handle, &format!("{name}/{CELL_DATA}"), &stored)?;
            count += 1;
        }
    };
    let stored_depth = ranks.all_ok(count_levels())?;
    own.resize_with(depth.max(stored_depth).max(1), Level::default);

    let corners = Format::stored(Corners::LAYOUT);
    for (index, level) in own.iter().enumerate() {
        let (name, steps) = (format!("{ROOT}/Level{index}"), format!("{ROOT}/Steps/Level{index}"));
        let boxes @ (_, all_boxes) = ranks.share(level.boxes.len())?;
        let own_cells = level.cells.iter().map(|block| block.shape().cells()).sum();
        let cells @ (_, all_cells) = ranks.share(own_cells)?;
        let is_new = index >= stored_depth;
        if is_new {
            create_object(handle, &name, |parent, name| {
                let group = handle.changed(create_level(parent, name, &spacing(axes, index)))?;
                create_columns(handle, &group, "AMRBox", &corners, &Storage::new(), 0)?;
                create_columns(handle, &group, CELL_DATA, &stored, &chosen.storage, all_cells)?;
                create_steps(handle, &steps, step, &stored)
            })?;
        }
        // The zeros of a new level may still be in a snapshot, where no read finds them.
        let [first_box, first_cell] =
            if is_new { [0; 2] } else { ranks.all_ok(ends(handle, &steps, step))? };
        let mut source = Records::bytes(bytemuck::cast_slice(&level.boxes), corners.size);
        append_share(handle, &format!("{name}/AMRBox"), &corners, first_box, boxes, &mut source)?;
        let source = &mut blocks::arrays::source(&conversion, &level.cells);
        append_share(handle, &format!("{name}/{CELL_DATA}"), &stored, first_cell, cells, source)?;
        let numbers = [first_box, all_boxes, first_cell, all_cells];
        for (table, number) in STEP_TABLES.iter().zip(numbers) {
            append_at(handle, &format!("{steps}/{table}"), step, &[number as i64])?;
        }
    }
    commit_step(handle, step, time)
}

fn by_level(patches: Vec<Patch>) -> Result<Vec<Level>> {
    let mut levels = Vec::new();
    for Patch { id, level, start, cells } in patches {
        let (shape, mut corners) = (cells.shape(), Corners::default());
        let fits = |axis: usize| start[axis].saturating_add(shape[axis]) <= i32::MAX as usize;
        ensure!(
            level <= MAX_LEVEL && (0..shape.len()).all(fits),
            Limit,
            "block {id} is at {start:?} on level {level}, but VTK counts cells in 31 bits"
        );
        if shape.contains(&0) {
            continue;
        }
        for axis in 0..shape.len() {
            corners[2 * axis] = start[axis] as i32;
            corners[2 * axis + 1] = (start[axis] + shape[axis] - 1) as i32;
        }
        levels.resize_with(levels.len().max(level + 1), Level::default);
        levels[level].boxes.push(corners);
        levels[level].cells.push(cells.transposed());
    }
    Ok(levels)
}

/// An axis that the blocks lack has the spacing of the first.
fn spacing(axes: &[Axis], level: usize) -> [f64; 3] {
    [0, 1, 2].map(|index| axes.get(index).unwrap_or(&axes[0]).spacing * 0.5_f64.powi(level as i32))
}

fn create_level(root: &Group, name: &str, spacing: &[f64]) -> Result<Group> {
    let level = create_group(root, name)?;
    write_list(&level, "Spacing", spacing)?;
    create_group(&level, "PointData")?;
    create_group(&level, "FieldData")?;
    Ok(level)
}

/// Creates the group `name` for a level that had no blocks in the `earlier` steps. Collective.
fn create_steps(handle: &Handle, name: &str, earlier: usize, stored: &Format) -> Result<()> {
    for table in STEP_TABLES {
        append_at(handle, &format!("{name}/{table}"), 0, &vec![0_i64; earlier])?;
    }
    let create = || {
        let group = handle.raw().group(name)?;
        create_group(&group, "PointDataOffsets")?;
        create_group(&group, "FieldDataOffsets")?;
        Ok(group)
    };
    link_offsets(handle, &handle.changed(create())?, "CellOffsets", "CellDataOffsets", stored)
}

/// Where a level's boxes and cells end before `step`.
fn ends(handle: &Handle, steps: &str, step: usize) -> Result<[usize; 2]> {
    let Some(last) = step.checked_sub(1) else { return Ok([0; 2]) };
    let read =
        |table: usize| read_row::<usize>(handle, &format!("{steps}/{}", STEP_TABLES[table]), last);
    Ok([read(0)?.saturating_add(read(1)?), read(2)?.saturating_add(read(3)?)])
}
