//! Rust declarations that read a stored type.
//!
//! Text from the file reaches the output only through `{:?}`, which makes it a string literal on
//! one line, or as a doc comment of plain letters. The output names h5mpi by full paths and needs no other crate or feature.

mod names;
mod usage;

use std::collections::HashMap;

pub(crate) use names::{is_type_name, type_name_for};
pub(crate) use usage::Usage;

use super::names::Scope;
use crate::convert::{Class, Format, Label, NonNativeNumber, Role};
use crate::error::{Result, error};
use crate::layout::Scalar;
use crate::records::variable::TAGS;
use names::{camel_case_scope, snake_case_scope, spelled};
use usage::is_bounded_sequence;

/// rustfmt's default.
const LINE_WIDTH: usize = 100;
/// The compiler's default recursion limit allows no deeper type.
const MAX_DEPTH: usize = 32;

/// Source code, and what its reader should be told.
pub(crate) struct Declarations {
    pub(crate) code: String,
    pub(crate) warnings: Vec<String>,
}

/// Gives the units and the description of the member that some names lead to.
pub(crate) type Labels<'a> = &'a dyn Fn(&[&str]) -> [Option<String>; 2];

/// Declares the type `name`, and the types that it needs, for the object at `path`.
pub(crate) fn declare(
    name: &str,
    path: &str,
    format: &Format,
    usage: &Usage,
    labels: Labels,
) -> Result<Declarations> {
    let mut writer = Writer {
        root: name,
        labels,
        items: Vec::new(),
        names_by_definition: HashMap::new(),
        scope: camel_case_scope(),
        notes: Vec::new(),
        warnings: Vec::new(),
    };
    let part = Part { format, usage, path: &[], label: "Item", depth: 0 };
    let rust = writer.rust_type(part).map_err(|reason| error!(Schema, "it is {reason}"))?;
    let Writer { mut items, warnings, mut notes, .. } = writer;
    if rust != name {
        let [units, description] = labels(&[]);
        notes.extend(description.as_deref().map(doc_comment));
        notes.extend(units.map(|units| doc_comment(&format!("In {units}."))));
        items.push(notes.concat() + &one_line("", &format!("pub type {name} = {rust};")));
    }
    items.rotate_right(1);
    Ok(Declarations { code: format!("// The type of {path:?}.\n{}", items.join("\n")), warnings })
}

/// A value inside the record.
#[derive(Clone, Copy)]
struct Part<'a> {
    format: &'a Format,
    usage: &'a Usage,
    /// The names of the members and variants that lead to it.
    path: &'a [&'a str],
    /// What a type of its own is named after.
    label: &'a str,
    /// How many Rust types enclose it.
    depth: usize,
}

/// A Rust type, or what the value is that has none.
type Choice = Result<String, String>;

struct Writer<'a> {
    root: &'a str,
    labels: Labels<'a>,
    items: Vec<String>,
    /// Equal stored types share one declaration.
    names_by_definition: HashMap<String, String>,
    scope: Scope,
    /// The comments and attributes of the field in hand.
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Writer<'_> {
    fn rust_type(&mut self, part: Part<'_>) -> Choice {
        let Part { format, usage, .. } = part;
        if part.depth > MAX_DEPTH {
            return Err(format!("nested more than {MAX_DEPTH} deep"));
        }
        match &format.class {
            Class::Scalar(Scalar::F16, _) => {
                self.notes.push("// Stored in half precision.\n".to_owned());
                Ok("f32".to_owned())
            }
            Class::Scalar(scalar, _) => Ok(scalar.name().to_owned()),
            Class::NonNative(number) => Ok(self.non_native_number(part, number).name().to_owned()),
            Class::Enum { repr, labels, .. } => Ok(self.enumeration(part, *repr, labels)),
            Class::Text(_) | Class::VarText if usage.is_irregular => {
                self.warn(part, "holds text that is not UTF-8, so it is read as bytes");
                Ok(match format.class {
                    Class::Text(_) => format!("h5mpi::FixedVec<u8, {}>", format.size),
                    _ => "Vec<u8>".to_owned(),
                })
            }
            Class::Text(_) => Ok(format!("h5mpi::FixedStr<{}>", format.size)),
            Class::VarText => Ok("String".to_owned()),
            Class::VarSequence(item) => {
                Ok(format!("Vec<{}>", self.rust_type(part.inside(item, &usage.parts[0], 2))?))
            }
            Class::Struct { members, role: Role::Tagged } => match &members[..] {
                [tags, data] if tags.name == TAGS => self.union(part, &tags.format, &data.format),
                [_, value] => Ok(format!(
                    "Option<{}>",
                    self.rust_type(part.inside(&value.format, &usage.parts[1], 2))?
                )),
                _ => Ok("Option<()>".to_owned()),
            },
            Class::Array { dims, element } => {
                self.array(part.inside(element, &usage.parts[0], 0), dims)
            }
            Class::Struct { members, .. } => match members.last().map(|last| &last.format.class) {
                Some(Class::Array { dims, element })
                    if is_bounded_sequence(format) && !usage.is_irregular && is_copy(format) =>
                {
                    let element = part.inside(element, &usage.parts[1].parts[0], 2);
                    Ok(format!(
                        "h5mpi::FixedVec<{}, {}>",
                        self.array(element, &dims[1..])?,
                        dims[0]
                    ))
                }
                _ => self.structure(part),
            },
            Class::Unsupported(what) => Err(what.clone()),
        }
    }

    fn array(&mut self, element: Part<'_>, dims: &[usize]) -> Choice {
        let element = self.rust_type(Part { depth: element.depth + dims.len(), ..element })?;
        Ok(dims.iter().rev().fold(element, |inner, len| format!("[{inner}; {len}]")))
    }

    fn non_native_number(&mut self, part: Part<'_>, number: &NonNativeNumber) -> Scalar {
        if let Some(container) = number.container() {
            self.notes.push(format!("// Stored as: {number}.\n"));
            return container;
        }
        self.warn(part, &format!("is a {number}, which f64 may have to round"));
        if !part.path.is_empty() {
            self.notes.push("#[h5mpi(lossy)]\n".to_owned());
        }
        Scalar::F64
    }

    fn structure(&mut self, part: Part<'_>) -> Choice {
        let body = self.fields(part, "    ", "pub ")?;
        let repr = if is_copy(part.format) { "#[repr(C)]\n" } else { "" };
        Ok(self.item(part, &format!("PartialEq)]\n{repr}pub struct"), body))
    }

    /// An enum with data.
    fn union(&mut self, part: Part<'_>, tags: &Format, data: &Format) -> Choice {
        let Class::Enum { labels, .. } = &tags.class else {
            return Err("an enum with no names".to_owned());
        };
        let mut labels = Vec::from_iter(labels);
        labels.sort_by_key(|label| label.value);
        let idents = camel_case_scope().claim_all(labels.iter().map(|label| &label.name));
        let mut body = String::new();
        for (Label { name, .. }, ident) in labels.into_iter().zip(idents) {
            body += &format!("{}    {ident}", renaming("    ", &ident, name));
            if let Some(index) = data.members().iter().position(|member| member.name == *name) {
                let (format, usage) =
                    (&data.members()[index].format, &part.usage.parts[1].parts[index]);
                let inner =
                    Part { path: &[part.path, &[name]].concat(), ..part.inside(format, usage, 1) };
                body += &format!(" {{\n{}    }}", self.fields(inner, "        ", "")?);
            }
            body += ",\n";
        }
        Ok(self.item(part, "PartialEq)]\n#[rustfmt::skip]\npub enum", body))
    }

    /// The fields of a struct or a variant.
    fn fields(&mut self, part: Part<'_>, indent: &str, visibility: &str) -> Choice {
        const HOLLOW: &str = "a struct with no member that can be read";
        let members = part.format.members();
        let idents = snake_case_scope().claim_all(members.iter().map(|member| &member.name));
        let (outer_notes, earlier_warnings) =
            (std::mem::take(&mut self.notes), self.warnings.len());
        let (mut body, mut reasons) = (String::new(), Vec::new());
        for ((member, usage), ident) in members.iter().zip(&part.usage.parts).zip(idents) {
            let name = member.name.as_str();
            let names = [part.path, &[name]].concat();
            let inner = Part { path: &names, label: name, ..part.inside(&member.format, usage, 1) };
            let field = match self.rust_type(inner) {
                Ok(rust) => {
                    let [units, description] = (self.labels)(&names);
                    self.notes.splice(..0, description.as_deref().map(doc_comment));
                    let units = units.filter(|units| !units.contains('\0'));
                    let units = units.map(|units| attribute(indent, &format!("units = {units:?}")));
                    units.unwrap_or_default()
                        + &renaming(indent, &ident, name)
                        + &one_line(indent, &format!("{visibility}{}: {rust},", spelled(&ident)))
                }
                Err(reason) => {
                    self.warn(inner, &format!("is left out: it is {reason}"));
                    reasons.push(match reason.starts_with(HOLLOW) {
                        true => reason,
                        false => format!("{HOLLOW}: {:?} is {reason}", names.join(".")),
                    });
                    String::new()
                }
            };
            body.extend(self.notes.drain(..).map(|note| format!("{indent}{note}")));
            body += &field;
        }
        self.notes = outer_notes;
        if reasons.len() == members.len() {
            self.warnings.truncate(earlier_warnings);
            return Err(reasons.into_iter().next().unwrap_or_else(|| HOLLOW.to_owned()));
        }
        Ok(body)
    }

    fn enumeration(&mut self, part: Part<'_>, repr: Scalar, labels: &[Label]) -> String {
        let mut labels = Vec::from_iter(labels);
        labels.sort_by_key(|label| label.value);
        let is_ambiguous = labels.windows(2).any(|pair| pair[0].value == pair[1].value);
        if part.usage.is_irregular || is_ambiguous || labels.is_empty() {
            self.warn(
                part,
                "is an enum that lacks a name for some value, so it is read as a number",
            );
            return repr.name().to_owned();
        }
        let is = |label: &Label, name, value| {
            label.name.eq_ignore_ascii_case(name) && label.value == value
        };
        if matches!(labels[..], [no, yes] if is(no, "false", 0) && is(yes, "true", 1)) {
            return "bool".to_owned();
        }
        let idents = camel_case_scope().claim_all(labels.iter().map(|label| &label.name));
        let variants = labels.iter().zip(idents).map(|(label, ident)| {
            format!("{}    {ident} = {},\n", renaming("    ", &ident, &label.name), label.value)
        });
        let heading = format!("PartialEq, Eq)]\n#[repr({})]\npub enum", repr.name());
        self.item(part, &heading, variants.collect())
    }

    /// Declares a struct or an enum, unless there is an equal one, and gives its name.
    fn item(&mut self, part: Part<'_>, heading: &str, body: String) -> String {
        let name =
            self.names_by_definition.entry(format!("{heading}{body}")).or_insert_with(|| {
                let name = match part.depth {
                    0 => self.root.to_owned(),
                    _ => format!("{}{}", self.root, self.scope.claim(part.label)),
                };
                let copy = if is_copy(part.format) { " Copy," } else { "" };
                let derives = format!("#[derive(h5mpi::H5MpiType, Clone,{copy} Debug,");
                self.items.push(format!("{derives} {heading} {name} {{\n{body}}}\n"));
                name
            });
        name.clone()
    }

    fn warn(&mut self, part: Part<'_>, problem: &str) {
        let (here, anywhere) = match part.path {
            [] => ("The value".to_owned(), "the value".to_owned()),
            path => (format!("{:?}", part.label), format!("member {:?}", path.join("."))),
        };
        self.notes.push(format!("// {here} {problem}.\n"));
        self.warnings.push(format!("{anywhere} {problem}"));
    }
}

impl<'a> Part<'a> {
    fn inside(self, format: &'a Format, usage: &'a Usage, levels: usize) -> Self {
        Self { format, usage, depth: self.depth + levels, ..self }
    }
}

/// The attribute that keeps a stored name, if the identifier does not.
fn renaming(indent: &str, ident: &str, stored: &str) -> String {
    if ident == stored { String::new() } else { attribute(indent, &format!("rename = {stored:?}")) }
}

fn attribute(indent: &str, setting: &str) -> String {
    one_line(indent, &format!("#[h5mpi({setting})]"))
}

/// Text that could end a comment, hide code or begin a doctest stays a string literal.
fn doc_comment(text: &str) -> String {
    let is_plain =
        |letter: char| letter.is_alphanumeric() || letter == ' ' || letter.is_ascii_punctuation();
    match text.chars().all(is_plain)
        && text.starts_with(char::is_alphanumeric)
        && text.trim_end() == text
    {
        true => format!("/// {text}\n"),
        false => format!("// Described as {text:?}.\n"),
    }
}

/// Whether the Rust type has a fixed size.
fn is_copy(format: &Format) -> bool {
    match &format.class {
        Class::VarText | Class::VarSequence(_) | Class::Struct { role: Role::Tagged, .. } => false,
        Class::Array { element, .. } => is_copy(element),
        _ => format.members().iter().all(|member| is_copy(&member.format)),
    }
}

/// A declaration that stays on one line, even if rustfmt would break it.
fn one_line(indent: &str, declaration: &str) -> String {
    let line = format!("{indent}{declaration}\n");
    if line.len() <= LINE_WIDTH { line } else { format!("{indent}#[rustfmt::skip]\n{line}") }
}
