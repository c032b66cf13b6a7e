//! The links to other ranks.
//!
//! Each link is cut into pieces of bounded size, so that buffers stay small however large the
//! array. Round `n` offers piece `n` of every link, takes the neighbours' in a fixed order, and
//! waits until ours are taken. Most exchanges are one round.

use super::job::{Flow, Job, Plans};
use super::link::Link;
use super::mailbox::{self, Mailbox};
use super::message::Messages;
use crate::comm::communicator::Comm;
use crate::comm::runtime::ready;
use crate::comm::shared::SharedMemory;
use crate::error::{Error, Result, error};
use crate::geometry::Region;
use crate::grid::partition::Communicators;

/// With two buffers for each of 8 faces and 72 other sides, these add up to 50 MiB at most.
const FACE_PIECE_BYTES: usize = 2 << 20;
const EDGE_PIECE_BYTES: usize = 128 << 10;
/// The two faces across the last axis, and their ghosts, lie side by side in short runs. If they
/// overflow the cache, small pieces let all four be visited while their lines are still in it.
const CACHE_BYTES: usize = 256 << 10;
const CACHED_PIECE_BYTES: usize = 48 << 10;

pub(super) struct Neighbours {
    /// Dropped before `_boxes`, into which they point.
    peers: Vec<Peer>,
    _boxes: Option<SharedMemory>,
    /// For each flow.
    rounds: [usize; 2],
    comm: Comm,
    has_left: bool,
}

// SAFETY: the pointers are to memory that it owns, and MPI's thread level is checked on each call.
unsafe impl Send for Neighbours {}

struct Peer {
    link: Link,
    /// For each flow.
    pieces: [Vec<Region>; 2],
    route: Route,
    /// It has failed or left, or we have.
    closed: bool,
}

enum Route {
    Mailbox(Mailbox),
    Messages(Messages),
}

/// What came of waiting for a neighbour's piece.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Delivered,
    Left,
    OtherCall,
    OtherArray,
}

impl Neighbours {
    /// Collective.
    pub(super) fn new(ranks: &Communicators, links: Vec<Link>, plans: &Plans) -> Result<Self> {
        let comm = ranks.comm.try_clone()?;
        let size = plans.pack.target_size();
        let pieces = Vec::from_iter(links.iter().map(|link| pieces(link, size)));
        let room = |pieces: &[Region]| pieces[0].cells() * size;
        let on_node = |link: &Link| ranks.node.index_of(link.rank as mpi::Rank);

        let near = links.iter().zip(&pieces).filter(|(link, _)| on_node(link).is_some());
        let boxes = ranks.node.allocate(mailbox::segment_len(near.map(|(_, each)| room(each))))?;
        let mut next = mailbox::FIRST_BUFFER;
        let peers = links.into_iter().zip(pieces).map(|(link, pieces)| {
            let route = match boxes.as_ref().zip(on_node(&link)) {
                // SAFETY: the segment has room for these buffers, and outlives the mailbox.
                Some((boxes, index)) => Route::Mailbox(unsafe {
                    Mailbox::new(boxes, index, &link, plans, &mut next, room(&pieces))
                }),
                None => Route::Messages(Messages::new(room(&pieces))?),
            };
            // The order of additions must not depend on the route.
            let for_cache = matches!(route, Route::Mailbox(_)).then(|| cached_pieces(&link, size));
            let pieces = [for_cache.flatten().unwrap_or_else(|| pieces.clone()), pieces];
            Ok(Peer { link, pieces, route, closed: false })
        });
        let peers = comm.all_ok(peers.collect::<Result<Vec<_>>>())?;
        let rounds = |flow| peers.iter().map(|peer| peer.pieces[flow as usize].len()).max();
        let rounds = [Flow::Fill, Flow::Add].map(|flow| rounds(flow).unwrap_or(0));
        Ok(Self { peers, _boxes: boxes, rounds, comm, has_left: false })
    }

    /// # Safety
    ///
    /// MPI must be ready. The cells of a shared job must not change until `finish` succeeds, or
    /// `withdraw` returns.
    pub(super) unsafe fn start(&mut self, job: &Job<'_>) -> Result<()> {
        self.comm.begin_step();
        // SAFETY: passed on from the caller.
        unsafe { self.offer(job, 0) }
    }

    /// A neighbour's failure does not stop the exchange with the others.
    ///
    /// # Safety
    ///
    /// `job` must be the one that was started.
    pub(super) unsafe fn finish(&mut self, job: &Job<'_>) -> Result<()> {
        ready()?;
        let mut failure = None;
        for round in 0..self.rounds[job.flow as usize] {
            if round > 0 {
                // SAFETY: as in `start`.
                unsafe { self.offer(job, round) }?;
            }
            for peer in self.peers.iter_mut().filter(|peer| peer.is_in(job, round)) {
                let (link, piece) = (&peer.link, &peer.pieces[job.flow as usize][round]);
                // SAFETY: this round was offered, for this job.
                let arrival = unsafe {
                    match &mut peer.route {
                        Route::Mailbox(mailbox) => mailbox.take(&self.comm, job, link, piece),
                        Route::Messages(messages) => messages.take(&self.comm, job, link, piece),
                    }
                }?;
                if arrival != Arrival::Delivered {
                    failure.get_or_insert_with(|| arrival.error(link.rank, self.comm.rank()));
                    peer.closed = true;
                }
            }
            for peer in &mut self.peers {
                match &mut peer.route {
                    Route::Mailbox(mailbox) => mailbox.settle(&self.comm)?,
                    Route::Messages(_) if peer.closed => {}
                    Route::Messages(messages) => messages.settle()?,
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    unsafe fn offer(&mut self, job: &Job<'_>, round: usize) -> Result<()> {
        // Every receive first, so that no message finds us unprepared.
        for peer in self.peers.iter_mut().filter(|peer| peer.is_in(job, round)) {
            if let Route::Messages(messages) = &mut peer.route {
                // SAFETY: MPI is ready, and the last round is complete.
                unsafe { messages.expect(&self.comm, &peer.link) }?;
            }
        }
        for peer in self.peers.iter_mut().filter(|peer| peer.is_in(job, round)) {
            let (link, piece) = (&peer.link, &peer.pieces[job.flow as usize][round]);
            // SAFETY: as above, and the buffers have room for any piece of their link.
            unsafe {
                match &mut peer.route {
                    Route::Mailbox(mailbox) => mailbox.offer(job, link, piece),
                    Route::Messages(messages) => messages.offer(&self.comm, job, link, piece),
                }
            }?;
        }
        Ok(())
    }

    /// Makes each neighbour's next wait for this rank end in an error. It waits for nobody.
    pub(super) fn leave(&mut self) {
        if !std::mem::replace(&mut self.has_left, true) {
            self.comm.excuse();
        }
        for peer in &mut self.peers {
            match &mut peer.route {
                Route::Mailbox(mailbox) => mailbox.leave(),
                // `part` tries again.
                Route::Messages(messages) => drop(messages.leave(&self.comm, &peer.link)),
            }
            peer.closed = true;
        }
    }

    /// Leaves, and waits until nobody reads our cells. It works without MPI.
    #[cold]
    pub(super) fn withdraw(&mut self) {
        self.leave();
        for peer in &mut self.peers {
            if let Route::Mailbox(mailbox) = &mut peer.route {
                mailbox.withdraw();
            }
        }
    }

    /// Leaves, and tells whether all messages have arrived, in both directions. It does not wait.
    pub(super) fn part(&mut self) -> Result<bool> {
        self.leave();
        self.peers.iter_mut().try_fold(true, |parted, peer| match &mut peer.route {
            Route::Mailbox(_) => Ok(parted),
            Route::Messages(messages) => Ok(messages.part(&self.comm, &peer.link)? && parted),
        })
    }
}

impl Peer {
    fn is_in(&self, job: &Job<'_>, round: usize) -> bool {
        round < self.pieces[job.flow as usize].len() && !self.closed
    }
}

impl Arrival {
    #[cold]
    fn error(self, other: usize, own: mpi::Rank) -> Error {
        let problem = match self {
            Self::OtherCall => "one calls `add_to_owners` and the other does not",
            Self::OtherArray => "they pass shares of different arrays",
            _ => "the other has failed, or has dropped its halo",
        };
        error!(Input, "rank {own} cannot exchange ghosts with rank {other}: {problem}")
    }
}

/// Both ends of a link cut it alike. Positions count from its first cell.
fn pieces(link: &Link, size: usize) -> Vec<Region> {
    let bytes = if link.crossed_axes().count() == 1 { FACE_PIECE_BYTES } else { EDGE_PIECE_BYTES };
    Region::whole(link.ours.owned.shape).pieces(bytes / size.max(1)).collect()
}

/// Smaller [`pieces`], where those are quicker and cost no message.
fn cached_pieces(link: &Link, size: usize) -> Option<Vec<Region>> {
    let face = Region::whole(link.ours.owned.shape);
    let gains = link.crossed_axes().eq([face.axes() - 1]) && face.cells() * size > CACHE_BYTES;
    gains.then(|| face.pieces(CACHED_PIECE_BYTES / size).collect())
}
