//! A global array in a record file, in row-major order.
#![forbid(unsafe_code)]

use super::untyped::UntypedFile;
use crate::error::{Result, ensure};
use crate::grid::placement::Placement;
use crate::records::{Cells, CellsMut};
use crate::staging::{PackArray, Slab, UnpackArray, check_tiling};

impl UntypedFile {
    /// Collective.
    pub(super) fn append_grid(&self, part: Result<(Cells, Placement)>) -> Result<()> {
        self.call("append to", "append_grid", || {
            let (cells, at, slab) = self.slab(part)?;
            check_tiling(at.region, at.global_shape, &|numbers| self.comm.sums(numbers))?;
            let source = PackArray { array: &cells, conversion: &self.pack };
            self.extend(at.global_shape.cells(), |end| {
                slab.gather(&source, &mut |block, rows| {
                    self.handle.write_at(end + block.start, rows)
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
            let (cells, Placement { region, global_shape: shape, .. }, slab) = self.slab(part)?;
            let needed = shape.cells();
            let rows = first_row.map_or(0..self.len(), |first| first..first.saturating_add(needed));
            self.comm.agree("the rows to read", &format!("{rows:?}"), self.check_rows(&rows))?;
            let len = rows.len();
            ensure!(
                len == needed,
                Input,
                "it has {len} rows, but a grid of shape {shape:?} has {needed} cells"
            );
            let mut sink = UnpackArray { cells, conversion: &self.unpack, origin: region.start };
            self.comm.all_ok(slab.scatter(
                &mut |block, room| self.handle.read_at(rows.start + block.start, room).map(drop),
                &mut sink,
            ))
        })
    }

    /// This rank's cells and its slab, once all agree on the global shape.
    fn slab<C>(&self, part: Result<(C, Placement)>) -> Result<(C, Placement, Slab<'_>)> {
        let shape = part.as_ref().map(|(_, at)| format!("{:?}", at.global_shape));
        let (cells, at) = self.comm.agree("the grid's shape", &shape.unwrap_or_default(), part)?;
        Ok((cells, at, Slab::new(&self.comm, at.region, at.global_shape, self.handle.record_size)?))
    }
}
