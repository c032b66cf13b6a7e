//! What all calls on one channel share.
#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::copy::gather;
use super::port::Port;
use super::slot_pool::SlotPool;
use super::wire::Wire;
use crate::comm::communicator::Comm;
use crate::comm::idle;
use crate::comm::runtime::{on_unwind, ready};
use crate::comm::shared::Node;
use crate::error::{Error, ErrorKind, Result, error};
use crate::layout::H5MpiType;

/// A communicator whose ranks have agreed on a record type, with the means to move such records
/// between any two of them.
pub(crate) struct Link {
    /// It carries the collective calls, and the other transfers that need no header.
    pub(crate) port: Port,
    pub(crate) wire: Wire,
    pub(crate) slots: Option<SlotPool>,
    failure: OnceCell<Error>,
}

impl Link {
    /// Collective.
    pub(crate) fn new<T: H5MpiType>(comm: Comm) -> Result<Self> {
        let wire = Wire::agree(&comm, T::LAYOUT, gather::<T>)?;
        Ok(Self { port: Port::new(comm), wire, slots: None, failure: OnceCell::new() })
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
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        }
        call().map_err(|error| match error.kind() {
            ErrorKind::Mpi => self.fail(error),
            _ => error,
        })
    }

    /// Makes the channel unusable, after a step that the other ranks rely on has failed. Their
    /// later collective calls then fail too.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.port.stop_counting();
        if let Some(slots) = &self.slots {
            slots.close();
        }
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
