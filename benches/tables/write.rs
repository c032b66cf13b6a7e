//! A new file each time, timed from its creation until it and its name are in storage.

use std::fs;
use std::path::Path;

use h5mpi_suite::shapes::{Particle, ParticleTwin, Sample, Shape};
use hdf5::dataset::{DatasetTransfer, MpioTransferMode};
use hdf5::{Extent, OpenMode};
use mpi::traits::*;

use crate::{SIZES, Team};

pub(crate) fn table_write<T: Shape>(team: Team) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
    for row in bench.rows(T::NAME, SIZES) {
        let (len, share) = (row.size(), team.share(row.size()));
        let (twins, records) = (T::Twin::samples(share.clone()), T::samples(share.clone()));
        for (name, packed) in [("hdf5-packed", true), ("hdf5-padded", false)] {
            let baseline = || {
                let file = team.baseline_file(&theirs, OpenMode::Create);
                let dataset = file.new_dataset::<T::Twin>().packed(packed).shape(len).create("t");
                let dataset = dataset.unwrap();
                let writer = dataset.as_writer().transfer(&transfer);
                writer.write_slice(&twins, share.clone()).unwrap();
                drop(dataset);
                close_durably(team, file, &theirs);
            };
            let h5mpi = || {
                let file = team.create(&ours);
                file.write("t", &records).unwrap();
                file.close().unwrap();
            };
            row.compare(
                name,
                |timer| {
                    bench.remove(&theirs);
                    timer.once(|| team.work(baseline));
                },
                |timer| {
                    bench.remove(&ours);
                    timer.once(|| team.work(h5mpi));
                },
            );
            check(team, [&theirs, &ours], &records);
        }
    }
}

/// One record a call from each rank of the team. The baseline resizes the dataset and writes the
/// new row, with the chunks that h5mpi chooses.
pub(crate) fn append(team: Team) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path("baseline.h5"), bench.path("h5mpi.h5"));
    // In parallel, the baseline takes minutes for more.
    let (ranks, len) = if team.is_parallel { (2, 2_000) } else { (1, 100_000) };
    for row in bench.rows(Particle::NAME, [len]) {
        let mine = || (bench.world().rank() as usize..len).step_by(ranks);
        let twins = Vec::from_iter(mine().map(ParticleTwin::sample));
        let records = Vec::from_iter(mine().map(Particle::sample));
        let baseline = || {
            let file = team.baseline_file(&theirs, OpenMode::Create);
            let builder = file.new_dataset::<ParticleTwin>().packed(true).chunk(4096);
            let dataset = builder.shape(Extent::resizable(0)).create("t").unwrap();
            let writer = dataset.as_writer().transfer(&transfer);
            for (row, twin) in mine().zip(twins.chunks(1)) {
                dataset.resize((row / ranks + 1) * ranks).unwrap();
                writer.write_slice(twin, row..row + 1).unwrap();
            }
            drop(dataset);
            close_durably(team, file, &theirs);
        };
        let h5mpi = || {
            let file = team.create(&ours);
            records.chunks(1).for_each(|record| file.append("t", record).unwrap());
            file.close().unwrap();
        };
        row.compare(
            "hdf5-packed",
            |timer| {
                bench.remove(&theirs);
                timer.once(|| team.work(baseline));
            },
            |timer| {
                bench.remove(&ours);
                timer.once(|| team.work(h5mpi));
            },
        );
        check(team, [&theirs, &ours], &Particle::samples(team.share(len)));
    }
}

fn transfer_list(team: Team) -> DatasetTransfer {
    let mode =
        if team.is_parallel { MpioTransferMode::Collective } else { MpioTransferMode::Independent };
    DatasetTransfer::build().mpio(mode).finish().unwrap()
}

/// Parallel HDF5 syncs when it flushes, and serial HDF5 never does.
fn close_durably(team: Team, file: hdf5::File, path: &Path) {
    let sync = |path: &Path| fs::File::open(path).unwrap().sync_all().unwrap();
    if team.is_parallel {
        file.flush().unwrap();
    }
    file.close().unwrap();
    if team.is_first() {
        sync(path);
        sync(path.parent().unwrap());
    }
}

fn check<T: Shape>(team: Team, paths: [&Path; 2], records: &[T]) {
    for path in paths {
        team.work(|| assert!(team.open(path).read::<T>("t").unwrap() == records));
        team.bench.remove(path);
    }
}
