//! A Python module of NumPy dtypes.

use serde_json::Value;

use super::model::{Body, Element, Member, definitions, list};
use super::names::{Rules, Scope, is_one_of};
use super::request::Export;
use crate::error::Result;
use crate::layout::{Field, Scalar};

/// The keywords, and the names that the module itself uses.
const RESERVED: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield Any getattr mpi_type np";

const RULES: Rules = Rules {
    ignores_case: false,
    max_len: usize::MAX,
    is_reserved: |name| is_one_of(RESERVED, name),
};

impl Export {
    /// A Python module of NumPy dtypes, with a function that makes their datatypes for mpi4py.
    ///
    /// # Errors
    ///
    /// As for [`c`](Self::c).
    pub fn numpy(&self) -> Result<String> {
        let definitions = definitions(self)?;
        let names = Scope::new(&RULES).claim_all(definitions.iter().map(|one| &one.name));
        let mut out = String::new();
        emit!(out, "\"\"\"Written by h5mpi from Rust types. Do not edit.\"\"\"\n");
        if self.mpi {
            emit!(out, "{}", include_str!("support/mpi.py"));
        } else {
            emit!(out, "import numpy as np");
        }
        for (definition, name) in definitions.iter().zip(&names) {
            emit!(out, "\n{name} = np.dtype(");
            match &definition.body {
                // The metadata here and on strings is where h5py looks for it.
                Body::Enum(repr, variants) => {
                    let values =
                        variants.iter().map(|v| format!("{}: {}", literal(v.name()), v.value()));
                    emit!(
                        out,
                        "    {},\n    metadata={{\"enum\": {{{}}}}},",
                        code(*repr),
                        list(values)
                    );
                }
                Body::Struct(members) => {
                    let column = |text: &dyn Fn(&Member) -> String| list(members.iter().map(text));
                    emit!(out, "    {{");
                    emit!(out, "        \"names\": [{}],", column(&|m| literal(m.field.name())));
                    emit!(out, "        \"formats\": [{}],", column(&|m| format(m, &names)));
                    emit!(
                        out,
                        "        \"offsets\": [{}],",
                        column(&|m| m.field.offset().to_string())
                    );
                    emit!(out, "        \"itemsize\": {},", definition.layout.size());
                    match metadata(members) {
                        None => emit!(out, "    }}"),
                        Some(metadata) => emit!(out, "    }},\n    metadata={{{metadata}}},"),
                    }
                }
            }
            emit!(out, ")");
        }
        Ok(out)
    }
}

/// The entries `units` and `long_name`, each with the text of the fields that have one.
fn metadata(members: &[Member]) -> Option<String> {
    let entry = |key, text: fn(&Field) -> Option<&'static str>| {
        let pair =
            |m: &Member| Some(format!("{}: {}", literal(m.field.name()), literal(text(m.field)?)));
        let pairs = list(members.iter().filter_map(pair));
        (!pairs.is_empty()).then(|| format!("\"{key}\": {{{pairs}}}"))
    };
    let entries = [entry("units", Field::units), entry("long_name", Field::description)];
    Some(list(entries.iter().flatten())).filter(|entries| !entries.is_empty())
}

fn format(member: &Member, names: &[String]) -> String {
    let element = match member.element {
        Element::Scalar(scalar) => code(scalar),
        Element::Complex(part) => format!("\"c{}\"", 2 * part.size()),
        Element::Text(size) => {
            format!("np.dtype(\"S{size}\", metadata={{\"h5py_encoding\": \"utf-8\"}})")
        }
        Element::Enum(index, _) | Element::Struct(index) => names[index].clone(),
    };
    match member.dims.as_slice() {
        [] => element,
        [len] => format!("({element}, ({len},))"),
        dims => format!("({element}, ({}))", list(dims)),
    }
}

fn code(scalar: Scalar) -> String {
    let kind = match scalar {
        Scalar::Bool => 'b',
        _ if scalar.is_float() => 'f',
        _ if scalar.is_signed() => 'i',
        _ => 'u',
    };
    format!("\"{kind}{}\"", scalar.size())
}

/// A JSON string is a Python string.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
