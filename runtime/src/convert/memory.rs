//! Memory for plans to write to. Running out of it is an error, not an abort.

use std::mem::MaybeUninit;

use crate::error::{Result, error};
use crate::layout::{H5MpiType, Kind, Layout};

/// Bytes on their way between records and a file or a message. They may come to include padding,
/// so they are reached only through pointers.
#[derive(Default)]
pub(crate) struct Buffer(Vec<MaybeUninit<u8>>);

impl Buffer {
    /// Room for `count` records of `size` bytes, all zero.
    pub(crate) fn zeroed(count: usize, size: usize) -> Result<Self> {
        let mut buffer = Self::uninit(count, size)?;
        buffer.0.fill(MaybeUninit::new(0));
        Ok(buffer)
    }

    /// Room for `count` records of `size` bytes.
    pub(crate) fn uninit(count: usize, size: usize) -> Result<Self> {
        let len = count.saturating_mul(size);
        let mut bytes = allocate(len, count, size)?;
        // SAFETY: there is room, and these elements need no initialising.
        unsafe { bytes.set_len(len) };
        Ok(Self(bytes))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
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
        records.truncate(
            if const { T::LAYOUT.has_fixed_size() } || T::LAYOUT.has_skipped_fields() {
                0
            } else {
                count
            },
        );
        if records.capacity() < count {
            // A vector that is filled again and again should not move whenever it grows a little.
            let capacity = count.saturating_add(records.capacity() / 4);
            let old = std::mem::replace(&mut records, allocate(capacity, count, size_of::<T>())?);
            records.extend(old);
        }
        if const { !T::LAYOUT.has_fixed_size() } {
            // SAFETY: there is room for `count` records, and then they are valid.
            unsafe {
                T::LAYOUT.write_placeholders(
                    records.as_mut_ptr().add(records.len()).cast(),
                    count - records.len(),
                );
                records.set_len(count);
            }
        }
        Ok(Self { records, count })
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.records.as_mut_ptr().cast()
    }

    /// The room, for `RecordsMut::uninit`.
    pub(crate) fn room(&mut self) -> &mut [MaybeUninit<T>] {
        const { T::LAYOUT.assert_fixed_size("this call reads each record as one block of bytes") };
        &mut self.records.spare_capacity_mut()[..self.count]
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
            init_skipped(T::LAYOUT, self.as_mut_ptr(), size_of::<T>(), self.count);
            self.records.set_len(self.count);
        }
        self.records
    }
}

/// Writes the default of each skipped field, at any depth, without dropping what was there.
///
/// # Safety
///
/// `first` must point to room for `count` values of the layout, `stride` bytes apart.
unsafe fn init_skipped(layout: &Layout, first: *mut u8, stride: usize, count: usize) {
    if count == 0 || !layout.has_skipped() {
        return;
    }
    // SAFETY: every element and field lies within a value of the layout.
    unsafe {
        if let Kind::Array { element, len } = layout.kind() {
            for index in 0..count {
                init_skipped(element, first.add(index * stride), element.size(), len);
            }
        }
        for field in layout.fields() {
            let first = first.add(field.offset());
            match (field.layout(), field.default()) {
                (Some(inner), _) => init_skipped(inner, first, stride, count),
                (None, Some(maker)) => maker.fill(first, stride, count),
                (None, None) => unreachable!("a skipped field is made with its default"),
            }
        }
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
