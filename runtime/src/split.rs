//! Cutting a length into even parts.

use std::ops::Range;

/// Part `index` of `0..len` cut into `parts`. The first `len % parts` are longer by one.
pub(crate) fn even_part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}
