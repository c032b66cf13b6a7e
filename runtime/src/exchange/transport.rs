//! Running a plan's links, with the type of its records erased.
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "mpi"), expect(unused_variables))]

use super::arrays::{Arrays, Source};
use super::link::{Direction, Link};
use super::tuner::Tuner;
#[cfg(feature = "mpi")]
use super::{neighbours::Neighbours, piece::Call};
use crate::comm::group::ProcessGroup;
use crate::comm::shared::{Node, SharedMemory};
use crate::convert::{Operation, Order};
use crate::error::{Error, Result, error};
use crate::layout::{Layout, Paths};
use crate::records::Transfers;

/// Any error in an exchange is final, since a second try would be paired with the peers' first.
pub(crate) struct Transport {
    transfers: Transfers,
    /// The link from this rank to itself.
    local: Link,
    #[cfg(feature = "mpi")]
    neighbours: Option<Neighbours>,
    group: ProcessGroup,
    state: State,
    tuner: Tuner,
}

enum State {
    Idle,
    Started(Step),
    Failed(Error),
}

/// An exchange that the transport has prepared.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    direction: Direction,
    transfer: usize,
}

impl Transport {
    /// One with no links yet, on a group of its own. `what` names the plan in errors. Collective.
    pub(crate) fn new(group: ProcessGroup, what: &str, layout: &'static Layout) -> Result<Self> {
        let text = format!("{}{:?} byte order", layout.schema_lines(), Order::NATIVE);
        group.agree(what, &text, layout.require_data())?;
        // Different builds may lay a type out differently. Their records then travel packed.
        let transfers = Transfers::new(layout, group.all_have(layout.memory_fingerprint())?);
        Ok(Self {
            local: Link::default(),
            #[cfg(feature = "mpi")]
            neighbours: group.comm().map(|comm| Neighbours::new(comm, transfers.record_size())),
            transfers,
            group,
            state: State::Idle,
            tuner: Tuner::default(),
        })
    }

    /// The most bytes that a record takes on its way. It is the same on all ranks.
    pub(crate) fn record_size(&self) -> usize {
        self.transfers.record_size()
    }

    /// Replaces the links, which are by ascending rank. If `links` is an error on any rank, all keep
    /// their old ones. Collective.
    pub(crate) fn connect(&mut self, node: Option<&Node>, links: Result<Vec<Link>>) -> Result<()> {
        let (mut links, rank) = (self.check_idle().and(links), self.group.rank());
        let local =
            links.iter_mut().find_map(|all| all.extract_if(.., |it| it.rank == rank).next());
        #[cfg(feature = "mpi")]
        if let Some((neighbours, node)) = self.neighbours.as_mut().zip(node) {
            let demand = links.as_ref().map_or([0; 2], |links| neighbours.demand(node, links));
            let (links, demand) = self.group.greatest_if_ok(links, demand)?;
            self.local = local.unwrap_or_default();
            let connected = neighbours.connect(node, links, demand);
            return self.accept(connected);
        }
        links.map(|_| self.local = local.unwrap_or_default())
    }

    /// A forward exchange of some fields, or with an operation a reverse one. Only the first call
    /// with the same arguments allocates.
    #[inline]
    pub(crate) fn step(&mut self, operation: Option<Operation>, fields: Paths) -> Result<Step> {
        let direction = operation.map_or(Direction::Forward, |_| Direction::Reverse);
        Ok(Step { direction, transfer: self.transfers.find(operation, fields)? })
    }

    /// The two steps of a halo. The second is an error unless the fields are numbers.
    pub(crate) fn fill_and_add(&mut self, fields: Paths) -> Result<(Step, Result<Step>)> {
        let add = self.step(Some(Operation::Sum), fields).map_err(|error| {
            error.within("`add_to_owners` needs number fields, which `with_fields` can choose")
        });
        Ok((self.step(None, fields)?, add))
    }

    /// A whole exchange. If the one array is this rank's segment of `shared`, allocated by the node
    /// that made the links, peers may read it in place.
    pub(crate) fn run(
        &mut self,
        step: Step,
        arrays: &mut dyn Arrays,
        shared: Option<&SharedMemory>,
    ) -> Result<()> {
        let may_lend = shared.is_some() && self.tuner.lends(std::time::Instant::now);
        self.begin(step, arrays, shared, may_lend)?;
        self.end(arrays, shared, may_lend)
    }

    /// Packs and sends the first piece of each link. Nothing keeps a pointer to `source`.
    pub(crate) fn start(
        &mut self,
        step: Step,
        source: &dyn Source,
        shared: Option<&SharedMemory>,
    ) -> Result<()> {
        self.begin(step, source, shared, false)
    }

    /// Completes the exchange that [`start`](Self::start) has begun, with the same source.
    pub(crate) fn finish(
        &mut self,
        arrays: &mut dyn Arrays,
        shared: Option<&SharedMemory>,
    ) -> Result<()> {
        self.end(arrays, shared, false)
    }

    /// Passes on the outcome of checking a call's arguments. An error retires the plan.
    #[inline]
    pub(crate) fn accept<T>(&mut self, checked: Result<T>) -> Result<T> {
        checked.map_err(|error| self.fail(error))
    }

    /// Retires the plan, and tells the peers, so that they do not wait for this rank.
    #[cold]
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        #[cfg(feature = "mpi")]
        if let Some(neighbours) = &self.neighbours {
            neighbours.close();
        }
        self.state = State::Failed(error.clone());
        error
    }

    #[inline]
    fn check_idle(&mut self) -> Result<()> {
        match &self.state {
            State::Idle => Ok(()),
            State::Started(_) => {
                Err(self.fail(error!(Input, "the last exchange was never finished")))
            }
            // The thread that failed may not have been allowed to tell the peers.
            State::Failed(error) => Err(self.fail(error.clone())),
        }
    }

    fn begin(
        &mut self,
        step: Step,
        source: &dyn Source,
        shared: Option<&SharedMemory>,
        may_lend: bool,
    ) -> Result<()> {
        self.check_idle()?;
        self.state = State::Started(step);
        #[cfg(feature = "mpi")]
        if let Some(neighbours) = &self.neighbours {
            let (direction, transfer) = (step.direction, &self.transfers[step.transfer]);
            let started = neighbours.start(&Call { direction, transfer, shared, may_lend }, source);
            self.accept(started)?;
        }
        Ok(())
    }

    fn end(
        &mut self,
        arrays: &mut dyn Arrays,
        shared: Option<&SharedMemory>,
        may_lend: bool,
    ) -> Result<()> {
        let State::Started(Step { direction, transfer }) = self.state else {
            return self.check_idle();
        };
        self.state = State::Idle;
        let transfer = &self.transfers[transfer];
        let (from, to) = direction.orient(&self.local.owned, &self.local.ghosts);
        let outcome = std::iter::zip(from, to)
            .try_for_each(|(from, to)| arrays.move_within(&transfer.direct, from, to));
        #[cfg(feature = "mpi")]
        let outcome = outcome.and_then(|()| {
            let call = Call { direction, transfer, shared, may_lend };
            self.neighbours.as_ref().map_or(Ok(()), |neighbours| neighbours.finish(&call, arrays))
        });
        self.accept(outcome)
    }
}
