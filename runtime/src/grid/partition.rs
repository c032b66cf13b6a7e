//! Which rank owns which cells, in any dimension.

use std::sync::{Mutex, MutexGuard};

#[cfg(feature = "mpi")]
use crate::comm::communicator::Comm;
use crate::comm::group::ProcessGroup;
use crate::comm::shared::Node;
use crate::error::{Result, ensure, error};
use crate::geometry::{Axes, Region};
use crate::grid::axis::Axis;
use crate::layout::digest;
use crate::split::even_part;

/// A global array cut along each axis. Ranks take the boxes in row-major order.
pub(crate) struct Partition {
    pub(crate) shape: Axes,
    /// The number of ranks along each axis.
    pub(crate) ranks: Axes,
    pub(crate) periodic: Vec<bool>,
    /// For each axis, where each share starts, and then the end.
    pub(crate) cuts: Vec<Vec<usize>>,
    pub(crate) rank: usize,
    /// Empty unless the user gave them.
    pub(crate) axes: Vec<Axis>,
    /// Of the cuts and the periodic axes, so that comparing them takes no time for each rank.
    digest: u64,
    /// The lock lets threads share a grid.
    processes: Mutex<Processes>,
}

/// The processes of a decomposition: all of them, and those on this node.
pub(crate) struct Processes {
    pub(crate) group: ProcessGroup,
    /// `None` in a serial decomposition.
    pub(crate) node: Option<Node>,
}

#[cfg(feature = "mpi")]
impl Processes {
    /// A new communicator of the ranks, and their node, for `what`. Collective.
    pub(crate) fn ranks_for(&self, what: &str) -> Result<(Comm, &Node)> {
        match self.group.comm().zip(self.node.as_ref()) {
            Some((comm, node)) => Ok((comm.try_clone()?, node)),
            None => Err(error!(Input, "{what} needs a decomposition over a communicator")),
        }
    }
}

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    pub(crate) shape: Axes,
    /// Zero where we choose.
    pub(crate) ranks: Axes,
    pub(crate) periodic: Option<Vec<bool>>,
    /// An axis, and the length of each share along it.
    pub(crate) lengths: Vec<(usize, Vec<usize>)>,
    pub(crate) axes: Vec<Axis>,
    pub(crate) ranks_per_node: Option<usize>,
}

impl Partition {
    pub(crate) fn new(choices: &Choices, size: usize, rank: usize) -> Result<Self> {
        let Choices { shape, mut ranks, .. } = *choices;
        shape.checked_cells(1)?;
        Axis::check(&choices.axes)?;
        let mut cuts = vec![Vec::new(); shape.len()];
        for (axis, lengths) in &choices.lengths {
            cuts[*axis] = cuts_from_lengths(choices, *axis, lengths)?;
            ranks[*axis] = lengths.len();
        }
        let (_, ranks) = arrange(shape, ranks, 0, size).ok_or_else(|| {
            error!(Input, "cannot arrange {size} ranks as {ranks:?}, where 0 stands for any number")
        })?;
        for (axis, cuts) in cuts.iter_mut().enumerate().filter(|(_, cuts)| cuts.is_empty()) {
            let ends = (0..ranks[axis]).map(|index| even_part(shape[axis], ranks[axis], index).end);
            cuts.extend([0].into_iter().chain(ends));
        }
        let periodic = choices.periodic.clone().unwrap_or_else(|| vec![false; shape.len()]);
        Ok(Self {
            digest: digest(&format!("{cuts:?} {periodic:?}")),
            shape,
            ranks,
            periodic,
            cuts,
            rank,
            axes: choices.axes.clone(),
            processes: Mutex::new(Processes { group: ProcessGroup::Alone, node: None }),
        })
    }

    /// Collective.
    #[cfg(feature = "mpi")]
    pub(crate) fn over(comm: Comm, choices: &Choices) -> Result<Self> {
        let local = choices
            .with_topology_of(&comm)
            .and_then(|choices| Self::new(&choices, comm.size() as usize, comm.rank() as usize));
        let text = local.as_ref().map(Self::description).unwrap_or_default();
        let partition = comm.agree("the decomposition", &text, local)?;
        let node = Some(Node::new(&comm, choices.ranks_per_node)?);
        let group = ProcessGroup::Ranks(comm);
        Ok(Self { processes: Mutex::new(Processes { group, node }), ..partition })
    }

    /// An error if an array is a share of a decomposition in which some rank has another share or
    /// other neighbours.
    #[inline]
    pub(crate) fn check_serves(&self, of_array: Option<&Self>) -> Result<()> {
        ensure!(
            of_array.is_none_or(|other| other == self),
            Input,
            "the array is a share of a decomposition with other cuts, ranks or periodic axes"
        );
        Ok(())
    }

    #[cfg(feature = "mpi")]
    fn description(&self) -> String {
        let Self { shape, ranks, periodic, cuts, axes, .. } = self;
        format!(
            "shape {shape:?}\nranks {ranks:?}\nperiodic {periodic:?}\ncuts at {cuts:?}\n{axes:?}"
        )
    }

    pub(crate) fn processes(&self) -> MutexGuard<'_, Processes> {
        crate::sync::lock(&self.processes)
    }

    pub(crate) fn coordinates(&self) -> Axes {
        self.ranks.position_of(self.rank)
    }

    fn rank_at(&self, coordinates: Axes) -> usize {
        coordinates.dot(&self.ranks.row_major_strides(1))
    }

    /// The cells that a rank owns.
    pub(crate) fn share_of(&self, rank: usize) -> Region {
        let at = self.ranks.position_of(rank);
        Region::from_fn(at.len(), |axis| self.cuts[axis][at[axis]]..self.cuts[axis][at[axis] + 1])
    }

    pub(crate) fn share(&self) -> Region {
        self.share_of(self.rank)
    }

    /// The coordinate of the ranks that own `position` along `axis`, where it must exist.
    fn owner_along(&self, axis: usize, position: usize) -> usize {
        self.cuts[axis].partition_point(|&cut| cut <= position) - 1
    }

    /// The ranks that own cells of `region`, which is within the array, each with its share.
    pub(crate) fn shares_in(&self, region: &Region) -> impl Iterator<Item = (usize, Region)> {
        let owners = Region::from_fn(region.axes(), |axis| match region.range(axis) {
            range if range.is_empty() => 0..0,
            range => self.owner_along(axis, range.start)..self.owner_along(axis, range.end - 1) + 1,
        });
        let ranks = owners.pieces(1).map(|owner| self.rank_at(owner.start));
        ranks.map(|rank| (rank, self.share_of(rank))).filter(|(_, share)| share.cells() > 0)
    }

    /// The position in the array that `position` along `axis` stands for, if there is one.
    pub(crate) fn wrap(&self, axis: usize, position: i128) -> Option<usize> {
        let len = self.shape[axis] as i128;
        let wrapped =
            if self.periodic[axis] { position.checked_rem_euclid(len)? } else { position };
        (0..len).contains(&wrapped).then_some(wrapped as usize)
    }

    /// The rank that owns a cell, if there is such a cell. Positions wrap around periodic axes.
    pub(crate) fn owner(&self, cell: impl Fn(usize) -> Option<i128>) -> Option<usize> {
        let mut coordinates = self.ranks;
        for (axis, coordinate) in coordinates.iter_mut().enumerate() {
            *coordinate = self.owner_along(axis, self.wrap(axis, cell(axis)?)?);
        }
        Some(self.rank_at(coordinates))
    }
}

/// Whether the cuts, the periodic axes and this process's rank are the same.
impl PartialEq for Partition {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.digest, self.rank) == (other.digest, other.rank)
    }
}

#[cfg(feature = "mpi")]
impl Choices {
    /// Takes what is not given from a Cartesian communicator.
    fn with_topology_of(&self, comm: &Comm) -> Result<Self> {
        use crate::comm::runtime::call;
        const LEN: usize = crate::geometry::MAX_AXES;

        let (mut choices, mut kind, mut axes) = (self.clone(), 0, 0);
        let [mut ranks, mut periodic, mut coordinates] = [[0; LEN]; 3];
        // SAFETY: the communicator is live, and each list has room for all its axes.
        unsafe {
            call!(MPI_Topo_test(comm.raw(), &mut kind))?;
            if kind != mpi::ffi::RSMPI_CART {
                return Ok(choices);
            }
            call!(MPI_Cartdim_get(comm.raw(), &mut axes))?;
            ensure!(
                axes as usize == self.shape.len(),
                Input,
                "the Cartesian communicator has {axes} dimensions, but the shape is {:?}",
                self.shape
            );
            let [ranks, periodic, at] = [&mut ranks, &mut periodic, &mut coordinates];
            call!(MPI_Cart_get(comm.raw(), axes, &mut ranks[0], &mut periodic[0], &mut at[0]))?;
        }
        if choices.ranks.iter().all(|&count| count == 0) {
            choices.ranks = Axes::from_fn(axes as usize, |axis| ranks[axis] as usize);
        }
        let periodic = periodic[..axes as usize].iter().map(|&flag| flag != 0);
        choices.periodic.get_or_insert_with(|| periodic.collect());
        Ok(choices)
    }
}

fn cuts_from_lengths(choices: &Choices, axis: usize, lengths: &[usize]) -> Result<Vec<usize>> {
    let Choices { shape, ranks, .. } = choices;
    ensure!(axis < shape.len(), Input, "the shape {shape:?} has no axis {axis}");
    ensure!(
        !lengths.is_empty() && [0, lengths.len()].contains(&ranks[axis]),
        Input,
        "axis {axis} has {} lengths for {} ranks",
        lengths.len(),
        ranks[axis]
    );
    let mut cuts = vec![0usize];
    for (index, &len) in lengths.iter().enumerate() {
        cuts.push(cuts[index].saturating_add(len));
    }
    let (sum, len) = (cuts[lengths.len()], shape[axis]);
    ensure!(sum == len, Input, "the lengths along axis {axis} add up to {sum}, not to its {len}");
    Ok(cuts)
}

/// Spreads `size` ranks over the axes from `axis` on, so that the largest share, with a ghost on
/// each side where it is cut, is least. A tie cuts the earlier axis, whose faces are contiguous.
fn arrange(shape: Axes, ranks: Axes, axis: usize, size: usize) -> Option<(u128, Axes)> {
    if axis == shape.len() {
        let extent = |axis: usize| shape[axis].div_ceil(ranks[axis]) + 2 * ranks[axis].min(2) - 2;
        return (size == 1).then(|| ((0..axis).map(|axis| extent(axis) as u128).product(), ranks));
    }
    let small = (1..=size.isqrt()).filter(|&count| size.is_multiple_of(count));
    let divisors = small.clone().map(|count| size / count).chain(small.rev());
    let arrangements = divisors.filter(|&count| [0, count].contains(&ranks[axis])).map(|count| {
        let mut ranks = ranks;
        ranks[axis] = count;
        arrange(shape, ranks, axis + 1, size / count)
    });
    arrangements.flatten().min_by_key(|&(cost, _)| cost)
}
