//! A link within a node: flags in shared memory, and one copy from the neighbour's grid.
//!
//! The sender raises `offered`, the receiver copies and raises `taken`, and only then may the cells
//! change. A rank offers a piece only after taking the last, so it is never more than one ahead.
//!
//! Cells that are not read in place go through a buffer. The two ends trade buffers for each piece:
//! the one that a rank has just read is known to be free, and is in that rank's cache.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::job::{Job, Plans};
use super::link::Link;
use super::neighbours::Arrival;
use crate::comm::communicator::Comm;
use crate::comm::shared::SharedMemory;
use crate::error::Result;
use crate::geometry::{MAX_AXES, Region, Strided};

/// A segment starts with the flags of every side.
pub(super) const FIRST_BUFFER: usize = 3usize.pow(MAX_AXES as u32) * size_of::<Flags>();
/// Short lines share many of their cache lines with ghosts. Read in place, those bounce between the
/// two cores, which costs more than a second copy.
const LEAST_LINE_BYTES: usize = 1024;
/// A face across the first axis is one block of memory, and has its ghosts in another.
const LEAST_LINE_BYTES_IN_A_BLOCK: usize = 128;
/// In `taken`: this rank will read nothing more.
const LEFT: u64 = u64::MAX - 1;
/// In `taken`: it has left, and its cells may no longer be read in place.
const WITHDRAWN: u64 = u64::MAX;

/// What a rank tells the neighbour on one side. Only that rank writes it.
#[repr(C, align(128))]
struct Flags {
    /// Pieces so far. It publishes the fields after `taken`.
    offered: AtomicU64,
    taken: AtomicU64,
    /// For even and odd pieces, the shared memory that the array is in, or zero.
    array: [AtomicU64; 2],
    flow: [AtomicU8; 2],
    /// Where the buffer is in the segment.
    buffer: AtomicUsize,
    /// Keeps `reading` out of the cache line that the neighbour watches.
    _gap: [u64; 3],
    /// The last piece that this rank has begun to read in place.
    reading: AtomicU64,
}

/// One end of a link. It points into the plan's shared memory.
pub(super) struct Mailbox {
    ours: *const Flags,
    theirs: *const Flags,
    buffer: *mut u8,
    their_segment: *mut u8,
    /// The neighbour's place on the node.
    index: usize,
    /// Whether cells in shared memory are better read where they are.
    suits_in_place: bool,
    offered: u64,
    /// Whether the last piece was offered in place, and has not been settled.
    lent: bool,
}

/// The bytes that a rank needs for buffers of these sizes.
pub(super) fn segment_len(buffers: impl Iterator<Item = usize>) -> usize {
    FIRST_BUFFER + buffers.map(aligned).sum::<usize>()
}

fn aligned(len: usize) -> usize {
    len.next_multiple_of(align_of::<Flags>())
}

impl Mailbox {
    /// Takes a buffer of `room` bytes at `next` in our segment, and moves `next` past it.
    ///
    /// # Safety
    ///
    /// `boxes` must be new, have that room, and outlive the result.
    pub(super) unsafe fn new(
        boxes: &SharedMemory,
        index: usize,
        link: &Link,
        plans: &Plans,
        next: &mut usize,
        room: usize,
    ) -> Self {
        let (segment, their_segment) = (boxes.own_segment(), boxes.segment(index));
        let line = link.ours.owned.shape.last().unwrap_or(&0) * plans.direct.source_size();
        let is_block = link.crossed_axes().eq([0]);
        let mailbox = Self {
            ours: segment.cast::<Flags>().wrapping_add(link.ours.number),
            theirs: their_segment.cast::<Flags>().wrapping_add(link.theirs.number),
            buffer: segment.wrapping_add(*next),
            their_segment,
            index,
            suits_in_place: line
                >= if is_block { LEAST_LINE_BYTES_IN_A_BLOCK } else { LEAST_LINE_BYTES },
            offered: 0,
            lent: false,
        };
        mailbox.ours().buffer.store(*next, Relaxed);
        *next += aligned(room);
        mailbox
    }

    /// # Safety
    ///
    /// The last piece must have been taken, and this one must fit in the buffer. If it is in
    /// shared memory, it must not change before [`settle`](Self::settle) succeeds, or
    /// [`withdraw`](Self::withdraw) returns.
    pub(super) unsafe fn offer(
        &mut self,
        job: &Job<'_>,
        link: &Link,
        piece: &Region,
    ) -> Result<()> {
        self.offered += 1;
        self.lent = self.in_place(job).is_some();
        if !self.lent {
            // SAFETY: the neighbour last wrote this buffer, if anyone did, and we have read it.
            unsafe { job.pack(&link.ours, piece, self.buffer(self.offered)) }?;
        }
        let parity = (self.offered % 2) as usize;
        self.ours().array[parity].store(array_id(job), Relaxed);
        self.ours().flow[parity].store(job.flow as u8, Relaxed);
        self.ours().offered.store(self.offered, Release);
        Ok(())
    }

    /// # Safety
    ///
    /// Our own piece must have been offered, for this job.
    pub(super) unsafe fn take(
        &mut self,
        comm: &Comm,
        job: &Job<'_>,
        link: &Link,
        piece: &Region,
    ) -> Result<Arrival> {
        let (theirs, parity) = (self.theirs(), (self.offered % 2) as usize);
        let has_come = || theirs.offered.load(Acquire) >= self.offered;
        comm.wait_in_step(|| has_come() || theirs.taken.load(Acquire) >= LEFT)?;
        let arrival = match () {
            () if !has_come() => Arrival::Left,
            () if theirs.flow[parity].load(Relaxed) != job.flow as u8 => Arrival::OtherCall,
            () if theirs.array[parity].load(Relaxed) != array_id(job) => Arrival::OtherArray,
            () if self.lent && !self.may_read() => Arrival::Left,
            () => Arrival::Delivered,
        };
        if arrival == Arrival::Delivered {
            // SAFETY: the neighbour offers this piece of the same array, in the same way, and
            // keeps it as it is until we have taken it. Our mappings keep the memory in place.
            unsafe {
                if let Some(memory) = self.in_place(job) {
                    let size = job.plans.direct.source_size();
                    let cells =
                        Strided::packed(memory.segment(self.index), link.theirs.extent, size);
                    job.copy((cells, &link.theirs), &link.ours, piece)
                } else {
                    job.unpack(self.buffer(self.offered + 1), &link.ours, piece)
                }
            }?;
        }
        self.ours().taken.store(self.offered, Release);
        Ok(arrival)
    }

    /// Waits until the neighbour no longer reads our array. It may still read the buffer.
    pub(super) fn settle(&mut self, comm: &Comm) -> Result<()> {
        let is_taken = || self.theirs().taken.load(Acquire) >= self.offered;
        comm.wait_in_step(|| !self.lent || is_taken())?;
        self.lent = false;
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.ours().taken.fetch_max(LEFT, Release);
    }

    /// Takes back cells that were offered in place. It waits only for a copy that has begun.
    pub(super) fn withdraw(&mut self) {
        self.ours().taken.store(WITHDRAWN, SeqCst);
        let theirs = self.theirs();
        while theirs.reading.load(SeqCst) > theirs.taken.load(Acquire) {
            std::thread::yield_now();
        }
    }

    /// This and [`withdraw`](Self::withdraw) each store a flag and then load the other's, in one
    /// total order, so at least one of them sees the other.
    fn may_read(&self) -> bool {
        self.ours().reading.store(self.offered, SeqCst);
        self.theirs().taken.load(SeqCst) != WITHDRAWN
    }

    /// Where we put a piece. We first use theirs once their first piece has told us where it is.
    fn buffer(&self, piece: u64) -> *mut u8 {
        match piece % 2 {
            1 => self.buffer,
            _ => self.their_segment.wrapping_add(self.theirs().buffer.load(Relaxed)),
        }
    }

    fn in_place<'a>(&self, job: &Job<'a>) -> Option<&'a SharedMemory> {
        job.shared.filter(|_| self.suits_in_place)
    }

    fn ours(&self) -> &Flags {
        // SAFETY: the memory outlives us, started as zeros, and is used only as these atomics.
        unsafe { &*self.ours }
    }

    fn theirs(&self) -> &Flags {
        // SAFETY: as above.
        unsafe { &*self.theirs }
    }
}

fn array_id(job: &Job<'_>) -> u64 {
    job.shared.map_or(0, |memory| memory.id() | 1)
}
