//! The axes of a stored grid: attributes for h5mpi, and dimension scales for netCDF and xarray.

use std::collections::BTreeMap;
use std::ops::Range;

use hdf5::types::VarLenArray;
use hdf5::{Group, H5Type, Location, ObjectReference1};

use crate::convert::{Class, Format, Role};
use crate::error::{Result, ensure};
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
use crate::records::{Conversion, Records, RecordsMut};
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
        if let Some(member) = stored.members().iter().find(|member| is_reserved(&member.name)) {
            let name = &member.name;
            let error = crate::error::error!(
                Input,
                "the field `{name}` has the name of a dimension: `rename` it"
            );
            return Err(error.with_field(name));
        }
        Ok(stored)
    }

    /// Creates a dimension scale for each axis of the columns of `table`, in its `group`. Collective.
    pub(super) fn attach(&self, handle: &Handle, group: &Group, table: &Table) -> Result<()> {
        let time = self.has_time.then(|| Axis::new(TIME, 0.0, 1.0));
        let of_table = Vec::from_iter(
            time.into_iter().chain(self.axes.iter().cloned()).zip(table.shape().iter().copied()),
        );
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
                scales.insert(
                    &axis.name,
                    (create_scale(handle, group, axis, *len, grows)?, Vec::new()),
                );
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
                    list.push(VarLenArray::from_slice(&[
                        group.reference::<ObjectReference1>(&axis.name)?
                    ]));
                    scales
                        .entry(&axis.name)
                        .and_modify(|(_, users)| users.push(User { dataset, dimension }));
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
    let (own, copy) = (handle.ranks().even_share(len), Conversion::verbatim(size_of::<f64>()));
    scale.write(
        handle,
        &Selection::ranges([own.clone()]),
        &mut |at: Range<usize>, rows: RecordsMut| {
            let positions = Vec::from_iter(at.map(|index| axis.position(own.start + index)));
            copy.run(Records::bytes(bytemuck::cast_slice(&positions), size_of::<f64>()), rows, 0)
        },
    )?;
    let dataset = &scale.columns[0].dataset;
    let describe = || {
        write_ascii(dataset, "CLASS", "DIMENSION_SCALE\0")?;
        write_ascii(dataset, "NAME", &format!("{}\0", axis.name))?;
        if axis.units.is_empty() { Ok(()) } else { write_text(dataset, UNITS, &axis.units) }
    };
    handle.changed(describe()).and(Ok(scale))
}
