//! The part of a link that travels in one round, and packing it.
#![forbid(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use mpi::Rank;

use super::arrays::{Arrays, Source, move_records};
use super::link::{Direction, Link, Selection};
use crate::comm::communicator::{Comm, departure};
use crate::comm::shared::SharedMemory;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Axes;
use crate::records::{Cells, CellsMut, Records, RecordsMut, Transfer};

/// One call on the transport.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) direction: Direction,
    pub(super) transfer: &'a Transfer,
    /// The memory whose own segment is the one array, if there is such.
    pub(super) shared: Option<&'a SharedMemory>,
    /// Whether the peers may read the array in place. It is then in `shared`, and stays borrowed
    /// until they have.
    pub(super) may_lend: bool,
}

/// Why a peer's piece has not come.
#[derive(Clone, Copy)]
pub(super) enum Failure {
    /// The peer has failed, dropped its plan or ended.
    Closed,
    OtherCall,
    OtherArray,
}

/// A link, cut into the pieces of its rounds.
pub(super) struct CutLink {
    pub(super) rank: Rank,
    pub(super) peer_shape: Axes,
    owned: Side,
    ghosts: Side,
}

struct Side {
    selections: Vec<Selection>,
    /// For each direction, the selections of each round.
    rounds: [Vec<Range<usize>>; 2],
}

/// The selections of one side in one round. There may be none.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a>(&'a [Selection]);

impl Call<'_> {
    /// What two ranks compare, to find that they make the same call. It is never zero.
    pub(super) fn signature(&self) -> u64 {
        self.transfer.digest << 2 | 2 | self.direction as u64
    }
}

impl Failure {
    #[cold]
    pub(super) fn between(self, comm: &Comm, peer: Rank) -> Error {
        let (kind, problem) = match self {
            Self::Closed => {
                (departure(peer).kind(), "the other has failed, has dropped its plan or has ended")
            }
            Self::OtherCall => {
                (ErrorKind::Disagreement, "they make different calls, or choose different fields")
            }
            Self::OtherArray => (ErrorKind::Disagreement, "they pass shares of different grids"),
        };
        let own = comm.rank();
        let message = format!("rank {own} cannot exchange ghosts with rank {peer}: {problem}");
        Error::new(kind, message).with_rank(peer)
    }
}

impl CutLink {
    /// Cuts pieces of at most `limit` records. Forward ones end sooner, at the last selection that
    /// fits in `forward`. Reverse ones set the order of sums, which must not depend on the route.
    pub(super) fn new(link: Link, limit: usize, forward: usize) -> Self {
        let Link { rank, owned, ghosts, peer_shape, .. } = link;
        let [owned, ghosts] = [owned, ghosts].map(|mut selections| {
            if selections.iter().any(|each| !(1..=limit).contains(&each.len())) {
                selections = selections.into_iter().flat_map(|each| each.split(limit)).collect();
            }
            Side { rounds: [forward, limit].map(|limit| group(&selections, limit)), selections }
        });
        Self { rank: rank as Rank, peer_shape, owned, ghosts }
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

    /// Puts [`packed_len`](Self::packed_len) records into `buffer`, and gives their size in bytes.
    pub(super) fn pack(
        self,
        call: &Call,
        from: &dyn Source,
        buffer: &mut [MaybeUninit<u8>],
        is_lent: bool,
    ) -> Result<usize> {
        let mut buffer =
            RecordsMut::within(buffer, self.packed_len(is_lent), call.transfer.pack.target());
        let bytes = buffer.byte_len();
        for selection in self.packed(is_lent) {
            let room;
            (room, buffer) = buffer.split_at(selection.len());
            let (from, to) =
                (from.source(selection.array()), CellsMut::row_major(room, selection.shape()));
            move_records(&call.transfer.pack, (from, Some(selection)), (to, None))?;
        }
        Ok(bytes)
    }

    /// Delivers what the peer has packed, and the cells of its own that it has `lent`.
    pub(super) fn unpack<'c>(
        self,
        call: &Call,
        buffer: Records,
        lent: impl Fn(&Selection) -> Option<Cells<'c>>,
        to: &mut dyn Arrays,
    ) -> Result<()> {
        let (Transfer { direct, unpack, .. }, mut next) = (call.transfer, 0);
        for selection in self.0 {
            let target = (to.target(selection.array()), Some(selection));
            if let Some(cells) = lent(selection) {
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
