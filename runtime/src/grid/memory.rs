//! The cells of a grid or a window: shared with the node if they can be, and otherwise on the heap.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use allocator_api2::alloc::{AllocError, Allocator};

use crate::comm::shared::{Node, SharedMemory};
use crate::convert::Buffer;
use crate::error::Result;

const CACHE_LINE: usize = 64;

/// A vector whose memory may be shared. It cannot grow.
pub(crate) type CellVec<T> = allocator_api2::vec::Vec<T, Memory>;

/// Room for the cells of one vector.
pub(crate) struct Memory {
    /// The first of `len` bytes of the owner's, until the vector has taken them. It is boxed
    /// because an atomic inside a grid would stop loops over `&Grid` from being vectorised.
    start: Box<AtomicPtr<u8>>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Heap(#[expect(dead_code)] Buffer),
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    Shared(Arc<SharedMemory>),
}

impl Memory {
    /// Room for `len` cells, whose size does not overflow. With a node, it is collective there.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(crate) fn new<T>(node: Option<&Node>, len: usize) -> Result<Self> {
        #[cfg(feature = "mpi")]
        if let Some(node) = node.filter(|_| align_of::<T>() <= SharedMemory::ALIGN)
            && let Some(memory) = node.allocate(len * size_of::<T>())?
        {
            return Ok(Self::in_segment(memory, 0));
        }
        let spare = align_of::<T>().max(CACHE_LINE).div_ceil(size_of::<T>());
        let mut buffer = Buffer::uninit(len + spare, size_of::<T>())?;
        let (start, len) = (Box::new(buffer.as_mut_ptr().into()), buffer.len());
        Ok(Self { start, len, owner: Owner::Heap(buffer) })
    }

    /// This rank's segment, from `offset` on.
    #[cfg(feature = "mpi")]
    pub(crate) fn in_segment(memory: SharedMemory, offset: usize) -> Self {
        let start = Box::new(memory.own_segment().wrapping_add(offset).into());
        let len = memory.segment_len(memory.own_index()).saturating_sub(offset);
        Self { start, len, owner: Owner::Shared(Arc::new(memory)) }
    }

    pub(crate) fn shared(&self) -> Option<&Arc<SharedMemory>> {
        if let Owner::Shared(memory) = &self.owner { Some(memory) } else { None }
    }

    /// Moves the first `len` of `cells` here. They must fit.
    pub(crate) fn fill<T>(self, len: usize, cells: impl Iterator<Item = T>) -> CellVec<T> {
        let mut vector = CellVec::with_capacity_in(len, self);
        vector.extend(cells.take(len));
        vector
    }
}

// SAFETY: the one block is within the owner's bytes, which neither move nor are freed while it
// lives. Other ranks use them only during a call that borrows the cells exclusively.
unsafe impl Allocator for Memory {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let start = NonNull::new(self.start.swap(std::ptr::null_mut(), Relaxed));
        let start = start.ok_or(AllocError)?.as_ptr();
        let lead = start.align_offset(layout.align().max(CACHE_LINE));
        let fits = lead.saturating_add(layout.size()) <= self.len;
        let first = NonNull::new(start.wrapping_add(lead)).filter(|_| fits).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(first, layout.size()))
    }

    unsafe fn deallocate(&self, _: NonNull<u8>, _: Layout) {}
}
