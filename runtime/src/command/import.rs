//! `h5mpi import`.

use std::path::PathBuf;

use super::{print, report};
use crate::File;
use crate::error::Result;
use crate::export::rust::{Usage, declare, is_type_name, type_name_for};
use crate::h5::inspect::Object;
use crate::h5::table::units::{LONG_NAME, UNITS};

/// How much of a table is looked at. Text that is not UTF-8, or an enum's unnamed number, would most
/// likely show early.
const MAX_SAMPLED_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub(super) struct Import {
    /// An HDF5 file
    file: PathBuf,
    /// A path in the file, or PATH@ATTRIBUTE
    object: String,
    /// The name of the Rust type [default: after the object]
    #[arg(long, value_parser = type_name)]
    name: Option<String>,
}

fn type_name(name: &str) -> Result<String, &'static str> {
    let usable = is_type_name(name).then(|| name.to_owned());
    usable.ok_or("a type's name is a capital letter, and then ASCII letters and digits")
}

impl Import {
    pub(super) fn run(self) -> Result<()> {
        let file = File::open(&self.file)?;
        let object = file.object(&self.object)?;
        let name = self.name.unwrap_or_else(|| type_name_for(&self.object));
        let labels = |path: &[&str]| [UNITS, LONG_NAME].map(|key| object.label(path, key));
        let declarations =
            declare(&name, &self.object, &object.format, &usage(&object), &labels)
                .map_err(|error| error.within(format_args!("cannot import `{}`", self.object)))?;
        declarations.warnings.iter().for_each(|warning| report("warning", warning));
        print(declarations.code.trim_end())
    }
}

fn usage(object: &Object<'_>) -> Usage {
    let mut usage = Usage::new(&object.format);
    if !usage.depends_on_values() || object.outline().is_some() {
        return usage;
    }
    let limit = MAX_SAMPLED_BYTES.div_ceil(object.format.size);
    let seen = object.visit_rows(limit, &mut |_, rows| {
        rows.iter().for_each(|row| usage.observe(row));
        Ok(())
    });
    if let Err(error) = seen {
        report("warning", format_args!("the values were not all checked: {error}"));
    }
    usage
}
