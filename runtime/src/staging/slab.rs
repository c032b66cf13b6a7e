//! Two-phase I/O between the ranks' boxes of a global array and long runs of it in row-major order.
//!
//! A rank's box is many short runs. But the ranks whose boxes meet along the first axis make up a
//! *slab*, which is one long run. They cut it into blocks, and in each round every one of them
//! gathers and writes a block, or reads one and scatters it.
#![forbid(unsafe_code)]

use mpi::Rank;

use super::arrays::{PackArray, UnpackArray};
use super::rounds::zeroed_rows;
use crate::comm::communicator::Comm;
use crate::comm::request::Request;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut};

const BLOCK_BYTES: usize = 2 << 20;

/// The ranks of a slab call [`gather`](Self::gather) or [`scatter`](Self::scatter) together. After an
/// error a rank goes on exchanging cells, since the others wait for them, and returns it in the end.
pub(crate) struct Slab<'a> {
    members: Members<'a>,
    block: Buffer,
    outgoing: Buffer,
    incoming: Buffer,
}

struct Members<'a> {
    comm: &'a Comm,
    /// Each rank with its box. There are none if this rank has no cells.
    boxes: Vec<(Rank, Region)>,
    /// This rank's place in `boxes`.
    own: usize,
    slab: Region,
    block_cells: usize,
}

/// Room for a block of stored cells.
struct Buffer {
    bytes: Vec<u8>,
    cell_size: usize,
}

/// A rank and some cells.
type Transfer = (Rank, Region);

impl<'a> Slab<'a> {
    /// The slab of this rank's box in an array of `shape`, on which the ranks agree. Collective.
    pub(crate) fn new(comm: &'a Comm, ours: Region, shape: Axes, cell_size: usize) -> Result<Self> {
        let axes = shape.len();
        let numbers = comm.all_gather(&[&ours.start[..], &ours.shape[..]].concat())?;
        let all = numbers.chunks(2 * axes).map(|numbers| {
            Region::from_fn(axes, |axis| numbers[axis]..numbers[axis] + numbers[axes + axis])
        });
        let mut all = Vec::from_iter((0..).zip(all).filter(|(_, region)| region.cells() > 0));
        all.sort_by_key(|(_, region)| region.start[0]);
        let (mut boxes, mut planes, mut own) = (Vec::new(), 0..0, None);
        for (rank, region) in all {
            if region.start[0] >= planes.end {
                if own.is_some() {
                    break;
                }
                boxes.clear();
                planes.start = region.start[0];
            }
            planes.end = planes.end.max(region.range(0).end);
            own = own.or((rank == comm.rank()).then_some(boxes.len()));
            boxes.push((rank, region));
        }
        let mut slab = Region::whole(shape);
        (slab.start[0], slab.shape[0]) = (planes.start, own.map_or(0, |_| planes.len()));
        let even = slab.cells().div_ceil(boxes.len().max(1));
        let block_cells = even.min(BLOCK_BYTES.div_ceil(cell_size));
        let message_cells = if boxes.len() > 1 { block_cells } else { 0 };
        let members = Members { comm, boxes, own: own.unwrap_or(0), slab, block_cells };
        let buffer = |cells| zeroed_rows(cells, cell_size).map(|bytes| Buffer { bytes, cell_size });
        comm.all_ok(buffer(block_cells).and_then(|block| {
            let (outgoing, incoming) = (buffer(message_cells)?, buffer(message_cells)?);
            Ok(Self { members, block, outgoing, incoming })
        }))
    }

    /// Packs this rank's cells, and gives `write` each of its blocks, which is one run.
    pub(crate) fn gather(
        &mut self,
        source: &PackArray,
        write: &mut dyn FnMut(Region, Records) -> Result<()>,
    ) -> Result<()> {
        let Self { members, block, outgoing, incoming } = self;
        let (copy, mut outcome) = (Conversion::verbatim(block.cell_size), Ok(()));
        let pack = |ours: &Region, to: CellsMut| match members.local(ours) {
            Some(ours) => source.array.pack_box(source.conversion, &ours, to),
            None => Ok(()),
        };
        for blocks in members.rounds() {
            let own = blocks[members.own];
            for [(to, ours), (from, theirs)] in members.pairs(&blocks) {
                let place = block.cells_mut(&own).into_part(&within(&theirs, &own));
                if to == members.comm.rank() {
                    outcome = outcome.and_then(|()| pack(&ours, place));
                    continue;
                }
                outcome = outcome.and_then(|()| pack(&ours, outgoing.cells_mut(&ours)));
                members.exchange((to, outgoing.of(&ours)), (from, incoming.of_mut(&theirs)))?;
                copy.run_cells(incoming.cells(&theirs), place, theirs.start)?;
            }
            if own.cells() > 0 {
                let rows = Records::bytes(block.of(&own), block.cell_size);
                outcome = outcome.and_then(|()| write(own, rows));
            }
        }
        outcome
    }

    /// Has `read` fill each of this rank's blocks, and unpacks its cells.
    pub(crate) fn scatter(
        &mut self,
        read: &mut dyn FnMut(Region, RecordsMut) -> Result<()>,
        sink: &mut UnpackArray,
    ) -> Result<()> {
        let Self { members, block, outgoing, incoming } = self;
        let size = block.cell_size;
        let (copy, mut outcome) = (Conversion::verbatim(size), Ok(()));
        for blocks in members.rounds() {
            let own = blocks[members.own];
            if own.cells() > 0 {
                outcome =
                    outcome.and_then(|()| read(own, RecordsMut::bytes(block.of_mut(&own), size)));
            }
            for [(from, ours), (to, theirs)] in members.pairs(&blocks) {
                let mut cells = block.cells(&own).part(&within(&theirs, &own));
                if from != members.comm.rank() {
                    copy.run_cells(cells, outgoing.cells_mut(&theirs), theirs.start)?;
                    members.exchange((to, outgoing.of(&theirs)), (from, incoming.of_mut(&ours)))?;
                    cells = incoming.cells(&ours);
                }
                if let Some(ours) = members.local(&ours) {
                    outcome = outcome.and_then(|()| sink.unpack_box(&ours, cells));
                }
            }
        }
        outcome
    }
}

impl Members<'_> {
    /// The block of each member, round by round. Some of the last round's may be empty.
    fn rounds(&self) -> impl Iterator<Item = Vec<Region>> {
        let mut blocks = self.slab.pieces(self.block_cells).peekable();
        let none = Region::from_fn(self.slab.axes(), |_| 0..0);
        std::iter::from_fn(move || {
            blocks.peek()?;
            Some(self.boxes.iter().map(|_| blocks.next().unwrap_or(none)).collect())
        })
    }

    /// The steps of a pairwise exchange, this rank with itself first. Each has a member with our
    /// cells in its block, and a member with its cells in our block.
    fn pairs(&self, blocks: &[Region]) -> impl Iterator<Item = [Transfer; 2]> {
        let (boxes, own, len) = (&self.boxes, self.own, self.boxes.len());
        (0..len).map(move |step| {
            let (ahead, behind) = ((own + step) % len, (own + len - step) % len);
            [
                (boxes[ahead].0, blocks[ahead].intersection(&boxes[own].1)),
                (boxes[behind].0, blocks[own].intersection(&boxes[behind].1)),
            ]
        })
    }

    /// Some of this rank's cells, counted from the start of its box, unless there are none.
    fn local(&self, ours: &Region) -> Option<Region> {
        (ours.cells() > 0).then(|| ours.relative_to(self.boxes[self.own].1.start))
    }

    /// An empty buffer makes no message.
    fn exchange(&self, (to, sent): (Rank, &[u8]), (from, room): (Rank, &mut [u8])) -> Result<()> {
        let receive = (!room.is_empty()).then(|| self.comm.irecv_bytes(room, from, 0));
        let send = (!sent.is_empty()).then(|| self.comm.isend(Records::bytes(sent, 1), to, 0));
        Request::wait_all(&mut receive.into_iter().chain(send).collect::<Result<Vec<_>>>()?)
    }
}

/// Where `part` lies in `block`. An empty intersection may start anywhere, so it moves to the corner.
fn within(part: &Region, block: &Region) -> Region {
    if part.cells() == 0 { Region::whole(part.shape) } else { part.relative_to(block.start) }
}

impl Buffer {
    fn of(&self, region: &Region) -> &[u8] {
        &self.bytes[..region.cells() * self.cell_size]
    }

    fn of_mut(&mut self, region: &Region) -> &mut [u8] {
        &mut self.bytes[..region.cells() * self.cell_size]
    }

    fn cells(&self, region: &Region) -> Cells<'_> {
        Cells::row_major(Records::bytes(self.of(region), self.cell_size), region.shape)
    }

    fn cells_mut(&mut self, region: &Region) -> CellsMut<'_> {
        let size = self.cell_size;
        CellsMut::row_major(RecordsMut::bytes(self.of_mut(region), size), region.shape)
    }
}
