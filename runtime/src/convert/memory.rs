//! Memory for plans to write to. Running out of it is an error, not an abort.

use std::mem::MaybeUninit;

use crate::error::{Result, error};

/// Bytes on their way between records and a file or a message. They may come to include padding,
/// so they are reached only through pointers.
#[derive(Default)]
pub(crate) struct Buffer {
    /// The bytes are its spare capacity.
    room: Vec<u8>,
    len: usize,
}

impl Buffer {
    /// Room for `count` records of `size` bytes, all zero.
    pub(crate) fn zeroed(count: usize, size: usize) -> Result<Self> {
        let mut buffer = Self::uninit(count, size)?;
        buffer.bytes().fill(MaybeUninit::new(0));
        Ok(buffer)
    }

    /// Room for `count` records of `size` bytes.
    pub(crate) fn uninit(count: usize, size: usize) -> Result<Self> {
        let len = count.saturating_mul(size);
        Ok(Self { room: allocate(len, count, size)?, len })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.room.spare_capacity_mut()[..self.len]
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.room.as_ptr()
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.room.as_mut_ptr()
    }
}

/// An empty vector with room for `len` items. The error speaks of `count` records of `size` bytes.
pub(crate) fn allocate<T>(len: usize, count: usize, size: usize) -> Result<Vec<T>> {
    let mut room = Vec::<T>::new();
    room.try_reserve_exact(len)
        .map_err(|_| error!(Limit, "not enough memory for {count} records of {size} bytes"))?;
    prefer_huge_pages(room.as_mut_ptr().cast(), len * size_of::<T>());
    Ok(room)
}

/// Faulting in fresh memory page by page costs more than filling it.
fn prefer_huge_pages(start: *mut u8, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let lead = start.align_offset(HUGE_PAGE);
    let whole_pages = len.saturating_sub(lead) / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if whole_pages > 0 {
        // SAFETY: the range is ours, and this advice changes no contents. A refusal does no harm.
        unsafe { libc::madvise(start.add(lead).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = whole_pages;
}
