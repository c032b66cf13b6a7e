//! Transfers that both ends have agreed on, and that so need no header.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use mpi::Rank;

use super::link::Link;
use super::pieces::Pieces;
use super::slot_pool::SlotPool;
use super::transfer::{Posting, Receiving, Sending};
use super::wire::{Packer, Unpacker};
use crate::error::Result;
use crate::records::RecordsMut;

/// So many sends, and so many receives, are under way at a time. Each has a tag of its own.
const AT_A_TIME: usize = 16;
/// The least tag on the link's communicator that these transfers leave unused.
pub(crate) const FIRST_FREE_TAG: i32 = AT_A_TIME as i32;

/// MPI copies so many bytes once, if they need no packing. Through slots they are copied twice,
/// which is slower between cores that share no cache.
const LEAST_SINGLE_COPY_BYTES: usize = 16 << 10;

/// Makes an exchange if the two ranks meet in shared memory. The inner error is that of a value
/// which this rank refused.
#[inline]
pub(crate) fn exchange_at_once(
    link: &Link,
    slots: &SlotPool,
    (peer, tag): (Rank, u16),
    mut packer: Packer,
    target: RecordsMut,
) -> Result<Option<Result<()>>> {
    let Link { wire, port, .. } = link;
    let Some((mut unpacker, [sends, receives])) =
        slots.meet(wire, (peer, tag), &mut packer, target)
    else {
        return Ok(None);
    };
    if wire.is_verbatim() && wire.bytes(packer.rows.min(unpacker.rows)) >= LEAST_SINGLE_COPY_BYTES {
        let [sent, got] =
            [packer.rows, unpacker.rows].map(|rows| Pieces::contiguous(wire, rows, 0));
        let mut sending = Sending::new(packer, peer, sent);
        let mut receiving = Receiving::new(peer, got, unpacker);
        receiving.start(link, port, Posting::Windowed)?;
        link.wait_until(|_| Ok(sending.advance(link, port)? & receiving.advance(link, port)?))?;
        return Ok(Some(receiving.finish()));
    }
    if sends || receives {
        let (send, receive) = ((peer, &mut packer), (peer, &mut unpacker));
        slots.swap(wire, sends.then_some(send), receives.then_some(receive), || ())?;
    }
    Ok(Some(unpacker.finish()))
}

/// Sends and receives records, and calls `meanwhile` between tries until that says it is done.
///
/// Between two ranks, both ends list their transfers in the same order. `are_gathered` says whether
/// the packers pick records by position, and is the same on all ranks. The inner error is that of a
/// value which this rank refused.
pub(crate) fn transfer_all(
    link: &Link,
    sends: Vec<(Rank, Packer)>,
    receives: Vec<(Rank, Unpacker)>,
    are_gathered: bool,
    mut meanwhile: impl FnMut() -> bool,
) -> Result<Result<()>> {
    if let Some(slots) = &link.slots {
        return through_slots(link, slots, sends, receives, meanwhile);
    }
    let (port, rank, size) = (&link.port, link.comm().rank(), link.comm().size());
    let cut = if are_gathered { Pieces::gathered } else { Pieces::contiguous };
    let pieces = |rows, number: usize| cut(&link.wire, rows, (number % AT_A_TIME) as i32);
    // All ranks start their transfers by distance. So the first that is unfinished anywhere has
    // been started at both its ends, and the ranks cannot all be waiting.
    let mut sends =
        by_distance(sends, |to| (to - rank).rem_euclid(size)).map(|(to, number, packer)| {
            let pieces = pieces(packer.rows, number);
            Sending::new(packer, to, pieces)
        });
    let mut receives = by_distance(receives, |from| (rank - from).rem_euclid(size))
        .map(|(from, number, to)| Receiving::new(from, pieces(to.rows, number), to));

    let (mut sending, mut receiving, mut outcome) = (VecDeque::new(), VecDeque::new(), Ok(()));
    link.wait_until(|_| {
        sending.extend(sends.by_ref().take(AT_A_TIME - sending.len()));
        receiving.extend(receives.by_ref().take(AT_A_TIME - receiving.len()));
        let is_idle = sending.is_empty() && receiving.is_empty();
        advance_each(&mut sending, |send| send.advance(link, port))?.for_each(drop);
        let is_done = meanwhile();
        for receive in advance_each(&mut receiving, |receive| receive.advance(link, port))? {
            outcome = std::mem::replace(&mut outcome, Ok(())).and(receive.finish());
        }
        Ok(is_idle && is_done)
    })?;
    Ok(outcome)
}

/// All ranks go through the distances in order, and send a piece before they wait for one.
fn through_slots(
    link: &Link,
    slots: &SlotPool,
    sends: Vec<(Rank, Packer)>,
    receives: Vec<(Rank, Unpacker)>,
    mut meanwhile: impl FnMut() -> bool,
) -> Result<Result<()>> {
    let (wire, rank, size) = (&link.wire, link.comm().rank(), link.comm().size());
    let (ahead, behind) =
        (|to: Rank| (to - rank).rem_euclid(size), |from: Rank| (rank - from).rem_euclid(size));
    let (mut sends, mut receives) =
        (by_distance(sends, ahead).peekable(), by_distance(receives, behind).peekable());
    let mut outcome = Ok(());
    while let Some(distance) = sends
        .peek()
        .map(|send| ahead(send.0))
        .into_iter()
        .chain(receives.peek().map(|receive| behind(receive.0)))
        .min()
    {
        let mut send = sends.next_if(|send| ahead(send.0) == distance);
        let mut receive = receives.next_if(|receive| behind(receive.0) == distance);
        let send = send.as_mut().map(|(to, _, packer)| (*to, packer));
        let coming = receive.as_mut().map(|(from, _, unpacker)| (*from, unpacker));
        slots.swap(wire, send, coming, || _ = meanwhile())?;
        outcome = outcome.and(receive.map_or(Ok(()), |(.., unpacker)| unpacker.finish()));
    }
    while !meanwhile() {}
    Ok(outcome)
}

/// The items in order, each numbered among those of its rank.
fn by_distance<P>(
    mut items: Vec<(Rank, P)>,
    distance: impl Fn(Rank) -> Rank,
) -> impl Iterator<Item = (Rank, usize, P)> {
    items.sort_by_key(|&(rank, _)| distance(rank));
    items.into_iter().scan((-1, 0), |last, (rank, item)| {
        *last = (rank, if last.0 == rank { last.1 + 1 } else { 0 });
        Some((rank, last.1, item))
    })
}

/// Advances all, and takes out those at the front that are complete.
fn advance_each<T>(
    transfers: &mut VecDeque<T>,
    mut advance: impl FnMut(&mut T) -> Result<bool>,
) -> Result<std::collections::vec_deque::Drain<'_, T>> {
    let mut complete = 0;
    for (index, transfer) in transfers.iter_mut().enumerate() {
        complete += usize::from(advance(transfer)? && complete == index);
    }
    Ok(transfers.drain(..complete))
}
