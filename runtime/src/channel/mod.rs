//! Typed messages between ranks.
//!
//! Both kinds of call stand on `transport`, and neither uses the other. Only the public methods are
//! compiled for each record type: they turn what goes out into an `Outgoing` and the place for what
//! comes in into a `Room`, and the rest works on those pointers.
//!
//! ```text
//! address         ranks, tags and envelopes
//! room            a slice or vector to be filled
//! transport/
//!   wire            records as they travel: verbatim (as in memory) or packed
//!   block           buffers that stay in the cache
//!   link, tags      bytes through MPI, waiting, and a channel's failure
//!   nearby, pipe    bytes through a node's shared memory: short ones, and pieces of a stream
//!   stream          any number of records, cut into pieces, by either way
//!   butterfly       who is whose partner in each of log2(ranks) rounds
//! pair/
//!   blocking, scope the public calls
//!   mailbox         starts sends and receives, and waits for them
//!   queues          matches messages with receives
//!   head            what a message begins with; its body follows as a stream, unless it is short
//!   arrival         a message whose head has come
//!   transfer        a message whose bytes are still moving
//! collective/
//!   broadcast, shares, redistribute, reduce   the public calls
//!   meeting, parcel how each call begins, and what the ranks pass each other then
//!   routing         the rest of a gather, scatter or all-to-all
//!   folding         the rest of a reduction
//! ```
//!
//! A send posts a head to the receiver's inbox, or through MPI. The receiver's next call on the
//! channel makes it an arrival, and a receive that matches asks for the body. A body that no receive
//! has room for is *held*: copied to a buffer of ours, so that its sender can go on.
//!
//! A collective call begins with a meeting, in which partners swap and join their parcels until each
//! rank has that of all. It tells them whether they agree, and a short call's records ride in it.
//! A longer call then moves its records in streams.
//!
//! Beside this module, `progress` lets any wait serve the thread's channels, `roll_call` ends a wait
//! that never could, and `leftovers` clears up after a channel that is dropped.

mod address;
mod collective;
mod pair;
mod room;
mod transport;

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;
use mpi::traits::Communicator;

pub use address::{Address, Envelope, Origin, Tag};
pub use collective::{Reduction, Shares};
pub use pair::{Request, Scope};

use crate::comm::communicator::Comm;
use crate::comm::progress;
use crate::{H5MpiType, Result};
use collective::Lists;
use pair::Mailbox;
use transport::link::Link;
use transport::wire;

/// Carries records of one type between the ranks of a communicator.
///
/// The ranks agree on the type once, in [`new`](Self::new). After that, records travel as plain
/// bytes, or are converted on the way if the ranks lay them out differently. A channel's messages
/// never meet those of another channel, or of plain MPI calls.
///
/// Every rank makes the collective calls, in the same order. If their arguments are wrong on one
/// rank, or differ where they must not, all ranks get the error and the channel stays usable.
///
/// ```no_run
/// use h5mpi::{Channel, H5MpiType, Operation};
///
/// #[derive(H5MpiType, Clone, Copy)]
/// struct Particle { x: f64, id: u64 }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let channel = Channel::<Particle>::new(&universe.world())?;
///
/// let particles = [Particle { x: 0.75, id: channel.rank() as u64 }];
/// let slabs = f64::from(channel.size());
/// let mine = channel.redistribute(particles, |particle| (particle.x * slabs) as i32)?;
/// let greatest = channel.all_reduce(particles, Operation::Max)?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
pub struct Channel<T> {
    mailbox: Mailbox,
    lists: RefCell<Lists>,
    record: PhantomData<fn(T) -> T>,
}

// SAFETY: between calls a channel holds no request, no shared receipt and no pointer that it will
// follow, and each call checks that its thread may use MPI.
unsafe impl<T> Send for Channel<T> {}

impl<T: H5MpiType> Channel<T> {
    /// Opens a channel among the ranks of `comm`. Collective.
    ///
    /// # Errors
    ///
    /// If the ranks' types differ in the names, types or order of their fields, every rank gets an
    /// error that names the first such field.
    pub fn new(comm: &impl Communicator) -> Result<Self> {
        Self::over(Comm::duplicate(comm)?, true)
    }

    /// A channel for a few calls, which would not repay the making of shared memory. Collective.
    pub(crate) fn brief(comm: &Comm) -> Result<Self> {
        Self::over(comm.try_clone()?, false)
    }

    fn over(comm: Comm, shares_memory: bool) -> Result<Self> {
        const { T::LAYOUT.assert_fixed_size("this call moves each record as one block of bytes") };
        let link = Link::new(comm, T::LAYOUT, wire::pick::<T>, shares_memory)?;
        Ok(Self { mailbox: Mailbox::new(link), lists: RefCell::default(), record: PhantomData })
    }
}

impl<T> Channel<T> {
    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.link().comm.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> Rank {
        self.link().comm.size()
    }

    /// Whether records are packed and unpacked on their way, because the type has skipped fields or
    /// the ranks lay it out differently. Otherwise they travel straight from slice to slice.
    pub fn converts(&self) -> bool {
        !self.link().wire.is_verbatim()
    }

    /// For agreements between the channel's own calls.
    pub(crate) fn comm(&self) -> &Comm {
        &self.link().comm
    }

    /// Runs the user's code as a part of a collective call: if it panics, the job ends.
    pub(crate) fn guarded<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        self.collective(|_| Ok(body()))
    }

    /// Runs a collective call, during which the channel's own messages move too.
    #[inline]
    fn collective<R>(&self, body: impl FnOnce(&Link) -> Result<R>) -> Result<R> {
        let link = self.link();
        let result = progress::serving(&self.mailbox, || link.collective(|| body(link)));
        self.mailbox.finish_holding();
        result
    }

    fn link(&self) -> &Link {
        &self.mailbox.link
    }
}

impl<T: H5MpiType> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("record", &T::LAYOUT.name())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("converts", &self.converts())
            .finish()
    }
}
