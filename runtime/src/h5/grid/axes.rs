//! The axes of a stored grid: attributes for h5mpi, and dimension scales for netCDF and xarray.

use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::types::VarLenArray;
use hdf5::{Group, H5Type, Location, ObjectReference1};

use crate::convert::{Class, Format, Member, Role};
use crate::error::{Result, ensure, error};
use crate::grid::Axis;
use crate::h5::handle::Handle;
use crate::h5::sys::dataset::has_attribute;
use crate::h5::table::create::mark_ndim;
use crate::h5::table::storage::Storage;
use crate::h5::table::text::{
    read_list, read_texts, variable_text, write_ascii, write_list, write_text,
};
use crate::h5::table::units::UNITS;
use crate::h5::table::{DIMENSIONS_ATTRIBUTE, TIME, Table, VALUES};
use crate::layout::{H5MpiType, Layout};
use crate::records::RecordsMut;
use crate::staging::Selection;

const NAMES: &str = "axes";
const ORIGIN: &str = "origin";
const SPACING: &str = "spacing";
const AXIS_UNITS: &str = "axis_units";

/// Times are appended one at a time.
const TIME_CHUNK: usize = 512;

/// An entry of a dimension scale's list of the datasets that use it.
#[derive(H5Type, Clone, Copy)]
#[repr(C)]
struct User {
    dataset: ObjectReference1,
    dimension: i32,
}

/// The dimensions of a grid that is stored as columns.
pub(super) struct Dimensions<'a> {
    pub(super) axes: &'a [Axis],
    /// Whether [`TIME`] comes before them.
    pub(super) has_time: bool,
}

/// Attaches the attributes. Collective.
pub(super) fn write_axes(handle: &Handle, owner: &Location, axes: &[Axis]) -> Result<()> {
    let texts = |part: fn(&Axis) -> &str| {
        axes.iter().map(|axis| variable_text(part(axis))).collect::<Result<Vec<_>>>()
    };
    let write = || {
        write_list(owner, NAMES, &texts(|axis| &axis.name)?)?;
        write_list(owner, ORIGIN, &Vec::from_iter(axes.iter().map(|axis| axis.origin)))?;
        write_list(owner, SPACING, &Vec::from_iter(axes.iter().map(|axis| axis.spacing)))?;
        write_list(owner, AXIS_UNITS, &texts(|axis| &axis.units)?)
    };
    handle.reserve(axes.iter().map(|axis| axis.units.len()).sum(), 1)?;
    handle.changed(write())
}

/// The `ndim` axes of a stored grid, which are the default ones if it has none.
pub(crate) fn read_axes(owner: &Location, ndim: usize) -> Result<Vec<Axis>> {
    if !has_attribute(owner, NAMES)? || !has_attribute(owner, AXIS_UNITS)? {
        return Ok(Axis::or_default(&[], ndim));
    }
    let texts =
        read_texts(owner, NAMES, ndim)?.into_iter().zip(read_texts(owner, AXIS_UNITS, ndim)?);
    let numbers = read_list(owner, ORIGIN, ndim)?.into_iter().zip(read_list(owner, SPACING, ndim)?);
    let axis = |((name, units), (origin, spacing))| Axis { name, origin, spacing, units };
    Ok(texts.zip(numbers).map(axis).collect())
}

impl Dimensions<'_> {
    /// The format of a group of columns for cells of `layout`. A cell that is no struct is one column.
    pub(super) fn columns_for(&self, layout: &Layout) -> Result<Format> {
        let stored = match Format::stored(layout) {
            stored @ Format { class: Class::Struct { role: Role::Plain, .. }, .. } => stored,
            stored => stored.nested_in(&[VALUES]),
        };
        let is_reserved = |name: &str| {
            self.has_time && name == TIME
                || name
                    .strip_prefix("component")
                    .is_some_and(|rest| rest.starts_with(char::is_numeric))
        };
        for Axis { name, .. } in self.axes {
            ensure!(
                stored.member(name).is_none() && !is_reserved(name),
                Input,
                "the axis `{name}` has the name of a field or of another dimension: rename it"
            );
        }
        if let Some(Member { name, .. }) = stored.members().iter().find(|it| is_reserved(&it.name))
        {
            let error =
                error!(Input, "the field `{name}` has the name of a dimension: `rename` it");
            return Err(error.with_field(name));
        }
        Ok(stored)
    }

    /// Describes the axes of the new `table`, which is the group `name`: with attributes, and with a
    /// dimension scale for each axis of its columns. Collective.
    pub(super) fn attach(
        &self,
        handle: &Handle,
        parent: &Group,
        name: &str,
        table: &Table,
    ) -> Result<()> {
        let group = &handle.ranks().all_ok(parent.group(name).map_err(Into::into))?;
        write_axes(handle, group, self.axes)?;
        let time = self.has_time.then(|| Axis::new(TIME, 0.0, 1.0));
        let axes = time.into_iter().chain(self.axes.iter().cloned());
        let of_table = Vec::from_iter(axes.zip(table.shape().iter().copied()));
        let of_columns = table.columns.iter().map(|column| {
            let components = column.contents.trailing.iter().enumerate().map(|(index, &len)| {
                // xarray needs different names for the axes of a matrix.
                let suffix = if index == 0 { String::new() } else { format!("_{}", index + 1) };
                (Axis::new(format!("component{len}{suffix}"), 0.0, 1.0), len)
            });
            Vec::from_iter(of_table.iter().cloned().chain(components))
        });
        let of_columns = Vec::from_iter(of_columns);

        let mut scales = BTreeMap::new();
        for (axis, len) in of_columns.iter().flatten() {
            if !scales.contains_key(&axis.name) {
                let grows = self.has_time && axis.name == TIME;
                let scale = create_scale(handle, group, axis, *len, grows)?;
                scales.insert(&axis.name, (scale, Vec::new()));
            }
        }
        handle.reserve(of_columns.iter().map(|dimensions| 64 * dimensions.len()).sum(), 1)?;
        let mut link = || {
            mark_ndim(group, table.shape().len())?;
            let names = Vec::from_iter(scales.keys().map(|name| name.as_str()));
            write_text(group, DIMENSIONS_ATTRIBUTE, &names.join("/"))?;
            for (column, dimensions) in table.columns.iter().zip(&of_columns) {
                let (dataset, mut list) = (group.reference(&column.path)?, Vec::new());
                for (dimension, (axis, _)) in (0..).zip(dimensions) {
                    let scale: ObjectReference1 = group.reference(&axis.name)?;
                    list.push(VarLenArray::from_slice(&[scale]));
                    let (_, users) = scales.get_mut(&axis.name).expect("a scale for each axis");
                    users.push(User { dataset, dimension });
                }
                write_list(&column.dataset, "DIMENSION_LIST", &list)?;
            }
            scales.values().try_for_each(|(scale, users)| {
                write_list(&scale.columns[0].dataset, "REFERENCE_LIST", users)
            })
        };
        handle.changed(link())
    }
}

/// A dataset with the position of each of `len` cells. Collective.
fn create_scale(
    handle: &Handle,
    group: &Group,
    axis: &Axis,
    len: usize,
    grows: bool,
) -> Result<Table> {
    let storage = if grows { Storage::new().chunk(TIME_CHUNK) } else { Storage::new() };
    let scale =
        Table::create(handle, group, &axis.name, &Format::stored(f64::LAYOUT), &[len], &storage)?;
    write_numbers(handle, &scale, 0..len, |index| axis.position(index).to_ne_bytes())?;
    let dataset = &scale.columns[0].dataset;
    let describe = || {
        write_ascii(dataset, "CLASS", "DIMENSION_SCALE\0")?;
        write_ascii(dataset, "NAME", &format!("{}\0", axis.name))?;
        if axis.units.is_empty() { Ok(()) } else { write_text(dataset, UNITS, &axis.units) }
    };
    handle.changed(describe()).and(Ok(scale))
}

/// Writes new `rows` of a table of 64-bit numbers, which are a function of the row. Collective.
pub(crate) fn write_numbers(
    handle: &Handle,
    table: &Table,
    rows: Range<usize>,
    number: impl Fn(usize) -> [u8; 8],
) -> Result<()> {
    let share = handle.ranks().even_share(rows.len());
    let first = rows.start + share.start;
    let mut source = |at: Range<usize>, room: RecordsMut| {
        for (to, position) in room.into_bytes().as_chunks_mut().0.iter_mut().zip(at) {
            *to = number(first + position);
        }
        Ok(())
    };
    table.write(handle, &Selection::region(&[first], &[share.len()]), &mut source)
}
