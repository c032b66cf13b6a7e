//! A link by MPI messages, through buffers of its own: MPI never sees the user's array.
//!
//! In each round both ranks send one message, which starts with the signature of the call. The last
//! that a rank ever sends has the signature zero. Once both of those have arrived, no message is
//! left that a later communicator could be given.

use mpi::Rank;

use super::arrays::{Arrays, Source};
use super::piece::{Arrival, Call, Piece};
use crate::comm::communicator::Comm;
use crate::comm::counter::wait_for;
use crate::comm::request::Request;
use crate::convert::Buffer;
use crate::error::{Result, ensure};
use crate::records::{Element, Records, RecordsMut};

/// It keeps the records as well aligned as the allocator would.
const HEADER_BYTES: usize = 16;
static LAST_MESSAGE: [u8; HEADER_BYTES] = [0; HEADER_BYTES];
const TAG: i32 = 0;

/// One end of a link.
///
/// Invariant: while there is a request, only MPI uses its buffer. Requests are declared first, and
/// so end before their buffers are freed.
#[derive(Default)]
pub(super) struct MessageRoute {
    sending: Option<Request<'static>>,
    receiving: Option<Request<'static>>,
    sending_last: Option<Request<'static>>,
    outgoing: Buffer,
    incoming: Buffer,
    rank: Rank,
    has_received_last: bool,
}

impl MessageRoute {
    /// For pieces of at most `bytes`. It takes over the buffers of an `old` route, if they will do.
    pub(super) fn new(rank: Rank, bytes: usize, old: Option<Self>) -> Result<Self> {
        let limit = i32::MAX as usize - HEADER_BYTES;
        ensure!(bytes <= limit, Limit, "a ghost can have at most {limit} bytes, not {bytes}");
        let mut route = old.unwrap_or_default();
        assert!(route.sending.is_none() && route.receiving.is_none());
        if route.outgoing.len() < HEADER_BYTES + bytes {
            // The spare room is for the next plan, which is often a little larger.
            let buffer = || Buffer::zeroed(HEADER_BYTES + limit.min(bytes + bytes / 8), 1);
            (route.outgoing, route.incoming) = (buffer()?, buffer()?);
        }
        route.rank = rank;
        Ok(route)
    }

    /// Starts the receive of the peer's next message, unless that is done.
    pub(super) fn expect(&mut self, comm: &Comm) -> Result<()> {
        if self.receiving.is_none() {
            let (first, len) = (self.incoming.as_mut_ptr(), self.incoming.len());
            // SAFETY: the buffer has `len` bytes, which are MPI's by the invariant.
            self.receiving = Some(unsafe {
                comm.irecv(
                    RecordsMut::from_raw(first, len, Element::Bytes(1), false),
                    self.rank,
                    TAG,
                )
            }?);
        }
        Ok(())
    }

    /// The last send must be complete.
    pub(super) fn send(
        &mut self,
        comm: &Comm,
        call: &Call,
        piece: Piece,
        from: &dyn Source,
    ) -> Result<()> {
        let (len, element) = (piece.packed_len(false), call.transfer.pack.target());
        let (first, bytes) = (self.outgoing.as_mut_ptr(), HEADER_BYTES + len * element.size());
        assert!(self.sending.is_none() && bytes <= self.outgoing.len());
        // SAFETY: the buffer has room, and is free until the request gives it to MPI.
        let message = unsafe {
            first.cast::<u64>().write_unaligned(call.signature());
            let room = RecordsMut::from_raw(first.add(HEADER_BYTES), len, element, false);
            piece.pack(call, from, room, false)?;
            Records::from_raw(first, bytes, Element::Bytes(1))
        };
        self.sending = Some(comm.isend(message, self.rank, TAG)?);
        Ok(())
    }

    /// The piece must be expected.
    pub(super) fn receive(
        &mut self,
        comm: &Comm,
        call: &Call,
        piece: Piece,
        to: &mut dyn Arrays,
    ) -> Result<Arrival> {
        match self.next_signature(comm)? {
            0 => return Ok(Arrival::Closed),
            signature if signature != call.signature() => return Ok(Arrival::OtherCall),
            _ => {}
        }
        let (len, element) = (piece.packed_len(false), call.transfer.unpack.source());
        assert!(HEADER_BYTES + len * element.size() <= self.incoming.len());
        // SAFETY: the peer has packed these records, by the opposite link and for the same call.
        let records =
            unsafe { Records::from_raw(self.incoming.as_ptr().add(HEADER_BYTES), len, element) };
        piece.unpack(call, records, None, to).map(|()| Arrival::Delivered)
    }

    /// Waits until the piece has left the buffer. The peer expects it, once its own has come.
    pub(super) fn complete_send(&mut self, comm: &Comm) -> Result<Arrival> {
        let is_complete = complete(comm, self.rank, &mut self.sending)?;
        Ok(if is_complete { Arrival::Delivered } else { Arrival::Closed })
    }

    /// Sends the last message, unless that is done. It does not wait.
    pub(super) fn close(&mut self, comm: &Comm) -> Result<()> {
        if self.sending_last.is_none() {
            self.sending_last =
                Some(comm.isend(Records::bytes(&LAST_MESSAGE, 1), self.rank, TAG)?);
        }
        Ok(())
    }

    /// Receives all that the peer has sent, which has closed its end too.
    pub(super) fn drain(&mut self, comm: &Comm) -> Result<()> {
        while !self.has_received_last {
            self.expect(comm)?;
            self.receiving.take().map_or(Ok(()), |mut request| request.wait().map(drop))?;
            self.read_signature();
        }
        Ok(())
    }

    /// Waits for the expected message. A peer that has ended counts as having sent its last.
    fn next_signature(&mut self, comm: &Comm) -> Result<u64> {
        Ok(if complete(comm, self.rank, &mut self.receiving)? { self.read_signature() } else { 0 })
    }

    fn read_signature(&mut self) -> u64 {
        assert!(self.receiving.is_none());
        // SAFETY: the buffer is free, and starts with zeros or with a header.
        let signature = unsafe { self.incoming.as_ptr().cast::<u64>().read_unaligned() };
        self.has_received_last = signature == 0;
        signature
    }
}

/// Waits for a request and removes it, unless `peer` ends first.
fn complete(comm: &Comm, peer: Rank, request: &mut Option<Request<'_>>) -> Result<bool> {
    if let Some(pending) = request
        && wait_for(comm, peer, || pending.test().transpose()).transpose()?.is_some()
    {
        *request = None;
    }
    Ok(request.is_none())
}
