//! One rank's end of a channel's point-to-point traffic, and the waits on it.
#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use mpi::Rank;

use super::message::{self, Message, Outgoing};
use super::queue::{Id, Queue, Received};
use crate::channel::address::{Address, Origin};
use crate::channel::transport::{Destination, Link, Port, Posting};
use crate::comm::communicator::departure;
use crate::comm::counter::Peers;
use crate::comm::idle;
use crate::error::{Error, Result, error};
use crate::records::{Records, RecordsMut};

/// After so long a wait, a receive asks whether its sender has ended. If so, it waits as long again
/// for a message that was still on its way.
const LONG_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Endpoint {
    queue: RefCell<Queue>,
    /// The sends of the open scopes that are not known to be complete, each with its scope.
    sends: RefCell<BTreeMap<Id, (Id, Outgoing<'static>)>>,
    /// The last of them that a new send has looked at.
    cursor: Cell<Id>,
    /// The scope of each receive in the queue.
    receives: RefCell<BTreeMap<Id, Id>>,
    next_id: Cell<Id>,
    headers: Port,
    pub(crate) link: Link,
}

impl Endpoint {
    /// Collective.
    pub(crate) fn new(link: Link) -> Result<Self> {
        let headers = Port::new(link.comm().try_clone()?);
        let (queue, sends, cursor, receives, next_id) = Default::default();
        Ok(Self { queue, sends, cursor, receives, next_id, headers, link })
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
        let packer = self.link.wire.packer(records)?;
        if to.rank == self.link.comm().rank() {
            let mut queue = self.queue.borrow_mut();
            if expects.is_none() || !queue.is_empty() {
                posting = Posting::Buffered;
            }
            queue.to_self.push_back(to);
        }
        self.link.ring.iter().for_each(|ring| ring.count_message(to.rank, false));
        Outgoing::start(self.ports(), packer, (to, self.new_id()), expects, posting)
            // The message has been counted, and its header may have left.
            .map_err(|error| self.link.fail(error))
    }

    /// Makes an exchange through shared memory, if the peer makes the same at about this time.
    /// The inner error is that of a value which could not be unpacked, as when a `with` rejects it.
    #[inline]
    pub(crate) fn exchange_at_once(
        &self,
        records: Records,
        peer: Address,
        room: RecordsMut,
    ) -> Result<Option<Result<()>>> {
        let (link, wire) = (&self.link, &self.link.wire);
        let Some(ring) = &link.ring else { return Ok(None) };
        self.check(peer.into())?;
        if peer.rank == link.comm().rank() || !self.queue.borrow().is_empty() {
            return Ok(None);
        }
        let packer = wire.packer(records)?;
        link.abort_on_panic(|| ring.exchange(wire, (peer.rank, peer.tag), packer, room))
    }

    /// Tells whether a send that has been waited for so long is complete.
    #[inline]
    pub(crate) fn is_sent(&self, outgoing: &mut Outgoing, waited: Duration) -> Result<bool> {
        outgoing.advance(self.ports(), waited)
    }

    /// Waits for the next message that `from` accepts, and calls `meanwhile` between tries.
    #[inline]
    pub(crate) fn next_message(
        &self,
        from: Origin,
        mut meanwhile: impl FnMut(Duration) -> Result<()>,
    ) -> Result<Message> {
        self.check(from)?;
        if let Some(message) = self.queue.borrow_mut().take_held(self.ports(), from)? {
            return Ok(message);
        }
        let mut header = message::receive_header(&self.headers, from)?;
        let (mut sender, mut watch) = (None, Watch::default());
        self.wait_until(|waited| {
            sender = message::sender_of(&mut header)?;
            if let Some(sender) = sender
                && self.queue.borrow_mut().match_earlier_receives(&self.link, sender)?
            {
                return Ok(true);
            }
            match watch.deadlock(self, from, waited) {
                Some(error) if self.headers.cancel(&mut header)?.is_none() => Err(error),
                _ => meanwhile(waited).map(|()| false),
            }
        })?;
        let mut queue = self.queue.borrow_mut();
        let message = queue.open(&self.link, sender.expect("the header has come"), header)?;
        // An earlier receive of the wrong length may have put an older message back meanwhile.
        if queue.first_held(from).is_none() {
            return Ok(message);
        }
        queue.hold(message);
        Ok(queue.take_held(self.ports(), from)?.expect("it has just been held"))
    }

    /// Puts back what [`next_message`](Self::next_message) gave. It `is_refused` if the
    /// receive had no room of its length: its body is then copied, so that the sender can go on.
    pub(crate) fn put_back(&self, mut message: Message, is_refused: bool) -> Result<()> {
        if is_refused {
            message.buffer(&self.link)?;
        }
        self.queue.borrow_mut().hold(message);
        Ok(())
    }

    /// [`Link::wait_until`] that also advances this channel's posted receives.
    #[inline]
    pub(crate) fn wait_until(&self, is_done: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
        idle::with_task(self, || self.link.wait_until(is_done))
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
    ) -> Result<Id> {
        self.link.unless_failed(|| {
            // Looking at more old sends than are added keeps a long scope from growing.
            for _ in 0..2 {
                let sends = self.sends.borrow();
                let next = sends.range(self.cursor.get() + 1..).next().or(sends.first_key_value());
                let Some((&next, _)) = next else { break };
                drop(sends);
                self.cursor.set(next);
                self.is_complete(next, Duration::ZERO)?;
            }
            let (outgoing, id) =
                (self.start_send(records, to, None, Posting::AllAtOnce)?, self.new_id());
            self.sends.borrow_mut().insert(id, (scope, outgoing));
            Ok(id)
        })
    }

    pub(crate) fn post_receive(
        &self,
        scope: Id,
        from: Origin,
        destination: Box<dyn Destination>,
    ) -> Result<Id> {
        let id = self.new_id();
        self.link.unless_failed(|| {
            self.check(from)?;
            self.queue.borrow_mut().post(self.ports(), id, from, destination)
        })?;
        self.receives.borrow_mut().insert(id, scope);
        Ok(id)
    }

    /// Advances a request, and tells whether it is complete.
    pub(crate) fn is_complete(&self, id: Id, waited: Duration) -> Result<bool> {
        if self.receives.borrow().contains_key(&id) {
            return self.queue.borrow_mut().is_complete(&self.link, id);
        }
        let mut sends = self.sends.borrow_mut();
        let is_sent =
            sends.get_mut(&id).map_or(Ok(true), |(_, send)| self.is_sent(send, waited))?;
        if is_sent {
            sends.remove(&id);
        }
        Ok(is_sent)
    }

    /// Waits for a request and forgets it. Even after an error, MPI has let go of its records.
    pub(crate) fn wait(&self, id: Id) -> Result<Option<Received>> {
        let is_receive = self.receives.borrow().contains_key(&id);
        let (mut watch, mut deadlock) = (Watch::default(), None);
        let waited = self.link.unless_failed(|| {
            self.wait_until(|waited| {
                let awaited = is_receive.then(|| self.queue.borrow_mut().awaited(id)).flatten();
                if let Some(error) = awaited.and_then(|from| watch.deadlock(self, from, waited)) {
                    deadlock = Some(error);
                    self.queue.borrow_mut().withdraw(self.ports(), id)?;
                }
                self.is_complete(id, waited)
            })
        });
        self.sends.borrow_mut().remove(&id);
        self.receives.borrow_mut().remove(&id);
        let received = if is_receive { self.queue.borrow_mut().remove(id) } else { Ok(None) };
        waited.and(deadlock.map_or(received, Err))
    }

    /// Waits for the requests that a scope still has, and gives the first error. If the scope has
    /// failed, its receives are withdrawn first.
    pub(crate) fn end_scope(&self, scope: Id, has_failed: bool) -> Result<()> {
        let ours = |(&id, &owner): (&Id, &Id)| (owner == scope).then_some(id);
        let mut ids = Vec::from_iter(self.receives.borrow().range(scope..).filter_map(ours));
        let mut withdrawn = ids.iter().filter(|_| has_failed);
        let outcome = self.link.unless_failed(|| {
            withdrawn.try_for_each(|&id| self.queue.borrow_mut().withdraw(self.ports(), id))
        });
        ids.extend(self.sends.borrow().range(scope..).filter_map(|(id, send)| ours((id, &send.0))));
        ids.into_iter().fold(outcome, |outcome, id| outcome.and(self.wait(id).map(drop)))
    }

    #[inline]
    fn check(&self, address: Origin) -> Result<()> {
        self.link.port.reap()?;
        self.headers.reap()?;
        address.rank.map_or(Ok(()), |rank| self.link.comm().check_rank("rank", rank))?;
        address.tag.map_or(Ok(()), |tag| self.link.check_tag(tag))
    }

    #[inline]
    fn ports(&self) -> (&Link, &Port) {
        (&self.link, &self.headers)
    }
}

impl idle::Task for Endpoint {
    fn run(&self) {
        if let Ok(mut queue) = self.queue.try_borrow_mut()
            && !queue.is_idle()
            && let Err(error) = self.link.unless_failed(|| queue.advance(self.ports()))
        {
            self.link.fail(error);
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.link.unless_failed(|| self.queue.borrow_mut().discard_held(&self.link)).is_err() {
            // Some headers may be unaccounted for, and the teardown must not wait for them.
            self.headers.stop_counting();
        }
    }
}

/// Finds out that a receive waits for a message which nobody is left to send.
#[derive(Default)]
struct Watch {
    /// How many of the possible senders are known to have ended.
    ended: Rank,
    /// How long the wait had lasted when the last of them was found.
    since: Duration,
}

impl Watch {
    #[inline]
    fn deadlock(&mut self, endpoint: &Endpoint, from: Origin, waited: Duration) -> Option<Error> {
        let comm = endpoint.link.comm();
        let (rank, size) = (comm.rank(), comm.size());
        let others = from.rank.map_or(size - 1, |sender| (sender != rank).into());
        let other = |index| from.rank.unwrap_or((rank + 1 + index) % size);
        while self.ended < others {
            if waited < LONG_WAIT || !comm.has_ended(other(self.ended)) {
                return None;
            }
            (self.ended, self.since) = (self.ended + 1, waited);
        }
        if endpoint.queue.borrow().to_self.iter().any(|&own| from.accepts(own)) {
            return None;
        }
        match others {
            0 => Some(error!(
                Deadlock,
                "rank {rank} would wait for ever for a message from itself, which it has not sent"
            )),
            _ => (waited > self.since + LONG_WAIT).then(|| departure(other(0))),
        }
    }
}
