//! A link by MPI messages, through buffers of its own: MPI never sees the user's array.
//!
//! A message's length also says what its sender is doing. It has one byte to spare when adding,
//! and is empty when the sender has left.

use std::ffi::c_int;

use mpi::ffi::{self, MPI_Request, MPI_Status};

use super::job::{Flow, Job};
use super::link::Link;
use super::neighbours::Arrival;
use crate::convert::Buffer;
use crate::error::{Result, ensure};
use crate::geometry::Region;
use crate::mpi_backend::comm::Comm;
use crate::mpi_backend::runtime::{call, ready};

pub(super) struct Messages {
    outgoing: Slot,
    incoming: Slot,
}

/// A buffer, and the request that is using it.
struct Slot {
    buffer: Buffer,
    request: Option<MPI_Request>,
}

impl Messages {
    /// For pieces of at most `room` bytes.
    pub(super) fn new(room: usize) -> Result<Self> {
        let limit = c_int::MAX as usize - 1;
        ensure!(room <= limit, Limit, "a halo sends cells of at most {limit} bytes, not {room}");
        let slot = || Buffer::zeroed(room + 1, 1).map(|buffer| Slot { buffer, request: None });
        Ok(Self { outgoing: slot()?, incoming: slot()? })
    }

    /// # Safety
    ///
    /// MPI must be ready, and the last piece must have been taken.
    pub(super) unsafe fn expect(&mut self, comm: &Comm, link: &Link) -> Result<()> {
        let Slot { buffer, request } = &mut self.incoming;
        let (len, rank, tag) = (buffer.len() as c_int, link.rank as _, link.theirs.number as _);
        // SAFETY: the buffer is free, and is kept for as long as there is a request.
        unsafe {
            let (bytes, request) = (buffer.as_mut_ptr().cast(), request.insert(std::mem::zeroed()));
            call!(MPI_Irecv(bytes, len, ffi::RSMPI_UINT8_T, rank, tag, comm.raw(), request))
        }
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
            self.send(comm, link, message_len(job, piece))
        }
    }

    /// # Safety
    ///
    /// MPI must be ready, and the piece must be expected.
    pub(super) unsafe fn take(
        &mut self,
        job: &Job<'_>,
        link: &Link,
        piece: &Region,
    ) -> Result<Arrival> {
        // SAFETY: a message of the right length is this piece, packed by an equal plan.
        unsafe {
            let (mut status, mut len) = (std::mem::zeroed(), 0);
            self.incoming.wait(&mut status)?;
            call!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut len))?;
            if len != message_len(job, piece) {
                return Ok(if len == 0 { Arrival::Left } else { Arrival::OtherCall });
            }
            job.unpack(self.incoming.buffer.as_mut_ptr(), &link.ours, piece)?;
        }
        Ok(Arrival::Delivered)
    }

    /// Waits until what was sent has left the buffer.
    pub(super) fn settle(&mut self) -> Result<()> {
        ready()?;
        // SAFETY: MPI is ready.
        unsafe { self.outgoing.wait(ffi::RSMPI_STATUS_IGNORE) }
    }

    /// Answers the neighbour's next piece with an empty message, and never looks at the result.
    pub(super) fn leave(&mut self, comm: &Comm, link: &Link) {
        if !self.is_pending() && ready().is_ok() {
            // SAFETY: MPI is ready, and both buffers are free. We are reporting an error already.
            let _ = unsafe { self.expect(comm, link).and_then(|()| self.send(comm, link, 0)) };
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.incoming.request.is_some() || self.outgoing.request.is_some()
    }

    unsafe fn send(&mut self, comm: &Comm, link: &Link, len: c_int) -> Result<()> {
        let Slot { buffer, request } = &mut self.outgoing;
        let (rank, tag) = (link.rank as _, link.ours.number as _);
        // SAFETY: the buffer has `len` bytes, and is kept for as long as there is a request.
        unsafe {
            let (bytes, request) = (buffer.as_ptr().cast(), request.insert(std::mem::zeroed()));
            call!(MPI_Isend(bytes, len, ffi::RSMPI_UINT8_T, rank, tag, comm.raw(), request))
        }
    }
}

impl Slot {
    unsafe fn wait(&mut self, status: *mut MPI_Status) -> Result<()> {
        if let Some(request) = &mut self.request {
            // SAFETY: the request is live, and the caller vouches for MPI and the status.
            unsafe { call!(MPI_Wait(request, status)) }?;
            self.request = None;
        }
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Waiting could hang, and a send cannot be cancelled, so MPI keeps the buffer.
        if self.request.is_some() {
            std::mem::forget(std::mem::take(&mut self.buffer));
        }
    }
}

fn message_len(job: &Job<'_>, piece: &Region) -> c_int {
    (piece.cells() * job.plans.pack.target_size() + usize::from(job.flow == Flow::Add)) as c_int
}
