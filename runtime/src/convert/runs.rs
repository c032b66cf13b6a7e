//! Copying short runs of adjacent records, such as the lines of a part of an array.

use super::column::Column;

/// Copies `count` runs of `len` bytes, each a stride after the last. It does the work of a verbatim
/// plan on every run, for the cost of one call.
///
/// # Safety
///
/// Each run must be readable at `from` and writable at `to`, and the two sides must not overlap.
#[inline]
pub(crate) unsafe fn copy_runs(
    from: *const u8,
    from_stride: usize,
    to: *mut u8,
    to_stride: usize,
    len: usize,
    count: usize,
) {
    // SAFETY: the runs are the places of a column of `len` bytes.
    unsafe { Column { from, from_stride, to, to_stride, rows: count }.copy(len, |_| ()) }
}
