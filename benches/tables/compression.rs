//! Shuffled and compressed tables of noisy values, at level 1 and in chunks of the same rows.
//!
//! The baseline uses deflate and stores the padding, since HDF5 refuses a parallel write through
//! filters that needs conversion. The sizes of the files go to standard error.

use std::ops::Range;
use std::path::Path;

use h5mpi::{File, Storage};
use h5mpi_suite::shapes::{Cell, Dense, Noisy, Particle, Shape, Small};
use hdf5::{Datatype, OpenMode};

use crate::Team;
use crate::read::{Timed::First, read_slice};
use crate::write::{OURS, THEIRS, check, compare, transfer_list};

/// In the second, the ranks share a chunk.
const SIZES: [usize; 2] = [1 << 18, 1_000_000];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timed {
    DeflatedWrite,
    ZstdWrite,
    DeflatedRead,
}

pub(crate) fn compression(team: Team, timed: Timed) {
    of_shape::<Particle>(team, timed);
    of_shape::<Cell>(team, timed);
    of_shape::<Dense>(team, timed);
    of_shape::<Small>(team, timed);
}

fn of_shape<T: Shape<Twin: Noisy> + Noisy>(team: Team, timed: Timed) {
    let (bench, storage) = (team.bench, Storage::new().shuffle());
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    let storage = if timed == Timed::ZstdWrite { storage.zstd(1) } else { storage.deflate(1) };
    for row in bench.rows(T::NAME, SIZES) {
        let (len, share) = (row.size(), team.share(row.size()));
        let (twins, records) = (T::Twin::noisy(share.clone()), T::noisy(share.clone()));
        let write_ours = || {
            let file = team.create(&ours);
            file.write_with("t", &records, &storage).unwrap();
            file.close().unwrap();
        };
        team.work(write_ours);
        let chunk = team
            .work(|| team.open(&ours).hdf5().dataset("t").unwrap().chunk().unwrap()[0])
            .unwrap_or(1);
        let write_theirs = || write::<T>(team, &theirs, len, chunk, false, share.clone(), &twins);
        match timed {
            Timed::DeflatedWrite => compare(team, &row, "hdf5-padded", write_theirs, write_ours),
            Timed::ZstdWrite => compare(team, &row, "hdf5-deflate", write_theirs, write_ours),
            Timed::DeflatedRead => {
                team.work(write_theirs);
                let mut their_rows = vec![T::Twin::default(); share.len()];
                let mut our_rows = vec![T::default(); share.len()];
                let datatype = Datatype::from_type::<T::Twin>().unwrap();
                // SAFETY: `their_rows` has a twin for each row of the share.
                let read_theirs = |file: &_| unsafe {
                    read_slice(file, "t", &datatype, &share, their_rows.as_mut_ptr().cast());
                };
                let read_ours =
                    |file: &File| file.read_rows_into("t", share.start, &mut our_rows).unwrap();
                row.compare(
                    "hdf5-padded",
                    First.side(team, || team.baseline_file(&theirs, OpenMode::Read), read_theirs),
                    First.side(team, || team.open(&ours), read_ours),
                );
                team.work(|| assert!(their_rows == twins && our_rows == records));
            }
        }
        if team.is_first() && timed != Timed::DeflatedRead {
            check_sizes::<T>(team, timed, len, chunk);
        }
        check(team, &[&theirs, &ours], &records);
    }
}

fn write<T: Shape>(
    team: Team,
    path: &Path,
    len: usize,
    chunk: usize,
    packed: bool,
    share: Range<usize>,
    twins: &[T::Twin],
) {
    let file = team.baseline_file(path, OpenMode::Create);
    let builder = file.new_dataset::<T::Twin>().packed(packed).chunk(chunk).shuffle().deflate(1);
    let dataset = builder.shape(len).create("t").unwrap();
    dataset.as_writer().transfer(&transfer_list(team)).write_slice(twins, share).unwrap();
    drop(dataset);
    team.bench.close_durably(file, path, team.is_parallel);
}

/// Speed may not be bought with size.
fn check_sizes<T: Shape<Twin: Noisy>>(team: Team, timed: Timed, len: usize, chunk: usize) {
    let (bench, packed) = (team.bench, team.bench.path("packed.h5"));
    write::<T>(Team::serial(bench), &packed, len, chunk, true, 0..len, &T::Twin::noisy(0..len));
    let [ours, padded, packed] =
        [bench.path(OURS), bench.path(THEIRS), packed].map(|path| path.metadata().unwrap().len());
    let raw = len * T::LAYOUT.packed_size();
    eprintln!("  bytes: h5mpi {ours}, baseline {padded}, zlib of packed rows {packed}, raw {raw}");
    let limit = if timed == Timed::ZstdWrite { padded } else { packed + packed / 50 };
    if ours > limit {
        eprintln!("  MISS: the file should have at most {limit} bytes");
    }
}
