//! The link to one other rank, and sending it in pieces of bounded size.

use mpi::Rank;

use super::arrays::{Arrays, move_records};
use super::link::{Direction, PeerLink, RecordList};
use super::message_route::MessageRoute;
use super::shared_route::SharedRoute;
use crate::comm::communicator::{Comm, departure};
use crate::comm::shared::SharedMemory;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Region, Strided};
use crate::records::{Cells, CellsMut, RecordsMut, Transfer};

/// Set in a header's second number if some records of the piece are to be read from the sender's array.
const IS_LENT: u64 = 1;

/// One call on the transport.
pub(super) struct Call<'a> {
    pub(super) direction: Direction,
    pub(super) transfer: &'a Transfer,
}

pub(super) struct Peer {
    pub(super) rank: Rank,
    pub(super) route: Route,
    link: PeerLink,
    /// The most records in a forward piece, and in a reverse one.
    limits: [usize; 2],
    /// How many selections the exchange has sent and received, unless it is over for this peer.
    progress: Option<[usize; 2]>,
}

/// In each round both ends send a piece, which may be empty. Its header has two numbers, which
/// stand for the call and for the array.
pub(super) enum Route {
    Shared(SharedRoute),
    Messages(MessageRoute),
}

impl Call<'_> {
    /// What two ranks compare, to find that they make the same call. It is never zero.
    fn signature(&self) -> u64 {
        self.transfer.digest << 2 | 2 | self.direction as u64
    }
}

impl Peer {
    /// Selections are cut to `small` records, as are forward pieces through shared memory. Other pieces
    /// join them up to `limit`. Reverse ones set the order of sums, which must not depend on the route.
    pub(super) fn new(
        rank: Rank,
        mut link: PeerLink,
        route: Route,
        [small, limit]: [usize; 2],
    ) -> Self {
        for side in [&mut link.owned, &mut link.ghosts] {
            if side.iter().any(|selection| selection.len() > small) {
                *side = side.drain(..).flat_map(|selection| selection.split(small)).collect();
            }
        }
        let forward = if matches!(route, Route::Shared(_)) { small } else { limit };
        Self { rank, route, link, limits: [forward, limit], progress: None }
    }

    pub(super) fn begin(&mut self) {
        self.progress = Some([0; 2]);
    }

    pub(super) fn is_active(&self) -> bool {
        self.progress.is_some()
    }

    /// Packs and sends this round's piece. If it `lends`, the peer reads long lines in place.
    pub(super) fn send(
        &mut self,
        comm: &Comm,
        call: &Call,
        from: &Arrays,
        lends: bool,
    ) -> Result<()> {
        let Some([sent, _]) = &mut self.progress else { return Ok(()) };
        let (side, _) = call.direction.orient(&self.link.owned, &self.link.ghosts);
        let piece = next_piece(side, sent, self.limits[call.direction as usize]);
        let (room, shared) = match &mut self.route {
            Route::Shared(route) => (route.room(), from.shared),
            Route::Messages(route) => (route.room(), None),
        };
        let (pack, mut bytes, mut has_lent) = (&call.transfer.pack, 0, false);
        for selection in piece {
            if lends && shared.is_some() && selection.at_peer.is_some() {
                has_lent = true;
                continue;
            }
            let to = RecordsMut::within(&mut room[bytes..], selection.len(), pack.target());
            bytes += to.byte_len();
            let to = CellsMut::row_major(to, selection.region.shape);
            move_records(pack, (from.source(selection), Some(selection)), (to, None))?;
        }
        let header = [call.signature(), array_id(shared) | u64::from(has_lent)];
        match &mut self.route {
            Route::Shared(route) => route.send(header, has_lent),
            Route::Messages(route) => route.send(comm, header, bytes)?,
        }
        Ok(())
    }

    /// Waits for this round's piece, and delivers it.
    pub(super) fn receive(&mut self, comm: &Comm, call: &Call, to: &mut Arrays) -> Result<()> {
        let Some([_, received]) = &mut self.progress else { return Ok(()) };
        let (_, side) = call.direction.orient(&self.link.owned, &self.link.ghosts);
        let piece = next_piece(side, received, self.limits[call.direction as usize]);
        let (message, shared) = match &mut self.route {
            Route::Shared(route) => (route.receive(comm), to.shared.zip(Some(route.index))),
            Route::Messages(route) => (route.receive(comm)?, None),
        };
        let ([signature, array], bytes) = message.ok_or_else(|| closed(comm, self.rank))?;
        let differ = |problem| Err(failure(comm, self.rank, ErrorKind::Disagreement, problem));
        if signature != call.signature() {
            return differ("they make different calls, or choose different fields");
        } else if array & !IS_LENT != array_id(shared.map(|(memory, _)| memory)) {
            return differ("they pass shares of different grids");
        }

        let (Transfer { direct, unpack, .. }, mut next) = (call.transfer, 0);
        let lent = shared.filter(|_| array & IS_LENT != 0).map(|(memory, index)| {
            let (shape, size) = (self.link.peer_shape, direct.source().size());
            assert!(shape.cells() * size <= memory.segment_len(index));
            Strided::packed(memory.segment(index), shape, size)
        });
        for selection in piece {
            let shape = selection.region.shape;
            let (by, cells) = match lent.as_ref().zip(selection.at_peer) {
                Some((array, start)) => (direct, array.part(&Region { start, shape })),
                None => {
                    let (first, size) =
                        (bytes.cast::<u8>().wrapping_add(next), unpack.source().size());
                    next += selection.len() * size;
                    assert!(next <= bytes.len());
                    (unpack, Strided::packed(first.cast_mut(), shape, size))
                }
            };
            // SAFETY: the peer has packed these records, by the opposite link and for the same call,
            // or has lent them from its share of the same grid. They stay as they are in this round.
            let cells = unsafe { Cells::from_raw(cells, by.source()) };
            let target = to.targets[selection.array].reborrow();
            move_records(by, (cells, None), (target, Some(selection)))?;
        }
        if let (Route::Shared(route), Some(_)) = (&self.route, lent) {
            route.give_back();
        }
        Ok(())
    }

    /// Waits until this round's piece has left its buffer.
    pub(super) fn end_round(&mut self, comm: &Comm, call: &Call) -> Result<()> {
        let Some(progress) = self.progress else { return Ok(()) };
        let lens = call.direction.orient(self.link.owned.len(), self.link.ghosts.len());
        if progress == [lens.0, lens.1] {
            self.progress = None;
        }
        let Route::Messages(route) = &mut self.route else { return Ok(()) };
        route.complete_send(comm)?.ok_or_else(|| closed(comm, self.rank))
    }

    /// Makes the peer's next wait for this rank end in an error.
    pub(super) fn close(&mut self, comm: &Comm) {
        self.progress = None;
        match &mut self.route {
            Route::Shared(route) => route.close(),
            // If this thread may not call MPI, the next call or the teardown tries again.
            Route::Messages(route) => drop(route.close(comm)),
        }
    }
}

/// Takes the selections after those that are `done` for as long as they fit, but at least one.
fn next_piece<'a>(side: &'a [RecordList], done: &mut usize, limit: usize) -> &'a [RecordList] {
    let (first, mut len) = (*done, 0);
    while let Some(selection) = side.get(*done) {
        len += selection.len();
        if len > limit && *done > first {
            break;
        }
        *done += 1;
    }
    &side[first..*done]
}

fn array_id(shared: Option<&SharedMemory>) -> u64 {
    shared.map_or(0, |memory| memory.id() << 2 | 2)
}

#[cold]
fn closed(comm: &Comm, peer: Rank) -> Error {
    let problem = "the other has failed, has dropped its plan or has ended";
    failure(comm, peer, departure(peer).kind(), problem)
}

#[cold]
fn failure(comm: &Comm, peer: Rank, kind: ErrorKind, problem: &str) -> Error {
    let own = comm.rank();
    let message = format!("rank {own} cannot exchange ghosts with rank {peer}: {problem}");
    Error::new(kind, message).with_rank(peer)
}
