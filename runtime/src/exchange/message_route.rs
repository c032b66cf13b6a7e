//! A link by MPI messages, through buffers of its own: MPI never sees the user's array.
//!
//! In each round both ranks send one message, which starts with a header. The last
//! that a rank ever sends has a header of zeros. Once both of those have arrived, no message is
//! left that a later communicator could be given.

use std::mem::MaybeUninit;

use mpi::Rank;

use crate::comm::communicator::Comm;
use crate::comm::counter::wait_for;
use crate::comm::request::Request;
use crate::error::{Result, ensure, error};
use crate::records::{Element, Records};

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
    /// Only its spare capacity is used, since records bring their padding.
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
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
        if !route.has_room_for(bytes) {
            // The spare room is for the next plan, which is often a little larger.
            let len = HEADER_BYTES + limit.min(bytes + bytes / 8);
            let short = |()| error!(Limit, "not enough memory for a message of {len} bytes");
            route.incoming = bytemuck::try_zeroed_vec(len).map_err(short)?;
            route.outgoing.try_reserve_exact(len).map_err(|_| short(()))?;
        }
        route.rank = rank;
        Ok(route)
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        HEADER_BYTES + bytes <= self.incoming.len()
    }

    /// Starts the receive of the peer's next message, unless that is done.
    pub(super) fn expect(&mut self, comm: &Comm) -> Result<()> {
        if self.receiving.is_none() {
            // SAFETY: by the invariant, the buffer is MPI's for as long as the request lives.
            let room = unsafe { &mut *std::ptr::from_mut(&mut self.incoming[..]) };
            self.receiving = Some(comm.irecv_bytes(room, self.rank, TAG)?);
        }
        Ok(())
    }

    /// The buffer for the next piece. The last send must be complete.
    pub(super) fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        assert!(self.sending.is_none());
        &mut self.outgoing.spare_capacity_mut()[HEADER_BYTES..]
    }

    /// Sends the first `len` bytes of the [`room`](Self::room).
    pub(super) fn send(&mut self, comm: &Comm, header: [u64; 2], len: usize) -> Result<()> {
        let (header, len): ([u8; HEADER_BYTES], _) = (bytemuck::cast(header), HEADER_BYTES + len);
        let message = &mut self.outgoing.spare_capacity_mut()[..len];
        message[..HEADER_BYTES].copy_from_slice(&header.map(MaybeUninit::new));
        // SAFETY: these bytes have been written, and by the invariant are MPI's from now on.
        let message = unsafe { Records::from_raw(self.outgoing.as_ptr(), len, Element::Opaque(1)) };
        self.sending = Some(comm.isend(message, self.rank, TAG)?);
        Ok(())
    }

    /// Waits for the header and the piece that are expected, unless the peer has closed its end. The
    /// piece stays in place until the next is expected.
    pub(super) fn receive(&mut self, comm: &Comm) -> Result<Option<([u64; 2], *const [u8])>> {
        let header = complete(comm, self.rank, &mut self.receiving)?.and_then(|()| self.header());
        Ok(header.map(|header| (header, &raw const self.incoming[HEADER_BYTES..])))
    }

    /// Waits until the piece has left the buffer. The peer expects it, once its own has come.
    pub(super) fn complete_send(&mut self, comm: &Comm) -> Result<Option<()>> {
        complete(comm, self.rank, &mut self.sending)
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
            self.header();
        }
        Ok(())
    }

    /// That of the message that has come, unless it is the last.
    fn header(&mut self) -> Option<[u64; 2]> {
        assert!(self.receiving.is_none());
        let header = bytemuck::pod_read_unaligned(&self.incoming[..HEADER_BYTES]);
        self.has_received_last = header == [0; 2];
        (!self.has_received_last).then_some(header)
    }
}

/// Waits for a request and removes it. It gives `None` if `peer` ends first.
fn complete(comm: &Comm, peer: Rank, request: &mut Option<Request<'_>>) -> Result<Option<()>> {
    let Some(pending) = request else { return Ok(Some(())) };
    let status = wait_for(comm, peer, || pending.test().transpose()).transpose()?;
    Ok(status.map(|_| *request = None))
}
