//! A global array in a record file, in row-major order.
#![forbid(unsafe_code)]

use super::untyped::UntypedFile;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::placement::Placement;
use crate::records::{Cells, CellsMut};
use crate::staging::{PackArray, Slab, UnpackArray, check_tiling};

impl UntypedFile {
    /// Collective.
    pub(super) fn write_grid(&self, part: Result<(Cells, Placement)>) -> Result<()> {
        self.call("append to", "append_grid", || {
            let (cells, Placement { region, global_shape: shape, .. }, mut slab) =
                self.slab(part)?;
            check_tiling(region, shape, &|numbers| self.comm.sums(numbers))?;
            let source = PackArray { array: &cells, conversion: &self.pack };
            self.extend(Region::whole(shape).cells(), |first_row| {
                slab.gather(&source, &mut |block, rows| {
                    self.handle.write_at(first_row + first_cell(block, shape), rows)
                })
            })
        })
    }

    /// Reads from `first_row` on, or else the whole file. Collective.
    pub(super) fn read_grid(
        &self,
        first_row: Option<usize>,
        part: Result<(CellsMut, Placement)>,
    ) -> Result<()> {
        self.call("read", "read_grid_into", || {
            let (cells, Placement { region, global_shape: shape, .. }, mut slab) =
                self.slab(part)?;
            let needed = Region::whole(shape).cells();
            let rows = first_row.map_or(0..self.len(), |first| first..first.saturating_add(needed));
            let fits = self.check_rows(&rows).and_then(|()| {
                let len = rows.len();
                ensure!(
                    len == needed,
                    Input,
                    "it has {len} rows, but a grid of shape {shape:?} has {needed} cells"
                );
                Ok(())
            });
            self.comm.agree("the rows to read", &format!("{rows:?}"), fits)?;
            let mut sink = UnpackArray { cells, conversion: &self.unpack, origin: region.start };
            self.comm.all_ok(slab.scatter(
                &mut |block, room| {
                    self.handle.read_at(rows.start + first_cell(block, shape), room).map(drop)
                },
                &mut sink,
            ))
        })
    }

    /// This rank's cells and its slab, once all agree on the global shape.
    fn slab<C>(&self, part: Result<(C, Placement)>) -> Result<(C, Placement, Slab<'_>)> {
        let shape = part.as_ref().map(|(_, at)| format!("{:?}", at.global_shape));
        let (cells, at) = self.comm.agree("the grid's shape", &shape.unwrap_or_default(), part)?;
        Ok((cells, at, Slab::new(&self.comm, at.region, at.global_shape, self.record_size())?))
    }
}

/// Where a block begins in the row-major order of `shape`.
fn first_cell(block: Region, shape: Axes) -> usize {
    block.start.dot(&shape.row_major_strides(1))
}
