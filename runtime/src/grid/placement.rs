//! Where one rank's array lies in a global array.
#![forbid(unsafe_code)]

use super::partition::Partition;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};

/// Where a view says that its interior is.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Whole,
    Share(&'a Partition),
    At { start: Axes, global: Axes },
}

/// A [`Place`] that has been checked against the shape of the array.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) ghosts: Axes,
    /// Where the interior is in the global array, within which it lies.
    pub(crate) region: Region,
    pub(crate) global_shape: Axes,
}

impl Placement {
    /// For an array of shape `extent`, ghosts included.
    pub(crate) fn new(extent: Axes, ghosts: Axes, place: Place<'_>) -> Result<Self> {
        let axes = ghosts.len();
        ensure!(
            (0..axes).all(|axis| ghosts[axis] <= extent[axis] / 2),
            Input,
            "an array of shape {extent:?} has no room for ghosts {ghosts:?} at both ends"
        );
        let shape = Axes::from_fn(axes, |axis| extent[axis] - 2 * ghosts[axis]);
        let (region, global_shape) = match place {
            Place::Whole => (Region::whole(shape), shape),
            Place::Share(partition) => {
                let share = partition.share();
                ensure!(
                    share.shape == shape,
                    Input,
                    "an array of shape {extent:?} with ghosts {ghosts:?} has an interior of \
                     {shape:?}, but this rank's share has shape {:?}",
                    share.shape
                );
                (share, partition.shape)
            }
            Place::At { start, global } => {
                global.checked_cells(1)?;
                ensure!(
                    Region { start, shape }.is_within(&global),
                    Input,
                    "an interior of {shape:?} at {start:?} is not a part of shape {global:?}"
                );
                (Region { start, shape }, global)
            }
        };
        Ok(Self { ghosts, region, global_shape })
    }

    /// Where the interior is in the rank's own array.
    pub(crate) fn interior(&self) -> Region {
        Region { start: self.ghosts, shape: self.region.shape }
    }
}
