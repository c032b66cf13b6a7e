//! A window with its type erased, and one fence on it.

use std::sync::Arc;

use mpi::Rank;

use super::access::{Access, Lock, TargetPart};
use super::inter_node::{InterNode, Origin, is_worth_queueing};
use super::intra_node::IntraNode;
use super::rma::{Exposed, Rma};
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::{Node, SharedMemory};
use crate::convert::Operation;
use crate::error::{Result, error};
use crate::geometry::{Axes, Strided};
use crate::layout::{Layout, Paths};
use crate::records::{Cells, CellsMut, Element, Transfers};

pub(super) struct RawWindow {
    route: Route,
    pub(super) targets: Targets,
    transfers: Transfers,
    parts: Vec<TargetPart>,
}

/// The ranks of a window, and where their records are.
pub(super) struct Targets {
    comm: Comm,
    /// Within a node, the addresses are this process's.
    cells: Vec<Strided>,
    /// Keeps those addresses mapped.
    _shared: Option<Arc<SharedMemory>>,
    record: Element,
}

enum Route {
    IntraNode(IntraNode),
    InterNode(Box<InterNode>),
}

/// A window between the opening of a fence and its closing.
pub(super) struct Fence<'a, 'env> {
    route: &'a mut Route,
    pub(super) targets: &'a Targets,
    /// What the next call reaches.
    pub(super) parts: &'a mut Vec<TargetPart>,
    origin: Origin<'a, 'env>,
    /// The rank that the user has locked.
    locked: Option<Rank>,
}

impl RawWindow {
    /// Checks that all ranks have the same type in the same layout. Collective.
    pub(super) fn agree<T>(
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

    /// A window over `cells`, which each fence borrows again. They may be in this rank's segment of
    /// `shared`, from `node`. Collective, after [`agree`](Self::agree).
    pub(super) fn new(
        comm: Comm,
        node: &Node,
        layout: &'static Layout,
        cells: Cells,
        shared: Option<Arc<SharedMemory>>,
    ) -> Result<Self> {
        let shared = shared.filter(|_| node.size() == comm.size() as usize);
        let id = shared.as_deref().map_or(0, SharedMemory::id);
        let is_one_memory = comm.all_have(id)? && shared.is_some();
        let signals = if is_one_memory { node.allocate_signals(1, 0)? } else { None };
        let _shared = shared.filter(|_| signals.is_some());
        let shared = _shared.as_deref();
        let base = |rank: usize| shared.map_or(std::ptr::null_mut(), |memory| memory.segment(rank));

        let (own, cells) = (comm.rank() as usize, *cells.raw());
        let (axes, offset) = (cells.shape.len(), cells.first.addr().wrapping_sub(base(own).addr()));
        assert!(cells.shape.contains(&0) || shared.is_none_or(|it| offset < it.segment_len(own)));
        let all = comm.all_gather(&[&[offset], &cells.shape[..], &cells.strides[..]].concat())?;
        let targets = all.chunks(1 + 2 * axes).enumerate().map(|(rank, numbers)| Strided {
            first: base(rank).wrapping_add(numbers[0]),
            shape: Axes::from_fn(axes, |axis| numbers[1 + axis]),
            strides: Axes::from_fn(axes, |axis| numbers[1 + axes + axis]),
        });
        let mut targets = Vec::from_iter(targets);
        targets[own] = cells;
        // Open MPI 4 often has no window for a single rank, and none is needed.
        let route = if signals.is_some() || comm.size() == 1 {
            Route::IntraNode(IntraNode::new(&comm, signals))
        } else {
            let rma = Rma::new(&comm, layout, targets.clone())?;
            Route::InterNode(Box::new(comm.all_ok(InterNode::new(rma, axes))?))
        };
        let targets = Targets { comm, cells: targets, _shared, record: Element::Record(layout) };
        Ok(Self { route, targets, transfers: Transfers::new(layout, false), parts: Vec::new() })
    }

    pub(super) fn shares_memory(&self) -> bool {
        matches!(self.route, Route::IntraNode(_))
    }

    /// Lets the other ranks use this one's `cells`, until the fence is closed. Collective.
    #[inline(always)]
    pub(super) fn open<'a, 'env>(
        &'a mut self,
        cells: &'a mut CellsMut<'a>,
    ) -> Result<Fence<'a, 'env>> {
        ready()?;
        let Self { route, targets, transfers, parts } = self;
        let own = Exposed::new(cells, &targets.cells[targets.comm.rank() as usize]);
        match route {
            Route::IntraNode(route) => route.open(&targets.comm),
            Route::InterNode(route) => route.open(&targets.comm)?,
        }
        let origin = Origin { own, transfers, results: Vec::new() };
        Ok(Fence { route, targets, parts, origin, locked: None })
    }
}

impl Targets {
    #[inline]
    pub(super) fn shape_of(&self, rank: Rank) -> Result<Axes> {
        self.comm.check_rank("rank", rank)?;
        Ok(self.cells[rank as usize].shape)
    }
}

impl<'env> Fence<'_, 'env> {
    /// Waits until all ranks are done, and every change is in place. Collective.
    pub(super) fn close<T>(&mut self, local: Result<T>) -> Result<T> {
        let (comm, has_failed) = (&self.targets.comm, local.is_err());
        let has_any_failed = match self.route {
            Route::IntraNode(route) => route.close(comm, has_failed),
            // Once MPI has ended, so has the window.
            Route::InterNode(route) => {
                ready().map(|()| route.close(comm, &mut self.origin, has_failed))
            }
        };
        match has_any_failed {
            Ok(true) => comm.all_ok(local),
            Ok(false) => local,
            Err(error) => local.and(Err(error)),
        }
    }

    pub(super) fn lock(&mut self, rank: Rank) -> Result<()> {
        self.targets.comm.check_rank("rank", rank)?;
        if let Some(locked) = self.locked {
            return Err(error!(
                Deadlock,
                "cannot lock rank {rank} inside the lock of rank {locked}: it could deadlock"
            ));
        }
        match self.route {
            Route::IntraNode(route) => route.lock(&self.targets.comm, rank, Lock::Exclusive)?,
            Route::InterNode(route) => route.lock(&mut self.origin, rank, Lock::Exclusive)?,
        }
        self.locked = Some(rank);
        Ok(())
    }

    pub(super) fn unlock(&mut self) -> Result<()> {
        match (&mut *self.route, self.locked.take()) {
            (Route::IntraNode(route), Some(rank)) => route.unlock(rank, Lock::Exclusive),
            (Route::InterNode(route), _) => route.rma.unlock()?,
            (_, None) => {}
        }
        Ok(())
    }

    /// Makes or queues a call on the parts that were located. A get is complete when it returns.
    pub(super) fn access(
        &mut self,
        mut access: Access,
        operation: Option<Operation>,
        fields: Paths,
    ) -> Result<()> {
        let transfer = self.origin.transfers.find(operation, fields)?;
        let Targets { comm, cells, record, .. } = self.targets;
        if let Some(locked) = self.locked
            && let Some(TargetPart { rank, .. }) = self.parts.iter().find(|it| it.rank != locked)
        {
            return Err(error!(
                Deadlock,
                "cannot reach rank {rank} inside the lock of rank {locked}: it could deadlock"
            ));
        }
        for part in self.parts.iter() {
            let access = access.part(&part.here);
            match self.route {
                Route::InterNode(route) => {
                    route.access(&mut self.origin, part, access, transfer)?
                }
                Route::IntraNode(route) => {
                    let (by, lock) = (&self.origin.transfers[transfer].direct, access.lock());
                    let cells = cells[part.rank as usize].part(&part.there);
                    if self.locked.is_none() {
                        route.lock(comm, part.rank, lock)?;
                    }
                    // SAFETY: a lock is given only once the target has exposed its records, and we
                    // hold that of this rank. Unless that is exclusive, all who hold it only read.
                    let done = access.run(by, unsafe { CellsMut::from_raw(cells, *record, true) });
                    if self.locked.is_none() {
                        route.unlock(part.rank, lock);
                    }
                    done?;
                }
            }
        }
        Ok(())
    }

    /// A get on the parts that were located, which may wait until the fence is closed.
    pub(super) fn get_later(&mut self, room: CellsMut<'env>, fields: Paths) -> Result<()> {
        if let (Route::InterNode(route), None) = (&mut *self.route, self.locked) {
            let transfer = self.origin.transfers.find(None, fields)?;
            if is_worth_queueing(room.shape().cells(), &self.origin.transfers[transfer]) {
                return route.queue_get(&mut self.origin, self.parts, room, transfer);
            }
        }
        self.access(Access::Get(room), None, fields)
    }
}
