//! Blocking calls between two ranks.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::address::{Address, Envelope, Origin};
use super::handle::Channel;
use super::matching::{Endpoint, Message};
use super::transport::Posting;
use crate::H5MpiType;
use crate::error::{Error, Result, error};
use crate::records::{Destination, Records, RecordsMut, new_vec};

impl<T: H5MpiType> Channel<T> {
    /// Sends records to a `rank` or a `(rank, tag)`, and returns once they may be changed again.
    ///
    /// That can take until the other rank receives them, so two ranks that send to each other use
    /// [`exchange`](Self::exchange) or a [`scope`](Self::scope).
    #[doc(alias = "MPI_Send")]
    pub fn send(&self, records: impl AsRef<[T]>, to: impl Into<Address>) -> Result<()> {
        send(&self.endpoint, Records::of_any(records.as_ref()), to.into())
    }

    /// Receives the next message from a `rank`, a `(rank, tag)` or a wildcard, however long it is.
    #[doc(alias = "MPI_Mrecv")]
    pub fn receive(&self, from: impl Into<Origin>) -> Result<Vec<T>> {
        new_vec(|vector| receive(&self.endpoint, from.into(), vector).map(drop))
    }

    /// Receives the next message into a slice of exactly its length.
    ///
    /// # Errors
    ///
    /// If the length is wrong, the slice is untouched and the message is left for the next receive.
    #[doc(alias = "MPI_Recv")]
    pub fn receive_into(&self, from: impl Into<Origin>, incoming: &mut [T]) -> Result<Envelope> {
        receive(&self.endpoint, from.into(), &mut RecordsMut::of_any(incoming))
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
    #[doc(alias = "MPI_Probe")]
    pub fn probe(&self, from: impl Into<Origin>) -> Result<Envelope> {
        probe(&self.endpoint, from.into())
    }

    /// Sends to `peer` and receives from it at once. The peer, which may be this rank, makes the
    /// same call, or a send and a receive in either order.
    ///
    /// # Errors
    ///
    /// If either rank's `incoming` has the wrong length, both get an error, neither slice is
    /// touched, and both messages are gone. A message from a plain send is left for the next
    /// receive instead.
    #[doc(alias = "MPI_Sendrecv")]
    pub fn exchange(
        &self,
        outgoing: impl AsRef<[T]>,
        peer: impl Into<Address>,
        incoming: &mut [T],
    ) -> Result<()> {
        exchange(
            &self.endpoint,
            Records::of_any(outgoing.as_ref()),
            peer.into(),
            RecordsMut::of_any(incoming),
        )
    }
}

fn send(endpoint: &Endpoint, records: Records, to: Address) -> Result<()> {
    endpoint.link().unless_failed(|| {
        let mut outgoing = endpoint.start_send(records, to, None, Posting::Windowed)?;
        if outgoing.is_complete() {
            return Ok(());
        }
        endpoint.wait_until(|waited| outgoing.advance(&endpoint.ports, waited))
    })
}

fn receive(endpoint: &Endpoint, from: Origin, to: &mut dyn Destination) -> Result<Envelope> {
    endpoint.link().unless_failed(|| {
        endpoint.with_next_message(from, do_nothing, |message, _| {
            let envelope = message.envelope;
            accept(endpoint, message, Some(to), do_nothing).map(|()| envelope)
        })
    })
}

fn probe(endpoint: &Endpoint, from: Origin) -> Result<Envelope> {
    endpoint.link().unless_failed(|| {
        endpoint.with_next_message(from, do_nothing, |message, _| {
            let envelope = message.envelope;
            endpoint.put_back(message, false).map(|()| envelope)
        })
    })
}

fn do_nothing(_waited: Duration) -> Result<()> {
    Ok(())
}

fn exchange(
    endpoint: &Endpoint,
    records: Records,
    peer: Address,
    mut target: RecordsMut,
) -> Result<()> {
    endpoint.link().unless_failed(|| {
        if let Some(outcome) = endpoint.exchange_at_once(records, peer, target.reborrow())? {
            return outcome;
        }
        let ours = [records.len(), target.len()];
        let mut outgoing =
            endpoint.start_send(records, peer, Some(target.len()), Posting::Windowed)?;
        let send = |waited| outgoing.advance(&endpoint.ports, waited).map(drop);
        let received = endpoint.with_next_message(peer.into(), send, |message, send| {
            match (message.envelope.len, message.expects) {
                (len, Some(expects)) if [expects, len] != ours => {
                    accept(endpoint, message, None, send)?;
                    Err(uneven([
                        (endpoint.link().comm().rank(), ours),
                        (peer.rank, [len, expects]),
                    ]))
                }
                _ => accept(endpoint, message, Some(&mut target), send),
            }
        });
        endpoint.wait_until(|waited| outgoing.advance(&endpoint.ports, waited)).and(received)
    })
}

/// Receives the records of a message, or discards them, and calls `meanwhile` between tries.
#[inline]
fn accept(
    endpoint: &Endpoint,
    message: Message,
    to: Option<&mut dyn Destination>,
    mut meanwhile: impl FnMut(Duration) -> Result<()>,
) -> Result<()> {
    let target = match to.map(|to| to.reserve(message.envelope.len)).transpose() {
        Ok(target) => target,
        Err(cause) => {
            let refusal = message.refusal(cause);
            return endpoint.put_back(message, true).and(Err(refusal));
        }
    };
    let mut delivery = message.deliver(&endpoint.ports, target, Posting::Windowed)?;
    endpoint.wait_until(|waited| match delivery.advance(&endpoint.ports)? {
        true => Ok(true),
        false => meanwhile(waited).map(|()| false),
    })?;
    delivery.finish()
}

/// The same words on both ranks, given what each sends and expects.
#[cold]
fn uneven(mut sides: [(mpi::Rank, [usize; 2]); 2]) -> Error {
    sides.sort_unstable();
    let [first, second] = sides.map(|(rank, [sends, expects])| {
        format!("rank {rank} sends {sends} records and expects {expects}")
    });
    error!(Input, "the lengths in an exchange do not match: {first}, but {second}")
}
