//! A private communicator, which a rank can drop without waiting for the others.
//!
//! A rank that drops one starts a last agreement on it, which says that it has left. If the others
//! drop it too, that agreement matches theirs, and the communicator is freed. If they make a
//! collective call instead, it matches that call's agreement, and they get an error.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use mpi::raw::AsRaw;
use mpi::{Rank, ffi};

use super::request::Minimum;
use super::runtime::{Owned, call, ready};
use super::shared_gather::SharedGather;
use super::signature::Signature;
use crate::error::{Error, Result, ensure, error};
use crate::sync::lock;

/// Every communicator that has not been freed.
static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());
static HAS_REPORTED_DEPARTURE: AtomicBool = AtomicBool::new(false);

/// A communicator of our own, so that our messages never meet the user's. Its errors are returned.
///
/// A public collective call must begin with an agreement, since only those notice a rank that has
/// left.
pub(crate) struct Comm {
    context: Arc<Context>,
    /// The same on all ranks, and different for each duplicate.
    id: Option<i64>,
    /// Collective calls from two threads would interleave differently on each rank.
    not_sync: PhantomData<Cell<()>>,
}

struct Context {
    handle: Owned<ffi::MPI_Comm>,
    rank: Rank,
    size: Rank,
    state: Mutex<State>,
    shared_gather: OnceLock<SharedGather>,
}

enum State {
    Open,
    /// This rank has started its last agreement.
    Leaving(Minimum),
    /// The last agreement is over, and this rank was the first to leave in it.
    Closed(Rank),
}

impl Comm {
    /// Takes over a communicator that MPI has just made. Not collective.
    ///
    /// # Safety
    ///
    /// `raw` must be a live intra-communicator that nothing else frees.
    pub(crate) unsafe fn adopt(raw: ffi::MPI_Comm) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the communicator is live and ours, and both results have a place.
        let handle = unsafe {
            let handle = Owned::new(raw, ffi::MPI_Comm_free);
            call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Comm_rank(raw, &mut rank))?;
            call!(MPI_Comm_size(raw, &mut size))?;
            handle
        };
        let (state, shared_gather) = (Mutex::new(State::Open), OnceLock::new());
        let context = Arc::new(Context { handle, rank, size, state, shared_gather });
        lock(&CONTEXTS).push(Arc::clone(&context));
        Ok(Self { context, id: None, not_sync: PhantomData })
    }

    /// The handle, which is valid while [`ready`] succeeds.
    #[inline]
    pub(crate) fn raw(&self) -> ffi::MPI_Comm {
        self.context.handle.raw()
    }

    pub(super) fn handle(&self) -> &Owned<ffi::MPI_Comm> {
        &self.context.handle
    }

    #[inline]
    pub(crate) fn rank(&self) -> Rank {
        self.context.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> Rank {
        self.context.size
    }

    /// An error unless `rank` is in the communicator. Not collective.
    #[inline]
    pub(crate) fn check_rank(&self, role: &str, rank: Rank) -> Result<()> {
        let size = self.size();
        ensure!(
            (0..size).contains(&rank),
            Input,
            "{role} {rank} is not among the {size} ranks of the communicator"
        );
        Ok(())
    }

    /// Whether both have the same ranks in the same order. Not collective.
    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        self.is_congruent_with(other.handle())
    }

    pub(super) fn is_congruent_with(&self, other: &impl AsRaw<Raw = ffi::MPI_Comm>) -> bool {
        let mut likeness = 0;
        // SAFETY: both communicators are live while MPI runs, and the result has a place.
        ready().is_ok()
            && unsafe {
                call!(MPI_Comm_compare(self.raw(), other.as_raw(), &mut likeness)).is_ok()
                    && [ffi::RSMPI_IDENT, ffi::RSMPI_CONGRUENT].contains(&likeness)
            }
    }

    /// `MPI_Comm_dup`, and nothing else. Collective.
    pub(super) fn plain_duplicate(parent: &impl AsRaw<Raw = ffi::MPI_Comm>) -> Result<Self> {
        ready()?;
        let mut raw = parent.as_raw();
        // SAFETY: the borrow keeps the parent alive, and nothing else frees its duplicate.
        unsafe {
            call!(MPI_Comm_dup(raw, &mut raw))?;
            Self::adopt(raw)
        }
    }

    pub(super) fn with_id(mut self, id: i64) -> Self {
        self.id = Some(id);
        self
    }

    pub(super) fn id(&self) -> i64 {
        self.id.expect("the communicator is a duplicate")
    }

    /// Another reference to the same communicator. The rank leaves when the last one is dropped.
    pub(crate) fn alias(&self) -> Self {
        Self { context: Arc::clone(&self.context), id: self.id, not_sync: PhantomData }
    }

    pub(super) fn start_minimum(&self, numbers: &[i64]) -> Result<Minimum> {
        self.context.start_minimum(numbers)
    }

    /// The shared memory that agreements go through. All ranks have it or none, until one has left.
    #[inline]
    pub(crate) fn shared_gather(&self) -> Option<&SharedGather> {
        self.context.shared_gather.get().filter(|gather| gather.is_open())
    }

    pub(super) fn set_shared_gather(&self, gather: SharedGather) {
        self.context.shared_gather.get_or_init(|| gather);
    }

    /// The least of the ranks' signatures through MPI, unless one of them has left. Collective.
    pub(super) fn reduce_signature(&self, signature: Signature) -> Result<Signature> {
        match *lock(&self.context.state) {
            State::Open if self.size() == 1 => return Ok(signature),
            State::Open => {}
            State::Leaving(_) => return Err(departure(self.rank())),
            State::Closed(rank) => return Err(departure(rank)),
        }
        let least = Signature::from_numbers(self.start_minimum(signature.numbers())?.wait()?);
        let Some(rank) = least.first_departed() else { return Ok(least) };
        *lock(&self.context.state) = State::Closed(rank);
        Err(departure(rank))
    }

    /// Starts this rank's last agreement, unless it has been made. It never waits.
    pub(crate) fn leave(&self) {
        self.context.leave();
    }

    /// Runs `work` with agreements allowed again, and allows none after it. All ranks must have
    /// left, and all must make this call.
    pub(super) fn reopen(&self, work: impl FnOnce()) {
        let old = std::mem::replace(&mut *lock(&self.context.state), State::Open);
        if let State::Leaving(mut last) = old {
            let _ = last.wait();
        }
        work();
        *lock(&self.context.state) = State::Closed(self.rank());
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // The other reference is that of `CONTEXTS`.
        if Arc::strong_count(&self.context) == 2 && ready().is_ok() {
            self.leave();
            free_unused();
        }
    }
}

impl Context {
    fn start_minimum(&self, numbers: &[i64]) -> Result<Minimum> {
        Minimum::start(&self.handle, numbers)
    }

    fn leave(&self) {
        self.shared_gather.get().inspect(|gather| gather.close());
        let mut state = lock(&self.state);
        if let State::Open = *state {
            let last = self.start_minimum(Signature::of_departure(self.rank).numbers());
            *state = last.map_or(State::Closed(self.rank), State::Leaving);
        }
    }

    /// Leaves, and tells whether the last agreement is over.
    fn try_close(&self) -> bool {
        self.leave();
        match &mut *lock(&self.state) {
            State::Leaving(last) => last.is_complete(),
            _ => true,
        }
    }
}

/// Frees the communicators that this rank has dropped, and whose last agreement is over.
pub(super) fn free_unused() {
    let is_unused =
        |context: &mut Arc<Context>| Arc::strong_count(context) == 1 && context.try_close();
    let unused = Vec::from_iter(lock(&CONTEXTS).extract_if(.., is_unused));
    drop(unused);
}

/// Leaves every communicator, and tells whether the other ranks have noticed on all of them.
pub(super) fn try_close_all() -> bool {
    lock(&CONTEXTS).iter().filter(|context| !context.try_close()).count() == 0
}

/// The error of a call that would wait for ever, because `rank` will never take part in it.
#[cold]
pub(crate) fn departure(rank: Rank) -> Error {
    HAS_REPORTED_DEPARTURE.store(true, Relaxed);
    error!(
        Deadlock,
        "this call needs rank {rank}, which has dropped its side or ended, perhaps after an error of its own"
    )
    .with_rank(rank)
}

/// Whether this rank has been given such an error, so that the cause of its failure may lie elsewhere.
pub(super) fn has_reported_departure() -> bool {
    HAS_REPORTED_DEPARTURE.load(Relaxed)
}
