//! When to start writing the system's cache to the device.
//!
//! The device then works while the next rows are packed, and the final sync has little to wait for.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::ops::Range;

use super::system;

/// Write-back goes in aligned steps of this size. The system caches a file in large pieces, and
/// would write an unfinished one twice.
const STEP_BYTES: u64 = 2 << 20;
/// It stays this far behind a write with gaps, which other ranks may yet fill.
const GAP_LAG_BYTES: u64 = 4 << 20;

/// The write-back of one file by one process.
#[derive(Default)]
pub(crate) struct WriteBack {
    /// The bytes written at unknown offsets since write-back last started.
    unplaced: Cell<u64>,
}

impl WriteBack {
    /// Notes that `bytes` were written to `file`, within `span` if that is known. A failure shows
    /// when the file is synced.
    pub(crate) fn wrote(&self, file: &File, span: Option<Range<u64>>, bytes: usize) {
        let (start, len) = match span {
            Some(Range { start, end }) => {
                let lag = if end > start + bytes as u64 { GAP_LAG_BYTES } else { 0 };
                let step_below = |offset: u64| (offset - offset % STEP_BYTES).saturating_sub(lag);
                match step_below(end).saturating_sub(step_below(start)) {
                    0 => return,
                    len => (step_below(start), len),
                }
            }
            None if self.unplaced.get() + (bytes as u64) < STEP_BYTES => {
                return self.unplaced.set(self.unplaced.get() + bytes as u64);
            }
            None => (0, 0),
        };
        self.unplaced.set(0);
        system::start_write_back(file, start, len);
    }
}
