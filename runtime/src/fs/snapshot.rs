//! Writes that are kept in memory, so that another thread can make them later.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use super::ranges::{copy_overlap, span};
use super::write_back::WriteBack;
use crate::sync::lock;

/// Two of the largest default chunks fit, with the room that their filters may need.
const BUFFER_BYTES: usize = 9 << 20;
/// Direct I/O moves whole pages, of the largest size in use, so that it shares none with the cache.
const PAGE: usize = 64 << 10;
/// Direct I/O waits for the device, which pays only for a long piece.
const MIN_DIRECT_BYTES: usize = 512 << 10;

/// Buffers of earlier snapshots. The system takes longer to hand out pages than we take to fill them.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Writes to one file, in their order.
pub(crate) struct Snapshot {
    file: Arc<File>,
    buffer_bytes: usize,
    /// Less those that are lent.
    max_buffers: usize,
    buffers: VecDeque<WriteBatch>,
    write_back: WriteBack,
}

/// Some writes, with their bytes.
pub(crate) struct WriteBatch {
    bytes: Vec<u8>,
    used: usize,
    /// Where each piece starts in `bytes`, and where it goes.
    pieces: Vec<(usize, Range<u64>)>,
}

impl Snapshot {
    /// It holds at most `budget` bytes. Past that, it makes the oldest writes at once.
    pub(crate) fn new(file: Arc<File>, budget: usize) -> Self {
        let max_buffers = budget.div_ceil(BUFFER_BYTES);
        let buffer_bytes = budget / max_buffers.max(1);
        let mut spare = lock(&SPARE);
        spare.retain(|bytes| bytes.len() == buffer_bytes);
        spare.truncate(max_buffers);
        let (buffers, write_back) = Default::default();
        Self { file, buffer_bytes, max_buffers, buffers, write_back }
    }

    pub(crate) fn push(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let copy = |part: Range<usize>, room: &mut [u8]| room.copy_from_slice(&bytes[part]);
        let is_held = self.push_rows(offset, bytes.len(), 1, copy)?;
        if is_held { Ok(()) } else { self.file.write_all_at(bytes, offset) }
    }

    /// Adds a write at `offset` of `count` rows of `size` bytes. `fill` is given the positions of some
    /// rows at a time, and must set all their bytes. False if memory does not allow for one row, and
    /// then no other write is held either.
    pub(crate) fn push_rows(
        &mut self,
        offset: u64,
        count: usize,
        size: usize,
        mut fill: impl FnMut(Range<usize>, &mut [u8]),
    ) -> io::Result<bool> {
        if size > self.buffer_bytes {
            return self.write_out(None).map(|()| false);
        }
        let mut done = 0;
        while done < count {
            if let Some(buffer) = self.buffers.back_mut().filter(|buffer| buffer.room() >= size) {
                let rows = buffer.add_rows(offset + (done * size) as u64, count - done, size);
                let positions = done..done + rows.len() / size;
                done = positions.end;
                fill(positions, rows);
            } else {
                let Some(bytes) = self.free_buffer()? else { return Ok(false) };
                self.buffers.push_back(WriteBatch::filled(bytes, Vec::new()));
            }
        }
        Ok(true)
    }

    /// A buffer that counts against the budget until it comes back through [`adopt`](Self::adopt).
    pub(crate) fn lend(&mut self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.free_buffer()?.inspect(|_| self.max_buffers -= 1))
    }

    /// Takes back a buffer that was lent, with the writes that it now holds.
    pub(crate) fn adopt(&mut self, buffer: WriteBatch) {
        self.max_buffers += 1;
        self.buffers.push_back(buffer);
    }

    /// Another buffer if the budget allows, and otherwise the oldest, once it is written.
    fn free_buffer(&mut self) -> io::Result<Option<Vec<u8>>> {
        let allocate = || {
            let spare = lock(&SPARE).pop().filter(|bytes| bytes.len() == self.buffer_bytes);
            spare.or_else(|| bytemuck::try_zeroed_vec(self.buffer_bytes).ok())
        };
        match (self.buffers.len() < self.max_buffers).then(allocate).flatten() {
            None => self.write_oldest(&mut None),
            bytes => Ok(bytes),
        }
    }

    /// The ranges of the file that are yet to be written.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Range<u64>> {
        self.buffers.iter().flat_map(|buffer| &buffer.pieces).map(|(_, place)| place)
    }

    /// Brings `bytes`, which were read from the file at `offset`, up to date.
    pub(crate) fn update(&self, offset: u64, bytes: &mut [u8]) {
        for (start, piece) in self.buffers.iter().flat_map(WriteBatch::writes) {
            copy_overlap(start, piece, offset, bytes);
        }
    }

    /// Makes all writes. Long ones use `direct`, the file as opened with `O_DIRECT`: a copy into the
    /// system's cache would take its time from the program, whose ranks keep every core busy.
    pub(crate) fn write_out(&mut self, mut direct: Option<&File>) -> io::Result<()> {
        while let Some(bytes) = self.write_oldest(&mut direct)? {
            lock(&SPARE).push(bytes);
        }
        Ok(())
    }

    /// Gives the memory of the buffer that it wrote.
    fn write_oldest(&mut self, direct: &mut Option<&File>) -> io::Result<Option<Vec<u8>>> {
        let Some(buffer) = self.buffers.pop_front() else { return Ok(None) };
        for (offset, piece) in buffer.writes() {
            let head = (offset.wrapping_neg() % PAGE as u64) as usize;
            let pages = piece.get(head..).map_or(&[][..], |rest| &rest[..rest.len() / PAGE * PAGE]);
            let suits =
                pages.len() >= MIN_DIRECT_BYTES && pages.as_ptr().addr().is_multiple_of(PAGE);
            if let Some(file) = direct.filter(|_| suits) {
                if file.write_all_at(pages, offset + head as u64).is_ok() {
                    let tail = head + pages.len();
                    self.file.write_all_at(&piece[..head], offset)?;
                    self.file.write_all_at(&piece[tail..], offset + tail as u64)?;
                    continue;
                }
                // The file system may not like it. A real failure comes again.
                *direct = None;
            }
            self.file.write_all_at(piece, offset)?;
            self.write_back.wrote(&self.file, Some(span(offset, piece)), piece.len());
        }
        Ok(Some(buffer.bytes))
    }
}

impl WriteBatch {
    /// Each of the `pieces` is where it starts in `bytes`, and where it goes.
    pub(crate) fn filled(bytes: Vec<u8>, pieces: Vec<(usize, Range<u64>)>) -> Self {
        let used = pieces.last().map_or(0, |(at, place)| at + (place.end - place.start) as usize);
        Self { bytes, used, pieces }
    }

    /// The list of pieces counts against the buffer's size.
    fn room(&self) -> usize {
        self.bytes.len().saturating_sub(self.used + size_of_val(&self.pieces[..]))
    }

    /// Takes as many of the rows as fit, which must be at least one.
    fn add_rows(&mut self, offset: u64, count: usize, size: usize) -> &mut [u8] {
        let mut room = self.room();
        if self.pieces.last().is_none_or(|(_, last)| last.end != offset) {
            // For direct I/O, the pages of the file must be pages in memory.
            let padding =
                (offset as usize).wrapping_sub(self.bytes[self.used..].as_ptr().addr()) % PAGE;
            if (self.pieces.is_empty() || count * size >= MIN_DIRECT_BYTES)
                && padding < (room - size) / 4
            {
                (self.used, room) = (self.used + padding, room - padding);
            }
            self.pieces.push((self.used, offset..offset));
        }
        let (start, len) = (self.used, count.min(room / size) * size);
        self.used += len;
        self.pieces.last_mut().expect("the piece that goes on").1.end += len as u64;
        &mut self.bytes[start..self.used]
    }

    /// Each piece with its offset in the file.
    fn writes(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let pieces = self.pieces.iter();
        pieces.map(|(at, place)| {
            (place.start, &self.bytes[*at..][..(place.end - place.start) as usize])
        })
    }
}
