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

/// Reads cells of `layout` from a grid of `ndim` dimensions, or from one `step` of a series of them. Collective.
pub(crate) fn read_grid(
    handle: &Handle,
    name: &str,
    layout: &'static Layout,
    (ndim, step): (usize, Option<usize>),
    target: Target,
) -> Result<()> {
    let prepare = || {
        let table =
            handle.read_metadata(|| Table::open(handle, name, Some(&Format::memory(layout))))?;
        let shape = table.shape();
        let stored_ndim = ndim + usize::from(step.is_some());
        ensure!(
            shape.len() == stored_ndim,
            Input,
            "its shape {shape:?} does not have {stored_ndim} axes"
        );
        if let Some(step) = step {
            ensure!(
                step < shape[0],
                Input,
                "it has {} steps, so there is no step {step}",
                shape[0]
            );
        }
        let shape = &shape[stored_ndim - ndim..];
        let conversion = Conversion::unpack(table.format(), layout)?;
        let chosen = target.resolve(Axes::from_fn(ndim, |axis| shape[axis]))?;
        Ok((table, conversion, chosen))
    };
    let (table, conversion, (region, cells)) = handle.ranks().all_ok(prepare())?;
    let mut sink = UnpackArray { cells, conversion: &conversion, origin: region.start };
    let start = [step.as_slice(), &region.start].concat();
    let shape = [step.map(|_| 1).as_slice(), &region.shape].concat();
    table.read_all(handle, &Selection::region(&start, &shape), &mut sink)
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
