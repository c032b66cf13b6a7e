//! A table of marked groups, opened with no record type: to measure it, cut it or describe it.
#![forbid(unsafe_code)]

use std::ops::Range;

use hdf5::Group;

use super::groups::{INDEX, Kind, MAX_DEPTH, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS};
use crate::convert::{Class, Member};
use crate::error::{Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::H5MpiType;
use crate::records::{Conversion, RecordsMut};
use crate::staging::{Selection, Unpack};

/// Bounds the work on groups whose links lead to each other.
const MAX_PARTS: usize = 10_000;
/// The tags that are in memory at a time.
const ROWS_PER_READ: usize = 1 << 16;

#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) enum Outline {
    Table(Table),
    Struct(Group, Vec<(String, Outline)>),
    List {
        is_text: bool,
        offsets: Table,
        values: Box<Outline>,
    },
    Array {
        len: usize,
        values: Box<Outline>,
    },
    Option {
        valid: Table,
        values: Option<Box<Outline>>,
    },
    /// Each variant has its name, its tag, and its data if it has any.
    Enum {
        tags: Table,
        index: Table,
        variants: Vec<(String, i128, Option<Outline>)>,
    },
}

impl Outline {
    /// Opens any table. It involves no other rank.
    pub(crate) fn open(handle: &Handle, name: &str) -> Result<Self> {
        Self::open_part(handle, name, 0, &mut 0)
    }

    fn open_part(handle: &Handle, name: &str, depth: usize, parts: &mut usize) -> Result<Self> {
        *parts += 1;
        ensure!(
            depth < MAX_DEPTH && *parts <= MAX_PARTS,
            Limit,
            "a table can have {MAX_PARTS} parts, nested {MAX_DEPTH} deep"
        );
        let Some(marked) = Marked::open(handle.raw(), name)? else {
            // Below the top, a table has one axis, and any others are those of its values.
            let table = Table::open(handle, name, None)?;
            return Ok(Self::Table(if depth > 0 { table.with_one_axis() } else { table }));
        };
        let table = |member| Table::open(handle, &marked.child(member), None);
        let mut part =
            |member: &str| Self::open_part(handle, &marked.child(member), depth + 1, parts);
        Ok(match marked.kind {
            Kind::Struct => {
                let field = |Member { name, .. }| part(&name).map(|outline| (name, outline));
                let fields = marked.members()?.into_iter().map(field).collect::<Result<_>>()?;
                Self::Struct(marked.group.clone(), fields)
            }
            Kind::List | Kind::Text => {
                let is_text = marked.kind == Kind::Text;
                Self::List { is_text, offsets: table(OFFSETS)?, values: part(VALUES)?.into() }
            }
            Kind::Array(len) => Self::Array { len, values: part(VALUES)?.into() },
            Kind::Option => {
                let values = marked.has(VALUES).then(|| part(VALUES).map(Box::new)).transpose()?;
                Self::Option { valid: table(VALID)?, values }
            }
            Kind::Enum => {
                let tags = table(TAGS)?;
                let Class::Enum { labels, .. } = &tags.format().class else {
                    return Err(error!(Format, "the tags of `{name}` are not an enum"));
                };
                let variants = labels.iter().map(|label| {
                    let name = format!("{VARIANTS}/{}", label.name);
                    let data = marked.has(&name).then(|| part(&name)).transpose()?;
                    Ok((label.name.clone(), label.value, data))
                });
                let variants = variants.collect::<Result<_>>()?;
                Self::Enum { tags, index: table(INDEX)?, variants }
            }
        })
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        if let Self::Table(table) = self { table.shape().to_vec() } else { vec![self.len()] }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Table(table)
            | Self::Option { valid: table, .. }
            | Self::Enum { tags: table, .. } => table.len(),
            Self::Struct(_, fields) => fields.first().map_or(0, |field| field.1.len()),
            Self::List { offsets, .. } => offsets.len().saturating_sub(1),
            Self::Array { len, values } => values.len() / len,
        }
    }

    /// Cuts it back to its first `len` rows. Collective.
    pub(crate) fn truncate(self, handle: &Handle, len: usize) -> Result<()> {
        if let Self::Table(mut table) = self {
            return table.truncate(handle, len);
        }
        let (old, mut cuts) = (self.len(), Vec::new());
        ensure!(len <= old, Input, "its length is only {old}, so it cannot be cut to {len}");
        handle.ranks().all_ok(self.find_cuts(len, &mut cuts))?;
        cuts.retain(|(table, len)| table.len() != *len);
        cuts.into_iter().enumerate().try_for_each(|(index, (mut table, len))| {
            // A failure after the first cut leaves columns that do not agree, which must not be kept.
            let fail = |error| if index > 0 { handle.fail_torn(error) } else { error };
            table.truncate(handle, len).map_err(fail)
        })
    }

    /// Adds each table, with the length that it has when this has `len` rows.
    fn find_cuts(self, len: usize, cuts: &mut Vec<(Table, usize)>) -> Result<()> {
        ensure!(
            len <= self.len(),
            Format,
            "the table is damaged: its columns do not agree in length"
        );
        match self {
            Self::Table(table) => cuts.push((table, len)),
            Self::Struct(_, fields) => {
                fields.into_iter().try_for_each(|(_, field)| field.find_cuts(len, cuts))?;
            }
            Self::List { offsets, values, .. } => {
                let end = read_numbers(&offsets, len..len + 1)?[0];
                cuts.push((offsets, len + 1));
                values.find_cuts(usize::try_from(end).unwrap_or(usize::MAX), cuts)?;
            }
            Self::Array { len: each, values } => values.find_cuts(len * each, cuts)?,
            Self::Option { valid, values } => {
                cuts.push((valid, len));
                values.map_or(Ok(()), |values| values.find_cuts(len, cuts))?;
            }
            Self::Enum { tags, index, variants } => {
                // Each variant's columns are cut at the index of its first value that is removed.
                let mut ends = std::collections::HashMap::new();
                for first in (len..tags.len()).step_by(ROWS_PER_READ) {
                    let rows = first..tags.len().min(first + ROWS_PER_READ);
                    let (tags, index) =
                        (read_numbers(&tags, rows.clone())?, read_numbers(&index, rows)?);
                    for (tag, row) in tags.into_iter().map(i128::from).zip(index) {
                        ends.entry(tag).or_insert(usize::try_from(row).unwrap_or(usize::MAX));
                    }
                }
                cuts.extend([(tags, len), (index, len)]);
                for (_, tag, data) in variants {
                    if let (Some(data), Some(&end)) = (data, ends.get(&tag)) {
                        data.find_cuts(end, cuts)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Some rows of a column of offsets, of tags or of an index.
pub(crate) fn read_numbers(table: &Table, rows: Range<usize>) -> Result<Vec<i64>> {
    table.check_rows(&rows)?;
    let (conversion, mut numbers) =
        (&Conversion::unpack(table.format(), i64::LAYOUT)?, vec![0_i64; rows.len()]);
    let mut sink =
        Unpack { records: RecordsMut::of(&mut numbers), conversion, first_row: rows.start };
    table.read(&Selection::rows(table.shape(), rows), &mut sink).map(|()| numbers)
}
