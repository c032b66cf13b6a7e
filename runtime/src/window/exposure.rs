//! A window with no type: where every rank's records are, and the route to them.

use mpi::Rank;

use super::far::Far;
use super::near::Near;
use super::recipe::{Action, Recipe, Recipes};
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::{Node, SharedMemory};
use crate::error::{Result, ensure, error};
use crate::geometry::{Axes, Region, Strided};
use crate::layout::{Layout, Paths};

pub(crate) struct Exposure {
    route: Route,
    comm: Comm,
    /// The records of each rank, at addresses that mean something to the route.
    targets: Vec<Strided>,
    recipes: Recipes,
    /// What the next access reaches.
    pieces: Vec<Piece>,
    /// The rank that the user has locked.
    locked: Option<Rank>,
}

/// One rank's part of a place.
pub(crate) struct Piece {
    pub(crate) rank: Rank,
    /// Among that rank's records.
    pub(crate) there: Region,
    /// Among the caller's.
    pub(crate) here: Region,
}

enum Route {
    /// Open MPI 4 often has no window for a single rank, and none is needed.
    Alone,
    Near(Near),
    Far(Box<Far>),
}

impl Exposure {
    /// Checks that all ranks have the same type in the same layout. Collective.
    pub(crate) fn agree<T>(
        comm: &Comm,
        layout: &Layout,
        axes: usize,
        local: Result<T>,
    ) -> Result<T> {
        let text = format!("{axes} dimensions\n{}", layout.schema_lines());
        let local = comm.agree("the window", &text, layout.require_data().and(local))?;
        let (size, align, fingerprint) =
            (layout.size(), layout.align(), layout.memory_fingerprint());
        comm.agree(
            "how records lie in memory, which a window cannot convert (#[repr(C)] fixes the layout)",
            &format!("layout {fingerprint:#x} of size {size} and alignment {align}"),
            Ok(local),
        )
    }

    /// Collective, after [`agree`](Self::agree). `shared` is the memory that the cells are in.
    ///
    /// # Safety
    ///
    /// The cells must be records of the layout, and `shared` and they must stay in place while this
    /// is used. `shared` must have been allocated by `node`. From `open` to `close`, nothing else on
    /// this rank may touch the cells.
    pub(crate) unsafe fn new(
        comm: Comm,
        node: &Node,
        layout: &'static Layout,
        cells: Strided,
        shared: Option<&SharedMemory>,
    ) -> Result<Self> {
        let shared = shared.filter(|_| node.size() == comm.size() as usize);
        let is_one_memory = comm.all_have(shared.map_or(0, SharedMemory::id))?;
        let near = match shared {
            Some(shared) if is_one_memory => Near::new(&comm, node)?.map(|near| (near, shared)),
            _ => None,
        };
        let origin = near.as_ref().map_or(0, |(_, shared)| shared.own_segment().addr());
        let (start, axes) = (cells.first.addr().wrapping_sub(origin), cells.shape.len());
        let all = comm.all_gather(&[&[start], &cells.shape[..], &cells.strides[..]].concat())?;
        let mut targets = Vec::from_iter(all.chunks(1 + 2 * axes).enumerate().map(|(rank, of)| {
            let base = near.as_ref().map_or(std::ptr::null_mut(), |(_, all)| all.segment(rank));
            let [shape, strides] =
                [1, 1 + axes].map(|at| Axes::from_fn(axes, |axis| of[at + axis]));
            Strided { first: base.wrapping_add(of[0]), shape, strides }
        }));
        targets[comm.rank() as usize] = cells;
        let route = match near {
            Some((near, _)) => Route::Near(near),
            None if comm.size() == 1 => Route::Alone,
            // SAFETY: passed on from the caller.
            None => Route::Far(Box::new(unsafe { Far::new(&comm, layout, &cells) }?)),
        };
        let recipes = Recipes::new(layout);
        Ok(Self { route, comm, targets, recipes, pieces: Vec::new(), locked: None })
    }

    pub(crate) fn shares_memory(&self) -> bool {
        !matches!(self.route, Route::Far(_))
    }

    #[inline]
    pub(super) fn shape_of(&self, rank: Rank) -> Result<Axes> {
        self.comm.check_rank("rank", rank)?;
        Ok(self.targets[rank as usize].shape)
    }

    /// Lets the other ranks in. Collective.
    pub(super) fn open(&mut self) -> Result<()> {
        ready()?;
        // A lone rank survives a panic, which may have left a lock.
        self.locked = None;
        match &mut self.route {
            Route::Alone => {}
            Route::Near(near) => near.open(&self.comm)?,
            Route::Far(far) => far.open(&self.comm)?,
        }
        Ok(())
    }

    /// Waits until all ranks are done, and every change is in place. Collective.
    pub(super) fn close<T>(&mut self, local: Result<T>) -> Result<T> {
        let (comm, failed) = (&self.comm, local.is_err());
        let any_failed = match &mut self.route {
            Route::Alone => failed,
            Route::Near(near) => near.close(comm, failed)?,
            Route::Far(far) => far.close(comm, &self.targets, &mut self.recipes, failed),
        };
        if any_failed { comm.all_ok(local) } else { ready().and(local) }
    }

    pub(super) fn lock(&mut self, rank: Rank) -> Result<()> {
        ready()?;
        self.comm.check_rank("rank", rank)?;
        if let Some(locked) = self.locked {
            return Err(error!(
                Input,
                "cannot lock rank {rank} inside the lock of rank {locked}: it could deadlock"
            ));
        }
        match &mut self.route {
            Route::Alone => {}
            Route::Near(near) => near.lock(&self.comm, rank, true)?,
            Route::Far(far) => far.lock(rank, &self.targets, &mut self.recipes)?,
        }
        self.locked = Some(rank);
        Ok(())
    }

    pub(super) fn unlock(&mut self, rank: Rank) -> Result<()> {
        self.locked = None;
        match &mut self.route {
            Route::Alone => {}
            Route::Near(near) => near.unlock(rank, true),
            Route::Far(far) => far.unlock(rank)?,
        }
        Ok(())
    }

    /// Has `locate` list the pieces for the next access, and gives the shape that they make up.
    #[inline]
    pub(super) fn aim(
        &mut self,
        locate: impl FnOnce(&Self, &mut Vec<Piece>) -> Result<Axes>,
    ) -> Result<Axes> {
        let mut pieces = std::mem::take(&mut self.pieces);
        pieces.clear();
        let shape = locate(self, &mut pieces);
        self.pieces = pieces;
        shape
    }

    /// # Safety
    ///
    /// The window must be open. `here` must have the shape that `aim` has just given, and be
    /// records to read, or for a get room for them. A get that `may_wait` has them until `close`.
    pub(super) unsafe fn access(
        &mut self,
        action: Action,
        paths: Paths,
        here: &Strided,
        may_wait: bool,
    ) -> Result<()> {
        ready()?;
        let Self { route, comm, targets, recipes, pieces, locked } = self;
        let number = recipes.for_call(action, paths)?;
        for Piece { rank, .. } in pieces.iter() {
            let locked = locked.unwrap_or(*rank);
            ensure!(
                *rank == locked,
                Input,
                "cannot reach rank {rank} inside the lock of rank {locked}: it could deadlock"
            );
        }
        for piece in pieces.iter().filter(|piece| piece.there.cells() > 0) {
            let (rank, here) = (piece.rank, here.part(&piece.here));
            let there = || targets[rank as usize].part(&piece.there);
            // SAFETY: both sides are records of one shape, and the target's lock is held.
            unsafe {
                match route {
                    Route::Near(near) if locked.is_none() => {
                        let there = there();
                        there.prefetch_if_small();
                        near.lock(comm, rank, action != Action::Get)?;
                        let done = run(&recipes[number], &here, &there);
                        near.unlock(rank, action != Action::Get);
                        done?;
                    }
                    Route::Alone | Route::Near(_) => run(&recipes[number], &here, &there())?,
                    Route::Far(far) if locked.is_none() => {
                        far.access(piece, &here, number, may_wait, targets, recipes)?;
                    }
                    Route::Far(far) => {
                        let cells = &targets[rank as usize];
                        far.access_locked(rank, cells, &piece.there, &here, &recipes[number])?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Does a call between the caller's records and others that this rank can address.
///
/// # Safety
///
/// As for [`Strided::transfer`].
#[inline]
pub(super) unsafe fn run(recipe: &Recipe, here: &Strided, there: &Strided) -> Result<()> {
    let (from, to) = if recipe.action == Action::Get { (there, here) } else { (here, there) };
    // SAFETY: passed on from the caller.
    unsafe { from.transfer(&recipe.direct, to, Region::whole(from.shape).start) }
}
