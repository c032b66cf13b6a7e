//! Asking for memory before it is needed.

/// Starts to bring `len` bytes into the cache. Any address will do.
#[inline]
pub(crate) fn prefetch(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..len).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is a hint, harmless at any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, len);
}

/// For a loop over adjacent records, since the hardware does not read ahead into the next page.
#[cfg(feature = "mpi")]
#[inline]
pub(crate) fn prefetch_ahead<T>(record: *const T) {
    const AHEAD_BYTES: usize = 4096;
    prefetch(record.cast::<u8>().wrapping_add(AHEAD_BYTES), 1);
}
