//! The ways to combine records, and running a reduction's steps with them.
//!
//! Records are combined between messages and never inside MPI, whose operations refuse structs and
//! leave the order open.

use std::mem::ManuallyDrop;
use std::ops::Range;

use super::call::Call;
use super::schedule::{Goal, Step, steps};
use crate::channel::transport::{
    COLLECTIVE_TAG, Destination, Link, SLOT_BYTES, Wire, copy, fill_vec, transfer_all,
};
use crate::records::{Records, RecordsMut};
use crate::split::pieces;
use crate::{H5MpiType, Operation, Result};

const TAG: i32 = COLLECTIVE_TAG + 32;
/// Longer slices are worth twice the steps, for moving and combining less.
const LEAST_HALVED_BYTES: usize = 32 << 10;
/// What is worked on twice goes through in tiles of this size, which fit the first-level cache.
const TILE_BYTES: usize = 8 << 10;

/// How two records become one: an [`Operation`], or a function `Fn(&T, &T) -> T`.
///
/// An `Operation` works field by field, and the build fails unless every stored field is a number.
///
/// A function must be associative, but need not be commutative: its first argument always stands
/// for lower ranks than its second. It sees skipped fields at their defaults. If it panics, the job
/// ends. A closure needs the types of its arguments written out.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine two records of type `{T}` into one",
    note = "use an `h5mpi::Operation`, or a function such as `|left: &{T}, right: &{T}| -> {T}`"
)]
pub trait Reduction<T>: sealed::Sealed<T> {}

impl<T: H5MpiType> Reduction<T> for Operation {}
impl<T: H5MpiType, F: Fn(&T, &T) -> T> Reduction<T> for F {}

mod sealed {
    use crate::{H5MpiType, Operation};

    pub trait Sealed<T> {
        /// The function, or else the operation.
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation>;
    }

    impl<T: H5MpiType> Sealed<T> for Operation {
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation> {
            const { T::LAYOUT.require_numbers("a field-wise reduction", false) };
            Err::<fn(&T, &T) -> T, _>(self)
        }
    }

    impl<T: H5MpiType, F: Fn(&T, &T) -> T> Sealed<T> for F {
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation> {
            Ok(self)
        }
    }
}

/// Combines this rank's rows with another's.
type Combine<'a> = &'a dyn Fn(Operands) -> Result<()>;

struct Operands<'a> {
    result: RecordsMut<'a>,
    /// This rank's rows, unless they are in `result`.
    ours: Option<Records<'a>>,
    theirs: Records<'a>,
    /// Whether theirs stand for lower ranks.
    are_lower: bool,
}

impl<'a> Operands<'a> {
    /// The result with this rank's rows in it, the other rows, and whether those are lower.
    fn in_place(mut self) -> (RecordsMut<'a>, Records<'a>, bool) {
        self.ours.into_iter().for_each(|ours| copy(ours, self.result.reborrow()));
        (self.result, self.theirs, self.are_lower)
    }
}

pub(super) fn reduce<T: H5MpiType>(
    link: &Link,
    goal: Goal,
    records: &[T],
    how: impl Reduction<T>,
    to: &mut dyn Destination,
) -> Result<()> {
    let (function, wire) = (how.function(), &link.wire);
    let records = Records::of_any(records);
    let (call, room) = agree(link, goal, records, function.as_ref().err().copied(), to)?;
    match function {
        Ok(function) if const { !T::LAYOUT.has_fixed_size() } => {
            call.all_ok(link, reduce_streams(link, goal, records, function, room)?)
        }
        Ok(function) => reduce_rows(link, goal, records, room, &|operands| {
            // A type with skipped fields never travels verbatim, so it needs no code for that.
            if const { !T::LAYOUT.has_skipped() } && wire.is_verbatim() {
                combine_records(&function, operands);
                return Ok(());
            }
            combine_packed(&function, wire, operands)
        }),
        Err(operation) => reduce_rows(link, goal, records, room, &|operands| {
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
    let room = possible.and_then(|_| has_result.then(|| to.room(records.len())).transpose());
    call.agree(link, room.map(|room| (room, []))).map(|(room, [])| (call, room))
}

/// Reduces records of a fixed size, a cache-sized piece at a time.
fn reduce_rows(
    link: &Link,
    goal: Goal,
    records: Records,
    mut room: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    let (wire, rank, size) = (&link.wire, link.comm().rank(), link.comm().size());
    // More rounds halve a piece more often, and its last parts should still be worth a message.
    let piece_len =
        wire.fit(if link.ring.is_some() { SLOT_BYTES } else { 256 << 10 << size.ilog2().min(4) });
    for piece in pieces(records.len(), piece_len) {
        let (own, len) = (records.slice(piece.clone()), piece.len());
        let mut room = room.as_mut().map(|room| room.slice(piece));
        let in_place = room.take_if(|_| wire.is_verbatim());
        let lens =
            [in_place.is_none(), link.ring.is_none()].map(|is_needed| len * usize::from(is_needed));
        let mut buffers = [link.buffer(lens[0])?, link.buffer(lens[1])?];
        let [work, spare] = buffers.each_mut().map(|buffer| buffer.room(0.., wire.row));
        // SAFETY: a step reads only the rows of these that the packing or an earlier step has written.
        let [mut work, mut spare] =
            [in_place.unwrap_or(work), spare].map(|rows| unsafe { rows.assume_init() });

        // The caller's records stand in for `work` until something has come.
        let mut unmoved = wire.is_verbatim().then_some(own);
        if unmoved.is_none() {
            wire.pack(own.into(), work.reborrow());
        }
        for step in steps(goal, rank, size, len, wire.bytes(len) >= LEAST_HALVED_BYTES) {
            let (sent, got) = (rows_of(&step.send), rows_of(&step.receive));
            let are_lower = step.receive.as_ref().is_some_and(|&(_, from)| from < rank);
            let ours = unmoved.map(|own| own.slice(got.clone()));
            let merge = |result: RecordsMut, theirs: Records| match step.combines {
                true => combine(Operands { result, ours, theirs, are_lower }),
                false => {
                    copy(theirs, result);
                    Ok(())
                }
            };
            if let Some(ring) = &link.ring {
                if let Some((_, to)) = step.send {
                    let sent = unmoved.unwrap_or(work.as_ref()).slice(sent);
                    ring.send(to, sent.len(), |slot| copy(sent, slot))?;
                }
                if let Some((_, from)) = step.receive {
                    ring.receive(from, |theirs| merge(work.slice(got), theirs))??;
                }
            } else if !step.combines && (sent.end <= got.start || got.end <= sent.start) {
                let (current, room) = work.disjoint(sent.clone(), got);
                swap(link, &step, unmoved.map_or(current, |own| own.slice(sent)), room)?;
            } else {
                let sent = unmoved.unwrap_or(work.as_ref()).slice(sent);
                swap(link, &step, sent, spare.slice(got.clone()))?;
                merge(work.slice(got.clone()), spare.as_ref().slice(got))?;
            }
            unmoved = unmoved.filter(|_| step.receive.is_none());
        }
        match (unmoved, room) {
            (Some(own), _) if goal.has_result_on(rank) => copy(own, work),
            (_, Some(room)) => wire.unpack(work.as_ref(), room),
            _ => {}
        }
    }
    Ok(())
}

fn rows_of(transfer: &super::schedule::Transfer) -> Range<usize> {
    transfer.as_ref().map_or(0..0, |(rows, _)| rows.clone())
}

/// Makes the send and the receive of a step.
fn swap(link: &Link, step: &Step, sent: Records, room: RecordsMut) -> Result<()> {
    let comm = link.comm();
    let send = step.send.as_ref().map(|&(_, to)| comm.isend(sent, to, TAG)).transpose()?;
    // SAFETY: the other rank's step sends as many rows of the same kind.
    let receive = step
        .receive
        .as_ref()
        .map(|&(_, from)| unsafe { comm.irecv(room, from, TAG) })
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
    room: Option<RecordsMut>,
) -> Result<Result<()>> {
    const NOTHING: usize = usize::MAX;
    let (wire, rank, len) = (&link.wire, link.comm().rank(), records.len());
    let new = |fill: &mut dyn FnMut(RecordsMut) -> Result<()>| {
        fill_vec::<T, _>(Vec::new(), |vector| fill(vector.room(len)?)).map(|(new, ())| new)
    };
    let mut both = new(&mut |room| wire.copy(records, room))
        .and_then(|ours| Ok([ours, new(&mut |_| Ok(()))?]));
    for step in steps(goal, rank, link.comm().size(), len, false) {
        let ends = both.as_mut().map_err(|error| error.clone()).and_then(|[ours, theirs]| {
            Ok((wire.packer(Records::of_any(ours))?, RecordsMut::of_any(theirs)))
        });
        let (rows, mut coming) =
            (ends.as_ref().map_or(NOTHING, |(packer, _)| packer.rows), NOTHING);
        let (sent, got) = (bytemuck::bytes_of(&rows), bytemuck::bytes_of_mut(&mut coming));
        swap(link, &step, Records::bytes(sent, 1), RecordsMut::bytes(got, 1))?;

        let (failure, (packer, room)) = (ends.as_ref().err().cloned(), ends.ok().unzip());
        let sends = Vec::from_iter(step.send.map(|(_, to)| to).zip(packer));
        let from = step.receive.map(|(_, from)| from).filter(|_| coming != NOTHING);
        let unpacker = room.map_or(wire.discarder(coming), |room| wire.unpacker(room, coming));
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
    Ok(both
        .and_then(|[ours, _]| room.map_or(Ok(()), |room| wire.copy(Records::of_any(&ours), room))))
}

#[inline(always)]
fn apply<T>(function: impl Fn(&T, &T) -> T, ours: &mut T, theirs: &T, is_lower: bool) {
    *ours = if is_lower { function(theirs, ours) } else { function(ours, theirs) };
}

/// The records are not aligned, so the function is shown copies, which are never dropped.
fn combine_records<T>(function: impl Fn(&T, &T) -> T, operands: Operands) {
    let Operands { mut result, ours, theirs, are_lower } = operands;
    let lens = [result.byte_len(), ours.unwrap_or(theirs).byte_len(), theirs.byte_len()];
    assert_eq!(lens, [theirs.len() * size_of::<T>(); 3]);
    let into = result.as_mut_ptr().cast::<ManuallyDrop<T>>();
    let mut operands =
        [ours.map_or(into.cast_const(), |ours| ours.as_ptr().cast()), theirs.as_ptr().cast()];
    operands.rotate_left(are_lower.into());
    for index in 0..theirs.len() {
        // SAFETY: the slices have so many records, and the operands' are valid ones of the channel's type.
        unsafe {
            let [left, right] = operands.map(|first| first.add(index).read_unaligned());
            into.add(index).write_unaligned(ManuallyDrop::new(function(&left, &right)));
        }
    }
}

/// Makes whole records for the function, a tile at a time.
fn combine_packed<T: H5MpiType>(
    function: impl Fn(&T, &T) -> T,
    wire: &Wire,
    operands: Operands,
) -> Result<()> {
    let (mut ours, theirs, are_lower) = operands.in_place();
    let unpack = |rows: Records| {
        let fill =
            |to: &mut dyn Destination| to.room(rows.len()).map(|room| wire.unpack(rows, room));
        fill_vec::<T, _>(Vec::new(), fill).map(|(records, ())| records)
    };
    pieces(theirs.len(), (TILE_BYTES / size_of::<T>().max(1)).max(1)).try_for_each(|tile| {
        let (rows, others) = (ours.slice(tile.clone()), unpack(theirs.slice(tile))?);
        let mut records = unpack(rows.as_ref())?;
        records
            .iter_mut()
            .zip(&others)
            .for_each(|(own, other)| apply(&function, own, other, are_lower));
        wire.pack(Records::of_any(&records).into(), rows);
        Ok(())
    })
}

/// A conversion takes its left operands from its target. The order shows in signed zeros and NaNs,
/// and two ranks that combine the same records must get the same bits.
fn combine_fields(link: &Link, operation: Operation, operands: Operands) -> Result<()> {
    let (mut ours, theirs, are_lower) = operands.in_place();
    let (wire, combination) = (&link.wire, link.wire.combination(operation)?);
    if !are_lower {
        return combination.run(theirs, ours, 0);
    }
    pieces(theirs.len(), wire.fit(TILE_BYTES)).try_for_each(|tile| {
        let mut left = link.buffer(tile.len())?;
        copy(theirs.slice(tile.clone()), left.room(0.., wire.row));
        let right = ours.slice(tile);
        combination.run(right.as_ref(), left.records_mut(wire.row), 0)?;
        copy(left.records(0.., wire.row), right);
        Ok(())
    })
}
