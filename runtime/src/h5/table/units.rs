//! The units and descriptions of fields, stored as the attributes of the CF conventions.
//!
//! A column has `units` and `long_name`. For a member of a compound, its path and a dot come first.

use std::collections::HashMap;

use hdf5::Location;

use super::stored::Table;
use super::text::{read_text, write_text};
use crate::convert::{Class, Format, Member, Role};
use crate::error::{Result, error};
use crate::layout::Field;

pub(crate) const UNITS: &str = "units";
pub(crate) const LONG_NAME: &str = "long_name";

/// What the declaration of a field says about its values.
#[derive(Clone, Copy, Default)]
pub(crate) struct Labels {
    /// Its own, or else those of the nearest field that holds it.
    pub(crate) units: Option<&'static str>,
    long_name: Option<&'static str>,
}

impl Labels {
    /// Those of `field`, which is within the value that these are for.
    pub(crate) fn of(self, field: Option<&Field>) -> Self {
        let units = field.and_then(Field::units).or(self.units);
        Self { units, long_name: field.and_then(Field::description) }
    }

    /// The attributes of a dataset of `format`, or with none of a group of columns.
    pub(crate) fn attributes(self, format: Option<&Format>) -> Vec<(String, &'static str)> {
        let mut attributes = Vec::new();
        self.add("", format, &mut attributes);
        attributes
    }

    fn add(
        self,
        prefix: &str,
        format: Option<&Format>,
        attributes: &mut Vec<(String, &'static str)>,
    ) {
        let members = format.map_or(&[][..], fields_of);
        let units = self.units.filter(|_| format.is_some() && members.is_empty());
        for (key, text) in [(UNITS, units), (LONG_NAME, self.long_name)] {
            attributes.extend(text.map(|text| (format!("{prefix}{key}"), text)));
        }
        for Member { name, format, field, .. } in members {
            let labels = self.of(*field);
            if labels.units.or(labels.long_name).is_some() || !fields_of(format).is_empty() {
                labels.add(&format!("{prefix}{name}."), Some(format), attributes);
            }
        }
    }
}

/// Attaches what [`Labels::attributes`] gave.
pub(crate) fn write_labels(owner: &Location, attributes: &[(String, &str)]) -> Result<()> {
    attributes.iter().try_for_each(|(name, text)| write_text(owner, name, text))
}

/// An error if a field has other units than those that were stored with its values.
pub(crate) fn check_units(field: &str, ours: &str, stored: Option<String>) -> Result<()> {
    let Some(stored) = stored.filter(|stored| stored != ours) else { return Ok(()) };
    let error = error!(Schema, "field `{field}` is in {ours:?}, but it is stored in {stored:?}");
    Err(error.with_field(field))
}

impl Table {
    /// The [`UNITS`] or the [`LONG_NAME`] of the member that `path` leads to, if it has any.
    pub(crate) fn label(&self, path: &[&str], key: &str) -> Option<String> {
        (0..=path.len()).find_map(|depth| {
            let (to_column, within) = (path[..depth].join("/"), &path[depth..]);
            let column = self.columns.iter().find(|column| column.path == to_column)?;
            read_text(&column.dataset, &[within, &[key]].concat().join("."))
        })
    }

    /// An error if a field of `wanted` has other units than its stored member. `outer` is the path
    /// of the field that the table holds, if it is one array of a variable-size record.
    pub(crate) fn check_units(&self, wanted: &Format, labels: Labels, outer: &str) -> Result<()> {
        match labels.units.is_some() || has_units(wanted) {
            true => self.check_member(wanted, &self.format, (outer, &[]), labels),
            false => Ok(()),
        }
    }

    fn check_member(
        &self,
        wanted: &Format,
        stored: &Format,
        (outer, path): (&str, &[&str]),
        labels: Labels,
    ) -> Result<()> {
        if let ([], Some(ours)) = (fields_of(wanted), labels.units) {
            let field = [&[outer], path].concat().join(".");
            return check_units(field.trim_start_matches('.'), ours, self.label(path, UNITS));
        }
        let stored: HashMap<_, _> =
            fields_of(stored).iter().map(|member| (&*member.name, member)).collect();
        fields_of(wanted).iter().try_for_each(|member| {
            let Some(twin) = member.names().find_map(|name| stored.get(name)) else {
                return Ok(());
            };
            let path = [path, &[&twin.name]].concat();
            self.check_member(&member.format, &twin.format, (outer, &path), labels.of(member.field))
        })
    }
}

fn has_units(format: &Format) -> bool {
    let has = |member: &Member| {
        member.field.and_then(Field::units).is_some() || has_units(&member.format)
    };
    fields_of(format).iter().any(has)
}

/// The members of a struct, or of the structs in an array. A complex number is one value, although
/// a file cannot say so.
fn fields_of(format: &Format) -> &[Member] {
    match &format.class {
        Class::Struct { members, role: Role::Plain } => members,
        Class::Array { element, .. } | Class::VarSequence(element) => fields_of(element),
        _ => &[],
    }
}
