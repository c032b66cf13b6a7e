//! The two fingerprints: FNV-1a over a canonical text, which docs/types.md specifies.
#![forbid(unsafe_code)]

use super::{Field, Form, Kind, Layout, Meaning, Scalar};

impl Layout {
    /// Identifies what is sent and stored: the names, types and order of the fields at every
    /// depth, and the names and values of variants. It is the same on every build and platform.
    ///
    /// The type's own name, offsets, padding, skipped fields and read-time attributes play no part.
    pub const fn schema_fingerprint(&self) -> u64 {
        Hasher::new().schema(self).0
    }

    /// Identifies the schema together with its place in memory: sizes, offsets, skipped fields and
    /// byte order. Records of two types that agree in it can be copied as bytes.
    pub const fn memory_fingerprint(&self) -> u64 {
        let order = if cfg!(target_endian = "little") { "<" } else { ">" };
        // A skipped field with no bytes has no place, but ranks choose how to send by it.
        let skips = if self.is_plain_data() { "+" } else { "-" };
        Hasher::new().schema(self).text(order).text(skips).memory(self).0
    }

    /// A line for each stored leaf, in declared order. Two layouts have the same lines exactly when
    /// they have the same schema, so the first that differs explains two unequal fingerprints.
    pub(crate) fn schema_lines(&self) -> String {
        let mut lines = String::new();
        self.add_schema_lines("", &mut lines);
        lines
    }

    fn add_schema_lines(&self, path: &str, lines: &mut String) {
        let subject = if path.is_empty() { "a record".into() } else { format!("field `{path}`") };
        if let Some(name) = self.leaf_name() {
            return lines.push_str(&format!("{subject} of type {name}\n"));
        }
        if let Some((element, len)) = self.elements() {
            let bound = if matches!(self.kind(), Kind::Sequence(_)) { ".." } else { "" };
            return element.add_schema_lines(&format!("{path}[{bound}{len}]"), lines);
        }
        match self.form() {
            Some(Form::List { item, .. }) => {
                if matches!(item.meaning(), Meaning::MapEntry) {
                    lines.push_str(&format!("{subject} that is a map\n"));
                }
                item.add_schema_lines(&format!("{path}[..]"), lines);
            }
            Some(Form::Union { variants, is_option, .. }) => {
                let names = Vec::from_iter(variants.iter().map(|variant| quoted(variant.name())));
                let name = if is_option { "Option" } else { "enum" };
                lines.push_str(&format!("{subject} of type {name} {{ {} }}\n", names.join(", ")));
                for (variant, name) in variants.iter().zip(names) {
                    add_member_lines(variant.fields(), &format!("{path}::{name}"), lines);
                }
            }
            Some(Form::Pointer(inner) | Form::Converted { incoming: inner, .. }) => {
                if inner.has_fixed_size() {
                    lines.push_str(&format!("{subject} in a `Box` or converted by `with`\n"));
                }
                inner.add_schema_lines(path, lines);
            }
            None => add_member_lines(self.fields(), path, lines),
        }
    }

    /// The type as the schema sees it, unless it holds a struct.
    fn leaf_name(&self) -> Option<String> {
        if let Meaning::Array(shape) = self.meaning() {
            let element = self.fields()[0].layout()?.leaf_name()?;
            return Some(shape.iter().rfold(element, |inner, len| format!("[{inner}; {len}]")));
        }
        Some(match (self.kind(), self.elements()) {
            _ if matches!(self.meaning(), Meaning::WideInteger) => self.wide_name().into(),
            _ if matches!(self.form(), Some(Form::List { is_text: true, .. })) => "String".into(),
            (Kind::Scalar(scalar), _) => self.scalar_name(scalar).into(),
            (Kind::Enum { repr, variants }, _) => {
                let variants =
                    variants.iter().map(|v| format!("{} = {}", quoted(v.name()), v.value()));
                let variants = variants.collect::<Vec<_>>().join(", ");
                format!("enum {} {{ {variants} }}", self.scalar_name(repr))
            }
            (Kind::Str, _) => format!("FixedStr<{}>", self.size()),
            (Kind::Array { .. }, Some((item, len))) => format!("[{}; {len}]", item.leaf_name()?),
            (_, Some((item, len))) => format!("FixedVec<{}, {len}>", item.leaf_name()?),
            (_, None) => return None,
        })
    }

    /// What the schema calls this layout's own `scalar`.
    const fn scalar_name(&self, scalar: Scalar) -> &'static str {
        match self.meaning() {
            Meaning::PointerSized if scalar.is_signed() => "i64",
            Meaning::PointerSized => "u64",
            _ => scalar.name(),
        }
    }

    const fn wide_name(&self) -> &'static str {
        match self.fields()[1].layout().unwrap().kind() {
            Kind::Scalar(high) if high.is_signed() => "i128",
            _ => "u128",
        }
    }
}

fn add_member_lines(fields: &[Field], path: &str, lines: &mut String) {
    let dot = if path.is_empty() { "" } else { "." };
    for (field, layout) in fields.iter().filter_map(|field| Some((field, field.stored()?))) {
        let path = format!("{path}{dot}{}", quoted(field.name()));
        if let Some(units) = field.units() {
            lines.push_str(&format!("field `{path}` in the units {units:?}\n"));
        }
        layout.add_schema_lines(&path, lines);
    }
}

/// A name as it stands in a path: in quotes unless it is one plain word.
pub(crate) fn quoted(name: &str) -> String {
    let plain = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if plain { name.to_owned() } else { format!("{name:?}") }
}

/// A hash of `text` that, unlike the standard hasher's, is the same in every build.
pub(crate) const fn digest(text: &str) -> u64 {
    Hasher::new().text(text).0
}

struct Hasher(u64);

impl Hasher {
    const fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    const fn byte(self, byte: u8) -> Self {
        Self((self.0 ^ byte as u64).wrapping_mul(0x0100_0000_01b3))
    }

    const fn text(mut self, text: &str) -> Self {
        let mut bytes = text.as_bytes();
        while let [byte, rest @ ..] = bytes {
            self = self.byte(*byte);
            bytes = rest;
        }
        self
    }

    const fn number(mut self, number: i128) -> Self {
        if number < 0 {
            return self.text("-").number(-number);
        }
        if number >= 10 {
            self = self.number(number / 10);
        }
        self.byte(b'0' + (number % 10) as u8)
    }

    const fn count(self, count: usize) -> Self {
        self.number(count as i128)
    }

    /// The length goes first, so that no name can pass for the text around it.
    const fn name(self, name: &str) -> Self {
        self.count(name.len()).text(":").text(name).text("=")
    }

    const fn schema(mut self, layout: &Layout) -> Self {
        match layout.kind() {
            Kind::Scalar(scalar) => self.text(layout.scalar_name(scalar)),
            Kind::Enum { repr, mut variants } => {
                self = self.text(layout.scalar_name(repr)).text("{");
                while let [variant, rest @ ..] = variants {
                    self = self.name(variant.name()).number(variant.value()).text(";");
                    variants = rest;
                }
                self.text("}")
            }
            Kind::Str => self.text("str").count(layout.size()),
            Kind::Array { element, len } => self.text("[").count(len).text("]").schema(element),
            Kind::Struct(fields) | Kind::Complex(fields) => match layout.meaning() {
                Meaning::Plain | Meaning::PointerSized => self.members(fields),
                Meaning::MapEntry => self.text("entry").members(fields),
                Meaning::WideInteger => self.text(layout.wide_name()),
                Meaning::Array(mut shape) => {
                    while let [len, rest @ ..] = shape {
                        self = self.text("[").count(*len).text("]");
                        shape = rest;
                    }
                    self.schema(fields[0].layout().unwrap())
                }
            },
            Kind::Sequence(fields) => self.text("vec").members(fields),
            Kind::Variable(variable) => self.variable(variable.form),
        }
    }

    const fn variable(mut self, form: Form) -> Self {
        match form {
            Form::List { is_text: true, .. } => self.text("text"),
            Form::List { item, .. } => self.text("[]").schema(item),
            Form::Union { variants, is_option: true, .. } => {
                self.text("?").schema(variants[1].fields()[0].layout().unwrap())
            }
            Form::Union { mut variants, .. } => {
                self = self.text("union{");
                while let [variant, rest @ ..] = variants {
                    self = self.name(variant.name()).members(variant.fields()).text(";");
                    variants = rest;
                }
                self.text("}")
            }
            // A struct with such a field has one array for each field, so its stream differs.
            Form::Pointer(inner) | Form::Converted { incoming: inner, .. } => {
                self.text(if inner.has_fixed_size() { "box" } else { "" }).schema(inner)
            }
        }
    }

    const fn members(mut self, mut fields: &[Field]) -> Self {
        self = self.text("{");
        while let [field, rest @ ..] = fields {
            if let Some(layout) = field.stored() {
                self = self.name(field.name()).schema(layout);
                if let Some(units) = field.units() {
                    self = self.text("@").name(units);
                }
                self = self.text(";");
            }
            fields = rest;
        }
        self.text("}")
    }

    const fn memory(mut self, layout: &Layout) -> Self {
        self = self.count(layout.size()).text("(");
        if let Kind::Array { element, .. } = layout.kind() {
            self = self.memory(element);
        }
        match layout.form() {
            Some(
                Form::List { item: inner, .. }
                | Form::Pointer(inner)
                | Form::Converted { incoming: inner, .. },
            ) => self = self.memory(inner),
            Some(Form::Union { mut variants, .. }) => {
                while let [variant, rest @ ..] = variants {
                    self = self.places(variant.fields());
                    variants = rest;
                }
            }
            None => {}
        }
        self.places(layout.fields()).text(")")
    }

    const fn places(mut self, mut fields: &[Field]) -> Self {
        while let [field, rest @ ..] = fields {
            if let Some(layout) = field.stored() {
                self = self.count(field.offset()).text("=").memory(layout);
            } else if field.size() > 0 {
                self = self.count(field.offset()).text("-").count(field.size()).text(";");
            }
            fields = rest;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use crate::{FixedStr, FixedVec, H5MpiType};

    #[test]
    fn schema_lines_name_each_stored_leaf() {
        #[derive(H5MpiType, Clone, Copy)]
        #[h5mpi(no_bridges)]
        #[repr(i8)]
        enum Spin {
            Down = -1,
            Up,
        }
        #[derive(H5MpiType)]
        #[h5mpi(no_bridges)]
        struct Record {
            #[h5mpi(rename = "a.mask")]
            mask: [[usize; 3]; 2],
            #[h5mpi(skip)]
            _cache: u8,
            pairs: [(Spin, FixedStr<4>); 5],
            few: FixedVec<(f32,), 2>,
        }
        let expected = "\
field `\"a.mask\"` of type [[u64; 3]; 2]
field `pairs[5].0` of type enum i8 { Down = -1, Up = 0 }
field `pairs[5].1` of type FixedStr<4>
field `few[..2].0` of type f32
";
        assert_eq!(Record::LAYOUT.schema_lines(), expected);
        assert_eq!(<FixedVec<u8, 3>>::LAYOUT.schema_lines(), "a record of type FixedVec<u8, 3>\n");
    }
}
