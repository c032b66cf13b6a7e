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

const BUFFER_BYTES: usize = 4 << 20;

/// Buffers of earlier snapshots. The system takes longer to hand out new pages than we take to fill them.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Writes to one file, in their order.
pub(crate) struct Snapshot {
    file: Arc<File>,
    buffer_bytes: usize,
    max_buffers: usize,
    buffers: VecDeque<Buffer>,
    write_back: WriteBack,
}

struct Buffer {
    bytes: Vec<u8>,
    /// Where the bytes go, piece by piece.
    pieces: Vec<Range<u64>>,
}

impl Snapshot {
    /// It holds at most `budget` bytes. Past that, it makes the oldest writes at once.
    pub(crate) fn new(file: Arc<File>, budget: usize) -> Self {
        let buffer_bytes = budget.clamp(1, BUFFER_BYTES);
        let max_buffers = budget / buffer_bytes;
        let mut spare = lock(&SPARE);
        spare.retain(|bytes| bytes.capacity() == buffer_bytes);
        spare.truncate(max_buffers);
        let (buffers, write_back) = Default::default();
        Self { file, buffer_bytes, max_buffers, buffers, write_back }
    }

    pub(crate) fn push(&mut self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let Some(buffer) = self.buffer_with_room()? else {
                return self.file.write_all_at(bytes, offset);
            };
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(buffer.room()));
            let end = offset + piece.len() as u64;
            buffer.bytes.extend_from_slice(piece);
            match buffer.pieces.last_mut() {
                Some(last) if last.end == offset => last.end = end,
                _ => buffer.pieces.push(offset..end),
            }
            offset = end;
        }
        Ok(())
    }

    /// The ranges of the file that are yet to be written.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Range<u64>> {
        self.buffers.iter().flat_map(|buffer| &buffer.pieces)
    }

    /// Brings `bytes`, which were read from the file at `offset`, up to date.
    pub(crate) fn update(&self, offset: u64, bytes: &mut [u8]) {
        for (start, piece) in self.buffers.iter().flat_map(Buffer::writes) {
            copy_overlap(start, piece, offset, bytes);
        }
    }

    /// Makes all writes. They are then in the system's cache, and on their way to the device.
    pub(crate) fn write_out(&mut self) -> io::Result<()> {
        while let Some(bytes) = self.write_oldest()? {
            lock(&SPARE).push(bytes);
        }
        Ok(())
    }

    /// None if there is no memory for one, and nothing is held.
    fn buffer_with_room(&mut self) -> io::Result<Option<&mut Buffer>> {
        if self.buffers.back().is_none_or(|buffer| buffer.room() == 0) {
            let allocate = || {
                let mut bytes = lock(&SPARE).pop().unwrap_or_default();
                bytes.try_reserve_exact(self.buffer_bytes).ok().map(|()| bytes)
            };
            let bytes = match (self.buffers.len() < self.max_buffers).then(allocate).flatten() {
                None => self.write_oldest()?,
                bytes => bytes,
            };
            self.buffers.extend(bytes.map(|bytes| Buffer { bytes, pieces: Vec::new() }));
        }
        Ok(self.buffers.back_mut())
    }

    /// Gives the memory of the buffer that it wrote.
    fn write_oldest(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(mut buffer) = self.buffers.pop_front() else { return Ok(None) };
        for (offset, piece) in buffer.writes() {
            self.file.write_all_at(piece, offset)?;
            self.write_back.wrote(Some(span(offset, piece)), piece.len(), || Ok(&self.file));
        }
        buffer.bytes.clear();
        Ok(Some(buffer.bytes))
    }
}

impl Buffer {
    /// The list of pieces counts against the buffer's size.
    fn room(&self) -> usize {
        let used = self.bytes.len() + size_of_val(&self.pieces[1.min(self.pieces.len())..]);
        self.bytes.capacity().saturating_sub(used)
    }

    /// Each piece with its offset in the file.
    fn writes(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.pieces.iter().scan(&self.bytes[..], |rest, place| {
            Some((place.start, rest.split_off(..(place.end - place.start) as usize)?))
        })
    }
}
