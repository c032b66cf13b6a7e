//! The messages and receives of a mailbox, and how the two are matched.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::arrival::Arrival;
use super::transfer::Transfer;
use crate::channel::address::{Envelope, Origin};
use crate::channel::room::Room;
use crate::channel::transport::link::Link;
use crate::channel::transport::tags::{self, LANES, Lane};
use crate::error::{Error, Result, error};

/// Names a send or a receive, within the scope or the blocking call that owns it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ticket {
    pub(super) owner: u64,
    pub(super) serial: u64,
}

impl Ticket {
    /// For fetching a message that no receive wants yet. No call returns before that is done.
    pub(super) const HOLDING: Self = Self { owner: u64::MAX, serial: u64::MAX };
}

/// Shared by a receive that has been started and by whoever will wait for it.
pub(super) struct Receipt<R: ?Sized> {
    pub(super) envelope: Cell<Option<Envelope>>,
    pub(super) room: RefCell<R>,
}

/// A receive that no message has met yet.
pub(super) struct Waiting {
    pub(super) ticket: Ticket,
    pub(super) source: Origin,
    pub(super) receipt: Rc<Receipt<dyn Room>>,
}

/// A send, or a receive that has met its message, whose bytes are still on their way.
pub(super) struct Moving {
    pub(super) ticket: Ticket,
    pub(super) transfer: Transfer,
    pub(super) to_self: bool,
    /// Keeps the room alive for a receive whose request was dropped.
    pub(super) _receipt: Option<Rc<Receipt<dyn Room>>>,
}

/// No message in `arrived` matches a receive in `waiting`. Both are oldest first.
#[derive(Default)]
pub(super) struct Queues {
    pub(super) arrived: VecDeque<Arrival>,
    pub(super) waiting: VecDeque<Waiting>,
    /// The receives that failed scopes gave up. Their messages are held, so that the senders go on.
    pub(super) withdrawn: Vec<Origin>,
    pub(super) moving: Vec<Moving>,
    pub(super) refused: Vec<(Ticket, Error)>,
}

/// A message that a blocking call has taken out of the queue, and its place there.
pub(super) struct Claim {
    pub(super) arrival: Arrival,
    pub(super) place: usize,
}

impl Queues {
    #[inline]
    pub(super) fn are_idle(&self) -> bool {
        self.arrived.is_empty() && self.open_receives() == 0 && self.moving.is_empty()
    }

    /// How many receives a new message could concern.
    #[inline]
    pub(super) fn open_receives(&self) -> usize {
        self.waiting.len() + self.withdrawn.len()
    }

    /// The oldest message from `source`, of those past the first `seen`.
    #[inline]
    pub(super) fn take(&mut self, source: Origin, seen: usize) -> Option<Claim> {
        let is_wanted = |arrival: &Arrival| source.accepts(&arrival.envelope);
        let place = seen + self.arrived.range(seen..).position(is_wanted)?;
        Some(Claim { arrival: self.arrived.remove(place)?, place })
    }

    /// Gives a new message to a started receive, or else keeps it.
    pub(super) fn file(&mut self, link: &Link, arrival: Arrival) -> Result<()> {
        if let Some(arrival) = self.offer(link, arrival)? {
            self.arrived.push_back(arrival.compact(link)?);
        }
        Ok(())
    }

    /// Shows a new message to the started receives, and gives it back if none takes it.
    #[inline]
    pub(super) fn offer(&mut self, link: &Link, mut arrival: Arrival) -> Result<Option<Arrival>> {
        if let Some(place) = self.withdrawn.iter().position(|from| from.accepts(&arrival.envelope))
        {
            self.withdrawn.remove(place);
            self.hold(link, &mut arrival)?;
        }
        while let Some(place) =
            self.waiting.iter().position(|waiting| waiting.source.accepts(&arrival.envelope))
            && let Some(waiting) = self.waiting.remove(place)
        {
            match self.deliver(link, waiting, arrival)? {
                Some(refused) => arrival = refused,
                None => return Ok(None),
            }
        }
        Ok(Some(arrival))
    }

    /// Starts to deliver a message to a receive, or gives it back if the receive has no room for it.
    pub(super) fn deliver(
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

    /// Starts to fetch a message that is not wanted now, so that its sender can go on. Waiting for it
    /// here could keep this rank from a blocking collective call that the sender has gone on to.
    pub(super) fn hold(&mut self, link: &Link, arrival: &mut Arrival) -> Result<()> {
        let ticket = Ticket::HOLDING;
        let moving = |transfer| Moving { ticket, transfer, to_self: false, _receipt: None };
        self.moving.extend(arrival.hold(link)?.map(moving));
        Ok(())
    }

    /// [`hold`](Self::hold) for a message that must not stay with its sender.
    pub(super) fn must_hold(&mut self, link: &Link, arrival: &mut Arrival) -> Result<()> {
        self.hold(link, arrival)?;
        match arrival.is_coming() {
            true => link.remember(Err(error!(Limit, "not enough memory for {}", arrival.envelope))),
            false => Ok(()),
        }
    }

    /// Takes in what this rank has sent to itself: no one else will, while it waits.
    #[cold]
    pub(super) fn hold_own(&mut self, link: &Link) -> Result<()> {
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
    pub(super) fn advance_moving(&mut self, link: &Link) -> Result<()> {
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
    pub(super) fn are_complete(&self, chosen: impl Fn(Ticket) -> bool) -> bool {
        !self.moving.iter().any(|moving| chosen(moving.ticket) || moving.ticket == Ticket::HOLDING)
            && !self.waiting.iter().any(|waiting| chosen(waiting.ticket))
    }

    pub(super) fn free_lane(&self, ticket: Ticket) -> Result<Lane> {
        let is_free = |&lane: &Lane| {
            let mut bodies = self.moving.iter().filter_map(|moving| moving.transfer.body.as_ref());
            bodies.all(|body| body.tag != tags::of_lane(lane))
        };
        let mut lanes =
            (ticket.serial..).take(LANES.into()).map(|number| (number % u64::from(LANES)) as Lane);
        lanes.find(is_free).ok_or_else(|| {
            error!(Limit, "{LANES} long messages are in flight on this channel: wait for some")
        })
    }
}

/// The error of a receive that had no room for a message.
#[cold]
pub(super) fn refusal(error: Error, envelope: Envelope) -> Error {
    error.within(format_args!("{envelope} is left for the next receive"))
}
