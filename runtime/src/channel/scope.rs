//! Sends and receives that go on while the caller works.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::address::{Address, Envelope, Origin};
use super::handle::Channel;
use super::matching::{Endpoint, Id, Posted, Received};
use crate::comm::idle;
use crate::comm::runtime::on_unwind;
use crate::records::{NewVec, Records, RecordsMut};
use crate::{H5MpiType, Result};

impl<T: H5MpiType> Channel<T> {
    /// Runs `body`, which may start sends and receives, and then waits for all that it started.
    ///
    /// As with [`std::thread::scope`], the records stay borrowed until the scope ends, so they
    /// cannot be freed or touched in flight, even if a [`Request`] is dropped or forgotten.
    ///
    /// ```no_run
    /// # fn shift(channel: &h5mpi::Channel<f64>, edge: &[f64], ghosts: &mut [f64]) -> h5mpi::Result<()> {
    /// # fn update_the_interior() {}
    /// let (rank, size) = (channel.rank(), channel.size());
    /// channel.scope(|scope| {
    ///     scope.receive_into((rank + size - 1) % size, ghosts)?;
    ///     scope.send(edge, (rank + 1) % size)?;
    ///     update_the_interior();
    ///     Ok(())
    /// })
    /// # }
    /// ```
    ///
    /// As in MPI, a send and a [`receive_into`](Scope::receive_into) that have both been started
    /// complete whatever else their ranks wait for. A long message for a
    /// [`receive`](Scope::receive), whose length MPI cannot know, is fetched only while this thread
    /// waits in a call of h5mpi.
    ///
    /// # Errors
    ///
    /// The error of `body`, whose receives are then withdrawn unless they have met their messages.
    /// Their messages are left for the next receive, and the sends are still waited for.
    /// Otherwise the first error of a request that was not waited for.
    #[doc(alias = "MPI_Waitall")]
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (endpoint, id) = (&self.endpoint, self.endpoint.new_id());
        let scope = Scope { endpoint, id, invariant: PhantomData };
        // A panic says more than any error could.
        let after_panic = || drop(endpoint.end_scope(id, true));
        let result = on_unwind(after_panic, || idle::with_task(endpoint, || body(&scope)));
        let ended = endpoint.end_scope(id, result.is_err());
        result.and_then(|value| ended.map(|()| value))
    }
}

/// Starts sends and receives. See [`Channel::scope`].
pub struct Scope<'scope, 'env: 'scope, T> {
    endpoint: &'env Endpoint,
    id: Id,
    /// Neither lifetime may shrink, or records could be borrowed for less than the whole scope.
    invariant: PhantomData<*mut (&'scope (), &'env (), T)>,
}

/// A send or a receive that has been started. The end of its [`Scope`] waits for it in any case.
pub struct Request<'scope, R> {
    endpoint: &'scope Endpoint,
    posted: Posted,
    /// Called once the request has succeeded.
    finish: Box<dyn FnOnce(Option<Received>) -> R + 'scope>,
}

impl<'scope, T: H5MpiType> Scope<'scope, '_, T> {
    /// Starts a [`Channel::send`].
    #[doc(alias = "MPI_Isend")]
    pub fn send(
        &'scope self,
        records: &'scope [T],
        to: impl Into<Address>,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the records are borrowed for the whole scope, whose end waits for the request.
        let records = unsafe { &*std::ptr::from_ref(records) };
        let posted = self.endpoint.post_send(self.id, Records::of_any(records), to.into())?;
        Ok(Request { endpoint: self.endpoint, posted, finish: Box::new(drop) })
    }

    /// Starts a [`Channel::receive`].
    pub fn receive(
        &'scope self,
        from: impl Into<Origin>,
    ) -> Result<Request<'scope, (Vec<T>, Envelope)>> {
        let vector = Box::new(NewVec::<T>::reusing(Vec::new()));
        let posted = self.endpoint.post_receive(self.id, from.into(), vector)?;
        let finish = |received: Option<Received>| {
            let (mut filled, envelope) = received.expect("the receive has succeeded");
            let vector = filled.as_any().and_then(|filled| filled.downcast_mut::<NewVec<T>>());
            (vector.expect("the vector that was posted").finish(), envelope)
        };
        Ok(Request { endpoint: self.endpoint, posted, finish: Box::new(finish) })
    }

    /// Starts a [`Channel::receive_into`]. Waiting for it gives the slice back before the scope ends.
    #[doc(alias = "MPI_Irecv")]
    pub fn receive_into(
        &'scope self,
        from: impl Into<Origin>,
        incoming: &'scope mut [T],
    ) -> Result<Request<'scope, (&'scope mut [T], Envelope)>> {
        let incoming = std::ptr::from_mut(incoming);
        // SAFETY: the slice is borrowed for the whole scope, whose end waits for the request. The
        // first reference goes to the receive, and the second is made once that has been dropped.
        let borrow = move || unsafe { &mut *incoming };
        let posted = self.endpoint.post_receive(
            self.id,
            from.into(),
            Box::new(RecordsMut::of_any(borrow())),
        )?;
        let finish = move |received: Option<Received>| {
            let (_, envelope) = received.expect("the receive has succeeded");
            (borrow(), envelope)
        };
        Ok(Request { endpoint: self.endpoint, posted, finish: Box::new(finish) })
    }
}

impl<R> Request<'_, R> {
    /// Waits until the request is complete. All others go on meanwhile, so any order will do.
    #[doc(alias = "MPI_Wait")]
    pub fn wait(self) -> Result<R> {
        self.endpoint.wait(self.posted).map(self.finish)
    }

    /// Lets the thread's messages advance, and says whether [`wait`](Self::wait) would return at once.
    #[doc(alias = "MPI_Test")]
    pub fn is_complete(&self) -> bool {
        idle::run_tasks();
        self.endpoint
            .link()
            .unless_failed(|| self.endpoint.is_complete(self.posted, Duration::ZERO))
            != Ok(false)
    }
}

impl<T> fmt::Debug for Scope<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<R> fmt::Debug for Request<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
