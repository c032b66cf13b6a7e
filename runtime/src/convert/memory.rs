//! Memory for plans to write to. Running out of it is an error, not an abort.

use std::mem::MaybeUninit;

use crate::error::{Result, error};
use crate::layout::{H5MpiType, Missing, fill_up};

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

/// Room for records whose stored fields are about to be filled in. Dropping it drops no record,
/// unless they have no fixed size: those start as placeholders.
pub(crate) struct NewRecords<T> {
    records: Vec<T>,
    count: usize,
}

impl<T: H5MpiType> NewRecords<T> {
    pub(crate) fn new(count: usize) -> Result<Self> {
        Self::reusing(Vec::new(), count)
    }

    /// Uses the memory of `records` if it is large enough, and also the allocations of those that
    /// have no fixed size. Skipped fields get their defaults all the same.
    pub(crate) fn reusing(mut records: Vec<T>, count: usize) -> Result<Self> {
        let keeps = const { !T::LAYOUT.has_fixed_size() } && !T::LAYOUT.has_skipped_fields();
        records.truncate(if keeps { count } else { 0 });
        if records.capacity() < count {
            // A vector that is filled again and again should not move whenever it grows a little.
            let capacity = count.saturating_add(records.capacity() / 4);
            let old = std::mem::replace(&mut records, allocate(capacity, count, size_of::<T>())?);
            records.extend(old);
        }
        if const { !T::LAYOUT.has_fixed_size() } {
            fill_up(&mut records, count);
        }
        Ok(Self { records, count })
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.records.as_mut_ptr().cast()
    }

    /// Gives the skipped fields their defaults.
    ///
    /// # Safety
    ///
    /// Every stored field of every record must hold a valid value.
    pub(crate) unsafe fn finish(mut self) -> Vec<T> {
        if self.records.len() == self.count {
            return self.records;
        }
        // SAFETY: there is room for `count` records, and with the skipped fields each is whole.
        unsafe {
            T::LAYOUT.complete(self.as_mut_ptr(), self.count, Missing::SkippedFields);
            self.records.set_len(self.count);
        }
        self.records
    }
}

fn allocate<T>(len: usize, count: usize, size: usize) -> Result<Vec<T>> {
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
