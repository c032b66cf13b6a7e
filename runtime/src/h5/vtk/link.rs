//! Showing a stored grid or table to VTK through hard links, so that its numbers are stored once.

use std::ops::Range;

use hdf5::Group;

use super::arrays::VtkArrays;
use super::image::{self, CELL_DATA};
use super::points::{self, POINT_DATA, POINTS};
use super::root::link;
use crate::convert::{Class, Format, Member};
use crate::error::{Result, ensure, error};
use crate::h5::grid::axes::read_axes;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{create_group, find, others};
use crate::h5::table::storage::Storage;
use crate::records::{Conversion, RecordsMut};
use crate::staging::{Selection, Unpack};

/// A stored table, and its numbers as members of the flattened row.
struct Stored<'a> {
    name: &'a str,
    table: Table,
    numbers: Vec<Member>,
}

/// Collective.
pub(crate) fn link_grid(handle: &Handle, name: &str) -> Result<()> {
    let prepare = || {
        let stored = Stored::open(handle, name)?;
        let shape = stored.table.shape();
        let header =
            image::header(shape, &read_axes(&find(handle.raw(), name)?, shape.len().min(3))?)?;
        VtkArrays::of_fields(&stored.numbers, shape.len())?;
        Ok((header, stored))
    };
    let (header, stored) = handle.ranks().all_ok(prepare())?;
    header.create(handle, |root| {
        stored.add_fields(handle, root, CELL_DATA, stored.table.shape().len())
    })
}

/// Collective.
pub(crate) fn link_points(handle: &Handle, name: &str, position: &[&str]) -> Result<()> {
    let prepare = || {
        let mut stored = Stored::open(handle, name)?;
        let shape = stored.table.shape();
        ensure!(
            shape.len() == 1,
            Input,
            "it has the shape {shape:?}, so it is no list of particles"
        );
        let mut coordinates = Vec::new();
        for path in position {
            let inner = format!("{path}.");
            let is_within = |it: &mut Member| it.name == *path || it.name.starts_with(&inner);
            let found = Vec::from_iter(stored.numbers.extract_if(.., is_within));
            if found.is_empty() {
                let names = Vec::from_iter(stored.numbers.iter().map(|number| number.name.clone()));
                let error = error!(NotFound, "it has no `{path}`: it has {}", others(path, &names));
                return Err(error.with_field(path));
            }
            coordinates.extend(found);
        }
        let (points, ndim) = VtkArrays::of_position(&coordinates)?;
        VtkArrays::of_fields(&stored.numbers, ndim)?;
        Ok((stored, points, ndim))
    };
    let (stored, points, ndim) = handle.ranks().all_ok(prepare())?;
    points::HEADER.create(handle, |root| {
        stored.add(handle, root, POINTS, &points.filled, &points.stored)?;
        stored.add_fields(handle, root, POINT_DATA, ndim)?;
        points::create_vertices(handle, root, stored.table.len())?;
        points::set_part(handle, 0, stored.table.len())
    })
}

impl<'a> Stored<'a> {
    fn open(handle: &Handle, name: &'a str) -> Result<Self> {
        let table = Table::open(handle, name, None)?;
        ensure!(
            table.columns.iter().all(|column| !column.path.is_empty())
                || table.format().members().is_empty(),
            Input,
            "it is stored as rows, which VTK cannot read: write it with `Storage::new().columns()`"
        );
        let numbers = table.format().flattened().members().to_vec();
        Ok(Self { name, table, numbers })
    }

    /// Creates the group `name` with an array for each of the numbers. Collective.
    fn add_fields(&self, handle: &Handle, root: &Group, name: &str, ndim: usize) -> Result<()> {
        let group = handle.changed(create_group(root, name))?;
        self.numbers.iter().try_for_each(|number| {
            let VtkArrays { filled, stored } =
                VtkArrays::of_fields(std::slice::from_ref(number), ndim)?;
            let Member { name, format, .. } = &stored.members()[0];
            self.add(handle, &group, name, &filled, format)
        })
    }

    /// Links the column that is already the array `name`, or else makes that a copy. Collective.
    fn add(
        &self,
        handle: &Handle,
        group: &Group,
        name: &str,
        filled: &Format,
        stored: &Format,
    ) -> Result<()> {
        let is_wanted =
            |path: &str| matches!(filled.members(), [only] if only.name == path.replace('/', "."));
        let linkable = self.table.columns.iter().find(|column| {
            let is_plain = matches!(column.contents.schema.format().class, Class::Scalar(..));
            is_plain
                && is_wanted(&column.path)
                && column.contents.format.to_string() == stored.to_string()
                && column.lies_in(handle.raw())
        });
        if let Some(column) = linkable {
            let target = format!("/{}/{}", self.name.trim_matches('/'), column.path);
            return link(handle, group, &[(target.trim_end_matches('/'), name)]);
        }
        let conversion =
            &handle.ranks().all_ok(Conversion::between_flattened(self.table.format(), filled))?;
        let shape = self.table.shape();
        let copy = Table::create(handle, group, name, stored, shape, &Storage::new())?;
        let own = handle.ranks().even_share(self.table.len());
        let mut source = |at: Range<usize>, records: RecordsMut| {
            let rows = own.start + at.start..own.start + at.end;
            let mut sink = Unpack { records, conversion, first_row: rows.start };
            self.table.read(&Selection::rows(shape, rows), &mut sink)
        };
        copy.write_each(handle, |write| write(&Selection::rows(shape, own.clone()), &mut source))
    }
}
