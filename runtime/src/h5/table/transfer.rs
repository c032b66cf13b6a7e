//! Reading and writing rows: the size of a round, and the choice of collective or independent I/O.
//!
//! HDF5 sees only the stored type, so it converts nothing. A collective write lets MPI-IO merge small
//! pieces. But with several rounds each leaves holes between the ranks' pieces, which collective
//! buffering reads and writes back. So long runs, which need no merging, are written independently,
//! and short ones in rounds that each cover one window of the table. Ranks whose ranges of a
//! one-dimensional table alternate exchange rows to make long runs.

use std::ops::Range;

use super::calls::TableStore;
use super::stored::Table;
use crate::error::Result;
use crate::fs::generation::Freed;
use crate::h5::filters::batch_len;
use crate::h5::handle::Handle;
use crate::records::{Records, RecordsMut};
use crate::staging::{Interleaved, Rounds, Selection, Sink, Source};

/// The bytes of a round whose buffer stays in the last-level cache.
const ROUND_BYTES: usize = 1 << 20;
/// The bytes of a round that needs no buffer, or whose calls have a high cost.
const LARGE_ROUND_BYTES: usize = 4 << 20;
/// A rank with more bytes than this writes them by itself, and not in one collective call.
const COLLECTIVE_BYTES: usize = LARGE_ROUND_BYTES;
/// With several columns a round grows, so that each still moves in long pieces.
const MAX_ROUND_BYTES: usize = 16 << 20;
/// HDF5 spends some kilobytes on each chunk that one call touches.
const MAX_ROUND_CHUNKS: usize = 1024;
/// More than a few runs that are shorter than this on average need collective I/O.
const SHORT_RUN_BYTES: usize = 32 << 10;
const FEW_RUNS: usize = 4;
/// More ranges than this likely alternate with those of other ranks.
const FEW_RANGES: usize = 8;

/// Is given a selection and its rows, and writes them.
pub(crate) type WriteFn<'a> = &'a mut dyn FnMut(&Selection, &mut dyn Source) -> Result<()>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Together the ranks fill a part of the table that has no holes.
    Fill,
    Overwrite,
    /// Members that the source leaves alone keep their values.
    Update,
}

impl Table {
    /// Gives the selected rows to `sink`. It involves no other rank.
    pub(crate) fn read(&self, selection: &Selection, sink: &mut dyn Sink) -> Result<()> {
        self.check_readable()?;
        let bytes = if sink.as_rows().is_some() { LARGE_ROUND_BYTES } else { ROUND_BYTES };
        let outcome = self.rounds(selection, bytes).read(&TableStore::new(self, None), sink);
        self.check_generation(selection, outcome)
    }

    /// The `outcome` of a read, unless a writer may have given the room of its rows to other data.
    fn check_generation(&self, selection: &Selection, outcome: Result<()>) -> Result<()> {
        let Some(generation) = &self.generation else { return outcome };
        let has_last_chunk =
            |(&len, &chunk): (&usize, &usize)| selection.within(len - len % chunk..len).len() > 0;
        let filtered = self.columns.iter().filter(|column| !column.filters.is_empty());
        let mut chunks = filtered.filter_map(|it| self.shape.first().zip(it.chunk()?.first()));
        let is_exposed = outcome.is_err() || chunks.any(has_last_chunk);
        generation.check(if is_exposed { Freed::LastChunk } else { Freed::Anything }).and(outcome)
    }

    /// [`read`](Self::read) by all ranks, which lets MPI-IO merge their short runs. Collective.
    pub(crate) fn read_all(
        &self,
        handle: &Handle,
        selection: &Selection,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let ranks = handle.ranks();
        // HDF5 1.10 hangs if one of several ranks that read together meets a bad chunk.
        let is_plain = !self.is_filtered()
            && self.columns.iter().all(|column| !column.contents.schema.allocates());
        if !ranks.is_parallel() || !is_plain || self.shape.len() < 2 {
            return ranks.all_ok(self.read(selection, sink));
        }
        let rounds = self.rounds(selection, LARGE_ROUND_BYTES);
        let is_scattered = selection.runs(&self.shape, None) > 1;
        let own = [rounds.iter().count(), is_scattered.into()];
        let ((), [count, scattered]) = ranks.greatest_if_ok(self.check_readable(), own)?;
        if scattered == 0 {
            return ranks.all_ok(self.read(selection, sink));
        }
        let transfer = TableStore::new(self, None).collective(count)?;
        let outcome = rounds.read(&transfer, sink);
        let outcome = outcome.and(transfer.finish_reading());
        ranks.all_ok(self.check_generation(selection, outcome))
    }

    /// Writes new rows. The selections of all ranks make up one part of the table. If `source` fails,
    /// some rows may have been written. For a contiguous table it may be given a part of the snapshot,
    /// so it must set every byte and must not read the file. Collective.
    pub(crate) fn write(
        &self,
        handle: &Handle,
        selection: &Selection,
        source: &mut dyn Source,
    ) -> Result<()> {
        self.change(handle, selection, source, Change::Fill)
    }

    /// [`write`](Self::write) of a whole new table, of which no rank has more than `most_bytes`. That
    /// saves a reduction if it is contiguous.
    pub(super) fn write_share(
        &self,
        handle: &Handle,
        rows: Range<usize>,
        most_bytes: usize,
        source: &mut dyn Source,
    ) -> Result<()> {
        let selection = Selection::ranges([rows]);
        if self.chunk().is_some() || !handle.ranks().is_parallel() {
            return self.write(handle, &selection, source);
        }
        let is_small = most_bytes <= COLLECTIVE_BYTES && !handle.takes_snapshots();
        let collective_rounds = is_small.then_some(self.len().min(1));
        self.run(handle, &selection, source, Change::Fill, collective_rounds)
    }

    /// Lets the journal save the selected rows, and the filtered chunks that hold them. Collective.
    pub(super) fn before_overwrite(&self, handle: &Handle, selection: &Selection) -> Result<()> {
        handle.before_overwrite(|| self.read(selection, &mut |_: Range<usize>, _: Records| Ok(())))
    }

    /// Lets each rank make any number of independent writes to an unfiltered table, from any sources.
    /// Collective.
    pub(crate) fn write_each(
        &self,
        handle: &Handle,
        writes: impl FnOnce(WriteFn) -> Result<()>,
    ) -> Result<()> {
        let transfer = TableStore::new(self, Some(handle));
        let outcome = handle.fill_independently(|| {
            writes(&mut |selection, source| {
                self.rounds(selection, LARGE_ROUND_BYTES).write(&transfer, source)
            })
        });
        transfer.finish_writing(handle, outcome)
    }

    /// Chooses how the ranks write, from the shapes of their selections. Collective.
    pub(super) fn change(
        &self,
        handle: &Handle,
        selection: &Selection,
        source: &mut dyn Source,
        change: Change,
    ) -> Result<()> {
        if !handle.ranks().is_parallel() {
            return self.run(handle, selection, source, change, None);
        }
        let runs = selection.runs(&self.shape, self.chunk());
        let own_bytes = selection.len() * self.format.size;
        let bytes = own_bytes / self.columns.len();
        let is_short = runs > FEW_RUNS && bytes / runs < SHORT_RUN_BYTES;
        let ranges = selection.planes().len();
        let is_interleaved =
            self.shape.len() == 1 && ranges > FEW_RANGES && bytes / ranges < ROUND_BYTES;
        let rounds = self.rounds(selection, LARGE_ROUND_BYTES).iter().count();
        let numbers = [rounds, own_bytes, is_short.into(), is_interleaved.into()];
        let ((), [rounds, most_bytes, short, interleaved]) =
            handle.ranks().greatest_if_ok(Ok(()), numbers)?;
        let is_plain_fill = change == Change::Fill && !self.is_filtered();
        // A snapshot takes pieces of any length, as long as MPI-IO need not merge them.
        if is_plain_fill && interleaved > 0 && (short > 0 || !handle.takes_snapshots()) {
            let ranges = Vec::from_iter(selection.planes());
            if let Some(plan) = Interleaved::new(handle.ranks(), &ranges, self.format.size)? {
                return self.write_each(handle, |write| {
                    plan.gather(source, &mut |block, mut rows| {
                        write(&Selection::ranges([block]), &mut rows)
                    })
                });
            }
        } else if is_plain_fill && short > 0 && rounds > 1 {
            let windows = self.windows(rounds + rounds.div_ceil(2));
            let rounds_in =
                |window| self.rounds(&selection.within(window), LARGE_ROUND_BYTES).iter().count();
            if handle.ranks().greatest(windows.clone().map(rounds_in).max().unwrap_or(0))? == 1 {
                return self.write_windows(handle, selection, source, windows);
            }
        }
        // Parallel HDF5 writes filtered chunks only in collective calls.
        let is_small = most_bytes <= COLLECTIVE_BYTES && rounds <= 1 && !handle.takes_snapshots();
        let is_collective = self.is_filtered() || short > 0 || is_small && change == Change::Fill;
        self.run(handle, selection, source, change, is_collective.then_some(rounds))
    }

    /// Cuts the first axis into at most `count` ranges of whole chunks.
    fn windows(&self, count: usize) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        let (len, chunk) = (self.shape[0], self.chunk().map_or(1, |chunk| chunk[0]));
        let step = len.div_ceil(count).next_multiple_of(chunk);
        (0..len).step_by(step).map(move |start| start..start + step)
    }

    /// The ranks fill one window after another, each in one collective round that has no holes.
    fn write_windows(
        &self,
        handle: &Handle,
        selection: &Selection,
        source: &mut dyn Source,
        windows: impl Iterator<Item = Range<usize>>,
    ) -> Result<()> {
        let mut done = 0;
        for part in windows.map(|window| selection.within(window)) {
            let mut rest = |at: Range<usize>, rows: RecordsMut| {
                source.pack(done + at.start..done + at.end, rows)
            };
            self.run(handle, &part, &mut rest, Change::Fill, Some(1))?;
            done += part.len();
        }
        Ok(())
    }

    /// The ranks make so many `collective_rounds`, or with none write independently.
    fn run(
        &self,
        handle: &Handle,
        selection: &Selection,
        source: &mut dyn Source,
        change: Change,
        collective_rounds: Option<usize>,
    ) -> Result<()> {
        let is_large = collective_rounds.is_some() || source.as_rows().is_some();
        let mut rounds =
            self.rounds(selection, if is_large { LARGE_ROUND_BYTES } else { ROUND_BYTES });
        let mut transfer = TableStore::new(self, Some(handle));
        if let Some(count) = collective_rounds {
            transfer = transfer.collective(count)?;
        } else if let Some(chunk) = self.box_chunk().filter(|_| handle.ranks().is_parallel()) {
            // Parallel HDF5 has no chunk cache, so only a buffer of one chunk is one run in the file.
            rounds.limit = rounds.limit.min(chunk.iter().product());
        }
        let outcome = match change {
            Change::Fill if collective_rounds.is_none() && !self.is_filtered() => {
                match self.pack_snapshot(handle, selection, source) {
                    Ok(false) => handle.fill_independently(|| rounds.write(&transfer, source)),
                    packed => packed.map(drop),
                }
            }
            _ => rounds.change(&transfer, source, change == Change::Update),
        };
        transfer.finish_writing(handle, outcome)
    }

    /// Saves a background write one copy, if its rows are one run of the file. False if it cannot.
    fn pack_snapshot(
        &self,
        handle: &Handle,
        selection: &Selection,
        source: &mut dyn Source,
    ) -> Result<bool> {
        let (count, size) = (selection.len(), self.format.size);
        let whole = selection.rounds(&vec![1; self.shape.len()], count.max(1)).next();
        let span = match (&self.columns[..], whole) {
            ([column], Some(round)) if round.count == count => column.span_of(&round),
            _ => None,
        };
        let Some(span) = span.filter(|span| span.end - span.start == (count * size) as u64) else {
            return Ok(false);
        };
        let mut packed = Ok(());
        let fill = |positions, rows: &mut [u8]| {
            if packed.is_ok() {
                packed = source.pack(positions, RecordsMut::bytes(rows, size));
            }
            if packed.is_err() {
                // The buffer still holds an earlier file's bytes.
                rows.fill(0);
            }
        };
        let is_taken = handle
            .disk()
            .with_snapshot(|snapshot| snapshot.push_rows(span.start, count, size, fill));
        handle.check_writes().and(packed).map(|()| is_taken == Some(true))
    }

    /// The shape of a chunk, if that is a box of several dimensions and so not one run of the table.
    fn box_chunk(&self) -> Option<&[usize]> {
        self.chunk().filter(|_| self.shape.len() > 1)
    }

    /// Rounds of about so many `bytes` for each column.
    fn rounds<'a>(&self, selection: &'a Selection, bytes: usize) -> Rounds<'a> {
        let bytes = if self.box_chunk().is_some() { LARGE_ROUND_BYTES } else { bytes };
        let bytes = bytes * self.columns.len();
        let limit = (bytes.min(MAX_ROUND_BYTES) / self.format.size).max(1);
        let row = || vec![1; self.shape.len()];
        let Some(chunk) = self.chunk() else { return Rounds { selection, unit: row(), limit } };
        let chunk_rows: usize = chunk.iter().product();
        // A round of filtered chunks has enough of them for every thread.
        let batch = if self.is_filtered() {
            batch_len(chunk_rows.saturating_mul(self.format.size))
        } else {
            0
        };
        let limit = limit.max(batch * chunk_rows);
        let unit = if self.is_filtered() || chunk_rows <= limit { chunk.to_vec() } else { row() };
        Rounds { selection, unit, limit: limit.min(chunk_rows.saturating_mul(MAX_ROUND_CHUNKS)) }
    }
}
