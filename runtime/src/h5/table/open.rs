//! Opening a dataset, or a group of datasets, as a table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hdf5::{Group, IndexType, IterationOrder, LocationType};

use super::column::Column;
use super::contents::check_size;
use super::names::kind_of;
use super::stored::{DIMENSIONS_ATTRIBUTE, NDIM_ATTRIBUTE, TIME, Table, VALUES};
use super::text::read_text;
use super::units::Labels;
use crate::convert::{Class, Format, Member, Role, list};
use crate::error::{Result, ensure, error};
use crate::fs::OpenMode;
use crate::h5::handle::Handle;
use crate::h5::sys::dataset::has_attribute;

/// Bounds on a group of columns, whose links may form cycles.
const MAX_GROUP_DEPTH: usize = 64;
const MAX_GROUPS: usize = 10_000;

/// What a name in a table stands for.
enum Node {
    /// The column with this index.
    Column(usize),
    Group(Vec<(String, Node)>),
    /// Something that was not asked for, and so was not opened.
    Unopened,
}

/// A depth-first walk that opens columns.
#[derive(Default)]
struct Walk {
    columns: Vec<Column>,
    /// The names from the table down to where the walk is.
    path: Vec<String>,
    groups: usize,
    /// From [`NDIM_ATTRIBUTE`].
    ndim: Option<usize>,
    /// From [`DIMENSIONS_ATTRIBUTE`].
    scales: Vec<String>,
    keep_chunk: bool,
}

impl Table {
    /// Opens the table at `name`. Of a group it opens only the columns that are `wanted`, if given.
    /// It involves no other rank.
    pub(crate) fn open(handle: &Handle, name: &str, wanted: Option<&Format>) -> Result<Self> {
        let mut walk = Walk { keep_chunk: handle.access() == OpenMode::Read, ..Walk::default() };
        let root = walk.open(handle.raw(), name, wanted)?;
        let Walk { mut columns, ndim, scales, .. } = walk;
        let Some(shortest) = columns.iter().min_by_key(|column| column.contents.shape.len()) else {
            let format = root.format(&[]);
            let names = list(format.members().iter().map(|member| member.name.as_str()));
            return Err(error!(
                Schema,
                "it is a group with no column for any field: it has {names}"
            ));
        };
        // Further axes are part of a column's values.
        let (first, mut shape) = (shortest.path.clone(), shortest.contents.shape.clone());
        shape.truncate(ndim.unwrap_or(usize::MAX));
        for Column { path, contents, .. } in &mut columns {
            let other = &contents.shape;
            if !other.starts_with(&shape) || other[shape.len()..].contains(&0) {
                let message = format!("`{first}` has {shape:?}, but `{path}` has {other:?}");
                let error = error!(Format, "its columns differ in shape: {message}");
                return Err(error.with_field(&path.replace('/', ".")));
            }
            contents.keep_axes(shape.len());
        }
        let format = root.format(&columns);
        check_size(&shape, format.size)?;
        let has_times = wanted.is_none() && scales.iter().any(|scale| scale == TIME);
        let times = has_times.then(|| Self::open(handle, &format!("{name}/{TIME}"), None));
        let (times, generation) = (times.transpose()?.map(Box::new), handle.generation().cloned());
        let table = Self { columns, format, shape, times, is_new: false, generation };
        if let Some(wanted) = wanted {
            table.check_units(wanted, Labels::default(), "")?;
        }
        Ok(table)
    }
}

impl Node {
    /// The columns' values side by side, in the order in which they were opened.
    fn format(&self, columns: &[Column]) -> Arc<Format> {
        let children = match self {
            Self::Column(index) => return columns[*index].contents.format.clone(),
            Self::Group(children) => children,
            Self::Unopened => {
                return Arc::new(Format { size: 0, class: Class::Unsupported("a column".into()) });
            }
        };
        let mut size = 0_usize;
        let members = children.iter().map(|(name, child)| {
            let (offset, format) = (size, Arc::unwrap_or_clone(child.format(columns)));
            size = size.saturating_add(format.size);
            Member { name: name.clone(), offset, format, field: None }
        });
        let class = Class::Struct { members: members.collect(), role: Role::Plain };
        Arc::new(Format { size, class })
    }
}

impl Walk {
    fn open(&mut self, parent: &Group, name: &str, wanted: Option<&Format>) -> Result<Node> {
        match kind_of(parent, name)? {
            LocationType::Dataset => {
                let mut column = Column::open(parent, name, wanted, self.keep_chunk)?;
                column.path = self.path.join("/");
                self.columns.push(column);
                Ok(Node::Column(self.columns.len() - 1))
            }
            LocationType::Group => self.group(&parent.group(name)?, wanted),
            _ => Err(error!(Input, "it is a committed type, which has no rows")),
        }
    }

    fn group(&mut self, group: &Group, wanted: Option<&Format>) -> Result<Node> {
        self.groups += 1;
        ensure!(
            self.path.len() < MAX_GROUP_DEPTH && self.groups <= MAX_GROUPS,
            Limit,
            "a table can have {MAX_GROUPS} groups of columns, nested {MAX_GROUP_DEPTH} deep"
        );
        if self.path.is_empty() && has_attribute(group, NDIM_ATTRIBUTE)? {
            let ndim = group.attr(NDIM_ATTRIBUTE)?.read_scalar::<u8>();
            let ndim = ndim.map_err(|_| error!(Format, "`{NDIM_ATTRIBUTE}` is not a number"))?;
            self.ndim = Some(ndim.into());
            let scales = read_text(group, DIMENSIONS_ATTRIBUTE).unwrap_or_default();
            self.scales = scales.split_terminator('/').map(String::from).collect();
            let is_struct =
                |format: &Format| matches!(format.class, Class::Struct { role: Role::Plain, .. });
            if !self.scales.is_empty() && !wanted.is_none_or(is_struct) && group.link_exists(VALUES)
            {
                return self.open(group, VALUES, wanted);
            }
        }
        let mut names = (group
            .member_names_by(IndexType::CreationOrder, IterationOrder::Increasing))
        .or_else(|_| group.member_names())?;
        names.retain(|name| !self.path.is_empty() || !self.scales.contains(name));
        let present = HashSet::<&str>::from_iter(names.iter().map(String::as_str));
        // A field takes the first of its names that is there, as in a compound.
        let chosen: Option<HashMap<_, _>> = wanted.map(|wanted| {
            let chosen = wanted.members().iter().filter_map(|member| {
                Some((member.names().find(|name| present.contains(name))?, &member.format))
            });
            chosen.collect()
        });
        let mut children = Vec::new();
        for name in names {
            let child = match chosen.as_ref().map(|chosen| chosen.get(name.as_str()).copied()) {
                Some(None) => Node::Unopened,
                wanted => {
                    self.path.push(name.clone());
                    let child = self.open(group, &name, wanted.flatten());
                    self.path.pop();
                    child.map_err(|error| error.within(format_args!("column `{name}`")))?
                }
            };
            children.push((name, child));
        }
        Ok(Node::Group(children))
    }
}
