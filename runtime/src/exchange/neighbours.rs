//! The links to other ranks.
//!
//! Each link is cut into pieces of bounded size, so that buffers stay small however large the
//! arrays. Round `n` sends piece `n` of every link, and receives the peers' in the order of their
//! ranks. Most exchanges are one round.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mpi::Rank;

use super::arrays::{Arrays, Source};
use super::link::Link;
use super::message_route::MessageRoute;
use super::piece::{Arrival, Call, CutLink};
use super::shared_route::{Memory, SharedRoute};
use crate::comm::communicator::{Comm, departure};
use crate::comm::runtime::ready;
use crate::comm::shared::Node;
use crate::comm::teardown::Teardown;
use crate::error::{Error, ErrorKind, Result};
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
    pub(super) fn new(comm: &Comm) -> Self {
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
        Self { comm: comm.alias(), memory: None, peers, _teardown }
    }

    /// Replaces the links, which are by ascending rank, and keeps the buffers that are large enough.
    /// Collective, after an agreement that no exchange is under way.
    pub(super) fn connect(&mut self, node: &Node, links: Vec<Link>, size: usize) -> Result<()> {
        let most_links = self.comm.greatest(links.len())?.max(1);
        let records = |bytes: usize| (bytes / size.max(1)).max(1);
        let limit = records(PIECE_BYTES.min(ROUND_BYTES / most_links));
        let links = Vec::from_iter(links.into_iter().map(|link| CutLink::new(link, limit)));
        let buffer_bytes =
            |link: &CutLink| (link.largest_piece * size).next_multiple_of(BUFFER_ALIGN);

        let on_node = links.iter().filter(|link| node.index_of(link.rank).is_some());
        let needed: usize = on_node.map(buffer_bytes).sum();
        let fits = |memory: &Arc<Memory>| needed <= memory.bytes(memory.own_index()).len();
        if !node.all(self.memory.as_ref().is_some_and(fits))? {
            // A plan that has grown once is likely to grow again.
            let spare = self
                .memory
                .take()
                .map_or(0, |_| ROUND_BYTES.saturating_sub(needed).min(needed / 2));
            self.memory = node.allocate_signals(node.size(), needed + spare)?.map(Arc::new);
        }

        let mut peers = lock(&self.peers);
        let mut old = BTreeMap::from_iter(peers.drain(..).filter_map(|peer| match peer.route {
            Route::Messages(route) => Some((peer.link.rank, route)),
            Route::Shared(_) => None,
        }));
        let mut offset = 0;
        let connect = |mut link: CutLink| {
            let (rank, bytes) = (link.rank, buffer_bytes(&link));
            let route = if let Some((memory, index)) = self.memory.as_ref().zip(node.index_of(rank))
            {
                link.use_small_pieces(records(SMALL_PIECE_BYTES));
                offset += bytes;
                Route::Shared(SharedRoute::new(memory, index, &link, offset - bytes))
            } else {
                Route::Messages(MessageRoute::new(rank, bytes, old.remove(&rank))?)
            };
            Ok(Peer { link, route, is_closed: false })
        };
        *peers = self.comm.all_ok(links.into_iter().map(connect).collect())?;
        Ok(())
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
        let mut note = |peer: &mut Peer, arrival: Arrival| {
            if arrival != Arrival::Delivered {
                failure.get_or_insert_with(|| self.error(arrival, peer.link.rank));
                peer.close(&self.comm);
            }
        };
        let rounds = peers.iter().map(|peer| peer.link.rounds(call.direction)).max().unwrap_or(0);
        for round in 0..rounds {
            if round > 0 {
                self.send(peers, call, round, arrays)?;
            }
            for peer in in_round(peers, call, round) {
                let (_, piece) = peer.link.pieces(call.direction, round);
                let arrival = match &mut peer.route {
                    Route::Shared(route) => route.receive(&self.comm, call, piece, arrays),
                    Route::Messages(route) => route.receive(&self.comm, call, piece, arrays),
                }?;
                note(peer, arrival);
            }
            for peer in in_round(peers, call, round) {
                if let Route::Messages(route) = &mut peer.route {
                    let arrival = route.complete_send(&self.comm)?;
                    note(peer, arrival);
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

    #[cold]
    fn error(&self, arrival: Arrival, peer: Rank) -> Error {
        let (kind, problem) = match arrival {
            Arrival::OtherCall => {
                (ErrorKind::Disagreement, "they make different calls, or choose different fields")
            }
            Arrival::OtherArray => (ErrorKind::Disagreement, "they pass shares of different grids"),
            _ => {
                (departure(peer).kind(), "the other has failed, has dropped its plan or has ended")
            }
        };
        let own = self.comm.rank();
        let message = format!("rank {own} cannot exchange ghosts with rank {peer}: {problem}");
        Error::new(kind, message).with_rank(peer)
    }
}

impl Drop for Neighbours {
    fn drop(&mut self) {
        self.close();
        lock(&self.peers).retain(|peer| matches!(peer.route, Route::Messages(_)));
    }
}

impl Peer {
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
