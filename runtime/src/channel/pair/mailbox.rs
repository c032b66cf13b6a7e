//! Starting sends and receives between two ranks, and waiting for them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mpi::Rank;

use super::arrival::Arrival;
use super::head::{Head, PIPE};
use super::queues::{Claim, Moving, Queues, Receipt, Ticket, Waiting};
use super::transfer::Transfer;
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::room::Room;
use crate::channel::transport::link::Link;
use crate::channel::transport::stream::Cut;
use crate::channel::transport::tags;
use crate::channel::transport::wire::Outgoing;
use crate::comm::progress::{self, Progress};
use crate::comm::roll_call::Awaited;
use crate::error::{Result, ensure};

/// What is under way between this rank and others. Each send and receive has a ticket to wait for.
pub(crate) struct Mailbox {
    pub(crate) link: Link,
    queues: RefCell<Queues>,
    serial: Cell<u64>,
}

impl Mailbox {
    pub(crate) fn new(link: Link) -> Self {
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
        records: Outgoing,
        to: Address,
        expects: Option<usize>,
    ) -> Result<()> {
        let (link, mut queues) = (&self.link, self.queues.borrow_mut());
        self.check(to.into())?;
        let mut head = Head { len: records.len, tag: to.tag, lane: 0, expects };
        // A send in a scope is left to itself for a while, so it has MPI take all that it can.
        let far_ahead = ticket.owner != ticket.serial;
        if head.inline_bytes(&link.wire).is_none() {
            let is_piped = match expects {
                Some(_) => Cut::best(link, to.rank, records.len, false).is_piped,
                // A rank that only sends has nothing else to do, so its copy costs no time.
                None => !far_ahead && Cut::can_pipe(link, to.rank),
            };
            if is_piped {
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
        if let Some(arrival) = queues.deliver(&self.link, waiting, arrival)? {
            queues.arrived.insert(place, arrival);
        }
        Ok(())
    }

    /// Waits for the first message from `source` that no started receive takes.
    #[inline]
    pub(super) fn claim(&self, source: Origin) -> Result<Claim> {
        let (link, mut seen) = (&self.link, 0);
        self.poll(true, |queues, tries| {
            if let Some(claim) = queues.take(source, seen) {
                return Ok(Some(Ok(claim)));
            }
            let from = source.rank.filter(|_| queues.open_receives() == 0);
            while let Some(arrival) = self.next(queues, from, tries)? {
                match queues.offer(link, arrival)? {
                    Some(arrival) if source.accepts(&arrival.envelope) => {
                        return Ok(Some(Ok(Claim { arrival, place: queues.arrived.len() })));
                    }
                    Some(arrival) => queues.arrived.push_back(arrival.compact(link)?),
                    None => {}
                }
            }
            seen = queues.arrived.len();
            Ok(self.check_could_come(source).err().map(Err))
        })?
    }

    /// For a receive that has found no message. While this rank waits, it sends itself no more.
    #[inline]
    fn check_could_come(&self, source: Origin) -> Result<()> {
        let (rank, size) = (self.link.comm.rank(), self.link.comm.size());
        ensure!(
            source.rank.map_or(size > 1, |from| from != rank) || self.link.own_heads.get() > 0,
            Input,
            "rank {rank} would wait for ever for a message from itself: send it first"
        );
        Ok(())
    }

    /// The common case of [`claim`](Self::claim) and [`accept`](Self::accept), with none of their
    /// bookkeeping: nothing else is under way, and a neighbour's short message comes soon and fits.
    ///
    /// # Safety
    ///
    /// The room must be live, and of the channel's type.
    #[inline]
    pub(super) unsafe fn receive_at_once(
        &self,
        source: Origin,
        is_expected: impl Fn(Head) -> bool,
        room: &mut (impl Room + ?Sized),
    ) -> Option<Envelope> {
        const TRIES: usize = 64;
        let (wire, nearby) = (&self.link.wire, self.link.nearby.as_ref()?);
        let is_near =
            source.rank.map_or(nearby.has_all_ranks, |rank| nearby.neighbour(rank).is_some());
        if !(is_near && self.queues.borrow().are_idle()) {
            return None;
        }
        let (rank, bytes) = (0..TRIES).find_map(|_| {
            nearby.first_head().or_else(|| {
                std::hint::spin_loop();
                None
            })
        })?;
        // SAFETY: the inbox holds a head, with its records after it if they are inline.
        unsafe {
            let head = Head::read(bytes);
            let envelope = Envelope { rank, tag: head.tag, len: head.len };
            head.inline_bytes(wire).filter(|_| source.accepts(&envelope) && is_expected(head))?;
            wire.unpack(bytes.add(head.size()), room.make(head.len).ok()?, head.len);
            nearby.remove_head();
            self.link.count_head_from(rank);
            Some(envelope)
        }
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

    /// Ends a call that may have begun to [`hold`](Self::hold) a message. The link keeps a failure.
    #[inline]
    pub(crate) fn finish_holding(&self) {
        if !self.queues.borrow().are_complete(|_| false) {
            let _ = self.wait_for_some(&|_| false);
        }
    }

    fn wait_for_some(&self, chosen: &dyn Fn(Ticket) -> bool) -> Result<()> {
        let link = &self.link;
        self.poll(false, |queues, tries| {
            while let Some(first) = queues.waiting.iter().find(|waiting| chosen(waiting.ticket))
                && let from = first.source.rank.filter(|_| queues.open_receives() == 1)
                && let Some(arrival) = self.next(queues, from, tries)?
            {
                queues.file(link, arrival)?;
            }
            let Queues { waiting, refused, .. } = queues;
            waiting.retain(|&Waiting { ticket, source, .. }| {
                !chosen(ticket)
                    || self
                        .check_could_come(source)
                        .map_err(|error| refused.push((ticket, error)))
                        .is_ok()
            });
            if !queues.are_complete(chosen) {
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
        let Queues { waiting, withdrawn, .. } = &mut *self.queues.borrow_mut();
        waiting.retain(|waiting| {
            withdrawn.extend((waiting.ticket.owner == owner).then_some(waiting.source));
            waiting.ticket.owner != owner
        });
    }

    #[inline]
    pub(super) fn check(&self, source: Origin) -> Result<()> {
        self.link.ready()?;
        source.tag.map_or(Ok(()), |tag| self.link.check_tag(tag))?;
        source.rank.map_or(Ok(()), |rank| self.link.comm.check_rank("rank", rank))
    }

    /// The next head, if one has come. It waits only if all else on this thread can do without us.
    #[inline]
    fn next(&self, queues: &Queues, from: Option<Rank>, tries: usize) -> Result<Option<Arrival>> {
        /// After so many, the heads of all ranks are taken in, which the roll call counts on.
        const CHOOSY_TRIES: usize = 256;
        let mut bodies = queues.moving.iter().filter_map(|moving| moving.transfer.body.as_ref());
        match tries == 0 && bodies.all(|body| body.is_all_started()) && progress::is_only(self) {
            true => Arrival::next(&self.link, from),
            false => Arrival::try_next(&self.link, from.filter(|_| tries < CHOOSY_TRIES)),
        }
    }

    /// Tries until there is an answer, and tells each try how many came before it. After a failure,
    /// nothing is left in flight.
    #[inline]
    fn poll<R>(
        &self,
        is_claiming: bool,
        mut attempt: impl FnMut(&mut Queues, usize) -> Result<Option<R>>,
    ) -> Result<R> {
        let awaited = || {
            let queues = self.queues.borrow();
            let receiving = is_claiming || queues.open_receives() > 0;
            let only_sends = queues.moving.iter().all(|moving| moving.transfer.is_send());
            match only_sends && progress::is_only(self) {
                true => Awaited::Messages { receiving, sending: !queues.moving.is_empty() },
                false => Awaited::Other,
            }
        };
        let mut tries = 0..;
        let attempt = || {
            self.link.ready()?;
            attempt(&mut self.queues.borrow_mut(), tries.next().unwrap_or(usize::MAX))
        };
        progress::serving(self, || self.link.until(awaited, attempt))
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
            while queues.open_receives() > 0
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
