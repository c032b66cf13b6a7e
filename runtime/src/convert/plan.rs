//! The steps from one format to another, and how they run.

use super::Outcome;
use super::cast::Cast;
use super::column::{Column, Places};
use super::combine::Fold;
use super::labels::Relabel;
use super::leaves::Leaves;
use super::row_copy::RowCopy;
use super::sequence::Resequence;
use super::text::Retext;
use crate::layout::DefaultValue;
use crate::prefetch::prefetch;

const CACHE_LINE: usize = 64;
/// Both sides of a tile, and of the next one on its way, fit in the first-level cache.
const TILE_BYTES: usize = 8 << 10;
/// Fewer rows than this would not pay for starting each step.
const MIN_TILE_ROWS: usize = 32;
/// With more of a record than this for each step, the steps are long runs that the processor
/// fetches by itself, or they pass over most of the record. Either way a prefetch only costs.
const MAX_PREFETCH_PER_STEP: usize = 128;

/// How to move records from one format to another. `matching` builds it.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) from_size: usize,
    to_size: usize,
    source_is_cached: bool,
    /// The same work as the steps, for many adjacent records.
    row_copy: Option<RowCopy>,
}

#[derive(Debug)]
pub(super) struct Step {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) action: Action,
    /// Such as `.inner.mass`, for faults.
    pub(super) path: String,
}

/// Each action writes only valid values, so a destination stays valid wherever a run stops.
#[derive(Debug)]
pub(super) enum Action {
    /// So many bytes, as they are.
    Copy(usize),
    /// A number of so many bytes, reversed.
    Swap(usize),
    /// A default, whatever the source holds.
    Fill {
        value: DefaultValue,
        copy: Plan,
    },
    Combine(Fold),
    Cast(Cast),
    Relabel(Relabel),
    Retext(Retext),
    /// With the plan for one item.
    Resequence(Resequence, Plan),
    /// A plan for every element of an array.
    Each {
        dims: Vec<usize>,
        element: Plan,
    },
}

impl Plan {
    /// Orders the steps by destination, and joins copies that touch, and folds of one type.
    pub(super) fn new(mut steps: Vec<Step>, from_size: usize, to_size: usize) -> Self {
        steps.sort_by_key(|step| step.to);
        steps.dedup_by(|next, last| match (&mut last.action, &next.action) {
            (Action::Copy(len), Action::Copy(more))
                if next.from == last.from + *len && next.to == last.to + *len =>
            {
                *len += more;
                true
            }
            (Action::Combine(fold), Action::Combine(more))
                if (fold.scalar, fold.is_complex) == (more.scalar, more.is_complex)
                    && next.from == last.from + fold.size()
                    && next.to == last.to + fold.size() =>
            {
                fold.len += more.len;
                true
            }
            _ => false,
        });
        Self { steps, from_size, to_size, source_is_cached: false, row_copy: None }
    }

    /// For a source that has just been read into a buffer, and so needs no prefetching.
    pub(super) fn with_cached_source(self) -> Self {
        Self { source_is_cached: true, ..self }
    }

    /// Lets copies run across the gaps between members, which in the destination must be padding. If
    /// nothing moves, that makes one copy of the whole record.
    pub(super) fn across_padding(self) -> Self {
        match self.copies() {
            Some(copies)
                if self.from_size == self.to_size
                    && copies.iter().all(|[from, to, _]| from == to) =>
            {
                Self::verbatim(self.to_size)
            }
            copies => Self { row_copy: copies.and_then(|copies| RowCopy::new(&copies)), ..self },
        }
    }

    /// For a source whose gaps may be read, since nothing can change them meanwhile.
    pub(crate) fn reading_gaps(self) -> Self {
        let filled = self.copies().map(|copies| copies.iter().map(|[.., len]| len).sum());
        if filled == Some(self.to_size) { self.across_padding() } else { self }
    }

    /// The two offsets and the length of each step, if all are copies.
    fn copies(&self) -> Option<Vec<[usize; 3]>> {
        let copy = |step: &Step| match step.action {
            Action::Copy(len) => Some([step.from, step.to, len]),
            _ => None,
        };
        self.steps.iter().map(copy).collect()
    }

    pub(crate) fn verbatim(size: usize) -> Self {
        let step = Step { from: 0, to: 0, action: Action::Copy(size), path: String::new() };
        Self::new(vec![step], size, size)
    }

    /// The size of a destination record.
    pub(crate) fn target_size(&self) -> usize {
        self.to_size
    }

    /// Whether the bytes need neither change nor check, so that I/O can use them in place.
    pub(crate) fn is_verbatim(&self) -> bool {
        self.from_size == self.to_size
            && matches!(self.steps[..], [Step { action: Action::Copy(len), .. }] if len == self.to_size)
    }

    /// The one fold that the plan is, if both records are nothing but numbers of one type.
    pub(super) fn as_fold(&self) -> Option<Fold> {
        let [Step { action: Action::Combine(fold), .. }] = self.steps[..] else { return None };
        ([self.from_size, self.to_size] == [fold.size(); 2]).then_some(fold)
    }

    /// Whether [`fold_runs`](Self::fold_runs) can run the plan.
    pub(crate) fn is_one_fold(&self) -> bool {
        self.as_fold().is_some()
    }

    /// Folds `count` runs of `len` adjacent records, each run a stride after the last.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), for each run.
    pub(crate) unsafe fn fold_runs(
        &self,
        (from, from_stride): (*const u8, usize),
        (to, to_stride): (*mut u8, usize),
        len: usize,
        count: usize,
    ) {
        let fold = self.as_fold().expect("a plan that is one fold").repeated(len);
        // SAFETY: a record is nothing but numbers, so a run of them is the repeated fold.
        unsafe { fold.run(&Column { from, from_stride, to, to_stride, rows: count }) }
    }

    /// Whether some value could be refused.
    pub(crate) fn can_fail(&self) -> bool {
        self.steps.iter().any(|step| match &step.action {
            Action::Copy(_) | Action::Swap(_) | Action::Fill { .. } | Action::Combine(..) => false,
            Action::Each { element, .. } => element.can_fail(),
            Action::Cast(_) | Action::Relabel(_) | Action::Retext(_) | Action::Resequence(..) => {
                true
            }
        })
    }

    /// Converts `count` records, each a stride of bytes after the last. Bytes that belong to no member
    /// are left alone, unless they are the padding of a Rust value.
    ///
    /// On a fault, which is the one in the earliest row, the rows before it are complete. Each
    /// field of a later row holds its old value or its new one.
    ///
    /// # Safety
    ///
    /// `from` and `to` must point to `count` records of the two formats, and not overlap. The
    /// source's members must be initialised, and so must the destination's when combining.
    /// Neither needs to be aligned.
    pub(crate) unsafe fn run(
        &self,
        from: *const u8,
        from_stride: usize,
        to: *mut u8,
        to_stride: usize,
        count: usize,
    ) -> Outcome {
        let all = Column { from, from_stride, to, to_stride, rows: count };
        if count == 0 {
            return Ok(());
        }
        let adjacent = from_stride == self.from_size && to_stride == self.to_size;
        if let Some(copy) = self.row_copy.as_ref().filter(|_| adjacent && count > MIN_TILE_ROWS) {
            // SAFETY: the records are adjacent, and the one tile is those that the row copy has left.
            return unsafe { self.run_tile(&copy.run(all), false) };
        }
        if count <= MIN_TILE_ROWS
            || matches!(self.steps[..], [Step { action: Action::Copy(_), .. }])
        {
            // SAFETY: the one tile is the `count` records of both sides.
            return unsafe { self.run_tile(&all, false) };
        }
        let tile_rows = (TILE_BYTES / (self.from_size + self.to_size).max(1)).max(MIN_TILE_ROWS);
        let fetches = adjacent
            && self.from_size.max(self.to_size) <= MAX_PREFETCH_PER_STEP * self.steps.len();
        for first in (0..count).step_by(tile_rows) {
            let tile = all.slice(first, tile_rows.min(count - first));
            // SAFETY: the tile is some of the caller's rows.
            unsafe { self.run_tile(&tile, fetches && first + tile_rows < count) }
                .map_err(|fault| fault.renumbered(|row| first + row))?;
        }
        Ok(())
    }

    unsafe fn run_tile(&self, tile: &Column, fetch_next: bool) -> Outcome {
        let next = fetch_next.then(|| {
            let next = tile.slice(tile.rows, tile.rows);
            let from_stride = if self.source_is_cached { 0 } else { next.from_stride };
            // Each step asks for its part of the next tile.
            let part = |stride: usize| stride.div_ceil(self.steps.len().max(1));
            Column { from_stride: part(from_stride), to_stride: part(next.to_stride), ..next }
        });
        earliest_fault(*tile, self.steps.iter().enumerate(), |tile, (index, step)| {
            let column = tile.offset(step.from, step.to);
            // SAFETY: matching has placed each step within a record of both formats.
            unsafe {
                match next {
                    Some(next) => {
                        step.action.run_fetching(&column, next.slice(index * next.rows, next.rows))
                    }
                    None => step.action.run(&column),
                }
            }
            .map_err(|fault| fault.inside(&step.path))
        })
    }

    /// Runs this plan on every element of a column of arrays, along the longer of the two axes.
    unsafe fn run_elements(&self, column: Column, dims: &[usize]) -> Outcome {
        let len: usize = dims.iter().product();
        let adjacent =
            column.from_stride == len * self.from_size && column.to_stride == len * self.to_size;
        if !adjacent && column.rows >= len {
            return earliest_fault(column, 0..len, |column, index| {
                let elements = column.offset(index * self.from_size, index * self.to_size);
                // SAFETY: this is one element of each of the caller's arrays.
                unsafe { self.run_tile(&elements, false) }
                    .map_err(|fault| fault.inside(&subscripts(index, dims)))
            });
        }
        let (runs, run_len) = if adjacent { (1, column.rows * len) } else { (column.rows, len) };
        for (row, from, to) in column.slice(0, runs).places() {
            // SAFETY: these are the elements of the caller's arrays.
            let outcome = unsafe { self.run(from, self.from_size, to, self.to_size, run_len) };
            if let Err(fault) = outcome {
                let element = subscripts(fault.row % len, dims);
                return Err(fault.inside(&element).renumbered(|index| row + index / len));
            }
        }
        Ok(())
    }
}

impl Action {
    /// Runs, and asks for the memory that `ahead` spans. A copy asks a little with each row, which
    /// keeps the memory bus busy throughout; a burst of requests would wait for it.
    unsafe fn run_fetching(&self, column: &Column, ahead: Column) -> Outcome {
        // SAFETY: the column holds the values that this action was made for, and prefetching is harmless.
        unsafe {
            if let (Self::Copy(len), ..=CACHE_LINE) = (self, ahead.from_stride.max(ahead.to_stride))
            {
                column.copy(*len, |row| {
                    let Column { from, to, .. } = ahead.slice(row, 1);
                    prefetch(from, 1);
                    prefetch(to, 1);
                });
                return Ok(());
            }
            prefetch(ahead.from, ahead.rows * ahead.from_stride);
            prefetch(ahead.to, ahead.rows * ahead.to_stride);
            self.run(column)
        }
    }

    pub(super) unsafe fn run(&self, column: &Column) -> Outcome {
        // SAFETY: each action was made for the value that the caller's column holds.
        unsafe {
            match self {
                Self::Copy(len) => column.copy(*len, |_| ()),
                Self::Swap(width) => column.swap(*width),
                Self::Fill { value, copy } => {
                    return copy.run_tile(
                        &Column { from: value.as_ptr(), from_stride: 0, ..*column },
                        false,
                    );
                }
                Self::Combine(fold) => fold.run(column),
                Self::Cast(cast) => return cast.run(Leaves::new(*column, cast.sizes())),
                Self::Relabel(relabel) => {
                    return relabel.run(Leaves::new(*column, relabel.sizes()));
                }
                Self::Retext(retext) => return retext.run(Leaves::new(*column, retext.sizes())),
                Self::Resequence(resequence, item) => {
                    return resequence.run(*column, |from, to, len| {
                        item.run(from, item.from_size, to, item.to_size, len)
                    });
                }
                Self::Each { dims, element } => return element.run_elements(*column, dims),
            }
        }
        Ok(())
    }
}

/// Makes a pass over the column for each item. After a fault, later passes stop short of its row,
/// so the fault that is left is the earliest, and the rows before it are complete.
#[inline(always)]
fn earliest_fault<I>(
    mut column: Column,
    items: impl Iterator<Item = I>,
    mut pass: impl FnMut(Column, I) -> Outcome,
) -> Outcome {
    let mut outcome = Ok(());
    for item in items {
        if let Err(fault) = pass(column, item) {
            column.rows = fault.row;
            outcome = Err(fault);
        }
    }
    outcome
}

/// Such as `[1][2]`, for the element at `index` in row-major order.
fn subscripts(mut index: usize, dims: &[usize]) -> String {
    let mut text = String::new();
    for len in dims.iter().rev() {
        text.insert_str(0, &format!("[{}]", index % len));
        index /= len;
    }
    text
}
