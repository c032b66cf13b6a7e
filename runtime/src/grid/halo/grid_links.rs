//! Which cells pass between a rank's share and each of its neighbours.

use std::collections::BTreeMap;

use crate::error::{Result, ensure};
use crate::exchange::link::{Links, RecordList};
use crate::geometry::{Axes, Region};
use crate::grid::partition::Partition;

/// Which ghosts a halo exchange reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ghosts {
    /// Those straight across a face: enough for a stencil that steps along one axis at a time.
    Faces,
    /// Edges and corners too.
    All,
}

/// Where a side is along one axis: 0 at the low end, or one of these. A side is a face, an edge or a
/// corner of a share.
const ALONG: usize = 1;
const HIGH: usize = 2;

/// Short lines share many of their cache lines with ghosts. Read in place, those bounce between the
/// two cores, which costs more than a second copy.
const IN_PLACE_LINE_BYTES: usize = 1024;
/// A face across the first axis is one block of memory, and has its ghosts in another.
const IN_PLACE_LINE_BYTES_IN_A_BLOCK: usize = 128;
/// The two faces across the last axis, and their ghosts, lie side by side in short runs, and take
/// about five times a face's bytes in the cache. Larger faces are cut into slices, so that all four
/// are visited together.
const CACHE_BYTES: usize = 64 << 10;
const SLICE_BYTES: usize = 24 << 10;

/// The links of this rank, for cells of `size` bytes. With `transposed`, their axes are reversed.
pub(super) fn links(
    partition: &Partition,
    widths: Axes,
    which: Ghosts,
    transposed: bool,
    size: usize,
) -> Result<Links> {
    let (axes, shape) = (widths.len(), partition.share().shape);
    let orient = |axes: Axes| if transposed { axes.reversed() } else { axes };
    let sides = Axes::from_fn(axes, |_| 3);
    let count = if shape.contains(&0) { 0 } else { sides.iter().product() };
    let mut links = Links::new();
    // Both ends order a link by the number of the slice, and then by that of the owner's side.
    let (mut owned, mut ghosts) = (BTreeMap::new(), BTreeMap::new());
    for number in 0..count {
        let side = orient(sides.position_of(number));
        let crossed = Vec::from_iter((0..axes).filter(|&axis| side[axis] != ALONG));
        let is_wanted = crossed.len() == 1 || crossed.len() > 1 && which == Ghosts::All;
        if !is_wanted || crossed.iter().any(|&axis| widths[axis] == 0) {
            continue;
        }
        let Some(rank) = neighbour(partition, side) else { continue };
        let other = partition.share_of(rank).shape;
        for &axis in &crossed {
            let (width, len) = (widths[axis], other[axis]);
            ensure!(
                width <= len,
                Input,
                "the ghosts on axis {axis} are {width} wide, but rank {rank} owns only {len} \
                 along it: use fewer ranks on that axis"
            );
        }

        let (side, widths, other) = (orient(side), orient(widths), orient(other));
        let ours = boxes(side, orient(shape), widths);
        let theirs = boxes(Axes::from_fn(axes, |axis| HIGH - side[axis]), other, widths);
        let (band, crosses_only) =
            (ours[0].shape, |axis| crossed.len() == 1 && side[axis] != ALONG);
        let least_line =
            if crosses_only(0) { IN_PLACE_LINE_BYTES_IN_A_BLOCK } else { IN_PLACE_LINE_BYTES };
        let is_in_place = band[axes - 1] * size >= least_line;
        let is_sliced =
            !is_in_place && crosses_only(axes - 1) && ours[0].cells() * size > CACHE_BYTES;
        let link = links.entry(rank).or_default();
        link.peer_shape = Axes::from_fn(axes, |axis| other[axis] + 2 * widths[axis]);

        let limit = if is_sliced { SLICE_BYTES / size } else { usize::MAX };
        let slices = |region, opposite: Region| {
            let at_peer = is_in_place.then_some(opposite.start);
            RecordList { at_peer, ..RecordList::of_box(0, region) }.split(limit).enumerate()
        };
        owned.extend(slices(ours[0], theirs[1]).map(|(at, part)| ((at, number), (rank, part))));
        let facing = count - 1 - number;
        ghosts.extend(slices(ours[1], theirs[0]).map(|(at, part)| ((at, facing), (rank, part))));
    }
    for (rank, part) in owned.into_values() {
        links.entry(rank).or_default().owned.push(part);
    }
    for (rank, part) in ghosts.into_values() {
        links.entry(rank).or_default().ghosts.push(part);
    }
    Ok(links)
}

/// The owner of the cells just beyond a side, so ranks with no cells are passed over.
fn neighbour(partition: &Partition, side: Axes) -> Option<usize> {
    let share = partition.share();
    partition.owner(|axis| {
        let [start, len] = [share.start[axis], share.shape[axis]].map(|number| number as i128);
        Some([start - 1, start, start + len][side[axis]])
    })
}

/// The owned cells along a side of a share of `shape`, and the ghosts beyond it. Positions count
/// from the first ghost.
fn boxes(side: Axes, shape: Axes, widths: Axes) -> [Region; 2] {
    let along = |choices: fn(usize, usize) -> [usize; 3]| {
        Axes::from_fn(side.len(), |axis| choices(shape[axis], widths[axis])[side[axis]])
    };
    let band = along(|len, width| [width, len, width]);
    let owned = along(|len, width| [width, width, len]);
    let ghosts = along(|len, width| [0, width, width + len]);
    [owned, ghosts].map(|start| Region { start, shape: band })
}
