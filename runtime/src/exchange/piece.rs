//! The part of a link that travels in one round, and packing it.
#![forbid(unsafe_code)]

use std::ops::Range;

use mpi::Rank;

use super::arrays::{Arrays, Source, move_records};
use super::link::{Direction, Link, Selection};
use crate::comm::shared::SharedMemory;
use crate::error::Result;
use crate::geometry::Axes;
use crate::records::{Cells, CellsMut, Records, RecordsMut, Transfer};

/// One call on the transport.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) direction: Direction,
    pub(super) transfer: &'a Transfer,
    /// The memory whose own segment is the one array, if there is such.
    pub(super) shared: Option<&'a SharedMemory>,
    /// Whether the array stays borrowed until the peers have read it, so that they may do so in place.
    pub(super) may_lend: bool,
}

/// What came of waiting for a peer's piece.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Delivered,
    /// The peer has failed, dropped its plan or ended.
    Closed,
    OtherCall,
    OtherArray,
}

/// A link, cut into the pieces of its rounds.
pub(super) struct CutLink {
    pub(super) rank: Rank,
    pub(super) peer_shape: Axes,
    /// In records. It is the same at both ends.
    pub(super) largest_piece: usize,
    prefers_small_pieces: bool,
    owned: Side,
    ghosts: Side,
}

struct Side {
    selections: Vec<Selection>,
    /// For each direction, the selections of each round.
    rounds: [Vec<Range<usize>>; 2],
}

/// Gives the peer's own cells for a selection, if they are read in place.
pub(super) type InPlace<'a> = &'a dyn Fn(&Selection) -> Option<Cells<'a>>;

/// The selections of one side in one round. There may be none.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a>(&'a [Selection]);

impl Call<'_> {
    /// What two ranks compare, to find that they make the same call. It is never zero.
    pub(super) fn signature(&self) -> u64 {
        self.transfer.digest << 2 | 2 | self.direction as u64
    }
}

impl CutLink {
    /// Cuts pieces of at most `limit` records.
    pub(super) fn new(link: Link, limit: usize) -> Self {
        let Link { rank, owned, ghosts, peer_shape, prefers_small_pieces } = link;
        let mut largest_piece = 0;
        let [owned, ghosts] = [owned, ghosts].map(|side| {
            let selections = Vec::from_iter(side.into_iter().flat_map(|each| each.split(limit)));
            let rounds = group(&selections, limit);
            let lens =
                rounds.iter().map(|round| Piece(&selections[round.clone()]).packed_len(false));
            largest_piece = lens.fold(largest_piece, usize::max);
            Side { selections, rounds: [rounds.clone(), rounds] }
        });
        Self { rank: rank as Rank, peer_shape, largest_piece, prefers_small_pieces, owned, ghosts }
    }

    /// If the link prefers that, has forward pieces end at the last selection that fits in `limit`
    /// records. Reverse ones stay: they set the order of sums, which must not depend on the route.
    pub(super) fn use_small_pieces(&mut self, limit: usize) {
        if self.prefers_small_pieces && limit < self.largest_piece {
            for Side { selections, rounds } in [&mut self.owned, &mut self.ghosts] {
                rounds[Direction::Forward as usize] = group(selections, limit);
            }
        }
    }

    #[inline]
    pub(super) fn rounds(&self, direction: Direction) -> usize {
        let [owned, ghosts] =
            [&self.owned, &self.ghosts].map(|side| &side.rounds[direction as usize]);
        owned.len().max(ghosts.len())
    }

    /// What is sent in a round, and what is received.
    #[inline]
    pub(super) fn pieces(&self, direction: Direction, round: usize) -> (Piece<'_>, Piece<'_>) {
        let [owned, ghosts] = [&self.owned, &self.ghosts].map(|side| {
            let range = side.rounds[direction as usize].get(round);
            Piece(range.map_or(&[], |range| &side.selections[range.clone()]))
        });
        direction.orient(owned, ghosts)
    }
}

fn group(selections: &[Selection], limit: usize) -> Vec<Range<usize>> {
    let (mut rounds, mut len) = (Vec::<Range<usize>>::new(), 0);
    for (index, selection) in selections.iter().enumerate() {
        len += selection.len();
        match rounds.last_mut() {
            Some(round) if len <= limit => round.end += 1,
            _ => {
                rounds.push(index..index + 1);
                len = selection.len();
            }
        }
    }
    rounds
}

impl<'a> Piece<'a> {
    /// The selections that go through a buffer, when the sender does or does not lend its array.
    #[inline]
    fn packed(self, is_lent: bool) -> impl Iterator<Item = &'a Selection> {
        self.0.iter().filter(move |selection| !is_lent || selection.peer_region().is_none())
    }

    #[inline]
    pub(super) fn packed_len(self, is_lent: bool) -> usize {
        self.packed(is_lent).map(Selection::len).sum()
    }

    #[inline]
    pub(super) fn is_best_read_in_place(self) -> bool {
        self.0.iter().any(|selection| selection.peer_region().is_some())
    }

    /// Fills `buffer`, which has [`packed_len`](Self::packed_len) records.
    pub(super) fn pack(
        self,
        call: &Call,
        from: &dyn Source,
        mut buffer: RecordsMut,
        is_lent: bool,
    ) -> Result<()> {
        for selection in self.packed(is_lent) {
            let room;
            (room, buffer) = buffer.split_at(selection.len());
            let (from, to) =
                (from.source(selection.array()), CellsMut::row_major(room, selection.shape()));
            move_records(&call.transfer.pack, (from, Some(selection)), (to, None))?;
        }
        Ok(())
    }

    /// Delivers what the peer has packed, and what it has left in the array that it has `lent`.
    pub(super) fn unpack(
        self,
        call: &Call,
        buffer: Records,
        lent: Option<InPlace>,
        to: &mut dyn Arrays,
    ) -> Result<()> {
        let (Transfer { direct, unpack, .. }, mut next) = (call.transfer, 0);
        for selection in self.0 {
            let target = (to.target(selection.array()), Some(selection));
            if let Some(cells) = lent.and_then(|lent| lent(selection)) {
                move_records(direct, (cells, None), target)?;
            } else {
                let records = buffer.slice(next..next + selection.len());
                next += records.len();
                move_records(unpack, (Cells::row_major(records, selection.shape()), None), target)?;
            }
        }
        Ok(())
    }
}
