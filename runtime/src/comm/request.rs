//! Non-blocking operations, and the buffers that they borrow.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use mpi::datatype::Equivalence;
use mpi::raw::AsRaw;
use mpi::{Rank, ffi};

use super::idle;
use super::runtime::{AnyThread, call, ready};
use crate::error::Result;

/// An operation that uses memory which is borrowed for `'a`.
///
/// Dropping it waits for the operation, after cancelling it if it is a receive. So it must not be
/// leaked, unless its buffers are too.
pub(crate) struct Request<'a> {
    /// A live request, until the operation is complete.
    raw: Option<AnyThread<ffi::MPI_Request>>,
    status: Status,
    is_receive: bool,
    buffers: PhantomData<&'a mut [u8]>,
}

/// Where a message came from, and its length. It says nothing of other operations.
#[derive(Clone, Copy)]
pub(crate) struct Status(ffi::MPI_Status);

impl Request<'_> {
    /// Takes over the request that `start` puts in the given place.
    ///
    /// # Safety
    ///
    /// If `start` succeeds, it must have begun an operation whose buffers are borrowed for `'a`.
    #[inline]
    pub(crate) unsafe fn start(
        start: impl FnOnce(*mut ffi::MPI_Request) -> Result<()>,
    ) -> Result<Self> {
        ready()?;
        let mut raw = MaybeUninit::uninit();
        start(raw.as_mut_ptr())?;
        // SAFETY: an MPI call that succeeds has written its request.
        let raw = Some(AnyThread(unsafe { raw.assume_init() }));
        Ok(Self { raw, status: Status::empty(), is_receive: false, buffers: PhantomData })
    }

    /// Has the operation cancelled if this is dropped before it is complete.
    #[inline]
    pub(crate) fn of_receive(mut self) -> Self {
        self.is_receive = true;
        self
    }

    /// Whether no call has found the operation complete.
    pub(crate) fn is_active(&self) -> bool {
        self.raw.is_some()
    }

    /// The status, once the operation is complete.
    #[inline]
    pub(crate) fn test(&mut self) -> Result<Option<Status>> {
        if let Some(AnyThread(raw)) = &mut self.raw {
            ready()?;
            let mut is_complete = 0;
            // SAFETY: the request is live, and both results have a place.
            let tested = unsafe { call!(MPI_Test(raw, &mut is_complete, &mut self.status.0)) };
            // MPI also frees the request of an operation that has failed.
            self.raw.take_if(|_| is_complete != 0 || tested.is_err());
            tested?;
        }
        Ok(self.raw.is_none().then_some(self.status))
    }

    #[inline]
    pub(crate) fn wait(&mut self) -> Result<Status> {
        if let Some(AnyThread(mut raw)) = self.raw.take() {
            ready()?;
            // SAFETY: the request is live, and the status has a place.
            unsafe { call!(MPI_Wait(&mut raw, &mut self.status.0)) }?;
        }
        Ok(self.status)
    }

    /// Waits for all, in time that is linear in their number, and gives the first error.
    pub(crate) fn wait_all(requests: &mut [Self]) -> Result<()> {
        let mut outcome = Ok(());
        for request in requests {
            outcome = outcome.and(request.wait().map(drop));
        }
        outcome
    }

    /// Ends a receive. Gives the status of its message, if it had already matched one.
    pub(crate) fn cancel(&mut self) -> Result<Option<Status>> {
        assert!(self.is_receive);
        ready()?;
        let mut is_cancelled = 0;
        // SAFETY: the request is that of a live receive, and the status is then that of its end.
        unsafe {
            if let Some(AnyThread(raw)) = &mut self.raw {
                call!(MPI_Cancel(raw))?;
            }
            call!(MPI_Test_cancelled(&self.wait()?.0, &mut is_cancelled))?;
        }
        Ok((is_cancelled == 0).then_some(self.status))
    }
}

impl Drop for Request<'_> {
    #[inline]
    fn drop(&mut self) {
        match (&self.raw, self.is_receive) {
            (None, _) => {}
            (Some(_), true) => drop(self.cancel()),
            (Some(_), false) => drop(self.wait()),
        }
    }
}

impl Status {
    #[inline]
    pub(super) fn empty() -> Self {
        // SAFETY: every MPI's status is a struct of integers.
        Self(unsafe { std::mem::zeroed() })
    }

    #[inline]
    pub(super) fn as_mut_ptr(&mut self) -> *mut ffi::MPI_Status {
        &mut self.0
    }

    #[inline]
    pub(crate) fn source(&self) -> Rank {
        self.0.MPI_SOURCE
    }

    #[inline]
    pub(crate) fn tag(&self) -> i32 {
        self.0.MPI_TAG
    }

    /// The length of a message that was sent as bytes.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        mpi::point_to_point::Status::from_raw(self.0).count(u8::equivalent_datatype()) as usize
    }
}

/// An `MPI_Iallreduce` that finds the least of each number, and owns its buffers.
///
/// It cannot be cancelled, so dropping it before it is complete leaks it.
pub(super) struct Minimum {
    request: Option<Request<'static>>,
    outcome: Result<()>,
    /// This rank's numbers, and then the results.
    numbers: Vec<i64>,
}

impl Minimum {
    pub(super) fn start(comm: &impl AsRaw<Raw = ffi::MPI_Comm>, numbers: &[i64]) -> Result<Self> {
        let comm = comm.as_raw();
        let (len, mut numbers) = (numbers.len(), numbers.repeat(2));
        let mine = numbers.as_mut_ptr();
        // SAFETY: each half of the vector has `len` numbers, and its heap memory is neither touched
        // nor freed until the request is complete.
        let request = unsafe {
            let (all, integer, min) = (mine.add(len).cast(), ffi::RSMPI_INT64_T, ffi::RSMPI_MIN);
            Request::start(|raw| {
                call!(MPI_Iallreduce(mine.cast(), all, len as i32, integer, min, comm, raw))
            })
        }?;
        Ok(Self { request: Some(request), outcome: Ok(()), numbers })
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub(super) fn is_complete(&mut self) -> bool {
        if let Some(outcome) = self.request.as_mut().and_then(|request| request.test().transpose())
        {
            (self.request, self.outcome) = (None, outcome.map(drop));
        }
        self.request.is_none()
    }

    pub(super) fn wait(&mut self) -> Result<&[i64]> {
        while idle::run_tasks() && !self.is_complete() {}
        if let Some(mut request) = self.request.take() {
            self.outcome = request.wait().map(drop);
        }
        self.outcome.clone()?;
        Ok(&self.numbers[self.numbers.len() / 2..])
    }
}

impl Drop for Minimum {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            std::mem::forget((request, std::mem::take(&mut self.numbers)));
        }
    }
}
