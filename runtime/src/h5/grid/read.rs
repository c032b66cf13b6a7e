//! Reading a grid, or a region of one.

use std::ops::Range;

use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::placement::Placement;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::Layout;
use crate::records::{CellsMut, Conversion};
use crate::staging::{Destination, Selection, UnpackArray};

/// Which cells a rank reads, and where they go.
#[expect(clippy::large_enum_variant, reason = "there is one for each call")]
pub(crate) enum Target<'a> {
    /// A rank's part of an array, which is the whole grid or the box of it from `start` on.
    Part {
        part: Result<(CellsMut<'a>, Placement)>,
        start: Option<Axes>,
    },
    Region {
        ranges: &'a [Range<usize>],
        to: &'a mut dyn Destination,
    },
}

/// Reads cells of `layout` from a grid of `ndim` dimensions. Collective.
pub(crate) fn read_grid(
    handle: &Handle,
    name: &str,
    layout: &'static Layout,
    ndim: usize,
    target: Target,
) -> Result<()> {
    let prepare = || {
        let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
        let shape = table.shape();
        ensure!(shape.len() == ndim, Input, "its shape {shape:?} does not have {ndim} axes");
        let conversion = Conversion::unpack(table.format(), layout)?;
        let chosen = target.resolve(Axes::from_fn(ndim, |axis| shape[axis]))?;
        Ok((table, conversion, chosen))
    };
    let (table, conversion, (region, cells)) = handle.ranks().all_ok(prepare())?;
    let mut sink = UnpackArray { cells, conversion: &conversion, origin: region.start };
    table.read_all(handle, &Selection::region(&region.start, &region.shape), &mut sink)
}

impl<'a> Target<'a> {
    fn resolve(self, stored: Axes) -> Result<(Region, CellsMut<'a>)> {
        match self {
            Self::Part { part, start } => {
                let (cells, Placement { region, global_shape: shape, .. }) = part?;
                let Some(start) = start else {
                    ensure!(shape == stored, Input, "it has the shape {stored:?}, not {shape:?}");
                    return Ok((region, cells));
                };
                let range = |axis: usize| start[axis]..start[axis].saturating_add(shape[axis]);
                Region::checked(&Vec::from_iter((0..shape.len()).map(range)), stored)?;
                Ok((region.shifted(start), cells))
            }
            Self::Region { ranges, to } => {
                let region = Region::checked(ranges, stored)?;
                Ok((region, CellsMut::row_major(to.reserve(region.cells())?, region.shape)))
            }
        }
    }
}
