//! What one exchange does with the cells of a link.

use super::link::Side;
use crate::convert::{Format, Operation, Plan};
use crate::error::Result;
use crate::geometry::{Region, Strided};
use crate::layout::{Layout, Paths};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    /// From owned cells into ghosts.
    Fill,
    /// From ghosts onto owned cells.
    Add,
}

/// The plans for one flow.
pub(super) struct Plans {
    /// From cells to cells.
    pub(super) direct: Plan,
    #[cfg(feature = "mpi")]
    pub(super) pack: Plan,
    #[cfg(feature = "mpi")]
    pub(super) unpack: Plan,
}

/// One exchange on one array.
///
/// Whoever makes it sees to it that `cells` has the planned type and shape and may be changed.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub(super) flow: Flow,
    pub(super) plans: &'a Plans,
    pub(super) cells: Strided,
    /// The memory that `cells` is all of, if the neighbours on the node can reach it.
    #[cfg(feature = "mpi")]
    pub(super) shared: Option<&'a crate::comm::shared::SharedMemory>,
}

impl Flow {
    pub(super) fn source(self, side: &Side) -> &Region {
        if self == Self::Fill { &side.owned } else { &side.ghosts }
    }

    pub(super) fn target(self, side: &Side) -> &Region {
        if self == Self::Fill { &side.ghosts } else { &side.owned }
    }
}

impl Plans {
    /// Whole records travel as they are if every rank lays them out alike, and otherwise packed.
    pub(super) fn new(flow: Flow, cell: &Layout, fields: Paths, alike: bool) -> Result<Self> {
        let memory = Format::memory(cell).selected(fields);
        let whole = !cell.has_skipped() && memory.clone().packed().size == cell.packed_size();
        let wire = if whole && alike { memory.clone() } else { memory.clone().packed() };
        let copy = |from: &Format, to: &Format| match whole && alike {
            true => Plan::copy(cell),
            false => Plan::write(from, to),
        };
        let deliver = |from| match flow {
            Flow::Fill => copy(from, &memory),
            Flow::Add => Plan::combine(from, &memory, Operation::Sum),
        };
        #[cfg(not(feature = "mpi"))]
        let _ = wire;
        Ok(Self {
            direct: deliver(&memory)?,
            #[cfg(feature = "mpi")]
            pack: copy(&memory, &wire)?,
            #[cfg(feature = "mpi")]
            unpack: deliver(&wire)?,
        })
    }
}

impl Job<'_> {
    /// Delivers a piece of a link to our `side`, straight from the array of the facing one.
    ///
    /// # Safety
    ///
    /// `array` must be that side's, and nobody may change the cells that it sends.
    pub(super) unsafe fn copy(
        &self,
        (array, facing): (Strided, &Side),
        side: &Side,
        piece: &Region,
    ) -> Result<()> {
        let from = array.part(self.flow.source(facing)).part(piece);
        let to = self.cells.part(self.flow.target(side)).part(piece);
        // SAFETY: owned cells and ghosts never overlap, and the rest is the caller's word.
        unsafe { from.transfer(&self.plans.direct, &to, piece.start) }
    }

    /// # Safety
    ///
    /// `buffer` must be writable for the piece's packed cells.
    #[cfg(feature = "mpi")]
    pub(super) unsafe fn pack(&self, side: &Side, piece: &Region, buffer: *mut u8) -> Result<()> {
        let to = Strided::packed(buffer, piece.shape, self.plans.pack.target_size());
        let from = self.cells.part(self.flow.source(side)).part(piece);
        // SAFETY: passed on from the caller.
        unsafe { from.transfer(&self.plans.pack, &to, piece.start) }
    }

    /// # Safety
    ///
    /// `buffer` must hold what the facing side packed for this piece.
    #[cfg(feature = "mpi")]
    pub(super) unsafe fn unpack(&self, buffer: *mut u8, side: &Side, piece: &Region) -> Result<()> {
        let from = Strided::packed(buffer, piece.shape, self.plans.unpack.source_size());
        let to = self.cells.part(self.flow.target(side)).part(piece);
        // SAFETY: passed on from the caller.
        unsafe { from.transfer(&self.plans.unpack, &to, piece.start) }
    }
}
