//! Short messages between the ranks of one node, through memory that they share.
//!
//! Such a message costs little more than its cache lines.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use mpi::Rank;

use super::block::copy;
use super::pipe::Pipe;
use crate::comm::communicator::Comm;
use crate::comm::shared::{Node, SharedMemory};
use crate::convert::prefetch;
use crate::error::Result;

/// The longest head and the longest parcel.
pub(crate) const HEAD_ROOM: usize = 4024;
pub(crate) const PARCEL_ROOM: usize = (10 << 10) - 8;
const INBOX_LEN: u64 = 32;

/// Keeps what different ranks write on different cache lines.
#[repr(C, align(128))]
struct Counter(AtomicU64);

/// Bytes that may be read once the stamp has the value that the reader expects.
#[repr(C, align(128))]
struct Slot<const LEN: usize> {
    stamp: AtomicU64,
    bytes: UnsafeCell<MaybeUninit<[u8; LEN]>>,
}

/// The heads that have been sent to one rank, by any rank of its node, in a ring.
#[repr(C)]
struct Inbox {
    reserved: Counter,
    taken: Counter,
    /// Heads that found the ring full and are still with MPI. While there are any, later heads
    /// take the same way, so that none overtakes another.
    diverted: Counter,
    slots: [Slot<HEAD_ROOM>; INBOX_LEN as usize],
}

/// The start of each rank's memory. A [`Table`] for each round follows.
#[repr(C)]
struct Segment {
    inbox: Inbox,
    pipe: Pipe,
}

/// What a rank shows its partner in one round of a meeting. Meetings use the two slots in turn: a
/// rank that begins one has finished the last, so all others have finished the one before.
type Table = [Slot<PARCEL_ROOM>; 2];

pub(crate) struct Nearby {
    node: Node,
    memory: SharedMemory,
    rank: Rank,
    rounds: u32,
    /// For each rank here, how many heads it had taken when last asked.
    known_taken: Vec<Cell<u64>>,
    pub(crate) has_all_ranks: bool,
}

/// A rank on this node, which may be this one.
#[derive(Clone, Copy)]
pub(crate) struct Neighbour<'a> {
    nearby: &'a Nearby,
    index: usize,
}

impl Nearby {
    /// Collective. There is none for a rank that shares memory with no other.
    pub(crate) fn new(comm: &Comm, rounds: u32) -> Result<Option<Self>> {
        let node = Node::new(comm, None)?;
        let memory = node.allocate(size_of::<Segment>() + rounds as usize * size_of::<Table>())?;
        let (rank, known_taken) = (comm.rank(), vec![Cell::new(0); node.size()]);
        let has_all_ranks = node.size() == comm.size() as usize;
        Ok(memory.map(|memory| Self { node, memory, rank, rounds, known_taken, has_all_ranks }))
    }

    #[inline]
    pub(crate) fn neighbour(&self, rank: Rank) -> Option<Neighbour<'_>> {
        let index = if self.has_all_ranks { rank as usize } else { self.node.index_of(rank)? };
        Some(Neighbour { nearby: self, index })
    }

    /// The sender and the bytes of the oldest head in the inbox, which stay until it is removed.
    #[inline]
    pub(crate) fn first_head(&self) -> Option<(Rank, *const u8)> {
        let inbox = self.own_inbox();
        let number = inbox.taken.0.load(Relaxed);
        let (sender, bytes) = inbox.slots[(number % INBOX_LEN) as usize].read(number)?;
        Some((sender.cast_signed(), bytes))
    }

    /// Frees the slot of the head that [`first_head`](Self::first_head) gave.
    #[inline]
    pub(crate) fn remove_head(&self) {
        let taken = &self.own_inbox().taken.0;
        taken.store(taken.load(Relaxed) + 1, Release);
    }

    /// Whether a rank of this node has a head for us with MPI.
    #[inline]
    pub(crate) fn has_diverted_heads(&self) -> bool {
        self.own_inbox().diverted.0.load(Acquire) > 0
    }

    /// Whether a diverted head that MPI holds is next in order. If so, it must be received.
    pub(crate) fn admit_diverted_head(&self) -> bool {
        let inbox = self.own_inbox();
        let is_empty = inbox.reserved.0.load(SeqCst) == inbox.taken.0.load(Relaxed);
        if is_empty {
            inbox.diverted.0.fetch_sub(1, SeqCst);
        }
        is_empty
    }

    /// Puts a parcel on this rank's table.
    ///
    /// # Safety
    ///
    /// `from` must point to `len` bytes, which are at most [`PARCEL_ROOM`].
    #[inline]
    pub(crate) unsafe fn show_parcel(&self, meeting: u64, round: u32, from: *const u8, len: usize) {
        let slot = self.table(self.memory.own_segment(), meeting, round);
        // SAFETY: passed on from the caller; no rank is still reading this slot.
        unsafe { copy(from, slot.start(), len) };
        slot.publish(meeting, 0);
    }

    pub(crate) fn own_pipe(&self) -> &Pipe {
        &self.segment(self.memory.own_segment()).pipe
    }

    #[inline]
    fn own_inbox(&self) -> &Inbox {
        &self.segment(self.memory.own_segment()).inbox
    }

    #[inline]
    fn segment(&self, segment: *mut u8) -> &Segment {
        // SAFETY: a segment is aligned, begins as zeros, and lives as long as `self`.
        unsafe { &*segment.cast() }
    }

    #[inline]
    fn table(&self, segment: *mut u8, meeting: u64, round: u32) -> &Slot<PARCEL_ROOM> {
        assert!(round < self.rounds);
        // SAFETY: as for the segment, which a table for each round follows.
        let table =
            unsafe { &*segment.add(size_of::<Segment>()).cast::<Table>().add(round as usize) };
        &table[(meeting % 2) as usize]
    }
}

impl<'a> Neighbour<'a> {
    pub(crate) fn pipe(self) -> &'a Pipe {
        &self.nearby.segment(self.nearby.memory.segment(self.index)).pipe
    }

    /// Has `write` put a head of at most [`HEAD_ROOM`] bytes into the neighbour's inbox. If that
    /// cannot be done now, the answer is no, and the head must be sent through MPI.
    #[inline]
    pub(crate) fn post_head(self, write: impl FnOnce(*mut u8)) -> bool {
        let Self { nearby, index } = self;
        let (inbox, known_taken) =
            (&nearby.segment(nearby.memory.segment(index)).inbox, &nearby.known_taken[index]);
        let has_room = |number: u64| {
            if number >= known_taken.get() + INBOX_LEN {
                known_taken.set(inbox.taken.0.load(Acquire));
            }
            number < known_taken.get() + INBOX_LEN && inbox.diverted.0.load(Acquire) == 0
        };
        let reserve = |number| has_room(number).then_some(number + 1);
        let Ok(number) = inbox.reserved.0.fetch_update(SeqCst, Relaxed, reserve) else {
            inbox.diverted.0.fetch_add(1, SeqCst);
            return false;
        };
        let slot = &inbox.slots[(number % INBOX_LEN) as usize];
        write(slot.start());
        slot.publish(number, nearby.rank.cast_unsigned());
        true
    }

    /// The neighbour's parcel, once it is there. It stays until the next meeting.
    #[inline]
    pub(crate) fn parcel(self, meeting: u64, round: u32) -> Option<*const u8> {
        let table = self.nearby.table(self.nearby.memory.segment(self.index), meeting, round);
        table.read(meeting).map(|(_, bytes)| bytes)
    }
}

impl<const LEN: usize> Slot<LEN> {
    #[inline]
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    /// Marks the bytes as those of message `number`, with a `note` for the reader. A slot is used
    /// again long before the low bits of the numbers repeat.
    #[inline]
    fn publish(&self, number: u64, note: u32) {
        self.stamp.store((number + 1) << 32 | u64::from(note), Release);
    }

    #[inline]
    fn read(&self, number: u64) -> Option<(u32, *const u8)> {
        // The second cache line then comes with the first, and not after it.
        prefetch(self.start().wrapping_add(64), 1);
        let stamp = self.stamp.load(Acquire);
        ((stamp >> 32) as u32 == (number + 1) as u32)
            .then(|| (stamp as u32, self.start().cast_const()))
    }
}
