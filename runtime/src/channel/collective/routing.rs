//! The collective calls that move records as they are: who sends what to whom, and the sending.

use std::iter;
use std::ops::Range;

use mpi::{Rank, ffi};

use super::meeting::{Call, Terms};
use super::parcel::Parcel;
use crate::channel::room::Room;
use crate::channel::transport::link::Link;
use crate::channel::transport::stream::{Cut, End, Stream};
use crate::channel::transport::tags;
use crate::channel::transport::wire::Outgoing;
use crate::comm::roll_call::Awaited;
use crate::comm::runtime::call;
use crate::error::{Result, ensure};
use crate::split::pieces;

/// A rank sends to so many others at a time, and receives from as many.
const MOST_PEERS: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Route {
    Gather(Rank),
    AllGather,
    Scatter(Rank),
    AllToAll,
    /// All to all, with parts that are picked out of a slice.
    Redistribute,
}

/// Lists with an entry for each rank, which a channel keeps so that a call need allocate none.
#[derive(Default)]
pub(crate) struct Lists {
    /// Those of a call that has returned are never read.
    pub(super) parts: Vec<Outgoing>,
    pub(super) ends: Vec<usize>,
    /// The positions of the records that each rank owns, in `redistribute`.
    pub(super) buckets: Vec<Vec<u32>>,
}

/// Who sends and who receives on a route.
#[derive(Clone, Copy)]
struct Map {
    route: Route,
    size: usize,
    first_sender: usize,
    senders: usize,
    /// How many each sender has: one for all who receive, or one for each.
    parts: usize,
}

impl Route {
    #[inline]
    fn terms(self) -> Terms {
        match self {
            Self::Gather(root) => Terms::new(Call::Gather, Some(root)),
            Self::AllGather => Terms::new(Call::AllGather, None),
            Self::Scatter(root) => Terms::new(Call::Scatter, Some(root)),
            Self::AllToAll => Terms::new(Call::AllToAll, None),
            Self::Redistribute => Terms::new(Call::Redistribute, None),
        }
    }
}

impl Map {
    #[inline]
    fn new(route: Route, size: usize) -> Self {
        let (first_sender, senders, parts) = match route {
            Route::Gather(_) | Route::AllGather => (0, size, 1),
            Route::Scatter(root) => (root.cast_unsigned() as usize, 1, size),
            Route::AllToAll | Route::Redistribute => (0, size, size),
        };
        Self { route, size, first_sender, senders, parts }
    }

    #[inline]
    fn senders(self) -> Range<usize> {
        self.first_sender..self.first_sender + self.senders
    }

    /// Which of each sender's parts `rank` gets.
    #[inline]
    fn part_for(self, rank: usize) -> Option<usize> {
        match self.route {
            Route::Gather(root) if rank != root as usize => None,
            _ => Some(rank.min(self.parts - 1)),
        }
    }

    /// Where the numbers of `rank` begin among those of a meeting. Each rank gives the length of its
    /// slice plus one, or zero if it has none, and then the lengths of its parts.
    #[inline]
    fn first_number(self, rank: usize) -> usize {
        rank + rank.saturating_sub(self.first_sender).min(self.senders) * self.parts
    }

    /// The length of one part of each sender.
    #[inline]
    fn lengths(self, number: impl Fn(usize) -> usize, part: usize) -> impl Iterator<Item = usize> {
        let first = self.first_sender + 1 + part;
        (0..self.senders).map(move |index| number(first + index * (1 + self.parts)))
    }

    /// Whether every rank's slice is right for what it will get, out of `total` records.
    #[inline]
    fn slices_fit(self, number: impl Fn(usize) -> usize + Copy, total: usize) -> bool {
        (0..self.size).all(|rank| {
            match (number(self.first_number(rank)).checked_sub(1), self.part_for(rank)) {
                (Some(len), Some(_)) if self.parts == 1 => len == total,
                (Some(len), Some(part)) => len == self.lengths(number, part).sum::<usize>(),
                _ => true,
            }
        })
    }
}

impl Link {
    /// Sends this rank's `parts` along the route, and fills `room` with what comes, in rank order.
    /// Puts in `ends` where each sender's records end there; nothing on a rank that gets none.
    ///
    /// # Safety
    ///
    /// The parts and the room must be live, and of the channel's type.
    pub(super) unsafe fn route(
        &self,
        route: Route,
        parts: Result<&[Outgoing]>,
        room: &mut dyn Room,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        let (map, rank) = (Map::new(route, self.comm.size() as usize), self.comm.rank() as usize);
        let parts = parts.and_then(|parts| self.check_parts(map, parts));
        let (local, parts) =
            parts.map_or_else(|error| (Err(error), &[][..]), |parts| (Ok(()), parts));

        // SAFETY: passed on from the caller.
        let mut parcel = unsafe { Parcel::new(self, parts, map.senders) };
        let own = room.fixed_len().map_or(0, |len| len + 1);
        parcel.add_numbers(own, parts, map.first_number(map.size));
        self.meet(route.terms(), local, &mut parcel, None)?;

        let mine = map.part_for(rank);
        ends.clear();
        match (parcel.numbers(), mine) {
            (Some(number), Some(part)) => ends.extend(map.lengths(number, part)),
            (Some(_), None) => {}
            (None, _) => *ends = self.swap_lengths(map, parts)?,
        }
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);

        let to = ends.last().map_or(Ok(std::ptr::null_mut()), |&len| room.make(len));
        let is_settled = !parcel.is_large()
            && parcel.numbers().is_some_and(|number| map.slices_fit(number, parcel.len()));
        let to = if is_settled { self.remember(to) } else { self.meet_again(route.terms(), to) }?;
        // SAFETY: `to` has room for all that `ends` counts, and the parcel holds what it numbers.
        unsafe {
            match (parcel.records().zip(parcel.numbers()), route) {
                (Some((mut from, number)), _) => {
                    for (index, sender) in map.senders().take(ends.len()).enumerate() {
                        for part in 0..map.parts {
                            let len = number(map.first_number(sender) + 1 + part);
                            if Some(part) == mine {
                                self.wire.unpack(
                                    from,
                                    self.wire.record(to, start(ends, index)),
                                    len,
                                );
                            }
                            from = from.add(len * self.wire.size);
                        }
                    }
                    Ok(())
                }
                (None, Route::AllGather) => self.pass_around(parts[0], ends, to),
                (None, _) => self.send_directly(map, parts, ends, to),
            }
        }
    }

    #[inline]
    fn check_parts<'a>(&self, map: Map, parts: &'a [Outgoing]) -> Result<&'a [Outgoing]> {
        if !map.senders().contains(&(self.comm.rank() as usize)) {
            return Ok(&[]);
        }
        let (len, size) = (parts.len(), map.size);
        ensure!(len == map.parts, Input, "there are {len} parts, but {size} ranks need one each");
        Ok(parts)
    }

    /// The lengths that this rank will get, when they were too many or too large for the meeting.
    fn swap_lengths(&self, map: Map, parts: &[Outgoing]) -> Result<Vec<usize>> {
        let ours: Vec<_> = parts.iter().map(|part| part.len as u64).collect();
        let gets_any = map.part_for(self.comm.rank() as usize).is_some();
        let mut theirs = vec![0u64; if gets_any { map.senders } else { 0 }];
        let (from, to, comm) = (ours.as_ptr().cast(), theirs.as_mut_ptr().cast(), self.comm.raw());
        // SAFETY: there is a length for each part and, where any come, room for one per sender.
        self.remember(unsafe {
            let len = ffi::RSMPI_UINT64_T;
            match map.route {
                Route::Gather(root) => call!(MPI_Gather(from, 1, len, to, 1, len, root, comm)),
                Route::AllGather => call!(MPI_Allgather(from, 1, len, to, 1, len, comm)),
                Route::Scatter(root) => call!(MPI_Scatter(from, 1, len, to, 1, len, root, comm)),
                Route::AllToAll | Route::Redistribute => {
                    call!(MPI_Alltoall(from, 1, len, to, 1, len, comm))
                }
            }
        })?;
        Ok(theirs.into_iter().map(|len| len as usize).collect())
    }

    /// Sends each part that is not empty straight to its rank, nearest first.
    unsafe fn send_directly(
        &self,
        map: Map,
        parts: &[Outgoing],
        ends: &[usize],
        to: *mut u8,
    ) -> Result<()> {
        let (wire, rank, size) = (&self.wire, self.comm.rank() as usize, map.size);
        let are_picked = matches!(map.route, Route::Redistribute);
        let part_for = |peer| parts.get(map.part_for(peer)?).copied().filter(|part| part.len > 0);
        let share_of = |peer: usize| {
            let index = peer.checked_sub(map.first_sender).filter(|&index| index < ends.len())?;
            Some(start(ends, index)..ends[index]).filter(|share| !share.is_empty())
        };
        // SAFETY: the caller vouches for the parts and for the room, in which shares do not overlap.
        unsafe {
            let stream = |end, peer| self.stream(end, peer, tags::COLLECTIVE, are_picked);
            let mut sends = (1..size)
                .map(|step| (rank + step) % size)
                .filter_map(|peer| Some(stream(End::Send(part_for(peer)?), peer)));
            let mut receives =
                (1..size).map(|step| (rank + size - step) % size).filter_map(|peer| {
                    let share = share_of(peer)?;
                    Some(stream(End::Receive(wire.record(to, share.start), share.len()), peer))
                });
            let own = part_for(rank).zip(share_of(rank));
            self.run(
                &mut sends,
                &mut receives,
                own.map(|(part, share)| (part, wire.record(to, share.start))),
            )
        }
    }

    /// Each rank passes all that it has to a rank twice as far away as the last.
    unsafe fn pass_around(&self, own: Outgoing, ends: &[usize], to: *mut u8) -> Result<()> {
        let (wire, rank, size) = (&self.wire, self.comm.rank() as usize, ends.len());
        let all = Outgoing::at(to, wire.layout.size(), start(ends, size));
        // The shares of some ranks in a ring, which are two ranges where it wraps around.
        let shares = |first: usize, ranks: usize| {
            let end = first + ranks;
            [
                start(ends, first)..start(ends, end.min(size)),
                0..start(ends, end.saturating_sub(size)),
            ]
        };
        let mut own_place = Some((own, wire.record(to, start(ends, rank))));
        let mut distance = 1;
        loop {
            let ranks = distance.min(size - distance);
            let (behind, ahead) = ((rank + size - distance) % size, (rank + distance) % size);
            let outgoing = shares(rank, ranks).map(|range| all.slice(range));
            // Each half has a tag of its own, because the pieces of the two interleave.
            let halves = [tags::COLLECTIVE, tags::WRAPPED];
            // SAFETY: what is sent has been filled in before, and does not overlap what is received.
            unsafe {
                let stream = |end, peer, tag| self.stream(end, peer, tag, false);
                let outgoing =
                    if distance == 1 && ranks == 1 { [own, outgoing[1]] } else { outgoing };
                let mut sends = (outgoing.into_iter().zip(halves))
                    .map(|(records, tag)| stream(End::Send(records), behind, tag));
                let mut receives =
                    shares(ahead, ranks).into_iter().zip(halves).map(|(range, tag)| {
                        stream(End::Receive(wire.record(to, range.start), range.len()), ahead, tag)
                    });
                self.run(&mut sends, &mut receives, own_place.take())?;
            }
            distance *= 2;
            if distance >= size {
                return Ok(());
            }
        }
    }

    unsafe fn stream(&self, end: End, peer: usize, tag: i32, are_picked: bool) -> Stream {
        let cut = Cut::best(self, peer as Rank, end.len(), are_picked);
        // SAFETY: passed on from the caller.
        unsafe { Stream::new(end, peer as Rank, tag, cut) }
    }

    /// Runs streams to their ends, a few at a time and in order, while it copies the `own` records.
    unsafe fn run(
        &self,
        sends: &mut dyn Iterator<Item = Stream>,
        receives: &mut dyn Iterator<Item = Stream>,
        own: Option<(Outgoing, *mut u8)>,
    ) -> Result<()> {
        // A piece in a pipe holds up its sender's other streams, so it never waits for its turn.
        let (piped, receives): (_, Vec<_>) = receives.partition(|stream| stream.cut.is_piped);
        let mut sides: [(&mut dyn Iterator<Item = Stream>, Vec<Stream>); 3] = [
            (sends, Vec::new()),
            (&mut receives.into_iter(), Vec::new()),
            (&mut iter::empty(), piped),
        ];
        let own_len = own.map_or(0, |(records, _)| records.len);
        // In step with the pipes, so that picking from one slice reads it from memory only once.
        let mut own_pieces = pieces(own_len, Cut::piped(&self.wire).piece_len);
        self.until(
            || Awaited::Step,
            || {
                let mut is_busy = false;
                for (queue, running) in &mut sides {
                    running.extend(queue.take(MOST_PEERS.saturating_sub(running.len())));
                    is_busy |= !running.is_empty();
                    let mut outcome = Ok(());
                    running.retain_mut(|stream| {
                        !stream.advance(self).map_err(|error| outcome = Err(error)).unwrap_or(true)
                    });
                    outcome?;
                }
                let Some(((records, to), piece)) = own.zip(own_pieces.next()) else {
                    return Ok((!is_busy).then_some(()));
                };
                // SAFETY: passed on from the caller.
                unsafe {
                    self.wire.copy(records.slice(piece.clone()), self.wire.record(to, piece.start))
                };
                self.has_moved.set(true);
                Ok(None)
            },
        )
    }
}

/// Where share `index` starts, given where each ends.
pub(super) fn start(ends: &[usize], index: usize) -> usize {
    index.checked_sub(1).map_or(0, |before| ends[before])
}
