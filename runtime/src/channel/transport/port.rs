//! A communicator on which messages may be left when a rank drops it.
//!
//! MPI would give such a message to the next communicator with the same context, and so to a channel
//! of another type. The ranks therefore count their messages, and discard the rest in a teardown.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mpi::Rank;

use super::buffer::Buffer;
use super::wire::Wire;
use crate::comm::communicator::Comm;
use crate::comm::request::{Request, Status};
use crate::comm::teardown::Teardown;
use crate::error::Result;
use crate::records::{Element, Records, RecordsMut};
use crate::sync::lock;

pub(crate) struct Port {
    pub(crate) comm: Comm,
    outstanding: Arc<Outstanding>,
    /// The bytes of `outstanding.buffered`.
    buffered_bytes: Cell<usize>,
    _teardown: Teardown,
}

#[derive(Default)]
struct Outstanding {
    /// How many more sends than receives this rank has started.
    balance: AtomicI64,
    /// Sends from our own buffers that no call waits for, as with `MPI_Bsend`.
    buffered: Mutex<VecDeque<InFlight>>,
}

/// One MPI send or receive, which owns its buffer unless it receives records in place.
pub(crate) struct InFlight {
    // Declared first, so that it is complete before the buffer is freed.
    pub(crate) request: Request<'static>,
    pub(crate) buffer: Option<Buffer>,
}

impl InFlight {
    /// Waits for a receive, and gives the bytes that came unless they went into place.
    #[inline]
    pub(crate) fn finish(mut self) -> Result<Option<Buffer>> {
        let status = self.request.wait()?;
        if let Some(buffer) = &mut self.buffer {
            buffer.truncate(status.bytes());
        }
        Ok(self.buffer)
    }

    fn bytes(&self) -> usize {
        self.buffer.as_ref().map_or(0, Buffer::len)
    }
}

impl Port {
    /// All ranks of `comm` make one.
    pub(crate) fn new(comm: Comm) -> Self {
        let outstanding = Arc::<Outstanding>::default();
        let [polled, closed] = [(); 2].map(|()| Arc::clone(&outstanding));
        let close = move |comm: &Comm| {
            if closed.discard_all(comm) != Ok(0) {
                // After a failure, these may never be received.
                let mut buffered = std::mem::take(&mut *lock(&closed.buffered));
                buffered.retain_mut(|send| matches!(send.request.test(), Ok(None)));
                buffered.into_iter().for_each(std::mem::forget);
            }
        };
        let teardown = Teardown::new(&comm, Duration::ZERO, close)
            .polling(move |comm| drop(polled.discard_arrived(comm)));
        Self { comm, outstanding, buffered_bytes: Cell::new(0), _teardown: teardown }
    }

    #[inline]
    pub(crate) fn send(&self, mut buffer: Buffer, to: Rank, tag: i32) -> Result<InFlight> {
        // SAFETY: the result owns the buffer, whose bytes do not move, until the request is complete.
        let bytes =
            unsafe { Records::from_raw(buffer.as_mut_ptr(), buffer.len(), Element::Opaque(1)) };
        let request = self.comm.isend(bytes, to, tag)?;
        self.outstanding.count(1);
        Ok(InFlight { request, buffer: Some(buffer) })
    }

    /// Sends the rows of `records` with no buffer of ours. If they need packing, MPI does it.
    #[inline]
    pub(super) fn send_rows<'a>(
        &self,
        wire: &Wire,
        records: Records<'a>,
        to: Rank,
        tag: i32,
    ) -> Result<Request<'a>> {
        let request = self.comm.isend_as(records, wire.datatype()?, to, tag)?;
        self.outstanding.count(1);
        Ok(request)
    }

    /// Receives a message that fits the buffer. `None` is a wildcard.
    #[inline]
    pub(crate) fn receive(
        &self,
        buffer: Buffer,
        from: Option<Rank>,
        tag: Option<i32>,
    ) -> Result<InFlight> {
        self.outstanding.receive(&self.comm, buffer, from, tag)
    }

    /// The reverse of [`send_rows`](Self::send_rows).
    ///
    /// # Safety
    ///
    /// Nothing else may use `target` while the receive lasts. Every message that can match must
    /// consist of at most as many rows of `wire`.
    #[inline]
    pub(crate) unsafe fn receive_rows(
        &self,
        wire: &Wire,
        target: RecordsMut,
        from: Option<Rank>,
        tag: Option<i32>,
    ) -> Result<InFlight> {
        // SAFETY: rows of the wire are whole, valid records, or what its datatype takes of them.
        let request = unsafe { self.comm.irecv(target, wire.datatype()?, from, tag) }?;
        self.outstanding.count(-1);
        Ok(InFlight { request, buffer: None })
    }

    /// Ends a receive. Gives the status of its message, if it had already matched one.
    pub(crate) fn cancel(&self, receive: &mut InFlight) -> Result<Option<Status>> {
        let matched = receive.request.cancel()?;
        if matched.is_none() {
            self.outstanding.count(1);
        }
        Ok(matched)
    }

    /// Lets a send from one of our buffers finish in the background.
    pub(crate) fn detach(&self, send: InFlight) {
        self.buffered_bytes.set(self.buffered_bytes.get() + send.bytes());
        lock(&self.outstanding.buffered).push_back(send);
    }

    /// Frees the buffers of some detached sends that are complete, and gives the bytes of the rest.
    #[inline]
    pub(crate) fn reap(&self) -> Result<usize> {
        while self.buffered_bytes.get() > 0 {
            let mut buffered = lock(&self.outstanding.buffered);
            if buffered[0].request.test()?.is_none() {
                buffered.rotate_left(1);
                break;
            }
            self.buffered_bytes.set(self.buffered_bytes.get() - buffered[0].bytes());
            buffered.pop_front();
        }
        Ok(self.buffered_bytes.get())
    }

    /// After a failure the counts mean nothing, and no rank must wait for them to even out.
    pub(crate) fn stop_counting(&self) {
        self.outstanding.balance.store(i32::MIN.into(), Relaxed);
    }
}

impl Outstanding {
    #[inline]
    fn count(&self, sends: i64) {
        self.balance.store(self.balance.load(Relaxed) + sends, Relaxed);
    }

    #[inline]
    fn receive(
        &self,
        comm: &Comm,
        mut buffer: Buffer,
        from: Option<Rank>,
        tag: Option<i32>,
    ) -> Result<InFlight> {
        // SAFETY: the result owns the buffer, whose bytes do not move, until the request is complete.
        // A buffer takes any bytes.
        let request =
            unsafe { comm.irecv(buffer.uninit(0.., Element::Opaque(1)), None, from, tag) }?;
        self.count(-1);
        Ok(InFlight { request, buffer: Some(buffer) })
    }

    /// Gives the sum of the balances, which is zero unless some rank has failed. Collective.
    fn discard_all(&self, comm: &Comm) -> Result<i64> {
        loop {
            let _ = self.discard_arrived(comm);
            let [total] = comm.sums([self.balance.load(Relaxed).cast_unsigned()])?;
            if total.cast_signed() <= 0 {
                return Ok(total.cast_signed());
            }
        }
    }

    fn discard_arrived(&self, comm: &Comm) -> Result<()> {
        while let Some(message) = comm.iprobe(None, None)? {
            let buffer = Buffer::new(message.bytes())?;
            self.receive(comm, buffer, Some(message.source()), Some(message.tag()))?.finish()?;
        }
        Ok(())
    }
}
