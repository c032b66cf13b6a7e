//! The two sides of a one-sided call.
#![forbid(unsafe_code)]

use mpi::Rank;

use crate::error::Result;
use crate::geometry::Region;
use crate::records::{Cells, CellsMut, Conversion};

/// The origin's side: room for what a get reads, or the values of a put or an accumulate.
pub(super) enum Access<'a> {
    Get(CellsMut<'a>),
    Change(Cells<'a>),
}

/// Any number of ranks may read a target's records, or one may change them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lock {
    Shared,
    Exclusive,
}

/// The part of a call that falls on one rank. It has at least one cell.
pub(super) struct TargetPart {
    pub(super) rank: Rank,
    /// Among that rank's records.
    pub(super) there: Region,
    /// Among the caller's.
    pub(super) here: Region,
}

impl Access<'_> {
    #[inline]
    pub(super) fn lock(&self) -> Lock {
        if matches!(self, Self::Change(_)) { Lock::Exclusive } else { Lock::Shared }
    }

    #[inline]
    pub(super) fn part(&mut self, region: &Region) -> Access<'_> {
        match self {
            Self::Get(room) => Access::Get(room.part(region)),
            Self::Change(values) => Access::Change(values.part(region)),
        }
    }

    /// Makes the call on the target's `cells`, which have the same shape.
    #[inline]
    pub(super) fn run(self, by: &Conversion, cells: CellsMut) -> Result<()> {
        let origin = Region::whole(cells.shape()).start;
        match self {
            Self::Get(room) => by.run_cells(cells.as_ref(), room, origin),
            Self::Change(values) => by.run_cells(values, cells, origin),
        }
    }
}
