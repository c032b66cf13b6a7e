//! Blocking calls between two ranks.

use super::head::Head;
use super::mailbox::Mailbox;
use super::queues::{Claim, Ticket, refusal};
use crate::H5MpiType;
use crate::channel::Channel;
use crate::channel::address::{Address, Envelope, Origin};
use crate::channel::room::{GivenSlice, NewVec, Room};
use crate::channel::transport::wire::Outgoing;
use crate::error::{Error, Result, error};

impl<T: H5MpiType> Channel<T> {
    /// Sends records to a `rank` or a `(rank, tag)`, and returns once they may be changed again.
    ///
    /// That can take until the other rank receives them, so two ranks that send to each other use
    /// [`exchange`](Self::exchange) or a [`scope`](Self::scope).
    pub fn send(&self, records: impl AsRef<[T]>, to: impl Into<Address>) -> Result<()> {
        // SAFETY: the records are borrowed, and of the channel's type.
        unsafe { self.mailbox.send(Outgoing::of(records.as_ref()), to.into()) }
    }

    /// Receives the next message from a `rank`, a `(rank, tag)` or a wildcard, however long it is.
    pub fn receive(&self, from: impl Into<Origin>) -> Result<Vec<T>> {
        let mut room = NewVec::new();
        // SAFETY: the room is for the channel's type, and success means that it was filled.
        unsafe {
            self.mailbox.receive(from.into(), &mut room)?;
            Ok(room.finish())
        }
    }

    /// Receives the next message into a slice of exactly its length.
    ///
    /// # Errors
    ///
    /// If the length is wrong, the slice is untouched and the message is left for the next receive.
    pub fn receive_into(&self, from: impl Into<Origin>, incoming: &mut [T]) -> Result<Envelope> {
        // SAFETY: the slice is borrowed, and of the channel's type.
        unsafe { self.mailbox.receive(from.into(), &mut GivenSlice::new(incoming)) }
    }

    /// Waits for a message, and says who sent it and how long it is, without receiving it.
    ///
    /// ```no_run
    /// # fn serve(channel: &h5mpi::Channel<f64>) -> h5mpi::Result<()> {
    /// let envelope = channel.probe(h5mpi::Origin::ANY)?;
    /// let question = channel.receive(envelope)?;
    /// channel.send([question.iter().sum()], envelope)
    /// # }
    /// ```
    pub fn probe(&self, from: impl Into<Origin>) -> Result<Envelope> {
        self.mailbox.probe(from.into())
    }

    /// Sends to `peer` and receives from it at once. The peer, which may be this rank, makes the
    /// same call, or a send and a receive in either order.
    ///
    /// # Errors
    ///
    /// If either rank's `incoming` has the wrong length, both get an error, neither slice is
    /// touched, and both messages are gone. A message from a plain send is left for the next
    /// receive instead.
    pub fn exchange(
        &self,
        outgoing: impl AsRef<[T]>,
        peer: impl Into<Address>,
        incoming: &mut [T],
    ) -> Result<()> {
        let (outgoing, mut incoming) = (Outgoing::of(outgoing.as_ref()), GivenSlice::new(incoming));
        // SAFETY: both slices are borrowed, and of the channel's type.
        unsafe { self.mailbox.exchange(outgoing, peer.into(), &mut incoming) }
    }
}

/// Each of these needs its records and its room to be of the channel's type, and to outlast it.
impl Mailbox {
    unsafe fn send(&self, records: Outgoing, to: Address) -> Result<()> {
        let ticket = self.ticket();
        // SAFETY: the ticket is waited for.
        unsafe { self.start_send(ticket, records, to, None) }?;
        self.wait(|other| other == ticket)
    }

    unsafe fn receive(&self, from: Origin, room: &mut dyn Room) -> Result<Envelope> {
        self.check(from)?;
        // SAFETY: passed on from the caller.
        if let Some(envelope) = unsafe { self.receive_at_once(from, |_| true, room) } {
            return Ok(envelope);
        }
        let ticket = self.ticket();
        let received = self.claim(from).and_then(|claim| {
            let envelope = claim.arrival.envelope;
            // SAFETY: the ticket is waited for.
            unsafe { self.accept_or_leave(ticket, claim, room) }.map(|()| envelope)
        });
        self.wait(|other| other == ticket).and(received)
    }

    fn probe(&self, from: Origin) -> Result<Envelope> {
        self.check(from)?;
        let probed = self.claim(from).and_then(|claim| {
            let envelope = claim.arrival.envelope;
            self.put_back(claim).map(|()| envelope)
        });
        self.finish_holding();
        probed
    }

    unsafe fn exchange(
        &self,
        outgoing: Outgoing,
        peer: Address,
        room: &mut GivenSlice,
    ) -> Result<()> {
        let (ticket, room_len) = (self.ticket(), room.fixed_len());
        // SAFETY: the ticket is waited for.
        unsafe { self.start_send(ticket, outgoing, peer, room_len) }?;
        let is_expected = |head: Head| head.expects.is_none_or(|len| len == outgoing.len);
        // SAFETY: passed on from the caller. It succeeds only if the send is complete.
        if unsafe { self.receive_at_once(peer.into(), is_expected, room) }.is_some() {
            return Ok(());
        }
        let received = self.claim(peer.into()).and_then(|mut claim| {
            let (len, expects) = (claim.arrival.head.len, claim.arrival.head.expects);
            match (expects, room_len) {
                (Some(expects), Some(room_len)) if (len, expects) != (room_len, outgoing.len) => {
                    self.discard(&mut claim)?;
                    Err(self.uneven_exchange(peer, [outgoing.len, room_len], [len, expects]))
                }
                // SAFETY: the ticket is waited for.
                _ => unsafe { self.accept_or_leave(ticket, claim, room) },
            }
        });
        self.wait(|other| other == ticket).and(received)
    }

    #[inline]
    unsafe fn accept_or_leave<R: Room + ?Sized>(
        &self,
        ticket: Ticket,
        mut claim: Claim,
        room: &mut R,
    ) -> Result<()> {
        let envelope = claim.arrival.envelope;
        match room.make(envelope.len) {
            // SAFETY: passed on from the caller.
            Ok(to) => unsafe { self.accept(ticket, claim, to) },
            Err(error) => {
                self.hold(&mut claim)?;
                self.put_back(claim)?;
                Err(refusal(error, envelope))
            }
        }
    }

    /// The same words on both ranks, given what each sends and expects.
    #[cold]
    fn uneven_exchange(&self, peer: Address, ours: [usize; 2], theirs: [usize; 2]) -> Error {
        let mut sides = [(self.link.comm.rank(), ours), (peer.rank, theirs)];
        sides.sort_unstable();
        let [first, second] = sides.map(|(rank, [sends, expects])| {
            format!("rank {rank} sends {sends} records and expects {expects}")
        });
        error!(Input, "the lengths in an exchange do not match: {first}, but {second}")
    }
}
