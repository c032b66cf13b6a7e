//! The links to other ranks.
//!
//! Each link is cut into pieces of bounded size, so that buffers stay small however large the
//! arrays. Round `n` sends piece `n` of every link, and receives the peers' in the order of their
//! ranks. Most exchanges are one round.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mpi::Rank;

use super::arrays::{Arrays, Source};
use super::link::Link;
use super::message_route::MessageRoute;
use super::piece::{Call, CutLink};
use super::shared_route::{Memory, SharedRoute};
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::Node;
use crate::comm::teardown::Teardown;
use crate::error::Result;
use crate::records::Records;
use crate::sync::lock;

/// One piece for each peer adds up to at most this. A link has at most two buffers on a rank.
const ROUND_BYTES: usize = 24 << 20;
const PIECE_BYTES: usize = 2 << 20;
/// For links that prefer small pieces.
const SMALL_PIECE_BYTES: usize = 192 << 10;
/// Keeps buffers out of each other's cache lines.
const BUFFER_ALIGN: usize = 128;

pub(super) struct Neighbours {
    comm: Comm,
    /// The most bytes that a record takes on its way.
    size: usize,
    /// The most records in a piece. It is the same on all ranks.
    piece_len: usize,
    memory: Option<Arc<Memory>>,
    /// By ascending rank. The teardown keeps them until their last messages have arrived.
    peers: Arc<Mutex<Vec<Peer>>>,
    _teardown: Teardown,
}

struct Peer {
    link: CutLink,
    route: Route,
    is_closed: bool,
}

enum Route {
    Shared(SharedRoute),
    Messages(MessageRoute),
}

impl Neighbours {
    /// With no links yet. All ranks must make it.
    pub(super) fn new(comm: &Comm, size: usize) -> Self {
        let peers = Arc::new(Mutex::new(Vec::<Peer>::new()));
        let (polled, kept) = (Arc::clone(&peers), Arc::clone(&peers));
        // MPI may end before the plan is dropped, and the peers must hear of that too.
        let close = move |comm: &Comm| lock(&polled).iter_mut().for_each(|peer| peer.close(comm));
        let close_first = close.clone();
        let drain = move |comm: &Comm| {
            close_first(comm);
            let mut peers = std::mem::take(&mut *lock(&kept));
            for peer in &mut peers {
                if let Route::Messages(route) = &mut peer.route {
                    // Nobody is left to be told of an error.
                    let _ = route.drain(comm);
                }
            }
        };
        let _teardown = Teardown::new(comm, Duration::ZERO, drain).polling(close);
        Self { comm: comm.alias(), size, piece_len: 0, memory: None, peers, _teardown }
    }

    /// What [`connect`](Self::connect) needs the greatest of over all ranks: the number of links, and
    /// whether they have outgrown the buffers.
    pub(super) fn demand(&self, node: &Node, links: &[Link]) -> [usize; 2] {
        let peers = lock(&self.peers);
        let has_buffer = |link: &Link| {
            let at = peers.binary_search_by_key(&(link.rank as Rank), |peer| peer.link.rank);
            match at.map(|at| &peers[at].route) {
                Ok(Route::Messages(route)) => route.has_room_for(self.buffer_bytes(link)),
                _ => self.memory.is_some() && node.index_of(link.rank as Rank).is_some(),
            }
        };
        let fits = self.memory.as_ref().is_none_or(|_| self.has_shared_room_for(node, links));
        [links.len(), usize::from(!(fits && links.iter().all(has_buffer)))]
    }

    /// Replaces the links, which are by ascending rank, and keeps the buffers that are large enough.
    /// Collective, after an agreement that no exchange is under way. It needs no other rank unless
    /// some have outgrown their buffers.
    pub(super) fn connect(
        &mut self,
        node: &Node,
        links: Vec<Link>,
        [most_links, outgrown]: [usize; 2],
    ) -> Result<()> {
        let limit = self.records_in(PIECE_BYTES.min(ROUND_BYTES / most_links.max(1)));
        let is_outgrown = (std::mem::replace(&mut self.piece_len, limit) < limit) | (outgrown > 0);
        if is_outgrown && !node.all(self.has_shared_room_for(node, &links))? {
            // A plan that has grown once is likely to grow again.
            let needed = self.shared_bytes(node, &links);
            let spare = ROUND_BYTES.saturating_sub(needed).min(needed / 2);
            let len = needed + self.memory.take().map_or(0, |_| spare);
            self.memory = node.allocate_signals(node.size(), len)?.map(Arc::new);
        }

        let mut peers = lock(&self.peers);
        let mut old = BTreeMap::from_iter(peers.drain(..).filter_map(|peer| match peer.route {
            Route::Messages(route) => Some((peer.link.rank, route)),
            Route::Shared(_) => None,
        }));
        let (small, mut offset) = (self.records_in(SMALL_PIECE_BYTES).min(limit), 0);
        let connect = |link: Link| {
            let (rank, bytes) = (link.rank as Rank, self.buffer_bytes(&link));
            let shared = self.memory.as_ref().zip(node.index_of(rank));
            let forward = if link.prefers_small_pieces && shared.is_some() { small } else { limit };
            let link = CutLink::new(link, limit, forward);
            let route = if let Some((memory, index)) = shared {
                offset += bytes;
                Route::Shared(SharedRoute::new(memory, index, &link, offset - bytes..offset))
            } else {
                Route::Messages(MessageRoute::new(rank, bytes, old.remove(&rank))?)
            };
            Ok(Peer { link, route, is_closed: false })
        };
        let connected = links.into_iter().map(connect).collect();
        *peers = if is_outgrown { self.comm.all_ok(connected) } else { connected }?;
        Ok(())
    }

    fn records_in(&self, bytes: usize) -> usize {
        (bytes / self.size.max(1)).max(1)
    }

    /// For any piece in either direction, and so the same at both ends.
    fn buffer_bytes(&self, link: &Link) -> usize {
        (link.longer_side().min(self.piece_len) * self.size).next_multiple_of(BUFFER_ALIGN)
    }

    fn shared_bytes(&self, node: &Node, links: &[Link]) -> usize {
        let on_node = links.iter().filter(|link| node.index_of(link.rank as Rank).is_some());
        on_node.map(|link| self.buffer_bytes(link)).sum()
    }

    fn has_shared_room_for(&self, node: &Node, links: &[Link]) -> bool {
        let room = self.memory.as_ref().map(|memory| memory.bytes(memory.own_index()).len());
        room >= Some(self.shared_bytes(node, links))
    }

    /// Sends the first round.
    pub(super) fn start(&self, call: &Call, from: &dyn Source) -> Result<()> {
        ready()?;
        self.send(&mut lock(&self.peers), call, 0, from)
    }

    /// Completes the call that was started. A peer's failure does not stop the exchange with others.
    pub(super) fn finish(&self, call: &Call, arrays: &mut dyn Arrays) -> Result<()> {
        ready()?;
        let (peers, mut failure) = (&mut *lock(&self.peers), None);
        let mut note = |outcome: Result<()>, peer: &mut Peer| {
            if let Err(error) = outcome {
                failure.get_or_insert(error);
                peer.close(&self.comm);
            }
        };
        let rounds = peers.iter().map(|peer| peer.link.rounds(call.direction)).max().unwrap_or(0);
        for round in 0..rounds {
            if round > 0 {
                self.send(peers, call, round, arrays)?;
            }
            for peer in in_round(peers, call, round) {
                note(peer.receive(&self.comm, call, round, arrays), peer);
            }
            for peer in in_round(peers, call, round) {
                if let Route::Messages(route) = &mut peer.route {
                    note(route.complete_send(&self.comm), peer);
                }
            }
        }
        failure.map_or(Ok(()), Err).inspect(|()| self.take_back(peers))
    }

    /// Makes each peer's next wait for this rank end in an error. It waits only for peers that may
    /// still be reading our array, and needs no MPI for that.
    #[cold]
    pub(super) fn close(&self) {
        let peers = &mut *lock(&self.peers);
        peers.iter_mut().for_each(|peer| peer.close(&self.comm));
        self.take_back(peers);
    }

    fn send(&self, peers: &mut [Peer], call: &Call, round: usize, from: &dyn Source) -> Result<()> {
        // Every receive comes first, so that MPI need not buffer a message.
        for peer in in_round(peers, call, round) {
            if let Route::Messages(route) = &mut peer.route {
                route.expect(&self.comm)?;
            }
        }
        in_round(peers, call, round).try_for_each(|peer| {
            let (piece, _) = peer.link.pieces(call.direction, round);
            match &mut peer.route {
                Route::Shared(route) => route.send(call, piece, from),
                Route::Messages(route) => route.send(&self.comm, call, piece, from),
            }
        })
    }

    fn take_back(&self, peers: &mut [Peer]) {
        for peer in peers {
            if let Route::Shared(route) = &mut peer.route {
                route.take_back(&self.comm);
            }
        }
    }
}

impl Drop for Neighbours {
    fn drop(&mut self) {
        self.close();
        lock(&self.peers).retain(|peer| matches!(peer.route, Route::Messages(_)));
    }
}

impl Peer {
    fn receive(
        &mut self,
        comm: &Comm,
        call: &Call,
        round: usize,
        to: &mut dyn Arrays,
    ) -> Result<()> {
        let (bytes, loan) = match &mut self.route {
            Route::Shared(route) => route.receive(comm, call)?,
            Route::Messages(route) => (route.receive(comm, call)?, None),
        };
        let (_, piece) = self.link.pieces(call.direction, round);
        let (len, element) = (piece.packed_len(loan.is_some()), call.transfer.unpack.source());
        assert!(len * element.size() <= bytes.len());
        // SAFETY: the peer has packed these records, by the opposite link and for the same call,
        // and the route leaves them alone until the next round.
        let packed = unsafe { Records::from_raw(bytes.cast(), len, element) };
        piece.unpack(call, packed, |selection| loan.as_ref()?.cells(selection), to)
    }

    fn close(&mut self, comm: &Comm) {
        self.is_closed = true;
        match &mut self.route {
            Route::Shared(route) => route.close(),
            // If this thread may not call MPI, the next call or the teardown tries again.
            Route::Messages(route) => drop(route.close(comm)),
        }
    }
}

fn in_round<'a>(
    peers: &'a mut [Peer],
    call: &Call,
    round: usize,
) -> impl Iterator<Item = &'a mut Peer> + use<'a> {
    let direction = call.direction;
    peers.iter_mut().filter(move |peer| !peer.is_closed && round < peer.link.rounds(direction))
}
