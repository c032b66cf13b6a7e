//! Laying the records of all ranks end to end.

use std::ops::Range;

use crate::comm::group::ProcessGroup;
use crate::error::Result;

/// A rank with more bytes than this writes them by itself, and not in one collective call.
pub(super) const COLLECTIVE_BYTES: usize = 4 << 20;

/// This rank's rows among those of all ranks, in rank order.
#[derive(Clone)]
pub(crate) struct Share {
    pub(crate) rows: Range<usize>,
    pub(crate) total: usize,
    /// Whether some rank has more than [`COLLECTIVE_BYTES`].
    pub(super) is_any_long: bool,
}

impl Share {
    /// For `count` rows of `row_size` bytes. It also agrees on `local`, which saves a reduction.
    pub(crate) fn new<T>(
        ranks: &ProcessGroup,
        count: usize,
        row_size: usize,
        local: Result<T>,
    ) -> Result<(Self, T)> {
        let (start, is_long) =
            (ranks.sum_below(count)?, count.saturating_mul(row_size) > COLLECTIVE_BYTES);
        let (value, [total, long]) =
            ranks.greatest_if_ok(local, [start + count, is_long.into()])?;
        Ok((Self { rows: start..start + count, total, is_any_long: long > 0 }, value))
    }
}
