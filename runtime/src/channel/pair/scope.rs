//! Sends and receives that go on while the caller works.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::mailbox::Mailbox;
use super::queues::{Receipt, Ticket};
use crate::channel::Channel;
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::room::{GivenSlice, NewVec, Room};
use crate::channel::transport::wire::Outgoing;
use crate::comm::progress;
use crate::comm::runtime::on_unwind;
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
    /// Messages advance while this thread is in a call on any channel, or waits for the others in a
    /// collective call on a `File`. Inside a scope, do not block elsewhere, as in a plain MPI barrier,
    /// on a rank that is waiting for one of them.
    ///
    /// # Errors
    ///
    /// The error of `body`, whose receives are then withdrawn unless they have met their messages.
    /// Their messages are left for the next receive, and the sends are still waited for.
    /// Otherwise the first error of a request that was not waited for.
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (mailbox, owner) = (&self.mailbox, self.mailbox.ticket().owner);
        let scope = Scope { mailbox, owner, invariant: PhantomData };
        let end = |has_failed| {
            if has_failed {
                mailbox.withdraw(owner);
            }
            mailbox.wait(|ticket| ticket.owner == owner)
        };
        // A panic says more than any error could.
        let result = on_unwind(|| drop(end(true)), || progress::serving(mailbox, || body(&scope)));
        let ended = end(result.is_err());
        result.and_then(|value| ended.map(|()| value))
    }
}

/// Starts sends and receives. See [`Channel::scope`].
pub struct Scope<'scope, 'env: 'scope, T> {
    mailbox: &'env Mailbox,
    owner: u64,
    /// Neither lifetime may shrink, or records could be borrowed for less than the whole scope.
    invariant: PhantomData<*mut (&'scope (), &'env (), T)>,
}

/// A send or a receive that has been started. The end of its [`Scope`] waits for it in any case.
pub struct Request<'scope, R> {
    mailbox: &'scope Mailbox,
    ticket: Ticket,
    /// Called once the request has succeeded.
    finish: Box<dyn FnOnce() -> R + 'scope>,
}

impl<'scope, T: H5MpiType> Scope<'scope, '_, T> {
    /// Starts a [`Channel::send`].
    pub fn send(
        &'scope self,
        records: &'scope [T],
        to: impl Into<Address>,
    ) -> Result<Request<'scope, ()>> {
        let (mailbox, ticket) = (self.mailbox, self.ticket());
        // SAFETY: the records are borrowed for the whole scope, whose end waits for the ticket.
        unsafe { mailbox.start_send(ticket, Outgoing::of(records), to.into(), None) }?;
        Ok(Request { mailbox, ticket, finish: Box::new(|| ()) })
    }

    /// Starts a [`Channel::receive`].
    pub fn receive(
        &'scope self,
        from: impl Into<Origin>,
    ) -> Result<Request<'scope, (Vec<T>, Envelope)>> {
        // SAFETY: a receive that has succeeded has filled its room.
        self.start_receive(from.into(), NewVec::new(), |room| unsafe { room.finish() })
    }

    /// Starts a [`Channel::receive_into`]. Waiting for it gives the slice back before the scope ends.
    pub fn receive_into(
        &'scope self,
        from: impl Into<Origin>,
        incoming: &'scope mut [T],
    ) -> Result<Request<'scope, (&'scope mut [T], Envelope)>> {
        // SAFETY: the slice is borrowed for the whole scope, and the receive has finished with it.
        self.start_receive(from.into(), GivenSlice::new(incoming), |room| unsafe {
            room.give_back()
        })
    }

    fn start_receive<R: Room + 'static, Out>(
        &'scope self,
        from: Origin,
        room: R,
        finish: impl FnOnce(&mut R) -> Out + 'scope,
    ) -> Result<Request<'scope, (Out, Envelope)>> {
        let (mailbox, ticket) = (self.mailbox, self.ticket());
        let receipt = Rc::new(Receipt { envelope: Cell::new(None), room: RefCell::new(room) });
        // SAFETY: the room is owned or borrowed for the whole scope, whose end waits for the ticket.
        unsafe { mailbox.start_receive(ticket, from, receipt.clone()) }?;
        let finish = Box::new(move || {
            let envelope = receipt.envelope.get().expect("a receive that succeeded met a message");
            (finish(&mut receipt.room.borrow_mut()), envelope)
        });
        Ok(Request { mailbox, ticket, finish })
    }

    fn ticket(&self) -> Ticket {
        Ticket { owner: self.owner, ..self.mailbox.ticket() }
    }
}

impl<R> Request<'_, R> {
    /// Waits until the request is complete. All others go on meanwhile, so any order will do.
    pub fn wait(self) -> Result<R> {
        let ticket = self.ticket;
        self.mailbox.wait(|other| other == ticket).map(|()| (self.finish)())
    }

    /// Lets the thread's messages advance, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        self.mailbox.is_complete(self.ticket)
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
