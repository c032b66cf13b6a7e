//! Reading a grid, or a region of one.

use std::ops::Range;

use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::placement::Placement;
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::Layout;
use crate::records::{CellsMut, Conversion, Destination};
use crate::staging::{Selection, UnpackArray};

/// A rank's part of a global array, or why it has none.
type Interior<'a> = Result<(CellsMut<'a>, Placement)>;

/// Which cells a rank reads, and where they go.
pub(crate) enum Wanted<'a> {
    /// The global array is the stored grid.
    Whole(Interior<'a>),
    /// It is this step of a series.
    Step(Interior<'a>, usize),
    /// It is the box of the stored grid that begins at this cell.
    BoxAt(Interior<'a>, Axes),
    /// A box of the rank's own choice, in row-major order.
    Region(&'a [Range<usize>], &'a mut dyn Destination),
}

/// Reads cells of `layout` from a grid of `ndim` dimensions. Collective.
pub(crate) fn read_grid(
    handle: &Handle,
    name: &str,
    layout: &'static Layout,
    ndim: usize,
    wanted: Wanted,
) -> Result<()> {
    let step = if let Wanted::Step(_, step) = wanted { Some(step) } else { None };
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
            let steps = shape[0];
            ensure!(step < steps, Input, "it has {steps} steps, so there is no step {step}");
        }
        let shape = &shape[stored_ndim - ndim..];
        let conversion = Conversion::unpack(table.format(), layout)?;
        let chosen = wanted.resolve(Axes::from_fn(ndim, |axis| shape[axis]))?;
        Ok((table, conversion, chosen))
    };
    let (table, conversion, (region, cells)) = handle.ranks().all_ok(prepare())?;
    let mut sink = UnpackArray { cells, conversion: &conversion, origin: region.start };
    let start = [step.as_slice(), &region.start].concat();
    let shape = [step.map(|_| 1).as_slice(), &region.shape].concat();
    table.read_all(handle, &Selection::region(&start, &shape), &mut sink)
}

impl<'a> Wanted<'a> {
    fn resolve(self, stored: Axes) -> Result<(Region, CellsMut<'a>)> {
        match self {
            Self::Whole(part) | Self::Step(part, _) => {
                let (cells, Placement { region, global_shape: shape, .. }) = part?;
                ensure!(shape == stored, Input, "it has the shape {stored:?}, not {shape:?}");
                Ok((region, cells))
            }
            Self::BoxAt(part, start) => {
                let (cells, Placement { region, global_shape: shape, .. }) = part?;
                let range = |axis: usize| start[axis]..start[axis].saturating_add(shape[axis]);
                Region::checked(&Vec::from_iter((0..shape.len()).map(range)), stored)?;
                Ok((region.shifted(start), cells))
            }
            Self::Region(ranges, to) => {
                let region = Region::checked(ranges, stored)?;
                Ok((region, CellsMut::row_major(to.reserve(region.cells())?, region.shape)))
            }
        }
    }
}
