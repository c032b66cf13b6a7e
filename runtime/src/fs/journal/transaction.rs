//! The changes to a file since its last commit.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::undo_log::{UndoLog, recover};
use crate::fs::generation::{self, Freed};
use crate::fs::ranges::{PendingWrites, RangeSet, span};
use crate::fs::system;

/// Overwrites wait in memory up to this size, so that one sync of the log serves them all.
const MAX_PENDING_BYTES: usize = if cfg!(test) { 4 << 10 } else { 16 << 20 };
/// The least that the contents can grow before a log in their way must be moved.
const MIN_HOLE_BYTES: u64 = if cfg!(test) { 1 << 10 } else { 8 << 20 };

/// The only writer of a file. After an error, all that is left to do is to roll back.
pub(crate) struct Journal {
    file: Arc<File>,
    /// Where the header is that readers start from.
    header: u64,
    committed_len: u64,
    /// Where the contents end, or may soon.
    end: u64,
    /// Storage has been set aside up to here.
    reserved: u64,
    /// What may be overwritten at once: it is in the log, or held nothing at the last commit.
    unprotected: RangeSet,
    pending: PendingWrites,
    log: Option<UndoLog>,
    /// What readers have yet to be told of.
    freed: BTreeSet<Freed>,
}

impl Journal {
    /// Protects the first `committed_len` bytes of a file that has been recovered.
    pub(crate) fn new(file: Arc<File>, header: u64, committed_len: u64) -> Self {
        Self {
            file,
            header,
            committed_len,
            end: committed_len,
            reserved: committed_len,
            unprotected: std::iter::once(committed_len..u64::MAX).collect(),
            pending: PendingWrites::default(),
            log: None,
            freed: BTreeSet::new(),
        }
    }

    /// Must come before committed room is freed, which other data may then take.
    pub(crate) fn announce(&mut self, freed: Freed) -> io::Result<()> {
        self.freed.insert(freed);
        self.tell_readers()
    }

    /// Until there is a log, no committed byte is overwritten, and new readers still get the old state.
    fn tell_readers(&mut self) -> io::Result<()> {
        while self.log.is_some()
            && let Some(freed) = self.freed.pop_first()
        {
            generation::advance(&self.file, freed)?;
        }
        Ok(())
    }

    /// Writes within the contents. Until the commit, a read needs [`update`](Self::update).
    pub(crate) fn write(&mut self, mut offset: u64, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(MAX_PENDING_BYTES / 4) {
            let range = span(offset, piece);
            if self.pending.overlaps(&range) || !self.unprotected.gaps(range.clone()).is_empty() {
                self.pending.insert(offset, piece);
            } else {
                self.file.write_all_at(piece, offset)?;
            }
            if self.pending.bytes() >= MAX_PENDING_BYTES {
                self.write_pending(self.place_for_growth())?;
            }
            offset = range.end;
        }
        Ok(())
    }

    /// Brings `bytes`, which were read from the file at `offset`, up to date.
    pub(crate) fn update(&self, offset: u64, bytes: &mut [u8]) {
        self.pending.apply_to(offset, bytes);
    }

    /// Sets storage aside for `len` bytes and the log of the next commit, where the file system can.
    pub(crate) fn reserve(&mut self, len: u64) -> io::Result<()> {
        let end = len.saturating_add(self.pending.bytes() as u64);
        if end > self.reserved {
            system::allocate(&self.file, self.reserved, end - self.reserved)?;
            self.reserved = end;
        }
        Ok(())
    }

    /// Lets other processes overwrite `ranges` directly.
    pub(crate) fn save(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<()> {
        self.save_past(self.place_for_growth(), ranges)
    }

    /// Must be called before the contents grow to `end`.
    pub(crate) fn make_room(&mut self, end: u64) -> io::Result<()> {
        self.end = self.end.max(end);
        let place = self.place_for_growth();
        match &mut self.log {
            Some(log) if log.entries().start < end => log.move_past(&self.file, place),
            _ => Ok(()),
        }
    }

    /// [`make_room`](Self::make_room) when it is too late, because other processes may already be
    /// writing there. A log in their way is given up, since moving it could damage their data.
    pub(crate) fn concede_room(&mut self, end: u64) {
        self.end = self.end.max(end);
        self.log.take_if(|log| log.entries().start < end);
    }

    /// Puts all changes in storage, as a file of `len` bytes in which `unused` holds nothing.
    pub(crate) fn commit(&mut self, len: u64, unused: &[Range<u64>]) -> io::Result<()> {
        self.write_pending(len)?;
        if self.log.is_some() {
            self.file.sync_data()?;
        }
        // Even a cut at the file's end is slow: ext4 writes the last block again.
        if self.reserved > 0 || self.file.metadata()?.len() != len {
            self.file.set_len(len)?;
        }
        (self.log, self.committed_len, self.end, self.reserved) = (None, len, len, len);
        self.freed.clear();
        self.unprotected = unused.iter().cloned().chain(std::iter::once(len..u64::MAX)).collect();
        self.file.sync_data()
    }

    /// Takes the file back to its last commit.
    pub(crate) fn roll_back(self) -> io::Result<()> {
        if recover(&self.file)? { Ok(()) } else { self.file.set_len(self.committed_len) }
    }

    /// The hole doubles with the growth and the log, so moving the log takes linear time in all.
    fn place_for_growth(&self) -> u64 {
        let logged = self.log.as_ref().map_or(0, |log| log.entries().end - log.entries().start);
        self.end + MIN_HOLE_BYTES.max(self.end - self.committed_len).max(logged)
    }

    /// A new log begins past `place`.
    fn save_past(
        &mut self,
        place: u64,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) -> io::Result<()> {
        let mut unsaved = Vec::new();
        for range in ranges {
            unsaved.extend(self.unprotected.gaps(range.clone()));
            self.unprotected.insert(range);
        }
        if unsaved.is_empty() {
            return Ok(());
        }
        let log = match &mut self.log {
            Some(log) => log,
            none => none.insert(UndoLog::new(&self.file, self.committed_len, place)?),
        };
        log.append(&self.file, &unsaved)?;
        self.tell_readers()
    }

    fn write_pending(&mut self, place: u64) -> io::Result<()> {
        let mut pieces = std::mem::take(&mut self.pending).into_pieces();
        // HDF5 writes its superblock at every flush, and a flush with no change should be cheap.
        if let Some(new) = pieces.get(&self.header) {
            let mut old = vec![0; new.len()];
            if self.file.read_exact_at(&mut old, self.header).is_ok() && old == *new {
                pieces.remove(&self.header);
            }
        }
        self.save_past(place, pieces.iter().map(|(&offset, piece)| span(offset, piece)))?;
        // For readers that know no journal: first the header, which gives the file's length, and
        // then from the end, since what is pointed to mostly lies behind what points to it.
        let header = pieces.remove_entry(&self.header);
        (header.into_iter().chain(pieces.into_iter().rev()))
            .try_for_each(|(offset, piece)| self.file.write_all_at(&piece, offset))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn contents(file: &File, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len.max(file.metadata().unwrap().len() as usize)];
        let _ = file.read_at(&mut bytes, 0).unwrap();
        bytes
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn reads_see_every_write_and_recovery_gives_the_last_commit(
            steps in prop::collection::vec((0..12, 0..1000_usize, 1..3000_usize), 40),
        ) {
            let (file, copy) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
            let mut journal = Journal::new(file.try_clone().unwrap().into(), 0, 0);
            let (mut model, mut committed) = (Vec::new(), Vec::new());
            for (step, (kind, permille, len)) in steps.into_iter().enumerate() {
                let offset = model.len() * permille / 1000;
                match kind {
                    0 | 1 => {
                        model.truncate(if kind == 0 { offset } else { usize::MAX });
                        journal.commit(model.len() as u64, &[]).unwrap();
                        committed = model.clone();
                        prop_assert_eq!(&contents(&file, 0), &committed);
                    }
                    2 => {
                        model.resize(model.len() + len, 0);
                        journal.make_room(model.len() as u64).unwrap();
                    }
                    _ => {
                        let bytes = Vec::from_iter((0..len).map(|at| (at * 7 + step) as u8));
                        model.resize(model.len().max(offset + len), 0);
                        model[offset..][..len].copy_from_slice(&bytes);
                        journal.make_room(model.len() as u64).unwrap();
                        journal.write(offset as u64, &bytes).unwrap();
                    }
                }
                let mut seen = contents(&file, model.len());
                copy.set_len(0).and_then(|()| copy.write_all_at(&seen, 0)).unwrap();
                journal.update(0, &mut seen);
                prop_assert_eq!(&seen[..model.len()], &model);
                recover(&copy).unwrap();
                prop_assert_eq!(&contents(&copy, 0)[..committed.len()], &committed);
            }
        }
    }
}
