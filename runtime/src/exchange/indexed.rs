//! [`Exchange`]: ghosts of records that are listed by id or by index.
#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;
use mpi::traits::Communicator;

use super::arrays::Arrays;
use super::directory::{find_owners, links, links_from_sources, rows_for_destinations};
use super::link::Selection;
use super::transport::{Step, Transport};
use crate::channel::transport::fill_vec;
use crate::comm::communicator::Comm;
use crate::comm::group::ProcessGroup;
use crate::comm::shared::Node;
use crate::convert::Operation;
use crate::error::{Result, error};
use crate::layout::{Fields, H5MpiType, Layout};
use crate::records::{Cells, CellsMut, OPERATIONS, Records, RecordsMut};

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
    plan: IndexPlan,
    record: PhantomData<fn(T) -> T>,
}

/// An exchange that [`Exchange::start_forward`] or [`Exchange::start_reverse`] has begun.
///
/// It borrows the records that are sent. Dropping it unfinished makes the plan fail.
#[must_use = "the records arrive in `finish`"]
pub struct ExchangeInFlight<'a, T> {
    /// Until the finish.
    plan: Option<&'a mut IndexPlan>,
    source: &'a [T],
    step: Step,
}

/// An [`Exchange`] with its type erased. Records of variable size may have their other fields chosen.
pub(crate) struct IndexPlan {
    transport: Transport,
    comm: Comm,
    node: Node,
    owned_len: usize,
    pub(crate) ghost_len: usize,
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
        Ok(Self { plan: IndexPlan::new(Comm::duplicate(comm)?, T::LAYOUT)?, record: PhantomData })
    }

    /// Plans again as [`from_ids`](Self::from_ids) does, but keeps the communicator and the buffers,
    /// and so is much quicker. If the lists are refused, the old plan stays. Collective.
    pub fn set_ids(&mut self, owned: &[u64], needed: &[u64]) -> Result<()> {
        self.plan.comm.agree("the call", "a plan from ids", Ok(()))?;
        self.set_sources(owned.len(), &find_owners(&self.plan.comm, owned, needed)?)
    }

    /// [`set_ids`](Self::set_ids) for [`from_sources`](Self::from_sources).
    pub fn set_sources(&mut self, owned_len: usize, sources: &[(Rank, usize)]) -> Result<()> {
        let IndexPlan { transport, comm, node, .. } = &mut self.plan;
        transport.connect(Some(node), links_from_sources(comm, owned_len, sources)?)?;
        (self.plan.owned_len, self.plan.ghost_len) = (owned_len, sources.len());
        Ok(())
    }

    /// [`set_ids`](Self::set_ids) for [`from_destinations`](Self::from_destinations).
    pub fn set_destinations(
        &mut self,
        owned_len: usize,
        destinations: &[(usize, Rank)],
    ) -> Result<()> {
        let sent = rows_for_destinations(&self.plan.comm, owned_len, destinations)?;
        let counts = Vec::from_iter(sent.iter().map(|(&rank, rows)| (rank, rows.len())));
        let received = self.plan.comm.notify(&counts)?;
        self.plan.set_sent(owned_len, sent, received)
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
        self.plan.run((None, fields.paths()), Records::of(owned), RecordsMut::of(ghosts))
    }

    /// [`forward`](Self::forward) into new ghosts, whose skipped fields get their defaults.
    pub fn new_ghosts(&mut self, owned: &[T]) -> Result<Vec<T>> {
        self.plan.new_ghosts(owned)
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
        self.plan.run((Some(operation), fields.paths()), Records::of(ghosts), RecordsMut::of(owned))
    }

    /// Begins a [`forward_fields`](Self::forward_fields), so that work can overlap it. The ghosts
    /// are passed to [`finish`](ExchangeInFlight::finish).
    pub fn start_forward<'a>(
        &'a mut self,
        owned: &'a [T],
        fields: Fields<T>,
    ) -> Result<ExchangeInFlight<'a, T>> {
        self.start((None, fields.paths()), owned)
    }

    /// Begins a [`reverse_fields`](Self::reverse_fields). The owned records can be changed until
    /// they are passed to [`finish`](ExchangeInFlight::finish).
    pub fn start_reverse<'a>(
        &'a mut self,
        ghosts: &'a [T],
        fields: Fields<T>,
        operation: Operation,
    ) -> Result<ExchangeInFlight<'a, T>> {
        self.start((Some(operation), fields.paths()), ghosts)
    }

    fn start<'a>(&'a mut self, step: Step, source: &'a [T]) -> Result<ExchangeInFlight<'a, T>> {
        let arrays = self.plan.arrays(step, Records::of(source), None)?;
        self.plan.transport.start(step, &arrays, false)?;
        Ok(ExchangeInFlight { plan: Some(&mut self.plan), source, step })
    }
}

impl<T> Exchange<T> {
    /// The number of records that this rank owns.
    pub fn owned_len(&self) -> usize {
        self.plan.owned_len
    }

    /// The number of ghosts on this rank.
    pub fn ghost_len(&self) -> usize {
        self.plan.ghost_len
    }
}

impl<T: H5MpiType> ExchangeInFlight<'_, T> {
    /// Completes the exchange into the ghosts, or for a reverse one into the owned records. It may
    /// wait for the neighbours to reach their own `finish`.
    pub fn finish(mut self, target: &mut [T]) -> Result<()> {
        let plan = self.plan.take().expect("only `finish` takes the plan");
        let target = Some(RecordsMut::of(target));
        let mut arrays = plan.arrays(self.step, Records::of(self.source), target)?;
        plan.transport.finish(&mut arrays)
    }
}

impl<T> Drop for ExchangeInFlight<'_, T> {
    fn drop(&mut self) {
        if let Some(plan) = &mut self.plan {
            plan.transport.fail(error!(Input, "the last exchange was never finished"));
        }
    }
}

impl IndexPlan {
    /// One with no records, on a communicator of its own. Collective.
    pub(crate) fn new(comm: Comm, layout: &'static Layout) -> Result<Self> {
        let mut transport = Transport::new(ProcessGroup::Ranks(comm.alias()), "the plan", layout)?;
        transport.prepare(&OPERATIONS, &[""]);
        let node = Node::new(&comm, None)?;
        node.share_agreements(&comm)?;
        Ok(Self { transport, node, comm, owned_len: 0, ghost_len: 0 })
    }

    /// Plans for the rows that are `sent` to some ranks, and so many ghosts from each of some, in
    /// that order. Collective.
    pub(crate) fn set_sent(
        &mut self,
        owned_len: usize,
        sent: impl IntoIterator<Item = (Rank, Vec<usize>)>,
        received: Vec<(Rank, usize)>,
    ) -> Result<()> {
        let mut end = 0;
        let ghosts = received.into_iter().filter(|&(_, count)| count > 0).map(|(rank, count)| {
            end += count;
            (rank, Selection::of_range(end - count..end))
        });
        self.transport.connect(Some(&self.node), Ok(links(sent, ghosts)))?;
        (self.owned_len, self.ghost_len) = (owned_len, end);
        Ok(())
    }

    pub(crate) fn run(&mut self, step: Step, from: Records, to: RecordsMut) -> Result<()> {
        let mut arrays = self.arrays(step, from, Some(to))?;
        self.transport.run(step, &mut arrays)
    }

    /// Every ghost is in one link, and so is given all its stored fields.
    pub(crate) fn new_ghosts<T: H5MpiType>(&mut self, owned: &[T]) -> Result<Vec<T>> {
        let filled = fill_vec(Vec::new(), |ghosts| {
            let ghosts = self.transport.accept(ghosts.reserve(self.ghost_len))?;
            self.run((None, &[""]), Records::of(owned), ghosts)
        });
        filled.map(|(ghosts, ())| ghosts)
    }

    /// Checks both lengths first, so that no peer completes an exchange that fails here.
    fn arrays<'a>(
        &mut self,
        (operation, _): Step,
        from: Records<'a>,
        to: Option<RecordsMut<'a>>,
    ) -> Result<Arrays<'a, 'a>> {
        let mut shape = |is_owned: bool, len: usize| {
            let (planned, what) = if is_owned {
                (self.owned_len, "owned records")
            } else {
                (self.ghost_len, "ghosts")
            };
            let wrong =
                || error!(Input, "the plan is for {planned} {what}, but the slice has {len}");
            if len == planned { Ok([len].into()) } else { Err(self.transport.fail(wrong())) }
        };
        let from = Cells::row_major(from, shape(operation.is_none(), from.len())?);
        let to =
            to.map(|to| shape(operation.is_some(), to.len()).map(|it| CellsMut::row_major(to, it)));
        Ok(Arrays::Separate(from, to.transpose()?))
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
