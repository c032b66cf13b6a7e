//! Running the steps of a reduction.
//!
//! Records are combined between messages and never inside MPI, whose operations refuse structs and
//! leave the order open.

use std::ops::Range;

use mpi::Rank;

use super::call::Call;
use super::combine::{
    Combine, Operands, Reduction, apply, combine_fields, combine_packed, combine_records,
};
use super::schedule::{Goal, Step, steps};
use crate::channel::transport::{Destination, FIRST_FREE_TAG, Link, copy, fill_vec, transfer_all};
use crate::records::{Records, RecordsMut};
use crate::split::pieces;
use crate::{H5MpiType, Operation, Result};

const TAG: i32 = FIRST_FREE_TAG;
/// Longer slices are worth twice the steps, for moving less. That takes at least four ranks.
const LEAST_HALVED_BYTES: usize = 32 << 10;

pub(super) fn reduce<T: H5MpiType>(
    link: &Link,
    goal: Goal,
    records: &[T],
    how: impl Reduction<T>,
    to: &mut dyn Destination,
) -> Result<()> {
    let (function, wire) = (how.function(), &link.wire);
    let records = Records::of_any(records);
    let (call, target) = agree(link, goal, records, function.as_ref().err().copied(), to)?;
    match function {
        Ok(function) if const { !T::LAYOUT.has_fixed_size() } => {
            call.all_ok(link, reduce_streams(link, goal, records, function, target)?)
        }
        Ok(function) => reduce_rows(link, call, goal, records, target, &|operands| {
            // A type with skipped fields never travels verbatim, so it needs no code for that.
            if const { T::LAYOUT.is_plain_data() } && wire.is_verbatim() {
                combine_records(&function, operands);
                return Ok(());
            }
            combine_packed(&function, wire, operands)
        }),
        Err(operation) => reduce_rows(link, call, goal, records, target, &|operands| {
            combine_fields(link, operation, operands)
        }),
    }
}

fn agree<'a>(
    link: &Link,
    goal: Goal,
    records: Records,
    operation: Option<Operation>,
    to: &'a mut dyn Destination,
) -> Result<(Call, Option<RecordsMut<'a>>)> {
    let call = match goal {
        Goal::AllReduce => Call::new("all_reduce", None),
        Goal::Reduce(root) => Call::new("reduce", Some(root)),
        Goal::Scan => Call::new("scan", None),
        Goal::ExclusiveScan => Call::new("exclusive_scan", None),
    };
    let call = Call { len: Some(records.len()), operation, ..call };
    let possible = operation.map(|operation| link.wire.combination(operation)).transpose();
    let has_result = goal.has_result_on(link.comm().rank());
    let target = possible.and_then(|_| has_result.then(|| to.reserve(records.len())).transpose());
    if !link.wire.is_stream() {
        Call::attach(link, &mut [link.wire.packer(records)?]);
    }
    call.agree(link, target.map(|target| (target, []))).map(|(target, [])| (call, target))
}

/// Reduces records of a fixed size.
#[inline]
fn reduce_rows(
    link: &Link,
    call: Call,
    goal: Goal,
    records: Records,
    target: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    if !Call::can_attach(link, records.len()) {
        return reduce_in_steps(link, goal, records, target, combine);
    }
    let Some(target) = target else { return Ok(()) };
    let (wire, ranks) = (&link.wire, goal.ranks(link.comm().rank(), link.comm().size()));
    let attached = Attached { link, call, goal, own: records, combine };
    if wire.is_verbatim() {
        return attached.reduce(ranks, target).map(drop);
    }
    let mut rows = link.buffer(target.len())?;
    wire.unpack(attached.reduce(ranks, rows.uninit(0.., wire.row))?.as_ref(), target);
    Ok(())
}

/// A reduction whose rows have come with the agreement.
struct Attached<'a> {
    link: &'a Link,
    call: Call,
    goal: Goal,
    own: Records<'a>,
    combine: Combine<'a>,
}

impl Attached<'_> {
    /// Combines the rows of some ranks, grouped as the steps would group them, and gives the filled
    /// `target`.
    fn reduce<'t>(&self, ranks: Range<Rank>, target: RecordsMut<'t>) -> Result<RecordsMut<'t>> {
        if ranks.len() == 1 {
            return Ok(copy(self.rows_of(ranks.start), target));
        }
        let middle = self.goal.middle(&ranks, self.link.comm().size());
        let mut lower = self.reduce(ranks.start..middle, target)?;
        let mut rows;
        let upper = if middle + 1 == ranks.end {
            self.rows_of(middle)
        } else {
            rows = self.link.buffer(lower.len())?;
            self.reduce(middle..ranks.end, rows.uninit(0.., self.link.wire.row))?.into_ref()
        };
        (self.combine)(Operands { result: lower.reborrow(), other: upper, is_other_lower: false })?;
        Ok(lower)
    }

    /// Reading back what this rank has attached would take the cache lines from the other readers.
    fn rows_of(&self, rank: Rank) -> Records<'_> {
        let is_at_hand = rank == self.link.comm().rank() && self.link.wire.is_verbatim();
        if is_at_hand { self.own } else { self.call.attached(self.link, rank) }
    }
}

/// Sends and combines the rows a cache-sized piece at a time.
fn reduce_in_steps(
    link: &Link,
    goal: Goal,
    records: Records,
    mut target: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    let (wire, rank, size) = (&link.wire, link.comm().rank(), link.comm().size());
    // More rounds halve a piece more often, and its last parts should still be worth a message.
    let piece_len = wire.fit(128 << 10 << size.ilog2().min(5));
    for piece in pieces(records.len(), piece_len) {
        let (own, len) = (records.slice(piece.clone()), piece.len());
        let mut target = target.as_mut().map(|target| target.slice(piece));
        let in_place = target.take_if(|_| wire.is_verbatim());
        let mut buffers =
            [link.buffer(if in_place.is_some() { 0 } else { len })?, link.buffer(len)?];
        let [work, spare] = buffers.each_mut().map(|buffer| buffer.uninit(0.., wire.row));
        // SAFETY: a step reads only the rows of these that the packing or an earlier step has written.
        let [mut work, mut spare] =
            [in_place.unwrap_or(work), spare].map(|rows| unsafe { rows.assume_init() });

        // The caller's records stand in for `work` until something has come.
        let mut unmoved = wire.is_verbatim().then_some(own);
        if unmoved.is_none() {
            wire.pack(own.into(), work.reborrow());
        }
        let halves = size >= 4 && wire.bytes(len) >= LEAST_HALVED_BYTES;
        for step in steps(goal, rank, size, len, halves) {
            let (sent, got) = (rows_of(&step.send), rows_of(&step.receive));
            let are_lower = step.receive.as_ref().is_some_and(|&(_, from)| from < rank);
            if let Some(own) = unmoved {
                swap(link, &step, own.slice(sent), work.slice(got.clone()))?;
                if step.combines {
                    let (result, other) = (work.slice(got.clone()), own.slice(got));
                    combine(Operands { result, other, is_other_lower: !are_lower })?;
                }
            } else if !step.combines && (sent.end <= got.start || got.end <= sent.start) {
                let (current, target) = work.disjoint(sent, got);
                swap(link, &step, current, target)?;
            } else {
                swap(link, &step, work.as_ref().slice(sent), spare.slice(got.clone()))?;
                let (result, other) = (work.slice(got.clone()), spare.as_ref().slice(got));
                match step.combines {
                    true => combine(Operands { result, other, is_other_lower: are_lower })?,
                    false => _ = copy(other, result),
                }
            }
            unmoved = unmoved.filter(|_| step.receive.is_none());
        }
        match (unmoved, target) {
            (Some(own), _) if goal.has_result_on(rank) => _ = copy(own, work),
            (_, Some(target)) => wire.unpack(work.as_ref(), target),
            _ => {}
        }
    }
    Ok(())
}

fn rows_of(transfer: &super::schedule::Transfer) -> Range<usize> {
    transfer.as_ref().map_or(0..0, |(rows, _)| rows.clone())
}

/// Makes the send and the receive of a step.
fn swap(link: &Link, step: &Step, sent: Records, target: RecordsMut) -> Result<()> {
    let comm = link.comm();
    let send = step.send.as_ref().map(|&(_, to)| comm.isend(sent, to, TAG)).transpose()?;
    // SAFETY: the request ends here, and the other rank's step sends as many rows of the same kind.
    let receive = step
        .receive
        .as_ref()
        .map(|&(_, from)| unsafe { comm.irecv(target, None, from, TAG) })
        .transpose()?;
    receive.into_iter().try_for_each(|mut request| request.wait().map(drop))?;
    send.into_iter().try_for_each(|mut request| request.wait().map(drop))
}

/// Reduces records of variable size as whole vectors. The inner error is that of a value which this
/// rank could not send or receive. From then on it tells its partners that nothing comes.
fn reduce_streams<T: H5MpiType>(
    link: &Link,
    goal: Goal,
    records: Records,
    function: impl Fn(&T, &T) -> T,
    target: Option<RecordsMut>,
) -> Result<Result<()>> {
    const NOTHING: usize = usize::MAX;
    let (wire, rank, len) = (&link.wire, link.comm().rank(), records.len());
    let new = |fill: &mut dyn FnMut(RecordsMut) -> Result<()>| {
        fill_vec::<T, _>(Vec::new(), |vector| fill(vector.reserve(len)?)).map(|(new, ())| new)
    };
    let mut both = new(&mut |target| wire.copy(records, target))
        .and_then(|ours| Ok([ours, new(&mut |_| Ok(()))?]));
    for step in steps(goal, rank, link.comm().size(), len, false) {
        let ends = both.as_mut().map_err(|error| error.clone()).and_then(|[ours, theirs]| {
            Ok((wire.packer(Records::of_any(ours))?, RecordsMut::of_any(theirs)))
        });
        let (rows, mut coming) =
            (ends.as_ref().map_or(NOTHING, |(packer, _)| packer.rows), NOTHING);
        let (sent, got) = (bytemuck::bytes_of(&rows), bytemuck::bytes_of_mut(&mut coming));
        swap(link, &step, Records::bytes(sent, 1), RecordsMut::bytes(got, 1))?;

        let (failure, (packer, target)) = (ends.as_ref().err().cloned(), ends.ok().unzip());
        let sends = Vec::from_iter(step.send.map(|(_, to)| to).zip(packer));
        let from = step.receive.map(|(_, from)| from).filter(|_| coming != NOTHING);
        let unpacker =
            target.map_or(wire.discarder(coming), |target| wire.unpacker(target, coming));
        let unpacked =
            transfer_all(link, sends, Vec::from_iter(from.zip(Some(unpacker))), false, || true)?;
        match (failure.map_or(unpacked, Err), from, &mut both) {
            (Err(error), ..) => both = Err(error),
            (_, Some(from), Ok([ours, theirs])) if step.combines => {
                ours.iter_mut()
                    .zip(theirs)
                    .for_each(|(ours, theirs)| apply(&function, ours, theirs, from < rank));
            }
            (_, Some(_), Ok(both)) => both.reverse(),
            _ => {}
        }
    }
    Ok(both.and_then(|[ours, _]| {
        target.map_or(Ok(()), |target| wire.copy(Records::of_any(&ours), target))
    }))
}
