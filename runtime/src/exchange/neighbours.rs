//! The links to other ranks.
//!
//! Each link is cut into pieces of bounded size, so that buffers stay small however large the
//! arrays. Round `n` sends piece `n` of every link, and receives the peers' in the order of their
//! ranks. Most exchanges are one round.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mpi::Rank;

use super::arrays::Arrays;
use super::link::{Links, PeerLink};
use super::message_route::MessageRoute;
use super::peer::{Call, Peer, Route};
use super::shared_route::{Memory, SharedRoute};
use super::tuner::Tuner;
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::Node;
use crate::comm::teardown::Teardown;
use crate::error::Result;
use crate::sync::lock;

/// One piece for each peer adds up to at most this. A link has at most two buffers on a rank.
const ROUND_BYTES: usize = 24 << 20;
const PIECE_BYTES: usize = 2 << 20;
/// Within a node, the buffer and the lines that hold both owned records and ghosts stay in the cache.
const SMALL_PIECE_BYTES: usize = 96 << 10;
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
    tuner: Tuner,
    /// Whether the peers may read a shared array in place in this exchange.
    lends: bool,
    _teardown: Teardown,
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
        let (comm, tuner) = (comm.alias(), Tuner::default());
        Self { comm, size, piece_len: 0, memory: None, peers, tuner, lends: false, _teardown }
    }

    /// What [`connect`](Self::connect) needs the greatest of over all ranks: the number of links, and
    /// whether they have outgrown the buffers.
    pub(super) fn demand(&self, node: &Node, links: &Links) -> [usize; 2] {
        let peers = lock(&self.peers);
        let has_buffer = |(&rank, link): (&usize, &PeerLink)| {
            let at = peers.binary_search_by_key(&(rank as Rank), |peer| peer.rank);
            match at.map(|at| &peers[at].route) {
                Ok(Route::Messages(route)) => route.has_room_for(self.buffer_bytes(link)),
                _ => self.memory.is_some() && node.index_of(rank as Rank).is_some(),
            }
        };
        let fits = self.memory.as_ref().is_none_or(|_| self.has_shared_room_for(node, links));
        [links.len(), usize::from(!(fits && links.iter().all(has_buffer)))]
    }

    /// Replaces the links, and keeps the buffers that are large enough.
    /// Collective, after an agreement that no exchange is under way. It needs no other rank unless
    /// some have outgrown their buffers.
    pub(super) fn connect(
        &mut self,
        node: &Node,
        links: Links,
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
            Route::Messages(route) => Some((peer.rank, route)),
            Route::Shared(_) => None,
        }));
        let (small, mut offset) = (self.records_in(SMALL_PIECE_BYTES).min(limit), 0);
        let connect = |(rank, link): (usize, PeerLink)| {
            let (rank, bytes) = (rank as Rank, self.buffer_bytes(&link));
            let route = if let Some((memory, index)) = self.memory.as_ref().zip(node.index_of(rank))
            {
                offset += bytes;
                Route::Shared(SharedRoute::new(memory, rank, index, offset - bytes..offset))
            } else {
                Route::Messages(MessageRoute::new(rank, bytes, old.remove(&rank))?)
            };
            Ok(Peer::new(rank, link, route, [small, limit]))
        };
        let connected = links.into_iter().map(connect).collect();
        *peers = if is_outgrown { self.comm.all_ok(connected) } else { connected }?;
        Ok(())
    }

    fn records_in(&self, bytes: usize) -> usize {
        (bytes / self.size.max(1)).max(1)
    }

    /// For any piece in either direction, and so the same at both ends.
    fn buffer_bytes(&self, link: &PeerLink) -> usize {
        (link.longer_side().min(self.piece_len) * self.size).next_multiple_of(BUFFER_ALIGN)
    }

    fn shared_bytes(&self, node: &Node, links: &Links) -> usize {
        let on_node = links.iter().filter(|&(&rank, _)| node.index_of(rank as Rank).is_some());
        on_node.map(|(_, link)| self.buffer_bytes(link)).sum()
    }

    fn has_shared_room_for(&self, node: &Node, links: &Links) -> bool {
        let room = self.memory.as_ref().map(|memory| memory.bytes(memory.own_index()).len());
        room >= Some(self.shared_bytes(node, links))
    }

    /// Sends the first round.
    pub(super) fn start(&mut self, call: &Call, from: &Arrays, may_lend: bool) -> Result<()> {
        ready()?;
        self.lends = may_lend && self.tuner.lends(Instant::now);
        let peers = &mut *lock(&self.peers);
        peers.iter_mut().for_each(Peer::begin);
        self.send(peers, call, from)
    }

    /// Completes the call that was started. A peer's failure does not stop the exchange with others.
    pub(super) fn finish(&self, call: &Call, arrays: &mut Arrays) -> Result<()> {
        ready()?;
        let (comm, peers, mut failure) = (&self.comm, &mut *lock(&self.peers), None);
        let mut note = |outcome: Result<()>, peer: &mut Peer| {
            if let Err(error) = outcome {
                failure.get_or_insert(error);
                peer.close(comm);
            }
        };
        loop {
            peers.iter_mut().for_each(|peer| note(peer.receive(comm, call, arrays), peer));
            peers.iter_mut().for_each(|peer| note(peer.end_round(comm, call), peer));
            if !peers.iter().any(Peer::is_active) {
                return failure.map_or(Ok(()), Err).inspect(|()| self.take_back(peers));
            }
            self.send(peers, call, arrays)?;
        }
    }

    /// Makes each peer's next wait for this rank end in an error. It waits only for peers that may
    /// still be reading our array, and needs no MPI for that.
    #[cold]
    pub(super) fn close(&self) {
        let peers = &mut *lock(&self.peers);
        peers.iter_mut().for_each(|peer| peer.close(&self.comm));
        self.take_back(peers);
    }

    fn send(&self, peers: &mut [Peer], call: &Call, from: &Arrays) -> Result<()> {
        // Every receive comes first, so that MPI need not buffer a message.
        for peer in peers.iter_mut().filter(|peer| peer.is_active()) {
            if let Route::Messages(route) = &mut peer.route {
                route.expect(&self.comm)?;
            }
        }
        peers.iter_mut().try_for_each(|peer| peer.send(&self.comm, call, from, self.lends))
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
