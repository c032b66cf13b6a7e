//! [`Exchange`]: ghosts of records that are listed by id or by index.
#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;
use mpi::traits::Communicator;

use super::arrays::Arrays;
use super::directory::{find_owners, links_from_destinations, links_from_sources};
use super::link::{Links, RecordList};
use super::transport::{Action, Transport};
use crate::comm::communicator::Comm;
use crate::comm::group::ProcessGroup;
use crate::comm::shared::Node;
use crate::convert::Operation;
use crate::error::{Result, error};
use crate::layout::{Fields, H5MpiType};
use crate::records::{Cells, CellsMut, Records, RecordsMut, new_vec};

/// A plan for keeping ghosts of records that other ranks own, such as the shared nodes of a mesh.
///
/// Each rank has a slice of records that it owns, and a slice of ghosts. The plan knows the owner of
/// each ghost. [`forward`](Self::forward) copies owners to their ghosts, and
/// [`reverse`](Self::reverse) combines ghosts into their owners.
///
/// ```no_run
/// use h5mpi::{Exchange, H5MpiType, Operation, fields, mpi::traits::*};
///
/// #[derive(H5MpiType, Clone, Default)]
/// struct Node { pos: [f64; 3], force: [f64; 3] }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let world = universe.world();
/// let (first, all) = (10 * world.rank() as u64, 10 * world.size() as u64);
/// let owned_ids = Vec::from_iter(first..first + 10);
/// let mut plan = Exchange::from_ids(&world, &owned_ids, &[(first + 10) % all])?;
///
/// let mut nodes = vec![Node::default(); 11];
/// let (owned, ghosts) = nodes.split_at_mut(10);
/// plan.forward_fields(owned, ghosts, fields!(Node: pos))?;
/// plan.reverse_fields(ghosts, owned, fields!(Node: force), Operation::Sum)?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// All ranks make the same calls in the same order, but a rank waits only for those with which it
/// shares records. An exchange that fails on one rank fails on those too, then on theirs at the next
/// exchange, and so on. A plan that has failed gives that error from then on.
#[doc(alias("PetscSF", "star forest", "MPI_Neighbor_alltoallv"))]
pub struct Exchange<T> {
    transport: Transport,
    comm: Comm,
    node: Node,
    owned_len: usize,
    ghost_len: usize,
    record: PhantomData<fn(T) -> T>,
}

/// An exchange that [`Exchange::start_forward`] or [`Exchange::start_reverse`] has begun.
///
/// It borrows the records that are sent. Dropping it unfinished makes the plan fail.
#[must_use = "the records arrive in `finish`"]
pub struct ExchangeInFlight<'a, T> {
    plan: &'a mut Exchange<T>,
    source: &'a [T],
    action: Action,
}

impl<T: H5MpiType> Exchange<T> {
    /// A plan from global ids: one for each record that this rank owns, and one for each of its
    /// ghosts. Ids need not be consecutive, and a rank may need one twice, or one of its own.
    /// Collective.
    ///
    /// # Errors
    ///
    /// If an id is owned twice, or is needed and not owned. Every rank gets the error.
    pub fn from_ids(comm: &impl Communicator, owned: &[u64], needed: &[u64]) -> Result<Self> {
        let mut plan = Self::empty(comm)?;
        plan.set_ids(owned, needed).map(|()| plan)
    }

    /// A plan in which this rank owns `owned_len` records, and ghost `i` mirrors the record that
    /// `sources[i]` names by rank and index. Collective.
    pub fn from_sources(
        comm: &impl Communicator,
        owned_len: usize,
        sources: &[(Rank, usize)],
    ) -> Result<Self> {
        let mut plan = Self::empty(comm)?;
        plan.set_sources(owned_len, sources).map(|()| plan)
    }

    /// A plan in which the owners choose: each of `destinations` names an owned index, and a rank
    /// that gets a ghost of it. Collective.
    ///
    /// A rank's ghosts are in the order of their owners' ranks, and then in that of the owner's list.
    pub fn from_destinations(
        comm: &impl Communicator,
        owned_len: usize,
        destinations: &[(usize, Rank)],
    ) -> Result<Self> {
        let mut plan = Self::empty(comm)?;
        plan.set_destinations(owned_len, destinations).map(|()| plan)
    }

    fn empty(comm: &impl Communicator) -> Result<Self> {
        const { T::LAYOUT.assert_fixed_size("a ghost is a copy of its owner's bytes") };
        Self::over(Comm::duplicate(comm)?)
    }

    /// One with no records, on a communicator of its own. If `T` has no fixed size, its fields that
    /// have one can be chosen. Collective.
    pub(crate) fn over(comm: Comm) -> Result<Self> {
        let (group, fields) = (ProcessGroup::Ranks(comm.alias()), Fields::<T>::ALL.paths());
        let transport = Transport::new(group, "the plan", T::LAYOUT, fields)?;
        let node = Node::new(&comm, None)?;
        node.share_agreements(&comm)?;
        Ok(Self { transport, node, comm, owned_len: 0, ghost_len: 0, record: PhantomData })
    }

    /// Plans again as [`from_ids`](Self::from_ids) does, but keeps the communicator and the buffers,
    /// and so is much quicker. If the lists are refused, the old plan stays. Collective.
    pub fn set_ids(&mut self, owned: &[u64], needed: &[u64]) -> Result<()> {
        self.comm.agree("the call", "a plan from ids", Ok(()))?;
        self.set_sources(owned.len(), &find_owners(&self.comm, owned, needed)?)
    }

    /// [`set_ids`](Self::set_ids) for [`from_sources`](Self::from_sources).
    pub fn set_sources(&mut self, owned_len: usize, sources: &[(Rank, usize)]) -> Result<()> {
        self.set_links(owned_len, links_from_sources(&self.comm, owned_len, sources)?)
    }

    /// [`set_ids`](Self::set_ids) for [`from_destinations`](Self::from_destinations).
    pub fn set_destinations(
        &mut self,
        owned_len: usize,
        destinations: &[(usize, Rank)],
    ) -> Result<()> {
        let links = links_from_destinations(&self.comm, owned_len, destinations)?;
        self.set_links(owned_len, Ok(links))
    }

    /// Each ghost must be in one link. If `links` is an error on any rank, the old plan stays.
    /// Collective.
    pub(crate) fn set_links(&mut self, owned_len: usize, mut links: Result<Links>) -> Result<()> {
        let mut ghost_len = 0;
        if let Ok(links) = &mut links {
            links.retain(|_, link| link.longer_side() > 0);
            ghost_len = links.values().flat_map(|link| &link.ghosts).map(RecordList::len).sum();
        }
        self.transport.connect(Some(&self.node), links)?;
        (self.owned_len, self.ghost_len) = (owned_len, ghost_len);
        Ok(())
    }

    /// Copies each ghost's owner to it. Skipped fields stay as they are.
    #[doc(alias = "PetscSFBcast")]
    pub fn forward(&mut self, owned: &[T], ghosts: &mut [T]) -> Result<()> {
        self.forward_fields(owned, ghosts, Fields::ALL)
    }

    /// [`forward`](Self::forward) of some fields only. The others are neither read nor changed.
    pub fn forward_fields(
        &mut self,
        owned: &[T],
        ghosts: &mut [T],
        fields: Fields<T>,
    ) -> Result<()> {
        self.run(Action::Forward(fields.paths()), owned, RecordsMut::of_any(ghosts))
    }

    /// [`forward`](Self::forward) into new ghosts, whose skipped fields get their defaults.
    pub fn new_ghosts(&mut self, owned: &[T]) -> Result<Vec<T>> {
        // Every ghost is in one link, and so is given all its stored fields.
        new_vec(|ghosts| {
            let ghosts = self.transport.accept(ghosts.reserve(self.ghost_len))?;
            self.run(Action::Forward(Fields::<T>::ALL.paths()), owned, ghosts)
        })
    }

    /// Combines each ghost into its owner, field by field. The ghosts keep their values.
    ///
    /// The order depends on neither timing nor which ranks share a node, so a run can be repeated
    /// bit for bit. The build fails if `T` has a field that is not a number.
    #[doc(alias = "PetscSFReduce")]
    pub fn reverse(&mut self, ghosts: &[T], owned: &mut [T], operation: Operation) -> Result<()> {
        const { T::LAYOUT.require_numbers("a reverse exchange of whole records", false) };
        self.reverse_fields(ghosts, owned, Fields::ALL, operation)
    }

    /// [`reverse`](Self::reverse) of some fields only, which must be numbers.
    pub fn reverse_fields(
        &mut self,
        ghosts: &[T],
        owned: &mut [T],
        fields: Fields<T>,
        operation: Operation,
    ) -> Result<()> {
        self.run(Action::Reverse(operation, fields.paths()), ghosts, RecordsMut::of_any(owned))
    }

    /// Begins a [`forward_fields`](Self::forward_fields), so that work can overlap it. The ghosts
    /// are passed to [`finish`](ExchangeInFlight::finish).
    pub fn start_forward<'a>(
        &'a mut self,
        owned: &'a [T],
        fields: Fields<T>,
    ) -> Result<ExchangeInFlight<'a, T>> {
        self.start(Action::Forward(fields.paths()), owned)
    }

    /// Begins a [`reverse_fields`](Self::reverse_fields). The owned records can be changed until
    /// they are passed to [`finish`](ExchangeInFlight::finish).
    pub fn start_reverse<'a>(
        &'a mut self,
        ghosts: &'a [T],
        fields: Fields<T>,
        operation: Operation,
    ) -> Result<ExchangeInFlight<'a, T>> {
        self.start(Action::Reverse(operation, fields.paths()), ghosts)
    }

    fn start<'a>(&'a mut self, action: Action, source: &'a [T]) -> Result<ExchangeInFlight<'a, T>> {
        let cells = Some(self.source(action, source)?);
        let arrays = Arrays { source: cells, targets: &mut [], shared: None };
        self.transport.start(action, &arrays, false)?;
        Ok(ExchangeInFlight { plan: self, source, action })
    }

    /// Checks both lengths first, so that no peer completes an exchange that fails here.
    fn run(&mut self, action: Action, source: &[T], target: RecordsMut) -> Result<()> {
        let source = Some(self.source(action, source)?);
        let targets = &mut [self.target(action, target)?];
        self.transport.run(action, &mut Arrays { source, targets, shared: None })
    }

    fn source<'a>(&mut self, action: Action, records: &'a [T]) -> Result<Cells<'a>> {
        self.check_len(records.len(), matches!(action, Action::Forward(_)))?;
        Ok(Cells::row_major(Records::of_any(records), [records.len()].into()))
    }

    fn target<'a>(&mut self, action: Action, records: RecordsMut<'a>) -> Result<CellsMut<'a>> {
        let len = records.len();
        self.check_len(len, matches!(action, Action::Reverse(..)))?;
        Ok(CellsMut::row_major(records, [len].into()))
    }

    fn check_len(&mut self, len: usize, is_owned: bool) -> Result<()> {
        let (planned, what) =
            if is_owned { (self.owned_len, "owned records") } else { (self.ghost_len, "ghosts") };
        if len == planned {
            return Ok(());
        }
        let error = error!(Input, "the plan is for {planned} {what}, but the slice has {len}");
        self.transport.accept(Err(error))
    }
}

impl<T> Exchange<T> {
    /// The number of records that this rank owns.
    pub fn owned_len(&self) -> usize {
        self.owned_len
    }

    /// The number of ghosts on this rank.
    pub fn ghost_len(&self) -> usize {
        self.ghost_len
    }
}

impl<T: H5MpiType> ExchangeInFlight<'_, T> {
    /// Completes the exchange into the ghosts, or for a reverse one into the owned records. It may
    /// wait for the neighbours to reach their own `finish`.
    pub fn finish(self, target: &mut [T]) -> Result<()> {
        let source = Some(self.plan.source(self.action, self.source)?);
        let targets = &mut [self.plan.target(self.action, RecordsMut::of(target))?];
        self.plan.transport.finish(&mut Arrays { source, targets, shared: None })
    }
}

impl<T> Drop for ExchangeInFlight<'_, T> {
    fn drop(&mut self) {
        // The plan keeps the error for its next call.
        let _ = self.plan.transport.check_idle();
    }
}

impl<T> fmt::Debug for Exchange<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange")
            .field("owned_len", &self.owned_len())
            .field("ghost_len", &self.ghost_len())
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ExchangeInFlight<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExchangeInFlight").finish_non_exhaustive()
    }
}
