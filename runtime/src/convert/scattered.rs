//! Running a plan on records that lie anywhere: at a list of indices, or in very short runs.

use std::mem::MaybeUninit;

use super::column::{Column, copy_each, prefetch};
use super::plan::{Action, Plan};
use crate::error::Result;

const TILE_ROWS: usize = 64;

/// Collects the addresses of records, and runs each step of a plan down a tile of them.
pub(crate) struct Scatter<'a> {
    plan: &'a Plan,
    /// The first `len` are set.
    tile: [MaybeUninit<(*const u8, *mut u8)>; TILE_ROWS],
    len: usize,
    /// The first and the last byte that the plan touches in a source record, and in a target.
    ends: [[usize; 2]; 2],
}

impl<'a> Scatter<'a> {
    #[inline]
    pub(crate) fn new(plan: &'a Plan) -> Self {
        let mut ends = [[usize::MAX, 0]; 2];
        for step in &plan.steps {
            let len = match &step.action {
                Action::Copy(len) => *len,
                Action::Combine(fold) => fold.size(),
                _ => 1,
            };
            for ([first, last], start) in ends.iter_mut().zip([step.from, step.to]) {
                (*first, *last) = (start.min(*first), (start + len).saturating_sub(1).max(*last));
            }
        }
        Self { plan, tile: [MaybeUninit::uninit(); TILE_ROWS], len: 0, ends }
    }

    /// Asks for the bytes of a pair that is unlikely to be in the cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, from: *const u8, to: *const u8) {
        for (record, ends) in [(from, self.ends[0]), (to, self.ends[1])] {
            ends.iter().for_each(|&end| prefetch(record.wrapping_add(end), 1));
        }
    }

    /// Converts one record, by the next [`flush`](Self::flush). A target may come more than once.
    ///
    /// # Safety
    ///
    /// The pair must be as [`Plan::run`] needs one record to be, until the flush.
    #[inline(always)]
    pub(crate) unsafe fn push(&mut self, from: *const u8, to: *mut u8) -> Result<()> {
        self.tile[self.len % TILE_ROWS].write((from, to));
        self.len += 1;
        if self.len == TILE_ROWS { self.flush() } else { Ok(()) }
    }

    /// Converts the records that are waiting.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let tile = &self.tile[..std::mem::take(&mut self.len)];
        for step in &self.plan.steps {
            // SAFETY: `push` set these entries to records of the plan, within which a step lies.
            unsafe {
                let mut places = tile.iter().enumerate().map(|(row, pair)| {
                    let (from, to) = pair.assume_init();
                    (row, from.add(step.from), to.add(step.to))
                });
                match &step.action {
                    Action::Copy(len) => copy_each(places, *len),
                    Action::Combine(fold) => fold.run_at(places),
                    action => places.try_for_each(|(_, from, to)| {
                        let one = Column { from, from_stride: 0, to, to_stride: 0, rows: 1 };
                        action.run(one).map_err(|fault| fault.inside(0, &step.path).at("a record"))
                    })?,
                }
            }
        }
        Ok(())
    }
}
