//! A message between two ranks while it is in flight.

use std::rc::Rc;

use super::head::Head;
use crate::channel::address::Address;
use crate::channel::transport::link::{Link, MpiRequest, Span};
use crate::channel::transport::stream::{End, Stream};
use crate::channel::transport::tags;
use crate::channel::transport::wire::Outgoing;
use crate::comm::roll_call::Word;
use crate::convert::Buffer;
use crate::error::Result;

/// What is still in flight of one message, at either end.
#[derive(Default)]
pub(super) struct Transfer {
    head: Option<(MpiRequest, Buffer)>,
    /// Before the buffer that it fills, so that it is dropped first.
    pub(super) body: Option<Stream>,
    /// The buffer of ours that the body goes to. It is full once the transfer has let go of it.
    fills: Option<Rc<Buffer>>,
    /// Such a buffer, and the place and number of the records that it is unpacked to when full.
    empties: Option<(Rc<Buffer>, *mut u8, usize)>,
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
        records: Outgoing,
        to: Address,
        head: Head,
        far_ahead: bool,
    ) -> Result<Option<Self>> {
        let (wire, inline_bytes) = (&link.wire, head.inline_bytes(&link.wire));
        // SAFETY: both places that this is given have room for a head with its records.
        let write = |place: *mut u8| unsafe {
            if inline_bytes.is_some() {
                wire.pack(records, place.add(head.size()));
            }
            head.write(place);
        };
        let mut transfer = Self::default();
        link.own_heads.set(link.own_heads.get() + usize::from(to.rank == link.comm.rank()));
        if !link.neighbour(to.rank).is_some_and(|neighbour| neighbour.post_head(write)) {
            let mut bytes =
                link.remember(Buffer::uninit(head.size() + inline_bytes.unwrap_or(0), 1))?;
            write(bytes.as_mut_ptr());
            let span = Span::new(bytes.as_ptr(), bytes.len(), to.rank);
            // SAFETY: the buffer outlives the request.
            transfer.head = Some((unsafe { link.start_send(span, tags::HEAD, false) }?, bytes));
            link.tell(Word::Sent, to.rank);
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

    /// Starts to receive a body, which may go to a buffer that it `fills`.
    pub(super) fn fetch(link: &Link, body: Stream, fills: Option<Rc<Buffer>>) -> Result<Self> {
        if !body.cut.is_piped {
            link.tell(Word::Fetched, body.peer);
        }
        let mut transfer = Self { fills, ..Self::default() };
        transfer.body.insert(body).start(link)?;
        Ok(transfer)
    }

    /// # Safety
    ///
    /// The buffer must come to hold `len` records, for which `to` has room as long as this lasts.
    pub(super) unsafe fn unpack_later(buffer: Rc<Buffer>, to: *mut u8, len: usize) -> Self {
        Self { empties: Some((buffer, to, len)), ..Self::default() }
    }

    /// Whether it waits only for a receiver.
    pub(super) fn is_send(&self) -> bool {
        self.body.as_ref().map_or(self.empties.is_none(), Stream::is_send)
    }

    /// Does what can be done without waiting, and says whether the transfer is complete.
    #[inline]
    pub(super) fn advance(&mut self, link: &Link) -> Result<bool> {
        if let Some((request, _)) = &mut self.head
            && link.is_complete(request)?
        {
            self.head = None;
        }
        if let Some(body) = &mut self.body
            && body.advance(link)?
        {
            if body.is_send() && !body.cut.is_piped {
                link.hear(Word::Fetched);
            }
            (self.body, self.fills) = (None, None);
        }
        let is_full = |(buffer, ..): &mut (_, _, _)| Rc::strong_count(buffer) == 1;
        if let Some((buffer, to, len)) = self.empties.take_if(is_full) {
            // SAFETY: whoever made the transfer vouched for both places.
            unsafe { link.wire.unpack(Buffer::as_ptr(&buffer), to, len) };
        }
        Ok(self.head.is_none() && self.body.is_none() && self.empties.is_none())
    }
}
