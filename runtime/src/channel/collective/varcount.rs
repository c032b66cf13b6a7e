//! Gathers, scatters and all-to-alls, through `MPI_Gatherv`, `MPI_Allgatherv`, `MPI_Scatterv` and
//! `MPI_Alltoallv`.
//!
//! One call moves the records in place if it can. If they need packing, or lie further apart than
//! MPI can count, each of several rounds moves an equal fraction of every part through a buffer.

use std::ops::Range;

use mpi::{Rank, ffi};

use super::call::{Call, SMALL_BYTES};
use crate::channel::transport::{Buffer, Link, Packer, Unpacker};
use crate::comm::collective::Pattern;
use crate::comm::runtime::call;
use crate::error::{Result, ensure};
use crate::records::{Destination, Records, RecordsMut};

/// The greatest displacement that MPI is given.
const MOST_SPAN_BYTES: usize = 1 << 30;
/// A round stages so much for each rank that it is for, within the limit below.
const STAGED_BYTES_PER_RANK: usize = 256 << 10;
const MOST_STAGED_BYTES: usize = 8 << 20;

fn call_of(pattern: Pattern) -> Call {
    match pattern {
        Pattern::Gather(root) => Call::new("gather", Some(root)),
        Pattern::AllGather => Call::new("all_gather", None),
        Pattern::Scatter(root) => Call::new("scatter", Some(root)),
        Pattern::AllToAll => Call::new("all_to_all", None),
    }
}

/// A number for the part that `rank` sends or receives at `index`, which is the same at both ends.
fn part_number(pattern: Pattern, rank: Rank, index: usize, is_sent: bool) -> usize {
    match (pattern, is_sent) {
        (Pattern::Gather(_) | Pattern::AllGather, true) | (Pattern::Scatter(_), false) => {
            rank as usize
        }
        (Pattern::AllToAll, _) => rank as usize + index,
        _ => index,
    }
}

/// Sends this rank's parts, and puts those that come end to end. Gives the length of each.
pub(super) fn exchange(
    link: &Link,
    pattern: Pattern,
    parts: &[Records],
    to: &mut dyn Destination,
) -> Result<Vec<usize>> {
    let (call, wire, size) = (call_of(pattern), &link.wire, link.comm().size() as usize);
    let [sent, received] = pattern.parts(link.comm().rank(), size);
    let prepare = || {
        let len = parts.len();
        ensure!(
            sent == 0 || len == sent,
            Input,
            "there are {len} parts, but {size} ranks need one each"
        );
        let mut packers =
            parts[..sent].iter().map(|&part| wire.packer(part)).collect::<Result<Vec<_>>>()?;
        let [least, not_most] = bounds(packers.iter().map(|packer| packer.rows));
        if least == !not_most && !wire.is_stream() {
            Call::attach(link, &mut packers);
        }
        let [least_capacity, not_most_capacity] = bounds(to.fixed_len().filter(|_| received > 0));
        Ok((packers, [least, not_most, least_capacity, not_most_capacity]))
    };
    let (mut packers, [least, not_most, least_capacity, not_most_capacity]) =
        call.agree(link, prepare())?;

    // If all parts are as long, the agreement has told the ranks all that they need.
    let is_uniform = least == !not_most && !wire.is_stream();
    let total =
        if let Pattern::Scatter(_) = pattern { least } else { least.saturating_mul(size as i64) };
    let do_all_fit = least_capacity == i64::MAX
        || is_uniform && [least_capacity, !not_most_capacity] == [total; 2];
    let most_bytes =
        (!not_most as usize).saturating_mul(size).saturating_mul(wire.most_record_bytes);
    let is_small = do_all_fit && most_bytes < SMALL_BYTES;
    let parts_of_sender =
        if let Pattern::Scatter(_) | Pattern::AllToAll = pattern { size } else { 1 };
    if is_uniform && is_small && Call::can_attach(link, least as usize * parts_of_sender) {
        if received > 0 {
            let target = call.allocated(link, true, to.reserve(least as usize * received))?;
            take_attached(call, link, pattern, parts, target)?;
        }
        return Ok(vec![least as usize; received]);
    }

    // The number of records and of rows in each part that comes.
    let sizes = match is_uniform {
        true => vec![[least as usize; 2]; received],
        false => {
            let ours = Vec::from_iter(packers.iter().map(|packer| [packer.len(), packer.rows]));
            link.comm().move_equal(pattern, &ours, 1)?
        }
    };
    let lens = Vec::from_iter(sizes.iter().map(|&[len, _]| len));
    let unpackers =
        (received > 0).then(|| to.reserve(lens.iter().sum())).transpose().map(|mut rest| {
            Vec::from_iter(sizes.iter().filter_map(|&[len, rows]| {
                let (target, later) = rest.take()?.split_at(len);
                rest = Some(later);
                Some(wire.unpacker(target, rows))
            }))
        });
    let (mut unpackers, rounds) = if is_small {
        (call.allocated(link, true, unpackers)?, 1)
    } else {
        let local = unpackers.map(|mut unpackers| {
            let rounds = rounds_for(link, &mut packers).max(rounds_for(link, &mut unpackers));
            (unpackers, [!(rounds as i64)])
        });
        call.agree(link, local).map(|(unpackers, [not_most])| (unpackers, !not_most as usize))?
    };

    for round in 0..rounds {
        let rows = |is_sent| {
            move |index, rows: usize| {
                // Parts of a few rows take different rounds, or one round could get them all.
                let offset = part_number(pattern, link.comm().rank(), index, is_sent) % rounds;
                let start = |round| {
                    ((rows as u128 * round as u128 + offset as u128) / rounds as u128) as usize
                };
                start(round)..start(round + 1)
            }
        };
        let mut from = Side::new(link, &mut packers, rows(true))?;
        let mut to = Side::new(link, &mut unpackers, rows(false))?;
        from.staged(link, |buffer, index, rows, bytes| {
            packers[index].pack(wire, rows, buffer.uninit(bytes, wire.row));
        });
        move_round(link, pattern, &mut from, &mut to)?;
        to.staged(link, |buffer, index, rows, bytes| {
            unpackers[index].unpack(wire, rows, buffer.records(bytes, wire.row));
        });
    }
    call.finish(link, unpackers.into_iter().try_for_each(Unpacker::finish)).map(|()| lens)
}

/// The least number and the complement of the greatest, both of which the ranks need the least of.
fn bounds(numbers: impl IntoIterator<Item = usize>) -> [i64; 2] {
    let numbers = numbers.into_iter().map(|number| number as i64);
    numbers
        .fold([i64::MAX; 2], |[least, not_most], number| [least.min(number), not_most.min(!number)])
}

/// Fills `target` from this rank's own part and those that came with the agreement, all of one length.
fn take_attached(
    call: Call,
    link: &Link,
    pattern: Pattern,
    own: &[Records],
    mut target: RecordsMut,
) -> Result<()> {
    let (rank, size) = (link.comm().rank(), link.comm().size());
    let (senders, part) = match pattern {
        Pattern::Gather(_) | Pattern::AllGather => (0..size, 0),
        Pattern::Scatter(root) => (root..root + 1, rank as usize),
        Pattern::AllToAll => (0..size, rank as usize),
    };
    let len = target.len() / senders.len();
    let rows = |part: usize| part * len..(part + 1) * len;
    for (index, from) in senders.enumerate() {
        let target = target.slice(rows(index));
        match from == rank {
            true => link.wire.copy(own[part], target)?,
            false => link.wire.unpack(call.attached(link, from).slice(rows(part)), target),
        }
    }
    Ok(())
}

/// A part that is sent or received.
trait Part {
    /// The number of rows, and the address of the first if they are records in place.
    fn rows(&mut self) -> (usize, Option<*mut u8>);
}

impl Part for Packer<'_> {
    fn rows(&mut self) -> (usize, Option<*mut u8>) {
        (self.rows, self.in_place().map(|records| records.as_ptr().cast_mut()))
    }
}

impl Part for Unpacker<'_> {
    fn rows(&mut self) -> (usize, Option<*mut u8>) {
        (self.rows, self.in_place().map(|target| target.as_mut_ptr()))
    }
}

/// The rounds that these parts need.
fn rounds_for(link: &Link, parts: &mut [impl Part]) -> usize {
    let rows = Vec::from_iter(parts.iter_mut().map(|part| 0..part.rows().0));
    let bytes = link.wire.bytes(rows.iter().map(Range::len).sum());
    let staged = (STAGED_BYTES_PER_RANK * link.comm().size() as usize).min(MOST_STAGED_BYTES);
    if Side::in_place(link, parts, &rows).is_some() { 1 } else { bytes.div_ceil(staged).max(1) }
}

/// What one rank sends, or receives, in one round.
struct Side {
    /// Those of each part.
    rows: Vec<Range<usize>>,
    first: *mut u8,
    /// In bytes.
    counts: Vec<i32>,
    displacements: Vec<i32>,
    buffer: Option<Buffer>,
}

impl Side {
    fn new(
        link: &Link,
        parts: &mut [impl Part],
        rows: impl Fn(usize, usize) -> Range<usize>,
    ) -> Result<Self> {
        let rows = Vec::from_iter(
            parts.iter_mut().enumerate().map(|(index, part)| rows(index, part.rows().0)),
        );
        let counts = Vec::from_iter(rows.iter().map(|rows| link.wire.bytes(rows.len()) as i32));
        if let Some((first, displacements)) = Self::in_place(link, parts, &rows) {
            return Ok(Self { rows, first, counts, displacements, buffer: None });
        }
        // An empty buffer would have the address that Open MPI takes for `MPI_IN_PLACE`.
        let mut buffer = link.buffer(rows.iter().map(Range::len).sum::<usize>().max(1))?;
        let ends = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        Ok(Self {
            rows,
            first: buffer.as_mut_ptr(),
            displacements: ends.collect(),
            counts,
            buffer: Some(buffer),
        })
    }

    /// The lowest address and the displacement of each part from it, if MPI can use them in place.
    fn in_place(
        link: &Link,
        parts: &mut [impl Part],
        rows: &[Range<usize>],
    ) -> Option<(*mut u8, Vec<i32>)> {
        let wire = Some(&link.wire).filter(|wire| wire.is_verbatim())?;
        let spans = Vec::from_iter(parts.iter_mut().zip(rows).map(|(part, rows)| {
            let first = part.rows().1.filter(|_| !rows.is_empty())?;
            Some([rows.start, rows.end].map(|row| first.wrapping_add(wire.bytes(row))))
        }));
        let [first, end] =
            spans.iter().flatten().copied().reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])?;
        let displacement = |span: &Option<[*mut u8; 2]>| {
            span.map_or(0, |[start, _]| (start.addr() - first.addr()) as i32)
        };
        (end.addr() - first.addr() <= MOST_SPAN_BYTES)
            .then(|| (first, spans.iter().map(displacement).collect()))
    }

    /// Visits the index, the rows and the bytes in the buffer of each part, if they go through one.
    fn staged(
        &mut self,
        link: &Link,
        mut visit: impl FnMut(&mut Buffer, usize, Range<usize>, Range<usize>),
    ) {
        let Some(buffer) = &mut self.buffer else { return };
        for (index, rows) in self.rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let start = self.displacements[index] as usize;
            visit(buffer, index, rows.clone(), start..start + link.wire.bytes(rows.len()));
        }
    }
}

fn move_round(link: &Link, pattern: Pattern, from: &mut Side, to: &mut Side) -> Result<()> {
    let [(source, sent, sent_at), (target, got, got_at)] = [&from, &to]
        .map(|side| (side.first.cast(), side.counts.as_ptr(), side.displacements.as_ptr()));
    // SAFETY: each side has a count and a displacement for each part that the pattern gives this
    // rank. They lie in its buffer or its records, and both ends of a part have the same count.
    unsafe {
        let (byte, comm) = (ffi::RSMPI_UINT8_T, link.comm().raw());
        match pattern {
            Pattern::Gather(root) => {
                call!(MPI_Gatherv(
                    source,
                    from.counts[0],
                    byte,
                    target,
                    got,
                    got_at,
                    byte,
                    root,
                    comm
                ))
            }
            Pattern::AllGather => {
                call!(MPI_Allgatherv(source, from.counts[0], byte, target, got, got_at, byte, comm))
            }
            Pattern::Scatter(root) => {
                call!(MPI_Scatterv(
                    source,
                    sent,
                    sent_at,
                    byte,
                    target,
                    to.counts[0],
                    byte,
                    root,
                    comm
                ))
            }
            Pattern::AllToAll => {
                call!(MPI_Alltoallv(source, sent, sent_at, byte, target, got, got_at, byte, comm))
            }
        }
    }
}
