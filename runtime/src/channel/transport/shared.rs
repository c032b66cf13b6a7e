//! Pieces through shared memory, for a channel whose ranks are all on one node.
//!
//! Each rank has a ring of slots. It packs a piece into the next, and the receiver unpacks or
//! combines it from there. That saves a copy, and the system call that MPI makes for a long message.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;
use mpi::Rank;

use super::wire::Wire;
use crate::channel::hash::hash;
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::{Counter, Handshake};
use crate::comm::shared::{Node, SharedSignals};
use crate::convert::prefetch;
use crate::error::Result;
use crate::records::{Element, Records, RecordsMut};

pub(crate) const SLOT_BYTES: usize = 128 << 10;
const SLOTS: usize = 4;

/// What a rank tells one other rank.
#[derive(Zeroable)]
#[repr(C, align(128))]
struct Signals {
    /// For even and odd exchanges.
    offers: [Handshake; 2],
    /// For each piece in flight, its rows times [`SLOTS`] plus its slot.
    pieces: [AtomicUsize; SLOTS],
    sent: Counter,
    taken: Counter,
}

/// What has passed between this rank and one other.
#[derive(Clone, Default)]
struct Traffic {
    /// Pieces sent and taken.
    pieces: [Cell<u64>; 2],
    /// Point-to-point messages sent and matched, whichever way they went.
    messages: [Cell<u64>; 2],
    exchanges: Cell<usize>,
    /// A guess at the slot of its next piece.
    next_slot: Cell<usize>,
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
    pub(super) fn new(comm: &Comm, wire: &Wire) -> Result<Option<Self>> {
        let (node, size) = (Node::new(comm, None)?, comm.size() as usize);
        if node.size() < size || wire.bytes(1) > SLOT_BYTES / 2 {
            return Ok(None);
        }
        Ok(node.allocate_signals(size, SLOTS * SLOT_BYTES)?.map(|memory| {
            let (traffic, (next, contents)) = (vec![Traffic::default(); size], Default::default());
            Self { memory, comm: comm.alias(), row: wire.row, traffic, next, contents }
        }))
    }

    /// Has `pack` write a piece for `to`, once there is a free slot.
    #[inline]
    pub(crate) fn send(&self, to: Rank, rows: usize, pack: impl FnOnce(RecordsMut)) -> Result<()> {
        self.write(to, rows, pack)?;
        self.signals(to)[0].sent.publish(self.keep(to));
        Ok(())
    }

    /// Waits for the next piece from `from`, and has `unpack` read it.
    #[inline]
    pub(crate) fn receive<R>(&self, from: Rank, unpack: impl FnOnce(Records) -> R) -> Result<R> {
        let number = self.traffic[from as usize].pieces[1].get() + 1;
        self.signals(from)[1].sent.wait(number, &self.comm, from).ok_or_else(|| departure(from))?;
        Ok(self.read(from, unpack))
    }

    /// Counts a message that MPI has taken for `peer`, or has matched from it.
    #[inline]
    pub(crate) fn count_message(&self, peer: Rank, is_received: bool) {
        increment(&self.traffic[peer as usize].messages[usize::from(is_received)]);
    }

    /// Swaps one piece with `peer`, if that rank is here at about the same time, with the same `tag`,
    /// the two `lens` the other way round, and no message in flight between the two.
    #[inline]
    pub(crate) fn exchange<R>(
        &self,
        (peer, tag): (Rank, u16),
        lens: [usize; 2],
        rows: usize,
        pack: impl FnOnce(RecordsMut),
        unpack: impl FnOnce(Records) -> R,
    ) -> Result<Option<R>> {
        let (traffic, [ours, theirs]) = (&self.traffic[peer as usize], self.signals(peer));
        let mut sides = [0, 1].map(|side| [traffic.messages[side].get(), lens[side] as u64]);
        sides.rotate_left(usize::from(peer < self.comm.rank()));
        let key = hash(tag.into(), sides.into_iter().flatten());

        self.write(peer, rows, pack)?;
        let (turn, guess) = (traffic.exchanges.get() % 2, self.slot(peer, traffic.next_slot.get()));
        if !ours.offers[turn].meet(&theirs.offers[turn], key, || prefetch(guess, 128)) {
            return Ok(None);
        }
        self.keep(peer);
        traffic.exchanges.set(turn + 1);
        traffic.messages.iter().for_each(|count| _ = increment(count));
        Ok(Some(self.read(peer, unpack)))
    }

    #[inline]
    fn write(&self, to: Rank, rows: usize, pack: impl FnOnce(RecordsMut)) -> Result<()> {
        let (slot, (reader, number)) = (self.next.get(), self.contents[self.next.get()].get());
        self.signals(reader)[1]
            .taken
            .wait(number, &self.comm, reader)
            .ok_or_else(|| departure(reader))?;
        assert!(rows * self.row.size() <= SLOT_BYTES);
        // SAFETY: the rows fit the slot, whose last piece has been taken. No rank reads it again
        // until it is told of this one.
        pack(unsafe {
            RecordsMut::from_raw(self.slot(self.comm.rank(), slot), rows, self.row, false)
        });
        let number = self.traffic[to as usize].pieces[0].get() + 1;
        self.signals(to)[0].pieces[number as usize % SLOTS].store(rows * SLOTS + slot, Relaxed);
        Ok(())
    }

    /// Reserves the slot that has just been written until `to` has read it. Gives the piece's number.
    #[inline]
    fn keep(&self, to: Rank) -> u64 {
        let number = increment(&self.traffic[to as usize].pieces[0]);
        self.contents[self.next.replace((self.next.get() + 1) % SLOTS)].set((to, number));
        number
    }

    #[inline]
    fn read<R>(&self, from: Rank, unpack: impl FnOnce(Records) -> R) -> R {
        let (traffic, [ours, theirs]) = (&self.traffic[from as usize], self.signals(from));
        let number = increment(&traffic.pieces[1]);
        let piece = theirs.pieces[number as usize % SLOTS].load(Relaxed);
        traffic.next_slot.set((piece + 1) % SLOTS);
        // SAFETY: the sender has packed so many rows there, and leaves them until `taken` is raised.
        let rows =
            unsafe { Records::from_raw(self.slot(from, piece % SLOTS), piece / SLOTS, self.row) };
        let result = unpack(rows);
        ours.taken.publish(number);
        result
    }

    /// Ours for `peer`, and its for us. A rank's index on the node is its rank.
    #[inline]
    fn signals(&self, peer: Rank) -> [&Signals; 2] {
        let (own, peer) = (self.memory.own_index(), peer as usize);
        [&self.memory.of(own)[peer], &self.memory.of(peer)[own]]
    }

    #[inline]
    fn slot(&self, rank: Rank, slot: usize) -> *mut u8 {
        self.memory.bytes(rank as usize).cast::<u8>().wrapping_add(slot * SLOT_BYTES)
    }
}

#[inline]
fn increment(count: &Cell<u64>) -> u64 {
    count.set(count.get() + 1);
    count.get()
}
