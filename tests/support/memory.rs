//! How much memory some work takes, in bytes. Needs Linux.

use std::fs;

/// How far `work` raises the process's memory at its peak. The system tracks the peak only to
/// within about a megabyte.
pub fn peak_growth(work: impl FnOnce()) -> usize {
    fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    growth("/proc/self/status", "VmHWM:", work)
}

/// How much more memory the process holds after `work`, to the page. Pages of code, which come in
/// whenever they are first run, do not count.
pub fn lasting_growth(work: impl FnOnce()) -> usize {
    growth("/proc/self/smaps_rollup", "Anonymous:", work)
}

fn growth(file: &str, label: &str, work: impl FnOnce()) -> usize {
    let kibibytes = || {
        let text = fs::read_to_string(file).expect("the system's report");
        let line = text.lines().find_map(|line| line.strip_prefix(label)).expect("the figure");
        line.trim_end_matches("kB").trim().parse::<usize>().expect("a number")
    };
    let before = kibibytes();
    work();
    // Either figure can fall, even the peak.
    kibibytes().saturating_sub(before) << 10
}
