//! Records at regular steps in memory, and running a plan over them.

use super::region::{Axes, MAX_AXES, Region};
use crate::convert::{Plan, Scattered, TILE_ROWS, copy_runs};
use crate::error::Result;

/// A run this long pays for starting a plan, so the nearest cells are taken over a longer axis.
const LONG_RUN: usize = 16;

/// Where the cells of an array are. It owns and borrows nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Strided {
    pub(crate) first: *mut u8,
    pub(crate) shape: Axes,
    /// In bytes.
    pub(crate) strides: Axes,
}

/// One loop of a transfer: its length, and the step in bytes on each side.
#[derive(Clone, Copy)]
struct Loop {
    len: usize,
    from: usize,
    to: usize,
}

const ONCE: Loop = Loop { len: 1, from: 0, to: 0 };

impl Strided {
    /// A buffer of records of `size` bytes, in row-major order with no gaps.
    #[inline]
    pub(crate) fn packed(first: *mut u8, shape: Axes, size: usize) -> Self {
        Self { first, shape, strides: shape.row_major_strides(size) }
    }

    /// Whether the cells lie as [`packed`](Self::packed) ones do.
    pub(crate) fn is_packed(&self, size: usize) -> bool {
        let packed = self.shape.row_major_strides(size);
        (0..packed.len()).all(|axis| self.shape[axis] <= 1 || self.strides[axis] == packed[axis])
    }

    /// Some of the cells. Panics unless `region` is within the array.
    #[inline]
    pub(crate) fn part(&self, region: &Region) -> Self {
        assert!(region.is_within(&self.shape));
        let first = self.first.wrapping_add(region.start.dot(&self.strides));
        Self { first, shape: region.shape, strides: self.strides }
    }

    /// The same cells with the axes in the opposite order.
    pub(crate) fn transposed(&self) -> Self {
        Self { first: self.first, shape: self.shape.reversed(), strides: self.strides.reversed() }
    }

    /// Runs `plan` from each cell to the one at the same position in `to`, in any order.
    ///
    /// A refused value is reported with its position plus `origin`. Each field in `to` then holds
    /// its old value or its new one.
    ///
    /// # Safety
    ///
    /// As for [`Plan::run`], for every cell of both. The shapes must be equal.
    pub(crate) unsafe fn transfer(&self, plan: &Plan, to: &Self, origin: Axes) -> Result<()> {
        debug_assert_eq!(self.shape, to.shape);
        if self.shape.cells() == 0 {
            return Ok(());
        }
        let mut loops = match self.shape[..] {
            [len] => [Loop { len, from: self.strides[0], to: to.strides[0] }, ONCE, ONCE, ONCE],
            _ => self.loops(to),
        };
        let size = plan.target_size();
        let (is_copy, is_adjacent) =
            (plan.is_verbatim(), (loops[0].from, loops[0].to) == (size, size));
        if is_copy || is_adjacent && plan.is_one_fold() {
            // Adjacent cells are copied or combined as one.
            let len = if is_adjacent { loops[0].len } else { 1 };
            if is_adjacent {
                loops = [loops[1], loops[2], loops[3], ONCE];
            }
            let run = loops[0];
            return each_run(self.first, to.first, loops, |from, to| {
                // SAFETY: each run is some cells of both arrays, which do not overlap.
                unsafe {
                    match is_copy {
                        true => copy_runs(from, run.from, to, run.to, len * size, run.len),
                        false => plan.fold_runs((from, run.from), (to, run.to), len, run.len),
                    }
                }
                Ok(())
            });
        }
        if loops[0].len < LONG_RUN {
            let longest = (0..MAX_AXES).max_by_key(|&at| (loops[at].len.min(LONG_RUN), !at));
            loops[..=longest.unwrap_or(0)].rotate_right(1);
        }
        let run = loops[0];
        if run.len < LONG_RUN && loops[1].len > 1 && !plan.can_fail() {
            // Short loops are unrolled into lists of offsets, so that each step starts less often.
            let ([mut sources, mut targets], mut len) = ([[0; TILE_ROWS]; 2], 1);
            for each in &mut loops {
                if each.len > 1 && len * each.len <= TILE_ROWS {
                    for (offsets, step) in [(&mut sources, each.from), (&mut targets, each.to)] {
                        let (first, later) = offsets[..len * each.len].split_at_mut(len);
                        for (copy, times) in later.chunks_mut(len).zip(1..) {
                            copy.iter_mut()
                                .zip(&*first)
                                .for_each(|(to, at)| *to = at + times * step);
                        }
                    }
                    (len, *each) = (len * each.len, ONCE);
                }
            }
            return each_run(self.first, to.first, loops, |from, to| {
                let from = Scattered { first: from.cast_mut(), stride: 1, indices: Some(&sources) };
                let to = Scattered { first: to, stride: 1, indices: Some(&targets) };
                // SAFETY: each pair of offsets is a cell of both arrays.
                unsafe { plan.run_scattered(from, to, len, 0) }
            });
        }
        each_run(self.first, to.first, loops, |from, to| {
            // SAFETY: each run is some cells of both arrays, which do not overlap.
            unsafe { plan.run(from, run.from, to, run.to, run.len) }.map_err(|fault| {
                let offset = from.addr() - self.first.addr() + fault.row * run.from;
                let cell = Region::whole(self.shape).shifted(self.position_at(offset));
                fault.at(format_args!("cell {:?}", cell.shifted(origin).start))
            })
        })
    }

    /// The loops that visit both arrays, the shortest steps first, joined where one continues another.
    #[inline]
    fn loops(&self, to: &Self) -> [Loop; MAX_AXES] {
        let (mut sorted, mut count) = ([ONCE; MAX_AXES], 0);
        for axis in (0..self.shape.len()).rev().filter(|&axis| self.shape[axis] > 1) {
            sorted[count] =
                Loop { len: self.shape[axis], from: self.strides[axis], to: to.strides[axis] };
            count += 1;
        }
        let step = |each: &Loop| each.from.max(each.to);
        if !sorted[..count].is_sorted_by_key(step) {
            sorted[..count].sort_unstable_by_key(step);
        }
        let (mut joined, mut last) = ([sorted[0], ONCE, ONCE, ONCE], 0);
        for &next in sorted[..count].iter().skip(1) {
            let inner = &mut joined[last];
            if (next.from, next.to) == (inner.len * inner.from, inner.len * inner.to) {
                inner.len *= next.len;
            } else {
                last += 1;
                joined[last] = next;
            }
        }
        joined
    }

    /// The position of the cell that is `offset` bytes after the first.
    #[cold]
    fn position_at(&self, mut offset: usize) -> Axes {
        let mut position = Region::whole(self.shape).start;
        let mut order = Axes::from_fn(self.shape.len(), |axis| axis);
        order.sort_unstable_by_key(|&axis| !self.strides[axis]);
        for &axis in order.iter() {
            position[axis] = (offset / self.strides[axis].max(1)).min(self.shape[axis] - 1);
            offset -= position[axis] * self.strides[axis];
        }
        position
    }
}

/// Visits the start of each run of the innermost loop.
#[inline(always)]
fn each_run(
    from: *const u8,
    to: *mut u8,
    [_, inner, middle, outer]: [Loop; MAX_AXES],
    mut visit: impl FnMut(*const u8, *mut u8) -> Result<()>,
) -> Result<()> {
    for i in 0..outer.len {
        for j in 0..middle.len {
            for k in 0..inner.len {
                visit(
                    from.wrapping_add(i * outer.from + j * middle.from + k * inner.from),
                    to.wrapping_add(i * outer.to + j * middle.to + k * inner.to),
                )?;
            }
        }
    }
    Ok(())
}
