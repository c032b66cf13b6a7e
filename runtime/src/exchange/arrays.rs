//! The arrays that an exchange reads and writes, and moving selections of them.
#![forbid(unsafe_code)]

use super::link::RecordList;
use crate::comm::shared::SharedMemory;
use crate::error::Result;
use crate::geometry::Region;
use crate::records::{Cells, CellsMut, Conversion};

pub(crate) struct Arrays<'s, 'a> {
    /// The one array to read. Without it, the targets hold both owned cells and ghosts.
    pub(crate) source: Option<Cells<'a>>,
    /// The start of an exchange needs none, if there is a source.
    pub(crate) targets: &'s mut [CellsMut<'a>],
    /// If the one target is this rank's segment of some memory, allocated by the node that made the
    /// links, peers may read it in place.
    pub(crate) shared: Option<&'a SharedMemory>,
}

impl Arrays<'_, '_> {
    #[inline]
    pub(super) fn source(&self, selection: &RecordList) -> Cells<'_> {
        self.source.unwrap_or_else(|| self.targets[selection.array].as_ref())
    }

    /// Moves records between two selections of this rank, which have none in common.
    pub(super) fn move_within(
        &mut self,
        by: &Conversion,
        from: &RecordList,
        to: &RecordList,
    ) -> Result<()> {
        let (source, target) = match self.source {
            Some(source) => (source, self.targets[to.array].reborrow()),
            None if from.array == to.array => {
                let (source, target) =
                    self.targets[to.array].disjoint_parts(&from.region, &to.region);
                return move_records(by, (source, None), (target, None));
            }
            None => {
                let two = self.targets.get_disjoint_mut([from.array, to.array]);
                let [source, target] = two.expect("two arrays of the plan");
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
    (mut source, from): (Cells, Option<&RecordList>),
    (mut target, to): (CellsMut, Option<&RecordList>),
) -> Result<()> {
    if let Some(RecordList { region, rows: None, .. }) = from {
        source = source.part(region);
    }
    if let Some(RecordList { region, rows: None, .. }) = to {
        target = target.into_part(region);
    }
    match [from, to].map(|selection| selection.and_then(RecordList::indices)) {
        [None, None] => by.run_cells(source, target, Region::whole(source.shape()).start),
        [from, to] => by.run_indexed((source, from), (target, to)),
    }
}
