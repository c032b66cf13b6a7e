//! Cutting a length into parts.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::error::{Result, ensure};

/// Part `index` of `0..len` cut into `parts`. The first `len % parts` are longer by one.
pub(crate) fn even_part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// `0..len` in pieces of `piece_len`, of which the last may be shorter.
#[inline]
pub(crate) fn pieces(len: usize, piece_len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(piece_len).map(move |start| start..len.min(start + piece_len))
}

/// An error unless `rows` are among the `len` that a table or a record file has.
pub(crate) fn check_rows(rows: &Range<usize>, len: usize) -> Result<()> {
    let fits = rows.start <= rows.end && rows.end <= len;
    ensure!(fits, Input, "the rows {rows:?} are not among its {len}");
    Ok(())
}
