//! An MPI window: its locks, and moving boxes of records to and from other ranks.
//!
//! Freeing an MPI window is collective and dropping is not. So the window is a dynamic one, from
//! which a rank can detach its memory by itself. A teardown frees the empty window later.

use std::ffi::c_int;
use std::time::Duration;

use mpi::{Rank, ffi};

use super::access::{Access, Lock};
use super::creation_lock::lock_window_creation;
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::runtime::{Owned, call, ready};
use crate::comm::teardown::Teardown;
use crate::error::Result;
use crate::geometry::{Region, Strided};
use crate::layout::{Layout, Scalar};
use crate::records::CellsMut;

/// Moved by one call of MPI, well below its limit of 2 GiB.
const CALL_BYTES: usize = 256 << 20;

pub(super) struct Rma {
    /// Live for as long as MPI runs, since the teardown owns it.
    raw: ffi::MPI_Win,
    /// The records of each rank, at their addresses in its process.
    targets: Vec<Strided>,
    pub(super) layout: &'static Layout,
    /// The stored fields, if a record has others that must not move with it.
    stored: Option<Datatype>,
    rank: Rank,
    pub(super) locked: Option<Rank>,
    /// The memory of this rank's that MPI has been given.
    attached: Option<*mut u8>,
    _teardown: Teardown,
}

/// This rank's records, borrowed for as long as a fence lets the other ranks use them.
pub(super) struct Exposed<'a>(&'a mut CellsMut<'a>);

impl<'a> Exposed<'a> {
    /// Panics unless the cells are those whose place the other ranks were `told`.
    #[inline]
    pub(super) fn new(cells: &'a mut CellsMut<'a>, told: &Strided) -> Self {
        assert!(cells.raw() == told && cells.is_initialized());
        Self(cells)
    }
}

/// MPI's calls for passive-target synchronisation.
pub(super) enum Passive {
    Lock(Lock),
    Flush,
    Unlock,
}

impl Rma {
    /// No rank touches the `targets` until their owner has exposed them. Collective.
    pub(super) fn new(comm: &Comm, layout: &'static Layout, targets: Vec<Strided>) -> Result<Self> {
        let stored = (!layout.is_plain_data()).then(|| Datatype::of(layout)?.commit()).transpose();
        let stored = comm.all_ok(stored)?;
        let (rank, _lock) = (comm.rank(), lock_window_creation(comm)?);
        // SAFETY: MPI is running, and the window is freed once, and only if all ranks have it.
        let window = unsafe {
            let mut raw = ffi::RSMPI_WIN_NULL;
            let made = call!(MPI_Win_create_dynamic(ffi::RSMPI_INFO_NULL, comm.raw(), &mut raw));
            comm.all_ok(made).map_err(|error| {
                error.within(
                    "no window between these ranks (Open MPI 4 over TCP needs `--mca osc pt2pt`)",
                )
            })?;
            call!(MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            Owned::new(raw, ffi::MPI_Win_free)
        };
        let (raw, cells) = (window.raw(), targets[rank as usize]);
        let _teardown = Teardown::new(comm, Duration::ZERO, move |_| drop(window));
        let mut rma =
            Self { raw, targets, layout, stored, rank, locked: None, attached: None, _teardown };
        let mut attached = Ok(());
        if !cells.shape.contains(&0) {
            let last = cells.shape.iter().zip(cells.strides.iter()).map(|(len, by)| (len - 1) * by);
            let len = (last.sum::<usize>() + layout.size()) as ffi::MPI_Aint;
            // SAFETY: these bytes span this rank's cells, and only the cells are ever accessed.
            attached = unsafe { call!(MPI_Win_attach(raw, cells.first.cast(), len)) };
            rma.attached = attached.is_ok().then_some(cells.first);
        }
        comm.all_ok(attached.map(|()| rma))
    }

    pub(super) fn lock(&mut self, rank: Rank, lock: Lock) -> Result<()> {
        self.synchronise(Passive::Lock(lock), rank)?;
        self.locked = Some(rank);
        Ok(())
    }

    /// Releases the lock, unless that is done.
    pub(super) fn unlock(&mut self) -> Result<()> {
        self.locked.map_or(Ok(()), |rank| self.synchronise(Passive::Unlock, rank))
    }

    fn synchronise(&mut self, how: Passive, rank: Rank) -> Result<()> {
        if let Passive::Unlock = how {
            self.locked = None;
        }
        ready()?;
        // SAFETY: MPI is running, so the window is live.
        unsafe {
            let lock = |kind| call!(MPI_Win_lock(kind as c_int, rank, 0, self.raw));
            match how {
                Passive::Lock(Lock::Shared) => lock(ffi::MPI_LOCK_SHARED),
                Passive::Lock(Lock::Exclusive) => lock(ffi::MPI_LOCK_EXCLUSIVE),
                Passive::Flush => call!(MPI_Win_flush(rank, self.raw)),
                Passive::Unlock => call!(MPI_Win_unlock(rank, self.raw)),
            }
        }
    }

    /// This rank's records, if they are the ones that are locked. Only an exclusive lock may change
    /// them, and the borrow keeps it from being released.
    pub(super) fn own_cells<'a>(&'a self, own: &'a mut Exposed) -> Option<CellsMut<'a>> {
        (self.locked == Some(self.rank)).then(|| own.0.reborrow())
    }

    /// Gets or puts whole records in a region of the locked rank. The `completion` is a flush, or an
    /// unlock, which saves a round trip.
    pub(super) fn copy(
        &mut self,
        mut access: Access,
        region: &Region,
        completion: Passive,
    ) -> Result<()> {
        ready()?;
        let (rank, window) = (self.locked.expect("a transfer needs a lock"), self.raw);
        let target = self.targets[rank as usize].part(region);
        let start = |piece: Region| {
            let (here, is_put) = match access.part(&piece) {
                Access::Get(room) => (*room.raw(), false),
                Access::Change(values) => (*values.raw(), true),
            };
            let there = target.part(&piece);
            let ((len, ours), (their_len, theirs)) =
                (self.describe(&here)?, self.describe(&there)?);
            let (ours, theirs) = (self.raw_type(&ours), self.raw_type(&theirs));
            let (first, at) = (here.first.cast(), there.first.addr() as ffi::MPI_Aint);
            // SAFETY: each datatype describes records of its side, and MPI keeps it for as long as it
            // needs it. `access` borrows ours until the transfer is completed below.
            unsafe {
                match is_put {
                    true => call!(MPI_Put(first, len, ours, rank, at, their_len, theirs, window)),
                    false => call!(MPI_Get(first, len, ours, rank, at, their_len, theirs, window)),
                }
            }
        };
        let limit = CALL_BYTES / self.layout.size();
        let started = Region::whole(region.shape).pieces(limit).try_for_each(start);
        started.and(self.synchronise(completion, rank))
    }

    /// The cells as a count of some datatype, where `None` is the unit: a byte, or else `stored`.
    fn describe(&self, cells: &Strided) -> Result<(c_int, Option<Datatype>)> {
        let byte = Datatype::scalar(Scalar::U8);
        let (unit, mut count) =
            self.stored.as_ref().map_or((&byte, self.layout.size()), |unit| (unit, 1));
        let (mut outer, mut run) = (None::<Datatype>, self.layout.size());
        for (&len, &stride) in cells.shape.iter().zip(cells.strides.iter()).rev() {
            if len == 1 || outer.is_none() && stride == run {
                (count, run) = (count * len, run * len);
            } else {
                outer = Some(outer.as_ref().unwrap_or(unit).strided(len, count, stride)?);
                count = 1;
            }
        }
        Ok((count as c_int, outer.map(Datatype::commit).transpose()?))
    }

    fn raw_type(&self, described: &Option<Datatype>) -> ffi::MPI_Datatype {
        let own = described.as_ref().or(self.stored.as_ref());
        own.map_or(Datatype::scalar(Scalar::U8).raw(), Datatype::raw)
    }
}

impl Drop for Rma {
    fn drop(&mut self) {
        if let Some(first) = self.attached
            && ready().is_ok()
        {
            // SAFETY: MPI is running, and outside a fence no rank accesses the memory.
            unsafe { ffi::MPI_Win_detach(self.raw, first.cast()) };
        }
    }
}
