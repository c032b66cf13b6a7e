//! Creating the datasets of a table.

use std::sync::Arc;

use hdf5::Group;

use super::column::Column;
use super::contents::{check_size, storable_type, trailing_axes};
use super::names::create_group;
use super::storage::Storage;
use super::stored::{NDIM_ATTRIBUTE, Table};
use super::units::{Labels, write_labels};
use crate::convert::{Class, Format, Member, Role};
use crate::error::{Error, Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::sys::dataset::has_attribute;

/// A dataset of a new table, or with no format a group. Groups come before what they hold.
struct Node<'a> {
    /// The names of the members that lead to it, which are none for the table itself.
    path: Vec<&'a str>,
    format: Option<&'a Format>,
    /// Its units and descriptions.
    attributes: Vec<(String, &'static str)>,
}

impl Table {
    /// Creates the table `name` in `parent`, for rows that are `stored` in a packed format. Call it
    /// within `create_object`, with arguments that the ranks have agreed on. Collective.
    pub(crate) fn create(
        handle: &Handle,
        parent: &Group,
        name: &str,
        stored: &Format,
        shape: &[usize],
        storage: &Storage,
    ) -> Result<Self> {
        Self::create_labelled(handle, parent, name, (stored, Labels::default()), shape, storage)
    }

    /// [`create`](Self::create) for rows that are the values of a field with these `labels`.
    pub(crate) fn create_labelled(
        handle: &Handle,
        parent: &Group,
        name: &str,
        (stored, labels): (&Format, Labels),
        shape: &[usize],
        storage: &Storage,
    ) -> Result<Self> {
        check_size(shape, stored.size)?;
        let mut nodes = Vec::new();
        split(Vec::new(), stored, labels, storage.columns, &mut nodes)?;
        let formats = || nodes.iter().filter_map(|node| node.format);
        let widest = formats().map(|format| format.size).max().unwrap_or(1);
        let chunk = storage.chunks_for(shape, stored.size, widest)?;
        let datatype = |format| storable_type(trailing_axes(format, shape.len()).1);
        let mut datatypes = formats().map(datatype).collect::<Result<Vec<_>>>()?.into_iter();
        let has_vectors = formats().any(|format| !trailing_axes(format, shape.len()).0.is_empty());

        let (bytes, chunks) =
            footprint(shape, chunk.as_deref(), stored.size, storage.codec.is_some());
        let attributes = nodes.iter().flat_map(|node| &node.attributes);
        let described: usize = attributes.map(|(name, text)| name.len() + text.len() + 128).sum();
        handle.reserve(bytes.saturating_add(described), chunks.saturating_mul(datatypes.len()))?;
        let (mut groups, mut columns) = (vec![parent.clone()], Vec::new());
        for Node { path, format, attributes } in &nodes {
            groups.truncate(path.len() + 1);
            let (group, name) = (&groups[path.len()], path.last().copied().unwrap_or(name));
            let Some(format) = format else {
                let group = create_group(group, name).and_then(|group| match path.is_empty() {
                    true if has_vectors => mark_ndim(&group, shape.len()).and(Ok(group)),
                    _ => write_labels(&group, attributes).and(Ok(group)),
                });
                groups.push(handle.changed(group)?);
                continue;
            };
            let datatype = datatypes.next().expect("a type for each format");
            let layout = (shape, trailing_axes(format, shape.len()).0, chunk.as_deref());
            let column = Column::create(group, name, &datatype, layout, storage)
                .and_then(|column| write_labels(&column.dataset, attributes).and(Ok(column)));
            let mut column = handle.changed(column)?;
            column.path = path.join("/");
            columns.push(column);
        }
        let (format, shape) = (Arc::new(stored.clone()), shape.to_vec());
        Ok(Self { columns, format, shape, times: None, is_new: true, generation: None })
    }
}

pub(crate) fn mark_ndim(group: &Group, ndim: usize) -> Result<()> {
    if has_attribute(group, NDIM_ATTRIBUTE)? {
        return Ok(());
    }
    let attribute = group.new_attr::<u8>().create(NDIM_ATTRIBUTE)?;
    attribute.write_scalar(&(ndim as u8)).map_err(Error::from)
}

/// The bytes that new rows take before they are written, and the pieces that each column has.
pub(super) fn footprint(
    shape: &[usize],
    chunk: Option<&[usize]>,
    row_size: usize,
    compresses: bool,
) -> (usize, usize) {
    let Some(chunk) = chunk else { return (shape.iter().product::<usize>() * row_size, 1) };
    let chunks = super::storage::chunk_count(shape, chunk);
    let bytes = chunks.saturating_mul(chunk.iter().product()).saturating_mul(row_size);
    // Such chunks begin as compressed zeros, and each round of a write reserves its own space.
    (if compresses { bytes / 128 } else { bytes }, chunks)
}

fn split<'a>(
    path: Vec<&'a str>,
    format: &'a Format,
    labels: Labels,
    into_columns: bool,
    nodes: &mut Vec<Node<'a>>,
) -> Result<()> {
    let (true, Class::Struct { members, role: Role::Plain }) = (into_columns, &format.class) else {
        nodes.push(Node {
            path,
            format: Some(format),
            attributes: labels.attributes(Some(format)),
        });
        return Ok(());
    };
    nodes.push(Node { path: path.clone(), format: None, attributes: labels.attributes(None) });
    for Member { name, format, field, .. } in members {
        check_column_name(name)?;
        split([&path[..], &[name]].concat(), format, labels.of(*field), true, nodes)?;
    }
    Ok(())
}

pub(crate) fn check_column_name(name: &str) -> Result<()> {
    ensure!(
        !name.contains(['/', '\0']) && !matches!(name, "" | "."),
        Input,
        "a column cannot be called {name:?}: `rename` the field, or store rows"
    );
    Ok(())
}
