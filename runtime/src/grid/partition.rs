//! Which rank owns which cells, in any dimension.

#[cfg(feature = "mpi")]
use std::sync::{Mutex, MutexGuard};

#[cfg(feature = "mpi")]
use crate::comm::{communicator::Comm, shared::Node};
use crate::error::{Result, ensure, error};
use crate::geometry::{Axes, Region};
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
    /// Of the cuts and the periodic axes, so that comparing them takes no time for each rank.
    digest: u64,
    /// `None` in a serial decomposition. The lock lets threads share a grid.
    #[cfg(feature = "mpi")]
    communicators: Option<Mutex<Communicators>>,
}

/// The ranks of a decomposition: all of them, and those on this node.
#[cfg(feature = "mpi")]
pub(crate) struct Communicators {
    pub(crate) comm: Comm,
    pub(crate) node: Node,
}

/// What the user asked for.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) shape: Axes,
    /// Zero where we choose.
    pub(crate) ranks: Axes,
    pub(crate) periodic: Option<Vec<bool>>,
    /// An axis, and the length of each share along it.
    pub(crate) lengths: Vec<(usize, Vec<usize>)>,
}

impl Partition {
    pub(crate) fn new(request: &Request, size: usize, rank: usize) -> Result<Self> {
        let Request { shape, mut ranks, .. } = *request;
        shape.checked_cells(1)?;
        let mut cuts = vec![Vec::new(); shape.len()];
        for (axis, lengths) in &request.lengths {
            cuts_from_lengths(request, *axis, lengths).map(|given| cuts[*axis] = given)?;
            ranks[*axis] = lengths.len();
        }
        let (_, ranks) = arrange(shape, ranks, 0, size).ok_or_else(|| {
            error!(Input, "cannot arrange {size} ranks as {ranks:?}, where 0 stands for any number")
        })?;
        for (axis, cuts) in cuts.iter_mut().enumerate().filter(|(_, cuts)| cuts.is_empty()) {
            let ends = (0..ranks[axis]).map(|index| even_part(shape[axis], ranks[axis], index).end);
            cuts.extend([0].into_iter().chain(ends));
        }
        let periodic = request.periodic.clone().unwrap_or_else(|| vec![false; shape.len()]);
        Ok(Self {
            digest: digest(&format!("{cuts:?} {periodic:?}")),
            shape,
            ranks,
            periodic,
            cuts,
            rank,
            #[cfg(feature = "mpi")]
            communicators: None,
        })
    }

    /// Collective.
    #[cfg(feature = "mpi")]
    pub(crate) fn over(comm: Comm, request: &Request, per_node: Option<usize>) -> Result<Self> {
        let local = request
            .with_topology_of(&comm)
            .and_then(|request| Self::new(&request, comm.size() as usize, comm.rank() as usize));
        let text = local.as_ref().map(Self::description).unwrap_or_default();
        let partition = comm.agree("the decomposition", &text, local)?;
        let node = Node::new(&comm, per_node)?;
        Ok(Self { communicators: Some(Mutex::new(Communicators { comm, node })), ..partition })
    }

    /// An error if an array is a share of a decomposition in which some rank has another share or
    /// other neighbours.
    #[inline]
    pub(crate) fn check_serves(&self, of_array: Option<&Self>) -> Result<()> {
        ensure!(
            of_array.is_none_or(|other| (other.digest, other.rank) == (self.digest, self.rank)),
            Input,
            "the array is a share of a decomposition with other cuts, ranks or periodic axes"
        );
        Ok(())
    }

    #[cfg(feature = "mpi")]
    fn description(&self) -> String {
        let Self { shape, ranks, periodic, cuts, .. } = self;
        format!("shape {shape:?}\nranks {ranks:?}\nperiodic {periodic:?}\ncuts at {cuts:?}")
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn communicators(&self) -> Option<MutexGuard<'_, Communicators>> {
        self.communicators.as_ref().map(crate::sync::lock)
    }

    /// [`Comm::agree`] among the ranks of the decomposition, if it has any.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(crate) fn agree<T>(&self, what: &str, text: &str, local: Result<T>) -> Result<T> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.communicators() {
            return ranks.comm.agree(what, text, local);
        }
        local
    }

    /// Whether all ranks of the decomposition pass the same value. Collective.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(crate) fn all_have(&self, value: u64) -> Result<bool> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.communicators() {
            return ranks.comm.all_have(value);
        }
        Ok(true)
    }

    pub(crate) fn coordinates(&self) -> Axes {
        self.ranks.position_of(self.rank)
    }

    pub(crate) fn rank_at(&self, coordinates: Axes) -> usize {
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
    pub(crate) fn owner_along(&self, axis: usize, position: usize) -> usize {
        self.cuts[axis].partition_point(|&cut| cut <= position) - 1
    }

    /// The rank that owns a cell, if there is such a cell.
    pub(crate) fn owner(&self, cell: Axes) -> Option<usize> {
        let exists = cell.iter().zip(self.shape.iter()).all(|(position, len)| position < len);
        let along = |axis| self.owner_along(axis, cell[axis]);
        exists.then(|| self.rank_at(Axes::from_fn(cell.len(), along)))
    }
}

#[cfg(feature = "mpi")]
impl Request {
    /// Takes what is not given from a Cartesian communicator.
    fn with_topology_of(&self, comm: &Comm) -> Result<Self> {
        use crate::comm::runtime::call;
        const LEN: usize = crate::geometry::MAX_AXES;

        let (mut request, mut kind, mut axes) = (self.clone(), 0, 0);
        let [mut ranks, mut periodic, mut coordinates] = [[0; LEN]; 3];
        // SAFETY: the communicator is live, and each list has room for all its axes.
        unsafe {
            call!(MPI_Topo_test(comm.raw(), &mut kind))?;
            if kind != mpi::ffi::RSMPI_CART {
                return Ok(request);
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
        if request.ranks.iter().all(|&count| count == 0) {
            request.ranks = Axes::from_fn(axes as usize, |axis| ranks[axis] as usize);
        }
        let periodic = periodic[..axes as usize].iter().map(|&flag| flag != 0);
        request.periodic.get_or_insert_with(|| periodic.collect());
        Ok(request)
    }
}

fn cuts_from_lengths(request: &Request, axis: usize, lengths: &[usize]) -> Result<Vec<usize>> {
    let Request { shape, ranks, .. } = request;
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
