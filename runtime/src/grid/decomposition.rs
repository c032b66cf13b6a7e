//! [`Decomposition`] and its builder.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::axis::Axis;
use super::partition::{Choices, Partition};
use crate::error::Result;
#[cfg(feature = "mpi")]
use crate::{comm::communicator::Comm, mpi::traits::Communicator};

/// A global array of `D` dimensions, cut into one box for each rank: its *share*.
///
/// The ranks form a Cartesian mesh, numbered in row-major order as in `MPI_Cart_create`. A share
/// may be empty. Clones are cheap, and stand for the same decomposition. Two are equal if they have
/// the same cuts and periodic axes, and this process has the same rank in both.
///
/// ```no_run
/// # #[cfg(feature = "mpi")] {
/// use h5mpi::Decomposition;
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let cube = Decomposition::new(&universe.world(), [64, 64, 64])?;
/// let pipe = Decomposition::builder([512, 32, 32])
///     .periodic([true, false, false])
///     .ranks([0, 1, 1])
///     .build(&universe.world())?;
/// # }
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, PartialEq)]
#[doc(alias = "MPI_Cart_create")]
pub struct Decomposition<const D: usize> {
    partition: Arc<Partition>,
}

/// The choices for a [`Decomposition`]. All ranks must make the same ones.
#[derive(Clone, Debug)]
#[must_use]
pub struct DecompositionBuilder<const D: usize> {
    choices: Choices,
}

impl<const D: usize> Decomposition<D> {
    /// Cuts `shape` evenly over the ranks, into boxes with little surface. Collective.
    ///
    /// A Cartesian communicator sets the ranks along each axis, and which axes are periodic.
    #[cfg(feature = "mpi")]
    pub fn new(comm: &impl Communicator, shape: [usize; D]) -> Result<Self> {
        Self::builder(shape).build(comm)
    }

    /// All of `shape` in this process, which needs no MPI.
    pub fn serial(shape: [usize; D]) -> Result<Self> {
        Self::builder(shape).build_serial()
    }

    /// Starts a decomposition of `shape` with periodic axes, or with cuts of your own.
    pub fn builder(shape: [usize; D]) -> DecompositionBuilder<D> {
        let (shape, ranks) = (shape.into(), [0; D].into());
        DecompositionBuilder { choices: Choices { shape, ranks, ..Choices::default() } }
    }

    /// The shape of the global array.
    pub fn global_shape(&self) -> [usize; D] {
        self.partition.shape.to_array()
    }

    /// The shape of this rank's share.
    pub fn shape(&self) -> [usize; D] {
        self.partition.share().shape.to_array()
    }

    /// The global positions of this rank's share.
    pub fn share(&self) -> [Range<usize>; D] {
        let share = self.partition.share();
        std::array::from_fn(|axis| share.range(axis))
    }

    /// The number of ranks along each axis.
    pub fn ranks(&self) -> [usize; D] {
        self.partition.ranks.to_array()
    }

    /// This rank's place among [`ranks`](Self::ranks).
    pub fn coordinates(&self) -> [usize; D] {
        self.partition.coordinates().to_array()
    }

    /// Where the cells are. By default the axes are `x`, `y`, `z` and `w`, and a position is an index.
    pub fn axes(&self) -> [Axis; D] {
        Axis::or_default(&self.partition.axes, D).try_into().expect("one for each dimension")
    }

    /// Whether each axis wraps around.
    pub fn periodic(&self) -> [bool; D] {
        std::array::from_fn(|axis| self.partition.periodic[axis])
    }

    /// The rank that owns the cell at a global position, given in any type of integer.
    ///
    /// Positions wrap around a periodic axis, so `-1` is its last cell. Beyond the ends of any other
    /// axis there is no owner.
    #[cfg(feature = "mpi")]
    #[doc(alias = "MPI_Cart_rank")]
    pub fn owner<I: Copy + TryInto<i128>>(&self, position: [I; D]) -> Option<mpi::Rank> {
        self.partition.owner(|axis| position[axis].try_into().ok()).map(|rank| rank as mpi::Rank)
    }

    pub(crate) fn partition(&self) -> &Arc<Partition> {
        &self.partition
    }
}

impl<const D: usize> DecompositionBuilder<D> {
    /// Makes axes wrap around, so that the ghosts at one end mirror the cells at the other.
    pub fn periodic(mut self, periodic: [bool; D]) -> Self {
        self.choices.periodic = Some(periodic.into());
        self
    }

    /// Names the axes, and says where the cells are along each. Files store this with a grid.
    pub fn axes(mut self, axes: [Axis; D]) -> Self {
        self.choices.axes = axes.into();
        self
    }

    /// Sets the number of ranks along each axis. Where it is 0, a number is chosen.
    pub fn ranks(mut self, ranks: [usize; D]) -> Self {
        self.choices.ranks = ranks.into();
        self
    }

    /// Cuts `axis` into shares of these lengths, which add up to its own. Any may be 0.
    pub fn lengths(mut self, axis: usize, lengths: impl AsRef<[usize]>) -> Self {
        self.choices.lengths.push((axis, lengths.as_ref().into()));
        self
    }

    /// Lets at most so many ranks count as sharing a node; 1 turns shared memory off.
    ///
    /// The default is the environment variable `H5MPI_RANKS_PER_NODE`, or else no limit.
    #[cfg(feature = "mpi")]
    pub fn ranks_per_node(mut self, limit: usize) -> Self {
        self.choices.ranks_per_node = Some(limit);
        self
    }

    /// Makes the decomposition over the ranks of `comm`. Collective.
    #[cfg(feature = "mpi")]
    pub fn build(&self, comm: &impl Communicator) -> Result<Decomposition<D>> {
        let partition = Partition::over(Comm::duplicate(comm)?, &self.choices)?;
        Ok(Decomposition { partition: Arc::new(partition) })
    }

    /// Makes the decomposition for this process alone, which needs no MPI.
    pub fn build_serial(&self) -> Result<Decomposition<D>> {
        Ok(Decomposition { partition: Arc::new(Partition::new(&self.choices, 1, 0)?) })
    }
}

impl<const D: usize> fmt::Debug for Decomposition<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decomposition")
            .field("global_shape", &self.partition.shape)
            .field("ranks", &self.partition.ranks)
            .field("periodic", &self.partition.periodic)
            .field("share", &self.partition.share())
            .finish()
    }
}
