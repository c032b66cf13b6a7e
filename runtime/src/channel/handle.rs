//! Opening a channel.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;
use mpi::traits::Communicator;

use super::buckets::Buckets;
use super::matching::Endpoint;
use super::transport::Link;
use crate::H5MpiType;
use crate::comm::communicator::Comm;
use crate::comm::idle;
use crate::comm::runtime::on_unwind;
use crate::error::{Result, ensure};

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
    pub(super) endpoint: Endpoint,
    pub(super) buckets: RefCell<Buckets>,
    is_in_collective: Cell<bool>,
    record: PhantomData<fn(T) -> T>,
}

// SAFETY: a channel points to the caller's records only while a call borrows it. Between calls it
// has buffers of its own and MPI handles, and each call checks that its thread may use MPI.
unsafe impl<T> Send for Channel<T> {}

impl<T: H5MpiType> Channel<T> {
    /// Opens a channel among the ranks of `comm`. Collective.
    ///
    /// # Errors
    ///
    /// If the ranks' types differ in the names, types or order of their fields, every rank gets an
    /// error that names the first such field.
    #[doc(alias = "MPI_Comm_dup")]
    pub fn new(comm: &impl Communicator) -> Result<Self> {
        Self::over(Comm::duplicate(comm)?)
    }

    pub(crate) fn over(comm: Comm) -> Result<Self> {
        let endpoint = Endpoint::new(Link::new::<T>(comm)?.with_shared_memory()?)?;
        let (buckets, is_in_collective, record) = Default::default();
        Ok(Self { endpoint, buckets, is_in_collective, record })
    }
}

impl<T> Channel<T> {
    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.endpoint.link().comm().rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> Rank {
        self.endpoint.link().comm().size()
    }

    /// Whether records are packed and unpacked on their way, because the type has skipped fields or
    /// a variable size, or the ranks lay it out differently. Otherwise they travel as they are.
    pub fn converts(&self) -> bool {
        !self.endpoint.link().wire.is_verbatim()
    }

    /// Runs a collective call. If the user's code panics in it, the job ends.
    #[inline]
    pub(super) fn collective<R>(&self, call: impl FnOnce(&Link) -> Result<R>) -> Result<R> {
        let (link, is_inside) = (self.endpoint.link(), &self.is_in_collective);
        link.unless_failed(|| {
            ensure!(
                !is_inside.replace(true),
                Input,
                "a collective call cannot start inside another on the same channel"
            );
            let call = || idle::with_task(&self.endpoint, || call(link));
            let result = on_unwind(|| is_inside.set(false), call);
            is_inside.set(false);
            result
        })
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
