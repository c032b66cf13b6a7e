//! A table of any rank, in either layout: one dataset of rows, or a group of columns.

pub(crate) mod append;
pub(crate) mod attribute;
pub(crate) mod column;
pub(crate) mod contents;
pub(crate) mod names;
pub(crate) mod read;
pub(crate) mod reader;
pub(crate) mod selection;
pub(crate) mod shelter;
pub(crate) mod sources;
pub(crate) mod storage;
pub(crate) mod transfer;
pub(crate) mod write;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use hdf5::{Group, IndexType, IterationOrder};
use hdf5_sys::h5i::{H5I_DATASET, H5I_GROUP};
use hdf5_sys::h5z::{H5Z_FILTER_DEFLATE, H5Z_FILTER_SCALEOFFSET};

use super::handle::Handle;
use crate::convert::{Class, Format, Member, Role, list};
use crate::error::{Error, Result, ensure, error};
use crate::h5::file::options::Access;
use crate::h5::table::column::Column;
use crate::h5::table::contents::{check_size, storable_type};
use crate::h5::table::names::{create_group, find};
use crate::h5::table::storage::{Storage, chunk_count};

/// Bounds on a group of columns, whose links may form cycles.
const MAX_GROUP_DEPTH: usize = 64;
const MAX_GROUPS: usize = 10_000;

/// Whatever the layout, its rows are moved in one [`format`](Self::format). `transfer` does that.
pub(crate) struct Table {
    pub(crate) columns: Vec<Column>,
    format: Arc<Format>,
    shape: Vec<usize>,
}

impl Table {
    /// Creates the table `name` in `parent` for rows that are `stored` in a packed format. Call it
    /// within `create_whole`, with arguments that the ranks have agreed on. It fails together.
    pub(crate) fn create(
        handle: &Handle,
        parent: &Group,
        name: &str,
        stored: &Format,
        shape: &[usize],
        storage: &Storage,
    ) -> Result<Self> {
        check_size(shape, stored.size)?;
        let mut parts = Vec::new();
        split(name, stored, storage.columns, 0, &mut parts)?;
        let sizes = || parts.iter().filter_map(|part| Some(part.format?.size));
        let chunk = storage.chunks_for(shape, stored.size, sizes().max().unwrap_or(1))?;
        let creation = storage.creation_list(chunk.as_deref())?;
        let datatypes = parts.iter().map(|part| part.format.map(storable_type).transpose());
        let datatypes = datatypes.collect::<Result<Vec<_>>>()?;

        let (bytes, chunks) =
            footprint(shape, chunk.as_deref(), stored.size, storage.deflate.is_some());
        handle.reserve(bytes, chunks.saturating_mul(sizes().count()))?;
        let (mut groups, mut columns, mut offset) = (vec![parent.clone()], Vec::new(), 0);
        for (part, datatype) in parts.iter().zip(datatypes) {
            groups.truncate(part.depth + 1);
            let group = &groups[part.depth];
            let Some(datatype) = datatype else {
                groups.push(create_group(handle, group, part.name)?);
                continue;
            };
            let created = Column::create(group, part.name, &datatype, shape, &creation);
            let mut column = handle.changed(created)?;
            column.offset = offset;
            offset += column.size();
            columns.push(column);
        }
        Ok(Self { columns, format: Arc::new(stored.clone()), shape: shape.to_vec() })
    }

    /// Opens the table at `name`. Of a group it opens only the columns that are `wanted`, if given.
    /// Every rank must call it, but it does not fail together.
    pub(crate) fn open(handle: &Handle, name: &str, wanted: Option<&Format>) -> Result<Self> {
        let keep_chunk = handle.access() == Access::Read;
        let mut opener = Opener { columns: Vec::new(), end: 0, groups: 0, keep_chunk };
        let format = opener.open(handle.raw(), name, wanted, 0)?;
        let Some((first, others)) = opener.columns.split_first() else {
            let names = list(format.members().iter().map(|member| member.name.as_str()));
            return Err(error!(
                Schema,
                "it is a group with no column for any field: it has {names}"
            ));
        };
        let shape = first.1.contents.shape.clone();
        if let Some((name, other)) = others.iter().find(|(_, other)| other.contents.shape != shape)
        {
            let (first, other) = (&first.0, &other.contents.shape);
            return Err(error!(
                Format,
                "its columns differ in shape: `{first}` has {shape:?}, but `{name}` has {other:?}"
            ));
        }
        check_size(&shape, format.size)?;
        let columns = opener.columns.into_iter().map(|(_, column)| column).collect();
        Ok(Self { columns, format, shape })
    }

    /// How a row lies in the buffers of a transfer.
    pub(crate) fn format(&self) -> &Format {
        &self.format
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn check_rows(&self, rows: &Range<usize>) -> Result<()> {
        crate::split::check_rows(rows, self.len())
    }

    /// Whether it stays as it is while the file is open.
    pub(crate) fn is_constant(&self, handle: &Handle) -> bool {
        handle.has_no_writer() && self.columns.iter().all(|column| column.lies_in(handle.raw()))
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.columns.iter().any(|column| column.filters > 0)
    }

    /// The shape of the largest chunks among the columns.
    pub(crate) fn chunk(&self) -> Option<&[usize]> {
        let chunks = self.columns.iter().filter_map(|column| column.chunk.as_deref());
        chunks.max_by_key(|chunk| chunk.iter().product::<usize>())
    }

    /// An error unless this ranks can write to a table that was opened, also once it `grows`. It
    /// does not fail together.
    pub(crate) fn check_writable(&self, handle: &Handle, grows: bool) -> Result<()> {
        self.columns.iter().try_for_each(|column| {
            column.check_filters()?;
            ensure!(
                !column.has_filter(H5Z_FILTER_SCALEOFFSET),
                Input,
                "its scale-offset filter would change the values: write a new table instead"
            );
            if handle.ranks().is_parallel() { column.check_parallel_write(grows) } else { Ok(()) }
        })
    }

    /// The most rows that it can grow to, or an error if it cannot grow.
    pub(crate) fn max_len(&self) -> Result<usize> {
        let shape = &self.shape;
        ensure!(shape.len() == 1, Input, "it has the shape {shape:?}, and only rank 1 can grow");
        self.columns.iter().try_fold(isize::MAX as usize / self.format.size, |most, column| {
            ensure!(
                column.chunk.is_some(),
                Input,
                "it cannot grow: begin it with `append`, or write it with \
                 `Storage::new().appendable()`"
            );
            Ok(column.max_len()?.map_or(most, |len| len.min(most)))
        })
    }

    /// Adds `more` rows to a table of rank 1, and has `fill` write them. If that fails, which it
    /// must do on all ranks, the table has its old length again.
    pub(crate) fn grow(
        &mut self,
        handle: &Handle,
        more: usize,
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let len = self.len();
        let deflates = self.columns.iter().all(|column| column.has_filter(H5Z_FILTER_DEFLATE));
        let (bytes, chunks) = footprint(&[more], self.chunk(), self.format.size, deflates);
        handle.reserve(bytes, chunks.saturating_mul(self.columns.len()))?;
        let resized = handle.changed(self.resize(len + more).map_err(Error::from));
        let filled = resized.and_then(|()| fill(self));
        if filled.is_err() {
            handle.undo(|| self.resize(len));
        }
        filled
    }

    /// Gives a table of rank 1 a new length. It does not fail together.
    pub(crate) fn resize(&mut self, len: usize) -> hdf5::Result<()> {
        self.shape = vec![len];
        // Ranks would wait for one that left out a column.
        self.columns.iter().map(|column| column.resize(len)).fold(Ok(()), Result::and)
    }
}

/// The bytes that new rows take before they are written, and the pieces that each column has.
fn footprint(
    shape: &[usize],
    chunk: Option<&[usize]>,
    row_size: usize,
    deflates: bool,
) -> (usize, usize) {
    let Some(chunk) = chunk else { return (shape.iter().product::<usize>() * row_size, 1) };
    let chunks = chunk_count(shape, chunk);
    let bytes = chunks.saturating_mul(chunk.iter().product()).saturating_mul(row_size);
    // Such chunks begin as compressed zeros, and each round of a write reserves its own room.
    (if deflates { bytes / 128 } else { bytes }, chunks)
}

/// A dataset of a new table, or with no format a group. Groups come before what they hold.
struct Part<'a> {
    name: &'a str,
    depth: usize,
    format: Option<&'a Format>,
}

fn split<'a>(
    name: &'a str,
    format: &'a Format,
    into_columns: bool,
    depth: usize,
    parts: &mut Vec<Part<'a>>,
) -> Result<()> {
    let (true, Class::Struct { members, role: Role::Plain }) = (into_columns, &format.class) else {
        parts.push(Part { name, depth, format: Some(format) });
        return Ok(());
    };
    parts.push(Part { name, depth, format: None });
    for Member { name, format, .. } in members {
        ensure!(
            !name.contains(['/', '\0']) && !matches!(name.as_str(), "" | "."),
            Input,
            "a column cannot be called {name:?}: `rename` the field, or store rows"
        );
        split(name, format, true, depth + 1, parts)?;
    }
    Ok(())
}

/// A walk that lays columns side by side into a row.
struct Opener {
    columns: Vec<(String, Column)>,
    end: usize,
    groups: usize,
    keep_chunk: bool,
}

impl Opener {
    fn open(
        &mut self,
        parent: &Group,
        name: &str,
        wanted: Option<&Format>,
        depth: usize,
    ) -> Result<Arc<Format>> {
        let found = find(parent, name)?;
        match found.id_type() {
            H5I_DATASET => {
                let mut column = Column::open(parent, name, found, wanted, self.keep_chunk)?;
                let format = column.contents.format.clone();
                column.offset = self.end;
                self.end = self.end.saturating_add(format.size);
                self.columns.push((name.to_owned(), column));
                Ok(format)
            }
            H5I_GROUP => self.group(&found.as_group()?, wanted, depth),
            _ => Err(error!(Input, "it is a committed type, which has no rows")),
        }
    }

    fn group(
        &mut self,
        group: &Group,
        wanted: Option<&Format>,
        depth: usize,
    ) -> Result<Arc<Format>> {
        self.groups += 1;
        ensure!(
            depth < MAX_GROUP_DEPTH && self.groups <= MAX_GROUPS,
            Limit,
            "a table can have {MAX_GROUPS} groups of columns, nested {MAX_GROUP_DEPTH} deep"
        );
        let names = (group.member_names_by(IndexType::CreationOrder, IterationOrder::Increasing))
            .or_else(|_| group.member_names())?;
        let present = HashSet::<&str>::from_iter(names.iter().map(String::as_str));
        // A field takes the first of its names that is there, as in a compound.
        let chosen: Option<HashMap<_, _>> = wanted.map(|wanted| {
            let chosen = wanted.members().iter().filter_map(|member| {
                Some((member.names().find(|name| present.contains(name))?, &member.format))
            });
            chosen.collect()
        });
        let (start, mut members) = (self.end, Vec::new());
        for name in names {
            let offset = self.end - start;
            let format = match chosen.as_ref().map(|chosen| chosen.get(name.as_str()).copied()) {
                Some(None) => Format { size: 0, class: Class::Unsupported("a column".into()) },
                wanted => (self.open(group, &name, wanted.flatten(), depth + 1))
                    .map(Arc::unwrap_or_clone)
                    .map_err(|error| error.within(format_args!("column `{name}`")))?,
            };
            members.push(Member { name, offset, format, field: None });
        }
        let class = Class::Struct { members, role: Role::Plain };
        Ok(Arc::new(Format { size: self.end - start, class }))
    }
}
