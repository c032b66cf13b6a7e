//! How two ranks of one node find that they make the same exchange, which then needs no headers.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::wire::{Packer, Unpacker, Wire};
use crate::comm::counter::Handshake;
use crate::records::RecordsMut;
use crate::scramble::hash;

const OFFER_BYTES: usize = 112;

/// What a rank shows one other rank in shared memory, for even and odd exchanges.
pub(super) type Offers = [Offer; 2];

/// An invitation to exchange. A few rows lie in it, and so cost no further cache line.
#[derive(Zeroable)]
#[repr(C, align(128))]
pub(super) struct Offer {
    handshake: Handshake,
    rows: AtomicUsize,
    bytes: [AtomicU64; OFFER_BYTES / 8],
}

/// What a rank remembers of one other rank.
#[derive(Clone, Default)]
pub(super) struct Rendezvous {
    /// Messages sent and matched, whichever way they went.
    messages: [Cell<u64>; 2],
    /// Which of the two offers the next exchange uses.
    turn: Cell<usize>,
}

impl Rendezvous {
    #[inline]
    pub(super) fn count_sent(&self) {
        self.messages[0].update(|count| count + 1);
    }

    #[inline]
    pub(super) fn count_received(&self) {
        self.messages[1].update(|count| count + 1);
    }

    /// Meets the peer for an exchange, if it is here at about the same time, with the same `tag`, the
    /// two lengths the other way round, and no message in flight between the two.
    ///
    /// A few rows pass at once. The result is the unpacker, and whether there are still rows to send
    /// and to receive.
    #[inline]
    pub(super) fn meet<'a>(
        &self,
        wire: &Wire,
        [ours, theirs]: [&Offers; 2],
        (is_higher_rank, tag): (bool, u16),
        packer: &mut Packer,
        target: RecordsMut<'a>,
    ) -> Option<(Unpacker<'a>, [bool; 2])> {
        let lens = [packer.len(), target.len()];
        let mut sides = [0, 1].map(|side| [self.messages[side].get(), lens[side] as u64]);
        if is_higher_rank {
            sides.reverse();
        }
        let (key, turn) = (hash(tag.into(), sides.into_iter().flatten()), self.turn.get());
        let (ours, next, theirs) = (&ours[turn], &ours[1 - turn], &theirs[turn]);

        let (rows, is_long) = (packer.rows, |rows| wire.bytes(rows) > OFFER_BYTES);
        if !is_long(rows) {
            packer.pack(wire, 0..rows, ours.rows(wire, rows, false));
        }
        ours.rows.store(rows, Relaxed);
        // The wait is a few microseconds, and about what the transfer takes if it has to pack.
        let tries = 256 + wire.bytes(rows) / if wire.is_verbatim() { 512 } else { 64 };
        if !ours.handshake.meet(&theirs.handshake, key, tries) {
            return None;
        }
        self.turn.set(1 - turn);
        // The peer has finished with our other offer. Writing to it now takes its cache lines back.
        next.rows.store(0, Relaxed);
        next.bytes[OFFER_BYTES / 8 - 1].store(0, Relaxed);
        self.count_sent();
        self.count_received();
        let coming = theirs.rows.load(Relaxed);
        let mut unpacker = wire.unpacker(target, coming);
        if !is_long(coming) {
            unpacker.unpack(wire, 0..coming, theirs.rows(wire, coming, true).as_ref());
        }
        Some((unpacker, [is_long(rows), is_long(coming)]))
    }
}

impl Offer {
    /// Views the bytes as `len` rows, to be written by their owner or read by its peer.
    #[inline]
    fn rows(&self, wire: &Wire, len: usize, are_written: bool) -> RecordsMut<'_> {
        assert!(wire.bytes(len) <= OFFER_BYTES);
        let first = self.bytes.as_ptr().cast_mut().cast();
        // SAFETY: the rows fit. They are written before the peer is told, and not again until the peer
        // has begun its next exchange.
        unsafe { RecordsMut::from_raw(first, len, wire.row, are_written) }
    }
}
