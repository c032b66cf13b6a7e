//! The receives that a scope has posted, and the messages that wait for a receive.
//!
//! MPI has decided which header belongs to which receive. What is left is to ask for the bodies from
//! one sender with one tag in the order of their headers, since their tags may be equal.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::message::{self, Delivery, Message};
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::transport::{Destination, InFlight, Link, Pieces, Port, Posting, Receiving};
use crate::error::{Error, Result};
use crate::records::RecordsMut;

/// Numbers the sends and receives of a channel, in the order that they were started.
pub(crate) type Id = usize;

#[derive(Default)]
pub(super) struct Queue {
    receives: BTreeMap<Id, Box<Receive>>,
    /// The receives that have no message yet, by what they accept.
    pending: BTreeSet<(Origin, Id)>,
    /// The receives that have asked for a body early, by its first tag.
    early: BTreeSet<(i32, Id)>,
    /// Messages that were probed or refused. Those of each sender are in order.
    held: VecDeque<Message>,
    /// What the receives of failed scopes were waiting for. Those messages are held when they come.
    abandoned: Vec<Origin>,
    /// The messages that this rank has sent to itself, and not yet matched.
    pub(super) to_self: VecDeque<Address>,
    /// Where the round of [`advance`](Self::advance) has got to.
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
    Posted { header: InFlight<'static>, early: Option<Box<Receiving<'static>>> },
    Matched { envelope: Envelope, delivery: Delivery<'static> },
    Refused(Option<Error>),
}

/// What a receive that has succeeded gives.
pub(crate) type Received = (Box<dyn Destination>, Envelope);

impl Queue {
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
    pub(super) fn take_held(
        &mut self,
        ports: (&Link, &Port),
        from: Origin,
    ) -> Result<Option<Message>> {
        let Some(first) = self.first_held(from) else { return Ok(None) };
        // MPI may still have an older one with another tag.
        if from.tag.is_none()
            && let Some(sender) =
                message::probe_header(ports.1, Origin::any_tag(self.held[first].envelope.rank))?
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
    fn hold_arrived(&mut self, (link, headers): (&Link, &Port), sender: Address) -> Result<()> {
        while !self.match_earlier_receives(link, sender)? {}
        let message = self.open(link, sender, message::receive_header(headers, sender.into())?)?;
        self.hold(message);
        Ok(())
    }

    /// Takes note of a header that has come.
    #[inline]
    pub(super) fn open(
        &mut self,
        link: &Link,
        sender: Address,
        header: InFlight,
    ) -> Result<Message> {
        if let Some(index) = self.abandoned.iter().position(|from| from.accepts(sender)) {
            self.abandoned.swap_remove(index);
        }
        if sender.rank == link.comm().rank() {
            self.to_self
                .iter()
                .position(|&own| own == sender)
                .map(|index| self.to_self.remove(index));
        }
        link.slots.iter().for_each(|slots| slots.count_received(sender.rank));
        Message::new(link, sender, header)
    }

    pub(super) fn post(
        &mut self,
        (link, headers): (&Link, &Port),
        (scope, id): (Id, Id),
        from: Origin,
        destination: Box<dyn Destination>,
    ) -> Result<()> {
        let (stage, destination) = (Stage::Refused(None), Some(destination));
        let mut receive = Box::new(Receive { scope, from, stage, destination });
        match self.take_held((link, headers), from)? {
            Some(message) => {
                receive.accept(link, message)?.into_iter().for_each(|refused| self.hold(refused));
            }
            None => {
                let header = message::receive_header(headers, from)?;
                receive.stage = Stage::Posted { header, early: None };
                self.early.extend(receive.post_early(link)?.map(|tag| (tag, id)));
                self.pending.insert((from, id));
            }
        }
        self.receives.insert(id, receive);
        Ok(())
    }

    /// Gives their messages to the pending receives that accept `sender`, and tells
    /// whether that is done. A header from `sender` has got past them, so they have theirs.
    /// Serving them first keeps the bodies in the order in which they were sent.
    #[inline]
    pub(super) fn match_earlier_receives(&mut self, link: &Link, sender: Address) -> Result<bool> {
        while let Some(id) = self.first_pending(sender) {
            if !self.match_first(link, id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives its message to the pending receive `id`, or to an earlier one that must have its own
    /// first. Tells whether any has come.
    fn match_first(&mut self, link: &Link, mut id: Id) -> Result<bool> {
        loop {
            let Stage::Posted { header, .. } = &mut self.receive(id).stage else {
                return Ok(false);
            };
            let Some(sender) = message::sender_of(header)? else { return Ok(false) };
            let first = (self.pending.len() > 1).then(|| self.first_pending(sender)).flatten();
            match first.filter(|&first| first < id) {
                Some(first) => id = first,
                None => return self.match_one(link, id, sender).map(|()| true),
            }
        }
    }

    fn match_one(&mut self, link: &Link, id: Id, sender: Address) -> Result<()> {
        let receive = self.receive(id);
        let (from, early_pieces) = (receive.from, receive.early_pieces(link));
        let Stage::Posted { header, mut early } =
            std::mem::replace(&mut receive.stage, Stage::Refused(None))
        else {
            unreachable!("the receive is pending")
        };
        self.pending.remove(&(from, id));
        early_pieces.iter().for_each(|pieces| _ = self.early.remove(&(pieces.tags[0], id)));
        let message = self.open(link, sender, header)?;
        if early.is_none() && self.early.is_empty() {
            return self.accept(link, id, message);
        }
        let (envelope, pieces) = (message.envelope, link.pieces(message.rows, sender.tag));

        if let Some(body) = &mut early
            && early_pieces.as_ref() == Some(&pieces)
            && !link.has_misdirected(sender.rank, &pieces)
            && (from.rank.is_some() || body.came_from(link, sender.rank)?)
        {
            self.receive(id).stage = Stage::Matched {
                envelope,
                delivery: Delivery::Started(early.expect("it is there")),
            };
            return Ok(());
        }
        // This body may have gone to a later receive, or be about to.
        early.map(|early| early.cancel(link)).transpose()?;
        let later = self.early.range((pieces.tags[0], id)..=(pieces.tags[0], Id::MAX));
        let mut unused = Vec::new();
        for later in Vec::from_iter(later.map(|&(_, later)| later)) {
            if self.receive(later).from.accepts(sender) && !self.cancel_early(link, later)? {
                unused.push(later);
            }
        }
        self.accept(link, id, message)?;
        unused.into_iter().try_for_each(|id| {
            let tag = self.receive(id).post_early(link)?;
            self.early.extend(tag.map(|tag| (tag, id)));
            Ok(())
        })
    }

    /// Gives a receive its message, which is held if there is no room for it.
    fn accept(&mut self, link: &Link, id: Id, message: Message) -> Result<()> {
        let refused = self.receive(id).accept(link, message)?;
        refused.into_iter().for_each(|refused| self.hold(refused));
        Ok(())
    }

    /// Tells whether the receive had been given some piece.
    fn cancel_early(&mut self, link: &Link, id: Id) -> Result<bool> {
        let pieces = self.receive(id).early_pieces(link);
        pieces.iter().for_each(|pieces| _ = self.early.remove(&(pieces.tags[0], id)));
        let Stage::Posted { early, .. } = &mut self.receive(id).stage else { return Ok(false) };
        early.take().map_or(Ok(false), |early| early.cancel(link))
    }

    /// Ends a receive that has not been given a message. If MPI has matched one, that will be held.
    pub(super) fn withdraw(&mut self, (link, headers): (&Link, &Port), id: Id) -> Result<()> {
        self.cancel_early(link, id)?;
        let receive = self.receive(id);
        let Stage::Posted { header, .. } = &mut receive.stage else { return Ok(()) };
        let from = receive.from;
        receive.destination = None;
        if headers.cancel(header)?.is_none() {
            receive.stage = Stage::Refused(None);
            self.pending.remove(&(from, id));
            self.abandoned.push(from);
        }
        Ok(())
    }

    /// Advances one receive, and tells whether it is complete.
    pub(super) fn is_complete(&mut self, link: &Link, id: Id) -> Result<bool> {
        loop {
            match &mut self.receive(id).stage {
                Stage::Posted { .. } => {}
                Stage::Matched { delivery: Delivery::Started(body), .. } => {
                    return body.advance(link);
                }
                _ => return Ok(true),
            }
            if !self.match_first(link, id)? {
                return Ok(false);
            }
        }
    }

    /// What the receive waits for, if it has no message yet.
    pub(super) fn awaited(&mut self, id: Id) -> Option<Origin> {
        let receive = self.receive(id);
        matches!(receive.stage, Stage::Posted { .. }).then_some(receive.from)
    }

    /// Forgets a receive. It gives nothing unless it has had a message.
    pub(super) fn remove(&mut self, id: Id) -> Result<Option<Received>> {
        let Receive { from, stage, destination, .. } =
            *self.receives.remove(&id).expect("a live receive");
        match stage {
            Stage::Matched { envelope, delivery } => {
                delivery.finish().map(|()| destination.map(|filled| (filled, envelope)))
            }
            Stage::Refused(Some(error)) => Err(error),
            _ => {
                self.pending.remove(&(from, id));
                Ok(None)
            }
        }
    }

    /// The first receive of `scope` that was posted after `last`.
    pub(super) fn next_of_scope(&self, scope: Id, last: Id) -> Option<Id> {
        self.receives
            .range(last + 1..)
            .find(|(_, receive)| receive.scope == scope)
            .map(|(&id, _)| id)
    }

    /// Looks at the next pending receive in turn, so that its sender need not wait for a call on it.
    ///
    /// A `blocking` receive may still have to ask for a body. A later one from the same sender must
    /// not be asked for before it.
    pub(super) fn advance(
        &mut self,
        (link, headers): (&Link, &Port),
        blocking: Option<Origin>,
    ) -> Result<()> {
        let after =
            self.cursor.and_then(|last| self.pending.range(last..).find(|&&next| next > last));
        self.cursor = after.or(self.pending.first()).copied();
        if let Some((_, id)) = self.cursor {
            self.match_first(link, id)?;
        }
        let Some(&from) = self.abandoned.first() else { return Ok(()) };
        self.abandoned.rotate_left(1);
        let is_free = |&sender: &Address| blocking.is_none_or(|from| !from.accepts(sender));
        let Some(sender) = message::probe_header(headers, from)?.filter(is_free) else {
            return Ok(());
        };
        self.hold_arrived((link, headers), sender)?;
        let mut same = self.held.iter_mut().filter(|held| Address::from(held.envelope) == sender);
        same.try_for_each(|held| held.buffer(link))
    }

    /// Cancels the receives of the held messages, whose rest the teardown then discards.
    pub(super) fn discard_held(&mut self, link: &Link) -> Result<()> {
        self.held.drain(..).try_for_each(|message| match message.deliver(link, None) {
            Delivery::Started(body) => body.cancel(link).map(drop),
            Delivery::Done(_) => Ok(()),
        })
    }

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
    /// The pieces that can be asked for before the header has come. Any tag is taken to be tag 0.
    fn early_pieces(&self, link: &Link) -> Option<Pieces> {
        let len = self
            .destination
            .as_ref()?
            .fixed_len()
            .filter(|&len| message::is_long(link, len) && !link.wire.is_stream())?;
        Some(link.pieces(len, self.from.tag.unwrap_or(0))).filter(|pieces| pieces.are_sized())
    }

    /// Gives the first tag of the pieces, if it has asked for any.
    fn post_early(&mut self, link: &Link) -> Result<Option<i32>> {
        let Some(pieces) = self.early_pieces(link) else { return Ok(None) };
        let (tag, target) = (pieces.tags[0], self.reserve(pieces.rows())?);
        let unpacker = target.map(|target| link.wire.unpacker(target, pieces.rows()));
        let mut body = Receiving::new(self.from.rank, pieces, unpacker);
        body.start(link, Posting::AllAtOnce, false)?;
        if let Stage::Posted { early, .. } = &mut self.stage {
            *early = Some(body.into());
        }
        Ok(Some(tag))
    }

    /// Starts to receive the records, or gives the message back if there is no room for them.
    fn accept(&mut self, link: &Link, mut message: Message) -> Result<Option<Message>> {
        let envelope = message.envelope;
        match self.reserve(envelope.len) {
            Ok(Some(target)) => {
                let mut delivery = link.abort_on_panic(|| message.deliver(link, Some(target)));
                if let Delivery::Started(body) = &mut delivery {
                    body.start(link, Posting::AllAtOnce, true)?;
                }
                self.stage = Stage::Matched { envelope, delivery };
                Ok(None)
            }
            refused => {
                self.stage = Stage::Refused(refused.err().map(|cause| message.refusal(cause)));
                message.buffer(link).map(|()| Some(message))
            }
        }
    }

    fn reserve(&mut self, len: usize) -> Result<Option<RecordsMut<'static>>> {
        let target =
            self.destination.as_mut().map(|destination| destination.reserve(len)).transpose()?;
        // SAFETY: the records are on the heap or in the scope's slice, and so stay where they are. They
        // go into `stage`, which holds one such slice at a time and is dropped before the destination.
        Ok(target.map(|mut target| unsafe {
            RecordsMut::from_raw(
                target.as_mut_ptr(),
                len,
                target.element(),
                target.is_initialized(),
            )
        }))
    }
}
