//! The arrays that an exchange reads and writes, and moving selections of them.
#![forbid(unsafe_code)]

use super::link::Selection;
use crate::error::Result;
use crate::geometry::Region;
use crate::records::{Cells, CellsMut, Conversion};

/// What an exchange reads.
pub(crate) trait Source {
    fn source(&self, array: usize) -> Cells<'_>;
}

/// What an exchange reads and writes.
pub(crate) trait Arrays: Source {
    fn target(&mut self, array: usize) -> CellsMut<'_>;

    /// Moves records between two selections of this rank, which have none in common.
    fn move_within(&mut self, by: &Conversion, from: &Selection, to: &Selection) -> Result<()>;
}

/// Arrays that hold both owned cells and ghosts.
pub(crate) struct Ghosted<'s, 'a>(pub(crate) &'s mut [CellsMut<'a>]);

/// One array to read, and another to write.
pub(crate) struct Separate<'a>(pub(crate) Cells<'a>, pub(crate) CellsMut<'a>);

impl Source for Cells<'_> {
    fn source(&self, _: usize) -> Cells<'_> {
        *self
    }
}

impl Source for Separate<'_> {
    fn source(&self, _: usize) -> Cells<'_> {
        self.0
    }
}

impl Arrays for Separate<'_> {
    fn target(&mut self, _: usize) -> CellsMut<'_> {
        self.1.reborrow()
    }

    fn move_within(&mut self, by: &Conversion, from: &Selection, to: &Selection) -> Result<()> {
        move_records(by, (self.0, Some(from)), (self.1.reborrow(), Some(to)))
    }
}

impl Source for Ghosted<'_, '_> {
    fn source(&self, array: usize) -> Cells<'_> {
        self.0[array].as_ref()
    }
}

impl Arrays for Ghosted<'_, '_> {
    fn target(&mut self, array: usize) -> CellsMut<'_> {
        self.0[array].reborrow()
    }

    fn move_within(&mut self, by: &Conversion, from: &Selection, to: &Selection) -> Result<()> {
        if let Ok([source, target]) = self.0.get_disjoint_mut([from.array(), to.array()]) {
            return move_records(by, (source.as_ref(), Some(from)), (target.reborrow(), Some(to)));
        }
        let (Selection::Box { region: from, array, .. }, Selection::Box { region: to, .. }) =
            (from, to)
        else {
            unreachable!("ghosted arrays are linked by boxes")
        };
        let (source, target) = self.0[*array].disjoint_parts(from, to);
        move_records(by, (source, None), (target, None))
    }
}

/// Converts the selected records of one array to those of another. `None` selects all.
#[inline]
pub(super) fn move_records(
    by: &Conversion,
    (mut source, from): (Cells, Option<&Selection>),
    (mut target, to): (CellsMut, Option<&Selection>),
) -> Result<()> {
    if let Some(Selection::Box { region, .. }) = from {
        source = source.part(region);
    }
    if let Some(Selection::Box { region, .. }) = to {
        target = target.into_part(region);
    }
    match [from, to].map(|selection| selection.and_then(Selection::indices)) {
        [None, None] => by.run_cells(source, target, Region::whole(source.shape()).start),
        [from, to] => by.run_indexed((source, from), (target, to)),
    }
}
