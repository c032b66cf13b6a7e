//! Receives of a body that are posted before its header has come. They keep MPI's progress rule:
//! a send and a receive that have both been started complete, whatever else their ranks wait for.
//!
//! Such an early receive nearly always gets the body of its own message. It can get pieces of
//! another: of another sender's, or of one whose receive did not know the length. Those are kept
//! here until their header comes. MPI matches the pieces of one sender and tag in the order of the
//! receives, so early receives are always posted, and cancelled, in the order of their requests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use mpi::Rank;

use super::Id;
use super::ports::{FIRST_SIZED_TAG, Ports};
use crate::channel::address::{Address, Origin, Tag};
use crate::channel::transport::{Buffer, InFlight, Pieces};
use crate::error::Result;
use crate::records::RecordsMut;

#[derive(Default)]
pub(super) struct EarlyReceives {
    posted: BTreeMap<Id, Early>,
    /// The requests whose early receives have been cancelled, and should be posted again.
    pub(super) cancelled: BTreeSet<Id>,
    /// The pieces that those had been given, each with its sender and its tag. They are older than
    /// any others of that sender and tag.
    misdirected: VecDeque<(Rank, i32, InFlight)>,
}

struct Early {
    from: Origin,
    pieces: Pieces,
    /// One for each piece. Declared before `target`, which they may write to.
    receives: Vec<InFlight>,
    target: RecordsMut<'static>,
}

impl EarlyReceives {
    /// Asks for a body that fills `target`, whose records have a fixed size.
    pub(super) fn post(
        &mut self,
        ports: &Ports,
        id: Id,
        from: Origin,
        mut target: RecordsMut<'static>,
    ) -> Result<()> {
        let (link, pieces) = (&ports.link, ports.pieces(target.len(), from.tag.unwrap_or(0)));
        let is_length_known = from.tag.is_some() && pieces.tags[0] as usize >= FIRST_SIZED_TAG;
        let mut receives = Vec::new();
        for (rows, tag) in pieces.clone() {
            let most_rows = if is_length_known { rows.len() } else { pieces.full_len };
            let tag = from.tag.map(|_| tag);
            // MPI unpacks slowly, so it is left to do that only once the buffers have run out.
            let is_in_place = link.wire.is_verbatim() || Buffer::are_scarce();
            receives.push(if is_in_place && rows.len() == most_rows {
                // SAFETY: no other piece has these rows, and the receive ends before they are used.
                // No piece that it can match has more than `most_rows`.
                unsafe {
                    ports.bodies.receive_rows(&link.wire, target.slice(rows), from.rank, tag)
                }?
            } else {
                ports.bodies.receive(link.buffer(most_rows)?, from.rank, tag)?
            });
        }
        self.posted.insert(id, Early { from, pieces, receives, target });
        Ok(())
    }

    #[inline]
    pub(super) fn has(&self, id: Id) -> bool {
        self.posted.contains_key(&id)
    }

    /// Whether the early receives of the request `id` get exactly the `pieces` of its message, or
    /// `None` if that does not show yet. All earlier requests that accept `sender` have been served.
    pub(super) fn are_right(
        &mut self,
        id: Id,
        sender: Rank,
        pieces: &Pieces,
    ) -> Result<Option<bool>> {
        let is_taken =
            self.misdirected.iter().any(|it| it.0 == sender && pieces.tags.contains(&it.1));
        match self.posted.get_mut(&id) {
            Some(early) if !is_taken && early.pieces.rows() == pieces.rows() => {
                early.come_from(sender, pieces)
            }
            _ => Ok(Some(false)),
        }
    }

    /// For each of the `pieces` of a message, the receive that has it or will get it, if there is
    /// one. `owner` is the request that has matched the header.
    pub(super) fn claim(
        &mut self,
        ports: &Ports,
        owner: Option<Id>,
        sender: Address,
        pieces: Pieces,
    ) -> Result<VecDeque<Option<InFlight>>> {
        if let Some(id) = owner
            && self.are_right(id, sender.rank, &pieces)? == Some(true)
        {
            let early = self.posted.remove(&id).expect("it has early receives");
            return Ok(early.receives.into_iter().map(Some).collect());
        }
        if owner.is_some_and(|id| self.has(id))
            || self.posted.values().any(|early| early.can_match(sender, &pieces))
        {
            self.cancel(ports, Some(sender.tag))?;
        }
        let mut take = |tag| {
            let index =
                self.misdirected.iter().position(|it| (it.0, it.1) == (sender.rank, tag))?;
            self.misdirected.remove(index).map(|(.., piece)| piece)
        };
        Ok(pieces.map(|(_, tag)| take(tag)).collect())
    }

    /// Cancels the early receives of a request that will get no body.
    #[inline]
    pub(super) fn withdraw(&mut self, ports: &Ports, id: Id) -> Result<()> {
        if self.has(id) { self.cancel(ports, None) } else { Ok(()) }
    }

    /// Forgets a request, which still has early receives only if the channel has failed.
    #[inline]
    pub(super) fn forget(&mut self, id: Id) {
        self.posted.remove(&id);
        self.cancelled.remove(&id);
    }

    /// Cancels those of one of the user's tags, or all. One that accepts any tag competes with all.
    fn cancel(&mut self, ports: &Ports, tag: Option<Tag>) -> Result<()> {
        let tag = tag.filter(|_| self.posted.values().all(|early| early.from.tag.is_some()));
        for (id, early) in std::mem::take(&mut self.posted) {
            if tag.is_some() && early.from.tag != tag {
                self.posted.insert(id, early);
            } else {
                self.cancelled.insert(id);
                self.misdirected.extend(early.cancel(ports)?);
            }
        }
        Ok(())
    }
}

impl Early {
    fn can_match(&self, sender: Address, pieces: &Pieces) -> bool {
        self.from.accepts(sender) && (self.from.tag.is_none() || self.pieces.tags == pieces.tags)
    }

    /// Whether the receives get these pieces of `sender`. With a wildcard, that shows as they come.
    fn come_from(&mut self, sender: Rank, pieces: &Pieces) -> Result<Option<bool>> {
        if self.from.rank.is_none() || self.from.tag.is_none() {
            for (receive, (_, tag)) in self.receives.iter_mut().zip(pieces.clone()) {
                let Some(status) = receive.request.test()? else { return Ok(None) };
                if (status.source(), status.tag()) != (sender, tag) {
                    return Ok(Some(false));
                }
            }
        }
        Ok(Some(true))
    }

    /// Gives the pieces that have come, each in a buffer.
    fn cancel(mut self, ports: &Ports) -> Result<Vec<(Rank, i32, InFlight)>> {
        let (wire, mut arrived) = (&ports.link.wire, Vec::new());
        for (mut piece, (rows, _)) in self.receives.into_iter().zip(self.pieces) {
            let Some(status) = ports.bodies.cancel(&mut piece)? else { continue };
            if piece.buffer.is_none() {
                let rows = rows.start..rows.start + status.bytes() / wire.bytes(1);
                let buffer = piece.buffer.insert(ports.link.buffer(rows.len())?);
                wire.pack(self.target.slice(rows).as_ref().into(), buffer.uninit(0.., wire.row));
            }
            arrived.push((status.source(), status.tag(), piece));
        }
        Ok(arrived)
    }
}
