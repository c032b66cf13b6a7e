//! A view once it is checked and has lost its type: what files, halos and windows work on.

use super::partition::Partition;
use crate::error::{Error, Result, ensure, error};
use crate::geometry::Strided;
use crate::geometry::{Axes, Region};

/// One rank's part of a global array.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    /// Ghosts included.
    pub(crate) cells: Strided,
    pub(crate) ghosts: Axes,
    /// Where the interior is in the global array, within which it lies.
    pub(crate) region: Region,
    pub(crate) global_shape: Axes,
}

/// Where a view says that its interior is.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Whole,
    Share(&'a Partition),
    At { start: Axes, global: Axes },
}

/// Why a view has no cells. It is kept for the collective call, which tells every rank.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    Length {
        len: usize,
        shape: Axes,
    },
    #[cfg(feature = "ndarray")]
    Reversed {
        axis: usize,
    },
    Forgotten,
}

impl Part {
    pub(crate) fn new(
        cells: Strided,
        ghosts: Axes,
        place: Place<'_>,
        flaw: Option<Flaw>,
    ) -> Result<Self> {
        if let Some(flaw) = flaw {
            return Err(flaw.error());
        }
        let (extent, axes) = (cells.shape, ghosts.len());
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
                    (0..axes).all(|axis| start[axis].saturating_add(shape[axis]) <= global[axis]),
                    Input,
                    "an interior of {shape:?} at {start:?} is not a part of shape {global:?}"
                );
                (Region { start, shape }, global)
            }
        };
        Ok(Self { cells, ghosts, region, global_shape })
    }

    /// The cells without the ghosts.
    pub(crate) fn interior(&self) -> Strided {
        self.cells.part(&Region { start: self.ghosts, shape: self.region.shape })
    }
}

impl Flaw {
    #[cold]
    fn error(self) -> Error {
        match self {
            Self::Length { len, shape } => match shape.checked_cells(1) {
                Ok(cells) => {
                    error!(Input, "the shape {shape:?} has {cells} cells, but the slice has {len}")
                }
                Err(error) => error,
            },
            #[cfg(feature = "ndarray")]
            Self::Reversed { axis } => {
                error!(Input, "axis {axis} of the array runs backwards in memory: copy it first")
            }
            Self::Forgotten => {
                error!(Input, "the grid lost its cells to a halo exchange that was never finished")
            }
        }
    }
}
