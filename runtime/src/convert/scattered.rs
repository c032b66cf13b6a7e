//! Running a plan on records that lie anywhere: at a list of indices, or in very short runs.

use super::column::{Column, Places, copy_each};
use super::plan::{Action, Plan};
use crate::error::Result;
use crate::prefetch::prefetch;

/// Each step of a plan runs down so many records, which stay in the first-level cache.
pub(crate) const TILE_ROWS: usize = 64;
/// An array up to this size is likely to be in some cache, where a prefetch only costs.
const CACHED_BYTES: usize = 16 << 20;

/// The indices of a tile of adjacent records, so that one loop serves both kinds.
static IN_ORDER: [usize; TILE_ROWS] = {
    let (mut indices, mut row) = ([0; TILE_ROWS], 0);
    while row < TILE_ROWS {
        indices[row] = row;
        row += 1;
    }
    indices
};

/// Some of the records that lie `stride` bytes apart from `first` on.
#[derive(Clone, Copy)]
pub(crate) struct Scattered<'a> {
    pub(crate) first: *mut u8,
    pub(crate) stride: usize,
    /// `None` stands for each record in turn.
    pub(crate) indices: Option<&'a [usize]>,
}

impl<'a> Scattered<'a> {
    /// Where the records of a tile are counted from, and their indices.
    #[inline]
    fn tile(self, start: usize, len: usize) -> (*mut u8, &'a [usize]) {
        match self.indices {
            Some(indices) => (self.first, &indices[start..start + len]),
            None => (self.first.wrapping_add(start * self.stride), &IN_ORDER[..len]),
        }
    }

    /// Asks for two bytes of each record of a tile, if the processor could not foresee them.
    #[inline]
    fn prefetch(self, start: usize, ends: [usize; 2]) {
        for index in self.indices.unwrap_or(&[]).iter().skip(start).take(TILE_ROWS) {
            let record = self.first.wrapping_add(index * self.stride);
            ends.iter().for_each(|&end| prefetch(record.wrapping_add(end), 1));
        }
    }
}

/// One step's values in a tile: on each side the address of row 0, the stride and the rows.
struct Indexed<'a> {
    from: (*mut u8, usize, &'a [usize]),
    to: (*mut u8, usize, &'a [usize]),
}

impl Places for Indexed<'_> {
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = (usize, *const u8, *mut u8)> {
        let Self { from: (from, from_stride, sources), to: (to, to_stride, targets) } = *self;
        sources.iter().zip(targets).enumerate().map(move |(row, (source, target))| {
            let from = from.wrapping_add(source * from_stride).cast_const();
            (row, from, to.wrapping_add(target * to_stride))
        })
    }
}

impl Plan {
    /// Converts `count` records, in order. A target may come more than once. `span` is the size in bytes
    /// of the arrays that they lie in, or zero if no prefetch is wanted.
    ///
    /// # Safety
    ///
    /// Each pair must be as [`run`](Self::run) needs one record to be.
    pub(crate) unsafe fn run_scattered(
        &self,
        from: Scattered,
        to: Scattered,
        count: usize,
        span: usize,
    ) -> Result<()> {
        let ends = (span > CACHED_BYTES).then(|| self.ends());
        for start in (0..count).step_by(TILE_ROWS) {
            if let Some(ends) = ends {
                from.prefetch(start + TILE_ROWS, ends[0]);
                to.prefetch(start + TILE_ROWS, ends[1]);
            }
            let len = TILE_ROWS.min(count - start);
            let (sources, from_indices) = from.tile(start, len);
            let (targets, to_indices) = to.tile(start, len);
            for step in &self.steps {
                let rows = Indexed {
                    from: (sources.wrapping_add(step.from), from.stride, from_indices),
                    to: (targets.wrapping_add(step.to), to.stride, to_indices),
                };
                // SAFETY: each place is that of the step within a record of the caller's.
                unsafe {
                    match &step.action {
                        Action::Copy(len) => copy_each(&rows, *len, |_| ()),
                        Action::Combine(fold) => fold.run_at(&rows),
                        action => rows.places().try_for_each(|(_, from, to)| {
                            let one = Column { from, from_stride: 0, to, to_stride: 0, rows: 1 };
                            let outcome = action.run(&one);
                            outcome.map_err(|fault| fault.inside(&step.path).at("a record"))
                        })?,
                    }
                }
            }
        }
        Ok(())
    }

    /// The first and the last byte that the plan touches in a source record, and in a target.
    fn ends(&self) -> [[usize; 2]; 2] {
        let mut ends = [[usize::MAX, 0]; 2];
        for step in &self.steps {
            let len = match &step.action {
                Action::Copy(len) => *len,
                Action::Combine(fold) => fold.size(),
                _ => 1,
            };
            for ([first, last], start) in ends.iter_mut().zip([step.from, step.to]) {
                *first = start.min(*first);
                *last = (start + len).saturating_sub(1).max(*last);
            }
        }
        ends
    }
}
