//! What all calls on one channel share.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpi::{Rank, ffi};

use super::buffer::Buffer;
use super::copy::gather;
use super::pieces::Pieces;
use super::port::Port;
use super::slot_pool::SlotPool;
use super::wire::Wire;
use crate::channel::address::Tag;
use crate::comm::communicator::Comm;
use crate::comm::idle;
use crate::comm::runtime::{call, on_unwind, ready};
use crate::comm::shared::Node;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::layout::H5MpiType;

/// A communicator whose ranks have agreed on a record type, with the means to move such records
/// between any two of them.
pub(crate) struct Link {
    pub(crate) port: Port,
    pub(crate) wire: Wire,
    pub(crate) slots: Option<SlotPool>,
    /// Pieces that went to a receive which was posted for another message, with their senders and
    /// tags. They are older than any that MPI still has.
    pub(super) misdirected: RefCell<VecDeque<(Rank, i32, Buffer)>>,
    tag_bound: usize,
    failure: OnceCell<Error>,
}

impl Link {
    /// Collective.
    pub(crate) fn new<T: H5MpiType>(comm: Comm) -> Result<Self> {
        Wire::agree(&comm, T::LAYOUT, gather::<T>).and_then(|wire| Self::with_wire(comm, wire))
    }

    fn with_wire(comm: Comm, wire: Wire) -> Result<Self> {
        let (mut bound, mut is_found) = (std::ptr::null::<c_int>(), 0);
        // SAFETY: the agreement has found MPI running, and this attribute points to an `int`.
        let tag_bound = unsafe {
            let (key, place) = (ffi::MPI_TAG_UB as c_int, (&raw mut bound).cast());
            call!(MPI_Comm_get_attr(ffi::RSMPI_COMM_WORLD, key, place, &mut is_found))?;
            if is_found != 0 { *bound as usize } else { 32_767 }
        };
        let (misdirected, failure) = Default::default();
        Ok(Self { port: Port::new(comm), wire, slots: None, misdirected, tag_bound, failure })
    }

    /// Adds shared memory if all ranks are on one node, which pays for many calls. Collective.
    pub(crate) fn with_shared_memory(self) -> Result<Self> {
        let node = Node::new(self.comm(), None)?;
        node.share_agreements(self.comm())?;
        Ok(Self { slots: SlotPool::new(self.comm(), &node, &self.wire)?, ..self })
    }

    #[inline]
    pub(crate) fn comm(&self) -> &Comm {
        &self.port.comm
    }

    #[inline]
    pub(crate) fn check_tag(&self, tag: Tag) -> Result<()> {
        let most = Pieces::greatest_tag(self.tag_bound);
        ensure!(tag <= most, Limit, "tag {tag} is too great: this MPI has room for up to {most}");
        Ok(())
    }

    /// How the body of a message is cut.
    pub(crate) fn pieces(&self, len: usize, tag: Tag) -> Pieces {
        Pieces::of_body(&self.wire, len, tag, self.tag_bound)
    }

    /// Whether one of these pieces from `rank` may have gone to another receive.
    pub(crate) fn has_misdirected(&self, rank: Rank, pieces: &Pieces) -> bool {
        self.misdirected
            .borrow()
            .iter()
            .any(|(from, tag, _)| *from == rank && pieces.tags.contains(tag))
    }

    #[inline]
    pub(super) fn take_misdirected(&self, rank: Rank, tag: i32) -> Option<Buffer> {
        let mut misdirected = self.misdirected.borrow_mut();
        let index = misdirected.iter().position(|piece| (piece.0, piece.1) == (rank, tag))?;
        misdirected.remove(index).map(|(.., buffer)| buffer)
    }

    /// A buffer for some rows of a transfer that has begun, and so cannot do without it.
    #[inline]
    pub(crate) fn buffer(&self, rows: usize) -> Result<Buffer> {
        Buffer::new(self.wire.bytes(rows)).map_err(|error| self.fail(error))
    }

    /// Runs what may call the user's code in the middle of a transfer. A panic ends the job, or the
    /// channel if there is no other rank.
    #[inline]
    pub(crate) fn abort_on_panic<R>(&self, work: impl FnOnce() -> R) -> R {
        on_unwind(
            || drop(self.fail(error!(Input, "a transfer on this channel has panicked"))),
            work,
        )
    }

    /// Runs `call` if this thread may use MPI. After a failure of MPI nobody knows which messages
    /// are still to come, so every later call gives the same error. Other errors are not kept.
    #[inline]
    pub(crate) fn unless_failed<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<R> {
        ready()?;
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))?;
        call()
            .map_err(|error| if error.kind() == ErrorKind::Mpi { self.fail(error) } else { error })
    }

    /// Makes the channel unusable, after a step that the other ranks rely on has failed. Their
    /// later collective calls then fail too.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.port.stop_counting();
        self.slots.iter().for_each(SlotPool::close);
        if ready().is_ok() {
            self.comm().leave();
        }
        self.failure.get_or_init(|| error).clone()
    }

    /// Calls `is_done`, with roughly how long the wait has lasted, until it says yes.
    #[inline]
    pub(crate) fn wait_until(
        &self,
        mut is_done: impl FnMut(Duration) -> Result<bool>,
    ) -> Result<()> {
        let (mut start, mut waited, mut tries) = (None, Duration::ZERO, 0u8);
        while !is_done(waited)? {
            idle::run_tasks();
            tries = tries.wrapping_add(1);
            if tries % 32 == 0 {
                waited = start.get_or_insert_with(Instant::now).elapsed();
                self.unless_failed(|| Ok(()))?;
            }
        }
        Ok(())
    }
}
