//! A link within a node, through shared memory.
//!
//! In each round both ranks send a piece, which may be empty, and then receive the other's. So
//! neither is ever more than one piece ahead, and two buffers are enough. The ranks trade them each
//! round: the one that a rank has just read is known to be free, and is in that rank's cache.
//!
//! Long lines of a grid in shared memory need no buffer. The sender lends its array, the receiver
//! copies straight from it, and the sender waits for that before it returns.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytemuck::Zeroable;
use mpi::Rank;

use crate::comm::communicator::Comm;
use crate::comm::counter::Counter;
use crate::comm::shared::SharedSignals;

/// What a rank tells one other rank of its node. A segment has one for each, and then the buffers.
#[derive(Zeroable)]
#[repr(C, align(128))]
pub(super) struct Signals {
    /// Counts the pieces sent. Its release store makes `headers` and `buffer` visible.
    sent: Counter,
    /// The last lent piece that this rank has finished reading.
    received: Counter,
    /// For even and odd pieces.
    headers: [[AtomicU64; 2]; 2],
    /// Where the rank's buffer is among its bytes.
    buffer: AtomicUsize,
}

pub(super) type Memory = SharedSignals<Signals>;

/// One end of a link.
pub(super) struct SharedRoute {
    memory: Arc<Memory>,
    rank: Rank,
    /// The peer's index on the node.
    pub(super) index: usize,
    /// Of each of the two buffers.
    buffer_len: usize,
    /// Pieces so far, over all the links that the two ranks have had.
    count: u64,
    /// Whether the last piece went through our own buffer.
    used_own_buffer: bool,
    /// The last piece of this exchange that was lent.
    lent: Option<u64>,
}

impl SharedRoute {
    /// Takes a buffer among our bytes, which must hold any piece in either direction.
    pub(super) fn new(
        memory: &Arc<Memory>,
        rank: Rank,
        index: usize,
        buffer: Range<usize>,
    ) -> Self {
        let ours = &memory.of(memory.own_index())[index];
        ours.buffer.store(buffer.start, Relaxed);
        Self {
            memory: Arc::clone(memory),
            rank,
            index,
            buffer_len: buffer.len(),
            count: ours.sent.get(),
            used_own_buffer: false,
            lent: None,
        }
    }

    /// The buffer for the next piece. The peer's last must have been received.
    pub(super) fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        assert!(self.signals()[1].sent.get() >= self.count);
        // SAFETY: the buffer is new, or has the peer's last piece, which it has sent. It comes back
        // to that buffer only once our next piece is published.
        unsafe { &mut *(self.other_buffer() as *mut [MaybeUninit<u8>]) }
    }

    /// Publishes the piece in the [`room`](Self::room).
    pub(super) fn send(&mut self, header: [u64; 2], has_lent: bool) {
        self.count += 1;
        self.used_own_buffer ^= true;
        self.lent = has_lent.then_some(self.count).or(self.lent);
        let [ours, _] = self.signals();
        let numbers = &ours.headers[self.count as usize % 2];
        numbers.iter().zip(header).for_each(|(to, number)| to.store(number, Relaxed));
        ours.sent.publish(self.count);
    }

    /// Waits for the peer's header and piece, unless it has closed its end. This round's must have
    /// been sent, and the piece stays in place until the next is.
    pub(super) fn receive(&self, comm: &Comm) -> Option<([u64; 2], *const [u8])> {
        let [_, theirs] = self.signals();
        theirs.sent.wait(self.count, comm, self.rank)?;
        let numbers = theirs.headers[self.count as usize % 2].each_ref();
        Some((numbers.map(|number| number.load(Relaxed)), self.other_buffer()))
    }

    /// Tells the peer that this rank has read what it lent in this round.
    pub(super) fn give_back(&self) {
        self.signals()[0].received.publish(self.count);
    }

    /// Waits until the peer no longer reads our array.
    pub(super) fn take_back(&mut self, comm: &Comm) {
        if let Some(count) = self.lent.take() {
            self.signals()[1].received.wait(count, comm, self.rank);
        }
    }

    /// Tells the peer that this rank will send and read nothing more.
    pub(super) fn close(&self) {
        let [ours, _] = self.signals();
        ours.sent.close();
        ours.received.close();
    }

    /// The buffer that our last piece did not use: the one that the peer has written, and that we
    /// write next. The peer's first piece publishes the place of its own.
    #[inline]
    fn other_buffer(&self) -> *mut [u8] {
        let (memory, is_theirs) = (&*self.memory, self.used_own_buffer);
        let bytes = memory.bytes(if is_theirs { self.index } else { memory.own_index() });
        let offset = self.signals()[usize::from(is_theirs)].buffer.load(Relaxed);
        assert!(offset + self.buffer_len <= bytes.len());
        std::ptr::slice_from_raw_parts_mut(bytes.cast::<u8>().wrapping_add(offset), self.buffer_len)
    }

    /// Ours for the peer, and the peer's for us.
    #[inline]
    fn signals(&self) -> [&Signals; 2] {
        let own = self.memory.own_index();
        [&self.memory.of(own)[self.index], &self.memory.of(self.index)[own]]
    }
}
