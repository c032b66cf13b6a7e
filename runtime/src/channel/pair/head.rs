//! A message from one rank to another: a head, and then a body unless the records fit in the head.
//!
//! The head says how long the body is, so a receive never has to probe or to truncate.

use std::ffi::c_int;

use crate::channel::address::Tag;
use crate::channel::transport::nearby::HEAD_ROOM;
use crate::channel::transport::stream::Cut;
use crate::channel::transport::tags::{self, Lane};
use crate::channel::transport::wire::Wire;

/// Records of up to so many bytes ride in the head, which MPI then sends without a handshake.
const INLINE_BYTES: usize = 4000;
const _: () = assert!(size_of::<[u64; 3]>() + INLINE_BYTES <= HEAD_ROOM);
/// Stands in the first word for a length that is in the second.
const LONG: u16 = u16::MAX;

/// The lane of a body that goes through its sender's pipe.
pub(super) const PIPE: Lane = Lane::MAX;

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) len: usize,
    pub(super) tag: Tag,
    pub(super) lane: Lane,
    /// The length that the sender expects in return, if this is half of an exchange.
    pub(super) expects: Option<usize>,
}

impl Head {
    /// The bytes of the head itself. Most have one word, so that a small record shares its line.
    #[inline]
    pub(super) fn size(self) -> usize {
        let is_short =
            self.len < LONG.into() && self.lane == 0 && self.expects < Some(u32::MAX as usize);
        if is_short { size_of::<u64>() } else { size_of::<[u64; 3]>() }
    }

    /// # Safety
    ///
    /// `to` must have room for the head.
    #[inline]
    pub(super) unsafe fn write(self, to: *mut u8) {
        let first = |len: u16, rest: u64| u64::from(len) | u64::from(self.tag) << 16 | rest << 32;
        let expects = self.expects.map_or(0, |len| len as u64 + 1);
        // SAFETY: passed on from the caller.
        unsafe {
            if self.size() == size_of::<u64>() {
                to.cast::<u64>().write_unaligned(first(self.len as u16, expects));
            } else {
                let words = [first(LONG, self.lane.into()), self.len as u64, expects];
                to.cast::<[u64; 3]>().write_unaligned(words);
            }
        }
    }

    /// # Safety
    ///
    /// `from` must point to a head.
    #[inline]
    pub(super) unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller vouches for one word, which says whether there are more.
        let word = |index| unsafe { from.cast::<u64>().add(index).read_unaligned() };
        let first = word(0);
        let (len, lane, expects) = match first as u16 {
            LONG => (word(1), first >> 32, word(2)),
            len => (len.into(), 0, first >> 32),
        };
        let expects = (expects as usize).checked_sub(1);
        Self { len: len as usize, tag: (first >> 16) as Tag, lane: lane as Lane, expects }
    }

    /// The bytes of the records that ride in the head, unless they follow in a body.
    #[inline]
    pub(super) fn inline_bytes(self, wire: &Wire) -> Option<usize> {
        Some(self.len * wire.size).filter(|&bytes| bytes <= INLINE_BYTES)
    }

    #[inline]
    pub(super) fn needs_lane(self, wire: &Wire) -> bool {
        self.lane != PIPE && !wire.is_verbatim() && self.len > Cut::of_slice(wire).piece_len
    }

    pub(super) fn cut(self, wire: &Wire) -> Cut {
        if self.lane == PIPE { Cut::piped(wire) } else { Cut::of_slice(wire) }
    }

    /// MPI's tag for the body. Bodies without a lane are sent, and asked for, whole and in order.
    pub(super) fn body_tag(self, wire: &Wire) -> c_int {
        match self.needs_lane(wire) {
            true => tags::of_lane(self.lane),
            false => tags::of_body(self.tag),
        }
    }
}
