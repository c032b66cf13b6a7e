//! A stored value as one line of text, short however large the value is.

use crate::convert::Class;
use crate::error::Result;
use crate::h5::inspect::visit_table;
use crate::h5::variable::{Outline, read_numbers};
use crate::layout::{Scalar, quoted};
use crate::records::{Content, Value, Values};

const MAX_ITEMS: usize = 8;
const MAX_TEXT_BYTES: usize = 80;
/// No further member or item is begun past this many bytes.
const MAX_LINE_BYTES: usize = 2000;

pub(super) fn row_text(value: Value<'_>) -> String {
    let mut line = String::new();
    write_value(&mut line, value);
    line
}

/// One row of a table of columns with offsets. It reads only what it shows.
pub(super) fn outline_row_text(outline: &Outline, row: usize) -> String {
    let mut line = String::new();
    write_part(&mut line, outline, row);
    line
}

/// A part that is damaged shows as its error.
fn write_part(line: &mut String, outline: &Outline, row: usize) {
    if let Err(error) = try_write_part(line, outline, row) {
        *line += &format!("<{}>", super::printable(&error.to_string()));
    }
}

fn try_write_part(line: &mut String, outline: &Outline, row: usize) -> Result<()> {
    let number = |table, row: usize| {
        read_numbers(table, row..row.saturating_add(1)).map(|numbers| numbers[0])
    };
    let items = |line: &mut String, values, rows: std::ops::Range<usize>| {
        write_list(line, ['[', ']'], MAX_ITEMS, rows, |line, row| write_part(line, values, row));
    };
    match outline {
        Outline::Table(table) => {
            visit_table(table, row..row.saturating_add(1), &mut |_, values| {
                values.iter().for_each(|value| write_value(line, value));
                Ok(())
            })?
        }
        Outline::Struct(_, fields) => {
            write_list(line, ['{', '}'], usize::MAX, fields.iter(), |line, (name, field)| {
                *line += &format!("{}: ", quoted(name));
                write_part(line, field, row);
            })
        }
        Outline::List { is_text, offsets, values } => {
            let (start, end) = (number(offsets, row)? as usize, number(offsets, row + 1)? as usize);
            match &**values {
                Outline::Table(bytes) if *is_text => {
                    let shown = read_numbers(
                        bytes,
                        start..end.min(start.saturating_add(MAX_TEXT_BYTES + 1)),
                    )?;
                    write_text(line, &Vec::from_iter(shown.iter().map(|&byte| byte as u8)));
                }
                values => items(line, values, start..end),
            }
        }
        Outline::Array { len, values } => {
            items(
                line,
                values,
                row.saturating_mul(*len)..row.saturating_add(1).saturating_mul(*len),
            );
        }
        Outline::Option { valid, values } => match (number(valid, row)?, values) {
            (0, _) => *line += "None",
            (_, Some(values)) => write_part(line, values, row),
            (_, None) => *line += "Some",
        },
        Outline::Enum { tags, index, variants } => {
            let tag = number(tags, row)?;
            let Some((name, _, data)) = variants.iter().find(|variant| variant.1 == tag.into())
            else {
                *line += &tag.to_string();
                return Ok(());
            };
            *line += &quoted(name);
            if let Some(data) = data {
                line.push(' ');
                write_part(line, data, number(index, row)? as usize);
            }
        }
    }
    Ok(())
}

fn write_text(line: &mut String, text: &[u8]) {
    let (start, rest) = text.split_at(text.len().min(MAX_TEXT_BYTES));
    let more = if rest.is_empty() { "" } else { "..." };
    *line += &format!("{:?}{more}", String::from_utf8_lossy(start));
}

fn write_value(line: &mut String, value: Value<'_>) {
    match (value.content(), &value.format().class) {
        (Content::Integer(number), Class::Enum { labels, .. }) => {
            let label = labels.iter().find(|label| label.value == number);
            *line += &label.map_or_else(|| number.to_string(), |label| quoted(&label.name));
        }
        (Content::Integer(number), _) => *line += &number.to_string(),
        (Content::Float(number), Class::Scalar(Scalar::F16 | Scalar::F32, _)) => {
            *line += &format!("{:?}", number as f32);
        }
        (Content::Float(number), _) => *line += &format!("{number:?}"),
        (Content::Text(text), _) => write_text(line, text),
        (Content::Items(items), Class::Array { dims, .. }) => write_array(line, items, dims),
        (Content::Items(items), _) => write_array(line, items, &[items.len()]),
        (Content::Struct, _) => {
            write_list(line, ['{', '}'], usize::MAX, value.members(), |line, (member, value)| {
                *line += &format!("{}: ", quoted(&member.name));
                write_value(line, value);
            });
        }
        (Content::Unsupported, _) => line.push('?'),
    }
}

fn write_array(line: &mut String, items: Values<'_>, dims: &[usize]) {
    let [len, inner @ ..] = dims else {
        return items.iter().for_each(|item| write_value(line, item));
    };
    let step: usize = inner.iter().product();
    write_list(line, ['[', ']'], MAX_ITEMS, 0..*len, |line, index| {
        write_array(line, items.slice(index * step, step), inner);
    });
}

fn write_list<T>(
    line: &mut String,
    [open, close]: [char; 2],
    most: usize,
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    line.push(open);
    for (index, item) in items.enumerate() {
        *line += if index > 0 { ", " } else { "" };
        if index == most || line.len() > MAX_LINE_BYTES {
            *line += "...";
            break;
        }
        write(line, item);
    }
    line.push(close);
}
