//! Pieces through shared memory, for a channel whose ranks are all on one node.
//!
//! A rank packs a piece into a slot that it holds, and the receiver unpacks it from there. That saves a
//! copy, and the system call that MPI makes for a long message.
//!
//! The receiver keeps the slot, which is now in its cache, and gives back the one that it has used
//! least recently. When ranks both send and receive, each cache line so moves once for each piece.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::Zeroable;
use mpi::Rank;

use super::rendezvous::{Offers, Rendezvous};
use super::wire::{Packer, Unpacker, Wire};
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::Counter;
use crate::comm::shared::{Node, SharedSignals};
use crate::error::Result;
use crate::prefetch::prefetch;
use crate::records::{Element, Records, RecordsMut};

const SLOT_BYTES: usize = 64 << 10;
/// Each rank starts with so many in its own memory. Slots are numbered through all ranks.
const SLOTS: usize = 4;

/// What a rank tells one other rank.
#[derive(Zeroable)]
#[repr(C, align(128))]
struct Signals {
    offers: Offers,
    /// The slot and the number of rows of each piece in flight.
    pieces: [[AtomicU32; 2]; SLOTS],
    sent: Counter,
    /// The slot that is given back for each piece that has been taken.
    given_back: [AtomicU32; SLOTS],
    taken: Counter,
}

/// What has passed between this rank and one other.
#[derive(Clone, Default)]
struct Traffic {
    pieces_sent: Cell<u64>,
    pieces_taken: Cell<u64>,
    rendezvous: Rendezvous,
}

/// One rank's end of the shared memory of a channel.
pub(crate) struct SlotPool {
    memory: SharedSignals<Signals>,
    comm: Comm,
    row: Element,
    traffic: Vec<Traffic>,
    /// The slots that this rank may write to, with the one that it has last read at the back.
    free: RefCell<VecDeque<u32>>,
    /// The receiver and the number of each piece for which no slot has come back, oldest first.
    in_flight: RefCell<VecDeque<(Rank, u64)>>,
}

impl SlotPool {
    /// Collective. Either all ranks get one, or none does.
    pub(super) fn new(comm: &Comm, node: &Node, wire: &Wire) -> Result<Option<Self>> {
        let size = comm.size() as usize;
        if node.size() < size || wire.bytes(1) > SLOT_BYTES {
            return Ok(None);
        }
        Ok(node.allocate_signals(size, SLOTS * SLOT_BYTES)?.map(|memory| {
            let own = (0..SLOTS).map(|slot| (memory.own_index() * SLOTS + slot) as u32);
            let (free, in_flight) = (RefCell::new(own.collect()), RefCell::default());
            let traffic = vec![Traffic::default(); size];
            Self { memory, comm: comm.alias(), row: wire.row, traffic, free, in_flight }
        }))
    }

    /// Has `pack` write a piece for `to`, once there is a free slot.
    #[inline]
    fn send(&self, to: Rank, rows: usize, pack: impl FnOnce(RecordsMut)) -> Result<()> {
        if self.free.borrow().is_empty() {
            let (reader, number) = self.in_flight.borrow()[0];
            let [_, theirs] = self.signals(reader);
            theirs.taken.wait(number, &self.comm, reader).ok_or_else(|| departure(reader))?;
            self.reclaim_slots();
        }
        let slot = self.free.borrow_mut().pop_back().expect("a slot has come back");
        pack(self.rows(slot, rows, false));
        let ([ours, _], number) =
            (self.signals(to), increment(&self.traffic[to as usize].pieces_sent));
        let piece = &ours.pieces[number as usize % SLOTS];
        piece.iter().zip([slot, rows as u32]).for_each(|(to, value)| to.store(value, Relaxed));
        ours.sent.publish(number);
        self.in_flight.borrow_mut().push_back((to, number));
        Ok(())
    }

    /// Waits for the next piece from `from`, and has `unpack` read it.
    #[inline]
    fn receive(&self, from: Rank, unpack: impl FnOnce(Records)) -> Result<()> {
        let ([ours, theirs], number) =
            (self.signals(from), increment(&self.traffic[from as usize].pieces_taken));
        theirs.sent.wait(number, &self.comm, from).ok_or_else(|| departure(from))?;
        let [slot, rows] =
            theirs.pieces[number as usize % SLOTS].each_ref().map(|value| value.load(Relaxed));
        let rows = self.rows(slot, rows as usize, true).into_ref();
        // The hardware asks another core's cache for too few lines at a time.
        prefetch(rows.as_ptr(), rows.byte_len());
        self.reclaim_slots();
        unpack(rows);
        let mut free = self.free.borrow_mut();
        free.push_back(slot);
        let coldest = free.pop_front().expect("one has just been added");
        ours.given_back[number as usize % SLOTS].store(coldest, Relaxed);
        ours.taken.publish(number);
        Ok(())
    }

    /// Frees the slots that have been given back for the oldest pieces.
    #[inline]
    fn reclaim_slots(&self) {
        let mut in_flight = self.in_flight.borrow_mut();
        while let Some(&(reader, number)) = in_flight.front()
            && let [_, theirs] = self.signals(reader)
            && theirs.taken.get() >= number
        {
            let slot = theirs.given_back[number as usize % SLOTS].load(Relaxed);
            self.free.borrow_mut().push_front(slot);
            in_flight.pop_front();
        }
    }

    /// Sends a piece, calls `meanwhile` and receives a piece, until both transfers are complete.
    pub(super) fn swap(
        &self,
        wire: &Wire,
        mut send: Option<(Rank, &mut Packer)>,
        mut receive: Option<(Rank, &mut Unpacker)>,
        mut meanwhile: impl FnMut(),
    ) -> Result<()> {
        let lens =
            [send.as_ref().map_or(0, |it| it.1.rows), receive.as_ref().map_or(0, |it| it.1.rows)];
        let piece_len = wire.fit(SLOT_BYTES);
        for start in (0..lens[0].max(lens[1])).step_by(piece_len) {
            let [sent, got] = lens.map(|len| start..len.min(start + piece_len));
            if let Some((to, packer)) = send.as_mut().filter(|_| !sent.is_empty()) {
                self.send(*to, sent.len(), |target| packer.pack(wire, sent, target))?;
            }
            meanwhile();
            if let Some((from, unpacker)) = receive.as_mut().filter(|_| !got.is_empty()) {
                self.receive(*from, |rows| unpacker.unpack(wire, got, rows))?;
            }
        }
        Ok(())
    }

    /// Counts a message that MPI has taken for `peer`.
    #[inline]
    pub(crate) fn count_sent(&self, peer: Rank) {
        self.traffic[peer as usize].rendezvous.count_sent();
    }

    /// Counts a message that MPI has matched from `peer`.
    #[inline]
    pub(crate) fn count_received(&self, peer: Rank) {
        self.traffic[peer as usize].rendezvous.count_received();
    }

    /// Tells the other ranks that this one will send and take no more pieces.
    pub(super) fn close(&self) {
        for signals in self.memory.of(self.memory.own_index()) {
            signals.sent.close();
            signals.taken.close();
        }
    }

    /// [`Rendezvous::meet`] with `peer`.
    #[inline]
    pub(super) fn meet<'a>(
        &self,
        wire: &Wire,
        (peer, tag): (Rank, u16),
        packer: &mut Packer,
        target: RecordsMut<'a>,
    ) -> Option<(Unpacker<'a>, [bool; 2])> {
        let offers = self.signals(peer).map(|signals| &signals.offers);
        let rendezvous = &self.traffic[peer as usize].rendezvous;
        rendezvous.meet(wire, offers, (peer < self.comm.rank(), tag), packer, target)
    }

    /// Views a slot as `len` rows, to be written by the sender or read by the receiver.
    #[inline]
    fn rows(&self, slot: u32, len: usize, are_written: bool) -> RecordsMut<'_> {
        assert!(len * self.row.size() <= SLOT_BYTES);
        let (home, place) = (slot as usize / SLOTS, slot as usize % SLOTS);
        let first = self.memory.bytes(home).cast::<u8>().wrapping_add(place * SLOT_BYTES);
        // SAFETY: the rows fit. One rank at a time holds a slot, and a counter hands it on.
        unsafe { RecordsMut::from_raw(first, len, self.row, are_written) }
    }

    /// Ours for `peer`, and its for us. A rank's index on the node is its rank.
    #[inline]
    fn signals(&self, peer: Rank) -> [&Signals; 2] {
        let (own, peer) = (self.memory.own_index(), peer as usize);
        [&self.memory.of(own)[peer], &self.memory.of(peer)[own]]
    }
}

#[inline]
fn increment(count: &Cell<u64>) -> u64 {
    count.set(count.get() + 1);
    count.get()
}
