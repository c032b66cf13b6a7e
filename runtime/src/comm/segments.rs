//! Memory that the ranks of a node share, in one segment for each.

use std::marker::PhantomData;

use bytemuck::Zeroable;

use super::mapping::Mapping;

/// A segment for each rank of a node, zero at first, that all of them can read and write.
///
/// It comes from an MPI shared-memory window, but has a mapping of its own and the window is freed
/// at once. So dropping it is not collective, it may outlive MPI, and each segment stays in place
/// for as long as any rank can reach it. One mapping covers them all, since a process may have
/// only some 65,000, and a node has hundreds of ranks.
pub(crate) struct SharedMemory {
    pub(super) pages: Mapping,
    /// Where each segment starts among the pages, and then their end.
    pub(super) starts: Vec<usize>,
    pub(super) page: usize,
    pub(super) own: usize,
    pub(super) id: u64,
}

/// Shared memory in which each segment has `count` values of `S`, which consists of atomics, and
/// then plain bytes.
pub(crate) struct SharedSignals<S> {
    memory: SharedMemory,
    count: usize,
    signals: PhantomData<S>,
}

impl SharedMemory {
    /// Each segment starts on a page, and no page is smaller.
    pub(crate) const ALIGN: usize = 4096;

    /// The start of the segment of the rank at `index` on the node.
    #[inline]
    pub(crate) fn segment(&self, index: usize) -> *mut u8 {
        self.pages.start().wrapping_add(self.starts[index])
    }

    /// The length of that segment, which is at least what its rank asked for.
    pub(crate) fn segment_len(&self, index: usize) -> usize {
        self.starts[index + 1] - self.starts[index] - self.page
    }

    /// This rank's index on the node.
    #[inline]
    pub(crate) fn own_index(&self) -> usize {
        self.own
    }

    pub(crate) fn own_segment(&self) -> *mut u8 {
        self.segment(self.own)
    }

    /// The same on all ranks of the node, and different for each allocation.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

impl<S: Zeroable + Sync> SharedSignals<S> {
    /// `memory` is new, and each of its segments has room for `count` signals.
    pub(super) fn new(memory: SharedMemory, count: usize) -> Self {
        const { assert!(align_of::<S>() <= SharedMemory::ALIGN) };
        Self { memory, count, signals: PhantomData }
    }

    /// This rank's index on the node.
    #[inline]
    pub(crate) fn own_index(&self) -> usize {
        self.memory.own
    }

    /// The signals of the rank at `index` on the node.
    #[inline]
    pub(crate) fn of(&self, index: usize) -> &[S] {
        // SAFETY: a segment is aligned for `S` and was zero, which is a valid `S`. Its first
        // `count` values are only ever reached through such references, and `S` is `Sync`.
        unsafe { std::slice::from_raw_parts(self.memory.segment(index).cast(), self.count) }
    }

    /// The bytes that follow those signals.
    #[inline]
    pub(crate) fn bytes(&self, index: usize) -> *mut [u8] {
        let (start, len) = (self.count * size_of::<S>(), self.memory.segment_len(index));
        std::ptr::slice_from_raw_parts_mut(
            self.memory.segment(index).wrapping_add(start),
            len - start,
        )
    }
}
