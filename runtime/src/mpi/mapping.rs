//! A second mapping of shared pages, which outlives the first. Only Linux can make one.

use std::os::fd::AsRawFd;

/// Whole pages of shared memory, unmapped on drop.
pub(super) struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to the process, and this type never touches what is in it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps all but one page of the `len` bytes at `start` again, unless they are not shared.
    ///
    /// # Safety
    ///
    /// The bytes must be mapped.
    pub(super) unsafe fn of_pages_within(start: *mut u8, len: usize) -> Option<Self> {
        let page = page_size();
        let (first, len) = (start.map_addr(|at| at.next_multiple_of(page)), len.checked_sub(page)?);
        #[cfg(target_os = "linux")]
        // SAFETY: with an old size of zero, the old mapping stays as it is.
        let start = unsafe { libc::mremap(first.cast(), 0, len, libc::MREMAP_MAYMOVE) };
        #[cfg(not(target_os = "linux"))]
        let (start, _) = (libc::MAP_FAILED, first);
        (start != libc::MAP_FAILED).then(|| Self { start: start.cast(), len })
    }

    #[inline]
    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }

    /// Zeroes the pages, near this rank's core, and tells whether there was memory for them all.
    ///
    /// The kernel does the writing, since it gets an error where we would get `SIGBUS`.
    pub(super) fn commit(&self) -> bool {
        let Ok(zeros) = std::fs::File::open("/dev/zero") else { return false };
        let mut done = 0;
        while done < self.len {
            // SAFETY: the rest of the mapping is writable, and not yet in use.
            match unsafe {
                libc::read(zeros.as_raw_fd(), self.start.add(done).cast(), self.len - done)
            } {
                ..=0 => return false,
                count => done += count as usize,
            }
        }
        true
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

pub(super) fn page_size() -> usize {
    // SAFETY: this only asks.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(super) fn is_mapped(address: *mut u8) -> bool {
    let page = address.map_addr(|at| at - at % page_size());
    // SAFETY: an asynchronous flush changes nothing, and fails where nothing is mapped.
    unsafe { libc::msync(page.cast(), 1, libc::MS_ASYNC) == 0 }
}

/// Whether `len` bytes fit where MPI keeps shared memory, leaving an eighth as much for messages.
pub(super) fn has_room_for(len: usize) -> bool {
    // SAFETY: the path ends in a zero, and the struct is all integers.
    let (code, disk) = unsafe {
        let mut disk = std::mem::zeroed::<libc::statvfs>();
        (libc::statvfs(c"/dev/shm".as_ptr(), &mut disk), disk)
    };
    code == 0 && u128::from(disk.f_bavail) * u128::from(disk.f_frsize) > (len + len / 8) as u128
}
