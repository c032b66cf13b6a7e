//! Small buffers that each thread reuses, so that they stay in its cache.

use std::cell::{Cell, RefCell};

/// The size of a reused block, and so of a piece that is staged in one.
pub(crate) const BLOCK_BYTES: usize = 128 << 10;
/// What is worked on twice goes through in tiles of this size, which fit the first-level cache.
pub(crate) const TILE_BYTES: usize = 8 << 10;
/// A thread keeps no more blocks than this, and works ahead only while it uses fewer.
const MANY_BLOCKS: usize = (16 << 20) / BLOCK_BYTES;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

/// Uninitialised bytes at a fixed address, reached only through pointers.
pub(crate) struct Block(Vec<u8>);

impl Block {
    /// Room for at least `len` bytes.
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        IN_USE.set(IN_USE.get() + 1);
        let spare = || SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let reused = if len <= BLOCK_BYTES { spare() } else { None };
        Self(reused.unwrap_or_else(|| Vec::with_capacity(len.max(BLOCK_BYTES))))
    }

    /// Whether this thread should take only the blocks that it cannot do without.
    pub(crate) fn are_scarce() -> bool {
        IN_USE.get() >= MANY_BLOCKS
    }

    #[inline]
    pub(crate) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        IN_USE.set(IN_USE.get() - 1);
        // A thread that is ending has no list any more, and the block is freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if self.0.capacity() == BLOCK_BYTES && spare.len() < MANY_BLOCKS {
                spare.push(std::mem::take(&mut self.0));
            }
        });
    }
}

/// Copies bytes. From 2 KiB on, glibc would use a string instruction, which on AMD processors is
/// many times slower for some pairs of addresses and for lines in another core's cache.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline]
pub(crate) unsafe fn copy(mut from: *const u8, mut to: *mut u8, mut len: usize) {
    const STEP: usize = 2 << 10;
    // SAFETY: passed on from the caller.
    unsafe {
        while len > STEP {
            from.copy_to_nonoverlapping(to, STEP);
            (from, to, len) = (from.add(STEP), to.add(STEP), len - STEP);
        }
        from.copy_to_nonoverlapping(to, len);
    }
}
