//! The two ends of a transfer of any number of records.

use std::collections::VecDeque;
use std::ops::Range;

use mpi::Rank;

use super::buffer::Buffer;
use super::link::Link;
use super::pieces::Pieces;
use super::port::InFlight;
use super::wire::{Packer, Unpacker};
use crate::error::Result;

/// The number of staged pieces that a windowed transfer has in flight.
const WINDOW: usize = 4;

/// How many pieces are posted to MPI ahead, and whether through buffers. Those that need no packing
/// are always posted at once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Posting {
    /// A few at a time, for a caller that goes on advancing the transfer until it is complete.
    Windowed,
    /// All at once, so that MPI can finish alone. Once buffers are scarce, MPI also does the packing.
    AllAtOnce,
    /// All at once and through buffers, however many that takes. Nothing waits for such a send.
    Buffered,
}

impl Posting {
    /// Whether the next piece should go through a buffer, or `None` if it must wait.
    #[inline]
    fn stages(self, needs_staging: bool, in_flight: usize) -> Option<bool> {
        match self {
            Self::Windowed => (!needs_staging || in_flight < WINDOW).then_some(needs_staging),
            Self::AllAtOnce => Some(needs_staging && !Buffer::are_scarce()),
            Self::Buffered => Some(true),
        }
    }
}

pub(crate) struct Sending<'a> {
    packer: Packer<'a>,
    to: Rank,
    pieces: Pieces,
    staged: VecDeque<InFlight<'static>>,
    in_place: Vec<InFlight<'a>>,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(crate) fn new(packer: Packer<'a>, to: Rank, pieces: Pieces) -> Self {
        Self { packer, to, pieces, staged: VecDeque::new(), in_place: Vec::new() }
    }

    /// Starts the pieces that `posting` allows.
    pub(crate) fn start(&mut self, link: &Link, posting: Posting) -> Result<()> {
        let (Link { port, wire, .. }, in_place) = (link, self.packer.in_place());
        while let Some(stages) =
            posting.stages(!wire.is_verbatim() || in_place.is_none(), self.staged.len())
            && let Some((rows, tag)) = self.pieces.next()
        {
            if let Some(records) = in_place.filter(|_| !stages) {
                self.in_place.push(port.send_in_place(
                    records.slice(rows),
                    wire.datatype()?,
                    self.to,
                    tag,
                )?);
                continue;
            }
            let mut buffer = link.buffer(rows.len())?;
            link.abort_on_panic(|| self.packer.pack(wire, rows, buffer.uninit(0.., wire.row)));
            let send = port.send(buffer, self.to, tag)?;
            if posting == Posting::Buffered {
                port.detach(send)
            } else {
                self.staged.push_back(send)
            }
        }
        Ok(())
    }

    /// Does what can be done without waiting, and tells whether the transfer is complete.
    pub(crate) fn advance(&mut self, link: &Link) -> Result<bool> {
        while let Some(piece) = self.staged.front_mut()
            && piece.request.test()?.is_some()
        {
            self.staged.pop_front();
        }
        self.start(link, Posting::Windowed)?;
        while let Some(piece) = self.in_place.last_mut()
            && piece.request.test()?.is_some()
        {
            self.in_place.pop();
        }
        Ok(self.staged.is_empty() && self.in_place.is_empty())
    }

    /// Copies the rest to buffers and lets it finish in the background, unless that takes more than
    /// `most_bytes` or MPI reads some records in place.
    pub(crate) fn detach(&mut self, link: &Link, most_bytes: usize) -> Result<()> {
        if self.in_place.is_empty() && link.wire.bytes(self.pieces.rows()) <= most_bytes {
            self.staged.drain(..).for_each(|piece| link.port.detach(piece));
            self.start(link, Posting::Buffered)?;
        }
        Ok(())
    }
}

pub(crate) struct Receiving<'a> {
    /// `None` is any rank, for pieces that are asked for before their header has come.
    from: Option<Rank>,
    pieces: Pieces,
    /// The rows and the tag of each. Declared before `unpacker`, whose records they may write to.
    started: VecDeque<(Range<usize>, i32, Piece)>,
    /// Without one, pieces stay in their buffers.
    unpacker: Option<Unpacker<'a>>,
}

enum Piece {
    InFlight(InFlight<'static>),
    Arrived(Buffer),
}

impl<'a> Receiving<'a> {
    #[inline]
    pub(crate) fn new(from: Option<Rank>, pieces: Pieces, unpacker: Option<Unpacker<'a>>) -> Self {
        Self { from, pieces, started: VecDeque::new(), unpacker }
    }

    /// Gives a transfer that had no unpacker the one for all its rows.
    #[inline]
    pub(crate) fn with<'b>(self, unpacker: Unpacker<'b>) -> Receiving<'b> {
        assert!(self.unpacker.is_none());
        Receiving {
            from: self.from,
            pieces: self.pieces,
            started: self.started,
            unpacker: Some(unpacker),
        }
    }

    /// Starts the pieces that `posting` allows. If `has_header`, it first takes those that have come
    /// to other receives.
    pub(crate) fn start(&mut self, link: &Link, posting: Posting, has_header: bool) -> Result<()> {
        let (Link { port, wire, .. }, from) = (link, self.from);
        let mut in_place = self.unpacker.as_mut().and_then(Unpacker::in_place);
        while let Some(stages) =
            posting.stages(!wire.is_verbatim() || in_place.is_none(), self.started.len())
            && let Some((rows, tag)) = self.pieces.next()
        {
            let arrived =
                from.filter(|_| has_header).and_then(|from| link.take_misdirected(from, tag));
            let piece = match (arrived, &mut in_place) {
                (Some(buffer), _) => Piece::Arrived(buffer),
                (None, Some(target)) if !stages => {
                    let (target, datatype) = (target.slice(rows.clone()), wire.datatype()?);
                    // SAFETY: no other piece has these rows, and the request ends before they are
                    // used. The sender has given the length in a header, or the tag determines it.
                    let request = unsafe { port.comm.irecv(target, datatype, from, tag) }?;
                    Piece::InFlight(port.receiving_in_place(request))
                }
                _ => Piece::InFlight(port.receive(link.buffer(rows.len())?, from, Some(tag))?),
            };
            self.started.push_back((rows, tag, piece));
        }
        Ok(())
    }

    /// Does what can be done without waiting, and tells whether the transfer is complete.
    pub(crate) fn advance(&mut self, link: &Link) -> Result<bool> {
        loop {
            self.start(link, Posting::Windowed, true)?;
            if let Some((.., Piece::InFlight(piece))) = self.started.front_mut()
                && piece.request.test()?.is_none()
            {
                return Ok(false);
            }
            let (rows, buffer) = match self.started.pop_front() {
                None => return Ok(true),
                Some((rows, _, Piece::InFlight(piece))) => (rows, piece.finish()?),
                Some((rows, _, Piece::Arrived(buffer))) => (rows, Some(buffer)),
            };
            if let Some((buffer, unpacker)) = buffer.zip(self.unpacker.as_mut()) {
                link.abort_on_panic(|| {
                    unpacker.unpack(&link.wire, rows, buffer.records(0.., link.wire.row))
                });
            }
        }
    }

    /// Once the transfer is complete, gives the error of a value that was refused.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        self.unpacker.map_or(Ok(()), Unpacker::finish)
    }

    /// Whether the pieces that were asked of any rank have all come from `rank`, which has sent such.
    pub(crate) fn came_from(&mut self, link: &Link, rank: Rank) -> Result<bool> {
        for (.., piece) in &mut self.started {
            let Piece::InFlight(InFlight { request, .. }) = piece else { continue };
            // A sender starts pieces that need no staging all at once, so these are sure to come.
            let status =
                if link.wire.is_verbatim() { Some(request.wait()?) } else { request.test()? };
            if status.is_none_or(|status| status.source() != rank) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Cancels the pieces, and keeps those that have come for the receive that they belong to. Tells
    /// whether there were any.
    pub(crate) fn cancel(mut self, link: &Link) -> Result<bool> {
        let mut have_any = false;
        while let Some((rows, tag, piece)) = self.started.pop_front() {
            let Piece::InFlight(mut piece) = piece else { continue };
            let Some(status) = link.port.cancel(&mut piece)? else { continue };
            let buffer =
                match (piece.finish()?, self.unpacker.as_mut().and_then(Unpacker::in_place)) {
                    (None, Some(target)) => {
                        let mut buffer = link.buffer(rows.len())?;
                        link.wire.pack(
                            target.slice(rows).as_ref().into(),
                            buffer.uninit(0.., link.wire.row),
                        );
                        buffer
                    }
                    (buffer, _) => buffer.expect("a piece goes to a buffer or into place"),
                };
            link.misdirected.borrow_mut().push_back((status.source(), tag, buffer));
            have_any = true;
        }
        Ok(have_any)
    }
}
