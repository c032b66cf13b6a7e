//! A message between two ranks while it is in flight.

use super::address::Address;
use super::head::Head;
use super::link::{Flight, Link, Span};
use super::stream::{End, Stream};
use super::tags;
use super::wire::Outgoing;
use crate::convert::Buffer;
use crate::error::Result;

/// What is still in flight of one message, at either end.
pub(super) struct Transfer {
    head: Option<(Flight, Buffer)>,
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
        let mut transfer = Self { head: None, body: None };
        if !link.neighbour(to.rank).is_some_and(|neighbour| neighbour.post_head(write)) {
            let mut bytes =
                link.note(Buffer::uninit(head.size() + inline_bytes.unwrap_or(0), 1))?;
            write(bytes.as_mut_ptr());
            let span = Span::new(bytes.as_ptr(), bytes.len(), to.rank);
            // SAFETY: the buffer outlives the flight.
            transfer.head = Some((unsafe { link.start_send(span, tags::HEAD, false) }?, bytes));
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

    pub(super) fn of_body(body: Stream) -> Self {
        Self { head: None, body: Some(body) }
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
