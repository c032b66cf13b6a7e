//! The fields of a record as VTK arrays: plain numbers, with one axis for any components.

use std::collections::HashMap;

use crate::convert::{Class, Format, Member, Order, Role};
use crate::error::{Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::storage::Storage;
use crate::h5::table::{Table, VALUES};
use crate::layout::{Layout, Paths, Scalar};
use crate::records::Conversion;

/// Which fields of a record to show, and how to store them.
pub(crate) struct Chosen {
    pub(super) layout: &'static Layout,
    pub(super) fields: Paths,
    pub(super) storage: Storage,
}

/// Rows of VTK arrays, in two descriptions of the same bytes.
pub(super) struct VtkArrays {
    /// What a conversion from [`Format::flattened`] fills. Components that it lacks stay zero.
    pub(super) filled: Format,
    pub(super) stored: Format,
}

impl Chosen {
    /// The numbers in some `fields`, as members of the flattened record.
    pub(super) fn numbers(&self, fields: Paths) -> Vec<Member> {
        Format::memory(self.layout).selected(fields).flattened().members().to_vec()
    }

    /// The arrays of the chosen fields, of which there must be some, and how to pack them.
    pub(super) fn cell_arrays(&self, ndim: usize) -> Result<(Format, Conversion)> {
        let numbers = self.numbers(self.fields);
        ensure!(!numbers.is_empty(), Schema, "the cells have no number to show");
        self.pack(VtkArrays::of_fields(&numbers, ndim)?)
    }

    pub(super) fn pack(&self, arrays: VtkArrays) -> Result<(Format, Conversion)> {
        Ok((arrays.stored, Conversion::pack_flattened(self.layout, &arrays.filled)?))
    }
}

impl VtkArrays {
    /// A column for each of `numbers`. In a space of two dimensions, a pair of floats gets a third
    /// component, without which ParaView takes it for no vector.
    pub(super) fn of_fields(numbers: &[Member], ndim: usize) -> Result<Self> {
        let (mut filled, mut stored, mut size) = (Vec::new(), Vec::new(), 0);
        let mut names = HashMap::new();
        for Member { name: path, format, .. } in numbers {
            let name = if path.is_empty() { VALUES.into() } else { path.replace(['.', '/'], "_") };
            if let Some(other) = names.insert(name.clone(), path) {
                let error = error!(
                    Input,
                    "`{other}` and `{path}` would both be called `{name}`: `rename` one"
                );
                return Err(error.with_field(path));
            }
            let (scalar, len) = components(format);
            let is_planar = ndim == 2 && len == Some(2) && scalar.is_float();
            let column = vector(scalar, if is_planar { Some(3) } else { len });
            filled.push(Member { offset: size, ..Member::named(path, vector(scalar, len)) });
            size += column.size;
            stored.push(Member::named(&name, column));
        }
        let filled = Format { size, class: Class::Struct { members: filled, role: Role::Plain } };
        Ok(Self { filled, stored: Format::structure(Role::Plain, stored) })
    }

    /// One column of three coordinates, from `numbers` that have up to three floats between them.
    /// Also gives how many they have.
    pub(super) fn of_position(numbers: &[Member]) -> Result<(Self, usize)> {
        let parts = Vec::from_iter(numbers.iter().map(|number| components(&number.format)));
        let ndim = parts.iter().map(|(_, len)| len.unwrap_or(1)).sum();
        ensure!(
            (1..=3).contains(&ndim) && parts.iter().all(|(scalar, _)| scalar.is_float()),
            Schema,
            "a position must be one to three floats, but it is [{}]",
            Vec::from_iter(numbers.iter().map(|number| number.format.to_string())).join(", ")
        );
        let is_wide = parts.iter().any(|&(scalar, _)| scalar == Scalar::F64);
        let scalar = if is_wide { Scalar::F64 } else { Scalar::F32 };
        let members = (numbers.iter().zip(parts))
            .map(|(number, (_, len))| Member::named(&number.name, vector(scalar, len)));
        let stored = vector(scalar, Some(3));
        let filled = Format { size: stored.size, ..Format::structure(Role::Plain, members) };
        Ok((Self { filled, stored }, ndim))
    }
}

/// Opens a table that earlier steps wrote, which must have exactly the arrays of this one.
pub(super) fn open_same(handle: &Handle, name: &str, stored: &Format) -> Result<Table> {
    let table = Table::open(handle, name, Some(stored))?;
    ensure!(
        describe(table.format()) == describe(stored)
            && Conversion::between(table.format(), stored)?.is_verbatim(),
        Schema,
        "the earlier steps have ({}), but this one has ({})",
        describe(Table::open(handle, name, None)?.format()),
        describe(stored)
    );
    Ok(table)
}

/// [`open_same`] for a table to which rows are appended.
pub(super) fn open_rows(handle: &Handle, name: &str, stored: &Format) -> Result<Table> {
    let table = open_same(handle, name, stored)?;
    table.check_appendable(handle).and(Ok(table))
}

fn describe(format: &Format) -> String {
    let members = format.members().iter().map(|it| format!("{}: {}", it.name, it.format));
    if members.len() == 0 { format.to_string() } else { Vec::from_iter(members).join(", ") }
}

/// The type in which VTK gets a flattened member's numbers, and how many there are if it is an array.
fn components(format: &Format) -> (Scalar, Option<usize>) {
    match &format.class {
        Class::Array { dims, element } => (components(element).0, Some(dims[0])),
        Class::Scalar(Scalar::F16, _) => (Scalar::F32, None),
        Class::Scalar(scalar, _) => (*scalar, None),
        _ => unreachable!("a flattened member is made of numbers"),
    }
}

fn vector(scalar: Scalar, len: Option<usize>) -> Format {
    let number = Format { size: scalar.size(), class: Class::Scalar(scalar, Order::NATIVE) };
    match len {
        Some(len) => Format::array(&[len], number),
        None => number,
    }
}
