//! Records with a string and a list on one process, beside HDF5's own variable-length types.

use std::path::Path;

use h5mpi::H5MpiType;
use hdf5::types::{VarLenArray, VarLenUnicode};
use hdf5::{H5Type, OpenMode};

use crate::Team;
use crate::write::{OURS, THEIRS, compare};

/// `event` has 0 to 32 hits. `long-event`, which was not tuned for, has a hundred times as many.
const SHAPES: [(&str, usize, [usize; 2]); 2] =
    [("event", 1, [100, 100_000]), ("long-event", 100, [10, 1000])];

#[derive(H5MpiType, Clone, Copy, PartialEq)]
#[repr(C)]
struct Hit {
    pos: [f32; 3],
    layer: u16,
    energy: f64,
}

#[derive(H5MpiType, Clone, PartialEq)]
struct Event {
    id: u64,
    label: String,
    hits: Vec<Hit>,
}

#[derive(H5Type, Clone, PartialEq)]
#[repr(C)]
struct Twin {
    id: u64,
    label: VarLenUnicode,
    hits: VarLenArray<Hit>,
}

fn samples(len: usize, scale: usize) -> (Vec<Event>, Vec<Twin>) {
    let event = |i: usize| {
        let noise = |k: usize| ((i * 64 + k) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
        let hit = |k| Hit {
            pos: [1.0, 0.5, 0.25].map(|factor| noise(k) as f32 * factor),
            layer: noise(k) as u16,
            energy: (noise(k) as f64).sqrt(),
        };
        let hits = (0..noise(63) as usize % 33 * scale).map(hit).collect();
        Event { id: i as u64, label: format!("event {i}"), hits }
    };
    let twin = |Event { id, label, hits }: &Event| Twin {
        id: *id,
        label: label.parse().unwrap(),
        hits: VarLenArray::from_slice(hits),
    };
    let events = Vec::from_iter((0..len).map(event));
    let twins = events.iter().map(twin).collect();
    (events, twins)
}

fn write_theirs(team: Team, path: &Path, twins: &[Twin]) {
    let file = team.baseline_file(path, OpenMode::Create);
    file.new_dataset_builder().with_data(twins).create("t").unwrap();
    team.bench.close_durably(file, path, false);
}

fn write_ours(team: Team, path: &Path, events: &[Event]) {
    let file = team.create(path);
    file.write("t", events).unwrap();
    file.close().unwrap();
}

pub(crate) fn ragged_write(team: Team) {
    let (theirs, ours) = (team.bench.path(THEIRS), team.bench.path(OURS));
    for (shape, scale, sizes) in SHAPES {
        for row in team.bench.rows(shape, sizes) {
            let (events, twins) = samples(row.size(), scale);
            let baseline = || write_theirs(team, &theirs, &twins);
            compare(team, &row, "hdf5-varlen", baseline, || write_ours(team, &ours, &events));
            for path in [&theirs, &ours] {
                team.work(|| assert!(team.open(path).read::<Event>("t").unwrap() == events));
                team.bench.remove(path);
            }
        }
    }
}

/// Each side reads its own file. The `hdf5` crate can only make new records.
pub(crate) fn ragged_read_into(team: Team) {
    let (theirs, ours) = (team.bench.path(THEIRS), team.bench.path(OURS));
    for (shape, scale, sizes) in SHAPES {
        for row in team.bench.rows(shape, sizes) {
            let (events, twins) = samples(row.size(), scale);
            let files = team.work(|| {
                write_theirs(team, &theirs, &twins);
                write_ours(team, &ours, &events);
                (team.baseline_file(&theirs, OpenMode::Read), team.open(&ours))
            });
            let (mut new, mut reused) =
                (Vec::<Twin>::new(), Vec::from_iter(events.iter().rev().cloned()));
            let mut baseline =
                |file: &hdf5::File| new = file.dataset("t").unwrap().read_raw().unwrap();
            let mut h5mpi = |file: &h5mpi::File| file.read_into("t", &mut reused).unwrap();
            row.compare(
                "hdf5-varlen",
                |timer| timer.batch(|| files.as_ref().map(|files| baseline(&files.0))),
                |timer| timer.batch(|| files.as_ref().map(|files| h5mpi(&files.1))),
            );
            assert!(files.is_none() || new == twins && reused == events);
            drop(files);
            [&theirs, &ours].into_iter().for_each(|path| team.bench.remove(path));
        }
    }
}
