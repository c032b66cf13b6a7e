//! Matching messages with receives, and moving those that are under way.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use mpi::Rank;

use super::address::{Address, Envelope, Origin};
use super::head::{Arrival, Head, Lane, PIPE, Transfer};
use super::link::{Link, tags};
use super::progress::{self, Progress};
use super::room::Room;
use super::stream::Cut;
use super::wire::Records;
use crate::error::{Error, Result, error};

/// Names a send or a receive, within the scope or the blocking call that owns it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ticket {
    pub(super) owner: u64,
    pub(super) serial: u64,
}

/// Shared by a receive that has been started and by whoever will wait for it.
pub(super) struct Receipt<R: ?Sized> {
    pub(super) envelope: Cell<Option<Envelope>>,
    pub(super) room: RefCell<R>,
}

struct Waiting {
    ticket: Ticket,
    source: Origin,
    receipt: Rc<Receipt<dyn Room>>,
}

struct Moving {
    ticket: Ticket,
    transfer: Transfer,
    to_self: bool,
    /// Keeps the room alive for a receive whose request was dropped.
    _receipt: Option<Rc<Receipt<dyn Room>>>,
}

pub(super) struct Mailbox {
    pub(super) link: Link,
    queues: RefCell<Queues>,
    serial: Cell<u64>,
}

/// No message in `arrived` matches a receive in `waiting`. Both are oldest first.
#[derive(Default)]
struct Queues {
    arrived: VecDeque<Arrival>,
    waiting: VecDeque<Waiting>,
    moving: Vec<Moving>,
    refused: Vec<(Ticket, Error)>,
}

/// A message that a blocking call has taken out of the queue, and its place there.
pub(super) struct Claim {
    pub(super) arrival: Arrival,
    place: usize,
}

impl Mailbox {
    pub(super) fn new(link: Link) -> Self {
        Self { link, queues: RefCell::default(), serial: Cell::new(0) }
    }

    /// A ticket that owns itself.
    #[inline]
    pub(super) fn ticket(&self) -> Ticket {
        let serial = self.serial.replace(self.serial.get() + 1);
        Ticket { owner: serial, serial }
    }

    /// # Safety
    ///
    /// The records must last until the ticket has been waited for.
    #[inline]
    pub(super) unsafe fn start_send(
        &self,
        ticket: Ticket,
        records: Records,
        to: Address,
        expects: Option<usize>,
    ) -> Result<()> {
        let (link, mut queues) = (&self.link, self.queues.borrow_mut());
        link.ready()?;
        link.comm.check_rank("rank", to.rank)?;
        let mut head = Head { len: records.len, tag: to.tag, lane: 0, expects };
        // A send in a scope is left to itself for a while, so it has MPI take all that it can.
        let far_ahead = ticket.owner != ticket.serial;
        if head.inline_bytes(&link.wire).is_none() {
            if !far_ahead && Cut::best(link, to.rank, records.len, false).is_piped {
                head.lane = PIPE;
            } else if head.needs_lane(&link.wire) {
                head.lane = queues.free_lane(ticket)?;
            }
        }
        // SAFETY: passed on from the caller.
        if let Some(transfer) = unsafe { Transfer::send(link, records, to, head, far_ahead) }? {
            let to_self = to.rank == link.comm.rank();
            queues.moving.push(Moving { ticket, transfer, to_self, _receipt: None });
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The room must last until the ticket has been waited for.
    pub(super) unsafe fn start_receive(
        &self,
        ticket: Ticket,
        source: Origin,
        receipt: Rc<Receipt<dyn Room>>,
    ) -> Result<()> {
        self.check(source)?;
        let (mut queues, waiting) = (self.queues.borrow_mut(), Waiting { ticket, source, receipt });
        let Some(Claim { arrival, place }) = queues.take(source, 0) else {
            queues.waiting.push_back(waiting);
            return Ok(());
        };
        if let Some(arrival) = queues.meet(&self.link, waiting, arrival)? {
            queues.arrived.insert(place, arrival);
        }
        Ok(())
    }

    /// Waits for the first message from `source` that no started receive takes.
    #[inline]
    pub(super) fn claim(&self, source: Origin) -> Result<Claim> {
        self.check(source)?;
        let (link, mut seen) = (&self.link, 0);
        self.poll(|queues| {
            if let Some(claim) = queues.take(source, seen) {
                return Ok(Some(claim));
            }
            let from = source.rank.filter(|_| queues.waiting.is_empty());
            while let Some(arrival) = self.next(queues, from)? {
                match queues.offer(link, arrival)? {
                    Some(arrival) if source.accepts(&arrival.envelope) => {
                        return Ok(Some(Claim { arrival, place: queues.arrived.len() }));
                    }
                    Some(arrival) => queues.arrived.push_back(arrival.compact(link)?),
                    None => {}
                }
            }
            seen = queues.arrived.len();
            Ok(None)
        })
    }

    /// Starts to put a claimed message at `to`.
    ///
    /// # Safety
    ///
    /// `to` must have room for it until the ticket has been waited for.
    #[inline]
    pub(super) unsafe fn accept(&self, ticket: Ticket, claim: Claim, to: *mut u8) -> Result<()> {
        // SAFETY: passed on from the caller.
        if let Some(transfer) = unsafe { claim.arrival.deliver(&self.link, to) }? {
            let moving = Moving { ticket, transfer, to_self: false, _receipt: None };
            self.queues.borrow_mut().moving.push(moving);
        }
        Ok(())
    }

    /// Lets the sender of a claimed message go on, though the message is not wanted now.
    pub(super) fn hold(&self, claim: &mut Claim) -> Result<()> {
        self.queues.borrow_mut().hold(&self.link, &mut claim.arrival)
    }

    /// [`hold`](Self::hold) for a message that no one will want, and so must not stay with its sender.
    pub(super) fn discard(&self, claim: &mut Claim) -> Result<()> {
        self.queues.borrow_mut().must_hold(&self.link, &mut claim.arrival)
    }

    /// Leaves a message for the next receive, as if it had not been claimed.
    pub(super) fn put_back(&self, Claim { arrival, place }: Claim) -> Result<()> {
        self.queues.borrow_mut().arrived.insert(place, arrival.compact(&self.link)?);
        Ok(())
    }

    /// Waits for the chosen tickets. Whatever the result, MPI has then let go of their records.
    #[inline]
    pub(super) fn wait(&self, chosen: impl Fn(Ticket) -> bool) -> Result<()> {
        let queues = self.queues.borrow();
        if queues.moving.is_empty() && queues.waiting.is_empty() && queues.refused.is_empty() {
            return self.link.ready();
        }
        drop(queues);
        self.wait_for_some(&chosen)
    }

    fn wait_for_some(&self, chosen: &dyn Fn(Ticket) -> bool) -> Result<()> {
        let link = &self.link;
        self.poll(|queues| {
            while let Some(first) = queues.waiting.iter().find(|waiting| chosen(waiting.ticket))
                && let from = first.source.rank.filter(|_| queues.waiting.len() == 1)
                && let Some(arrival) = self.next(queues, from)?
            {
                queues.file(link, arrival)?;
            }
            if queues.moving.iter().any(|moving| chosen(moving.ticket)) {
                queues.advance_moving(link)?;
            }
            if queues.moving.iter().any(|moving| moving.to_self && chosen(moving.ticket)) {
                queues.hold_own(link)?;
            }
            Ok(queues.are_complete(chosen).then_some(()))
        })?;
        let mut queues = self.queues.borrow_mut();
        let refusals = queues.refused.extract_if(.., |(ticket, _)| chosen(*ticket));
        refusals.reduce(|first, _| first).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Whether waiting for the ticket would return at once.
    pub(super) fn is_complete(&self, ticket: Ticket) -> bool {
        progress::advance_all();
        // The probe lets MPI work on whatever else the peer may be waiting for.
        let probed = self.link.ready().and_then(|()| self.link.probe(None, tags::HEAD));
        probed.is_err() || self.queues.borrow().are_complete(|other| other == ticket)
    }

    /// Gives up the owner's receives that no message has met.
    pub(super) fn withdraw(&self, owner: u64) {
        self.queues.borrow_mut().waiting.retain(|waiting| waiting.ticket.owner != owner);
    }

    #[inline]
    fn check(&self, source: Origin) -> Result<()> {
        self.link.ready()?;
        source.rank.map_or(Ok(()), |rank| self.link.comm.check_rank("rank", rank))
    }

    /// The next head, if one has come. It waits only if all else on this thread can do without us.
    #[inline]
    fn next(&self, queues: &Queues, from: Option<Rank>) -> Result<Option<Arrival>> {
        let mut bodies = queues.moving.iter().filter_map(|moving| moving.transfer.body.as_ref());
        match bodies.all(|body| body.is_all_started()) && progress::is_only(self) {
            true => Arrival::next(&self.link, from),
            false => Arrival::try_next(&self.link, from),
        }
    }

    /// Tries until there is an answer. After a failure, nothing is left in flight.
    #[inline]
    fn poll<R>(&self, mut attempt: impl FnMut(&mut Queues) -> Result<Option<R>>) -> Result<R> {
        let attempt = || self.link.ready().and_then(|()| attempt(&mut self.queues.borrow_mut()));
        progress::serving(self, || self.link.until(attempt))
            .inspect_err(|_| drop(self.queues.take()))
    }
}

impl Progress for Mailbox {
    fn advance(&self) {
        let link = &self.link;
        // A mailbox that is busy further up the stack looks after itself.
        let Ok(mut queues) = self.queues.try_borrow_mut() else { return };
        let mut advance = || {
            link.ready()?;
            while !queues.waiting.is_empty()
                && let Some(arrival) = Arrival::try_next(link, None)?
            {
                queues.file(link, arrival)?;
            }
            queues.advance_moving(link)
        };
        // The link remembers a failure.
        let _: Result<()> = advance();
    }
}

impl Queues {
    /// The oldest message from `source`, of those past the first `seen`.
    #[inline]
    fn take(&mut self, source: Origin, seen: usize) -> Option<Claim> {
        let is_wanted = |arrival: &Arrival| source.accepts(&arrival.envelope);
        let place = seen + self.arrived.range(seen..).position(is_wanted)?;
        Some(Claim { arrival: self.arrived.remove(place)?, place })
    }

    /// Gives a new message to a started receive, or else keeps it.
    fn file(&mut self, link: &Link, arrival: Arrival) -> Result<()> {
        if let Some(arrival) = self.offer(link, arrival)? {
            self.arrived.push_back(arrival.compact(link)?);
        }
        Ok(())
    }

    /// Shows a new message to the started receives, and gives it back if none takes it.
    #[inline]
    fn offer(&mut self, link: &Link, mut arrival: Arrival) -> Result<Option<Arrival>> {
        while let Some(place) =
            self.waiting.iter().position(|waiting| waiting.source.accepts(&arrival.envelope))
            && let Some(waiting) = self.waiting.remove(place)
        {
            match self.meet(link, waiting, arrival)? {
                Some(refused) => arrival = refused,
                None => return Ok(None),
            }
        }
        Ok(Some(arrival))
    }

    /// Starts to deliver a message to a receive, or gives it back if the receive has no room for it.
    fn meet(
        &mut self,
        link: &Link,
        waiting: Waiting,
        mut arrival: Arrival,
    ) -> Result<Option<Arrival>> {
        let Waiting { ticket, receipt, .. } = waiting;
        let place = receipt.room.borrow_mut().make(arrival.envelope.len);
        match place {
            Ok(to) => {
                receipt.envelope.set(Some(arrival.envelope));
                // SAFETY: whoever started the receive vouched for its room.
                if let Some(transfer) = unsafe { arrival.deliver(link, to) }? {
                    self.moving.push(Moving {
                        ticket,
                        transfer,
                        to_self: false,
                        _receipt: Some(receipt),
                    });
                }
                Ok(None)
            }
            Err(error) => {
                self.refused.push((ticket, refusal(error, arrival.envelope)));
                self.hold(link, &mut arrival)?;
                Ok(Some(arrival))
            }
        }
    }

    fn hold(&mut self, link: &Link, arrival: &mut Arrival) -> Result<()> {
        arrival.hold(link, || {
            progress::advance_all();
            self.advance_moving(link)
        })
    }

    fn must_hold(&mut self, link: &Link, arrival: &mut Arrival) -> Result<()> {
        self.hold(link, arrival)?;
        match arrival.is_coming() {
            true => link.note(Err(error!(Limit, "not enough memory for {}", arrival.envelope))),
            false => Ok(()),
        }
    }

    /// Takes in what this rank has sent to itself: no one else will, while it waits.
    #[cold]
    fn hold_own(&mut self, link: &Link) -> Result<()> {
        let rank = link.comm.rank();
        while let Some(arrival) = Arrival::try_next(link, Some(rank))? {
            self.file(link, arrival)?;
        }
        let mut arrived = std::mem::take(&mut self.arrived);
        for arrival in arrived.iter_mut().filter(|arrival| arrival.envelope.rank == rank) {
            self.must_hold(link, arrival)?;
        }
        self.arrived = arrived;
        Ok(())
    }

    #[inline]
    fn advance_moving(&mut self, link: &Link) -> Result<()> {
        let mut index = 0;
        while let Some(moving) = self.moving.get_mut(index) {
            if moving.transfer.advance(link)? {
                self.moving.swap_remove(index);
            } else {
                index += 1;
            }
        }
        Ok(())
    }

    #[inline]
    fn are_complete(&self, chosen: impl Fn(Ticket) -> bool) -> bool {
        !self.moving.iter().any(|moving| chosen(moving.ticket))
            && !self.waiting.iter().any(|waiting| chosen(waiting.ticket))
    }

    fn free_lane(&self, ticket: Ticket) -> Result<Lane> {
        let is_free = |&lane: &Lane| {
            let mut bodies = self.moving.iter().filter_map(|moving| moving.transfer.body.as_ref());
            bodies.all(|body| body.tag != tags::LANE + i32::from(lane))
        };
        let mut lanes =
            (ticket.serial..).take(PIPE.into()).map(|number| (number % u64::from(PIPE)) as Lane);
        lanes.find(is_free).ok_or_else(|| {
            error!(Limit, "{PIPE} long messages are in flight on this channel: wait for some")
        })
    }
}

/// The error of a receive that had no room for a message.
#[cold]
pub(super) fn refusal(error: Error, envelope: Envelope) -> Error {
    error.within(format_args!("{envelope} is left for the next receive"))
}
