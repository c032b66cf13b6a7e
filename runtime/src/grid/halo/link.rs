//! Which cells pass between a rank and each of its neighbours.

use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::partition::Partition;

/// Which ghosts a halo exchange reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ghosts {
    /// Those straight across a face: enough for a stencil that steps along one axis at a time.
    Faces,
    /// Edges and corners too.
    All,
}

/// Where a side is along one axis. A side of a share has one of these for each.
const LOW: usize = 0;
const ALONG: usize = 1;
const HIGH: usize = 2;

/// One side of a share that has a neighbour: a face, an edge or a corner.
pub(super) struct Link {
    pub(super) rank: usize,
    pub(super) ours: Side,
    /// The side that faces ours.
    pub(super) theirs: Side,
}

/// A side as its own rank sees it. Positions count from the first ghost.
#[derive(Clone, Copy)]
pub(super) struct Side {
    /// Below 3 to the power of the dimension.
    pub(super) number: usize,
    /// The shape of the rank's array.
    pub(super) extent: Axes,
    /// The owned cells that the neighbour mirrors.
    pub(super) owned: Region,
    /// The same shape as `owned`.
    pub(super) ghosts: Region,
}

/// The links of this rank, in a fixed order. With `transposed`, their axes are reversed.
pub(super) fn links(
    partition: &Partition,
    widths: Axes,
    which: Ghosts,
    transposed: bool,
) -> Result<Vec<Link>> {
    let (axes, shape) = (widths.len(), partition.share().shape);
    let sides = Axes::from_fn(axes, |_| 3);
    let orient = |axes: Axes| if transposed { axes.reversed() } else { axes };
    let mut links = Vec::new();
    for side in (0..sides.iter().product()).map(|number| sides.position_of(number)) {
        let mut crossed = (0..axes).filter(|&axis| side[axis] != ALONG);
        let wanted = match crossed.clone().count() {
            0 => false,
            1 => true,
            _ => which == Ghosts::All,
        };
        if !wanted || shape.contains(&0) || crossed.clone().any(|axis| widths[axis] == 0) {
            continue;
        }
        let Some(rank) = neighbour(partition, side) else { continue };
        let other = partition.share_of(rank).shape;
        crossed.try_for_each(|axis| {
            let (width, len) = (widths[axis], other[axis]);
            ensure!(
                width <= len,
                Input,
                "the ghosts on axis {axis} are {width} wide, but rank {rank} owns only {len} \
                 along it: use fewer ranks on that axis"
            );
            Ok(())
        })?;
        let facing = Axes::from_fn(axes, |axis| HIGH - side[axis]);
        let ours = Side::new(orient(side), orient(shape), orient(widths));
        let theirs = Side::new(orient(facing), orient(other), orient(widths));
        links.push(Link { rank, ours, theirs });
    }
    Ok(links)
}

/// The owner of the cells just beyond a side, so ranks with no cells are passed over.
fn neighbour(partition: &Partition, side: Axes) -> Option<usize> {
    let share = partition.share();
    let mut cell = share.start;
    for (axis, position) in cell.iter_mut().enumerate() {
        let (range, len) = (share.range(axis), partition.shape[axis]);
        *position = match side[axis] {
            LOW if range.start > 0 || partition.periodic[axis] => (range.start + len - 1) % len,
            HIGH if range.end < len || partition.periodic[axis] => range.end % len,
            ALONG => range.start,
            _ => return None,
        };
    }
    partition.owner(cell)
}

#[cfg(feature = "mpi")]
impl Link {
    /// One for a face, and more for an edge or a corner.
    pub(super) fn crossed_axes(&self) -> impl Iterator<Item = usize> {
        let Side { owned, ghosts, .. } = self.ours;
        (0..owned.axes()).filter(move |&axis| owned.start[axis] != ghosts.start[axis])
    }
}

impl Side {
    fn new(side: Axes, shape: Axes, widths: Axes) -> Self {
        let axes = side.len();
        let band =
            Axes::from_fn(axes, |axis| [widths[axis], shape[axis], widths[axis]][side[axis]]);
        let owned =
            Axes::from_fn(axes, |axis| [widths[axis], widths[axis], shape[axis]][side[axis]]);
        let ghosts =
            Axes::from_fn(axes, |axis| [0, widths[axis], widths[axis] + shape[axis]][side[axis]]);
        Self {
            number: side.iter().fold(0, |number, place| 3 * number + place),
            extent: Axes::from_fn(axes, |axis| shape[axis] + 2 * widths[axis]),
            owned: Region { start: owned, shape: band },
            ghosts: Region { start: ghosts, shape: band },
        }
    }
}
