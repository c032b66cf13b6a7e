//! A reduction of records of a fixed size, which sends and combines a piece at a time.

use super::combine::{Combine, Operands};
use super::schedule::{Goal, Step, steps};
use crate::Result;
use crate::channel::transport::{FIRST_FREE_TAG as TAG, Link, copy};
use crate::records::{Records, RecordsMut};
use crate::split::pieces;

/// From here on Rabenseifner's algorithm is worth its steps, if there are at least four ranks.
const LEAST_HALVED_BYTES: usize = 32 << 10;

pub(super) fn reduce(
    link: &Link,
    goal: Goal,
    records: Records,
    mut target: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    // Up to 4 MiB: more rounds halve a piece more often, and each part should be worth a message.
    let piece_len = link.wire.fit(512 << 10 << link.comm().size().ilog2().min(3));
    pieces(records.len(), piece_len).try_for_each(|piece| {
        let target = target.as_mut().map(|target| target.slice(piece.clone()));
        reduce_piece(link, goal, records.slice(piece), target, combine)
    })
}

fn reduce_piece(
    link: &Link,
    goal: Goal,
    own: Records,
    mut target: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    let (wire, rank, size, len) = (&link.wire, link.comm().rank(), link.comm().size(), own.len());
    let in_place = target.take_if(|_| wire.is_verbatim());
    let mut buffers = [link.buffer(if in_place.is_some() { 0 } else { len })?, link.buffer(len)?];
    let [partial, spare] = buffers.each_mut().map(|buffer| buffer.uninit(0.., wire.row));
    // SAFETY: a step reads only the rows of these that the packing or an earlier step has written.
    let [mut partial, mut spare] =
        [in_place.unwrap_or(partial), spare].map(|rows| unsafe { rows.assume_init() });

    // Until something has come, the caller's records stand in for the partial result.
    let mut is_only_own = wire.is_verbatim();
    if !is_only_own {
        wire.pack(own.into(), partial.reborrow());
    }
    let halves = size >= 4 && wire.bytes(len) >= LEAST_HALVED_BYTES;
    for step in steps(goal, rank, size, len, halves) {
        let ([sent, got], are_lower) = (step.rows(), step.receives_from_below(rank));
        if is_only_own {
            swap(link, &step, own.slice(sent), partial.slice(got.clone()))?;
            if step.combines {
                let (result, other) = (partial.slice(got.clone()), own.slice(got));
                combine(Operands { result, other, is_other_lower: !are_lower })?;
            }
            is_only_own = step.receive.is_none();
        } else if !step.combines && (sent.end <= got.start || got.end <= sent.start) {
            let (current, target) = partial.disjoint(sent, got);
            swap(link, &step, current, target)?;
        } else {
            swap(link, &step, partial.as_ref().slice(sent), spare.slice(got.clone()))?;
            let (result, other) = (partial.slice(got.clone()), spare.as_ref().slice(got));
            if step.combines {
                combine(Operands { result, other, is_other_lower: are_lower })?;
            } else {
                copy(other, result);
            }
        }
    }
    if let Some(target) = target {
        wire.unpack(partial.as_ref(), target);
    } else if is_only_own && goal.has_result_on(rank) {
        copy(own, partial);
    }
    Ok(())
}

/// Makes the send and the receive of a step.
pub(super) fn swap(link: &Link, step: &Step, sent: Records, target: RecordsMut) -> Result<()> {
    let comm = link.comm();
    let send = step.send.as_ref().map(|&(_, to)| comm.isend(sent, to, TAG)).transpose()?;
    if let Some((_, from)) = step.receive {
        // SAFETY: the request ends here, and the other rank's step sends as many rows of this kind.
        unsafe { comm.irecv(target, None, from, TAG) }?.wait()?;
    }
    if let Some(mut send) = send {
        send.wait()?;
    }
    Ok(())
}
