//! A global array in a record file, in row-major order.

use super::store::Store;
use crate::comm::slab::Slab;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region, Strided};

/// One rank's cells, and where they are in a global array.
pub(crate) struct Placed {
    pub(crate) cells: Strided,
    pub(crate) region: Region,
    pub(crate) global_shape: Axes,
}

impl Store {
    /// Collective.
    ///
    /// # Safety
    ///
    /// The cells must be records of the store's type.
    pub(crate) unsafe fn write_grid(&self, placed: Result<Placed>) -> Result<()> {
        self.call("append to", "append_grid", || {
            let (Placed { cells, global_shape: shape, .. }, mut slab) = self.slab(placed)?;
            slab.check_tiling(shape)?;
            self.extend(Region::whole(shape).cells(), |first_row| {
                slab.assemble(
                    // SAFETY: the piece is some of the caller's cells, and has a place as it is stored.
                    &mut |piece, to| unsafe {
                        cells.part(&piece).transfer(&self.pack, &to, piece.start)
                    },
                    &mut |block, from| {
                        let (offset, len) = self.bytes(first_row, shape, block);
                        // SAFETY: the buffer holds the block.
                        unsafe { self.handle.write(offset, from, len) }
                    },
                )
            })
        })
    }

    /// Reads from `first_row` on, or else the whole file. Collective.
    ///
    /// # Safety
    ///
    /// The cells must be records of the store's type, and ours to change.
    pub(crate) unsafe fn read_grid(
        &self,
        first_row: Option<usize>,
        placed: Result<Placed>,
    ) -> Result<()> {
        self.call("read", "read_grid_into", || {
            let (Placed { cells, region, global_shape: shape }, mut slab) = self.slab(placed)?;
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
            self.comm.all_ok(slab.hand_out(
                &mut |block, to| {
                    let (offset, len) = self.bytes(rows.start, shape, block);
                    // SAFETY: the buffer has room for the block.
                    unsafe { self.handle.read(offset, to, len) }
                },
                &mut |piece, from| {
                    let origin = piece.shifted(region.start).start;
                    // SAFETY: the piece is some of the caller's cells, and the plan validates.
                    unsafe { from.transfer(&self.unpack, &cells.part(&piece), origin) }
                },
            ))
        })
    }

    /// This rank's slab, once all agree on the global shape.
    fn slab(&self, placed: Result<Placed>) -> Result<(Placed, Slab<'_>)> {
        let shape = placed.as_ref().map(|placed| format!("{:?}", placed.global_shape));
        let placed = self.comm.agree("the grid's shape", &shape.unwrap_or_default(), placed)?;
        let slab = Slab::new(&self.comm, placed.region, placed.global_shape, self.record_size())?;
        Ok((placed, slab))
    }

    /// The offset and the length in the file of a block of an array that begins at `first_row`.
    fn bytes(&self, first_row: usize, shape: Axes, block: Region) -> (usize, usize) {
        let size = self.record_size();
        (first_row * size + block.start.dot(&shape.row_major_strides(size)), block.cells() * size)
    }
}
