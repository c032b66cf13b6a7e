//! Particles as a `PolyData` with one vertex for each.
//!
//! Both the offsets and the connectivity of such vertices are 0, 1, 2 and so on. So all steps share one
//! table of those numbers, and steps with equally many particles share one *part*, which holds the count.

use hdf5::Group;

use super::arrays::{Chosen, VtkArrays, open_rows};
use super::root::{
    Header, ROOT, append_share, commit_step, create_columns, link, link_offsets, read_row,
};
use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::h5::grid::axes::write_numbers;
use crate::h5::handle::Handle;
use crate::h5::table::names::exists;
use crate::h5::table::storage::Storage;
use crate::h5::table::write::append_at;
use crate::layout::{H5MpiType, Paths};
use crate::records::{Conversion, Records};
use crate::staging::Pack;

pub(super) const HEADER: Header = Header { kind: "PolyData", extent: None, geometry: Vec::new() };
pub(super) const POINTS: &str = "Points";
pub(super) const POINT_DATA: &str = "PointData";

/// For each part, its particles and a zero.
const COUNTS: &str = "VTKHDF/NumberOfPoints";
const NO_CELLS: &str = "VTKHDF/Lines/NumberOfCells";
const INDICES: &str = "VTKHDF/Vertices/Offsets";
/// For each step, its part, its first point, a one, and a zero for each of the four kinds of cell.
const PARTS: &str = "VTKHDF/Steps/PartOffsets";
const STARTS: &str = "VTKHDF/Steps/PointOffsets";
const PART_COUNTS: &str = "VTKHDF/Steps/NumberOfParts";
const CELL_STARTS: &str = "VTKHDF/Steps/CellOffsets";

/// Collective.
pub(super) fn append(
    handle: &Handle,
    time: f64,
    records: Records,
    position: Paths,
    chosen: &Chosen,
) -> Result<()> {
    let coordinates =
        Vec::from_iter(position.iter().flat_map(|path| chosen.numbers(std::slice::from_ref(path))));
    let (points, ndim) = VtkArrays::of_position(&coordinates)?;
    let mut numbers = chosen.numbers(chosen.fields);
    if chosen.fields == Conversion::ALL {
        numbers
            .retain(|number| coordinates.iter().all(|coordinate| coordinate.name != number.name));
    }
    let mut tables = vec![(POINTS, chosen.pack(points)?)];
    if !numbers.is_empty() {
        tables.push((POINT_DATA, chosen.pack(VtkArrays::of_fields(&numbers, ndim)?)?));
    }
    let (own, total) = handle.ranks().share(records.len())?;

    let step = HEADER.begin_step(handle, time, |root| {
        for (name, (stored, _)) in &tables {
            create_columns(handle, root, name, stored, &chosen.storage, total)?;
        }
        create_vertices(handle, root, total)?;
        append_at::<i64>(handle, STARTS, 0, &[])?;
        append_at::<[i64; 4]>(handle, CELL_STARTS, 0, &[])?;
        for (_, (stored, _)) in &tables {
            link_offsets(handle, root, "Steps/PointOffsets", "Steps/PointDataOffsets", stored)?;
        }
        link(handle, root, &[("Steps/CellOffsets", "Steps/ConnectivityIdOffsets")])
    })?;
    let place = || {
        let has_fields = exists(handle.raw(), "VTKHDF/PointData")?;
        let (earlier, ours) = if has_fields { ("fields", "none") } else { ("no fields", "some") };
        ensure!(
            has_fields != numbers.is_empty(),
            Schema,
            "the earlier steps have {earlier}, but this one has {ours}"
        );
        let Some(last) = step.checked_sub(1) else { return Ok((0, true, 0)) };
        let part: usize = read_row(handle, PARTS, last)?;
        let (start, count): (usize, usize) =
            (read_row(handle, STARTS, last)?, read_row(handle, COUNTS, part)?);
        let is_new = count != total;
        Ok((part + usize::from(is_new), is_new, start.saturating_add(count)))
    };
    let (part, is_new_part, start) = handle.ranks().all_ok(place())?;
    for (name, (stored, conversion)) in &tables {
        let source = &mut Pack { records, conversion, first_row: own.start };
        append_share(
            handle,
            &format!("{ROOT}/{name}"),
            stored,
            start,
            (own.clone(), total),
            source,
        )?;
    }
    if is_new_part {
        set_part(handle, part, total)?;
    } else {
        // Steps that were dropped may have left later parts.
        append_at::<i64>(handle, COUNTS, part + 1, &[])?;
        append_at::<i64>(handle, NO_CELLS, part + 1, &[])?;
    }
    for (name, number) in [(PARTS, part), (STARTS, start), (PART_COUNTS, 1)] {
        append_at(handle, name, step, &[number as i64])?;
    }
    append_at(handle, CELL_STARTS, step, &[[0_i64; 4]])?;
    commit_step(handle, step, time)
}

/// Creates the tables of cells, with no part yet, for about so many `points`. Collective.
pub(super) fn create_vertices(handle: &Handle, root: &Group, points: usize) -> Result<()> {
    let vertices = handle.changed(root.create_group("Vertices").map_err(Into::into))?;
    let index = Format::stored(i64::LAYOUT);
    create_columns(handle, &vertices, "Offsets", &index, &Storage::new(), points)?;
    append_at::<i64>(handle, COUNTS, 0, &[])?;
    append_at::<i64>(handle, NO_CELLS, 0, &[])?;
    let links = [
        ("Vertices/Offsets", "Vertices/Connectivity"),
        ("NumberOfPoints", "Vertices/NumberOfCells"),
        ("NumberOfPoints", "Vertices/NumberOfConnectivityIds"),
        ("Lines/NumberOfCells", "Lines/NumberOfConnectivityIds"),
        ("Vertices/Offsets", "Lines/Offsets"),
        ("Vertices/Offsets", "Lines/Connectivity"),
        ("Lines", "Polygons"),
        ("Lines", "Strips"),
    ];
    link(handle, root, &links)
}

/// Makes `part` the last, with so many `points`. Collective.
pub(super) fn set_part(handle: &Handle, part: usize, points: usize) -> Result<()> {
    append_at(handle, COUNTS, part, &[points as i64])?;
    append_at(handle, NO_CELLS, part, &[0_i64])?;
    let indices = open_rows(handle, INDICES, &Format::stored(i64::LAYOUT));
    let mut indices = handle.ranks().all_ok(indices)?;
    let missing = indices.len()..points + 1;
    if missing.is_empty() {
        return Ok(());
    }
    indices.grow(handle, missing.len(), |indices| {
        write_numbers(handle, indices, missing, |row| (row as i64).to_ne_bytes())
    })
}
