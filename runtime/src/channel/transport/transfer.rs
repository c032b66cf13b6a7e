//! The two ends of a transfer of any number of records.

use std::collections::VecDeque;
use std::ops::Range;

use mpi::Rank;

use super::buffer::Buffer;
use super::link::Link;
use super::pieces::Pieces;
use super::port::{InFlight, Port};
use super::wire::{Packer, Unpacker};
use crate::comm::request::Request;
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
    staged: VecDeque<InFlight>,
    in_place: Vec<Request<'a>>,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(crate) fn new(packer: Packer<'a>, to: Rank, pieces: Pieces) -> Self {
        Self { packer, to, pieces, staged: VecDeque::new(), in_place: Vec::new() }
    }

    /// Starts the pieces that `posting` allows.
    pub(crate) fn start(&mut self, link: &Link, port: &Port, posting: Posting) -> Result<()> {
        let (wire, in_place) = (&link.wire, self.packer.in_place());
        let needs_staging = !wire.is_verbatim() || in_place.is_none();
        while let Some(stages) = posting.stages(needs_staging, self.staged.len())
            && let Some((rows, tag)) = self.pieces.next()
        {
            if let Some(records) = in_place.filter(|_| !stages) {
                self.in_place.push(port.send_rows(wire, records.slice(rows), self.to, tag)?);
                continue;
            }
            let mut buffer = link.buffer(rows.len())?;
            link.abort_on_panic(|| self.packer.pack(wire, rows, buffer.uninit(0.., wire.row)));
            let send = port.send(buffer, self.to, tag)?;
            match posting {
                Posting::Buffered => port.detach(send),
                _ => self.staged.push_back(send),
            }
        }
        Ok(())
    }

    /// Does what can be done without waiting, and tells whether the transfer is complete.
    pub(crate) fn advance(&mut self, link: &Link, port: &Port) -> Result<bool> {
        while let Some(piece) = self.staged.front_mut()
            && piece.request.test()?.is_some()
        {
            self.staged.pop_front();
        }
        self.start(link, port, Posting::Windowed)?;
        while let Some(piece) = self.in_place.last_mut()
            && piece.test()?.is_some()
        {
            self.in_place.pop();
        }
        Ok(self.staged.is_empty() && self.in_place.is_empty())
    }

    /// Copies the rest to buffers and lets it finish in the background, unless that takes more than
    /// `most_bytes` or MPI reads some records in place.
    pub(crate) fn detach(&mut self, link: &Link, port: &Port, most_bytes: usize) -> Result<()> {
        if self.in_place.is_empty() && link.wire.bytes(self.pieces.rows()) <= most_bytes {
            self.staged.drain(..).for_each(|piece| port.detach(piece));
            self.start(link, port, Posting::Buffered)?;
        }
        Ok(())
    }
}

pub(crate) struct Receiving<'a> {
    from: Rank,
    pieces: Pieces,
    /// For the next pieces in turn, the receive that was posted before the transfer began, if any.
    early: VecDeque<Option<InFlight>>,
    /// Like `early`, it is declared before `unpacker`, whose records it may write to.
    started: VecDeque<(Range<usize>, InFlight)>,
    /// Without one, pieces stay in their buffers.
    unpacker: Option<Unpacker<'a>>,
}

impl<'a> Receiving<'a> {
    #[inline]
    pub(crate) fn new(from: Rank, pieces: Pieces, unpacker: Unpacker<'a>) -> Self {
        Self::resume(from, pieces, VecDeque::new()).with(unpacker)
    }

    /// A transfer that has no unpacker yet. Those of the `early` receives that have no buffer must
    /// write to the records of the unpacker that it gets.
    #[inline]
    pub(crate) fn resume(from: Rank, pieces: Pieces, early: VecDeque<Option<InFlight>>) -> Self {
        Self { from, pieces, early, started: VecDeque::new(), unpacker: None }
    }

    /// Gives a transfer that had no unpacker the one for all its rows.
    #[inline]
    pub(crate) fn with<'b>(self, unpacker: Unpacker<'b>) -> Receiving<'b> {
        let Self { from, pieces, early, started, unpacker: old } = self;
        assert!(old.is_none());
        Receiving { from, pieces, early, started, unpacker: Some(unpacker) }
    }

    /// Starts the pieces that `posting` allows.
    pub(crate) fn start(&mut self, link: &Link, port: &Port, posting: Posting) -> Result<()> {
        let (wire, from) = (&link.wire, Some(self.from));
        let mut in_place = self.unpacker.as_mut().and_then(Unpacker::in_place);
        let needs_staging = !wire.is_verbatim() || in_place.is_none();
        while let Some(stages) = posting.stages(needs_staging, self.started.len())
            && let Some((rows, tag)) = self.pieces.next()
        {
            let piece = match (self.early.pop_front().flatten(), &mut in_place) {
                (Some(piece), _) => piece,
                // SAFETY: no other piece has these rows, and the receive ends before they are used.
                // Both ranks know the length of the transfer, and cut it in the same way.
                (None, Some(target)) if !stages => unsafe {
                    port.receive_rows(wire, target.slice(rows.clone()), from, Some(tag))?
                },
                (None, _) => port.receive(link.buffer(rows.len())?, from, Some(tag))?,
            };
            self.started.push_back((rows, piece));
        }
        Ok(())
    }

    /// Does what can be done without waiting, and tells whether the transfer is complete.
    pub(crate) fn advance(&mut self, link: &Link, port: &Port) -> Result<bool> {
        loop {
            self.start(link, port, Posting::Windowed)?;
            let Some((_, piece)) = self.started.front_mut() else { return Ok(true) };
            if piece.request.test()?.is_none() {
                return Ok(false);
            }
            let (rows, piece) = self.started.pop_front().expect("it has just been tested");
            if let (Some(buffer), Some(unpacker)) = (piece.finish()?, &mut self.unpacker) {
                let staged = buffer.records(0.., link.wire.row);
                link.abort_on_panic(|| unpacker.unpack(&link.wire, rows, staged));
            }
        }
    }

    /// Once the transfer is complete, gives the error of a value that was refused.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        self.unpacker.map_or(Ok(()), Unpacker::finish)
    }

    /// Cancels the pieces that have been started, and discards those that have come.
    pub(crate) fn cancel(mut self, port: &Port) -> Result<()> {
        self.started.iter_mut().try_for_each(|(_, piece)| port.cancel(piece).map(drop))
    }
}
