//! The report of two types that do not match.
#![forbid(unsafe_code)]

use crate::error::{Error, error};

/// Rows and names past these counts are summed up, so that a wide table gives a readable error.
pub(super) const MAX_ROWS: usize = 50;
const MAX_NAMES: usize = 50;

/// One field that cannot be matched.
pub(super) struct Mismatch {
    pub(super) path: String,
    pub(super) ours: String,
    pub(super) stored: String,
    pub(super) advice: String,
}

/// All mismatches side by side, followed by `notes`.
pub(super) fn report(mismatches: &[Mismatch], notes: &[String]) -> Error {
    let rows = mismatches.iter().take(MAX_ROWS).map(|mismatch| {
        let field = match mismatch.path.strip_prefix('.').unwrap_or(&mismatch.path) {
            "" => "(the record)".to_owned(),
            path => format!("`{path}`"),
        };
        [field, mismatch.ours.clone(), mismatch.stored.clone(), mismatch.advice.clone()]
    });
    let heading = ["field", "in Rust", "stored", ""].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (first, second, third) = (width(0), width(1), width(2));

    let mut lines: Vec<_> = (rows.iter())
        .map(|[field, ours, stored, advice]| {
            format!("{field:first$}  {ours:second$}  {stored:third$}  {advice}")
                .trim_end()
                .to_owned()
        })
        .collect();
    if mismatches.len() > MAX_ROWS {
        lines.push(format!("and {} more", mismatches.len() - MAX_ROWS));
    }
    lines.extend(notes.iter().take(MAX_ROWS).cloned());
    error!(Schema, "the stored type does not match the Rust type:\n  {}", lines.join("\n  "))
        .with_field(mismatches.first().map_or("", |first| &first.path))
}

/// Such as "`a`, `b`, `c`".
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> =
        names.by_ref().take(MAX_NAMES).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 if shown.is_empty() => shown.push("none".to_owned()),
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    (candidates.into_iter())
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
