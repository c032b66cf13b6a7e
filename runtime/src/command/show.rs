//! `h5mpi show`.

use std::path::PathBuf;

use super::row::{outline_row_text, row_text};
use super::{print, printable, report};
use crate::File;
use crate::convert::{Class, Format, Member, Order, Role, TextPadding, list};
use crate::error::{Result, ensure};
use crate::grid::Axis;
use crate::h5::blocks::{CELLS, INDEX, METADATA};
use crate::h5::inspect::Object;
use crate::h5::listing::Listed;
use crate::h5::table::units::{LONG_NAME, UNITS};
use crate::h5::variable::groups::TAGS;
use crate::layout::{MapLine, quoted};

#[derive(clap::Args)]
pub(super) struct Show {
    /// An HDF5 file
    file: PathBuf,
    /// A path in the file, or PATH@ATTRIBUTE
    object: Option<String>,
    /// How many rows to print
    #[arg(long, value_name = "N", default_value_t = 5, requires = "object")]
    rows: usize,
}

impl Show {
    pub(super) fn run(self) -> Result<()> {
        let file = File::open(&self.file)?;
        match &self.object {
            Some(name) => match file.count_blocks(name) {
                Some(count) => describe_blocks(&file, name, count, self.rows),
                None => describe(name, &file.object(name)?, self.rows),
            },
            None => list_objects(&file),
        }
    }
}

/// The name comes last, so that lines can be printed as they are found.
fn list_objects(file: &File) -> Result<()> {
    let line = |kind: &str, shape: &str, type_name: &str, name: &str| {
        print(format_args!("{kind:9}  {shape:>14}  {type_name:16}  {name}"))
    };
    let (mut listed, mut failed) = (0, 0);
    file.list_objects(&mut |entry| match entry {
        Ok(Listed { name, kind, shape, type_name }) => {
            listed += 1;
            if listed == 1 {
                line("kind", "shape", "type", "object")?;
            }
            let shape = shape.map_or("-".to_owned(), |shape| shape_text(&shape));
            line(kind, &shape, &printable(&type_name), &printable(&name))
        }
        Err(error) => {
            failed += 1;
            report("warning", error);
            Ok(())
        }
    })?;
    ensure!(
        failed == 0,
        Format,
        "the list may be incomplete: {failed} of the objects could not be looked at"
    );
    if listed == 0 { print("the file holds no data") } else { Ok(()) }
}

fn shape_text(shape: &[usize]) -> String {
    if shape.is_empty() { "scalar".to_owned() } else { format!("{shape:?}") }
}

fn describe_blocks(file: &File, name: &str, count: usize, rows: usize) -> Result<()> {
    print(format_args!("{}: {count} blocks", printable(name)))?;
    [INDEX, METADATA, CELLS].iter().try_for_each(|&part| {
        let name = format!("{name}/{part}");
        if part == METADATA && !file.contains(&name)? {
            return Ok(());
        }
        print("")?;
        describe(&name, &file.object(&name)?, rows)
    })
}

fn describe(name: &str, object: &Object<'_>, rows: usize) -> Result<()> {
    print(format_args!("{}: {}", printable(name), object.kind))?;
    if let Some(shape) = &object.shape {
        print(format_args!("shape: {}", shape_text(shape)))?;
    }
    for Axis { name, origin, spacing, units } in object.axes().unwrap_or_default() {
        print(printable(
            format!("axis {name}: from {origin:?} in steps of {spacing:?} {units}").trim_end(),
        ))?;
    }
    if let Some(storage) = object.storage()? {
        print(format_args!("storage: {}", printable(&storage)))?;
    }
    let format = &object.format;
    let mut text = format!("type: {}", type_text(object, &[], format));
    if object.outline().is_some() {
        write_tree(&mut text, object, &[], format);
    } else {
        text += &format!(", {} bytes", format.size);
        part(object, &[], String::new(), 0, format)
            .write_table(&mut text)
            .expect("a string takes any text");
    }
    print(text)?;

    let shown = rows.min(object.len());
    if shown == 0 {
        return Ok(());
    }
    print(format_args!("rows ({shown} of {}):", object.len()))?;
    let line = |row: usize, text: String| print(format_args!("{row:6}  {text}"));
    if let Some(outline) = object.outline() {
        return (0..shown).try_for_each(|row| line(row, outline_row_text(outline, row)));
    }
    object.visit_rows(shown, &mut |first, values| {
        (first..).zip(values.iter()).try_for_each(|(row, value)| line(row, row_text(value)))
    })
}

/// The lines of the byte map for the value that `path` leads to.
fn part(
    object: &Object<'_>,
    path: &[&str],
    name: String,
    offset: usize,
    format: &Format,
) -> MapLine {
    let parts = match &format.class {
        Class::Array { element, .. } if !element.members().is_empty() => {
            vec![MapLine {
                type_name: element.to_string(),
                ..part(object, path, "[0]".into(), 0, element)
            }]
        }
        _ => Vec::from_iter(format.members().iter().map(
            |Member { name, offset, format, .. }| {
                part(object, &[path, &[name]].concat(), quoted(name), *offset, format)
            },
        )),
    };
    let repeats = matches!(format.class, Class::Array { .. });
    MapLine {
        name,
        type_name: type_text(object, path, format),
        offset,
        size: format.size,
        parts,
        repeats,
    }
}

/// Adds a line for each field and variant, for a type that has no offsets to show.
fn write_tree(text: &mut String, object: &Object<'_>, path: &[&str], format: &Format) {
    match &format.class {
        Class::Array { element, .. } | Class::VarSequence(element) => {
            write_tree(text, object, path, element)
        }
        // The first member is the tag.
        Class::Struct { members, role: Role::Tagged } => {
            members[1..].iter().for_each(|data| write_tree(text, object, path, &data.format));
        }
        _ => format.members().iter().for_each(|Member { name, format, .. }| {
            let path = [path, &[name]].concat();
            let indent = "  ".repeat(path.len());
            *text += &format!("\n{indent}{}: {}", quoted(name), type_text(object, &path, format));
            write_tree(text, object, &path, format);
        }),
    }
}

/// The type of the value that `path` leads to, with its units and its description.
fn type_text(object: &Object<'_>, path: &[&str], format: &Format) -> String {
    let mut text = format!("{format}{}", details(format));
    text.extend(object.label(path, UNITS).map(|units| format!(" in {units}")));
    text.extend(object.label(path, LONG_NAME).map(|description| format!(" - {description}")));
    printable(&text)
}

/// What the short name of a type leaves out.
fn details(format: &Format) -> String {
    let order = |order| if order == Order::Big && format.size > 1 { ", big-endian" } else { "" };
    match &format.class {
        Class::Scalar(_, byte_order) => order(*byte_order).to_owned(),
        Class::Enum { order: byte_order, labels, .. } => {
            format!(
                "{} ({})",
                order(*byte_order),
                list(labels.iter().map(|label| label.name.as_str()))
            )
        }
        Class::Text(TextPadding::Terminator) => ", null-terminated".to_owned(),
        Class::Text(TextPadding::Spaces) => ", space-padded".to_owned(),
        Class::Struct { members, role: Role::Tagged } if members[0].name == TAGS => {
            details(&members[0].format)
        }
        Class::VarSequence(item) if !item.members().is_empty() => {
            format!(" ({})", list(item.members().iter().map(|member| member.name.as_str())))
        }
        Class::Array { element, .. } | Class::VarSequence(element) => details(element),
        _ => String::new(),
    }
}
