//! A known number of records on their way to or from one rank, in pieces.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ops::Range;

use mpi::Rank;

use super::block::{BLOCK_BYTES, Block};
use super::link::{Flight, Link, Span};
use super::wire::{Records, Wire};
use crate::error::Result;

/// Far below MPI's limit on a count, and long enough that the cuts cost nothing.
const DIRECT_PIECE_BYTES: usize = 16 << 20;
/// One piece is filled or emptied while another travels.
const LEAST_WINDOW: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum End {
    Send(Records),
    /// Into the stored fields of so many records.
    Receive(*mut u8, usize),
    /// So many records, kept as they travel.
    Hold(*mut u8, usize),
}

/// How a stream is cut up. Its two ends must use the same `piece_len`.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) piece_len: usize,
    /// The most pieces in flight.
    window: usize,
}

impl Cut {
    /// Pieces that fit the cache, a few at a time.
    pub(super) fn staged(wire: &Wire) -> Self {
        Self { piece_len: wire.fit(BLOCK_BYTES), window: 4 }
    }

    /// For a slice: long pieces, all at once, unless they have to be converted.
    pub(super) fn of_slice(wire: &Wire) -> Self {
        match wire.is_verbatim() {
            true => Self { piece_len: wire.fit(DIRECT_PIECE_BYTES), window: usize::MAX },
            false => Self::staged(wire),
        }
    }

    /// The same pieces, as many at a time as there are blocks for.
    pub(super) fn far_ahead(self) -> Self {
        Self { window: usize::MAX, ..self }
    }
}

/// The ranges of `piece_len` records that make up `len`.
pub(super) fn pieces(len: usize, piece_len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(piece_len).map(move |start| start..len.min(start + piece_len))
}

struct Piece {
    /// Before the block, so that it is dropped first.
    flight: Flight,
    block: Option<Block>,
    records: Range<usize>,
}

pub(super) struct Stream {
    end: End,
    peer: Rank,
    pub(super) tag: c_int,
    cut: Cut,
    /// Whether a send ends only once the peer has asked for its last piece.
    confirmed: bool,
    unstarted: Range<usize>,
    pieces: VecDeque<Piece>,
}

impl Stream {
    /// # Safety
    ///
    /// The records of `end` must be the stream's own until it is complete or dropped.
    pub(super) unsafe fn new(end: End, peer: Rank, tag: c_int, cut: Cut) -> Self {
        let (End::Send(Records { len, .. }) | End::Receive(_, len) | End::Hold(_, len)) = end;
        Self { end, peer, tag, cut, confirmed: false, unstarted: 0..len, pieces: VecDeque::new() }
    }

    pub(super) fn confirmed(self, confirmed: bool) -> Self {
        Self { confirmed, ..self }
    }

    /// Whether the peer can finish without any more help from this end.
    pub(super) fn is_all_started(&self) -> bool {
        self.unstarted.is_empty()
    }

    /// Starts as many pieces as the window allows.
    pub(super) fn start(&mut self, link: &Link) -> Result<()> {
        while !self.is_all_started() && self.may_start(&link.wire) {
            let first = self.unstarted.start;
            self.unstarted.start = self.unstarted.end.min(first + self.cut.piece_len);
            let piece = self.start_piece(link, first..self.unstarted.start)?;
            self.pieces.push_back(piece);
        }
        Ok(())
    }

    /// Does what can be done without waiting, and says whether the stream is complete.
    pub(super) fn advance(&mut self, link: &Link) -> Result<bool> {
        while let Some(piece) = self.pieces.front_mut()
            && link.has_landed(&mut piece.flight)?
        {
            if let (End::Receive(first, _), Some(block)) = (self.end, &mut piece.block) {
                let to = link.wire.record(first, piece.records.start);
                // SAFETY: the piece has come, and these records are the stream's.
                unsafe { link.wire.unpack(block.start(), to, piece.records.len()) };
            }
            self.pieces.pop_front();
        }
        self.start(link)?;
        Ok(self.pieces.is_empty())
    }

    fn may_start(&self, wire: &Wire) -> bool {
        let in_flight = self.pieces.len();
        in_flight < LEAST_WINDOW
            || in_flight < self.cut.window
                && (self.in_place(wire, 0..0).is_some() || !Block::are_scarce())
    }

    /// Where MPI can read or write these records itself.
    fn in_place(&self, wire: &Wire, records: Range<usize>) -> Option<*const u8> {
        match self.end {
            End::Send(all) => wire.in_place(all.slice(records)),
            End::Receive(..) if !wire.is_verbatim() => None,
            End::Receive(first, _) | End::Hold(first, _) => {
                Some(first.wrapping_add(records.start * wire.size))
            }
        }
    }

    fn start_piece(&self, link: &Link, records: Range<usize>) -> Result<Piece> {
        let (wire, mut block) = (&link.wire, None);
        let len = records.len() * wire.size;
        let in_place = self.in_place(wire, records.clone());
        let start = in_place.unwrap_or_else(|| block.insert(Block::new(len)).start());
        let span = Span::new(start, len, self.peer);
        // SAFETY: the bytes are the stream's records, or a block that outlives the flight.
        let flight = unsafe {
            if let End::Send(all) = self.end {
                if in_place.is_none() {
                    wire.pack(all.slice(records.clone()), span.start);
                }
                link.start_send(span, self.tag, self.confirmed && self.is_all_started())?
            } else {
                link.start_receive(span, self.tag)?
            }
        };
        Ok(Piece { flight, block, records })
    }
}
