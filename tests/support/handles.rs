//! Counting MPI's handles through its profiling interface.

use std::path::PathBuf;

use crate::{Outcome, compile_shared};

/// A shim to preload, for [`Outcome::freed_handles`].
pub fn handle_counter() -> PathBuf {
    compile_shared(
        "handles.so",
        &[&concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/handles.c")],
    )
}

impl Outcome {
    /// Asserts that each rank freed all its handles, and of these kinds had some, but at most so
    /// many at once.
    pub fn freed_handles(&self, limits: &[(&str, usize)]) -> &Self {
        for (kind, _) in limits {
            self.printed(&format!("handles: {kind} "));
        }
        self.inspect(|output| {
            for line in output.lines().filter_map(|line| line.strip_prefix("handles: ")) {
                let words = Vec::from_iter(line.split(' '));
                assert_eq!(words[2], "0", "{} left", words[0]);
                if let Some((kind, limit)) = limits.iter().find(|(kind, _)| *kind == words[0]) {
                    assert!((1..=*limit).contains(&words[1].parse().unwrap()), "{kind} at once");
                }
            }
        })
    }
}
