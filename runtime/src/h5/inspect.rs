//! Looking into a file with no Rust type in hand, as the command does.
#![forbid(unsafe_code)]

use std::ops::Range;

use hdf5::dataset::Layout;
use hdf5::{Group, LocationType};

use super::blocks::count_blocks;
use super::file::{Call, File};
use super::grid::axes::read_axes;
use super::sys::dataset::has_attribute;
use super::table::Table;
use super::table::attribute::OpenAttribute;
use super::table::column::Column;
use super::table::contents::Contents;
use super::table::names::find;
use super::table::storage::chunk_count;
use super::types::schema::Schema;
use super::variable::Outline;
use crate::convert::Format;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::grid::Axis;
use crate::records::{Records, Values};
use crate::staging::Selection;

/// Adding up the sizes of more chunks than this would keep the user waiting.
const MAX_COUNTED_CHUNKS: usize = 100_000;

/// A table, an attribute or a committed type.
pub(crate) struct Object<'a> {
    file: &'a File,
    name: &'a str,
    pub(crate) kind: &'static str,
    /// How a row lies in memory once it is read.
    pub(crate) format: Format,
    /// A committed type has none.
    pub(crate) shape: Option<Vec<usize>>,
    source: Source,
}

enum Source {
    Table(Outline),
    Attribute(OpenAttribute),
    Type,
}

impl File {
    /// Opens the object at `name`, or else the attribute that `object@attribute` names.
    pub(crate) fn object<'a>(&'a self, name: &'a str) -> Result<Object<'a>> {
        let object =
            |kind, format, shape, source| Object { file: self, name, kind, format, shape, source };
        self.call(Call::new("open", name), |handle| {
            let found = match find(handle.raw(), name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let attribute = attribute(handle.raw(), name, error)?;
                    let Contents { format, shape, .. } = &attribute.contents;
                    let (format, shape) = (Format::clone(format), Some(shape.clone()));
                    return Ok(object("attribute", format, shape, Source::Attribute(attribute)));
                }
                found => found?,
            };
            let kind = match found.loc_type()? {
                LocationType::NamedDatatype => {
                    let format = Format::clone(Schema::new(found.as_datatype()?)?.format());
                    return Ok(object("committed type", format, None, Source::Type));
                }
                LocationType::Group => "group of columns",
                _ => "dataset",
            };
            let is_blocks = count_blocks(handle, name)?.is_some();
            ensure!(!is_blocks, Input, "it holds blocks: name its `cells` or its `metadata`");
            let outline = Outline::open(handle, name)?;
            Ok(object(kind, outline.format(), Some(outline.shape()), Source::Table(outline)))
        })
    }

    /// The number of blocks at `name`, unless it is something else.
    pub(crate) fn count_blocks(&self, name: &str) -> Option<usize> {
        self.call(Call::new("open", name), |handle| count_blocks(handle, name)).ok()?
    }
}

/// Any name may hold an `@`, so each is tried as the end of the owner's name.
fn attribute(root: &Group, name: &str, mut error: Error) -> Result<OpenAttribute> {
    for (at, _) in name.match_indices('@') {
        let (owner, attribute) = (if at == 0 { "/" } else { &name[..at] }, &name[at + 1..]);
        match find(root, owner).and_then(|owner| OpenAttribute::open(&owner, attribute, None)) {
            Ok(attribute) => return Ok(attribute),
            Err(other) if find(root, owner).is_ok() => error = other,
            Err(_) => {}
        }
    }
    Err(error)
}

impl Object<'_> {
    /// Its parts, if it is a table of columns with offsets. Its rows are then not in memory.
    pub(crate) fn outline(&self) -> Option<&Outline> {
        let Source::Table(outline) = &self.source else { return None };
        Some(outline).filter(|outline| !matches!(outline, Outline::Table(_)))
    }

    /// The `units` or the `long_name` of the member that `path` leads to.
    pub(crate) fn label(&self, path: &[&str], key: &str) -> Option<String> {
        let Source::Table(outline) = &self.source else { return None };
        outline.label(path, key).filter(|text| !text.is_empty())
    }

    /// The axes of a grid that was stored with them.
    pub(crate) fn axes(&self) -> Option<Vec<Axis>> {
        let (owner, ndim) = (find(self.file.hdf5(), self.name).ok()?, self.shape.as_ref()?.len());
        // A series has one more axis, that of time.
        let read =
            || read_axes(&owner, ndim).or_else(|_| read_axes(&owner, ndim.saturating_sub(1)));
        has_attribute(&owner, "axis_units").ok()?.then(read)?.ok()
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.shape.as_ref().map_or(0, |shape| shape.iter().product())
    }

    /// The layout, the filters and the bytes in the file of a table, in words.
    pub(crate) fn storage(&self) -> Result<Option<String>> {
        let Source::Table(outline) = &self.source else { return Ok(None) };
        let columns = Vec::from_iter(outline.tables().into_iter().flat_map(|table| &table.columns));
        let mut ways =
            columns.iter().map(|column| way_of_storing(column)).collect::<Result<Vec<_>>>()?;
        ways.sort_unstable();
        ways.dedup();
        let chunks = |column: &&Column| Some(chunk_count(&column.contents.shape, column.chunk()?));
        if columns.iter().filter_map(chunks).all(|count| count <= MAX_COUNTED_CHUNKS) {
            let bytes: u64 = columns.iter().map(|column| column.dataset.storage_size()).sum();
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
        let count = count.min(self.len());
        self.file.call(Call::new("read", self.name), |handle| match &self.source {
            Source::Table(Outline::Table(table)) => visit_table(table, 0..count, visit),
            Source::Attribute(attribute) => handle.read_attributes(|| {
                attribute.read(&mut |_: Range<usize>, rows: Records| {
                    visit(0, Values::new(&self.format, rows.slice(0..count)))
                })
            }),
            _ => Ok(()),
        })
    }
}

/// Shows these rows to `visit` in blocks, each with the number of its first row among them.
pub(crate) fn visit_table(
    table: &Table,
    rows: Range<usize>,
    visit: &mut dyn FnMut(usize, Values) -> Result<()>,
) -> Result<()> {
    table.check_rows(&rows)?;
    table.read(&Selection::rows(table.shape(), rows), &mut |span: Range<usize>, rows: Records| {
        visit(span.start, Values::new(table.format(), rows))
    })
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
