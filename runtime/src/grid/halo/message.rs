//! A link by MPI messages, through buffers of its own: MPI never sees the user's array.
//!
//! A message's length also says what its sender is doing. It has one byte to spare when adding,
//! and the last that each end ever sends is empty.

use std::ffi::c_int;

use mpi::ffi::{self, MPI_Request, MPI_Status};

use super::job::{Flow, Job};
use super::link::Link;
use super::neighbours::Arrival;
use crate::comm::communicator::Comm;
use crate::comm::progress;
use crate::comm::runtime::{call, ready};
use crate::convert::Buffer;
use crate::error::{Result, ensure};
use crate::geometry::Region;

pub(super) struct Messages {
    outgoing: Slot,
    incoming: Slot,
    /// The sending of our empty message.
    last: Option<MPI_Request>,
    has_sent_last: bool,
    has_received_last: bool,
}

/// A buffer, and the request that is using it.
struct Slot {
    buffer: Buffer,
    request: Option<MPI_Request>,
}

impl Messages {
    /// For pieces of at most `room` bytes. Once used, it must be kept until it has parted.
    pub(super) fn new(room: usize) -> Result<Self> {
        let limit = c_int::MAX as usize - 2;
        ensure!(room <= limit, Limit, "a halo sends cells of at most {limit} bytes, not {room}");
        let slot = || Buffer::zeroed(room + 2, 1).map(|buffer| Slot { buffer, request: None });
        let (outgoing, incoming) = (slot()?, slot()?);
        Ok(Self { outgoing, incoming, last: None, has_sent_last: false, has_received_last: false })
    }

    /// # Safety
    ///
    /// MPI must be ready, and the last piece must have been taken.
    pub(super) unsafe fn expect(&mut self, comm: &Comm, link: &Link) -> Result<()> {
        let Slot { buffer, request } = &mut self.incoming;
        let (len, rank, tag) = (buffer.len() as c_int, link.rank as _, link.theirs.number as _);
        // SAFETY: the buffer is free, and is kept for as long as there is a request.
        unsafe {
            let (bytes, mut new) = (buffer.as_mut_ptr().cast(), std::mem::zeroed());
            call!(MPI_Irecv(bytes, len, ffi::RSMPI_UINT8_T, rank, tag, comm.raw(), &mut new))?;
            *request = Some(new);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// MPI must be ready, the last piece must be settled, and this one must fit.
    pub(super) unsafe fn offer(
        &mut self,
        comm: &Comm,
        job: &Job<'_>,
        link: &Link,
        piece: &Region,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            job.pack(&link.ours, piece, self.outgoing.buffer.as_mut_ptr())?;
            self.outgoing.request = Some(self.send(comm, link, message_len(job, piece))?);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// MPI must be ready, and the piece must be expected.
    pub(super) unsafe fn take(
        &mut self,
        comm: &Comm,
        job: &Job<'_>,
        link: &Link,
        piece: &Region,
    ) -> Result<Arrival> {
        // SAFETY: a message of the right length is this piece, packed by an equal plan.
        unsafe {
            let mut status = std::mem::zeroed();
            let mut tested = Ok(false);
            comm.wait_in_step(|| {
                tested = is_complete(&mut self.incoming.request, &mut status);
                !matches!(tested, Ok(false))
            })?;
            let len = tested.and_then(|_| self.received(&status))?;
            if len != message_len(job, piece) {
                return Ok(if len == 0 { Arrival::Left } else { Arrival::OtherCall });
            }
            job.unpack(self.incoming.buffer.as_mut_ptr(), &link.ours, piece)?;
        }
        Ok(Arrival::Delivered)
    }

    /// Waits until what was sent has left the buffer. The neighbour expects it, once its own has come.
    pub(super) fn settle(&mut self) -> Result<()> {
        ready()?;
        let Some(request) = self.outgoing.request.take() else { return Ok(()) };
        // SAFETY: MPI is ready, and the request is live.
        unsafe { progress::wait(request, ffi::RSMPI_STATUS_IGNORE) }
    }

    /// Answers the neighbour's next piece with the empty message, unless that is done.
    pub(super) fn leave(&mut self, comm: &Comm, link: &Link) -> Result<()> {
        if !self.has_sent_last {
            ready()?;
            // SAFETY: MPI is ready.
            self.last = Some(unsafe { self.send(comm, link, 0) }?);
            self.has_sent_last = true;
        }
        Ok(())
    }

    /// Leaves, throws away what has come, and tells whether both ends are done. It does not wait.
    pub(super) fn part(&mut self, comm: &Comm, link: &Link) -> Result<bool> {
        self.leave(comm, link)?;
        // SAFETY: MPI is ready for each call, and a new receive starts only after the last.
        unsafe {
            let mut status = std::mem::zeroed();
            while !self.has_received_last {
                ready()?;
                if self.incoming.request.is_none() {
                    self.expect(comm, link)?;
                }
                if !is_complete(&mut self.incoming.request, &mut status)? {
                    return Ok(false);
                }
                self.received(&status)?;
            }
            Ok(is_complete(&mut self.outgoing.request, &mut status)?
                && is_complete(&mut self.last, &mut status)?)
        }
    }

    /// The length of the message that has come. MPI must be ready.
    unsafe fn received(&mut self, status: &MPI_Status) -> Result<c_int> {
        let mut len = 0;
        // SAFETY: passed on from the caller.
        unsafe { call!(MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut len)) }?;
        self.has_received_last = len == 0;
        Ok(len)
    }

    /// Sends the start of the outgoing buffer. MPI must be ready.
    unsafe fn send(&self, comm: &Comm, link: &Link, len: c_int) -> Result<MPI_Request> {
        let (rank, tag) = (link.rank as _, link.ours.number as _);
        // SAFETY: the buffer has `len` bytes, and is kept for as long as there is a request.
        unsafe {
            let (bytes, mut new) = (self.outgoing.buffer.as_ptr().cast(), std::mem::zeroed());
            call!(MPI_Isend(bytes, len, ffi::RSMPI_UINT8_T, rank, tag, comm.raw(), &mut new))?;
            Ok(new)
        }
    }
}

/// # Safety
///
/// A request that is there must be live.
unsafe fn is_complete(request: &mut Option<MPI_Request>, status: &mut MPI_Status) -> Result<bool> {
    if let Some(live) = request {
        ready()?;
        let mut done = 0;
        // SAFETY: MPI is ready, and the caller vouches for the request.
        unsafe { call!(MPI_Test(live, &mut done, status)) }?;
        request.take_if(|_| done != 0);
    }
    Ok(request.is_none())
}

fn message_len(job: &Job<'_>, piece: &Region) -> c_int {
    let len = (piece.cells() * job.plans.pack.target_size()).max(1);
    (len + usize::from(job.flow == Flow::Add)) as c_int
}
