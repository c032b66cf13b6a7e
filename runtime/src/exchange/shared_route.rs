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

use super::arrays::Source;
use super::link::Selection;
use super::piece::{Call, CutLink, Failure, Piece};
use crate::comm::communicator::Comm;
use crate::comm::counter::Counter;
use crate::comm::shared::SharedSignals;
use crate::error::Result;
use crate::geometry::{Axes, Strided};
use crate::records::{Cells, Element};

/// The lowest bit of [`Signals::array`].
const IS_LENT: u64 = 1;

/// What a rank tells one other rank of its node. A segment has one for each, and then the buffers.
#[derive(Zeroable)]
#[repr(C, align(128))]
pub(super) struct Signals {
    /// Counts the pieces sent. Its release store makes `call`, `array` and `buffer` visible.
    sent: Counter,
    /// The last lent piece that this rank has finished reading.
    received: Counter,
    /// For even and odd pieces: the call's signature, and the id of the array's memory or zero.
    call: [AtomicU64; 2],
    array: [AtomicU64; 2],
    /// Where the rank's buffer is among its bytes.
    buffer: AtomicUsize,
}

pub(super) type Memory = SharedSignals<Signals>;

/// One end of a link.
pub(super) struct SharedRoute {
    memory: Arc<Memory>,
    rank: Rank,
    /// The peer's index on the node.
    index: usize,
    peer_shape: Axes,
    /// Of each of the two buffers.
    buffer_len: usize,
    /// Pieces so far, over all the links that the two ranks have had.
    count: u64,
    /// Whether the last piece went through our own buffer.
    used_own_buffer: bool,
    /// The last piece of this exchange that was lent.
    lent: Option<u64>,
}

/// The peer's array, of which the boxes in one piece may be read. Dropping it gives them back.
pub(super) struct Loan<'a> {
    array: Strided,
    record: Element,
    route: &'a SharedRoute,
}

impl SharedRoute {
    /// Takes a buffer among our bytes, which must hold any piece in either direction.
    pub(super) fn new(
        memory: &Arc<Memory>,
        index: usize,
        link: &CutLink,
        buffer: Range<usize>,
    ) -> Self {
        let ours = &memory.of(memory.own_index())[index];
        ours.buffer.store(buffer.start, Relaxed);
        Self {
            memory: Arc::clone(memory),
            rank: link.rank,
            index,
            peer_shape: link.peer_shape,
            buffer_len: buffer.len(),
            count: ours.sent.get(),
            used_own_buffer: false,
            lent: None,
        }
    }

    /// The last piece must have been received.
    pub(super) fn send(&mut self, call: &Call, piece: Piece, from: &dyn Source) -> Result<()> {
        let lends = call.may_lend && piece.is_best_read_in_place();
        assert!(self.signals()[1].sent.get() >= self.count);
        // SAFETY: the buffer is new, or has the peer's last piece, which it has sent. It comes back
        // to that buffer only once this piece is published.
        let room = unsafe { &mut *(self.other_buffer() as *mut [MaybeUninit<u8>]) };
        piece.pack(call, from, room, lends)?;
        self.count += 1;
        self.used_own_buffer ^= true;
        self.lent = lends.then_some(self.count).or(self.lent);
        let ([ours, _], parity) = (self.signals(), self.count as usize % 2);
        ours.call[parity].store(call.signature(), Relaxed);
        ours.array[parity].store(array_id(call) | u64::from(lends), Relaxed);
        ours.sent.publish(self.count);
        Ok(())
    }

    /// Waits for the peer's piece, which stays in place until our next one is sent. This round's
    /// must have been sent.
    pub(super) fn receive(
        &self,
        comm: &Comm,
        call: &Call,
    ) -> Result<(*const [u8], Option<Loan<'_>>)> {
        let ([_, theirs], parity) = (self.signals(), self.count as usize % 2);
        if theirs.sent.wait(self.count, comm, self.rank).is_none() {
            return Err(Failure::Closed.between(comm, self.rank));
        } else if theirs.call[parity].load(Relaxed) != call.signature() {
            return Err(Failure::OtherCall.between(comm, self.rank));
        }
        let array = theirs.array[parity].load(Relaxed);
        if array & !IS_LENT != array_id(call) {
            return Err(Failure::OtherArray.between(comm, self.rank));
        }
        let loan = call.shared.filter(|_| array & IS_LENT != 0).map(|grid| {
            let record = call.transfer.direct.source();
            let bytes = self.peer_shape.iter().product::<usize>() * record.size();
            assert!(bytes <= grid.segment_len(self.index));
            let array = Strided::packed(grid.segment(self.index), self.peer_shape, record.size());
            Loan { array, record, route: self }
        });
        Ok((self.other_buffer(), loan))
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

impl Loan<'_> {
    /// The peer's cells for a selection of the piece, unless it has packed them.
    pub(super) fn cells(&self, selection: &Selection) -> Option<Cells<'_>> {
        let cells = self.array.part(&selection.peer_region()?);
        // SAFETY: the peer's segment of the same allocation is its share of the same grid. It has
        // lent this box, and so leaves it as it is until the loan is dropped.
        Some(unsafe { Cells::from_raw(cells, self.record) })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.route.signals()[0].received.publish(self.route.count);
    }
}

fn array_id(call: &Call) -> u64 {
    call.shared.map_or(0, |memory| memory.id() << 2 | 2)
}
