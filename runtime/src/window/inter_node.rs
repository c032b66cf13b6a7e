//! The route for ranks that do not all share memory.
//!
//! A small call waits in an outbox, for its target to make it when the fence ends. Any other is
//! made at once under MPI's lock: the cells are fetched, changed and stored.

use std::collections::BTreeMap;

use mpi::Rank;

use super::access::{Access, Lock, TargetPart};
use super::queue::{Outbox, PendingGet, each_call};
use super::rma::{Exposed, Passive, Rma};
use crate::comm::communicator::Comm;
use crate::comm::request::Request;
use crate::comm::runtime::end_job;
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::Region;
use crate::records::{CellsMut, Element, Records, RecordsMut, Transfer, Transfers};

const QUEUE_BYTES: usize = 8 << 20;
/// Fetched and changed at a time.
const STAGE_BYTES: usize = 4 << 20;
/// Moving so many bytes takes about as long as a round trip.
const TRIP_BYTES: usize = 16 << 10;

const CALLS_TAG: i32 = 0;
const ANSWER_TAG: i32 = 1;

pub(super) struct InterNode {
    pub(super) rma: Rma,
    outboxes: BTreeMap<Rank, Outbox>,
    queued_bytes: usize,
    /// Room for the longest message so far.
    inbox: Vec<u8>,
    /// Whom this rank sent to, and how many sent to it, when that was last counted. It is counted
    /// again only when some rank's targets change.
    last_count: (Vec<Rank>, usize),
    stage: Buffer,
    axes: usize,
}

/// What this rank brings to a fence.
pub(super) struct Origin<'a, 'env> {
    pub(super) own: Exposed<'a>,
    pub(super) transfers: &'a mut Transfers,
    /// What queued gets are to fill.
    pub(super) results: Vec<CellsMut<'env>>,
}

/// Whether a call on so many cells is best queued. That costs two more copies, which pay only if
/// they save a fetch or a round trip.
pub(super) fn is_worth_queueing(cells: usize, by: &Transfer) -> bool {
    let limit = if by.replaces_all() { 4 * TRIP_BYTES } else { QUEUE_BYTES / 2 };
    cells * by.pack.target().size() <= limit
}

impl InterNode {
    pub(super) fn new(rma: Rma, axes: usize) -> Result<Self> {
        let stage = Buffer::uninit(STAGE_BYTES.div_ceil(rma.layout.size()), rma.layout.size())?;
        let (outboxes, queued_bytes, inbox, last_count) = Default::default();
        Ok(Self { rma, outboxes, queued_bytes, inbox, last_count, stage, axes })
    }

    /// Waits for all ranks. If one has left, all get an error before any touches another's records.
    pub(super) fn open(&mut self, comm: &Comm) -> Result<()> {
        self.queued_bytes = 0;
        // Where MPI keeps a second copy of a window, a lock of one's own brings the two into line.
        let synchronised =
            self.rma.lock(comm.rank(), Lock::Shared).and_then(|()| self.rma.unlock());
        comm.agree("the call", "fence", synchronised)
    }

    /// Waits for all ranks, makes the queued calls, and tells whether any rank has failed.
    pub(super) fn close(&mut self, comm: &Comm, origin: &mut Origin, has_failed: bool) -> bool {
        let Origin { own: exposed, transfers, results } = origin;
        let Self { rma, outboxes, inbox, axes, last_count: (last_targets, last_senders), .. } =
            self;
        outboxes.retain(|_, outbox| !outbox.calls.is_empty());
        let (mut requests, mut own, mut targets) = (Vec::new(), None, Vec::new());
        for (&target, Outbox { calls, answer, .. }) in outboxes.iter_mut() {
            if target == comm.rank() {
                own = Some((calls, answer));
                continue;
            }
            calls.extend(answer.len().to_ne_bytes());
            requests.push(or_abort(comm.isend(Records::bytes(calls, 1), target, CALLS_TAG)));
            if !answer.is_empty() {
                requests.push(or_abort(comm.irecv_bytes(answer, target, ANSWER_TAG)));
            }
            targets.push(target);
        }

        let deliver = || {
            let flags = [!has_failed, targets.is_empty(), targets == *last_targets].map(i64::from);
            let ((), [all_ok, none_sent, is_as_before]) =
                comm.agree_and_min("the call", 0, &"", Ok(()), flags)?;
            if none_sent == 0 && is_as_before == 0 {
                *last_senders = comm.count_senders(&targets)?;
                *last_targets = targets;
            }
            let senders = if none_sent == 1 { 0 } else { *last_senders };
            rma.lock(comm.rank(), Lock::Exclusive)?;
            let mut cells = rma.own_cells(exposed).expect("our own lock");
            let mut make_calls = |calls: &[u8], answer: &mut [u8]| {
                each_call(calls, answer, *axes, transfers, |call| {
                    call.access.run(call.by, cells.part(&call.region))
                })
            };
            if let Some((calls, answer)) = own {
                make_calls(calls, answer)?;
            }
            for _ in 0..senders {
                // Every sender is past the agreement, so its message is on its way.
                let message = loop {
                    if let Some(message) = comm.iprobe(None, CALLS_TAG)? {
                        break message;
                    }
                };
                inbox.resize(inbox.len().max(message.bytes()), 0);
                let (sender, received) = (message.source(), &mut inbox[..message.bytes()]);
                comm.irecv_bytes(received, sender, CALLS_TAG)?.wait()?;
                let (calls, answer_len) = received.split_last_chunk().expect("a length at the end");
                let mut answer = vec![0; usize::from_ne_bytes(*answer_len)];
                make_calls(calls, &mut answer)?;
                if !answer.is_empty() {
                    comm.isend(Records::bytes(&answer, 1), sender, ANSWER_TAG)?.wait()?;
                }
            }
            rma.unlock()?;
            Request::wait_all(&mut requests)?;
            Ok(all_ok == 0)
        };
        let has_any_failed = or_abort(deliver());
        drop(requests);
        or_abort(outboxes.values_mut().try_for_each(|outbox| outbox.finish(transfers, results)));
        has_any_failed
    }

    /// Locks `rank`, and makes the calls that were waiting for it, which must come first.
    pub(super) fn lock(&mut self, origin: &mut Origin, rank: Rank, lock: Lock) -> Result<()> {
        let outbox = self.outboxes.remove(&rank).filter(|outbox| !outbox.calls.is_empty());
        let Some(mut outbox) = outbox else { return self.rma.lock(rank, lock) };
        self.rma.lock(rank, Lock::Exclusive)?;
        self.queued_bytes -= outbox.bytes();
        let made = self.replay(origin, &mut outbox);
        made.and_then(|()| outbox.finish(origin.transfers, &mut origin.results))
            .inspect_err(|_| drop(self.rma.unlock()))
    }

    /// Makes or queues one call on one rank, which the user may have locked.
    pub(super) fn access(
        &mut self,
        origin: &mut Origin,
        &TargetPart { rank, ref there, .. }: &TargetPart,
        mut access: Access,
        transfer: usize,
    ) -> Result<()> {
        let is_locked = self.rma.locked.is_some();
        if !is_locked {
            self.make_room(origin)?;
            let by = &origin.transfers[transfer];
            if let Access::Change(values) = access
                && is_worth_queueing(there.cells(), by)
            {
                return self.queue(rank, |outbox| outbox.push_change(there, values, by));
            }
            self.lock(origin, rank, access.lock())?;
        }
        let by = &origin.transfers[transfer];
        let done = if by.replaces_all() && self.rma.own_cells(&mut origin.own).is_none() {
            self.rma.copy(access, there, if is_locked { Passive::Flush } else { Passive::Unlock })
        } else {
            self.visit(&mut origin.own, there, access.lock(), |piece, cells| {
                access.part(&piece.relative_to(there.start)).run(&by.direct, cells.reborrow())
            })
        };
        if is_locked { done } else { done.and(self.rma.unlock()) }
    }

    /// Queues a get into `room`. No rank may be locked.
    pub(super) fn queue_get<'env>(
        &mut self,
        origin: &mut Origin<'_, 'env>,
        parts: &[TargetPart],
        room: CellsMut<'env>,
        transfer: usize,
    ) -> Result<()> {
        self.make_room(origin)?;
        for part in parts {
            let get = PendingGet { result: origin.results.len(), region: part.here, transfer };
            let by = &origin.transfers[transfer];
            self.queue(part.rank, |outbox| outbox.push_get(&part.there, get, by));
        }
        self.queued_bytes += size_of_val(&room);
        origin.results.push(room);
        Ok(())
    }

    fn queue<R>(&mut self, rank: Rank, push: impl FnOnce(&mut Outbox) -> R) -> R {
        let outbox = self.outboxes.entry(rank).or_default();
        let (before, pushed) = (outbox.bytes(), push(outbox));
        self.queued_bytes += outbox.bytes() - before;
        pushed
    }

    /// If the queue is full, makes its calls under MPI's locks.
    #[inline]
    fn make_room(&mut self, origin: &mut Origin) -> Result<()> {
        if self.queued_bytes > QUEUE_BYTES {
            self.outboxes.retain(|_, outbox| !outbox.calls.is_empty());
            while let Some(&rank) = self.outboxes.keys().next() {
                self.lock(origin, rank, Lock::Exclusive)?;
                self.rma.unlock()?;
            }
            origin.results.clear();
            self.queued_bytes = 0;
        }
        Ok(())
    }

    /// Shows `work` a region of the locked rank, piece by piece. Pieces of another rank are fetched,
    /// and if `work` needs an exclusive `lock`, stored again.
    fn visit(
        &mut self,
        own: &mut Exposed,
        region: &Region,
        lock: Lock,
        mut work: impl FnMut(&Region, &mut CellsMut) -> Result<()>,
    ) -> Result<()> {
        if let Some(cells) = self.rma.own_cells(own) {
            return work(region, &mut cells.into_part(region));
        }
        let record = Element::Record(self.rma.layout);
        for piece in region.pieces(STAGE_BYTES / record.size()) {
            let mut stage = RecordsMut::within(self.stage.bytes(), piece.cells(), record);
            let room = CellsMut::row_major(stage.reborrow(), piece.shape);
            self.rma.copy(Access::Get(room), &piece, Passive::Flush)?;
            // SAFETY: the get has filled every record.
            let mut cells = CellsMut::row_major(unsafe { stage.assume_init() }, piece.shape);
            work(&piece, &mut cells)?;
            if lock == Lock::Exclusive {
                self.rma.copy(Access::Change(cells.as_ref()), &piece, Passive::Flush)?;
            }
        }
        Ok(())
    }

    /// Makes queued calls on the locked rank, without its help.
    fn replay(&mut self, origin: &mut Origin, outbox: &mut Outbox) -> Result<()> {
        let Origin { own, transfers, .. } = origin;
        let (Outbox { calls, answer, .. }, axes) = (outbox, self.axes);
        let (mut hull, mut count, mut lock) = (None::<Region>, 0, Lock::Shared);
        each_call(calls, answer, axes, transfers, |call| {
            hull = Some(hull.map_or(call.region, |hull| hull.hull(&call.region)));
            count += 1;
            lock = lock.max(call.access.lock());
            Ok(())
        })?;
        match hull.filter(|hull| hull.cells() * self.rma.layout.size() <= count * TRIP_BYTES) {
            // Many calls in a small box share their round trips.
            Some(hull) => self.visit(own, &hull, lock, |piece, cells| {
                each_call(calls, answer, axes, transfers, |mut call| call.run_within(piece, cells))
            }),
            None => each_call(calls, answer, axes, transfers, |mut call| {
                let (region, lock) = (call.region, call.access.lock());
                self.visit(own, &region, lock, |piece, cells| call.run_within(piece, cells))
            }),
        }
    }
}

/// A fence that fails midway cannot return: other ranks may still be changing our records.
fn or_abort<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| end_job(format_args!("a fence cannot be completed: {error}")))
}
