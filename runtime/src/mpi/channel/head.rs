//! A message from one rank to another: a head, and then a body unless the records fit in the head.
//!
//! The head says how long the body is, so a receive never has to probe or to truncate.

use std::ffi::c_int;

use mpi::Rank;

use super::address::{Address, Envelope, Tag};
use super::block::{Block, copy};
use super::link::{Flight, Link, Span, tags};
use super::nearby::HEAD_ROOM;
use super::stream::{Cut, End, Stream};
use super::wire::{Records, Wire};
use crate::convert::Buffer;
use crate::error::Result;

/// Records of up to so many bytes ride in the head, which MPI then sends without a handshake.
const INLINE_BYTES: usize = 4000;
const HEAD_BYTES: usize = size_of::<[u64; 2]>();
const _: () = assert!(HEAD_BYTES + INLINE_BYTES <= HEAD_ROOM);

/// Names one of a rank's bodies that are started bit by bit, which could otherwise interleave.
pub(super) type Lane = u16;
/// The lane of a body that goes through its sender's pipe.
pub(super) const PIPE: Lane = Lane::MAX;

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

    /// # Safety
    ///
    /// `from` must point to a head.
    #[inline]
    unsafe fn read(from: *const u8) -> Self {
        // SAFETY: passed on from the caller.
        Self::decode(unsafe { from.cast::<[u64; 2]>().read_unaligned() })
    }

    /// The bytes of the records that ride in the head, unless they follow in a body.
    #[inline]
    pub(super) fn inline_bytes(self, wire: &Wire) -> Option<usize> {
        Some(self.len * wire.size).filter(|&bytes| bytes <= INLINE_BYTES)
    }

    #[inline]
    pub(super) fn needs_lane(self, wire: &Wire) -> bool {
        self.lane != PIPE && !wire.is_verbatim() && self.len > Cut::of_slice(wire).piece_len
    }

    fn cut(self, wire: &Wire) -> Cut {
        if self.lane == PIPE { Cut::piped(wire) } else { Cut::of_slice(wire) }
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
    /// Starts a message, and gives what is left of it.
    ///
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
    ) -> Result<Option<Self>> {
        let (wire, inline_bytes) = (&link.wire, head.inline_bytes(&link.wire));
        // SAFETY: both places that this is given have room for a head with its records.
        let write = |place: *mut u8| unsafe {
            if inline_bytes.is_some() {
                wire.pack(records, place.add(HEAD_BYTES));
            }
            place.cast::<[u64; 2]>().write_unaligned(head.encode());
        };
        let mut transfer = Self { head: None, body: None };
        if !link.neighbour(to.rank).is_some_and(|neighbour| neighbour.post_head(write)) {
            let mut block = Block::new(HEAD_ROOM);
            write(block.start());
            let span = Span::new(block.start(), HEAD_BYTES + inline_bytes.unwrap_or(0), to.rank);
            // SAFETY: the block outlives the flight.
            transfer.head = Some((unsafe { link.start_send(span, tags::HEAD, false) }?, block));
        }
        if inline_bytes.is_none() {
            let cut = if far_ahead { head.cut(wire).far_ahead() } else { head.cut(wire) };
            // SAFETY: passed on from the caller.
            let body =
                unsafe { Stream::new(End::Send(records), to.rank, head.body_tag(wire), cut) };
            // A lane is free again only when the peer has asked for all that is in it.
            transfer.body.insert(body.confirmed(head.needs_lane(wire))).start(link)?;
        }
        Ok((transfer.head.is_some() || transfer.body.is_some()).then_some(transfer))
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
    /// In a block, after the room for a head.
    Inline(Block),
    Held(Buffer),
    /// Not yet asked for.
    Coming,
}

impl Arrival {
    /// The next head, if one has come. It may be from a rank other than `from`.
    #[inline]
    pub(super) fn try_next(link: &Link, mut from: Option<Rank>) -> Result<Option<Self>> {
        if let Some(nearby) = &link.nearby {
            // SAFETY: the inbox shows a head.
            let read = |rank, head| unsafe { Self::copied(link, rank, head) };
            if let Some(arrival) = nearby.take_head(read) {
                return Ok(Some(arrival));
            } else if nearby.has_diverted_heads() {
                from = None;
            } else if from.map_or(nearby.has_all_ranks, |rank| nearby.neighbour(rank).is_some()) {
                return Ok(None);
            }
        }
        let is_next = |&rank: &Rank| match &link.nearby {
            Some(nearby) if nearby.neighbour(rank).is_some() => nearby.admit_diverted_head(),
            _ => true,
        };
        let rank = link.probe(from, tags::HEAD)?.filter(is_next);
        rank.map(|rank| Self::received(link, Some(rank))).transpose()
    }

    /// [`try_next`](Self::try_next), but it waits inside MPI if the head can only come from there.
    #[inline]
    pub(super) fn next(link: &Link, from: Option<Rank>) -> Result<Option<Self>> {
        match from.map_or(link.nearby.is_some(), |rank| link.neighbour(rank).is_some()) {
            true => Self::try_next(link, from),
            false => Self::received(link, from).map(Some),
        }
    }

    #[inline]
    fn received(link: &Link, from: Option<Rank>) -> Result<Self> {
        let mut block = Block::new(HEAD_ROOM);
        // SAFETY: the block has room for the longest head, and then holds one.
        let (rank, head) = unsafe {
            (link.receive(block.start(), HEAD_ROOM, from, tags::HEAD)?, Head::read(block.start()))
        };
        Ok(Self::new(rank, head, head.inline_bytes(&link.wire).map(|_| block)))
    }

    #[inline]
    unsafe fn copied(link: &Link, rank: Rank, from: *const u8) -> Self {
        // SAFETY: the caller vouches for a head, with its records after it if they are inline.
        unsafe {
            let head = Head::read(from);
            let block = head.inline_bytes(&link.wire).map(|len| {
                let mut block = Block::new(HEAD_ROOM);
                copy(from.add(HEAD_BYTES), block.start().add(HEAD_BYTES), len);
                block
            });
            Self::new(rank, head, block)
        }
    }

    #[inline]
    fn new(rank: Rank, head: Head, inline: Option<Block>) -> Self {
        let envelope = Envelope { rank, tag: head.tag, len: head.len };
        Self { envelope, head, body: inline.map_or(Body::Coming, Body::Inline) }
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
        let (tag, cut) = (self.head.body_tag(&link.wire), self.head.cut(&link.wire));
        // SAFETY: passed on from the caller.
        unsafe { Stream::new(end, self.envelope.rank, tag, cut) }
    }
}
