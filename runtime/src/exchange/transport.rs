//! Running a plan's links, with the type of its records erased.
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "mpi"), expect(unused_variables))]

use super::arrays::Arrays;
use super::link::{Direction, Links, PeerLink};
#[cfg(feature = "mpi")]
use super::{neighbours::Neighbours, peer::Call};
use crate::comm::group::ProcessGroup;
use crate::comm::shared::Node;
use crate::convert::{Operation, Order};
use crate::error::{Error, Result, error};
use crate::layout::{Layout, Paths};
use crate::records::{OPERATIONS, Transfers, chosen_fields};

const NEEDS_FIXED_SIZE: &str = "ghosts are refreshed only in fields of a fixed size";
const NEEDS_NUMBERS: &str =
    "ghosts are combined only in number fields, which `with_fields` or `reverse_fields` can choose";

/// Any error in an exchange is final, since a second try would be paired with the peers' first.
pub(crate) struct Transport {
    transfers: Transfers,
    /// The link from this rank to itself.
    local: PeerLink,
    #[cfg(feature = "mpi")]
    neighbours: Option<Neighbours>,
    group: ProcessGroup,
    state: State,
}

enum State {
    Idle,
    /// With the index of the transfer.
    Started(Direction, usize),
    Failed(Error),
}

/// What an exchange does, and to which fields.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Forward(Paths),
    Reverse(Operation, Paths),
}

impl Transport {
    /// One with no links yet, on a group of its own. `what` names the plan in errors. No exchange of
    /// these `fields` will allocate. Collective.
    pub(crate) fn new(
        group: ProcessGroup,
        what: &str,
        layout: &'static Layout,
        fields: Paths,
    ) -> Result<Self> {
        let (schema, chosen) = (layout.schema_lines(), chosen_fields(layout, fields));
        let text = format!("{schema}{chosen}\n{:?} byte order", Order::NATIVE);
        group.agree(what, &text, layout.require_data())?;
        // Different builds may lay a type out differently. Their records then travel packed.
        let mut transfers = Transfers::new(layout, group.all_have(layout.memory_fingerprint())?);
        for operation in OPERATIONS {
            // An action that is not possible is an error only if it is tried.
            let _ = transfers.find(operation, fields);
        }
        Ok(Self {
            local: PeerLink::default(),
            #[cfg(feature = "mpi")]
            neighbours: group.comm().map(|comm| Neighbours::new(comm, transfers.record_size())),
            transfers,
            group,
            state: State::Idle,
        })
    }

    /// The most bytes that a record takes on its way. It is the same on all ranks.
    pub(crate) fn record_size(&self) -> usize {
        self.transfers.record_size()
    }

    /// Replaces the links. If `links` is an error on any rank, all keep their old ones. Collective.
    pub(crate) fn connect(&mut self, node: Option<&Node>, links: Result<Links>) -> Result<()> {
        let (mut links, rank) = (self.check_idle().and(links), self.group.rank());
        let local = links.iter_mut().find_map(|links| links.remove(&rank));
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

    /// A whole exchange, during which peers may read a shared array in place.
    pub(crate) fn run(&mut self, action: Action, arrays: &mut Arrays) -> Result<()> {
        self.start(action, arrays, arrays.shared.is_some())?;
        self.finish(arrays)
    }

    /// Packs and sends the first piece of each link. Unless it `may_lend` the array, which must then
    /// stay borrowed until the finish, nothing keeps a pointer to it.
    pub(crate) fn start(&mut self, action: Action, arrays: &Arrays, may_lend: bool) -> Result<()> {
        self.check_idle()?;
        let (direction, operation, fields, hint) = match action {
            Action::Forward(fields) => (Direction::Forward, None, fields, NEEDS_FIXED_SIZE),
            Action::Reverse(by, fields) => (Direction::Reverse, Some(by), fields, NEEDS_NUMBERS),
        };
        let found = self.transfers.find(operation, fields);
        let index = self.accept(found.map_err(|error| error.within(hint)))?;
        self.state = State::Started(direction, index);
        #[cfg(feature = "mpi")]
        if let Some(neighbours) = &mut self.neighbours {
            let call = Call { direction, transfer: &self.transfers[index] };
            let started = neighbours.start(&call, arrays, may_lend);
            self.accept(started)?;
        }
        Ok(())
    }

    /// Completes the exchange that [`start`](Self::start) has begun, with the same source.
    pub(crate) fn finish(&mut self, arrays: &mut Arrays) -> Result<()> {
        let State::Started(direction, index) = self.state else {
            return self.check_idle();
        };
        self.state = State::Idle;
        let transfer = &self.transfers[index];
        let (from, to) = direction.orient(&self.local.owned, &self.local.ghosts);
        let outcome = std::iter::zip(from, to)
            .try_for_each(|(from, to)| arrays.move_within(&transfer.direct, from, to));
        #[cfg(feature = "mpi")]
        let outcome = outcome.and_then(|()| {
            let call = Call { direction, transfer };
            self.neighbours.as_ref().map_or(Ok(()), |neighbours| neighbours.finish(&call, arrays))
        });
        self.accept(outcome)
    }

    /// Passes on the outcome of checking a call's arguments. An error retires the plan.
    #[inline]
    pub(crate) fn accept<T>(&mut self, checked: Result<T>) -> Result<T> {
        checked.map_err(|error| self.fail(error))
    }

    /// Retires the plan, and tells the peers, so that they do not wait for this rank.
    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        #[cfg(feature = "mpi")]
        if let Some(neighbours) = &self.neighbours {
            neighbours.close();
        }
        self.state = State::Failed(error.clone());
        error
    }

    /// Retires the plan if an exchange is under way.
    #[inline]
    pub(crate) fn check_idle(&mut self) -> Result<()> {
        match &self.state {
            State::Idle => Ok(()),
            State::Started(..) => {
                Err(self.fail(error!(Input, "the last exchange was never finished")))
            }
            // The thread that failed may not have been allowed to tell the peers.
            State::Failed(error) => Err(self.fail(error.clone())),
        }
    }
}
