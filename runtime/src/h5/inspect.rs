//! Looking into a file with no Rust type in hand, as the command does.

use std::collections::HashSet;

use hdf5::dataset::Layout;
use hdf5::{Container, Datatype, Group, LinkType, Location, LocationType};
use hdf5_sys::h5t::{H5T_COMPOUND, H5Tdetect_class};

use super::file::{Call, File};
use super::table::Table;
use crate::convert::{Format, Values};
use crate::error::{Error, ErrorKind, Result};
use crate::h5::sys::call::h5call;
use crate::h5::table::attribute::OpenAttribute;
use crate::h5::table::column::Column;
use crate::h5::table::contents::shape_of;
use crate::h5::table::names::find;
use crate::h5::table::storage::chunk_count;
use crate::h5::types::schema::Schema;
use crate::records::Records;
use crate::staging::Selection;

/// Adding up the sizes of more chunks than this would keep the user waiting.
const MAX_COUNTED_CHUNKS: usize = 100_000;

/// A line in the list of a file's compound objects.
pub(crate) struct Entry {
    /// As [`File::object`] takes it.
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    /// A committed type has none.
    pub(crate) shape: Option<Vec<usize>>,
    pub(crate) row_size: usize,
}

/// A table, an attribute or a committed type.
pub(crate) struct Object<'a> {
    file: &'a File,
    name: &'a str,
    source: Source,
}

enum Source {
    Table { table: Table, is_group: bool },
    Attribute(OpenAttribute),
    Type(Schema),
}

impl File {
    /// Opens the object at `name`, or else the attribute that `object@attribute` names.
    pub(crate) fn object<'a>(&'a self, name: &'a str) -> Result<Object<'a>> {
        let source = self.call(Call::new("open", name), |handle| {
            let found = match find(handle.raw(), name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return attribute(handle.raw(), name, error);
                }
                found => found?,
            };
            Ok(match found.loc_type()? {
                LocationType::NamedDatatype => Source::Type(Schema::new(found.as_datatype()?)?),
                kind => Source::Table {
                    table: Table::open(handle, name, None)?,
                    is_group: kind == LocationType::Group,
                },
            })
        })?;
        Ok(Object { file: self, name, source })
    }

    /// Reports each object whose type holds a compound, or why an object cannot be looked at. Only
    /// hard links are followed, and each object is visited once. It stops if `report` fails.
    pub(crate) fn list_compounds(
        &self,
        report: &mut dyn FnMut(Result<Entry>) -> Result<()>,
    ) -> Result<()> {
        let (mut pending, mut seen) = (vec![String::from("/")], HashSet::new());
        while let Some(path) = pending.pop() {
            let mut entries = Vec::new();
            let visited = visit(self.hdf5(), &path, &mut seen, &mut pending, &mut entries);
            entries.into_iter().try_for_each(|entry| report(Ok(entry)))?;
            visited.or_else(|error| {
                report(Err(error.within(format_args!("cannot look at `{path}`"))))
            })?;
        }
        Ok(())
    }
}

/// Any name may hold an `@`, so each is tried as the end of the owner's name.
fn attribute(root: &Group, name: &str, mut error: Error) -> Result<Source> {
    for (at, _) in name.match_indices('@') {
        let (owner, attribute) = (if at == 0 { "/" } else { &name[..at] }, &name[at + 1..]);
        match find(root, owner).and_then(|owner| OpenAttribute::open(&owner, attribute, None)) {
            Ok(attribute) => return Ok(Source::Attribute(attribute)),
            Err(other) if find(root, owner).is_ok() => error = other,
            Err(_) => {}
        }
    }
    Err(error)
}

fn visit(
    root: &Group,
    path: &str,
    seen: &mut HashSet<String>,
    pending: &mut Vec<String>,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    let found = find(root, path)?;
    let info = found.loc_info()?;
    let may_recur = info.num_links > 1 || info.loc_type == LocationType::Group;
    // A token can be compared and printed, but not hashed.
    if may_recur && !seen.insert(format!("{:?}", info.token)) {
        return Ok(());
    }
    match info.loc_type {
        LocationType::Dataset => {
            entries.extend(stored_entry(path.to_owned(), "dataset", &*found.as_dataset()?)?)
        }
        LocationType::NamedDatatype => {
            entries.extend(entry(path.to_owned(), "type", &found.as_datatype()?)?)
        }
        _ => {
            let mut children = Vec::new();
            found.as_group()?.iter_visit_default(|name, link| {
                if link.link_type == LinkType::Hard {
                    children.push(format!("{}/{name}", path.trim_end_matches('/')));
                }
                Ok(())
            })?;
            children.sort_unstable();
            pending.extend(children.into_iter().rev());
        }
    }
    attribute_entries(&found, path, info.num_attrs, entries)
}

fn attribute_entries(
    owner: &Location,
    path: &str,
    count: usize,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    let names = if count > 0 { owner.attr_names()? } else { Vec::new() };
    for name in names {
        entries.extend(stored_entry(format!("{path}@{name}"), "attribute", &*owner.attr(&name)?)?);
    }
    Ok(())
}

fn stored_entry(name: String, kind: &'static str, container: &Container) -> Result<Option<Entry>> {
    let Some(entry) = entry(name, kind, &container.dtype()?)? else { return Ok(None) };
    Ok(Some(Entry { shape: Some(shape_of(container)?), ..entry }))
}

fn entry(name: String, kind: &'static str, datatype: &Datatype) -> Result<Option<Entry>> {
    // SAFETY: the id is that of a type.
    let has_compound = unsafe { h5call!(H5Tdetect_class(datatype.id(), H5T_COMPOUND)) }? > 0;
    Ok(has_compound.then(|| Entry { name, kind, shape: None, row_size: datatype.size() }))
}

impl Object<'_> {
    pub(crate) fn kind(&self) -> &'static str {
        match self.source {
            Source::Table { is_group: false, .. } => "dataset",
            Source::Table { is_group: true, .. } => "group of columns",
            Source::Attribute(..) => "attribute",
            Source::Type(_) => "committed type",
        }
    }

    /// How a row lies in memory once it is read.
    pub(crate) fn format(&self) -> &Format {
        match &self.source {
            Source::Table { table, .. } => table.format(),
            Source::Attribute(attribute) => &attribute.contents.format,
            Source::Type(schema) => schema.format(),
        }
    }

    /// A committed type has none.
    pub(crate) fn shape(&self) -> Option<&[usize]> {
        match &self.source {
            Source::Table { table, .. } => Some(table.shape()),
            Source::Attribute(attribute) => Some(&attribute.contents.shape),
            Source::Type(_) => None,
        }
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.shape().map_or(0, |shape| shape.iter().product())
    }

    /// The layout, the filters and the bytes in the file of a table, in words.
    pub(crate) fn storage(&self) -> Result<Option<String>> {
        let Source::Table { table, .. } = &self.source else { return Ok(None) };
        let mut ways = table.columns.iter().map(way_of_storing).collect::<Result<Vec<_>>>()?;
        ways.sort_unstable();
        ways.dedup();
        let chunks = |column: &Column| Some(chunk_count(table.shape(), column.chunk()?));
        if table.columns.iter().filter_map(chunks).all(|count| count <= MAX_COUNTED_CHUNKS) {
            let bytes: u64 = table.columns.iter().map(|column| column.dataset.storage_size()).sum();
            ways.push(format!("{bytes} bytes in the file"));
        }
        Ok(Some(ways.join("; ")))
    }

    /// Shows the first `count` rows to `visit` in blocks, each with the number of its first row.
    pub(crate) fn visit_rows(
        &self,
        count: usize,
        visit: &mut dyn FnMut(usize, Values) -> Result<()>,
    ) -> Result<()> {
        let (count, format) = (count.min(self.len()), self.format());
        let mut sink = |span: std::ops::Range<usize>, rows: Records| {
            // SAFETY: these are rows of the object's format, which last for the call.
            visit(span.start, unsafe { Values::new(format, rows.as_ptr(), span.len().min(count)) })
        };
        self.file.call(Call::new("read", self.name), |_| match &self.source {
            Source::Table { table, .. } => {
                table.read(&Selection::rows(table.shape(), 0..count), &mut sink)
            }
            Source::Attribute(attribute) => attribute.read(&mut sink),
            Source::Type(_) => Ok(()),
        })
    }
}

fn way_of_storing(column: &Column) -> Result<String> {
    let mut words = vec![match (column.chunk(), column.layout()) {
        (Some(chunk), _) => format!("chunks of {chunk:?}"),
        (_, Layout::Compact) => "compact".to_owned(),
        (_, Layout::Virtual) => "virtual".to_owned(),
        _ if column.is_external() => "in raw files".to_owned(),
        _ => "contiguous".to_owned(),
    }];
    words.extend(column.filters.iter().map(|filter| match filter.name.as_str() {
        "" => format!("filter {}", filter.id),
        name => name.to_owned(),
    }));
    Ok(words.join(", "))
}
