//! `h5mpi show`.

use std::path::PathBuf;

use super::row::row_text;
use super::{print, printable, report};
use crate::File;
use crate::convert::{Class, Format, Order, TextPadding, list};
use crate::error::{Result, ensure};
use crate::h5::inspect::{Entry, Object};
use crate::layout::{Part, quoted};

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
            Some(name) => describe(name, &file.object(name)?, self.rows),
            None => list_compounds(&file),
        }
    }
}

/// The name comes last, so that lines can be printed as they are found.
fn list_compounds(file: &File) -> Result<()> {
    let line = |kind: &str, shape: &str, size: &str, name: &str| {
        print(format_args!("{kind:9}  {shape:>14}  {size:>9}  {name}"))
    };
    let (mut listed, mut failed) = (0, 0);
    file.list_compounds(&mut |entry| match entry {
        Ok(Entry { name, kind, shape, row_size }) => {
            listed += 1;
            if listed == 1 {
                line("kind", "shape", "row bytes", "object")?;
            }
            let shape = shape.map_or("-".to_owned(), |shape| shape_text(&shape));
            line(kind, &shape, &row_size.to_string(), &printable(&name))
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
    if listed == 0 { print("no object has a compound type") } else { Ok(()) }
}

fn shape_text(shape: &[usize]) -> String {
    if shape.is_empty() { "scalar".to_owned() } else { format!("{shape:?}") }
}

fn describe(name: &str, object: &Object<'_>, rows: usize) -> Result<()> {
    print(format_args!("{}: {}", printable(name), object.kind()))?;
    if let Some(shape) = object.shape() {
        print(format_args!("shape: {}", shape_text(shape)))?;
    }
    if let Some(storage) = object.storage()? {
        print(format_args!("storage: {}", printable(&storage)))?;
    }
    let whole = part(String::new(), 0, object.format());
    let mut map = format!("type: {}, {} bytes", whole.type_name, whole.size);
    whole.write_table(&mut map).expect("a string takes any text");
    print(map)?;

    let shown = rows.min(object.len());
    if shown == 0 {
        return Ok(());
    }
    print(format_args!("rows ({shown} of {}):", object.len()))?;
    object.visit_rows(shown, &mut |first, values| {
        (first..)
            .zip(values.iter())
            .try_for_each(|(row, value)| print(format_args!("{row:6}  {}", row_text(value))))
    })
}

/// The lines of the byte map for one value.
fn part(name: String, offset: usize, format: &Format) -> Part {
    let parts = match &format.class {
        Class::Array { element, .. } if !element.members().is_empty() => {
            vec![part("[0]".into(), 0, element)]
        }
        _ => (format.members().iter())
            .map(|member| part(quoted(&member.name), member.offset, &member.format))
            .collect(),
    };
    let repeats = matches!(format.class, Class::Array { .. });
    let type_name = printable(&format!("{format}{}", details(format)));
    Part { name, type_name, offset, size: format.size, parts, repeats }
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
        Class::VarSequence(item) if !item.members().is_empty() => {
            format!(" ({})", list(item.members().iter().map(|member| member.name.as_str())))
        }
        Class::Array { element, .. } | Class::VarSequence(element) => details(element),
        _ => String::new(),
    }
}
