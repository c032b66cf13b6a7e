//! Between the ranks' boxes of a global array, and long runs of it in row-major order.
//!
//! A rank's box is many short runs. But the ranks whose boxes meet along the first axis make up a
//! *slab*, which is one long run. They cut it into blocks, and in each round every one of them
//! assembles and writes a block, or reads one and hands it out.

use std::ffi::c_int;

use mpi::{Rank, ffi};

use super::runtime::{call, ready};
use crate::comm::communicator::Comm;
use crate::convert::{Buffer, Plan};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region, Strided};

const BLOCK_BYTES: usize = 2 << 20;

/// Is given some cells of this rank, counted from the start of its box, and their place in a buffer.
pub(crate) type Piece<'a> = &'a mut dyn FnMut(Region, Strided) -> Result<()>;
/// Is given a block, which is one run and may be empty, and the buffer for its cells.
pub(crate) type Block<'a> = &'a mut dyn FnMut(Region, *mut u8) -> Result<()>;

pub(crate) struct Slab<'a> {
    comm: &'a Comm,
    /// Of a cell as it is stored.
    size: usize,
    region: Region,
    /// Each rank with its box.
    members: Vec<(Rank, Region)>,
    /// This rank's place among them, unless it has no cells.
    own: Option<usize>,
    block_cells: usize,
    /// In the boxes of all ranks.
    cells: usize,
    /// A block, and a piece of a block on its way in each direction.
    buffers: [Buffer; 3],
}

impl<'a> Slab<'a> {
    /// The slab of this rank's box in an array of `shape`, on which the ranks agree. Collective.
    pub(crate) fn new(comm: &'a Comm, ours: Region, shape: Axes, size: usize) -> Result<Self> {
        let axes = shape.len();
        let numbers = comm.all_gather(&[&ours.start[..], &ours.shape[..]].concat())?;
        let boxes = numbers.chunks(2 * axes).map(|numbers| {
            Region::from_fn(axes, |axis| numbers[axis]..numbers[axis] + numbers[axes + axis])
        });
        let mut all = Vec::from_iter((0..).zip(boxes).filter(|(_, of)| of.cells() > 0));
        let cells = all.iter().map(|(_, of)| of.cells()).fold(0, usize::saturating_add);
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
            own = own.or((member == comm.rank()).then_some(members.len()));
            members.push((member, region));
        }
        let mut region = Region::whole(shape);
        (region.start[0], region.shape[0]) = (planes.start, own.map_or(0, |_| planes.len()));
        let even = region.cells().div_ceil(members.len().max(1));
        let block_cells = even.min(BLOCK_BYTES.div_ceil(size));
        let piece_cells = if members.len() > 1 { block_cells } else { 0 };
        let buffer = |cells| Buffer::zeroed(cells, size);
        let buffers = || Ok([buffer(block_cells)?, buffer(piece_cells)?, buffer(piece_cells)?]);
        let buffers = comm.all_ok(buffers())?;
        Ok(Self { comm, size, region, members, own, block_cells, cells, buffers })
    }

    /// Boxes that do not overlap, and have as many cells as the array, cover it. Collective.
    pub(crate) fn check_tiling(&self, shape: Axes) -> Result<()> {
        let check = || {
            if let Some((rank, ours)) = self.own.map(|own| self.members[own]) {
                for (other, theirs) in self.members.iter().filter(|(other, _)| *other != rank) {
                    ensure!(
                        ours.intersection(theirs).cells() == 0,
                        Input,
                        "the cells {ours:?} overlap the cells {theirs:?} of rank {other}"
                    );
                }
            }
            let (cells, needed) = (self.cells, Region::whole(shape).cells());
            ensure!(
                cells >= needed,
                Input,
                "the ranks have {cells} of the {needed} cells of shape {shape:?}"
            );
            Ok(())
        };
        self.comm.all_ok(check())
    }

    /// Has `pack` fill in each of this rank's cells, and shows `write` each of its blocks until that
    /// fails. All members call it, and go on after a failure, since the others wait for them.
    pub(crate) fn assemble(&mut self, pack: Piece, write: Block) -> Result<()> {
        let [block, outgoing, incoming] = self.buffers.each_mut().map(|it| it.as_mut_ptr());
        let (copy, mut packing, mut writing) = (Plan::verbatim(self.size), Ok(()), Ok(()));
        for round in self.rounds() {
            let own = round[self.own.unwrap_or(0)];
            for [(to, ours), (from, theirs)] in self.steps(&round) {
                let place = self.within(block, &own, &theirs);
                if to == self.comm.rank() {
                    packing = packing.and(self.visit(pack, ours, place));
                    continue;
                }
                let (out, back) = (self.packed(outgoing, &ours), self.packed(incoming, &theirs));
                packing = packing.and(self.visit(pack, ours, out));
                // SAFETY: each piece lies within a block, for which every buffer has room.
                unsafe {
                    self.swap((to, &out), (from, &back))?;
                    back.transfer(&copy, &place, theirs.start)?;
                }
            }
            writing = writing.and_then(|()| write(own, block));
        }
        writing.and(packing)
    }

    /// The reverse of [`assemble`](Self::assemble). `unpack` must not trust the cells.
    pub(crate) fn hand_out(&mut self, read: Block, unpack: Piece) -> Result<()> {
        let [block, outgoing, incoming] = self.buffers.each_mut().map(|it| it.as_mut_ptr());
        let (copy, mut outcome) = (Plan::verbatim(self.size), Ok(()));
        for round in self.rounds() {
            let own = round[self.own.unwrap_or(0)];
            outcome = outcome.and_then(|()| read(own, block));
            for [(from, ours), (to, theirs)] in self.steps(&round) {
                let mut place = self.within(block, &own, &theirs);
                if from != self.comm.rank() {
                    let (out, back) =
                        (self.packed(outgoing, &theirs), self.packed(incoming, &ours));
                    // SAFETY: as in `assemble`.
                    unsafe {
                        place.transfer(&copy, &out, theirs.start)?;
                        self.swap((to, &out), (from, &back))?;
                    }
                    place = back;
                }
                outcome = outcome.and_then(|()| self.visit(unpack, ours, place));
            }
        }
        outcome
    }

    /// The block of each member, round by round. Some of the last round's may be empty.
    pub(crate) fn rounds(&self) -> impl Iterator<Item = Vec<Region>> {
        let mut blocks = self.region.pieces(self.block_cells).peekable();
        let none = Region::from_fn(self.region.axes(), |_| 0..0);
        std::iter::from_fn(move || {
            blocks.peek()?;
            Some(self.members.iter().map(|_| blocks.next().unwrap_or(none)).collect())
        })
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

    fn visit(&self, visitor: Piece, ours: Region, place: Strided) -> Result<()> {
        match self.own.filter(|_| ours.cells() > 0) {
            Some(own) => visitor(ours.relative_to(self.members[own].1.start), place),
            None => Ok(()),
        }
    }

    fn packed(&self, buffer: *mut u8, region: &Region) -> Strided {
        Strided::packed(buffer, region.shape, self.size)
    }

    /// A piece of the block in `buffer`. An empty one may lie anywhere.
    fn within(&self, buffer: *mut u8, block: &Region, piece: &Region) -> Strided {
        match piece.cells() {
            0 => self.packed(buffer, piece),
            _ => self.packed(buffer, block).part(&piece.relative_to(block.start)),
        }
    }

    /// Sends one packed piece and receives another. An empty one makes no message.
    ///
    /// # Safety
    ///
    /// Each must be in one of the buffers.
    unsafe fn swap(&self, out: (Rank, &Strided), back: (Rank, &Strided)) -> Result<()> {
        ready()?;
        let (comm, size) = (self.comm, self.size);
        // SAFETY: MPI is running, and the rest is the caller's word.
        unsafe {
            let [(to, sent, sent_len), (from, received, room)] =
                [out, back].map(|(rank, piece)| {
                    let len = piece.shape.iter().product::<usize>() * size;
                    (
                        if len == 0 { ffi::RSMPI_PROC_NULL } else { rank },
                        piece.first.cast(),
                        len as c_int,
                    )
                });
            let (byte, comm, ignore) = (ffi::RSMPI_UINT8_T, comm.raw(), ffi::RSMPI_STATUS_IGNORE);
            call!(MPI_Sendrecv(
                sent, sent_len, byte, to, 0, received, room, byte, from, 0, comm, ignore
            ))
        }
    }
}
