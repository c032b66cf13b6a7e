//! The route for ranks that do not all share memory.
//!
//! A change normally waits in the queue, and its target applies it at the end of the fence. What
//! cannot wait is done at once under MPI's lock: the cells are fetched, changed and stored again.

use std::io::Write;

use mpi::{Rank, ffi};

use super::exposure::run;
use super::queue::{Change, Queue, next_change};
use super::recipe::{Action, Recipe, Recipes};
use super::remote::{Direction, Remote};
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::{Region, Strided};
use crate::layout::Layout;
use crate::mpi_backend::comm::Comm;
use crate::mpi_backend::progress;
use crate::mpi_backend::runtime::ready;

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
        let stage = comm.together(Buffer::uninit(STAGE_BYTES.div_ceil(size), size))?;
        // SAFETY: passed on from the caller.
        let remote = unsafe { Remote::new(comm, layout, cells) }?;
        Ok(Self { remote, queue: Queue::default(), stage, rank, size })
    }

    pub(super) fn open(&mut self, comm: &Comm) {
        // SAFETY: the caller has found MPI running.
        or_abort(self.synchronise().and_then(|()| unsafe { progress::barrier(comm.raw()) }));
    }

    /// Delivers the queue, waits for all ranks, and tells whether any has failed.
    pub(super) fn close(
        &mut self,
        comm: &Comm,
        targets: &[Strided],
        recipes: &mut Recipes,
        failed: bool,
    ) -> bool {
        let (remote, rank) = (&self.remote, self.rank);
        let any_failed = self.queue.deliver(comm, failed, |message| {
            remote.lock(rank, true)?;
            // SAFETY: the sender has checked its regions against our shape, and we hold the lock.
            unsafe { apply(message, &targets[rank as usize], recipes) }?;
            remote.unlock(rank)
        });
        or_abort(any_failed.and_then(|any_failed| self.synchronise().map(|()| any_failed)))
    }

    /// Where MPI keeps a second copy of a window, a lock of one's own brings the two into line.
    fn synchronise(&self) -> Result<()> {
        self.remote.lock(self.rank, false).and_then(|()| self.remote.unlock(self.rank))
    }

    /// Locks `rank`, and makes the changes that were waiting for it, which must come first.
    pub(super) fn lock(
        &mut self,
        rank: Rank,
        targets: &[Strided],
        recipes: &mut Recipes,
    ) -> Result<()> {
        self.remote.lock(rank, true)?;
        let outbox = self.queue.take(rank);
        // SAFETY: the changes were checked against the target's shape, and it is locked.
        unsafe { self.replay(rank, &targets[rank as usize], &outbox, recipes) }
            .inspect_err(|_| drop(self.remote.unlock(rank)))
    }

    pub(super) fn unlock(&self, rank: Rank) -> Result<()> {
        self.remote.unlock(rank)
    }

    /// Does one call, or queues it.
    ///
    /// # Safety
    ///
    /// As for [`access_locked`](Self::access_locked), except that no lock is held.
    pub(super) unsafe fn access(
        &mut self,
        rank: Rank,
        region: &Region,
        here: &Strided,
        number: usize,
        targets: &[Strided],
        recipes: &mut Recipes,
    ) -> Result<()> {
        let recipe = &recipes[number];
        let (action, bytes) = (recipe.action, region.cells() * recipe.pack.target_size());
        // Queueing costs two more copies, which pay only if they save a fetch or a round trip.
        let needs_no_fetch = rank == self.rank || recipe.copies_all();
        let most = if needs_no_fetch { 4 * TRIP_BYTES } else { QUEUE_BYTES / 2 };
        if action != Action::Get && bytes <= most {
            while let Some(fullest) = self.overflow(bytes) {
                self.lock(fullest, targets, recipes).and_then(|()| self.unlock(fullest))?;
            }
            // SAFETY: passed on from the caller.
            return unsafe { self.queue.push(rank, region, here, &recipes[number]) };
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

    /// The rank whose changes must go now, if `more` bytes would not fit in the queue.
    fn overflow(&self, more: usize) -> Option<Rank> {
        (self.queue.bytes() + more > QUEUE_BYTES).then(|| self.queue.fullest()).flatten()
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
        let direction =
            if recipe.action == Action::Get { Direction::Fetch } else { Direction::Store };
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

    /// Makes queued changes without their target's help.
    ///
    /// # Safety
    ///
    /// `rank` must be locked, `cells` must be its records, and the outbox must have been for it.
    unsafe fn replay(
        &mut self,
        rank: Rank,
        cells: &Strided,
        outbox: &[u8],
        recipes: &mut Recipes,
    ) -> Result<()> {
        if rank == self.rank {
            // SAFETY: passed on from the caller.
            return unsafe { apply(outbox, cells, recipes) };
        }
        let axes = cells.shape.len();
        let (mut bounds, mut count) = (None::<Region>, 0);
        each_change(outbox, axes, recipes, |change, _| {
            bounds = Some(bounds.map_or(change.region, |bounds| bounds.hull(&change.region)));
            count += 1;
            Ok(())
        })?;
        // SAFETY: every region lies within the cells, and a stage holds the records of its piece.
        unsafe {
            match bounds {
                // Many changes in a small box share their round trips.
                Some(bounds) if bounds.cells() * self.size <= count * TRIP_BYTES => {
                    self.staged(rank, cells, bounds, Direction::Store, |piece, stage| {
                        each_change(outbox, axes, recipes, |change, recipe| {
                            change.apply(recipe, piece, stage)
                        })
                    })
                }
                _ => each_change(outbox, axes, recipes, |change, recipe| {
                    self.staged(rank, cells, change.region, Direction::Store, |piece, stage| {
                        change.apply(recipe, piece, stage)
                    })
                }),
            }
        }
    }
}

impl Change {
    /// Makes as much of the change as falls within `piece`.
    ///
    /// # Safety
    ///
    /// `cells` must be the records of the piece, and ours to change.
    unsafe fn apply(&self, recipe: &Recipe, piece: &Region, cells: &Strided) -> Result<()> {
        let common = self.region.intersection(piece);
        if common.cells() == 0 {
            return Ok(());
        }
        let values = self.values.part(&common.relative_to(self.region.start));
        let cells = cells.part(&common.relative_to(piece.start));
        // SAFETY: the values were packed from valid records, with this recipe.
        unsafe { values.transfer(&recipe.unpack, &cells, common.start) }
    }
}

/// # Safety
///
/// The changes must be for these cells, which are ours to change.
unsafe fn apply(changes: &[u8], cells: &Strided, recipes: &mut Recipes) -> Result<()> {
    each_change(changes, cells.shape.len(), recipes, |Change { region, values, .. }, recipe| {
        // SAFETY: the values were packed from valid records, with this recipe.
        unsafe { values.transfer(&recipe.unpack, &cells.part(&region), region.start) }
    })
}

fn each_change(
    mut changes: &[u8],
    axes: usize,
    recipes: &mut Recipes,
    mut visit: impl FnMut(Change, &Recipe) -> Result<()>,
) -> Result<()> {
    while !changes.is_empty() {
        let change = next_change(&mut changes, axes, recipes)?;
        visit(change, &recipes[change.recipe])?;
    }
    Ok(())
}

/// A fence that fails midway cannot return: other ranks may still be changing our records. But once
/// MPI has ended, so has the window.
fn or_abort<T: Default>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        if ready().is_ok() {
            let _ = writeln!(std::io::stderr(), "h5mpi: a fence cannot be completed: {error}");
            // SAFETY: MPI is running.
            unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
            std::process::abort();
        }
        T::default()
    })
}
