//! Which records pass between two ranks.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::geometry::{Axes, Region};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From owned records to ghosts.
    Forward,
    /// From ghosts to owned records.
    Reverse,
}

/// All that this rank exchanges with one other, or with itself.
///
/// The peer has the opposite link: its `ghosts` mirror our `owned`, selection by selection, and
/// its `owned` our `ghosts`.
#[derive(Default)]
pub(crate) struct PeerLink {
    pub(crate) owned: Vec<RecordList>,
    pub(crate) ghosts: Vec<RecordList>,
    /// The shape of the peer's array, if any of its boxes can be read in place.
    pub(crate) peer_shape: Axes,
}

/// The links of a rank, by the rank at their other end.
pub(crate) type Links = BTreeMap<usize, PeerLink>;

/// Some of a rank's records, in order, and at least one.
pub(crate) struct RecordList {
    pub(crate) array: usize,
    /// A box of the array, or else a range of `rows`. Packed, the records have its shape.
    pub(crate) region: Region,
    /// Indices into an array of one axis.
    pub(crate) rows: Option<Arc<Vec<usize>>>,
    /// Where the opposite box starts in the peer's array, if it is best read in place.
    pub(crate) at_peer: Option<Axes>,
}

impl Direction {
    /// Puts the owned side and the ghost side in the order of source and target.
    pub(crate) fn orient<T>(self, owned: T, ghosts: T) -> (T, T) {
        if self == Self::Forward { (owned, ghosts) } else { (ghosts, owned) }
    }
}

impl PeerLink {
    /// The number of records that are sent or received, whichever is greater.
    pub(crate) fn longer_side(&self) -> usize {
        let len = |side: &[RecordList]| side.iter().map(RecordList::len).sum::<usize>();
        len(&self.owned).max(len(&self.ghosts))
    }
}

impl RecordList {
    pub(crate) fn of_box(array: usize, region: Region) -> Self {
        Self { array, region, rows: None, at_peer: None }
    }

    /// Rows of the first array, unless there are none.
    pub(crate) fn of_range(rows: Range<usize>) -> Option<Self> {
        (!rows.is_empty()).then(|| Self::of_box(0, Region::from_fn(1, |_| rows.clone())))
    }

    /// The same for any rows. Consecutive ones become a box, which is copied at once.
    pub(crate) fn of_rows(rows: Vec<usize>) -> Option<Self> {
        let (first, len) = (*rows.first()?, rows.len());
        if rows.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            return Self::of_range(first..first + len);
        }
        Some(Self { rows: Some(Arc::new(rows)), ..Self::of_range(0..len)? })
    }

    #[inline]
    pub(crate) fn indices(&self) -> Option<&[usize]> {
        self.rows.as_ref().map(|rows| &rows[self.region.range(0)])
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.region.cells()
    }

    /// The same records, in selections of at most `limit`. Equal shapes are cut alike.
    pub(crate) fn split(self, limit: usize) -> impl Iterator<Item = Self> {
        Region::whole(self.region.shape).pieces(limit).map(move |piece| Self {
            array: self.array,
            region: piece.shifted(self.region.start),
            rows: self.rows.clone(),
            at_peer: self.at_peer.map(|start| piece.shifted(start).start),
        })
    }
}
