//! The list of a file's objects that the command prints.
#![forbid(unsafe_code)]

use std::collections::HashSet;

use hdf5::{Datatype, Group, IndexType, IterationOrder, LinkType, Location, LocationType};

use super::blocks::count_blocks;
use super::file::{Call, File};
use super::handle::Handle;
use super::sys::dataset::has_attribute;
use super::table::DIMENSIONS_ATTRIBUTE;
use super::table::contents::shape_of;
use super::table::names::find;
use super::table::text::read_text;
use super::table::units::{LONG_NAME, UNITS};
use super::types::schema::Schema;
use super::variable::Outline;
use super::variable::groups::Marked;
use crate::error::Result;

/// One line of the list.
pub(crate) struct Listed {
    /// As [`File::object`] takes it.
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    /// A committed type has none.
    pub(crate) shape: Option<Vec<usize>>,
    /// In a few words.
    pub(crate) type_name: String,
}

/// A depth-first walk that follows only hard links, and visits each object once.
#[derive(Default)]
struct Walk {
    pending: Vec<String>,
    seen: HashSet<String>,
    entries: Vec<Listed>,
}

impl File {
    /// Reports each object, or why it cannot be looked at. It stops if `report` fails.
    pub(crate) fn list_objects(
        &self,
        report: &mut dyn FnMut(Result<Listed>) -> Result<()>,
    ) -> Result<()> {
        let mut walk = Walk { pending: vec!["/".into()], ..Walk::default() };
        while let Some(path) = walk.pending.pop() {
            let visited = self.call(Call::new("look at", &path).leaving_rows_alone(), |handle| {
                walk.visit(handle, &path)
            });
            walk.entries.drain(..).try_for_each(|entry| report(Ok(entry)))?;
            visited.or_else(|error| report(Err(error)))?;
        }
        Ok(())
    }
}

impl Walk {
    fn visit(&mut self, handle: &Handle, path: &str) -> Result<()> {
        let found = find(handle.raw(), path)?;
        let info = found.loc_info()?;
        let may_recur = info.num_links > 1 || info.loc_type == LocationType::Group;
        // A token can be compared and printed, but not hashed.
        if may_recur && !self.seen.insert(format!("{:?}", info.token)) {
            return Ok(());
        }
        match info.loc_type {
            LocationType::Dataset => {
                let dataset = found.as_dataset()?;
                let (shape, mut type_name) = (shape_of(&dataset)?, type_name(dataset.dtype()?));
                type_name.extend(read_text(&found, UNITS).map(|units| format!(" in {units}")));
                self.add(path, "dataset", Some(shape), type_name);
            }
            LocationType::NamedDatatype => {
                self.add(path, "type", None, type_name(found.as_datatype()?));
            }
            _ => self.group(handle, &found.as_group()?, path)?,
        }
        if info.num_attrs > 0 { self.attributes(&found, path) } else { Ok(()) }
    }

    fn group(&mut self, handle: &Handle, group: &Group, path: &str) -> Result<()> {
        // The datasets in these two kinds of group mean little by themselves.
        if Marked::open(handle.raw(), path)?.is_some() {
            return self.add_table(handle, path, "columns");
        }
        if has_attribute(group, DIMENSIONS_ATTRIBUTE)? {
            return self.add_table(handle, path, "grid");
        }
        // Nothing marks other columns, but h5mpi keeps them in the order of their creation.
        let is_ordered =
            || group.member_names_by(IndexType::CreationOrder, IterationOrder::Increasing).is_ok();
        if let Some(count) = count_blocks(handle, path)? {
            self.add(path, "blocks", Some(vec![count]), String::new());
        } else if path != "/" && is_ordered() {
            // A group that does not open as a table is an ordinary one.
            let _ = self.add_table(handle, path, "columns");
        }
        let mut children = Vec::new();
        group.iter_visit_default(|name, link| {
            if link.link_type == LinkType::Hard {
                children.push(format!("{}/{name}", path.trim_end_matches('/')));
            }
            Ok(())
        })?;
        children.sort_unstable();
        self.pending.extend(children.into_iter().rev());
        Ok(())
    }

    /// Leaves out those that are part of a format, or are shown with their object.
    fn attributes(&mut self, owner: &Location, path: &str) -> Result<()> {
        for name in owner.attr_names()? {
            let is_label = matches!(name.rsplit('.').next(), Some(UNITS | LONG_NAME));
            if !(name.starts_with("h5mpi_") || is_label && owner.as_dataset().is_ok()) {
                let attribute = owner.attr(&name)?;
                let (shape, type_name) = (shape_of(&attribute)?, type_name(attribute.dtype()?));
                self.add(&format!("{path}@{name}"), "attribute", Some(shape), type_name);
            }
        }
        Ok(())
    }

    fn add_table(&mut self, handle: &Handle, path: &str, kind: &'static str) -> Result<()> {
        let outline = Outline::open(handle, path)?;
        self.add(path, kind, Some(outline.shape()), outline.format().to_string());
        Ok(())
    }

    fn add(
        &mut self,
        name: &str,
        kind: &'static str,
        shape: Option<Vec<usize>>,
        type_name: String,
    ) {
        self.entries.push(Listed { name: name.into(), kind, shape, type_name });
    }
}

/// Showing the object says why its type cannot be read.
fn type_name(datatype: Datatype) -> String {
    Schema::new(datatype).map_or("?".into(), |schema| schema.format().to_string())
}
