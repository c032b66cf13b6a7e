//! The route for ranks that do not all share memory.
//!
//! A small call waits in an outbox, for its target to make it when the fence ends. Any other is
//! made at once under MPI's lock: the cells are fetched, changed and stored.

use std::collections::BTreeMap;

use mpi::Rank;

use super::access::Access;
use super::queue::{Outbox, each_call};
use super::rma::{Exposed, Rma};
use crate::comm::communicator::Comm;
use crate::comm::runtime::end_job;
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::Region;
use crate::layout::Layout;
use crate::records::{CellsMut, Element, Records, RecordsMut, Transfer, Transfers};

pub(super) const QUEUE_BYTES: usize = 8 << 20;
/// Fetched and changed at a time.
const STAGE_BYTES: usize = 4 << 20;
/// Moving so many bytes takes about as long as a round trip.
const TRIP_BYTES: usize = 16 << 10;

const CALLS_TAG: i32 = 0;
const ANSWER_TAG: i32 = 1;

pub(super) struct InterNode {
    pub(super) rma: Rma,
    pub(super) outboxes: BTreeMap<Rank, Outbox>,
    /// Room for the longest message so far.
    inbox: Vec<u8>,
    /// Whom this rank sent to, and how many sent to it, when that was last counted. It is counted
    /// again only when some rank's targets change.
    last_targets: Vec<Rank>,
    last_senders: usize,
    stage: Buffer,
    record: Element,
    axes: usize,
}

/// Whether a call on so many cells is best queued. That costs two more copies, which pay only if
/// they save a fetch or a round trip.
pub(super) fn is_worth_queueing(cells: usize, by: &Transfer) -> bool {
    cells * by.pack.target().size()
        <= if by.replaces_all() { 4 * TRIP_BYTES } else { QUEUE_BYTES / 2 }
}

impl InterNode {
    pub(super) fn new(rma: Rma, layout: &'static Layout, axes: usize) -> Result<Self> {
        let stage = Buffer::uninit(STAGE_BYTES.div_ceil(layout.size()), layout.size())?;
        let record = Element::Record(layout);
        Ok(Self {
            rma,
            outboxes: BTreeMap::new(),
            inbox: Vec::new(),
            last_targets: Vec::new(),
            last_senders: 0,
            stage,
            record,
            axes,
        })
    }

    /// Waits for all ranks. If one has left, all get an error before any touches another's records.
    pub(super) fn open(&mut self, comm: &Comm) -> Result<()> {
        // Where MPI keeps a second copy of a window, a lock of one's own brings the two into line.
        let synchronised = self.rma.lock(comm.rank(), false).and_then(|()| self.rma.unlock());
        comm.agree("the call", "fence", synchronised)
    }

    /// Waits for all ranks, makes the queued calls, and tells whether any rank has failed.
    pub(super) fn close(
        &mut self,
        comm: &Comm,
        exposed: &mut Exposed,
        transfers: &mut Transfers,
        results: &mut [CellsMut],
        has_failed: bool,
    ) -> bool {
        let Self { rma, outboxes, inbox, axes, last_targets, last_senders, .. } = self;
        outboxes.retain(|_, outbox| !outbox.calls.is_empty());
        let (mut requests, mut own, mut targets) = (Vec::new(), None, Vec::new());
        for (&target, Outbox { calls, answer, .. }) in outboxes.iter_mut() {
            if target == comm.rank() {
                own = Some((&calls[..], &mut answer[..]));
                continue;
            }
            calls.extend(answer.len().to_ne_bytes());
            requests.push(or_abort(comm.isend(Records::bytes(calls, 1), target, CALLS_TAG)));
            if !answer.is_empty() {
                requests.push(or_abort(comm.irecv_bytes(answer, target, ANSWER_TAG)));
            }
            targets.push(target);
        }

        let mut deliver = || {
            let flags = [!has_failed, targets.is_empty(), targets == *last_targets].map(i64::from);
            let ((), [all_ok, none_sent, is_as_before]) =
                comm.agree_and_min("the call", 0, &"", Ok(()), flags)?;
            if none_sent == 0 && is_as_before == 0 {
                *last_senders = comm.count_senders(&targets)?;
                *last_targets = std::mem::take(&mut targets);
            }
            let senders = if none_sent == 1 { 0 } else { *last_senders };
            rma.lock(comm.rank(), true)?;
            let mut cells = rma.own_cells(exposed).expect("our own lock");
            if let Some(own) = own.take() {
                each_call(own, *axes, transfers, |call| call.run(&mut cells))?;
            }
            for _ in 0..senders {
                // Every sender is past the agreement, so its message is on its way.
                let message = loop {
                    if let Some(message) = comm.iprobe(None, CALLS_TAG)? {
                        break message;
                    }
                };
                inbox.resize(inbox.len().max(message.bytes()), 0);
                let (origin, received) = (message.source(), &mut inbox[..message.bytes()]);
                comm.irecv_bytes(received, origin, CALLS_TAG)?.wait()?;
                let (calls, answer_len) = received.split_last_chunk().expect("a length at the end");
                let mut answer = vec![0; usize::from_ne_bytes(*answer_len)];
                each_call((calls, &mut answer), *axes, transfers, |call| call.run(&mut cells))?;
                if !answer.is_empty() {
                    comm.isend(Records::bytes(&answer, 1), origin, ANSWER_TAG)?.wait()?;
                }
            }
            rma.unlock()?;
            requests.iter_mut().try_for_each(|request| request.wait().map(drop))?;
            Ok(all_ok == 0)
        };
        let has_any_failed = or_abort(deliver());
        drop(requests);
        or_abort(outboxes.values_mut().try_for_each(|outbox| outbox.finish(transfers, results)));
        has_any_failed
    }

    /// Locks `rank`, and makes the calls that were waiting for it, which must come first. Gives the
    /// bytes that this has taken out of the queue.
    pub(super) fn lock(
        &mut self,
        (rank, exclusive): (Rank, bool),
        own: &mut Exposed,
        transfers: &mut Transfers,
        results: &mut [CellsMut],
    ) -> Result<usize> {
        let outbox = self.outboxes.remove(&rank).filter(|outbox| !outbox.calls.is_empty());
        self.rma.lock(rank, exclusive || outbox.is_some())?;
        let Some(mut outbox) = outbox else { return Ok(0) };
        let bytes = outbox.bytes();
        let made = self
            .replay(own, &mut outbox, transfers)
            .and_then(|()| outbox.finish(transfers, results));
        made.map(|()| bytes).inspect_err(|_| drop(self.rma.unlock()))
    }

    /// Makes one call on a region of the locked rank. If it `unlocks`, it may release the lock.
    pub(super) fn access(
        &mut self,
        own: &mut Exposed,
        mut access: Access,
        region: &Region,
        by: &Transfer,
        unlocks: bool,
    ) -> Result<()> {
        if by.replaces_all() && self.rma.own_cells(own).is_none() {
            return self.rma.copy(access, region, unlocks);
        }
        self.visit(own, region, access.is_change(), |piece, cells| {
            access.part(&piece.relative_to(region.start)).run(&by.direct, cells.reborrow())
        })
    }

    /// Shows `work` a region of the locked rank, piece by piece. Pieces of another rank are fetched,
    /// and if `work` `changes` them, stored again.
    fn visit(
        &mut self,
        own: &mut Exposed,
        region: &Region,
        changes: bool,
        mut work: impl FnMut(&Region, &mut CellsMut) -> Result<()>,
    ) -> Result<()> {
        if let Some(cells) = self.rma.own_cells(own) {
            return work(region, &mut cells.into_part(region));
        }
        let record = self.record;
        region.pieces(STAGE_BYTES / record.size()).try_for_each(|piece| {
            let mut stage = RecordsMut::within(self.stage.bytes(), piece.cells(), record);
            let room = CellsMut::row_major(stage.reborrow(), piece.shape);
            self.rma.copy(Access::Get(room), &piece, false)?;
            // SAFETY: the get has filled every record.
            let mut cells = CellsMut::row_major(unsafe { stage.assume_init() }, piece.shape);
            work(&piece, &mut cells)?;
            if changes {
                self.rma.copy(Access::Change(cells.as_ref()), &piece, false)
            } else {
                Ok(())
            }
        })
    }

    /// Makes queued calls on the locked rank, without its help.
    fn replay(
        &mut self,
        own: &mut Exposed,
        outbox: &mut Outbox,
        transfers: &mut Transfers,
    ) -> Result<()> {
        let (Outbox { calls, answer, .. }, axes) = (outbox, self.axes);
        let (mut hull, mut count, mut changes) = (None::<Region>, 0, false);
        each_call((calls, answer), axes, transfers, |call| {
            hull = Some(hull.map_or(call.region, |hull| hull.hull(&call.region)));
            (count, changes) = (count + 1, changes || call.access.is_change());
            Ok(())
        })?;
        match hull.filter(|hull| hull.cells() * self.record.size() <= count * TRIP_BYTES) {
            // Many calls in a small box share their round trips.
            Some(hull) => self.visit(own, &hull, changes, |piece, cells| {
                each_call((calls, answer), axes, transfers, |mut call| {
                    call.run_within(piece, cells)
                })
            }),
            None => each_call((calls, answer), axes, transfers, |mut call| {
                let (region, changes) = (call.region, call.access.is_change());
                self.visit(own, &region, changes, |piece, cells| call.run_within(piece, cells))
            }),
        }
    }
}

/// A fence that fails midway cannot return: other ranks may still be changing our records.
fn or_abort<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| end_job(format_args!("a fence cannot be completed: {error}")))
}
