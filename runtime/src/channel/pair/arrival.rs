//! A message between two ranks, from the coming of its head until a receive takes it.

use std::rc::Rc;

use mpi::Rank;

use super::head::Head;
use super::transfer::Transfer;
use crate::channel::address::Envelope;
use crate::channel::transport::block::{Block, copy};
use crate::channel::transport::link::Link;
use crate::channel::transport::nearby::HEAD_ROOM;
use crate::channel::transport::stream::{End, Stream};
use crate::channel::transport::tags;
use crate::comm::roll_call::Word;
use crate::convert::Buffer;
use crate::error::Result;

/// A message whose head has come.
pub(super) struct Arrival {
    pub(super) envelope: Envelope,
    pub(super) head: Head,
    body: Body,
}

enum Body {
    /// In a block, after the room for a head.
    Inline(Block),
    /// In a buffer of ours, or on its way there while a transfer shares the buffer.
    Held(Rc<Buffer>),
    /// Not yet asked for.
    Coming,
}

impl Arrival {
    /// The next head, if one has come. It may be from a rank other than `from`.
    #[inline]
    pub(super) fn try_next(link: &Link, mut from: Option<Rank>) -> Result<Option<Self>> {
        if let Some(nearby) = &link.nearby {
            if let Some((rank, head)) = nearby.first_head() {
                // SAFETY: the inbox holds a head.
                let arrival = unsafe { Self::copied(link, rank, head) };
                nearby.remove_head();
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
        let Some(rank) = link.probe(from, tags::HEAD)?.filter(is_next) else { return Ok(None) };
        loop {
            if let Some(arrival) = Self::received(link, Some(rank))? {
                return Ok(Some(arrival));
            }
        }
    }

    /// [`try_next`](Self::try_next), but it waits briefly inside MPI if the head can only come from there.
    #[inline]
    pub(super) fn next(link: &Link, from: Option<Rank>) -> Result<Option<Self>> {
        match from.map_or(link.nearby.is_some(), |rank| link.neighbour(rank).is_some()) {
            true => Self::try_next(link, from),
            false => Self::received(link, from),
        }
    }

    #[inline]
    fn received(link: &Link, from: Option<Rank>) -> Result<Option<Self>> {
        let mut block = Block::new(HEAD_ROOM);
        // SAFETY: the block has room for the longest head, and then holds one.
        unsafe {
            Ok(link.receive(block.start(), HEAD_ROOM, from, tags::HEAD)?.map(|rank| {
                let head = Head::read(block.start());
                link.hear(Word::Sent);
                Self::new(link, rank, head, head.inline_bytes(&link.wire).map(|_| block))
            }))
        }
    }

    #[inline]
    unsafe fn copied(link: &Link, rank: Rank, from: *const u8) -> Self {
        // SAFETY: the caller vouches for a head, with its records after it if they are inline.
        unsafe {
            let head = Head::read(from);
            let block = head.inline_bytes(&link.wire).map(|len| {
                let mut block = Block::new(HEAD_ROOM);
                copy(from.add(head.size()), block.start().add(head.size()), len);
                block
            });
            Self::new(link, rank, head, block)
        }
    }

    #[inline]
    fn new(link: &Link, rank: Rank, head: Head, inline: Option<Block>) -> Self {
        link.count_head_from(rank);
        let envelope = Envelope { rank, tag: head.tag, len: head.len };
        Self { envelope, head, body: inline.map_or(Body::Coming, Body::Inline) }
    }

    pub(super) fn is_coming(&self) -> bool {
        matches!(self.body, Body::Coming)
    }

    /// Gives up the block, for a message that may wait a long time among many.
    pub(super) fn compact(mut self, link: &Link) -> Result<Self> {
        if let Body::Inline(block) = &mut self.body {
            let mut held = link.remember(Buffer::uninit(self.head.len, link.wire.size))?;
            // SAFETY: the block holds as many records after the head.
            unsafe {
                copy(block.start().add(self.head.size()), held.as_mut_ptr(), held.len());
            }
            self.body = Body::Held(held.into());
        }
        Ok(self)
    }

    /// Starts to fetch the body into a buffer of ours, so that the sender can go on. With no memory
    /// for it, the body stays with the sender.
    #[cold]
    pub(super) fn hold(&mut self, link: &Link) -> Result<Option<Transfer>> {
        if self.is_coming()
            && let Ok(mut held) = Buffer::uninit(self.head.len, link.wire.size)
        {
            // SAFETY: the buffer has room for the body, and the transfer keeps it.
            let body = unsafe { self.stream(link, End::Hold(held.as_mut_ptr(), self.head.len)) };
            let held = Rc::new(held);
            self.body = Body::Held(Rc::clone(&held));
            return Transfer::fetch(link, body, Some(held)).map(Some);
        }
        Ok(None)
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
                Body::Inline(block) => block.start().add(self.head.size()),
                Body::Held(held) if Rc::strong_count(held) == 1 => Buffer::as_ptr(held),
                Body::Held(held) => {
                    return Ok(Some(Transfer::unpack_later(Rc::clone(held), to, self.head.len)));
                }
                Body::Coming => {
                    let body = self.stream(link, End::Receive(to, self.head.len));
                    return Transfer::fetch(link, body, None).map(Some);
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
