//! One message, as its sender and as its receiver see it.
#![forbid(unsafe_code)]

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::channel::address::{Address, Envelope, Origin, Tag};
use crate::channel::transport::{
    Buffer, InFlight, Link, Packer, Port, Posting, Receiving, Sending, copy,
};
use crate::comm::request::Status;
use crate::error::{Error, Result};
use crate::records::{Element, Records, RecordsMut};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// It grows with each message of the sender.
    number: usize,
    len: usize,
    rows: usize,
    /// The number of records that the sender expects in return.
    expects: usize,
}

const HEADER_BYTES: usize = size_of::<Header>();
/// What a message expects unless it is half of an exchange.
const NO_REPLY: usize = usize::MAX;
/// Records of up to so many bytes are sent with the header, which MPI then still sends eagerly.
const EAGER_BYTES: usize = 4000;

/// A send that has waited for so long completes as a buffered one, if its records have been copied
/// anyway or still need to be.
const BUFFER_AFTER: Duration = Duration::from_millis(5);
const MOST_BUFFERED_BYTES: usize = 16 << 20;

/// Whether a message of so many rows has a body.
#[inline]
pub(super) fn is_long(link: &Link, rows: usize) -> bool {
    link.wire.bytes(rows) > EAGER_BYTES
}

#[inline]
pub(super) fn receive_header(headers: &Port, from: Origin) -> Result<InFlight<'static>> {
    headers.receive(Buffer::new(HEADER_BYTES + EAGER_BYTES)?, from.rank, from.tag.map(i32::from))
}

/// The sender and the tag of a header, once it has come.
#[inline]
pub(super) fn sender_of(header: &mut InFlight) -> Result<Option<Address>> {
    Ok(header.request.test()?.map(address_of))
}

/// The same for the first header that `from` accepts and that no receive has matched.
pub(super) fn probe_header(headers: &Port, from: Origin) -> Result<Option<Address>> {
    Ok(headers.comm.iprobe(from.rank, from.tag.map(i32::from))?.map(address_of))
}

#[inline]
fn address_of(status: Status) -> Address {
    Address { rank: status.source(), tag: status.tag() as Tag }
}

/// The parts of a message that MPI has not finished sending.
pub(crate) struct Outgoing<'a> {
    header: Option<Box<InFlight<'static>>>,
    body: Option<Box<Sending<'a>>>,
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub(super) fn start(
        (link, headers): (&Link, &Port),
        mut packer: Packer<'a>,
        (to, number): (Address, usize),
        expects: Option<usize>,
        posting: Posting,
    ) -> Result<Self> {
        let (wire, rows, is_long) = (&link.wire, packer.rows, is_long(link, packer.rows));
        let mut buffer = Buffer::new(HEADER_BYTES + if is_long { 0 } else { wire.bytes(rows) })?;
        let header =
            Header { number, len: packer.len(), rows, expects: expects.unwrap_or(NO_REPLY) };
        copy(
            Records::bytes(bytemuck::bytes_of(&header), 1),
            buffer.uninit(..HEADER_BYTES, Element::Bytes(1)),
        );
        if !is_long {
            packer.pack(wire, 0..rows, buffer.uninit(HEADER_BYTES.., wire.row));
        }
        let mut header = headers.send(buffer, to.rank, to.tag.into())?;
        // MPI has usually copied a short message by now.
        let mut header = header.request.test()?.is_none().then(|| Box::new(header));
        if let Some(send) = header.take_if(|_| posting == Posting::Buffered) {
            headers.detach(*send);
        }
        let mut body =
            is_long.then(|| Box::new(Sending::new(packer, to.rank, link.pieces(rows, to.tag))));
        body.iter_mut().try_for_each(|body| body.start(link, posting))?;
        Ok(Self { header, body })
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.header.is_none() && self.body.is_none()
    }

    /// Tells whether the records may be changed again.
    #[inline]
    pub(super) fn advance(
        &mut self,
        (link, headers): (&Link, &Port),
        waited: Duration,
    ) -> Result<bool> {
        if waited > BUFFER_AFTER
            && let Some(most) = MOST_BUFFERED_BYTES.checked_sub(link.port.reap()? + headers.reap()?)
        {
            self.header.take().into_iter().for_each(|header| headers.detach(*header));
            self.body.iter_mut().try_for_each(|body| body.detach(link, most))?;
        }
        if let Some(header) = &mut self.header
            && header.request.test()?.is_some()
        {
            self.header = None;
        }
        if let Some(body) = &mut self.body
            && body.advance(link)?
        {
            self.body = None;
        }
        Ok(self.is_complete())
    }
}

/// A message whose header has come.
pub(crate) struct Message {
    pub(crate) envelope: Envelope,
    /// The length that the sender expects in return, if this is half of an exchange.
    pub(crate) expects: Option<usize>,
    pub(super) number: usize,
    pub(super) rows: usize,
    payload: Payload,
}

enum Payload {
    /// The header, with the records after it.
    Eager(Buffer),
    Body(Box<Receiving<'static>>),
}

pub(crate) enum Delivery<'a> {
    /// The error is that of a value which was refused.
    Done(Result<()>),
    Started(Box<Receiving<'a>>),
}

impl Delivery<'_> {
    /// The outcome, once the transfer is complete.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::Done(outcome) => outcome,
            Self::Started(body) => body.finish(),
        }
    }
}

impl Message {
    #[inline]
    pub(super) fn new(link: &Link, sender: Address, header: InFlight) -> Result<Self> {
        let (buffer, mut header) =
            (header.finish()?.expect("a header has a buffer"), Header::zeroed());
        let target = RecordsMut::bytes(bytemuck::bytes_of_mut(&mut header), 1);
        copy(buffer.records(..HEADER_BYTES, Element::Bytes(1)), target);
        let (Header { number, len, rows, expects }, Address { rank, tag }) = (header, sender);
        let payload = match is_long(link, rows) {
            true => Payload::Body(Receiving::new(Some(rank), link.pieces(rows, tag), None).into()),
            false => Payload::Eager(buffer),
        };
        let expects = (expects != NO_REPLY).then_some(expects);
        Ok(Self { envelope: Envelope { rank, tag, len }, expects, number, rows, payload })
    }

    /// Starts to put the records into `target`, or to discard them.
    #[inline]
    pub(crate) fn deliver<'a>(self, link: &Link, target: Option<RecordsMut<'a>>) -> Delivery<'a> {
        let (wire, rows) = (&link.wire, self.rows);
        let mut unpacker = match target {
            Some(target) => wire.unpacker(target, rows),
            None => wire.discarder(rows),
        };
        match self.payload {
            Payload::Body(body) => Delivery::Started(body.with(unpacker).into()),
            Payload::Eager(buffer) => {
                unpacker.unpack(wire, 0..rows, buffer.records(HEADER_BYTES.., wire.row));
                Delivery::Done(unpacker.finish())
            }
        }
    }

    /// Has the body received into buffers, so that the sender can go on.
    pub(super) fn buffer(&mut self, link: &Link) -> Result<()> {
        match &mut self.payload {
            Payload::Body(body) => body.start(link, Posting::Buffered, true),
            Payload::Eager(_) => Ok(()),
        }
    }

    /// The error of a receive that had no room for this message.
    #[cold]
    pub(crate) fn refusal(&self, cause: Error) -> Error {
        cause.within(format_args!("{} is left for the next receive", self.envelope))
    }
}
