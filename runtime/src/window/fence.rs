//! A window with its type erased, and one fence on it.

use std::sync::Arc;

use mpi::Rank;

use super::access::{Access, TargetPart};
use super::inter_node::{InterNode, QUEUE_BYTES, is_worth_queueing};
use super::intra_node::IntraNode;
use super::queue::PendingGet;
use super::rma::{Exposed, Rma};
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::{Node, SharedMemory};
use crate::convert::Operation;
use crate::error::{Result, ensure, error};
use crate::geometry::{Axes, Region, Strided};
use crate::layout::{Layout, Paths};
use crate::records::{Cells, CellsMut, Element, Transfers};

pub(super) struct RawWindow {
    route: Route,
    comm: Comm,
    /// The records of each rank. Within a node, the addresses are this process's.
    targets: Vec<Strided>,
    /// Keeps those addresses mapped.
    _shared: Option<Arc<SharedMemory>>,
    record: Element,
    transfers: Transfers,
    /// What the next call reaches.
    parts: Vec<TargetPart>,
}

enum Route {
    IntraNode(IntraNode),
    InterNode(Box<InterNode>),
}

/// A window between the opening of a fence and its closing.
pub(super) struct Fence<'a, 'env> {
    window: &'a mut RawWindow,
    own: Exposed<'a>,
    /// The rank that the user has locked.
    locked: Option<Rank>,
    /// What queued gets are to fill.
    results: Vec<CellsMut<'env>>,
    queued_bytes: usize,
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
        let mut targets = Vec::from_iter(all.chunks(1 + 2 * axes).enumerate().map(|(rank, of)| {
            let [shape, strides] =
                [1, 1 + axes].map(|at| Axes::from_fn(axes, |axis| of[at + axis]));
            Strided { first: base(rank).wrapping_add(of[0]), shape, strides }
        }));
        targets[own] = cells;
        // Open MPI 4 often has no window for a single rank, and none is needed.
        let route = if signals.is_some() || comm.size() == 1 {
            Route::IntraNode(IntraNode::new(&comm, signals))
        } else {
            let rma = Rma::new(&comm, layout, targets.clone())?;
            Route::InterNode(Box::new(comm.all_ok(InterNode::new(rma, layout, axes))?))
        };
        let (record, transfers) = (Element::Record(layout), Transfers::new(layout, false));
        Ok(Self { route, comm, targets, _shared, record, transfers, parts: Vec::new() })
    }

    pub(super) fn shares_memory(&self) -> bool {
        matches!(self.route, Route::IntraNode(_))
    }

    #[inline]
    pub(super) fn shape_of(&self, rank: Rank) -> Result<Axes> {
        self.comm.check_rank("rank", rank)?;
        Ok(self.targets[rank as usize].shape)
    }

    /// Lets the other ranks use this one's `cells`, until the fence is closed. Collective.
    #[inline(always)]
    pub(super) fn open<'a, 'env>(
        &'a mut self,
        cells: &'a mut CellsMut<'a>,
    ) -> Result<Fence<'a, 'env>> {
        ready()?;
        let own = Exposed::new(cells, &self.targets[self.comm.rank() as usize]);
        match &mut self.route {
            Route::IntraNode(route) => route.open(&self.comm),
            Route::InterNode(route) => route.open(&self.comm)?,
        }
        Ok(Fence { window: self, own, locked: None, results: Vec::new(), queued_bytes: 0 })
    }
}

impl<'env> Fence<'_, 'env> {
    /// Waits until all ranks are done, and every change is in place. Collective.
    pub(super) fn close<T>(&mut self, local: Result<T>) -> Result<T> {
        let RawWindow { route, comm, transfers, .. } = self.window;
        let has_any_failed = match route {
            Route::IntraNode(route) => route.close(comm, local.is_err()),
            // Once MPI has ended, so has the window.
            Route::InterNode(route) => ready().map(|()| {
                route.close(comm, &mut self.own, transfers, &mut self.results, local.is_err())
            }),
        };
        match has_any_failed {
            Ok(true) => comm.all_ok(local),
            Ok(false) => local,
            Err(error) => local.and(Err(error)),
        }
    }

    pub(super) fn lock(&mut self, rank: Rank) -> Result<()> {
        self.window.comm.check_rank("rank", rank)?;
        if let Some(locked) = self.locked {
            return Err(error!(
                Deadlock,
                "cannot lock rank {rank} inside the lock of rank {locked}: it could deadlock"
            ));
        }
        let RawWindow { route, comm, transfers, .. } = self.window;
        match route {
            Route::IntraNode(route) => route.lock(comm, rank, true)?,
            Route::InterNode(route) => {
                self.queued_bytes -=
                    route.lock((rank, true), &mut self.own, transfers, &mut self.results)?;
            }
        }
        self.locked = Some(rank);
        Ok(())
    }

    pub(super) fn unlock(&mut self) -> Result<()> {
        match (&mut self.window.route, self.locked.take()) {
            (Route::IntraNode(route), Some(rank)) => route.unlock(rank, true),
            (Route::InterNode(route), _) => route.rma.unlock()?,
            (_, None) => {}
        }
        Ok(())
    }

    /// Has `locate` list the parts of the next call, and gives the shape that they make up.
    #[inline]
    pub(super) fn locate(
        &mut self,
        locate: impl FnOnce(&RawWindow, &mut Vec<TargetPart>) -> Result<Axes>,
    ) -> Result<Axes> {
        let mut parts = std::mem::take(&mut self.window.parts);
        parts.clear();
        let shape = locate(self.window, &mut parts);
        self.window.parts = parts;
        for &TargetPart { rank, .. } in &self.window.parts {
            let locked = self.locked.unwrap_or(rank);
            ensure!(
                rank == locked,
                Deadlock,
                "cannot reach rank {rank} inside the lock of rank {locked}: it could deadlock"
            );
        }
        self.window.parts.retain(|part| part.there.cells() > 0);
        shape
    }

    /// Makes or queues a call on the parts that were located. A get is complete when it returns.
    pub(super) fn access(
        &mut self,
        mut access: Access,
        operation: Option<Operation>,
        fields: Paths,
    ) -> Result<()> {
        self.make_room()?;
        let RawWindow { route, comm, targets, record, transfers, parts, .. } = self.window;
        let (transfer, is_locked) = (transfers.find(operation, fields)?, self.locked.is_some());
        for &TargetPart { rank, ref there, ref here } in parts.iter() {
            match (&mut *route, access.part(here)) {
                (Route::IntraNode(route), access) => {
                    let cells = targets[rank as usize].part(there);
                    let (by, exclusive) = (&transfers[transfer].direct, access.is_change());
                    if !is_locked {
                        route.lock(comm, rank, exclusive)?;
                    }
                    let origin = Region::whole(cells.shape).start;
                    // SAFETY: a lock is given only once the target has exposed its records, and we
                    // hold that of this rank, exclusively for a change.
                    let done = unsafe {
                        match access {
                            Access::Get(room) => {
                                by.run_cells(Cells::from_raw(cells, *record), room, origin)
                            }
                            Access::Change(values) => by.run_cells(
                                values,
                                CellsMut::from_raw(cells, *record, true),
                                origin,
                            ),
                        }
                    };
                    if !is_locked {
                        route.unlock(rank, exclusive);
                    }
                    done?;
                }
                (Route::InterNode(route), access) if is_locked => {
                    route.access(&mut self.own, access, there, &transfers[transfer], false)?;
                }
                (Route::InterNode(route), Access::Change(values))
                    if self.queued_bytes <= QUEUE_BYTES
                        && is_worth_queueing(there.cells(), &transfers[transfer]) =>
                {
                    let outbox = route.outboxes.entry(rank).or_default();
                    let before = outbox.bytes();
                    outbox.push_change(there, values, &transfers[transfer])?;
                    self.queued_bytes += outbox.bytes() - before;
                }
                (Route::InterNode(route), access) => {
                    self.queued_bytes -= route.lock(
                        (rank, access.is_change()),
                        &mut self.own,
                        transfers,
                        &mut self.results,
                    )?;
                    route
                        .access(&mut self.own, access, there, &transfers[transfer], true)
                        .and(route.rma.unlock())?;
                }
            }
        }
        Ok(())
    }

    /// A get on the parts that were located, which may wait until the fence is closed.
    pub(super) fn get_later(&mut self, room: CellsMut<'env>, fields: Paths) -> Result<()> {
        self.make_room()?;
        let RawWindow { route, transfers, parts, .. } = self.window;
        let (transfer, cells) = (transfers.find(None, fields)?, room.shape().cells());
        let may_wait = self.locked.is_none() && is_worth_queueing(cells, &transfers[transfer]);
        let (Route::InterNode(route), true) = (route, may_wait) else {
            return self.access(Access::Get(room), None, fields);
        };
        for part in parts {
            let outbox = route.outboxes.entry(part.rank).or_default();
            let before = outbox.bytes();
            let get = PendingGet { result: self.results.len(), region: part.here, transfer };
            outbox.push_get(&part.there, get, &transfers[transfer]);
            self.queued_bytes += outbox.bytes() - before;
        }
        self.queued_bytes += size_of_val(&room);
        self.results.push(room);
        Ok(())
    }

    /// If the queue is full, makes its calls under MPI's locks.
    #[inline]
    fn make_room(&mut self) -> Result<()> {
        let RawWindow { route, transfers, .. } = self.window;
        if let (Route::InterNode(route), None, true) =
            (route, self.locked, self.queued_bytes > QUEUE_BYTES)
        {
            route.outboxes.retain(|_, outbox| !outbox.calls.is_empty());
            while let Some(&rank) = route.outboxes.keys().next() {
                self.queued_bytes -=
                    route.lock((rank, true), &mut self.own, transfers, &mut self.results)?;
                route.rma.unlock()?;
            }
            self.results.clear();
            self.queued_bytes = 0;
        }
        Ok(())
    }
}
