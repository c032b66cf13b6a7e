//! The arrays that an exchange reads and writes, and moving selections of them.
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "mpi"), expect(dead_code))]

use super::link::Selection;
use crate::comm::shared::SharedMemory;
use crate::error::Result;
use crate::geometry::Region;
use crate::records::{Cells, CellsMut, Conversion};

pub(crate) enum Arrays<'s, 'a> {
    /// Arrays that hold both owned cells and ghosts. If the one array is this rank's segment of some
    /// memory, allocated by the node that made the links, peers may read it in place.
    Ghosted(&'s mut [CellsMut<'a>], Option<&'a SharedMemory>),
    /// One array to read, and another to write, which the start of an exchange does not need.
    Separate(Cells<'a>, Option<CellsMut<'a>>),
}

impl<'a> Arrays<'_, 'a> {
    #[inline]
    pub(super) fn source(&self, selection: &Selection) -> Cells<'_> {
        match self {
            Self::Ghosted(arrays, _) => arrays[selection.array()].as_ref(),
            Self::Separate(source, _) => *source,
        }
    }

    #[inline]
    pub(super) fn target(&mut self, selection: &Selection) -> CellsMut<'_> {
        match self {
            Self::Ghosted(arrays, _) => arrays[selection.array()].reborrow(),
            Self::Separate(_, target) => target.as_mut().expect("a target").reborrow(),
        }
    }

    #[inline]
    pub(super) fn shared(&self) -> Option<&'a SharedMemory> {
        if let Self::Ghosted(_, shared) = self { *shared } else { None }
    }

    /// Moves records between two selections of this rank, which have none in common.
    pub(super) fn move_within(
        &mut self,
        by: &Conversion,
        from: &Selection,
        to: &Selection,
    ) -> Result<()> {
        let (source, target) = match (&mut *self, from, to) {
            (&mut Self::Separate(source, _), ..) => (source, self.target(to)),
            (
                Self::Ghosted(arrays, _),
                Selection::Box { array, region: from, .. },
                Selection::Box { array: other, region: to, .. },
            ) if array == other => {
                let (source, target) = arrays[*array].disjoint_parts(from, to);
                return move_records(by, (source, None), (target, None));
            }
            (Self::Ghosted(arrays, _), ..) => {
                let two = arrays.get_disjoint_mut([from.array(), to.array()]);
                let [source, target] = two.expect("ghosted arrays are linked by boxes");
                (source.as_ref(), target.reborrow())
            }
        };
        move_records(by, (source, Some(from)), (target, Some(to)))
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
