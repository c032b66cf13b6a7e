//! The ratios that h5mpi is meant to reach.

/// Case, baseline and ratio, for the shapes `particle`, `cell` and `event`.
const TARGETS: &[(&str, &str, f64)] = &[
    ("exchange", "rsmpi-derive", 6.0),
    ("exchange", "raw-bytes", 0.95),
    ("exchange-small", "rsmpi-derive", 1.2),
    ("redistribute", "rsmpi-derive", 4.0),
    ("all-reduce", "rsmpi-derive", 3.0),
    ("ragged-exchange", "best-serializer", 1.2),
    ("ragged-exchange-into", "best-serializer", 4.0),
    ("ragged-write", "hdf5-varlen", 2.0),
    ("ragged-read-into", "hdf5-varlen", 2.5),
    ("ghost-particles", "hand-pack", 2.0),
    ("table-write", "hdf5-packed", 1.0),
    ("table-write", "raw-write", 0.95),
    ("checkpoint-stall", "hdf5-packed", 6.0),
    // The price of an atomic flush: three syncs, two with a change of length, against one.
    ("log-flush", "hdf5-unjournaled", 0.1),
    ("table-read", "hdf5-packed", 3.5),
    ("subset-read", "hdf5-packed", 2.5),
    ("foreign-read", "hdf5-packed", 6.0),
    ("deflated-write", "hdf5-padded", 4.0),
    ("deflated-read", "hdf5-padded", 2.0),
    ("zstd-write", "hdf5-deflate", 6.0),
    ("halo", "subarray", 3.0),
    ("halo", "hand-pack", 2.0),
    ("halo-changed", "hand-pack", 2.0),
    ("halo-remote", "hand-pack", 1.0),
    ("block-halo", "hand-pack", 2.0),
    ("index-exchange", "petsc-sf", 2.0),
    ("grid-write", "raw-write", 0.9),
    ("grid-write-last-axis", "hyperslab-padded", 3.0),
    ("blocks-write", "raw-write", 0.85),
    ("record-file", "raw-write", 0.95),
    ("accumulate", "mpi-accumulate", 4.0),
    ("compile", "both-derives", 1.8),
];

/// Other shapes and cases must not lose, unless the baseline is the hardware's limit.
pub(super) fn target(case: &str, baseline: &str, shape: &str, size: usize) -> f64 {
    // A case on one process has the target of the one on ranks.
    let case = case.trim_end_matches("-serial");
    let listed = TARGETS.iter().find(|row| (row.0, row.1) == (case, baseline));
    let ratio = match listed {
        // A small table takes as long as opening it and waiting for the disk.
        Some(row @ (_, "hdf5-packed", _)) if size < 1 << 20 => row.2.min(1.0),
        // MPI already copies a cell as one run.
        Some(("exchange", "rsmpi-derive", _)) if shape == "cell" => 1.0,
        Some(("redistribute", ..)) if shape == "cell" => 1.5,
        Some(row) => row.2,
        None => 1.0,
    };
    // What follows a slash says how the records are arranged.
    if matches!(shape.split('/').next(), Some("particle" | "cell" | "event")) {
        ratio
    } else {
        ratio.min(1.0)
    }
}
