//! Rust's rules for identifiers.

use heck::{ToSnakeCase, ToUpperCamelCase};

use crate::export::names::{Rules, Scope, is_one_of};

static RUST: Rules = Rules {
    ignores_case: false,
    max_len: 48,
    is_reserved: |word| matches!(word, "crate" | "self" | "Self" | "super"),
};

/// The keywords that can be identifiers, with `r#` in front.
const RAW_KEYWORDS: &str = "abstract as async await become box break const continue do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return static struct trait true try type typeof unsafe unsized use virtual where while \
    yield";

/// A type of one of these names would hide another that the code around it is likely to use.
const USUAL_TYPES: &str = "Box Channel Clone Copy Debug Default Eq Err Error File From Grid Into \
    Iterator None Ok Option PartialEq Result Self Some String Vec";

/// For the fields of one struct.
pub(super) fn snake_case_scope() -> Scope {
    Scope::new(&RUST).in_case(str::to_snake_case)
}

/// For types, or the variants of one enum.
pub(super) fn camel_case_scope() -> Scope {
    Scope::new(&RUST).in_case(str::to_upper_camel_case)
}

/// Whether a type may have this name without a warning.
pub(crate) fn is_type_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric())
        && name != "Self"
}

/// A name for the type of the object at `path`.
pub(crate) fn type_name_for(path: &str) -> String {
    let last = path.rsplit(['/', '@']).find(|part| !part.is_empty()).unwrap_or("record");
    match camel_case_scope().claim(last).trim_end_matches('_') {
        name if is_one_of(USUAL_TYPES, name) => format!("{name}Record"),
        name => name.to_owned(),
    }
}

/// An identifier as it must be written.
pub(super) fn spelled(ident: &str) -> String {
    if is_one_of(RAW_KEYWORDS, ident) { format!("r#{ident}") } else { ident.to_owned() }
}
