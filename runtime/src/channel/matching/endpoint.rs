//! One rank's end of a channel's point-to-point traffic, and the waits on it.
#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use super::Id;
use super::deadlock::Watch;
use super::message::{Message, Outgoing, receive_header};
use super::ports::{Ports, sender_of};
use super::queue::{Queue, Received};
use crate::channel::address::{Address, Origin};
use crate::channel::transport::{Link, Posting, exchange_at_once};
use crate::comm::idle;
use crate::error::{Error, Result};
use crate::records::{Destination, Records, RecordsMut};

/// A send or a receive of a scope.
#[derive(Clone, Copy)]
pub(crate) enum Posted {
    Send(Id),
    Receive(Id),
}

pub(crate) struct Endpoint {
    queue: RefCell<Queue>,
    /// The sends of the open scopes that are not known to be complete, each with its scope.
    sends: RefCell<BTreeMap<Id, (Id, Outgoing<'static>)>>,
    /// The last of them that a new send has looked at.
    cursor: Cell<Id>,
    next_id: Cell<Id>,
    /// What the blocking receive that is under way accepts.
    blocking: Cell<Option<Origin>>,
    pub(crate) ports: Ports,
}

impl Endpoint {
    /// Collective.
    pub(crate) fn new(link: Link) -> Result<Self> {
        let (queue, sends, cursor, next_id, blocking) = Default::default();
        Ok(Self { queue, sends, cursor, next_id, blocking, ports: Ports::new(link)? })
    }

    #[inline]
    pub(crate) fn link(&self) -> &Link {
        &self.ports.link
    }

    /// Starts a send. One to this rank is copied, so that it is complete at once, unless it is half
    /// of an exchange that has no other message to receive.
    #[inline]
    pub(crate) fn start_send<'a>(
        &self,
        records: Records<'a>,
        to: Address,
        expects: Option<usize>,
        mut posting: Posting,
    ) -> Result<Outgoing<'a>> {
        self.check(to.into())?;
        let packer = self.link().wire.packer(records)?;
        if to.rank == self.link().comm().rank() {
            let mut queue = self.queue.borrow_mut();
            if expects.is_none() || !queue.is_empty() {
                posting = Posting::Buffered;
            }
            queue.to_self.push_back(to);
        }
        if let Some(slots) = &self.link().slots {
            slots.count_sent(to.rank);
        }
        Outgoing::start(&self.ports, packer, to, self.new_id(), expects, posting)
            // The message has been counted, and its header may have left.
            .map_err(|error| self.link().fail(error))
    }

    /// Makes an exchange without headers, if the peer is on this node and makes the same at about this time.
    /// The inner error is that of a value which could not be unpacked, as when a `with` rejects it.
    #[inline]
    pub(crate) fn exchange_at_once(
        &self,
        records: Records,
        peer: Address,
        target: RecordsMut,
    ) -> Result<Option<Result<()>>> {
        let (link, wire) = (self.link(), &self.link().wire);
        let Some(slots) = &link.slots else { return Ok(None) };
        self.check(peer.into())?;
        if peer.rank == link.comm().rank() || !self.queue.borrow().is_empty() {
            return Ok(None);
        }
        let packer = wire.packer(records)?;
        link.abort_on_panic(|| exchange_at_once(link, slots, (peer.rank, peer.tag), packer, target))
    }

    /// Waits for the next message that `from` accepts, and has `take` receive it or put it back.
    /// Until the message comes, it calls `meanwhile` between tries.
    #[inline]
    pub(crate) fn with_next_message<M: FnMut(Duration) -> Result<()>, R>(
        &self,
        from: Origin,
        mut meanwhile: M,
        take: impl FnOnce(Message, M) -> Result<R>,
    ) -> Result<R> {
        let outer = self.blocking.replace(Some(from));
        let taken = self.next_message(from, &mut meanwhile).and_then(|next| take(next, meanwhile));
        self.blocking.set(outer);
        taken
    }

    #[inline]
    fn next_message(
        &self,
        from: Origin,
        mut meanwhile: impl FnMut(Duration) -> Result<()>,
    ) -> Result<Message> {
        self.check(from)?;
        if let Some(message) = self.queue.borrow_mut().take_held(&self.ports, from)? {
            return Ok(message);
        }
        let mut header = receive_header(&self.ports, from)?;
        let (mut sender, mut watch) = (None, Watch::default());
        self.wait_until(|waited| {
            sender = header.request.test()?.map(sender_of);
            let is_done = match sender {
                Some(sender) => {
                    self.queue.borrow_mut().match_earlier_receives(&self.ports, sender)?
                }
                // A posted receive of the wrong length may have left its message meanwhile.
                None => {
                    self.queue.borrow().first_held(from).is_some()
                        && self.ports.headers.cancel(&mut header)?.is_none()
                }
            };
            if is_done {
                return Ok(true);
            }
            match self.deadlock(&mut watch, from, waited) {
                Some(error) if self.ports.headers.cancel(&mut header)?.is_none() => Err(error),
                _ => meanwhile(waited).map(|()| false),
            }
        })?;
        let mut queue = self.queue.borrow_mut();
        if let Some(sender) = sender {
            let message = queue.open(&self.ports, sender, header, None)?;
            if queue.first_held(from).is_none() {
                return Ok(message);
            }
            queue.hold(message);
        }
        Ok(queue.take_held(&self.ports, from)?.expect("a message is held"))
    }

    /// Puts back what [`with_next_message`](Self::with_next_message) gave. It `is_refused` if the
    /// receive had a slice of another length: its body is then copied, so that the sender can go on.
    pub(crate) fn put_back(&self, mut message: Message, is_refused: bool) -> Result<()> {
        if is_refused {
            message.buffer(&self.ports)?;
        }
        self.queue.borrow_mut().hold(message);
        Ok(())
    }

    /// [`Link::wait_until`] that also advances this channel's posted receives.
    #[inline]
    pub(crate) fn wait_until(&self, is_done: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
        idle::with_task(self, || self.link().wait_until(is_done))
    }

    /// A number for a new scope, request or message.
    pub(crate) fn new_id(&self) -> Id {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub(crate) fn post_send(
        &self,
        scope: Id,
        records: Records<'static>,
        to: Address,
    ) -> Result<Posted> {
        self.link().unless_failed(|| {
            let (outgoing, id) =
                (self.start_send(records, to, None, Posting::AllAtOnce)?, self.new_id());
            if !outgoing.is_complete() {
                self.sends.borrow_mut().insert(id, (scope, outgoing));
                // Looking at more old sends than are added keeps a long scope from growing.
                (0..2).try_for_each(|_| self.advance_next_send())?;
            }
            Ok(Posted::Send(id))
        })
    }

    fn advance_next_send(&self) -> Result<()> {
        let sends = self.sends.borrow();
        let next = sends.range(self.cursor.get() + 1..).next().or(sends.first_key_value());
        let Some((&next, _)) = next else { return Ok(()) };
        drop(sends);
        self.cursor.set(next);
        self.is_complete(Posted::Send(next), Duration::ZERO).map(drop)
    }

    pub(crate) fn post_receive(
        &self,
        scope: Id,
        from: Origin,
        destination: Box<dyn Destination>,
    ) -> Result<Posted> {
        let id = self.new_id();
        self.link().unless_failed(|| {
            self.check(from)?;
            self.queue.borrow_mut().post(&self.ports, scope, id, from, destination)
        })?;
        Ok(Posted::Receive(id))
    }

    /// Advances a request, and tells whether it is complete.
    pub(crate) fn is_complete(&self, posted: Posted, waited: Duration) -> Result<bool> {
        let id = match posted {
            Posted::Receive(id) => return self.queue.borrow_mut().is_complete(&self.ports, id),
            Posted::Send(id) => id,
        };
        let mut sends = self.sends.borrow_mut();
        let is_sent =
            sends.get_mut(&id).map_or(Ok(true), |(_, send)| send.advance(&self.ports, waited))?;
        if is_sent {
            sends.remove(&id);
        }
        Ok(is_sent)
    }

    /// Waits for a request and forgets it. Even after an error, MPI has let go of its records.
    pub(crate) fn wait(&self, posted: Posted) -> Result<Option<Received>> {
        let (mut watch, mut deadlock) = (Watch::default(), None);
        let waited = self.link().unless_failed(|| {
            self.wait_until(|waited| {
                if let Posted::Receive(id) = posted
                    && !waited.is_zero()
                    && let Some(from) = { self.queue.borrow().awaited(id) }
                    && let Some(error) = self.deadlock(&mut watch, from, waited)
                {
                    deadlock = Some(error);
                    self.queue.borrow_mut().withdraw(&self.ports, &[id])?;
                }
                self.is_complete(posted, waited)
            })
        });
        let received = match posted {
            Posted::Receive(id) => self.queue.borrow_mut().remove(id),
            Posted::Send(id) => Ok(self.sends.borrow_mut().remove(&id).and(None)),
        };
        waited.and(deadlock.map_or(received, Err))
    }

    /// Waits for the requests that a scope still has, and gives the first error. If the scope has
    /// failed, its receives are withdrawn first.
    pub(crate) fn end_scope(&self, scope: Id, has_failed: bool) -> Result<()> {
        // A scope's number is less than those of its requests.
        let receives = || ids_after(scope, |last| self.queue.borrow().next_of_scope(scope, last));
        let sends = ids_after(scope, |last| {
            let sends = self.sends.borrow();
            sends.range(last + 1..).find(|(_, send)| send.0 == scope).map(|(&id, _)| id)
        });
        let mut outcome = Ok(());
        if has_failed {
            let ids = Vec::from_iter(receives());
            outcome =
                self.link().unless_failed(|| self.queue.borrow_mut().withdraw(&self.ports, &ids));
        }
        let all = receives().map(Posted::Receive).chain(sends.map(Posted::Send));
        all.fold(outcome, |outcome, posted| outcome.and(self.wait(posted).map(drop)))
    }

    #[inline]
    fn check(&self, address: Origin) -> Result<()> {
        self.ports.reap()?;
        self.ports.check(address)
    }

    #[inline]
    fn deadlock(&self, watch: &mut Watch, from: Origin, waited: Duration) -> Option<Error> {
        if waited.is_zero() {
            return None;
        }
        watch.deadlock(self.link().comm(), &self.queue.borrow(), from, waited)
    }
}

/// Asks for each number only when it is needed, so the requests may change meanwhile.
fn ids_after(mut last: Id, next: impl Fn(Id) -> Option<Id>) -> impl Iterator<Item = Id> {
    std::iter::from_fn(move || next(last).inspect(|&id| last = id))
}

impl idle::Task for Endpoint {
    fn run(&self) {
        if let Ok(mut queue) = self.queue.try_borrow_mut()
            && !queue.is_idle()
            && let Err(error) =
                self.link().unless_failed(|| queue.advance(&self.ports, self.blocking.get()))
        {
            self.link().fail(error);
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.link().unless_failed(|| self.queue.borrow_mut().cancel_held(&self.ports)).is_err() {
            // Some messages may be unaccounted for, and the teardown must not wait for them.
            self.ports.headers.stop_counting();
            self.ports.bodies.stop_counting();
        }
    }
}
