//! The records of a file as the file side of the staging loop.

use super::handle::Handle;
use crate::error::Result;
use crate::records::{Loaded, Records, RecordsMut};
use crate::staging::{Round, Rounds, Selection, Store};

/// What is packed for one call of MPI-IO: still in the cache, and a whole stripe on most systems.
const ROUND_BYTES: usize = 1 << 20;

/// A file of rows of `size` bytes.
pub(super) struct Rows<'a> {
    pub(super) handle: &'a Handle,
    pub(super) size: usize,
}

impl Rows<'_> {
    /// Rows that need no buffer are read in one round.
    pub(super) fn rounds<'a>(&self, selection: &'a Selection, is_one_round: bool) -> Rounds<'a> {
        let limit = if is_one_round { usize::MAX } else { ROUND_BYTES.div_ceil(self.size) };
        Rounds { selection, unit: vec![1], limit }
    }

    pub(super) fn read_at<'a>(&self, row: usize, mut room: RecordsMut<'a>) -> Result<Loaded<'a>> {
        let (element, first) = (room.element(), room.as_mut_ptr());
        assert!(matches!(element, crate::records::Element::Bytes(_)));
        // SAFETY: the room has `byte_len` bytes, of which any values are valid. A read that succeeds
        // has filled them all.
        unsafe {
            self.handle.read(row * self.size, first, room.byte_len())?;
            Ok(Loaded::new(Records::from_raw(first, room.len(), element), None))
        }
    }

    pub(super) fn write_at(&self, row: usize, rows: Records) -> Result<()> {
        // SAFETY: the rows are `byte_len` bytes.
        unsafe { self.handle.write(row * self.size, rows.as_ptr(), rows.byte_len()) }
    }
}

impl Store for Rows<'_> {
    fn widths(&self) -> Vec<usize> {
        vec![self.size]
    }

    fn read<'a>(&'a self, _: usize, round: &Round, room: RecordsMut<'a>) -> Result<Loaded<'a>> {
        self.read_at(round.tiles[0].start[0], room)
    }

    fn write(&self, _: usize, round: &Round, values: Records) -> Result<()> {
        self.write_at(round.tiles[0].start[0], values)
    }
}
