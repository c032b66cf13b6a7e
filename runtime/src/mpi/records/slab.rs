//! A global array in a record file, in row-major order.
//!
//! A rank's box is many short runs in the file. But the ranks whose boxes meet along the first axis
//! make up a *slab*, which is one long run. They cut it into blocks, and in each round every one of
//! them assembles and writes a block, or reads one and hands it out.

use std::ffi::c_int;

use mpi::{Rank, ffi};

use super::store::Store;
use crate::convert::{Buffer, Plan};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region, Strided};
use crate::mpi_backend::comm::Comm;
use crate::mpi_backend::runtime::call;

const BLOCK_BYTES: usize = 2 << 20;

/// One rank's cells, and where they are in a global array.
pub(crate) struct Placed {
    pub(crate) cells: Strided,
    pub(crate) region: Region,
    pub(crate) global_shape: Axes,
}

struct Slab {
    region: Region,
    /// Each rank with its box.
    members: Vec<(Rank, Region)>,
    /// This rank's place among them, unless it has no cells.
    own: Option<usize>,
    block_cells: usize,
}

/// A block, and a piece of a block on its way in each direction, all as they are in the file.
struct Buffers {
    block: Buffer,
    outgoing: Buffer,
    incoming: Buffer,
}

impl Store {
    /// Collective.
    ///
    /// # Safety
    ///
    /// The cells must be records of the store's type.
    pub(crate) unsafe fn write_grid(&self, placed: Result<Placed>) -> Result<()> {
        // SAFETY: passed on from the caller.
        self.call("append to", "append_grid", || unsafe { self.write_slab(placed) })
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
        // SAFETY: passed on from the caller.
        self.call("read", "read_grid_into", || unsafe { self.read_slab(first_row, placed) })
    }

    /// # Safety
    ///
    /// As for [`write_grid`](Self::write_grid).
    unsafe fn write_slab(&self, placed: Result<Placed>) -> Result<()> {
        let (placed, boxes) = self.boxes(placed)?;
        let (size, whole) = (self.record_size(), Region::whole(placed.global_shape));
        let slab = Slab::new(&boxes, &placed, self.comm.rank(), size);
        let tiled = slab.check_tiling(&boxes, &whole);
        let mut buffers = self.comm.together(tiled.and_then(|()| slab.buffers(size)))?;
        let copy = Plan::verbatim(size);
        self.extend(whole.cells(), |first_row| {
            // After a failure the rounds go on, since the other members wait for this one.
            let mut outcome = Ok(());
            for round in slab.rounds() {
                let block = slab.own_block(&round, &mut buffers, size);
                for [(to, ours), (from, theirs)] in slab.steps(&round) {
                    let alone = to == self.comm.rank();
                    // SAFETY: each piece lies within the caller's cells or within the block, and a
                    // buffer has room for a block.
                    unsafe {
                        let out = packed(&mut buffers.outgoing, &ours, size);
                        let out = if alone { block.piece(&ours) } else { out };
                        let packing = placed.piece(&ours).transfer(&self.pack, &out, ours.start);
                        outcome = outcome.and(packing);
                        if !alone {
                            let incoming = packed(&mut buffers.incoming, &theirs, size);
                            swap(&self.comm, (to, &out), (from, &incoming), size)?;
                            incoming.transfer(&copy, &block.piece(&theirs), theirs.start)?;
                        }
                    }
                }
                let (offset, len) = block.bytes(first_row, size);
                // SAFETY: the buffer was zeroed, and holds the block.
                let write = |()| unsafe { self.handle.write(offset, block.cells.first, len) };
                outcome = outcome.and_then(write);
            }
            outcome
        })
    }

    /// # Safety
    ///
    /// As for [`read_grid`](Self::read_grid).
    unsafe fn read_slab(&self, first_row: Option<usize>, placed: Result<Placed>) -> Result<()> {
        let (placed, boxes) = self.boxes(placed)?;
        let (size, cells) = (self.record_size(), Region::whole(placed.global_shape).cells());
        let slab = Slab::new(&boxes, &placed, self.comm.rank(), size);
        let rows = first_row.map_or(0..self.len(), |first| first..first.saturating_add(cells));
        let fits = self.check_rows(&rows).and_then(|()| {
            let (len, shape) = (rows.len(), placed.global_shape);
            ensure!(
                len == cells,
                Input,
                "it has {len} rows, but a grid of shape {shape:?} has {cells} cells"
            );
            slab.buffers(size)
        });
        let mut buffers = self.comm.agree("the rows to read", &format!("{rows:?}"), fits)?;
        let (copy, mut outcome) = (Plan::verbatim(size), Ok(()));
        for round in slab.rounds() {
            let block = slab.own_block(&round, &mut buffers, size);
            let (offset, len) = block.bytes(rows.start, size);
            // SAFETY: as in `write_slab`. Whatever the buffers hold is validated on its way.
            unsafe {
                outcome = outcome.and_then(|()| self.handle.read(offset, block.cells.first, len));
                for [(from, ours), (to, theirs)] in slab.steps(&round) {
                    let mut source = block.piece(&theirs);
                    if from != self.comm.rank() {
                        let out = packed(&mut buffers.outgoing, &theirs, size);
                        source.transfer(&copy, &out, theirs.start)?;
                        source = packed(&mut buffers.incoming, &ours, size);
                        swap(&self.comm, (to, &out), (from, &source), size)?;
                    }
                    let unpack =
                        |()| source.transfer(&self.unpack, &placed.piece(&ours), ours.start);
                    outcome = outcome.and_then(unpack);
                }
            }
        }
        self.comm.together(outcome)
    }

    /// The box of every rank, once all agree on the global shape.
    fn boxes(&self, placed: Result<Placed>) -> Result<(Placed, Vec<Region>)> {
        let shape = placed.as_ref().map(|placed| format!("{:?}", placed.global_shape));
        let placed = self.comm.agree("the grid's shape", &shape.unwrap_or_default(), placed)?;
        let Region { start, shape } = placed.region;
        let all = self.comm.all_gather(&[&start[..], &shape[..]].concat())?;
        let axes = shape.len();
        let region = |numbers: &[usize]| {
            Region::from_fn(axes, |axis| numbers[axis]..numbers[axis] + numbers[axes + axis])
        };
        Ok((placed, all.chunks(2 * axes).map(region).collect()))
    }
}

impl Slab {
    fn new(boxes: &[Region], placed: &Placed, rank: Rank, size: usize) -> Self {
        let mut all =
            Vec::from_iter((0..).zip(boxes.iter().copied()).filter(|(_, of)| of.cells() > 0));
        all.sort_by_key(|(_, region)| region.start[0]);
        let (mut members, mut planes, mut own) = (Vec::new(), 0..0, None);
        for (member, region) in all {
            if region.start[0] >= planes.end {
                if own.is_some() {
                    break;
                }
                members.clear();
                planes.start = region.start[0];
            }
            planes.end = planes.end.max(region.range(0).end);
            own = own.or((member == rank).then_some(members.len()));
            members.push((member, region));
        }
        let mut region = Region::whole(placed.global_shape);
        (region.start[0], region.shape[0]) = (planes.start, own.map_or(0, |_| planes.len()));
        let even = region.cells().div_ceil(members.len().max(1));
        Self { region, members, own, block_cells: even.min(BLOCK_BYTES.div_ceil(size)) }
    }

    /// Boxes that do not overlap, and have as many cells as the array, cover it.
    fn check_tiling(&self, boxes: &[Region], whole: &Region) -> Result<()> {
        if let Some((rank, ours)) = self.own.map(|own| self.members[own]) {
            for (other, theirs) in self.members.iter().filter(|(other, _)| *other != rank) {
                ensure!(
                    ours.intersection(theirs).cells() == 0,
                    Input,
                    "the cells {ours:?} overlap the cells {theirs:?} of rank {other}"
                );
            }
        }
        let cells = boxes.iter().map(Region::cells).fold(0, usize::saturating_add);
        let (shape, needed) = (whole.shape, whole.cells());
        ensure!(
            cells >= needed,
            Input,
            "the ranks have {cells} of the {needed} cells of shape {shape:?}"
        );
        Ok(())
    }

    fn buffers(&self, size: usize) -> Result<Buffers> {
        let piece_cells = if self.members.len() > 1 { self.block_cells } else { 0 };
        Ok(Buffers {
            block: Buffer::zeroed(self.block_cells, size)?,
            outgoing: Buffer::zeroed(piece_cells, size)?,
            incoming: Buffer::zeroed(piece_cells, size)?,
        })
    }

    /// The block of each member, round by round. Some of the last round's may be empty.
    fn rounds(&self) -> impl Iterator<Item = Vec<Region>> {
        let mut blocks = self.region.pieces(self.block_cells).peekable();
        let none = Region::from_fn(self.region.axes(), |_| 0..0);
        std::iter::from_fn(move || {
            blocks.peek()?;
            Some(self.members.iter().map(|_| blocks.next().unwrap_or(none)).collect())
        })
    }

    fn own_block(&self, round: &[Region], buffers: &mut Buffers, size: usize) -> Placed {
        let region = round[self.own.unwrap_or(0)];
        let cells = packed(&mut buffers.block, &region, size);
        Placed { cells, region, global_shape: self.region.shape }
    }

    /// Pairs the members up, this rank with itself first. A step has one member with our cells
    /// in its block, and one with its cells in our block.
    fn steps(&self, round: &[Region]) -> impl Iterator<Item = [(Rank, Region); 2]> {
        let (members, own, len) = (&self.members, self.own.unwrap_or(0), self.members.len());
        (0..len).map(move |step| {
            let (ahead, behind) = ((own + step) % len, (own + len - step) % len);
            [
                (members[ahead].0, round[ahead].intersection(&members[own].1)),
                (members[behind].0, round[own].intersection(&members[behind].1)),
            ]
        })
    }
}

impl Placed {
    /// The cells at some global positions, which must be ours unless there are none.
    fn piece(&self, region: &Region) -> Strided {
        match region.cells() {
            0 => Strided { shape: region.shape, ..self.cells },
            _ => self.cells.part(&region.relative_to(self.region.start)),
        }
    }

    /// The offset and the length of a block in the file.
    fn bytes(&self, first_row: usize, size: usize) -> (usize, usize) {
        let skipped = self.region.start.dot(&self.global_shape.row_major_strides(size));
        (first_row * size + skipped, self.region.cells() * size)
    }
}

fn packed(buffer: &mut Buffer, region: &Region, size: usize) -> Strided {
    Strided::packed(buffer.as_mut_ptr(), region.shape, size)
}

/// Sends one packed piece and receives another. An empty one makes no message.
///
/// # Safety
///
/// Each must be a buffer of records of `size` bytes, and MPI must be running.
unsafe fn swap(
    comm: &Comm,
    out: (Rank, &Strided),
    back: (Rank, &Strided),
    size: usize,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        let [(to, sent, sent_len), (from, received, room)] = [out, back].map(|(rank, piece)| {
            let len = piece.shape.iter().product::<usize>() * size;
            (if len == 0 { ffi::RSMPI_PROC_NULL } else { rank }, piece.first.cast(), len as c_int)
        });
        let (byte, comm, ignore) = (ffi::RSMPI_UINT8_T, comm.raw(), ffi::RSMPI_STATUS_IGNORE);
        call!(MPI_Sendrecv(
            sent, sent_len, byte, to, 0, received, room, byte, from, 0, comm, ignore
        ))
    }
}
