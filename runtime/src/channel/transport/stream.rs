//! A known number of records on their way to or from one rank, in pieces.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ops::Range;

use mpi::Rank;

use super::block::{BLOCK_BYTES, Block, copy};
use super::link::{Link, MpiRequest, Span};
use super::pipe::{self, PieceLabel};
use super::wire::{Outgoing, Wire};
use crate::error::Result;

/// Far below MPI's limit on a count, and long enough that the cuts cost nothing.
const DIRECT_PIECE_BYTES: usize = 16 << 20;
/// Up to here, two copies through a pipe are quicker than MPI's handshake and its one copy.
const MOST_PIPED_SLICE_BYTES: usize = 16 << 10;
/// One piece is filled or emptied while another travels.
const LEAST_WINDOW: usize = 2;

#[derive(Clone, Copy)]
pub(crate) enum End {
    Send(Outgoing),
    /// Into the stored fields of so many records.
    Receive(*mut u8, usize),
    /// So many records, kept as they travel.
    Hold(*mut u8, usize),
}

impl End {
    pub(crate) fn len(self) -> usize {
        let (Self::Send(Outgoing { len, .. }) | Self::Receive(_, len) | Self::Hold(_, len)) = self;
        len
    }
}

/// How a stream is cut up, and which way it goes. Its two ends may differ only in the window.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub(crate) piece_len: usize,
    /// The most pieces in flight.
    window: usize,
    pub(crate) is_piped: bool,
}

impl Cut {
    /// Pieces that fit the cache, a few at a time.
    pub(crate) fn staged(wire: &Wire) -> Self {
        Self { piece_len: wire.fit(BLOCK_BYTES), window: 4, is_piped: false }
    }

    /// For a slice: long pieces, all at once, unless they have to be converted.
    pub(crate) fn of_slice(wire: &Wire) -> Self {
        match wire.is_verbatim() {
            true => Self {
                piece_len: wire.fit(DIRECT_PIECE_BYTES),
                window: usize::MAX,
                is_piped: false,
            },
            false => Self::staged(wire),
        }
    }

    pub(crate) fn piped(wire: &Wire) -> Self {
        Self { piece_len: wire.fit(pipe::PIECE_BYTES), window: usize::MAX, is_piped: true }
    }

    pub(crate) fn can_pipe(link: &Link, peer: Rank) -> bool {
        link.wire.size <= pipe::PIECE_BYTES && link.neighbour(peer).is_some()
    }

    /// The quickest cut for `len` records whose sender stays until they have arrived.
    pub(crate) fn best(link: &Link, peer: Rank, len: usize, are_picked: bool) -> Self {
        let wire = &link.wire;
        let is_staged = are_picked || !wire.is_verbatim();
        let suits_pipe = is_staged || len * wire.size <= MOST_PIPED_SLICE_BYTES;
        if suits_pipe && Self::can_pipe(link, peer) {
            Self::piped(wire)
        } else if is_staged {
            Self::staged(wire)
        } else {
            Self::of_slice(wire)
        }
    }

    /// The same pieces, as many at a time as there are blocks for.
    pub(crate) fn far_ahead(self) -> Self {
        Self { window: usize::MAX, ..self }
    }
}

struct Piece {
    /// Before the block, so that it is dropped first.
    request: MpiRequest,
    block: Option<Block>,
    records: Range<usize>,
}

pub(crate) struct Stream {
    end: End,
    pub(crate) peer: Rank,
    pub(crate) tag: c_int,
    pub(crate) cut: Cut,
    /// Whether a send ends only once the peer has asked for its last piece.
    confirmed: bool,
    unstarted: Range<usize>,
    pieces: VecDeque<Piece>,
}

impl Stream {
    /// # Safety
    ///
    /// The records of `end` must be the stream's own until it is complete or dropped.
    pub(crate) unsafe fn new(end: End, peer: Rank, tag: c_int, cut: Cut) -> Self {
        Self {
            end,
            peer,
            tag,
            cut,
            confirmed: false,
            unstarted: 0..end.len(),
            pieces: VecDeque::new(),
        }
    }

    pub(crate) fn confirmed(self, confirmed: bool) -> Self {
        Self { confirmed, ..self }
    }

    pub(crate) fn is_send(&self) -> bool {
        matches!(self.end, End::Send(_))
    }

    /// Whether the peer can finish without any more help from this end.
    pub(crate) fn is_all_started(&self) -> bool {
        self.unstarted.is_empty()
    }

    /// Starts as many pieces as the window allows.
    pub(crate) fn start(&mut self, link: &Link) -> Result<()> {
        while !self.is_all_started() && !self.cut.is_piped && self.may_start(&link.wire) {
            let records = self.next_piece();
            self.unstarted.start = records.end;
            let piece = self.start_piece(link, records)?;
            self.pieces.push_back(piece);
        }
        Ok(())
    }

    /// Does what can be done without waiting, and says whether the stream is complete.
    pub(crate) fn advance(&mut self, link: &Link) -> Result<bool> {
        if self.cut.is_piped {
            return Ok(self.advance_piped(link));
        }
        while let Some(piece) = self.pieces.front_mut()
            && link.is_complete(&mut piece.request)?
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

    /// Moves one piece at the most, so that the streams of a call take turns.
    fn advance_piped(&mut self, link: &Link) -> bool {
        let (wire, records) = (&link.wire, self.next_piece());
        let (Some(nearby), Some(peer)) = (&link.nearby, link.neighbour(self.peer)) else {
            unreachable!("a pipe leads to a neighbour")
        };
        let label =
            |receiver| PieceLabel::new(receiver, self.tag, records.start / self.cut.piece_len);
        let (start, len) = (records.start, records.len());
        let take = |read: &dyn Fn(*mut u8)| peer.pipe().take(label(link.comm.rank()), read);
        // SAFETY: a slot has room for a piece, and these records are the stream's.
        let has_moved = len > 0
            && unsafe {
                match self.end {
                    End::Send(all) => {
                        let write = |slot| wire.pack(all.slice(records.clone()), slot);
                        nearby.own_pipe().put(label(self.peer), write)
                    }
                    End::Receive(first, _) => {
                        take(&|slot| wire.unpack(slot, wire.record(first, start), len))
                    }
                    End::Hold(first, _) => {
                        take(&|slot| copy(slot, first.add(start * wire.size), len * wire.size))
                    }
                }
            };
        if has_moved {
            self.unstarted.start = records.end;
            link.has_moved.set(true);
        }
        self.unstarted.is_empty()
            && !(self.is_send() && nearby.own_pipe().holds_stream(label(self.peer)))
    }

    fn next_piece(&self) -> Range<usize> {
        let Range { start, end } = self.unstarted;
        start..end.min(start + self.cut.piece_len)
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
        // SAFETY: the bytes are the stream's records, or a block that outlives the request.
        let request = unsafe {
            if let End::Send(all) = self.end {
                if in_place.is_none() {
                    wire.pack(all.slice(records.clone()), span.start);
                }
                link.start_send(span, self.tag, self.confirmed && self.is_all_started())?
            } else {
                link.start_receive(span, self.tag)?
            }
        };
        Ok(Piece { request, block, records })
    }
}
