//! A message from one rank to another: a head, and then a body unless the records fit in the head.
//!
//! The head says how long the body is, so a receive never has to probe or to truncate.

use std::ffi::c_int;

use mpi::Rank;

use super::address::{Address, Envelope, Tag};
use super::block::Block;
use super::link::{Flight, Link, Span, tags};
use super::stream::{Cut, End, Stream};
use super::wire::{Records, Wire};
use crate::convert::Buffer;
use crate::error::Result;

/// Records of up to so many bytes ride in the head, which MPI then sends without a handshake.
pub(super) const INLINE_BYTES: usize = 4000;
const HEAD_BYTES: usize = size_of::<[u64; 2]>();

/// Names one of a rank's bodies that are started bit by bit, which could otherwise interleave.
pub(super) type Lane = u16;

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) len: usize,
    pub(super) tag: Tag,
    pub(super) lane: Lane,
    /// The length that the sender expects in return, if this is half of an exchange.
    pub(super) expects: Option<usize>,
}

impl Head {
    /// Lengths take 48 bits, which is all that an address space has.
    #[inline]
    fn encode(self) -> [u64; 2] {
        let expects = self.expects.map_or(0, |len| len as u64 + 1);
        [(self.len as u64) << 16 | u64::from(self.tag), expects << 16 | u64::from(self.lane)]
    }

    #[inline]
    fn decode([first, second]: [u64; 2]) -> Self {
        let expects = ((second >> 16) as usize).checked_sub(1);
        Self { len: (first >> 16) as usize, tag: first as Tag, lane: second as Lane, expects }
    }

    #[inline]
    pub(super) fn is_inline(self, wire: &Wire) -> bool {
        self.len * wire.size <= INLINE_BYTES
    }

    pub(super) fn needs_lane(self, wire: &Wire) -> bool {
        !wire.is_verbatim() && self.len > Cut::of_slice(wire).piece_len
    }

    /// MPI's tag for the body. Bodies without a lane are sent, and asked for, whole and in order.
    pub(super) fn body_tag(self, wire: &Wire) -> c_int {
        match self.needs_lane(wire) {
            true => tags::LANE + c_int::from(self.lane),
            false => tags::BODY + c_int::from(self.tag),
        }
    }
}

/// What is still in flight of one message, at either end.
pub(super) struct Transfer {
    head: Option<(Flight, Block)>,
    pub(super) body: Option<Stream>,
}

impl Transfer {
    /// # Safety
    ///
    /// The records must last until the transfer is complete or dropped.
    #[inline]
    pub(super) unsafe fn send(
        link: &Link,
        records: Records,
        to: Address,
        head: Head,
        far_ahead: bool,
    ) -> Result<Self> {
        let (wire, mut block) = (&link.wire, Block::new(HEAD_BYTES + INLINE_BYTES));
        let mut span = Span::new(block.start(), HEAD_BYTES, to.rank);
        // SAFETY: the block has room for a head with its records, and outlives the flight.
        unsafe {
            span.start.cast::<[u64; 2]>().write_unaligned(head.encode());
            if head.is_inline(wire) {
                wire.pack(records, span.start.add(HEAD_BYTES));
                span.len += records.len * wire.size;
            }
            let flight = link.start_send(span, tags::HEAD, false)?;
            let mut transfer = Self { head: Some((flight, block)), body: None };
            if !head.is_inline(wire) {
                let cut = Cut::of_slice(wire);
                let cut = if far_ahead { cut.far_ahead() } else { cut };
                let body = Stream::new(End::Send(records), to.rank, head.body_tag(wire), cut);
                // A lane is free again only when the peer has asked for all that is in it.
                transfer.body.insert(body.confirmed(head.needs_lane(wire))).start(link)?;
            }
            Ok(transfer)
        }
    }

    /// Does what can be done without waiting, and says whether the transfer is complete.
    #[inline]
    pub(super) fn advance(&mut self, link: &Link) -> Result<bool> {
        if let Some((flight, _)) = &mut self.head
            && link.has_landed(flight)?
        {
            self.head = None;
        }
        let body_is_complete = self.body.as_mut().map_or(Ok(true), |body| body.advance(link))?;
        Ok(body_is_complete && self.head.is_none())
    }
}

/// A message whose head has come.
pub(super) struct Arrival {
    pub(super) envelope: Envelope,
    pub(super) head: Head,
    body: Body,
}

enum Body {
    /// After the head, in the block that it came in.
    Inline(Block),
    Held(Buffer),
    /// Not yet asked for.
    Coming,
}

impl Arrival {
    /// Waits for the next head.
    #[inline]
    pub(super) fn next(link: &Link, from: Option<Rank>) -> Result<Self> {
        let len = HEAD_BYTES + INLINE_BYTES;
        let mut block = Block::new(len);
        // SAFETY: the block has room for the longest head, and every head begins with two words.
        let (rank, head) = unsafe {
            let rank = link.receive(block.start(), len, from, tags::HEAD)?;
            (rank, Head::decode(block.start().cast::<[u64; 2]>().read_unaligned()))
        };
        let body = if head.is_inline(&link.wire) { Body::Inline(block) } else { Body::Coming };
        Ok(Self { envelope: Envelope { rank, tag: head.tag, len: head.len }, head, body })
    }

    pub(super) fn is_coming(&self) -> bool {
        matches!(self.body, Body::Coming)
    }

    /// Gives up the block, for a message that may wait a long time among many.
    pub(super) fn compact(mut self, link: &Link) -> Result<Self> {
        if let Body::Inline(block) = &mut self.body {
            let mut held = link.note(Buffer::uninit(self.head.len, link.wire.size))?;
            // SAFETY: the block holds as many records after the head.
            unsafe {
                block.start().add(HEAD_BYTES).copy_to_nonoverlapping(held.as_mut_ptr(), held.len());
            }
            self.body = Body::Held(held);
        }
        Ok(self)
    }

    /// Fetches the body into a buffer of ours, so that the sender can go on, and calls `meanwhile`
    /// as it waits. With no memory for it, the body stays with the sender.
    #[cold]
    pub(super) fn hold(
        &mut self,
        link: &Link,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if self.is_coming()
            && let Ok(mut held) = Buffer::uninit(self.head.len, link.wire.size)
        {
            // SAFETY: the buffer has room for the body, and is dropped after the stream.
            let mut body =
                unsafe { self.stream(link, End::Hold(held.as_mut_ptr(), self.head.len)) };
            while !body.advance(link)? {
                meanwhile()?;
            }
            self.body = Body::Held(held);
        }
        Ok(())
    }

    /// Puts the records at `to`, or gives the transfer that will.
    ///
    /// # Safety
    ///
    /// `to` must have room for them until that transfer is complete or dropped.
    #[inline]
    pub(super) unsafe fn deliver(mut self, link: &Link, to: *mut u8) -> Result<Option<Transfer>> {
        // SAFETY: a body that has come holds `len` records, and the caller vouches for `to`.
        unsafe {
            let records = match &mut self.body {
                Body::Inline(block) => block.start().add(HEAD_BYTES),
                Body::Held(held) => held.as_mut_ptr(),
                Body::Coming => {
                    let mut body = self.stream(link, End::Receive(to, self.head.len));
                    body.start(link)?;
                    return Ok(Some(Transfer { head: None, body: Some(body) }));
                }
            };
            link.wire.unpack(records, to, self.head.len);
        }
        Ok(None)
    }

    unsafe fn stream(&self, link: &Link, end: End) -> Stream {
        let (tag, cut) = (self.head.body_tag(&link.wire), Cut::of_slice(&link.wire));
        // SAFETY: passed on from the caller.
        unsafe { Stream::new(end, self.envelope.rank, tag, cut) }
    }
}
