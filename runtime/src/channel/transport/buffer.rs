//! Staging buffers. Large ones are reused, because fresh pages cost more than filling them.

use std::ops::{Bound, RangeBounds};
use std::sync::Mutex;

use crate::convert;
use crate::error::Result;
use crate::records::{Element, Records, RecordsMut};
use crate::sync::lock;

/// The allocator reuses smaller buffers well enough.
const LEAST_POOLED_BYTES: usize = 2 << 10;
/// The pool keeps no more than this, and optional staging stops when as much is in use.
const BUDGET_BYTES: usize = 16 << 20;

static POOL: Mutex<Pool> = Mutex::new(Pool { spare: Vec::new(), spare_bytes: 0, used_bytes: 0 });

struct Pool {
    spare: Vec<convert::Buffer>,
    spare_bytes: usize,
    used_bytes: usize,
}

/// Bytes at a fixed address, which may include padding.
///
/// Invariant: they are read only where they were written, by a `Wire` or by a message from a rank
/// with the same wire, and as the same elements.
pub(crate) struct Buffer {
    bytes: convert::Buffer,
    len: usize,
}

impl Buffer {
    #[inline]
    pub(crate) fn new(len: usize) -> Result<Self> {
        if len < LEAST_POOLED_BYTES {
            return Ok(Self { bytes: convert::Buffer::uninit(len, 1)?, len });
        }
        let (mut pool, capacity) = (lock(&POOL), len.next_power_of_two().min(len + BUDGET_BYTES));
        let bytes = match pool.spare.iter().rposition(|spare| spare.len() == capacity) {
            Some(index) => {
                pool.spare_bytes -= capacity;
                pool.spare.remove(index)
            }
            None => convert::Buffer::uninit(capacity, 1)?,
        };
        pool.used_bytes += capacity;
        Ok(Self { bytes, len })
    }

    /// Whether only the buffers that a transfer cannot do without should be taken.
    pub(crate) fn are_scarce() -> bool {
        lock(&POOL).used_bytes >= BUDGET_BYTES
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    /// The place for the elements that fit in some of the bytes.
    #[inline]
    pub(crate) fn uninit(
        &mut self,
        bytes: impl RangeBounds<usize>,
        element: Element,
    ) -> RecordsMut<'_> {
        let (start, len) = self.place(bytes, element);
        // SAFETY: the range is in the buffer, which is borrowed exclusively.
        unsafe { RecordsMut::from_raw(self.as_mut_ptr().add(start), len, element, false) }
    }

    /// The elements that were written to some of the bytes.
    #[inline]
    pub(crate) fn records(&self, bytes: impl RangeBounds<usize>, element: Element) -> Records<'_> {
        let (start, len) = self.place(bytes, element);
        // SAFETY: the range is in the buffer, and by the type's invariant it holds such elements.
        unsafe { Records::from_raw(self.bytes.as_ptr().add(start), len, element) }
    }

    /// The offset of the first element in a range `a..b` or `a..`, and their number.
    #[inline]
    fn place(&self, bytes: impl RangeBounds<usize>, element: Element) -> (usize, usize) {
        let start = if let Bound::Included(&start) = bytes.start_bound() { start } else { 0 };
        let end = if let Bound::Excluded(&end) = bytes.end_bound() { end } else { self.len };
        assert!(start <= end && end <= self.len);
        (start, (end - start) / element.size())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let capacity = self.bytes.len();
        if capacity < LEAST_POOLED_BYTES {
            return;
        }
        let mut pool = lock(&POOL);
        pool.used_bytes -= capacity;
        if capacity <= BUDGET_BYTES {
            pool.spare.push(std::mem::take(&mut self.bytes));
            pool.spare_bytes += capacity;
        }
        while pool.spare_bytes > BUDGET_BYTES {
            pool.spare_bytes -= pool.spare.remove(0).len();
        }
    }
}
