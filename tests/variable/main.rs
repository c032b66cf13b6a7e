//! Records of variable size in files. Those in messages are tested with the channels.

mod bad_input;
mod evolution;
mod foreign;
mod generated;
mod resources;
mod tables;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use h5mpi::{Error, ErrorKind, File, H5MpiType, Result};
use h5mpi_suite::scratch;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Hit {
    pos: [f32; 3],
    layer: u16,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum Source {
    Beam { energy: f64, name: String },
    Unknown,
    Decay(Vec<u32>),
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Event {
    id: u64,
    label: String,
    hits: Vec<Hit>,
    parent: Option<u64>,
    source: Source,
    counts: BTreeMap<String, u8>,
}

fn event(n: usize) -> Event {
    let hit = |k: usize| Hit { pos: [n as f32, k as f32, 0.5], layer: k as u16 };
    Event {
        id: n as u64,
        label: "é".repeat(n % 3) + &n.to_string(),
        hits: (0..n % 5).map(hit).collect(),
        parent: (!n.is_multiple_of(4)).then_some(n as u64 / 4),
        source: match n % 3 {
            0 => Source::Beam { energy: n as f64, name: "p".repeat(n % 4) },
            1 => Source::Unknown,
            _ => Source::Decay(vec![n as u32; n % 4]),
        },
        counts: (0..n % 3).map(|key| (format!("k{key}"), key as u8)).collect(),
    }
}

fn events(rows: Range<usize>) -> Vec<Event> {
    rows.map(event).collect()
}

/// The file that [`save`] writes, and that Python sees as `t.h5`.
fn path() -> PathBuf {
    scratch().join("t.h5")
}

/// Writes a file with the one table `t`.
fn save<T: H5MpiType>(records: impl AsRef<[T]>) {
    let file = File::create(path()).unwrap();
    file.write("t", records).unwrap();
    file.close().unwrap();
}

fn load<T: H5MpiType>(name: &str) -> Result<Vec<T>> {
    File::open(path())?.read(name)
}

/// The kind, the field and the row of the error.
#[track_caller]
fn failure<T>(result: Result<T>) -> (ErrorKind, String, Option<usize>) {
    let error: Error = result.err().expect("an error");
    println!("{error}");
    (error.kind(), error.field().unwrap_or_default().to_owned(), error.row())
}
