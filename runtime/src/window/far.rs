//! The route for ranks that do not all share memory.
//!
//! A call normally waits in the queue for its target to make it when the fence ends.
//! What cannot wait is done at once under MPI's lock: the cells are fetched, changed and stored.

use std::mem::take;

use mpi::Rank;

use super::delivery::deliver;
use super::exposure::{Piece, run};
use super::queue::{Outbox, Queue, each_call};
use super::recipe::{Action, Recipe, Recipes};
use super::remote::{Direction, Remote};
use crate::comm::communicator::Comm;
use crate::comm::runtime::{end_job, ready};
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::{Region, Strided};
use crate::layout::Layout;

const QUEUE_BYTES: usize = 8 << 20;
/// Fetched and changed at a time.
const STAGE_BYTES: usize = 4 << 20;
/// Moved by one call of MPI, well below its limit of 2 GiB.
const CALL_BYTES: usize = 256 << 20;
/// Moving so many bytes takes about as long as a round trip.
const TRIP_BYTES: usize = 16 << 10;

pub(super) struct Far {
    remote: Remote,
    queue: Queue,
    /// Room for the longest message so far.
    inbox: Vec<u8>,
    stage: Buffer,
    rank: Rank,
    size: usize,
}

impl Far {
    /// # Safety
    ///
    /// As for [`Remote::new`].
    pub(super) unsafe fn new(comm: &Comm, layout: &Layout, cells: &Strided) -> Result<Self> {
        let (rank, size) = (comm.rank(), layout.size());
        let stage = comm.all_ok(Buffer::uninit(STAGE_BYTES.div_ceil(size), size))?;
        // SAFETY: passed on from the caller.
        let remote = unsafe { Remote::new(comm, layout, cells) }?;
        Ok(Self { remote, queue: Queue::default(), inbox: Vec::new(), stage, rank, size })
    }

    /// Waits for all ranks. If one has left, all get an error before any touches another's records.
    pub(super) fn open(&mut self, comm: &Comm) -> Result<()> {
        comm.agree("the call", "fence", self.synchronise())
    }

    /// Delivers the queue, waits for all ranks, and tells whether any has failed.
    pub(super) fn close(
        &mut self,
        comm: &Comm,
        targets: &[Strided],
        recipes: &mut Recipes,
        failed: bool,
    ) -> bool {
        let (own, cells) = (self.queue.take(self.rank), &targets[self.rank as usize]);
        let (mut queue, mut inbox) = (take(&mut self.queue), take(&mut self.inbox));
        // SAFETY: an error ends the job. Each origin has checked its regions against our shape, and
        // once all ranks have arrived none is in our records, so they need no lock.
        let close = || unsafe {
            let serve = |calls: &_, answer: &mut _| serve(calls, answer, cells, recipes);
            let (outboxes, arrived) = (&mut queue.outboxes, || self.synchronise());
            let any_failed = deliver(comm, outboxes, &mut inbox, failed, arrived, serve)?;
            self.replay(self.rank, cells, own, recipes)?;
            outboxes.values_mut().try_for_each(|outbox| outbox.finish(recipes))?;
            queue.clear();
            (self.queue, self.inbox) = (queue, inbox);
            Ok(any_failed)
        };
        or_abort(close())
    }

    /// Where MPI keeps a second copy of a window, a lock of one's own brings the two into line.
    fn synchronise(&self) -> Result<()> {
        self.remote.lock(self.rank, false).and_then(|()| self.remote.unlock(self.rank))
    }

    /// Locks `rank`, and makes the calls that were waiting for it, which must come first.
    pub(super) fn lock(
        &mut self,
        rank: Rank,
        targets: &[Strided],
        recipes: &mut Recipes,
    ) -> Result<()> {
        self.remote.lock(rank, true)?;
        let outbox = self.queue.take(rank);
        // SAFETY: the calls were checked against the target's shape, and it is locked.
        unsafe { self.replay(rank, &targets[rank as usize], outbox, recipes) }
            .inspect_err(|_| drop(self.remote.unlock(rank)))
    }

    pub(super) fn unlock(&self, rank: Rank) -> Result<()> {
        self.remote.unlock(rank)
    }

    /// Does one call, or queues it if it `may_wait`.
    ///
    /// # Safety
    ///
    /// As for [`access_locked`](Self::access_locked), except that no lock is held. A get that may
    /// wait has `here` until the fence ends.
    pub(super) unsafe fn access(
        &mut self,
        &Piece { rank, there: ref region, .. }: &Piece,
        here: &Strided,
        number: usize,
        may_wait: bool,
        targets: &[Strided],
        recipes: &mut Recipes,
    ) -> Result<()> {
        let recipe = &recipes[number];
        let (action, bytes) = (recipe.action, region.cells() * recipe.pack.target_size());
        // Queueing costs two more copies, which pay only if they save a fetch or a round trip.
        let needs_no_fetch = rank == self.rank || recipe.copies_all();
        let most = if needs_no_fetch { 4 * TRIP_BYTES } else { QUEUE_BYTES / 2 };
        if may_wait && bytes <= most {
            if self.queue.bytes() + bytes > QUEUE_BYTES {
                for rank in self.queue.fullest() {
                    self.lock(rank, targets, recipes).and_then(|()| self.unlock(rank))?;
                }
            }
            // SAFETY: passed on from the caller.
            return unsafe { self.queue.push(rank, region, here, number, recipes) };
        }
        if action == Action::Get && !self.queue.has(rank) {
            self.remote.lock(rank, false)?;
        } else {
            self.lock(rank, targets, recipes)?;
        }
        // SAFETY: passed on from the caller, and unlocking completes the transfer.
        let started =
            unsafe { self.start(rank, &targets[rank as usize], region, here, &recipes[number]) };
        started.and(self.unlock(rank))
    }

    /// Does one call, and completes it.
    ///
    /// # Safety
    ///
    /// `rank` must be locked, `cells` must be its records, and `region` some of them. `here` must
    /// have that shape, and be records to read, or for a get room for them.
    pub(super) unsafe fn access_locked(
        &mut self,
        rank: Rank,
        cells: &Strided,
        region: &Region,
        here: &Strided,
        recipe: &Recipe,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.start(rank, cells, region, here, recipe) }.and(self.remote.flush(rank))
    }

    /// # Safety
    ///
    /// As for `access_locked`, and `here` is MPI's until the transfers with `rank` are complete.
    unsafe fn start(
        &mut self,
        rank: Rank,
        cells: &Strided,
        region: &Region,
        here: &Strided,
        recipe: &Recipe,
    ) -> Result<()> {
        let (there, whole) = (cells.part(region), Region::whole(region.shape));
        let direction = direction(recipe.action != Action::Get);
        // SAFETY: each piece is some of the caller's cells, on both sides.
        unsafe {
            if rank == self.rank {
                run(recipe, here, &there)
            } else if recipe.copies_all() {
                whole.pieces(CALL_BYTES / self.size).try_for_each(|piece| {
                    self.remote.start(direction, &here.part(&piece), rank, &there.part(&piece))
                })
            } else {
                self.staged(rank, &there, whole, direction, |piece, stage| {
                    run(recipe, &here.part(piece), stage)
                })
            }
        }
    }

    /// Fetches a region piece by piece for `visit`, and if the direction says so stores each again.
    ///
    /// # Safety
    ///
    /// `rank` must be locked, `cells` must be records of its, and `region` some of them.
    unsafe fn staged(
        &mut self,
        rank: Rank,
        cells: &Strided,
        region: Region,
        direction: Direction,
        mut visit: impl FnMut(&Region, &Strided) -> Result<()>,
    ) -> Result<()> {
        region.pieces(STAGE_BYTES / self.size).try_for_each(|piece| {
            let stage = Strided::packed(self.stage.as_mut_ptr(), piece.shape, self.size);
            let transfer = |direction| {
                // SAFETY: the stage has room for a piece, and is left alone until the flush.
                unsafe { self.remote.start(direction, &stage, rank, &cells.part(&piece)) }?;
                self.remote.flush(rank)
            };
            transfer(Direction::Fetch)?;
            visit(&piece, &stage)?;
            if matches!(direction, Direction::Store) { transfer(direction) } else { Ok(()) }
        })
    }

    /// Makes queued calls without their target's help.
    ///
    /// # Safety
    ///
    /// The records of `rank` must be `cells`, and ours alone. The outbox must have been for it.
    unsafe fn replay(
        &mut self,
        rank: Rank,
        cells: &Strided,
        mut outbox: Outbox,
        recipes: &mut Recipes,
    ) -> Result<()> {
        let (Outbox { calls, answer, .. }, axes) = (&mut outbox, cells.shape.len());
        // SAFETY: every region lies within the cells, and a stage holds the records of its piece.
        unsafe {
            if rank == self.rank {
                return serve(calls, answer, cells, recipes).and_then(|()| outbox.finish(recipes));
            }
            let (mut bounds, mut count, mut changes) = (None::<Region>, 0, false);
            each_call(calls, answer, axes, recipes, |call| {
                bounds = Some(bounds.map_or(call.region, |bounds| bounds.hull(&call.region)));
                (count, changes) = (count + 1, changes || call.recipe.action != Action::Get);
                Ok(())
            })?;
            match bounds {
                // Many calls in a small box share their round trips.
                Some(bounds) if bounds.cells() * self.size <= count * TRIP_BYTES => {
                    self.staged(rank, cells, bounds, direction(changes), |piece, stage| {
                        each_call(calls, answer, axes, recipes, |call| {
                            call.make_within(piece, stage)
                        })
                    })
                }
                _ => each_call(calls, answer, axes, recipes, |call| {
                    let direction = direction(call.recipe.action != Action::Get);
                    self.staged(rank, cells, call.region, direction, |piece, stage| {
                        call.make_within(piece, stage)
                    })
                }),
            }?;
            outbox.finish(recipes)
        }
    }
}

/// Makes the calls of an outbox on this rank's records.
///
/// # Safety
///
/// The calls must be for these cells, which are ours alone.
unsafe fn serve(
    calls: &[u8],
    answer: &mut [u8],
    cells: &Strided,
    recipes: &mut Recipes,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    each_call(calls, answer, cells.shape.len(), recipes, |call| unsafe {
        call.make(&cells.part(&call.region))
    })
}

fn direction(changes: bool) -> Direction {
    if changes { Direction::Store } else { Direction::Fetch }
}

/// A fence that fails midway cannot return: other ranks may still be changing our records. But once
/// MPI has ended, so has the window.
fn or_abort<T: Default>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        if ready().is_ok() {
            end_job(format_args!("a fence cannot be completed: {error}"));
        }
        T::default()
    })
}
