//! A view once it is checked and has lost its type: what files, halos and windows work on.

pub(crate) use super::placement::Place;
use super::placement::Placement;
use crate::error::{Error, Result, error};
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
        let Placement { region, global_shape, .. } = Placement::new(cells.shape, ghosts, place)?;
        Ok(Self { cells, ghosts, region, global_shape })
    }

    /// The cells without the ghosts.
    pub(crate) fn interior(&self) -> Strided {
        self.cells.part(&Region { start: self.ghosts, shape: self.region.shape })
    }
}

impl Flaw {
    #[cold]
    pub(crate) fn error(self) -> Error {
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
