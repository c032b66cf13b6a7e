//! Copying records as they lie in memory.

use std::mem::discriminant;

use crate::prefetch::prefetch;
use crate::records::{Records, RecordsMut};

/// Copies the records at some positions end to end. It is [`gather`] for one record type.
pub(super) type Gather = fn(Records, &[u32], RecordsMut);

/// With a constant size, each copy is a few instructions.
pub(super) fn gather<T>(from: Records, positions: &[u32], mut to: RecordsMut) {
    /// The hardware cannot guess the positions.
    const AHEAD: usize = 16;
    let (size, source, target) = (size_of::<T>(), from.as_ptr(), to.as_mut_ptr());
    assert!(from.element().size() == size && to.byte_len() == positions.len() * size);
    for (index, &position) in positions.iter().enumerate() {
        let later = *positions.get(index + AHEAD).unwrap_or(&position) as usize;
        prefetch(source.wrapping_add(later * size), size.min(256));
        assert!((position as usize) < from.len());
        // SAFETY: both places are checked to be in their slices, which `to` being exclusive keeps apart.
        unsafe {
            source
                .add(position as usize * size)
                .copy_to_nonoverlapping(target.add(index * size), size);
        }
    }
}

/// Copies elements as they are, padding included, to room for the same kind of element. Gives the copy.
#[inline]
pub(crate) fn copy<'a>(from: Records, mut to: RecordsMut<'a>) -> RecordsMut<'a> {
    /// Above this, glibc uses a string instruction, which on AMD processors is many times slower for
    /// some pairs of addresses and for lines in another core's cache.
    const STEP: usize = 2 << 10;
    let len = from.byte_len();
    assert!(len == to.byte_len() && discriminant(&from.element()) == discriminant(&to.element()));
    // SAFETY: both slices have `len` bytes, and `to` being exclusive keeps them apart. All of it is
    // written.
    unsafe {
        for start in (0..len).step_by(STEP) {
            let target = to.as_mut_ptr().add(start);
            from.as_ptr().add(start).copy_to_nonoverlapping(target, STEP.min(len - start));
        }
        to.assume_init()
    }
}
