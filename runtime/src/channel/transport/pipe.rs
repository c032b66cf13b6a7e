//! Pieces of a stream between two ranks of one node, through memory that they share.
//!
//! Records that have to be packed or picked are copied anyway. Here that copy is the only one at
//! each end, where MPI would add a third.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use mpi::Rank;

pub(crate) const PIECE_BYTES: usize = 32 << 10;
const SLOTS: usize = 8;
const FREE: u64 = 0;
/// The low bits of a label count the pieces of a stream, of which only a few are here at a time.
const PIECE_BITS: u32 = 8;

/// The pieces that one rank is sending. Only a call that stays until they have been taken may use
/// it, so no piece is left over, and a receiver and a tag are enough to name a stream.
#[repr(C, align(128))]
pub(crate) struct Pipe {
    labels: [AtomicU64; SLOTS],
    slots: [UnsafeCell<MaybeUninit<[u8; PIECE_BYTES]>>; SLOTS],
}

/// Names one piece of one stream.
#[derive(Clone, Copy)]
pub(crate) struct PieceLabel(u64);

impl PieceLabel {
    pub(crate) fn new(receiver: Rank, tag: c_int, piece: usize) -> Self {
        let stream = (receiver as u64 + 1) << 24 | tag as u64;
        Self((stream << PIECE_BITS) | (piece as u64 % (1 << PIECE_BITS)))
    }
}

impl Pipe {
    /// Has `write` fill a free slot, if there is one. For the pipe's own rank alone.
    pub(crate) fn put(&self, label: PieceLabel, write: impl FnOnce(*mut u8)) -> bool {
        self.turn(FREE, label.0, write)
    }

    /// Shows a piece to `read`, if it has come. For the rank that the label names alone.
    pub(crate) fn take(&self, label: PieceLabel, read: impl FnOnce(*mut u8)) -> bool {
        self.turn(label.0, FREE, read)
    }

    /// Whether any piece of the label's stream is still to be taken.
    pub(crate) fn holds_stream(&self, label: PieceLabel) -> bool {
        self.labels.iter().any(|held| held.load(Acquire) >> PIECE_BITS == label.0 >> PIECE_BITS)
    }

    fn turn(&self, old: u64, new: u64, work: impl FnOnce(*mut u8)) -> bool {
        let slot = self.labels.iter().position(|label| label.load(Acquire) == old);
        if let Some(slot) = slot {
            work(self.slots[slot].get().cast());
            self.labels[slot].store(new, Release);
        }
        slot.is_some()
    }
}
