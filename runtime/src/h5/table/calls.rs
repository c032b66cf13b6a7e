//! Making the HDF5 calls of each round, and as many collective ones on every rank.

use std::cell::{Cell, RefCell};

use super::stored::Table;
use crate::error::{Error, Result};
use crate::h5::filters::{Workers, Writer};
use crate::h5::handle::Handle;
use crate::h5::sys::collective::Collective;
use crate::records::{Element, Loaded, Records, RecordsMut};
use crate::staging::{Round, Store};

/// A table as the file side of the staging loop.
pub(super) struct TableStore<'a> {
    table: &'a Table,
    /// Present if the transfer writes. The reads of an update are then independent.
    writer: Option<&'a Handle>,
    collective: Option<Collective>,
    /// The collective calls that this rank has yet to make. If it runs out of rows or meets an
    /// error, it makes the rest with no rows.
    calls_left: Cell<usize>,
    /// The first write that HDF5 failed on this rank.
    failure: Cell<Option<Error>>,
    workers: RefCell<Workers>,
}

impl<'a> TableStore<'a> {
    pub(super) fn new(table: &'a Table, writer: Option<&'a Handle>) -> Self {
        Self {
            table,
            writer,
            collective: None,
            calls_left: 0.into(),
            failure: None.into(),
            workers: RefCell::default(),
        }
    }

    /// Makes the calls of so many `rounds` collective.
    pub(super) fn collective(self, rounds: usize) -> Result<Self> {
        let calls_left = (rounds * self.table.columns.len()).into();
        Ok(Self { collective: Some(Collective::new()?), calls_left, ..self })
    }

    /// The column of the next collective call, unless all have been made.
    fn next_column(&self) -> Option<usize> {
        let columns = self.table.columns.len();
        Some(columns - 1 - self.calls_left.get().checked_sub(1)? % columns)
    }

    fn count_call(&self) -> Option<&Collective> {
        self.calls_left.set(self.calls_left.get().saturating_sub(1));
        self.collective.as_ref()
    }

    pub(super) fn finish_reading(&self) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(column) = self.next_column() {
            let room = RecordsMut::bytes(&mut [], 1);
            outcome = outcome
                .and(self.table.columns[column].read(None, room, self.count_call()).map(drop));
        }
        outcome
    }

    /// Agrees on `outcome`. A failure of HDF5 also stops all later writes to the file.
    pub(super) fn finish_writing(&self, handle: &Handle, mut outcome: Result<()>) -> Result<()> {
        while let Some(column) = self.next_column() {
            outcome = outcome.and(self.write_column(handle, column, None, Records::bytes(&[], 1)));
        }
        let failure = self.failure.take();
        if handle.ranks().greatest((failure.is_some() || outcome.is_err()).into())? == 0 {
            return Ok(());
        }
        handle.changed(failure.map_or(Ok(()), Err))?;
        handle.ranks().all_ok(outcome)
    }

    fn write_column(
        &self,
        handle: &Handle,
        index: usize,
        round: Option<&Round>,
        values: Records,
    ) -> Result<()> {
        if index == 0 && self.table.is_filtered() {
            // This fails on all ranks at once, so none makes another call.
            self.reserve_chunks(handle, round).inspect_err(|_| self.calls_left.set(0))?;
        }
        let column = &self.table.columns[index];
        let collective = self.count_call();
        let filtered = column.filtered.as_ref();
        let written = match filtered.filter(|it| it.can_write() && column.lies_in(handle.raw())) {
            Some(filtered) => {
                let mut queue = handle.chunk_queue().filter(|_| self.table.is_new);
                let writer = Writer {
                    ranks: handle.ranks(),
                    driver: handle.driver(),
                    workers: &mut self.workers.borrow_mut(),
                    queue: queue.as_deref_mut(),
                };
                let tiles = round.map_or(&[][..], |round| &round.tiles);
                filtered.write(&column.dataset, tiles, values.as_bytes(), writer)
            }
            None => column.write(round, values, collective),
        };
        handle.check_writes().and(written).inspect_err(|error| {
            self.failure.set(self.failure.take().or(Some(error.clone())));
        })?;
        if let Some(round) = round {
            handle.disk().wrote(column.span_of(round), values.byte_len());
        }
        Ok(())
    }

    /// Filtered chunks get their storage as they are written, at worst as much as they hold.
    fn reserve_chunks(&self, handle: &Handle, round: Option<&Round>) -> Result<()> {
        // No rank may start another round if HDF5 has failed on one.
        handle.changed(self.failure.take().map_or(Ok(()), Err))?;
        let chunk = self.table.chunk().unwrap_or_default();
        let touched = round.iter().flat_map(|round| &round.tiles).map(|tile| {
            let along = |axis: usize| {
                (tile.start[axis] % chunk[axis] + tile.shape[axis]).div_ceil(chunk[axis])
            };
            (0..chunk.len()).map(along).product::<usize>()
        });
        let chunks = handle.ranks().sums([touched.sum::<usize>() as u64])?[0] as usize;
        let bytes = chunks * chunk.iter().product::<usize>() * self.table.format.size;
        handle.reserve(bytes + bytes / 256, chunks * self.table.columns.len())
    }
}

impl Store for TableStore<'_> {
    fn elements(&self) -> Vec<Element> {
        self.table.columns.iter().map(|column| Element::stored(&column.contents.format)).collect()
    }

    fn read<'a>(
        &'a self,
        column: usize,
        round: &Round,
        room: RecordsMut<'a>,
    ) -> Result<Loaded<'a>> {
        let collective = if self.writer.is_none() { self.count_call() } else { None };
        let column = &self.table.columns[column];
        let Some(filtered) = &column.filtered else {
            return column.read(Some(round), room, collective);
        };
        let (size, bytes) = (room.element().size(), room.into_bytes());
        filtered.read(&column.dataset, &round.tiles, bytes, &mut self.workers.borrow_mut())?;
        Ok(Loaded::new(Records::bytes(bytes, size), None))
    }

    fn write(&self, column: usize, round: &Round, values: Records) -> Result<()> {
        self.write_column(self.writer.expect("a transfer that writes"), column, Some(round), values)
    }
}
