//! Two-phase I/O between the ranks' boxes of a global array and long runs of it in row-major order.
//!
//! A rank's box is many short runs. But the ranks whose boxes meet along the first axis make up a
//! *slab*, which is one long run. They cut it into blocks, and in each round every one of them
//! gathers and writes a block, or reads one and scatters it.
#![forbid(unsafe_code)]

use std::ops::Range;

use mpi::Rank;

use super::arrays::{PackArray, UnpackArray};
use super::rounds::zeroed_rows;
use crate::comm::communicator::Comm;
use crate::comm::request::Request;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut};

const BLOCK_BYTES: usize = 2 << 20;

/// All ranks call [`gather`](Self::gather) or [`scatter`](Self::scatter) together. After an error a
/// rank goes on exchanging cells, since the others wait for them, and returns it in the end.
pub(crate) struct Slab<'a> {
    comm: &'a Comm,
    /// The ranks of the slab with their boxes. There are none if this rank has no cells.
    members: Vec<(Rank, Region)>,
    /// This rank's box.
    ours: Region,
    region: Region,
    block_cells: usize,
    cell_size: usize,
}

impl<'a> Slab<'a> {
    /// The slab of this rank's box in an array of `shape`, on which the ranks agree. Collective.
    pub(crate) fn new(comm: &'a Comm, ours: Region, shape: Axes, cell_size: usize) -> Result<Self> {
        let numbers = comm.all_gather(bytemuck::cast_slice(&[ours]))?;
        let all = (0..).zip(bytemuck::cast_slice::<_, Region>(&numbers).iter().copied());
        let mut all = Vec::from_iter(all.filter(|(_, part)| part.cells() > 0 && ours.cells() > 0));
        all.sort_by_key(|(_, part)| part.start[0]);
        let (mut members, mut planes) = (Vec::new(), 0..0);
        for (rank, part) in all {
            if part.start[0] >= planes.end {
                // Another slab begins here.
                if part.start[0] > ours.start[0] {
                    break;
                }
                members.clear();
                planes.start = part.start[0];
            }
            planes.end = planes.end.max(part.range(0).end);
            members.push((rank, part));
        }
        let mut region = Region::whole(shape);
        (region.start[0], region.shape[0]) = (planes.start, planes.len());
        let even = region.cells().div_ceil(members.len().max(1));
        let block_cells = even.min(BLOCK_BYTES.div_ceil(cell_size));
        Ok(Self { comm, members, ours, region, block_cells, cell_size })
    }

    /// Packs this rank's cells, and gives `write` each of its blocks with its row-major positions.
    pub(crate) fn gather(
        &self,
        source: &PackArray,
        write: &mut dyn FnMut(Range<usize>, Records) -> Result<()>,
    ) -> Result<()> {
        let [mut buffer, mut outgoing, mut incoming] = self.buffers()?;
        let (copy, mut outcome) = (Conversion::verbatim(self.cell_size), Ok(()));
        let pack = |ours: &Region, to: CellsMut| match ours.cells() {
            0 => Ok(()),
            _ => source.array.pack_box(source.conversion, &within(ours, &self.ours), to),
        };
        for (block, steps) in self.rounds() {
            for [(to, ours), (from, theirs)] in steps {
                let place = self.room(&mut buffer, &block).into_part(&within(&theirs, &block));
                if to == self.comm.rank() {
                    outcome = outcome.and_then(|()| pack(&ours, place));
                    continue;
                }
                outcome = outcome.and_then(|()| pack(&ours, self.room(&mut outgoing, &ours)));
                let room = &mut incoming[self.bytes(&theirs)];
                self.exchange((to, &outgoing[self.bytes(&ours)]), (from, room))?;
                copy.run_cells(self.cells(&incoming, &theirs), place, theirs.start)?;
            }
            if block.cells() > 0 {
                let rows = Records::bytes(&buffer[self.bytes(&block)], self.cell_size);
                outcome = outcome.and_then(|()| write(self.positions(&block), rows));
            }
        }
        outcome
    }

    /// Has `read` fill each of this rank's blocks from its row-major positions, and unpacks its cells.
    pub(crate) fn scatter(
        &self,
        read: &mut dyn FnMut(Range<usize>, RecordsMut) -> Result<()>,
        sink: &mut UnpackArray,
    ) -> Result<()> {
        let [mut buffer, mut outgoing, mut incoming] = self.buffers()?;
        let (copy, mut outcome) = (Conversion::verbatim(self.cell_size), Ok(()));
        for (block, steps) in self.rounds() {
            if block.cells() > 0 {
                let rows = RecordsMut::bytes(&mut buffer[self.bytes(&block)], self.cell_size);
                outcome = outcome.and_then(|()| read(self.positions(&block), rows));
            }
            for [(from, ours), (to, theirs)] in steps {
                let mut cells = self.cells(&buffer, &block).part(&within(&theirs, &block));
                if from != self.comm.rank() {
                    copy.run_cells(cells, self.room(&mut outgoing, &theirs), theirs.start)?;
                    let room = &mut incoming[self.bytes(&ours)];
                    self.exchange((to, &outgoing[self.bytes(&theirs)]), (from, room))?;
                    cells = self.cells(&incoming, &ours);
                }
                if ours.cells() > 0 {
                    let part = within(&ours, &self.ours);
                    outcome = outcome.and_then(|()| sink.unpack_box(&part, cells));
                }
            }
        }
        outcome
    }

    /// For each round, this rank's block and the steps of a pairwise exchange, with itself first.
    ///
    /// A step has a member with our cells in its block, and a member with its cells in our block. In
    /// the last round some blocks may be empty.
    fn rounds(&self) -> impl Iterator<Item = (Region, impl Iterator<Item = [(Rank, Region); 2]>)> {
        let (members, len) = (&self.members, self.members.len());
        let own = members.iter().position(|&(rank, _)| rank == self.comm.rank());
        let mut pieces = self.region.pieces(self.block_cells).peekable();
        let empty = Region::from_fn(self.region.axes(), |_| 0..0);
        std::iter::from_fn(move || {
            let (own, _) = own.zip(pieces.peek())?;
            let blocks = Vec::from_iter((0..len).map(|_| pieces.next().unwrap_or(empty)));
            let block = blocks[own];
            let steps = (0..len).map(move |step| {
                let (ahead, behind) = ((own + step) % len, (own + len - step) % len);
                [
                    (members[ahead].0, blocks[ahead].intersection(&self.ours)),
                    (members[behind].0, block.intersection(&members[behind].1)),
                ]
            });
            Some((block, steps))
        })
    }

    /// An empty buffer makes no message.
    fn exchange(&self, (to, sent): (Rank, &[u8]), (from, room): (Rank, &mut [u8])) -> Result<()> {
        let receive = (!room.is_empty()).then(|| self.comm.irecv_bytes(room, from, 0));
        let send = (!sent.is_empty()).then(|| self.comm.isend(Records::bytes(sent, 1), to, 0));
        Request::wait_all(&mut receive.into_iter().chain(send).collect::<Result<Vec<_>>>()?)
    }

    /// Room for a block, for an outgoing message and for an incoming one. Collective.
    fn buffers(&self) -> Result<[Vec<u8>; 3]> {
        let message_cells = if self.members.len() > 1 { self.block_cells } else { 0 };
        let [block, outgoing, incoming] = [self.block_cells, message_cells, message_cells]
            .map(|cells| zeroed_rows(cells, self.cell_size));
        self.comm.all_ok(block.and_then(|block| Ok([block, outgoing?, incoming?])))
    }

    fn positions(&self, block: &Region) -> Range<usize> {
        let first = block.start.dot(&self.region.shape.row_major_strides(1));
        first..first + block.cells()
    }

    /// The part of a buffer that holds the cells of `part`.
    fn bytes(&self, part: &Region) -> Range<usize> {
        0..part.cells() * self.cell_size
    }

    fn cells<'b>(&self, buffer: &'b [u8], part: &Region) -> Cells<'b> {
        Cells::row_major(Records::bytes(&buffer[self.bytes(part)], self.cell_size), part.shape)
    }

    fn room<'b>(&self, buffer: &'b mut [u8], part: &Region) -> CellsMut<'b> {
        let rows = RecordsMut::bytes(&mut buffer[self.bytes(part)], self.cell_size);
        CellsMut::row_major(rows, part.shape)
    }
}

/// Where `part` lies in `whole`. An empty intersection may start anywhere, so it moves to the corner.
fn within(part: &Region, whole: &Region) -> Region {
    if part.cells() == 0 { Region::whole(part.shape) } else { part.relative_to(whole.start) }
}
