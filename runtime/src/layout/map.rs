//! The byte map: a table of where each field lies, with the holes marked.
#![forbid(unsafe_code)]

use std::fmt;

use super::fingerprint::quoted;
use super::{Field, Form, Kind, Layout, Meaning};

/// One line of a byte map, with the lines below it.
pub(crate) struct MapLine {
    pub(crate) name: String,
    pub(crate) type_name: String,
    /// From the start of the enclosing struct.
    pub(crate) offset: usize,
    pub(crate) size: usize,
    /// The fields of a struct. An array of structs has one part, its first element.
    pub(crate) parts: Vec<MapLine>,
    /// Whether more elements follow the parts, so that the rest of the bytes are not a hole.
    pub(crate) repeats: bool,
}

/// A byte map. The length of the text does not depend on the lengths of arrays.
///
/// ```
/// use h5mpi::H5MpiType;
///
/// #[derive(H5MpiType)]
/// #[repr(C)]
/// struct Hit { layer: u8, pos: [f32; 3] }
///
/// assert_eq!(Hit::LAYOUT.to_string(), "\
/// Hit: 16 bytes (13 stored, 3 padding), aligned to 4
/// offset  size  field
///      0     1  layer: u8
///      1     3  (padding)
///      4    12  pos: [f32; 3]");
/// ```
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, stored, padding) = (self.size(), self.packed_size(), self.padding());
        let unit = if size == 1 { "byte" } else { "bytes" };
        write!(f, "{}: {size} {unit} ({stored} stored, {padding} padding", self.type_name())?;
        if size > stored + padding {
            write!(f, ", {} skipped", size - stored - padding)?;
        }
        write!(f, "), aligned to {}", self.align())?;
        self.part(String::new(), 0).write_table(f)
    }
}

impl Layout {
    /// The type much as Rust spells it.
    pub(crate) fn type_name(&self) -> String {
        let name = self.name();
        match (self.kind(), self.elements()) {
            (Kind::Scalar(scalar), _) if name != scalar.name() => {
                format!("{name} ({})", scalar.name())
            }
            (Kind::Enum { repr, .. }, _) => format!("{name} (enum of {})", repr.name()),
            (Kind::Str, _) => format!("FixedStr<{}>", self.size()),
            (Kind::Complex(parts), _) => format!("Complex<f{}>", 8 * parts[0].size()),
            (Kind::Array { .. }, Some((item, len))) => format!("[{}; {len}]", item.type_name()),
            (_, Some((item, len))) => format!("FixedVec<{}, {len}>", item.type_name()),
            (_, None) => match (name, self.form()) {
                ("Vec", Some(Form::List { item, .. })) => format!("Vec<{}>", item.type_name()),
                ("Box", Some(Form::Pointer(inner))) => format!("Box<{}>", inner.type_name()),
                (_, Some(Form::Union { variants: [_, some], is_option: true, .. })) => {
                    let inner = some.fields()[0].layout().map(Layout::type_name);
                    format!("Option<{}>", inner.unwrap_or_default())
                }
                _ => name.to_owned(),
            },
        }
    }

    fn part(&self, name: String, offset: usize) -> MapLine {
        let parts = match self.kind() {
            _ if matches!(self.meaning(), Meaning::WideInteger | Meaning::Array(_)) => Vec::new(),
            Kind::Array { element, .. } => {
                let first = element.part("[0]".into(), 0);
                if first.parts.is_empty() { Vec::new() } else { vec![first] }
            }
            Kind::Struct(fields) | Kind::Sequence(fields) => {
                fields.iter().filter(|field| field.size() > 0).map(Field::part).collect()
            }
            _ => Vec::new(),
        };
        let repeats = matches!(self.kind(), Kind::Array { .. });
        MapLine { name, type_name: self.type_name(), offset, size: self.size(), parts, repeats }
    }
}

impl Field {
    fn part(&self) -> MapLine {
        let mut name = self.rust_name().to_owned();
        if self.name() != name {
            name += &format!(" as {}", quoted(self.name()));
        }
        let (offset, size) = (self.offset(), self.size());
        match self.layout() {
            Some(layout) => {
                let mut part = layout.part(name, offset);
                part.type_name.extend(self.units().map(|units| format!(" in {units}")));
                part
            }
            None => {
                let type_name = "(skipped)".into();
                MapLine { name, type_name, offset, size, parts: Vec::new(), repeats: false }
            }
        }
    }
}

impl MapLine {
    /// Writes the parts as a table, in memory order. Each line starts with a line break.
    pub(crate) fn write_table(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        if self.parts.is_empty() {
            return Ok(());
        }
        let digits = self.size.to_string().len();
        let (offsets, sizes) = (digits.max("offset".len()), digits.max("size".len()));
        write!(out, "\n{:>offsets$}  {:>sizes$}  field", "offset", "size")?;
        self.visit(0, 0, &mut |offset, size, depth, text| {
            write!(out, "\n{offset:offsets$}  {size:sizes$}  {}{text}", "  ".repeat(depth))
        })
    }

    fn visit(
        &self,
        base: usize,
        depth: usize,
        line: &mut dyn FnMut(usize, usize, usize, &str) -> fmt::Result,
    ) -> fmt::Result {
        let mut parts = Vec::from_iter(&self.parts);
        parts.sort_by_key(|part| part.offset);
        let mut end = 0;
        for part in parts {
            if part.offset > end {
                line(base + end, part.offset - end, depth, "(padding)")?;
            }
            line(
                base + part.offset,
                part.size,
                depth,
                &format!("{}: {}", part.name, part.type_name),
            )?;
            part.visit(base + part.offset, depth + 1, line)?;
            end = end.max(part.offset + part.size);
        }
        if self.parts.is_empty() || end >= self.size {
            return Ok(());
        }
        let rest = if self.repeats { "(the other elements)" } else { "(padding)" };
        line(base + end, self.size - end, depth, rest)
    }
}
