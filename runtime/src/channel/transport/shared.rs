//! Pieces through shared memory, for a channel whose ranks are all on one node.
//!
//! Each rank has a ring of slots. It packs a piece into the next, and the receiver unpacks it
//! from there. That saves a copy, and the system call that MPI makes for a long message.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;
use mpi::Rank;

use super::wire::{Packer, Unpacker, Wire};
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::{Counter, Handshake};
use crate::comm::shared::{Node, SharedSignals};
use crate::error::Result;
use crate::records::{Element, Records, RecordsMut};
use crate::scramble::hash;

const SLOT_BYTES: usize = 64 << 10;
const SLOTS: usize = 4;
const OFFER_BYTES: usize = 112;

/// What a rank tells one other rank.
#[derive(Zeroable)]
#[repr(C, align(128))]
struct Signals {
    /// For even and odd exchanges.
    offers: [Offer; 2],
    /// For each piece in flight, its rows times [`SLOTS`] plus its slot.
    pieces: [AtomicUsize; SLOTS],
    sent: Counter,
    taken: Counter,
}

/// An invitation to exchange. A few rows lie in it, and so cost no further cache line.
#[derive(Zeroable)]
#[repr(C, align(128))]
struct Offer {
    handshake: Handshake,
    rows: AtomicUsize,
    bytes: [AtomicU64; OFFER_BYTES / 8],
}

/// What has passed between this rank and one other.
#[derive(Clone, Default)]
struct Traffic {
    /// Pieces sent and taken.
    pieces: [Cell<u64>; 2],
    /// Point-to-point messages sent and matched, whichever way they went.
    messages: [Cell<u64>; 2],
    exchanges: Cell<usize>,
}

pub(crate) struct Ring {
    memory: SharedSignals<Signals>,
    comm: Comm,
    row: Element,
    traffic: Vec<Traffic>,
    next: Cell<usize>,
    /// The receiver and the number of the last piece in each slot.
    contents: [Cell<(Rank, u64)>; SLOTS],
}

impl Ring {
    /// Collective. Either all ranks get one, or none does.
    pub(super) fn new(comm: &Comm, node: &Node, wire: &Wire) -> Result<Option<Self>> {
        let size = comm.size() as usize;
        if node.size() < size || wire.bytes(1) > SLOT_BYTES {
            return Ok(None);
        }
        Ok(node.allocate_signals(size, SLOTS * SLOT_BYTES)?.map(|memory| {
            let (traffic, (next, contents)) = (vec![Traffic::default(); size], Default::default());
            Self { memory, comm: comm.alias(), row: wire.row, traffic, next, contents }
        }))
    }

    /// Has `pack` write a piece for `to`, once there is a free slot.
    #[inline]
    fn send(&self, to: Rank, rows: usize, pack: impl FnOnce(RecordsMut)) -> Result<()> {
        let slot = self.next.replace((self.next.get() + 1) % SLOTS);
        let number = increment(&self.traffic[to as usize].pieces[0]);
        let (reader, last) = self.contents[slot].replace((to, number));
        self.signals(reader)[1]
            .taken
            .wait(last, &self.comm, reader)
            .ok_or_else(|| departure(reader))?;
        pack(self.rows(self.slot(self.comm.rank(), slot), rows, false));
        let [ours, _] = self.signals(to);
        ours.pieces[number as usize % SLOTS].store(rows * SLOTS + slot, Relaxed);
        ours.sent.publish(number);
        Ok(())
    }

    /// Waits for the next piece from `from`, and has `unpack` read it.
    #[inline]
    fn receive(&self, from: Rank, unpack: impl FnOnce(Records)) -> Result<()> {
        let ([ours, theirs], number) =
            (self.signals(from), increment(&self.traffic[from as usize].pieces[1]));
        theirs.sent.wait(number, &self.comm, from).ok_or_else(|| departure(from))?;
        let piece = theirs.pieces[number as usize % SLOTS].load(Relaxed);
        unpack(self.rows(self.slot(from, piece % SLOTS), piece / SLOTS, true).as_ref());
        ours.taken.publish(number);
        Ok(())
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
        increment(&self.traffic[peer as usize].messages[0]);
    }

    /// Counts a message that MPI has matched from `peer`.
    #[inline]
    pub(crate) fn count_received(&self, peer: Rank) {
        increment(&self.traffic[peer as usize].messages[1]);
    }

    /// Tells the other ranks that this one will send and take no more pieces.
    pub(super) fn close(&self) {
        for signals in self.memory.of(self.memory.own_index()) {
            signals.sent.close();
            signals.taken.close();
        }
    }

    /// Meets `peer` for an exchange, if that rank is here at about the same time, with the same `tag`,
    /// the two lengths the other way round, and no message in flight between the two.
    ///
    /// A few rows pass at once. The result is the unpacker, and whether there are still rows to send
    /// and to receive.
    #[inline]
    pub(super) fn meet<'a>(
        &self,
        wire: &Wire,
        (peer, tag): (Rank, u16),
        packer: &mut Packer,
        target: RecordsMut<'a>,
    ) -> Option<(Unpacker<'a>, [bool; 2])> {
        let (traffic, lens) = (&self.traffic[peer as usize], [packer.len(), target.len()]);
        let mut sides = [0, 1].map(|side| [traffic.messages[side].get(), lens[side] as u64]);
        if peer < self.comm.rank() {
            sides.reverse();
        }
        let (key, turn) =
            (hash(tag.into(), sides.into_iter().flatten()), traffic.exchanges.get() % 2);
        let [ours, theirs] = self.signals(peer).map(|signals| &signals.offers[turn]);
        let bytes = |offer: &Offer| {
            std::ptr::slice_from_raw_parts_mut(offer.bytes.as_ptr().cast_mut().cast(), OFFER_BYTES)
        };

        let (rows, is_long) = (packer.rows, |rows| wire.bytes(rows) > OFFER_BYTES);
        if !is_long(rows) {
            packer.pack(wire, 0..rows, self.rows(bytes(ours), rows, false));
        }
        ours.rows.store(rows, Relaxed);
        // The wait is a few microseconds, and a fraction of what a long transfer takes.
        if !ours.handshake.meet(&theirs.handshake, key, 256 + wire.bytes(rows) / 512) {
            return None;
        }
        traffic.exchanges.set(turn + 1);
        // The peer has finished with our other offer. Writing to it now takes its cache lines back.
        let next = &self.signals(peer)[0].offers[1 - turn];
        next.rows.store(0, Relaxed);
        next.bytes[OFFER_BYTES / 8 - 1].store(0, Relaxed);
        traffic.messages.iter().for_each(|count| _ = increment(count));
        let coming = theirs.rows.load(Relaxed);
        let mut unpacker = wire.unpacker(target, coming);
        if !is_long(coming) {
            unpacker.unpack(wire, 0..coming, self.rows(bytes(theirs), coming, true).as_ref());
        }
        Some((unpacker, [is_long(rows), is_long(coming)]))
    }

    /// Views a slot or an offer as `len` rows, to be written by its owner or read by the peer.
    #[inline]
    fn rows(&self, bytes: *mut [u8], len: usize, are_written: bool) -> RecordsMut<'_> {
        assert!(len * self.row.size() <= bytes.len());
        // SAFETY: the rows fit. The owner writes them before it tells the peer, which alone reads
        // them, and not again until the peer has taken the piece or begun its next exchange.
        unsafe { RecordsMut::from_raw(bytes.cast(), len, self.row, are_written) }
    }

    /// Ours for `peer`, and its for us. A rank's index on the node is its rank.
    #[inline]
    fn signals(&self, peer: Rank) -> [&Signals; 2] {
        let (own, peer) = (self.memory.own_index(), peer as usize);
        [&self.memory.of(own)[peer], &self.memory.of(peer)[own]]
    }

    #[inline]
    fn slot(&self, rank: Rank, slot: usize) -> *mut [u8] {
        let first = self.memory.bytes(rank as usize).cast::<u8>().wrapping_add(slot * SLOT_BYTES);
        std::ptr::slice_from_raw_parts_mut(first, SLOT_BYTES)
    }
}

#[inline]
fn increment(count: &Cell<u64>) -> u64 {
    count.set(count.get() + 1);
    count.get()
}
