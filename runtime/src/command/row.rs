//! A stored value as one line of text, short however large the value is.

use crate::convert::{Class, Content, Value, Values};
use crate::layout::{Scalar, quoted};

const MAX_ITEMS: usize = 8;
const MAX_TEXT_BYTES: usize = 80;
/// No further member or item is begun past this many bytes.
const MAX_LINE_BYTES: usize = 2000;

pub(super) fn row_text(value: Value<'_>) -> String {
    let mut line = String::new();
    write_value(&mut line, value);
    line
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
        (Content::Text(text), _) => {
            let (start, rest) = text.split_at(text.len().min(MAX_TEXT_BYTES));
            let more = if rest.is_empty() { "" } else { "..." };
            *line += &format!("{:?}{more}", String::from_utf8_lossy(start));
        }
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
