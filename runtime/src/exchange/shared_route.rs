//! A link within a node, through shared memory.
//!
//! In each round both ranks send a piece, which may be empty, and then receive the other's. So
//! neither is ever more than one piece ahead, and two buffers are enough. The ranks trade them each
//! round: the one that a rank has just read is known to be free, and is in that rank's cache.
//!
//! Long lines of a grid in shared memory need no buffer. The sender lends its array, the receiver
//! copies straight from it, and the sender waits for that before it returns. The lower rank's
//! [`Tuner`] decides whether that pays, and the higher rank follows it. Only grids lend, and
//! their links are alike in both directions, so either rank can time them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use bytemuck::Zeroable;
use mpi::Rank;

use super::arrays::{Arrays, Source};
use super::link::Selection;
use super::piece::{Arrival, Call, CutLink, Piece};
use super::tuner::Tuner;
use crate::comm::communicator::Comm;
use crate::comm::counter::Counter;
use crate::comm::shared::SharedSignals;
use crate::error::Result;
use crate::geometry::{Axes, Strided};
use crate::records::{Cells, Element, Records, RecordsMut};

/// The lowest bit of [`Signals::array`].
const IS_LENT: u64 = 1;

/// What a rank tells one other rank of its node. A segment has one for each, and then the buffers.
#[derive(Zeroable)]
#[repr(C, align(128))]
pub(super) struct Signals {
    /// Counts the pieces sent. Its release store makes `call`, `array`, `buffer` and
    /// `prefers_buffer` visible to the peer.
    sent: Counter,
    /// Counts the pieces that this rank has finished reading.
    received: Counter,
    /// For even and odd pieces: the call's signature, and the id of the array's memory or zero.
    call: [AtomicU64; 2],
    array: [AtomicU64; 2],
    /// Where the rank's buffer is among its bytes.
    buffer: AtomicUsize,
    prefers_buffer: AtomicBool,
}

pub(super) type Memory = SharedSignals<Signals>;

/// One end of a link.
pub(super) struct SharedRoute {
    memory: Arc<Memory>,
    rank: Rank,
    /// The peer's index on the node.
    index: usize,
    peer_shape: Axes,
    /// Pieces so far, over all the links that the two ranks have had.
    count: u64,
    /// Whether the last piece went through our own buffer.
    used_own_buffer: bool,
    /// In this exchange.
    could_lend: bool,
    has_lent: bool,
    tuner: Tuner,
}

impl SharedRoute {
    /// Takes a buffer at `offset` in our bytes, which must hold any piece in either direction.
    pub(super) fn new(memory: &Arc<Memory>, index: usize, link: &CutLink, offset: usize) -> Self {
        let ours = &memory.of(memory.own_index())[index];
        ours.buffer.store(offset, Relaxed);
        Self {
            memory: Arc::clone(memory),
            rank: link.rank,
            index,
            peer_shape: link.peer_shape,
            count: ours.sent.get(),
            used_own_buffer: false,
            could_lend: false,
            has_lent: false,
            tuner: Tuner::default(),
        }
    }

    /// The last piece must have been received.
    pub(super) fn send(&mut self, call: &Call, piece: Piece, from: &dyn Source) -> Result<()> {
        let ([ours, _], element) = (signals(&self.memory, self.index), call.transfer.pack.target());
        assert_eq!(ours.received.get(), self.count);
        let can_lend = call.may_lend && call.shared.is_some() && piece.is_best_read_in_place();
        let lends = can_lend && !self.tuner.prefers_buffer;
        self.could_lend |= can_lend;
        let len = piece.packed_len(lends);
        let first = self.other_buffer(len, element);
        // SAFETY: the buffer has room. It is new, or we have just read the peer's last piece from
        // it, and the peer comes back to it only once this one is published.
        let room = unsafe { RecordsMut::from_raw(first, len, element, false) };
        self.tuner.time(self.could_lend, || piece.pack(call, from, room, lends))?;
        self.count += 1;
        self.used_own_buffer ^= true;
        self.has_lent |= lends;
        let parity = self.count as usize % 2;
        ours.call[parity].store(call.signature(), Relaxed);
        ours.array[parity].store(array_id(call) | u64::from(lends), Relaxed);
        ours.prefers_buffer.store(self.tuner.prefers_buffer, Relaxed);
        ours.sent.publish(self.count);
        Ok(())
    }

    /// This round's piece must have been sent.
    pub(super) fn receive(
        &mut self,
        comm: &Comm,
        call: &Call,
        piece: Piece,
        to: &mut dyn Arrays,
    ) -> Result<Arrival> {
        let ([ours, theirs], parity) = (signals(&self.memory, self.index), self.count as usize % 2);
        if theirs.sent.wait(self.count, comm, self.rank).is_none() {
            return Ok(Arrival::Closed);
        } else if theirs.call[parity].load(Relaxed) != call.signature() {
            return Ok(Arrival::OtherCall);
        }
        let array = theirs.array[parity].load(Relaxed);
        let is_lent = array & IS_LENT != 0;
        if array & !IS_LENT != array_id(call) {
            return Ok(Arrival::OtherArray);
        }
        if self.index < self.memory.own_index() {
            self.tuner.prefers_buffer = theirs.prefers_buffer.load(Relaxed);
        }

        let record = call.transfer.direct.source();
        let in_place = |selection: &Selection| {
            let (grid, region) = (call.shared?, selection.peer_region()?);
            let bytes = self.peer_shape.iter().product::<usize>() * record.size();
            assert!(bytes <= grid.segment_len(self.index));
            let all = Strided::packed(grid.segment(self.index), self.peer_shape, record.size());
            // SAFETY: the peer's segment of the same allocation is its share of the same grid. It
            // has lent this box, and so leaves it as it is until we publish `received`.
            Some(unsafe { Cells::from_raw(all.part(&region), record) })
        };
        let (len, element) = (piece.packed_len(is_lent), call.transfer.unpack.source());
        let first = self.other_buffer(len, element);
        // SAFETY: the peer has packed these records, by the opposite link and for the same call. It
        // next writes to the other buffer.
        let buffer = unsafe { Records::from_raw(first, len, element) };
        let unpack = || piece.unpack(call, buffer, is_lent.then_some(&in_place), to);
        self.tuner.time(self.could_lend, unpack)?;
        ours.received.publish(self.count);
        Ok(Arrival::Delivered)
    }

    /// Ends an exchange, and waits until the peer no longer reads our array.
    pub(super) fn take_back(&mut self, comm: &Comm) {
        if std::mem::take(&mut self.could_lend) && self.memory.own_index() < self.index {
            self.tuner.end_exchange();
        }
        if std::mem::take(&mut self.has_lent) {
            signals(&self.memory, self.index)[1].received.wait(self.count, comm, self.rank);
        }
    }

    /// Tells the peer that this rank will send and read nothing more.
    pub(super) fn close(&self) {
        let [ours, _] = signals(&self.memory, self.index);
        ours.sent.close();
        ours.received.close();
    }

    /// The buffer that our last piece did not use: the one that the peer has written, and that we
    /// write next. The peer's first piece publishes the place of its own. Panics unless `len`
    /// elements fit in the segment.
    #[inline]
    fn other_buffer(&self, len: usize, element: Element) -> *mut u8 {
        let (memory, is_theirs) = (&*self.memory, self.used_own_buffer);
        let bytes = memory.bytes(if is_theirs { self.index } else { memory.own_index() });
        let offset = signals(memory, self.index)[usize::from(is_theirs)].buffer.load(Relaxed);
        assert!(offset + len * element.size() <= bytes.len());
        bytes.cast::<u8>().wrapping_add(offset)
    }
}

/// Ours for the rank at `index` on the node, and that rank's for us.
#[inline]
fn signals(memory: &Memory, index: usize) -> [&Signals; 2] {
    let own = memory.own_index();
    [&memory.of(own)[index], &memory.of(index)[own]]
}

fn array_id(call: &Call) -> u64 {
    call.shared.map_or(0, |memory| memory.id() << 2 | 2)
}
