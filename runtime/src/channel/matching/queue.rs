//! The receives that scopes have posted, and the messages that wait for a receive.
//!
//! MPI has decided which header belongs to which receive. What is left is to ask for the bodies from
//! one sender with one tag in the order of their headers, since their pieces may look alike.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Id;
use super::early::EarlyReceives;
use super::message::{Delivery, Message, receive_header, rows_of};
use super::ports::{Ports, sender_of};
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::transport::{InFlight, Posting};
use crate::error::{Error, Result};
use crate::records::{Destination, RecordsMut};

#[derive(Default)]
pub(super) struct Queue {
    // Declared before `receives`, whose destinations it may write to.
    early: EarlyReceives,
    receives: BTreeMap<Id, Box<Receive>>,
    /// The receives that have no message yet, by what they accept.
    pending: BTreeSet<(Origin, Id)>,
    /// Messages that were probed or refused. Those of each sender are in order.
    held: VecDeque<Message>,
    /// The receives that failed scopes have withdrawn. Their messages are held when they come.
    abandoned: Vec<(Origin, Id)>,
    /// The messages that this rank has sent to itself, and not yet matched.
    pub(super) to_self: VecDeque<Address>,
    /// The pending receive that [`advance`](Self::advance) has last looked at.
    cursor: Option<(Origin, Id)>,
}

struct Receive {
    scope: Id,
    from: Origin,
    // Declared before `destination`, which it may write to.
    stage: Stage,
    /// There is none once the receive has been withdrawn.
    destination: Option<Box<dyn Destination>>,
}

enum Stage {
    /// It waits for this header.
    Pending(InFlight),
    Matched(Envelope, Delivery<'static>),
    /// It has ended without a message: with an error, unless it was withdrawn.
    Ended(Option<Error>),
}

/// What a receive that has succeeded gives.
pub(crate) type Received = (Box<dyn Destination>, Envelope);

impl Queue {
    /// Whether [`advance`](Self::advance) has nothing to do.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.pending.is_empty() && self.abandoned.is_empty()
    }

    /// Whether no message is on its way from this rank to itself, and none waits for a receive.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.to_self.is_empty() && self.held.is_empty() && self.is_idle()
    }

    #[inline]
    pub(super) fn first_held(&self, from: Origin) -> Option<usize> {
        self.held.iter().position(|message| from.accepts(message.envelope))
    }

    /// The next message for `from`, if one that it accepts is held.
    #[inline]
    pub(super) fn take_held(&mut self, ports: &Ports, from: Origin) -> Result<Option<Message>> {
        let Some(first) = self.first_held(from) else { return Ok(None) };
        // MPI may still have an older one with another tag.
        let same_rank = Origin::any_tag(self.held[first].envelope.rank);
        if from.tag.is_none()
            && let Some(sender) = ports.probe_header(same_rank)?
        {
            self.hold_arrived(ports, sender)?;
        }
        Ok(self.first_held(from).and_then(|first| self.held.remove(first)))
    }

    pub(super) fn hold(&mut self, message: Message) {
        let is_later = |held: &Message| {
            held.envelope.rank == message.envelope.rank && held.number > message.number
        };
        let place = self.held.iter().position(is_later).unwrap_or(self.held.len());
        self.held.insert(place, message);
    }

    /// Holds the next message of `sender`, whose header MPI has.
    fn hold_arrived(&mut self, ports: &Ports, sender: Address) -> Result<()> {
        while !self.match_earlier_receives(ports, sender)? {}
        let message = self.open(ports, sender, receive_header(ports, sender.into())?, None)?;
        self.hold(message);
        Ok(())
    }

    /// Takes note of a header that has come, for the posted receive `owner` or for a blocking call.
    #[inline]
    pub(super) fn open(
        &mut self,
        ports: &Ports,
        sender: Address,
        header: InFlight,
        owner: Option<Id>,
    ) -> Result<Message> {
        // The message stands for the withdrawn receive with the fewest wildcards, if it has not
        // gone to one that was posted before that.
        let accepting = self.abandoned.iter().enumerate().filter(|(_, (from, id))| {
            from.accepts(sender) && owner.is_none_or(|owner| owner > *id)
        });
        if let Some((index, _)) = accepting.max_by_key(|(_, (from, _))| from) {
            self.abandoned.swap_remove(index);
        }
        if let Some(index) = self.to_self.iter().position(|&own| own == sender) {
            self.to_self.remove(index);
        }
        if let Some(slots) = &ports.link.slots {
            slots.count_received(sender.rank);
        }
        Message::new(ports, sender, header, &mut self.early, owner)
    }

    pub(super) fn post(
        &mut self,
        ports: &Ports,
        scope: Id,
        id: Id,
        from: Origin,
        destination: Box<dyn Destination>,
    ) -> Result<()> {
        let (stage, destination) = (Stage::Ended(None), Some(destination));
        let mut receive = Box::new(Receive { scope, from, stage, destination });
        if let Some(message) = self.take_held(ports, from)? {
            if let Some(refused) = receive.accept(ports, message)? {
                self.hold(refused);
            }
        } else {
            receive.stage = Stage::Pending(receive_header(ports, from)?);
            if let Some(target) = receive.early_target(ports)? {
                self.early.post(ports, id, from, target)?;
            }
            self.pending.insert((from, id));
        }
        self.receives.insert(id, receive);
        Ok(())
    }

    /// Gives their messages to the pending receives that accept `sender`, and tells whether that is
    /// done. A header from `sender` has got past them, so they have theirs. Serving them first keeps
    /// the bodies in the order in which they were sent.
    #[inline]
    pub(super) fn match_earlier_receives(
        &mut self,
        ports: &Ports,
        sender: Address,
    ) -> Result<bool> {
        while let Some(id) = self.first_pending(sender) {
            if !self.try_match(ports, id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives the receive `id` its message if that has come, and tells whether it is pending no more.
    fn try_match(&mut self, ports: &Ports, id: Id) -> Result<bool> {
        let is_matched = self.match_in_order(ports, id)?;
        if !self.early.cancelled.is_empty() {
            self.post_early_again(ports)?;
        }
        Ok(is_matched)
    }

    /// Serves the earlier receives that accept the same sender first, and then the receive `id`.
    fn match_in_order(&mut self, ports: &Ports, id: Id) -> Result<bool> {
        let mut next = id;
        while let Stage::Pending(header) = &mut self.receive(next).stage {
            let Some(sender) = header.request.test()?.map(sender_of) else { return Ok(false) };
            let first = (self.pending.len() > 1).then(|| self.first_pending(sender)).flatten();
            if let Some(first) = first.filter(|&first| first < next) {
                next = first;
            } else if self.is_body_in_doubt(ports, next, sender)? {
                return Ok(false);
            } else {
                self.give_message(ports, next, sender)?;
                next = id;
            }
        }
        Ok(true)
    }

    /// Whether the receive `id` has its header, but cannot tell yet whose body it is getting.
    #[inline]
    fn is_body_in_doubt(&mut self, ports: &Ports, id: Id, sender: Address) -> Result<bool> {
        if !self.early.has(id) {
            return Ok(false);
        }
        let Stage::Pending(header) = &self.receives[&id].stage else { return Ok(false) };
        let pieces = ports.pieces(rows_of(header), sender.tag);
        Ok(self.early.are_right(id, sender.rank, &pieces)?.is_none())
    }

    /// Opens the header that the receive `id` has. The message is held if there is no room for it.
    fn give_message(&mut self, ports: &Ports, id: Id, sender: Address) -> Result<()> {
        let receive = self.receive(id);
        let (from, stage) =
            (receive.from, std::mem::replace(&mut receive.stage, Stage::Ended(None)));
        let Stage::Pending(header) = stage else { unreachable!("the receive is pending") };
        self.pending.remove(&(from, id));
        let message = self.open(ports, sender, header, Some(id))?;
        if let Some(refused) = self.receive(id).accept(ports, message)? {
            self.hold(refused);
        }
        Ok(())
    }

    /// Replaces the early receives that were cancelled. Requests whose headers have come are served
    /// first, or each of them could cancel all the others again.
    #[cold]
    fn post_early_again(&mut self, ports: &Ports) -> Result<()> {
        let mut unmatched = BTreeSet::new();
        while let Some(id) = self.early.cancelled.pop_first() {
            if !self.match_in_order(ports, id)? {
                unmatched.insert(id);
            }
        }
        for id in unmatched {
            let receive = self.receives.get_mut(&id).expect("a live receive");
            if let Some(target) = receive.early_target(ports)? {
                self.early.post(ports, id, receive.from, target)?;
            }
        }
        Ok(())
    }

    /// Ends those of some receives that have not been given a message. If MPI has matched one, that
    /// will be held.
    pub(super) fn withdraw(&mut self, ports: &Ports, ids: &[Id]) -> Result<()> {
        for &id in ids {
            self.early.withdraw(ports, id)?;
            let receive = self.receive(id);
            let Stage::Pending(header) = &mut receive.stage else { continue };
            let from = receive.from;
            receive.destination = None;
            if ports.headers.cancel(header)?.is_none() {
                receive.stage = Stage::Ended(None);
                self.pending.remove(&(from, id));
                self.abandoned.push((from, id));
            }
        }
        self.post_early_again(ports)
    }

    /// Advances one receive, and tells whether it is complete.
    pub(super) fn is_complete(&mut self, ports: &Ports, id: Id) -> Result<bool> {
        if !self.try_match(ports, id)? {
            return Ok(false);
        }
        match &mut self.receive(id).stage {
            Stage::Matched(_, delivery) => delivery.advance(ports),
            _ => Ok(true),
        }
    }

    /// What the receive waits for, if no header has come for it.
    pub(super) fn awaited(&self, id: Id) -> Option<Origin> {
        let receive = &self.receives[&id];
        let is_waiting =
            matches!(&receive.stage, Stage::Pending(header) if header.request.is_active());
        is_waiting.then_some(receive.from)
    }

    /// Forgets a receive. It gives nothing unless it has had a message.
    pub(super) fn remove(&mut self, id: Id) -> Result<Option<Received>> {
        self.early.forget(id);
        let Receive { from, stage, destination, .. } =
            *self.receives.remove(&id).expect("a live receive");
        match stage {
            Stage::Matched(envelope, delivery) => {
                delivery.finish()?;
                Ok(destination.map(|filled| (filled, envelope)))
            }
            Stage::Ended(Some(error)) => Err(error),
            _ => {
                self.pending.remove(&(from, id));
                Ok(None)
            }
        }
    }

    /// The first receive of `scope` that was posted after `last`.
    pub(super) fn next_of_scope(&self, scope: Id, last: Id) -> Option<Id> {
        let mut later = self.receives.range(last + 1..);
        later.find(|(_, receive)| receive.scope == scope).map(|(&id, _)| id)
    }

    /// Looks at the next pending receive in turn, so that its sender need not wait for a call on it,
    /// and likewise for a message that a failed scope has left.
    ///
    /// A `blocking` receive may still have to ask for a body. A later one from the same sender must
    /// not be asked for before it.
    pub(super) fn advance(&mut self, ports: &Ports, blocking: Option<Origin>) -> Result<()> {
        let after =
            self.cursor.and_then(|last| self.pending.range(last..).find(|&&next| next > last));
        self.cursor = after.or(self.pending.first()).copied();
        if let Some((_, id)) = self.cursor {
            self.try_match(ports, id)?;
        }

        let Some(&(from, _)) = self.abandoned.first() else { return Ok(()) };
        self.abandoned.rotate_left(1);
        let is_free = |&sender: &Address| blocking.is_none_or(|from| !from.accepts(sender));
        let Some(sender) = ports.probe_header(from)?.filter(is_free) else { return Ok(()) };
        self.hold_arrived(ports, sender)?;
        let mut same = self.held.iter_mut().filter(|held| Address::from(held.envelope) == sender);
        same.try_for_each(|held| held.buffer(ports))
    }

    pub(super) fn cancel_held(&mut self, ports: &Ports) -> Result<()> {
        self.held.drain(..).try_for_each(|message| message.cancel(ports))
    }

    /// The first pending receive that accepts `sender`.
    #[inline]
    fn first_pending(&self, Address { rank, tag }: Address) -> Option<Id> {
        self.pending.first()?;
        let origins =
            [(rank, tag).into(), Origin::any_rank(tag), Origin::any_tag(rank), Origin::ANY];
        let first = |from| self.pending.range((from, 0)..=(from, Id::MAX)).next();
        origins.into_iter().filter_map(first).map(|&(_, id)| id).min()
    }

    fn receive(&mut self, id: Id) -> &mut Receive {
        self.receives.get_mut(&id).expect("a live receive")
    }
}

impl Receive {
    /// The place for a body that can be asked for before its header has come.
    #[inline]
    fn early_target(&mut self, ports: &Ports) -> Result<Option<RecordsMut<'static>>> {
        let is_early = matches!(self.stage, Stage::Pending(_)) && !ports.link.wire.is_stream();
        match self.destination.as_ref().and_then(|destination| destination.fixed_len()) {
            Some(len) if is_early && ports.is_long(len) => self.reserve(len),
            _ => Ok(None),
        }
    }

    /// Starts to receive the records, or gives the message back if there is no room for them.
    fn accept(&mut self, ports: &Ports, mut message: Message) -> Result<Option<Message>> {
        let envelope = message.envelope;
        match self.reserve(envelope.len) {
            Ok(Some(target)) => {
                let deliver = || message.deliver(ports, Some(target), Posting::AllAtOnce);
                self.stage = Stage::Matched(envelope, ports.link.abort_on_panic(deliver)?);
                Ok(None)
            }
            refused => {
                self.stage = Stage::Ended(refused.err().map(|cause| message.refusal(cause)));
                message.buffer(ports)?;
                Ok(Some(message))
            }
        }
    }

    fn reserve(&mut self, len: usize) -> Result<Option<RecordsMut<'static>>> {
        let Some(destination) = &mut self.destination else { return Ok(None) };
        let mut target = destination.reserve(len)?;
        let (element, is_initialized) = (target.element(), target.is_initialized());
        // SAFETY: the records are on the heap or in the scope's slice, and so stay where they are.
        // Either the early receives or `stage` use them, and both end before the destination does.
        Ok(Some(unsafe { RecordsMut::from_raw(target.as_mut_ptr(), len, element, is_initialized) }))
    }
}
