//! Moving rows between a table and memory, in rounds through a bounded buffer.
//!
//! HDF5 sees only the stored type, so it converts nothing and parallel writes stay collective.
//! Every method but `read_alone` is collective and fails together. A rank that has met a fault, or
//! has no more rows, goes on taking part in the rounds with none.

use std::ops::Range;

use super::column::Column;
use super::selection::{Round, Selection};
use super::sources::check_sources;
use crate::comm::group::ProcessGroup;
use crate::convert::{Buffer, Plan};
use crate::error::{Error, Result};
use crate::h5::handle::Handle;
use crate::h5::sys::collective::Collective;
use crate::h5::table::Table;

/// The bytes of a round: one that stays in the last-level cache, and one worth a collective call.
const ROUND_BYTES: usize = 1 << 20;
const COLLECTIVE_ROUND_BYTES: usize = 4 << 20;
/// With several columns a round grows, so that each still moves in long pieces.
const MAX_ROUND_BYTES: usize = 16 << 20;
/// HDF5 spends some kilobytes on each chunk that one call touches.
const MAX_ROUND_CHUNKS: usize = 1024;
/// Columns become rows, and rows columns, in pieces that stay in the first-level cache.
const WEAVE_BYTES: usize = 16 << 10;

/// Is given positions in the selection and their rows, adjacent, in the table's format.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Range<usize>, *mut u8) -> Result<()>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
    Both,
}

impl Table {
    /// Shows the selected rows to `visit`, each once, but in order only in a table of rank 1.
    pub(crate) fn read_with(&self, handle: &Handle, rows: &Selection, visit: Visit) -> Result<()> {
        Transfer::new(self, handle, Direction::Read, None).run(rows, visit)
    }

    /// Has `visit` fill in the selected rows. If it fails, some may have been written.
    pub(crate) fn write_with(&self, handle: &Handle, rows: &Selection, visit: Visit) -> Result<()> {
        Transfer::new(self, handle, Direction::Write, None).run(rows, visit)
    }

    /// Reads the selected rows into adjacent records. A fault names its row as the position in the
    /// selection plus `first_row`.
    ///
    /// # Safety
    ///
    /// `plan` must start from the table's format, and `to` have room for that many of its targets.
    pub(crate) unsafe fn read_records(
        &self,
        handle: &Handle,
        rows: &Selection,
        first_row: usize,
        plan: &Plan,
        to: *mut u8,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.read_among(handle, handle.ranks(), rows, first_row, plan, to) }
    }

    /// [`read_records`](Self::read_records) of a range, which is a few long runs and so needs no
    /// other rank.
    ///
    /// # Safety
    ///
    /// As for `read_records`.
    pub(crate) unsafe fn read_alone(
        &self,
        handle: &Handle,
        rows: Range<usize>,
        plan: &Plan,
        to: *mut u8,
    ) -> Result<()> {
        let selection = Selection::rows(self.shape(), rows.clone());
        // SAFETY: passed on from the caller.
        unsafe { self.read_among(handle, &ProcessGroup::Alone, &selection, rows.start, plan, to) }
    }

    unsafe fn read_among(
        &self,
        handle: &Handle,
        ranks: &ProcessGroup,
        rows: &Selection,
        first_row: usize,
        plan: &Plan,
        to: *mut u8,
    ) -> Result<()> {
        let in_place = plan.is_verbatim().then_some(to);
        let transfer = Transfer { ranks, ..Transfer::new(self, handle, Direction::Read, in_place) };
        transfer.run(rows, &mut |span, stored| {
            // SAFETY: the span is within the selection, which the caller vouches for.
            unsafe { plan.run(stored, to.add(span.start * plan.target_size()), span.len()) }
                .map_err(|fault| fault.at_row(first_row + span.start))
        })
    }

    /// Writes adjacent records to the selected rows. With `keep_rest`, members that `plan` does not
    /// write keep their values. A plan that can fail must have been rehearsed.
    ///
    /// # Safety
    ///
    /// `plan` must lead to the table's format, and `from` point to that many of its sources.
    pub(crate) unsafe fn write_records(
        &self,
        handle: &Handle,
        rows: &Selection,
        plan: &Plan,
        from: *const u8,
        keep_rest: bool,
    ) -> Result<()> {
        let (direction, in_place) = match keep_rest {
            true => (Direction::Both, None),
            false => (Direction::Write, plan.is_verbatim().then_some(from.cast_mut())),
        };
        Transfer::new(self, handle, direction, in_place).run(rows, &mut |span, stored| {
            // SAFETY: the span is within the selection, which the caller vouches for.
            unsafe { plan.run(from.add(span.start * plan.source_size()), stored, span.len()) }
                .map_err(|fault| fault.at_row(span.start))
        })
    }
}

struct Transfer<'a> {
    table: &'a Table,
    handle: &'a Handle,
    /// Those who take part.
    ranks: &'a ProcessGroup,
    direction: Direction,
    /// The caller's records, if HDF5 can use them as they are.
    in_place: Option<*mut u8>,
    /// The first fault on this rank.
    fault: Option<Error>,
    /// The first write that HDF5 failed on this rank.
    failure: Option<Error>,
}

/// The memory of a transfer.
#[derive(Default)]
struct Stage {
    /// A round's worth of each column, one after the other.
    columns: Buffer,
    capacity: usize,
    /// A few whole rows, if there are several columns, and the copy of each column to or from them.
    rows: Buffer,
    copies: Vec<Plan>,
}

impl<'a> Transfer<'a> {
    fn new(
        table: &'a Table,
        handle: &'a Handle,
        direction: Direction,
        in_place: Option<*mut u8>,
    ) -> Self {
        let in_place = in_place.filter(|_| table.columns.len() == 1);
        Self {
            table,
            handle,
            ranks: handle.ranks(),
            direction,
            in_place,
            fault: None,
            failure: None,
        }
    }

    fn run(mut self, selection: &Selection, visit: Visit) -> Result<()> {
        let (table, ranks) = (self.table, self.ranks);
        let writes = self.direction != Direction::Read;
        // Long runs need no help from other ranks, and HDF5 1.10 hangs if one of several ranks
        // that read together meets a bad chunk.
        let reads_together = !writes
            && !table.is_filtered()
            && table.columns.iter().all(|column| !column.contents.schema.allocates())
            && table.shape().len() > 1
            && ranks.greatest(selection.is_scattered(table.shape()).into())? > 0;
        let collective = ranks.is_parallel() && (writes || reads_together);
        let (unit, limit) = self.round_size(collective);
        let rounds = || selection.rounds(&unit, limit);

        let staged = rounds().filter(|round| self.place_of(round).is_none());
        let prepare = || {
            table.columns.iter().try_for_each(Column::check_filters)?;
            table.columns.iter().try_for_each(check_sources)?;
            let stage = Stage::new(table, staged.map(|round| round.count).max(), writes)?;
            Ok((stage, collective.then(Collective::new).transpose()?))
        };
        let (mut stage, together) = ranks.all_ok(prepare())?;
        let count = if collective { ranks.greatest(rounds().count())? } else { rounds().count() };
        let mut rounds = rounds();
        for _ in 0..count {
            let round = rounds.next().filter(|_| self.fault.is_none() && self.failure.is_none());
            if round.is_none() && !collective {
                break;
            }
            if writes && table.is_filtered() {
                self.reserve_chunks(round.as_ref(), &unit)?;
            }
            self.round(round.as_ref(), &mut stage, together.as_ref(), visit);
        }
        if writes {
            self.handle.changed(self.failure.map_or(Ok(()), Err))?;
        }
        ranks.all_ok(self.fault.map_or(Ok(()), Err))
    }

    /// The box that a round should not split, and the most rows in a round.
    fn round_size(&self, collective: bool) -> (Vec<usize>, usize) {
        let table = self.table;
        let (row_size, rank) = (table.format().size, table.shape().len());
        let large = collective || self.in_place.is_some() || rank > 1 && table.chunk().is_some();
        let bytes = if large { COLLECTIVE_ROUND_BYTES } else { ROUND_BYTES };
        let limit = ((bytes * table.columns.len()).min(MAX_ROUND_BYTES) / row_size).max(1);
        let Some(chunk) = table.chunk() else { return (vec![1; rank], limit) };
        let chunk_rows: usize = chunk.iter().product();
        let unit = match table.is_filtered() || chunk_rows <= limit {
            true => chunk.to_vec(),
            false => vec![1; rank],
        };
        (unit, limit.min(chunk_rows.saturating_mul(MAX_ROUND_CHUNKS)))
    }

    /// Filtered chunks get their storage as they are written, at worst as much as they hold.
    fn reserve_chunks(&mut self, round: Option<&Round>, chunk: &[usize]) -> Result<()> {
        // No rank may start another round if HDF5 has failed on one.
        self.handle.changed(self.failure.take().map_or(Ok(()), Err))?;
        let touched = round.iter().flat_map(|round| &round.tiles).map(|tile| {
            let along = |axis: usize| {
                (tile.start[axis] % chunk[axis] + tile.shape[axis]).div_ceil(chunk[axis])
            };
            (0..chunk.len()).map(along).product::<usize>()
        });
        let (_, chunks) = self.handle.ranks().share(touched.sum())?;
        let bytes = chunks * chunk.iter().product::<usize>() * self.table.format().size;
        self.handle.reserve(bytes + bytes / 256, chunks * self.table.columns.len())
    }

    /// Where the rows of `round` lie among the caller's records, if they need no buffer.
    fn place_of(&self, round: &Round) -> Option<*mut u8> {
        Some(self.in_place?.wrapping_add(round.only_span_start()? * self.table.format().size))
    }

    /// With `together`, a rank that has no rows must take part too. An update reads on its own.
    fn round(
        &mut self,
        mut round: Option<&Round>,
        stage: &mut Stage,
        together: Option<&Collective>,
        visit: Visit,
    ) {
        let columns = &self.table.columns;
        let in_place = round.and_then(|round| self.place_of(round));
        let (start, capacity) = (stage.columns.as_mut_ptr(), stage.capacity);
        let place =
            |column: &Column| in_place.unwrap_or(start.wrapping_add(column.offset * capacity));
        let (reading, mut allocations) =
            (together.filter(|_| self.direction == Direction::Read), Vec::new());
        for column in columns.iter().filter(|_| self.direction != Direction::Write) {
            if round.is_none() && reading.is_none() {
                break;
            }
            let values = column.contents.values(round.map_or(0, |round| round.count));
            // SAFETY: the place has room for the round. No plan writes a variable-length value,
            // so they are still as HDF5 made them when they are freed.
            let read = unsafe {
                allocations.push(column.contents.schema.reclaim_on_drop(place(column), values));
                column.read(round, place(column), reading)
            };
            if let Err(error) = read {
                self.fault.get_or_insert(error);
                round = None;
            }
        }
        if let Some(staged) = round.filter(|_| in_place.is_none())
            && let Err(error) = stage.visit(columns, start, staged, self.direction, visit)
        {
            (self.fault, round) = (Some(error), None);
        }
        if self.direction == Direction::Read || round.is_none() && together.is_none() {
            return;
        }
        for column in columns {
            // SAFETY: the place holds the column's values for the round.
            if let Err(error) = unsafe { column.write(round, place(column), together) } {
                self.failure.get_or_insert(error);
            } else if let Some(round) = round {
                self.handle.disk().wrote(column.span_of(round), round.count * column.size());
            }
        }
    }
}

impl Stage {
    fn new(table: &Table, capacity: Option<usize>, writes: bool) -> Result<Self> {
        let Some(capacity) = capacity else { return Ok(Self::default()) };
        let row_size = table.format().size;
        // The stored type may have gaps, which no plan fills.
        let allocate = if writes { Buffer::zeroed } else { Buffer::uninit };
        let mut stage =
            Self { columns: allocate(capacity, row_size)?, capacity, ..Self::default() };
        if table.columns.len() > 1 {
            let rows = (WEAVE_BYTES / row_size).max(64).min(capacity);
            stage.rows = allocate(rows, row_size)?;
            stage.copies =
                table.columns.iter().map(|column| Plan::verbatim(column.size())).collect();
        }
        Ok(stage)
    }

    /// Shows the round, whose columns lie at `start`, to `visit` as rows.
    fn visit(
        &mut self,
        columns: &[Column],
        start: *mut u8,
        round: &Round,
        direction: Direction,
        visit: Visit,
    ) -> Result<()> {
        let row_size = columns.iter().map(Column::size).sum::<usize>();
        let (rows, most) = (self.rows.as_mut_ptr(), self.rows.len() / row_size);
        let weave = |done: usize, count: usize, to_rows: bool| {
            for (column, copy) in columns.iter().zip(&self.copies) {
                // SAFETY: the rows have room for `count`, and the column for `done + count`.
                let copied = unsafe {
                    let (size, in_rows) = (column.size(), rows.add(column.offset));
                    let values = start.add(column.offset * self.capacity + done * size);
                    match to_rows {
                        true => copy.run_strided(values, size, in_rows, row_size, count),
                        false => copy.run_strided(in_rows, row_size, values, size, count),
                    }
                };
                debug_assert!(copied.is_ok());
            }
        };
        let mut done = 0;
        for span in round.spans() {
            if self.copies.is_empty() {
                visit(span.clone(), start.wrapping_add(done * row_size))?;
                done += span.len();
                continue;
            }
            for first in span.clone().step_by(most) {
                let count = most.min(span.end - first);
                if direction != Direction::Write {
                    weave(done, count, true);
                }
                visit(first..first + count, rows)?;
                if direction != Direction::Read {
                    weave(done, count, false);
                }
                done += count;
            }
        }
        Ok(())
    }
}
