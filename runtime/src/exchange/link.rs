//! Which records pass between two ranks.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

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
pub(crate) struct Link {
    pub(crate) owned: Vec<Selection>,
    pub(crate) ghosts: Vec<Selection>,
    /// The shape of the peer's array, if any of its boxes can be read in place.
    pub(crate) peer_shape: Axes,
    /// Set if the records are scattered. Within a node they then go in small pieces, so that the
    /// buffer, and lines that hold both owned records and ghosts, stay in the cache.
    pub(crate) prefers_small_pieces: bool,
}

/// The links of a rank, by the rank at their other end.
pub(crate) type Links = BTreeMap<usize, Link>;

/// Some of a rank's records, in order, and at least one.
pub(crate) enum Selection {
    Box {
        array: usize,
        region: Region,
        /// Where the opposite box starts in the peer's array, if it is best read in place.
        at_peer: Option<Axes>,
    },
    /// Rows of the first array, which has one axis.
    Indices(Vec<usize>),
}

impl Direction {
    /// Puts the owned side and the ghost side in the order of source and target.
    pub(crate) fn orient<T>(self, owned: T, ghosts: T) -> (T, T) {
        if self == Self::Forward { (owned, ghosts) } else { (ghosts, owned) }
    }
}

impl Link {
    /// The number of records that are sent or received, whichever is greater.
    pub(crate) fn longer_side(&self) -> usize {
        let len = |side: &[Selection]| side.iter().map(Selection::len).sum::<usize>();
        len(&self.owned).max(len(&self.ghosts))
    }
}

impl Selection {
    /// Consecutive rows become a box, which is copied at once.
    pub(crate) fn of_rows(rows: Vec<usize>) -> Self {
        match rows.first() {
            Some(&first) if rows.iter().copied().eq(first..first + rows.len()) => {
                Self::of_range(first..first + rows.len())
            }
            _ => Self::Indices(rows),
        }
    }

    pub(crate) fn of_range(rows: Range<usize>) -> Self {
        Self::of_box(0, Region::from_fn(1, |_| rows.clone()))
    }

    pub(crate) fn of_box(array: usize, region: Region) -> Self {
        Self::Box { array, region, at_peer: None }
    }

    #[inline]
    pub(crate) fn array(&self) -> usize {
        if let Self::Box { array, .. } = self { *array } else { 0 }
    }

    #[inline]
    pub(crate) fn indices(&self) -> Option<&[usize]> {
        if let Self::Indices(indices) = self { Some(indices) } else { None }
    }

    /// The shape that the records have once they are packed.
    #[inline]
    pub(crate) fn shape(&self) -> Axes {
        match self {
            Self::Box { region, .. } => region.shape,
            Self::Indices(indices) => [indices.len()].into(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape().cells()
    }

    /// The opposite box in the peer's array, if it is best read in place.
    #[inline]
    pub(crate) fn peer_region(&self) -> Option<Region> {
        let Self::Box { region, at_peer, .. } = self else { return None };
        at_peer.map(|start| Region { start, shape: region.shape })
    }

    /// The same records, in selections of at most `limit`. Equal shapes are cut alike.
    pub(crate) fn split(self, limit: usize) -> Vec<Self> {
        match self {
            Self::Indices(indices) => {
                indices.chunks(limit).map(|chunk| Self::Indices(chunk.into())).collect()
            }
            Self::Box { array, region, at_peer } => (Region::whole(region.shape).pieces(limit))
                .map(|piece| Self::Box {
                    array,
                    region: piece.shifted(region.start),
                    at_peer: at_peer.map(|start| piece.shifted(start).start),
                })
                .collect(),
        }
    }
}
