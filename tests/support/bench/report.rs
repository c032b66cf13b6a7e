//! The table and its JSON form.

use std::time::Duration;

use serde_json::json;

use super::targets::target;
use super::timer::Times;

pub(super) struct Line<'a> {
    pub(super) case: &'a str,
    pub(super) baseline: &'a str,
    pub(super) shape: &'a str,
    pub(super) size: usize,
    pub(super) times: Times,
}

pub(super) fn print_heading() {
    let names = ["case", "baseline", "shape", "size", "theirs", "h5mpi", "ratio", "target"];
    println!("{}", columns(names));
}

fn columns([case, baseline, shape, size, theirs, ours, ratio, target]: [&str; 8]) -> String {
    format!(
        "{case:<21} {baseline:<18} {shape:<10} {size:>8} {theirs:>9} {ours:>9} {ratio:>6} {target:>6}"
    )
}

impl Line<'_> {
    pub(super) fn text(&self) -> String {
        let Self { case, baseline, shape, size, times } = self;
        let [theirs, ours] =
            [times.baseline, times.h5mpi].map(|s| format!("{:.2?}", Duration::from_secs_f64(s)));
        let (ratio, target) = (format!("{:.2}", times.ratio), target(case, baseline, shape, *size));
        let (size, wanted) = (size.to_string(), target.to_string());
        columns([case, baseline, shape, &size, &theirs, &ours, &ratio, &wanted])
            + if times.ratio < target { "  MISS" } else { "" }
    }

    pub(super) fn json(&self) -> String {
        let [case, baseline, shape] = [self.case, self.baseline, self.shape].map(|s| json!(s));
        let (size, ratio) = (self.size, self.times.ratio);
        format!(
            r#"{{"case": {case}, "baseline": {baseline}, "shape": {shape}, "size": {size}, "ratio": {ratio:.3}}}"#
        )
    }
}
