//! The cells of a grid or a window: shared with the node if they can be, and otherwise on the heap.

use std::ops::{Deref, DerefMut};

use crate::comm::shared::{Node, SharedMemory};
use crate::convert::Buffer;
use crate::error::Result;

const CACHE_LINE: usize = 64;

/// Room for cells. It never drops any.
pub(crate) enum Memory {
    Heap(Buffer),
    Shared(SharedMemory),
}

/// A boxed slice whose memory may be shared.
pub(crate) struct CellBox<T> {
    /// Invariant: valid cells, within the owner's memory.
    cells: *mut [T],
    owner: Owner<T>,
}

enum Owner<T> {
    Vector(#[expect(dead_code)] Vec<T>),
    Memory(Memory),
}

// SAFETY: it owns its cells, as a `Vec` does.
unsafe impl<T: Send> Send for CellBox<T> {}
// SAFETY: a shared reference gives only a `&[T]`.
unsafe impl<T: Sync> Sync for CellBox<T> {}

impl Memory {
    /// Room for `len` cells, whose size does not overflow. With a node, it is collective there.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(crate) fn new<T>(node: Option<&Node>, len: usize) -> Result<Self> {
        #[cfg(feature = "mpi")]
        if let Some(node) = node.filter(|_| align_of::<T>() <= SharedMemory::ALIGN)
            && let Some(memory) = node.allocate(len * size_of::<T>())?
        {
            return Ok(Self::Shared(memory));
        }
        let spare = align_of::<T>().max(CACHE_LINE).div_ceil(size_of::<T>());
        Buffer::uninit(len + spare, size_of::<T>()).map(Self::Heap)
    }

    fn bytes(&mut self) -> (*mut u8, usize) {
        match self {
            Self::Heap(buffer) => (buffer.as_mut_ptr(), buffer.len()),
            #[cfg(feature = "mpi")]
            Self::Shared(memory) => (memory.own_segment(), memory.segment_len(memory.own_index())),
            #[cfg(not(feature = "mpi"))]
            Self::Shared(memory) => match *memory {},
        }
    }
}

impl<T> CellBox<T> {
    /// Moves `cells` to the first aligned place that is at least `offset` bytes into `memory`.
    /// Panics if they do not fit.
    pub(crate) fn new(mut memory: Memory, offset: usize, cells: impl Iterator<Item = T>) -> Self {
        let (start, bytes) = memory.bytes();
        let align = align_of::<T>().max(CACHE_LINE);
        let offset = (start.addr() + offset).next_multiple_of(align) - start.addr();
        let (first, mut len) = (start.wrapping_add(offset).cast::<T>(), 0);
        let room = bytes.saturating_sub(offset) / size_of::<T>();
        for cell in cells {
            assert!(len < room);
            // SAFETY: the place is aligned, and within memory that nobody else uses yet.
            unsafe { first.add(len).write(cell) };
            len += 1;
        }
        Self { cells: std::ptr::slice_from_raw_parts_mut(first, len), owner: Owner::Memory(memory) }
    }

    /// The cells, and the shared memory that they are in.
    #[inline]
    pub(crate) fn cells_and_memory(&mut self) -> (&mut [T], Option<&SharedMemory>) {
        let shared = match &self.owner {
            Owner::Memory(Memory::Shared(memory)) => Some(memory),
            _ => None,
        };
        // SAFETY: the cells are valid and ours. Other ranks use them only during a call that has
        // such a borrow.
        (unsafe { &mut *self.cells }, shared)
    }
}

impl<T> From<Vec<T>> for CellBox<T> {
    fn from(mut vector: Vec<T>) -> Self {
        let cells = std::ptr::slice_from_raw_parts_mut(vector.as_mut_ptr(), vector.len());
        Self { cells, owner: Owner::Vector(vector) }
    }
}

impl<T> Deref for CellBox<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the cells are valid, and others change them only while they are borrowed mutably.
        unsafe { &*self.cells }
    }
}

impl<T> DerefMut for CellBox<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        self.cells_and_memory().0
    }
}

impl<T> Drop for CellBox<T> {
    fn drop(&mut self) {
        if let Owner::Memory(_) = self.owner {
            // SAFETY: the cells are valid, and such memory does not drop them.
            unsafe { self.cells.drop_in_place() }
        }
    }
}
