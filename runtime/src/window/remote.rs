//! An MPI window: locks, and boxes of records fetched from other ranks or stored there.
//!
//! Freeing an MPI window is collective and dropping is not. So the window is a dynamic one, from
//! which a rank can take its memory back by itself. The empty shell is freed once all ranks have
//! dropped it, when the same ranks next make a window, or else when MPI ends.

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use mpi::{Rank, ffi};

use super::turn::take_turn;
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::runtime::{Owned, call, ready};
use crate::error::Result;
use crate::geometry::Strided;
use crate::layout::{Layout, Scalar};
use crate::sync::lock;

static RETIRED: Mutex<Vec<Shell>> = Mutex::new(Vec::new());

pub(super) struct Remote {
    raw: ffi::MPI_Win,
    shell: Option<Shell>,
    attached: Option<*mut u8>,
    size: usize,
    /// The stored fields, if a record has others that must not move with it.
    stored: Option<Datatype>,
}

struct Shell {
    window: Owned<ffi::MPI_Win>,
    comm: Comm,
    /// Random, and the same on all ranks.
    id: [u8; 8],
}

/// Which way records move.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Fetch,
    Store,
}

impl Remote {
    /// Collective.
    ///
    /// # Safety
    ///
    /// The cells must be records of the layout, which stay in place while this is used.
    pub(super) unsafe fn new(comm: &Comm, layout: &Layout, cells: &Strided) -> Result<Self> {
        free_retired(comm)?;
        let stored = layout.has_skipped().then(|| Datatype::of(layout)?.commit()).transpose();
        let (stored, shell, size) = (comm.all_ok(stored)?, Shell::new(comm)?, layout.size());
        let raw = shell.window.raw();
        let mut remote = Self { raw, shell: Some(shell), attached: None, size, stored };
        let mut attached = Ok(());
        if !cells.shape.contains(&0) {
            let last = cells.shape.iter().zip(cells.strides.iter()).map(|(len, by)| (len - 1) * by);
            let len = (last.sum::<usize>() + size) as ffi::MPI_Aint;
            // SAFETY: these bytes span the caller's cells, and only the cells are ever accessed.
            attached = unsafe { call!(MPI_Win_attach(raw, cells.first.cast(), len)) };
            remote.attached = attached.is_ok().then_some(cells.first);
        }
        comm.all_ok(attached.map(|()| remote))
    }

    pub(super) fn lock(&self, rank: Rank, exclusive: bool) -> Result<()> {
        let kind = if exclusive { ffi::MPI_LOCK_EXCLUSIVE } else { ffi::MPI_LOCK_SHARED };
        ready()?;
        // SAFETY: MPI is running, so the window is live.
        unsafe { call!(MPI_Win_lock(kind as c_int, rank, 0, self.raw)) }
    }

    /// Also completes the transfers with `rank`.
    pub(super) fn unlock(&self, rank: Rank) -> Result<()> {
        ready()?;
        // SAFETY: MPI is running, so the window is live.
        unsafe { call!(MPI_Win_unlock(rank, self.raw)) }
    }

    /// Completes the transfers with `rank`.
    pub(super) fn flush(&self, rank: Rank) -> Result<()> {
        ready()?;
        // SAFETY: MPI is running, so the window is live.
        unsafe { call!(MPI_Win_flush(rank, self.raw)) }
    }

    /// Starts to move whole records, less than 2 GiB of them.
    ///
    /// # Safety
    ///
    /// MPI must be running, `rank` must be locked and `there` must be some of its cells. `here` has
    /// the same shape, and is MPI's until the transfer is complete.
    pub(super) unsafe fn start(
        &self,
        direction: Direction,
        here: &Strided,
        rank: Rank,
        there: &Strided,
    ) -> Result<()> {
        let ((len, ours), (their_len, theirs)) = (self.describe(here)?, self.describe(there)?);
        let (ours, theirs) = (self.raw_type(&ours), self.raw_type(&theirs));
        let (first, at, window) =
            (here.first.cast(), there.first.addr() as ffi::MPI_Aint, self.raw);
        // SAFETY: each datatype describes its side, and MPI keeps it for as long as it needs it.
        unsafe {
            match direction {
                Direction::Fetch => {
                    call!(MPI_Get(first, len, ours, rank, at, their_len, theirs, window))
                }
                Direction::Store => {
                    call!(MPI_Put(first, len, ours, rank, at, their_len, theirs, window))
                }
            }
        }
    }

    /// The cells as a count of some datatype, where `None` is the unit: a byte, or else `stored`.
    fn describe(&self, cells: &Strided) -> Result<(c_int, Option<Datatype>)> {
        let byte = Datatype::scalar(Scalar::U8);
        let (unit, mut count) = self.stored.as_ref().map_or((&byte, self.size), |unit| (unit, 1));
        let (mut outer, mut run) = (None::<Datatype>, self.size);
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

impl Drop for Remote {
    fn drop(&mut self) {
        if let (Some(first), Ok(())) = (self.attached, ready()) {
            // SAFETY: MPI is running, and outside a fence no rank accesses the memory.
            unsafe { ffi::MPI_Win_detach(self.raw, first.cast()) };
        }
        lock(&RETIRED).extend(self.shell.take());
    }
}

impl Shell {
    fn new(parent: &Comm) -> Result<Self> {
        let _turn = take_turn(parent)?;
        // SAFETY: MPI is running, and nothing else frees the window.
        let (window, comm) = unsafe {
            let (comm, mut raw) = (parent.try_clone()?, ffi::RSMPI_WIN_NULL);
            let made = call!(MPI_Win_create_dynamic(ffi::RSMPI_INFO_NULL, comm.raw(), &mut raw));
            comm.all_ok(made).map_err(|error| {
                error.within(
                    "no window between these ranks (Open MPI 4 over TCP needs `--mca osc pt2pt`)",
                )
            })?;
            call!(MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            (Owned::new(raw, ffi::MPI_Win_free), comm)
        };
        let random = RandomState::new().hash_one(comm.rank()) | 1;
        let [id] = comm.least([random.cast_signed()])?;
        Ok(Self { window, comm, id: id.to_le_bytes() })
    }

    fn has_ranks_of(&self, comm: &Comm) -> bool {
        let mut likeness = 0;
        // SAFETY: the caller has found MPI running, so both communicators are live.
        unsafe {
            call!(MPI_Comm_compare(self.comm.raw(), comm.raw(), &mut likeness)).is_ok()
                && likeness == ffi::RSMPI_CONGRUENT
        }
    }
}

/// Frees the windows of exactly these ranks that all of them have dropped. Collective.
fn free_retired(comm: &Comm) -> Result<()> {
    ready()?;
    // Taken off the list, so that another thread cannot free one that we have voted for.
    let mut ours = Vec::from_iter(lock(&RETIRED).extract_if(.., |shell| shell.has_ranks_of(comm)));
    let mut vote = || {
        for id in comm.broadcast(0, ours.iter().flat_map(|shell| shell.id).collect())?.chunks(8) {
            if comm.all(ours.iter().any(|shell| shell.id == id))? {
                ours.retain(|shell| shell.id != id);
            }
        }
        Ok(())
    };
    let voted = vote();
    lock(&RETIRED).append(&mut ours);
    voted
}
