//! A new file each time, timed from its creation until it and its name are in storage.

use std::path::Path;

use h5mpi::Storage;
use h5mpi_suite::bench::{Row, Timer};
use h5mpi_suite::shapes::{Particle, ParticleTwin, Sample, Shape};
use hdf5::dataset::{DatasetTransfer, MpioTransferMode};
use hdf5::{Extent, OpenMode};
use mpi::traits::*;

use crate::{SIZES, Team};

pub(crate) const THEIRS: &str = "baseline.h5";
pub(crate) const OURS: &str = "h5mpi.h5";

pub(crate) fn table_write<T: Shape>(team: Team) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    for row in bench.rows(T::NAME, SIZES) {
        let (len, share) = (row.size(), team.share(row.size()));
        let (twins, records) = (T::Twin::samples(share.clone()), T::samples(share.clone()));
        let h5mpi = || {
            let file = team.create(&ours);
            file.write("t", &records).unwrap();
            file.close().unwrap();
        };
        for (name, packed) in [("hdf5-packed", true), ("hdf5-padded", false)] {
            let baseline = || {
                let file = team.baseline_file(&theirs, OpenMode::Create);
                let dataset = file.new_dataset::<T::Twin>().packed(packed).shape(len).create("t");
                let dataset = dataset.unwrap();
                let writer = dataset.as_writer().transfer(&transfer);
                writer.write_slice(&twins, share.clone()).unwrap();
                drop(dataset);
                team.bench.close_durably(file, &theirs, team.is_parallel);
            };
            compare(team, &row, name, baseline, h5mpi);
            check(team, &[&theirs, &ours], &records);
        }
        let bytes = vec![1; share.len() * T::LAYOUT.packed_size()];
        let start = share.start * T::LAYOUT.packed_size();
        if len == SIZES[1] {
            compare(team, &row, "raw-write", || bench.write_raw(&theirs, start, &bytes), h5mpi);
            check(team, &[&ours], &records);
        }
    }
}

/// One record a call from each rank of the team. The baseline resizes the dataset and writes the
/// new row, with the chunks that h5mpi chooses.
pub(crate) fn append(team: Team) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    let (ranks, len) = if team.is_parallel { (2, 20_000) } else { (1, 100_000) };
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
            team.bench.close_durably(file, &theirs, team.is_parallel);
        };
        let h5mpi = || {
            let file = team.create(&ours);
            records.chunks(1).for_each(|record| file.append("t", record).unwrap());
            file.close().unwrap();
        };
        compare(team, &row, "hdf5-packed", baseline, h5mpi);
        check(team, &[&theirs, &ours], &Particle::samples(team.share(len)));
    }
}

/// The baseline gathers each field into a vector, and writes that as a dataset.
pub(crate) fn column_write(team: Team) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    for row in bench.rows(Particle::NAME, SIZES) {
        let (len, share) = (row.size(), team.share(row.size()));
        let records = Particle::samples(share.clone());
        let baseline = || {
            let file = team.baseline_file(&theirs, OpenMode::Create);
            let group = file.create_group("t").unwrap();
            macro_rules! write_columns {
                ($($field:ident: $type:ty),*) => {$(
                    let values = Vec::from_iter(records.iter().map(|record| record.$field));
                    let dataset = group.new_dataset::<$type>().shape(len).create(stringify!($field)).unwrap();
                    dataset.as_writer().transfer(&transfer).write_slice(&values, share.clone()).unwrap();
                    drop((dataset, values));
                )*};
            }
            write_columns!(kind: u8, pos: [f64; 3], mass: f32, vel: [f64; 3], flags: u16, id: i64);
            drop(group);
            team.bench.close_durably(file, &theirs, team.is_parallel);
        };
        let h5mpi = || {
            let file = team.create(&ours);
            file.write_with("t", &records, &Storage::new().columns()).unwrap();
            file.close().unwrap();
        };
        compare(team, &row, "hdf5-columns", baseline, h5mpi);
        check(team, &[&theirs, &ours], &records);
    }
}

pub(crate) fn compare(team: Team, row: &Row, name: &str, baseline: impl Fn(), h5mpi: impl Fn()) {
    let time = |timer: &mut Timer, file, write: &dyn Fn()| {
        team.bench.remove(team.bench.path(file));
        timer.once(|| team.work(write));
    };
    row.compare(name, |timer| time(timer, THEIRS, &baseline), |timer| time(timer, OURS, &h5mpi));
}

pub(crate) fn transfer_list(team: Team) -> DatasetTransfer {
    let mode =
        if team.is_parallel { MpioTransferMode::Collective } else { MpioTransferMode::Independent };
    DatasetTransfer::build().mpio(mode).finish().unwrap()
}

pub(crate) fn check<T: Shape>(team: Team, paths: &[&Path], records: &[T]) {
    for path in paths {
        team.work(|| assert!(team.open(path).read::<T>("t").unwrap() == records));
        team.bench.remove(path);
    }
}
