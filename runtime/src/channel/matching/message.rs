//! One message, as its sender and as its receiver see it.
#![forbid(unsafe_code)]

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::Id;
use super::early::EarlyReceives;
use super::ports::{EAGER_BYTES, Ports};
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::transport::{Buffer, InFlight, Packer, Posting, Receiving, Sending, copy};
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

/// A send that has waited for so long completes as a buffered one, if its records have been copied
/// anyway or still need to be.
const BUFFER_AFTER: Duration = Duration::from_millis(5);
const MOST_BUFFERED_BYTES: usize = 16 << 20;

impl Header {
    #[inline]
    fn read(buffer: &Buffer) -> Self {
        let mut header = Self::zeroed();
        let target = RecordsMut::bytes(bytemuck::bytes_of_mut(&mut header), 1);
        copy(buffer.records(..HEADER_BYTES, Element::Bytes(1)), target);
        header
    }
}

/// The number of rows in the message of a header that has come.
pub(super) fn rows_of(header: &InFlight) -> usize {
    Header::read(header.buffer.as_ref().expect("a header has a buffer")).rows
}

#[inline]
pub(super) fn receive_header(ports: &Ports, from: Origin) -> Result<InFlight> {
    let buffer = Buffer::new(HEADER_BYTES + EAGER_BYTES)?;
    ports.headers.receive(buffer, from.rank, from.tag.map(i32::from))
}

/// The parts of a message that MPI has not finished sending.
pub(crate) struct Outgoing<'a> {
    header: Option<Box<InFlight>>,
    body: Option<Box<Sending<'a>>>,
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub(super) fn start(
        ports: &Ports,
        mut packer: Packer<'a>,
        to: Address,
        number: usize,
        expects: Option<usize>,
        posting: Posting,
    ) -> Result<Self> {
        let (wire, rows, is_long) = (&ports.link.wire, packer.rows, ports.is_long(packer.rows));
        let mut buffer = Buffer::new(HEADER_BYTES + if is_long { 0 } else { wire.bytes(rows) })?;
        let expects = expects.unwrap_or(NO_REPLY);
        let header = Header { number, len: packer.len(), rows, expects };
        let room = buffer.uninit(..HEADER_BYTES, Element::Bytes(1));
        copy(Records::bytes(bytemuck::bytes_of(&header), 1), room);
        if !is_long {
            packer.pack(wire, 0..rows, buffer.uninit(HEADER_BYTES.., wire.row));
        }

        let mut outgoing = Self { header: None, body: None };
        let mut header = ports.headers.send(buffer, to.rank, to.tag.into())?;
        if is_long {
            let body = Box::new(Sending::new(packer, to.rank, ports.pieces(rows, to.tag)));
            outgoing.body.insert(body).start(&ports.link, &ports.bodies, posting)?;
        }
        // MPI has usually copied the header by now.
        if header.request.test()?.is_none() {
            match posting {
                Posting::Buffered => ports.headers.detach(header),
                _ => outgoing.header = Some(Box::new(header)),
            }
        }
        Ok(outgoing)
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.header.is_none() && self.body.is_none()
    }

    /// Tells whether the records may be changed again.
    #[inline]
    pub(crate) fn advance(&mut self, ports: &Ports, waited: Duration) -> Result<bool> {
        if waited > BUFFER_AFTER
            && let Some(most) = MOST_BUFFERED_BYTES.checked_sub(ports.reap()?)
        {
            if let Some(header) = self.header.take() {
                ports.headers.detach(*header);
            }
            if let Some(body) = &mut self.body {
                body.detach(&ports.link, &ports.bodies, most)?;
            }
        }
        if let Some(header) = &mut self.header
            && header.request.test()?.is_some()
        {
            self.header = None;
        }
        if let Some(body) = &mut self.body
            && body.advance(&ports.link, &ports.bodies)?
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
    rows: usize,
    payload: Payload,
}

enum Payload {
    /// The header, with the records after it.
    Eager(Buffer),
    Body(Box<Receiving<'static>>),
}

/// Records on their way into a target.
pub(crate) enum Delivery<'a> {
    /// The error is that of a value which was refused.
    Done(Result<()>),
    Started(Box<Receiving<'a>>),
}

impl Delivery<'_> {
    /// Does what can be done without waiting, and tells whether all records have come.
    #[inline]
    pub(crate) fn advance(&mut self, ports: &Ports) -> Result<bool> {
        match self {
            Self::Done(_) => Ok(true),
            Self::Started(body) => body.advance(&ports.link, &ports.bodies),
        }
    }

    /// The outcome, once all records have come.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::Done(outcome) => outcome,
            Self::Started(body) => body.finish(),
        }
    }
}

impl Message {
    /// Reads a header, and takes over the pieces of the body that early receives have. `owner` is
    /// the request that has matched the header, unless a blocking call has.
    #[inline]
    pub(super) fn new(
        ports: &Ports,
        sender: Address,
        header: InFlight,
        early: &mut EarlyReceives,
        owner: Option<Id>,
    ) -> Result<Self> {
        let buffer = header.finish()?.expect("a header has a buffer");
        let Header { number, len, rows, expects } = Header::read(&buffer);
        let Address { rank, tag } = sender;

        let payload = if ports.is_long(rows) {
            let pieces = ports.pieces(rows, tag);
            let claimed = early.claim(ports, owner, sender, pieces.clone())?;
            Payload::Body(Box::new(Receiving::resume(rank, pieces, claimed)))
        } else {
            if let Some(id) = owner {
                early.withdraw(ports, id)?;
            }
            Payload::Eager(buffer)
        };
        let expects = (expects != NO_REPLY).then_some(expects);
        Ok(Self { envelope: Envelope { rank, tag, len }, expects, number, rows, payload })
    }

    /// Starts to put the records into `target`, or to discard them.
    #[inline]
    pub(crate) fn deliver<'a>(
        self,
        ports: &Ports,
        target: Option<RecordsMut<'a>>,
        posting: Posting,
    ) -> Result<Delivery<'a>> {
        let (wire, rows) = (&ports.link.wire, self.rows);
        let mut unpacker = match target {
            Some(target) => wire.unpacker(target, rows),
            None => wire.discarder(rows),
        };
        match self.payload {
            Payload::Eager(buffer) => {
                unpacker.unpack(wire, 0..rows, buffer.records(HEADER_BYTES.., wire.row));
                Ok(Delivery::Done(unpacker.finish()))
            }
            Payload::Body(body) => {
                let mut body = Box::new(body.with(unpacker));
                body.start(&ports.link, &ports.bodies, posting)?;
                Ok(Delivery::Started(body))
            }
        }
    }

    /// Has the body received into buffers, so that the sender can go on.
    pub(super) fn buffer(&mut self, ports: &Ports) -> Result<()> {
        match &mut self.payload {
            Payload::Body(body) => body.start(&ports.link, &ports.bodies, Posting::Buffered),
            Payload::Eager(_) => Ok(()),
        }
    }

    /// Cancels the receives of the body, whose rest the teardown then discards.
    pub(super) fn cancel(self, ports: &Ports) -> Result<()> {
        match self.payload {
            Payload::Body(body) => body.cancel(&ports.bodies),
            Payload::Eager(_) => Ok(()),
        }
    }

    /// The error of a receive that had no room for this message.
    #[cold]
    pub(crate) fn refusal(&self, cause: Error) -> Error {
        cause.within(format_args!("{} is left for the next receive", self.envelope))
    }
}
