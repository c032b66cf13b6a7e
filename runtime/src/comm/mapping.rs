//! A second mapping of shared pages, which outlives the first. Only Linux can make one.

#[cfg(target_os = "linux")]
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::AsRawFd;

use rustix::param::page_size;

/// Whole pages of shared memory, unmapped on drop.
pub(crate) struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to the process, and this type never touches what is in it.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps all but one page of the `len` bytes at `start` again, unless they are not shared.
    ///
    /// # Safety
    ///
    /// The bytes must be mapped.
    pub(crate) unsafe fn of_pages_within(start: *mut u8, len: usize) -> Option<Self> {
        let page = page_size();
        let (first, len) = (start.map_addr(|at| at.next_multiple_of(page)), len.checked_sub(page)?);
        #[cfg(target_os = "linux")]
        // SAFETY: with an old size of zero, the old mapping stays as it is.
        let start = unsafe { remap(first, 0, len, None) };
        #[cfg(not(target_os = "linux"))]
        let (start, _) = (libc::MAP_FAILED, first);
        (start != libc::MAP_FAILED).then(|| Self { start: start.cast(), len })
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    /// Zeroes a part of it, near this rank's core, and tells whether there was memory for it all.
    ///
    /// The kernel does the writing, since it gets an error where we would get `SIGBUS`.
    pub(crate) fn commit(&self, part: &Range<usize>) -> bool {
        assert!(part.end <= self.len);
        let Ok(zeros) = std::fs::File::open("/dev/zero") else { return false };
        let mut done = part.start;
        while done < part.end {
            // SAFETY: the rest of the part is writable, and not yet in use.
            match unsafe {
                libc::read(zeros.as_raw_fd(), self.start.add(done).cast(), part.end - done)
            } {
                ..=0 => return false,
                count => done += count as usize,
            }
        }
        true
    }

    /// Asks for huge pages in a part of it, which Linux gives to shared memory only on request.
    /// Walking across the last axis of a large grid otherwise misses the TLB at every cell. It may
    /// move the mapping.
    #[cfg(target_os = "linux")]
    pub(crate) fn prefer_huge_pages(&mut self, part: &Range<usize>) -> Option<()> {
        const HUGE_PAGE: usize = 2 << 20;
        const MADV_COLLAPSE: i32 = 25;
        if part.len() < 2 * HUGE_PAGE {
            return None;
        }
        // A huge page must be aligned both in the file and in memory.
        let (maps, name) = (std::fs::read_to_string("/proc/self/maps").ok()?, self.start.addr());
        let line = maps.lines().find(|line| line.starts_with(&format!("{name:x}-")))?;
        let offset = usize::from_str_radix(line.split(' ').nth(2)?, 16).ok()?;
        // SAFETY: the mapping moves into addresses that were just reserved, of which the rest are
        // given back. Nothing points into it yet, and collapsing changes no contents.
        unsafe {
            let (len, flags) = (self.len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let room = libc::mmap(std::ptr::null_mut(), len + HUGE_PAGE, 0, flags, -1, 0);
            let room = (room != libc::MAP_FAILED).then_some(room)?;
            let lead = offset.wrapping_sub(room.addr()) % HUGE_PAGE;
            let target = room.add(lead);
            libc::munmap(room, lead);
            libc::munmap(target.add(len), HUGE_PAGE - lead);
            // A move that fails may have freed its target, which another thread may then have taken.
            if remap(self.start, len, len, Some(target)) != target {
                return None;
            }
            self.start = target.cast();
            (libc::madvise(target.add(part.start), part.len(), MADV_COLLAPSE) == 0).then_some(())
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

/// `mremap` as a bare system call: MPI libraries replace the function, and some lose its target.
///
/// # Safety
///
/// Nothing may use the `old` bytes at `start`, or the `new` bytes at `to`.
#[cfg(target_os = "linux")]
unsafe fn remap(start: *mut u8, old: usize, new: usize, to: Option<*mut c_void>) -> *mut c_void {
    let flags = libc::MREMAP_MAYMOVE | to.map_or(0, |_| libc::MREMAP_FIXED);
    let to = to.unwrap_or_default();
    // SAFETY: the call changes only the two ranges of addresses, which nothing uses.
    unsafe { libc::syscall(libc::SYS_mremap, start, old, new, flags as usize, to) as *mut c_void }
}

pub(crate) fn is_mapped(address: *mut u8) -> bool {
    let page = address.map_addr(|at| at - at % page_size());
    // SAFETY: an asynchronous flush changes nothing, and fails where nothing is mapped.
    unsafe { libc::msync(page.cast(), 1, libc::MS_ASYNC) == 0 }
}

/// Whether `len` bytes fit where MPI keeps shared memory, leaving an eighth as much for messages.
pub(crate) fn has_room_for(len: usize) -> bool {
    rustix::fs::statvfs("/dev/shm").is_ok_and(|disk| {
        u128::from(disk.f_bavail) * u128::from(disk.f_frsize) > (len + len / 8) as u128
    })
}
